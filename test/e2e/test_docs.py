"""Each page's commands and snippets run, in order, in a folder of sample files."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.cli import opt_options
from ge_mlir.driver.pipeline.registry import PASS_CLASSES

from helpers import stand_in
from tools.checks.cuda_wheels import PTXAS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "dialects/ge/spec.md"]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
# These install, download, measure, wait for a person, or need other machines.
NOT_RUN = re.compile(
    r"^(pip|make|dask|\$EDITOR) |--scheduler"
    r"|-m tools\.(?!models\.make_resnets|models\.make models rand_squeezenet$)"
)
SAVED = re.compile(r"Save\s+this\s+as\s+`(.*?)`.*?```\w+\n(.*?)```", re.DOTALL)
SOURCE_PATH = re.compile(r"`((?:[\w.-]+/)+[\w.-]*)`")
# The reader of these pages edits files between the blocks, so each has a test of its own.
STEP_BY_STEP = ("writing-a-pass", "adding-a-pass")
PTXAS_FOLDER = [str(Path(PTXAS).parent)] if PTXAS else []
OTHER_PROGRAMS = {"ptxas": "ptxas ", "dot": ".svg"}
# Parts of files in the source, which do not run alone: what they need around them.
CONTEXTS = {
    "@rule(": "from ge_mlir.formats.torch.rules.activations import Tracer, ge, op, rule, where",
}

MODEL = """<ir_version: 9, opset_import: ["": 20]>
sample (float[n, 3, 224, 224] x) => (float[n, 2] y) {
    a = Conv <strides = [8, 8]> (x, w)
    b = MaxPool <kernel_shape = [2, 2]> (a)
    c = Concat <axis = 1> (b, b)
    d = Relu (c)
    e = GlobalAveragePool (d)
    f = Flatten (e)
    g = MatMul (f, v)
    y = Softmax (g)
}"""

TORCH_FILES = """
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding(9, 4)
    def forward(self, x):
        return x.relu().mean()
    @torch.jit.export
    def encode(self, ids):
        return self.words(ids)
torch.jit.script(Model().eval()).save("model.pt")
torch.export.save(torch.export.export(Model().eval(), (torch.ones(2),)), "model.pt2")
"""


def blocks(page):
    return [(kind, textwrap.dedent(text)) for _, kind, text in BLOCK.findall(page.read_text())]


class Folder:
    def __init__(self, path):
        self.path = path
        search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"], *PTXAS_FOLDER])
        self.environment = os.environ | {"PATH": search, "LIT_OUTPUT": str(path)}
        for name in ("examples", "tools"):
            (path / name).symlink_to(ROOT / name)
        model, generator = onnx.parser.parse_model(MODEL), np.random.default_rng(0)
        for name, shape in {"w": (4, 3, 8, 8), "v": (8, 2)}.items():
            weight = generator.standard_normal(shape, np.float32) / 9
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
        module = ge_mlir.load(model, {"x": (1, 3, 224, 224)})
        for name in (
            "model.onnx",
            "in.mlir",
            "graph.mlir",
            "ge_proto_00000000_graph_0_PreRunBegin.txt",
        ):
            ge_mlir.save(module, path / name)
        np.save(path / "x.npy", generator.standard_normal((1, 3, 224, 224), np.float32))
        (path / "more_passes").mkdir()
        shutil.copy(ROOT / "examples/move_relu_before_concat.py", path / "my_pass.py")
        self.write("script.py", "from ge.es import GraphBuilder")

    def has(self, program):
        return shutil.which(program, path=self.environment["PATH"])

    def write(self, name, text):
        (self.path / name).write_text(text)

    def start(self, command):
        options = {"cwd": self.path, "env": self.environment, "text": True}
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert "Traceback" not in done.stdout, done.stdout
        return done

    def python(self, source):
        self.write("snippet.py", source)
        done = self.start([sys.executable, "snippet.py"])
        assert done.returncode == 0, done.stdout

    def shell(self, line, shown=""):
        """`shown` is what the page says that it prints, where `...` stands for anything."""
        if NOT_RUN.search(line):
            assert all(map(find_spec, re.findall(r"-m (tools[\w.]+)", line)))
        elif export := re.match(r"export (\w+)=(\S+)", line):
            self.environment[export[1]] = export[2]
        elif all(self.has(name) for name, sign in OTHER_PROGRAMS.items() if sign in line):
            done = self.start(["bash", "-c", line])
            assert done.returncode == ("error:" in shown or ": fault 1" in shown), (
                f"{line}\n{done.stdout}"
            )
            pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("...")))
            assert re.search(pattern, " ".join(done.stdout.split())), f"{line}\n{done.stdout}"

    def follow(self, kind, text):
        if kind == "sh":
            for line in text.replace("\\\n", "").splitlines():
                self.shell(line)
        elif kind == "console":
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                self.shell(*step.split("\n", 1))
        elif kind == "python":
            context = next((code for start, code in CONTEXTS.items() if text.startswith(start)), "")
            self.python(f"import numpy; x = numpy.load('x.npy')\n{context}\n{text}")
        elif kind == "mlir" and text.startswith("func.func @main"):
            ge_mlir.parse(text)


def prepare_pytorch(folder):
    folder.python(TORCH_FILES)


def prepare_ptx(folder):
    if not stand_in.IS_AVAILABLE:
        pytest.skip("needs cuda.h and a C compiler")
    module = ge_mlir.load(folder.path / "model.onnx")
    with stand_in.installed() as cuda:
        ge_mlir.compile(module, target="ptx", arch="sm_90")
    folder.environment |= cuda.for_other_processes(folder.path / "driver")


def prepare_pictures(folder):
    for name in ("dump1", "dump2"):
        folder.shell(f"ge-compile model.onnx --dump-dir {name}")


def prepare_many_models(folder):
    folder.shell("python -m tools.models.make_resnets models")
    folder.write("models.txt", "models/resnet18.onnx\nmodels/resnet34.onnx\nmodels/lost.onnx\n")


def prepare_ge_opt(folder):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20, "com.microsoft": 1]>
        vendor (float[4] x, int64 k) => (float[4] y) {
            a = CumSum (x, k) b = com.microsoft.Rfft (a) y = com.microsoft.Rfft (b) }""")
    model.graph.node[0].name, model.graph.node[1].name = "/head/sum", "spectrum"
    onnx.save(model, folder.path / "vendor.onnx")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p.stem not in STEP_BY_STEP], ids=lambda p: p.stem
)
def test_page(page, tmp_path):
    folder = Folder(tmp_path)
    globals().get(f"prepare_{page.stem.replace('-', '_')}", lambda _: None)(folder)
    # A script that the reader is told to save runs when the page says so.
    scripts = {text: name for name, text in SAVED.findall(page.read_text()) if "/" not in name}
    for kind, text in blocks(page):
        if text in scripts:
            folder.write(scripts[text], text)
        else:
            folder.follow(kind, text)


def test_the_tutorial(tmp_path):
    folder = Folder(tmp_path)
    _install, *steps = blocks(ROOT / "docs/writing-a-pass.md")
    (_, graph), (_, plugin), removes, differs, finds, (_, guard), mended, declines, *rest = steps
    (_, both_orders), removes_swapped, *rest = rest
    (_, checks), (_, configuration), passes, on_a_model = rest
    folder.write("zero.mlir", graph)
    folder.write("remove_add_zero.py", plugin)
    folder.follow(*removes)
    folder.write("one.mlir", graph.replace("0.0", "1.0"))
    folder.follow(*differs)
    folder.follow(*finds)
    folder.write(
        "remove_add_zero.py", f"import numpy as np\n{plugin}\n{textwrap.indent(guard, '    ')}"
    )
    folder.follow(*mended)
    folder.shell("ge-opt one.mlir --run-ge-passes --verify-numerics", "ge.Add")
    swapped = "ge.Add(%zero, %x) : (tensor<f32>, tensor<2xf32>)"
    folder.write("swapped.mlir", re.sub(r"ge.Add\(.*\) ->", f"{swapped} ->", graph))
    folder.follow(*declines)
    imports = "import numpy as np\nfrom ge.es.math import Add"
    folder.write(
        "remove_add_zero.py", f"{imports}\n{plugin}\n{textwrap.indent(both_orders, '    ')}"
    )
    folder.follow(*removes_swapped)
    folder.write("zero.mlir", checks + graph)
    folder.write("lit.cfg", configuration)
    folder.follow(*passes)
    folder.follow(*on_a_model)


def test_adding_a_pass(tmp_path):
    """The new pass meets its lit test as a plug-in, and the edits fit the files that they name."""
    page, folder = (ROOT / "docs/adding-a-pass.md").read_text(), Folder(tmp_path)
    # Under another name, so that this passes too in the checkout of a reader who has added it.
    (_, source), (_, test) = SAVED.findall(page.replace("collapse-abs", "new-pass"))
    folder.write("new_pass.py", source)
    folder.write("new_pass.mlir", test)
    folder.shell("export ASCEND_GE_PY_PASS_PATH=new_pass.py")
    command = re.match("// RUN: (.*)", test)[1].replace("%s", "new_pass.mlir")
    folder.shell(f"set -o pipefail; {command}")
    edits = re.findall(r"^--- (.*)\n (.*\n)", page, re.MULTILINE)
    assert edits
    assert [file for file, line in edits if line not in (ROOT / file).read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_source_paths_exist(page):
    """A path starts at the checkout or at the package. The reader may be told to add it."""
    text = page.read_text()
    paths = set(SOURCE_PATH.findall(text)) - {name for name, _ in SAVED.findall(text)}
    roots = (ROOT, ROOT / "ge_mlir")
    folders = {path.name for root in roots for path in root.iterdir() if path.is_dir()} - {"build"}
    ours = [path for path in paths if path.split("/")[0] in folders and "NAME" not in path]
    assert [path for path in ours if not any((root / path).exists() for root in roots)] == []


def test_the_architecture_names_every_package():
    page, package = (ROOT / "docs/architecture.md").read_text(), ROOT / "ge_mlir"
    parents = [package, *(package / name for name in ("driver", "transforms", "backends"))]
    names = [file.parent.name for parent in parents for file in parent.glob("*/__init__.py")]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"/{page.name})" not in readme] == []


def test_every_pass_is_described():
    page = (ROOT / "docs/reference/optimizing.md").read_text()
    names = [
        name for name, place in PASS_CLASSES.items() if place.startswith("transforms.optimize")
    ]
    assert [name for name in names if not re.search(f"`(--)?{name}`", page)] == []


def test_every_switch_is_described():
    page = (ROOT / "docs/reference/ge-opt.md").read_text()
    assert [flag for flag in opt_options._SWITCHES if f"`{flag}`" not in page] == []


def test_every_public_name_is_described():
    from ge_mlir import passes

    page = (ROOT / "docs/reference/python-api.md").read_text()
    names = [*ge_mlir.__all__, *passes.__all__]
    assert [name for name in names if not re.search(rf"`{name}\b", page)] == []
