"""The `index.html` of a dump folder: as a file, and as Chromium shows it."""

import random
import shutil
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from xdsl.passes import ModulePass

import ge_mlir
from ge_mlir.cli import opt

from helpers import browser
from helpers.native import Net

CNN = Path(__file__).parents[1] / "lit/driver/Inputs/cnn.mlir"
HOSTILE = "</script><img src=x onerror=alert(1)><!-- $data &amp; \"'\\ 卷积"


@pytest.fixture(scope="module")
def chromium():
    if not browser.IS_INSTALLED:
        pytest.skip("needs chromium and chromedriver")
    with browser.chromium() as driver:
        yield driver


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, folder, address="#overview"):
        self.driver.get("about:blank")
        self.driver.get((folder / "index.html").as_uri() + address)

    def show(self, address):
        browser.show(self.driver, address)

    def texts(self, selector):
        """Of the elements that are not hidden."""
        script = "return [...document.querySelectorAll(arguments[0])]"
        script += ".filter(x => !x.closest('[hidden]')).map(x => x.textContent)"
        return self.run(script, selector)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def settle(self):
        self.show(self.run("return location.hash"))


@pytest.fixture
def page(chromium):
    """An error in a script, or a fetch that the page's policy refuses, is in the log."""
    yield Page(chromium)
    assert chromium.get_log("browser") == []


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    """The page alone, away from the files that it was written with."""
    dump, alone = tmp_path_factory.mktemp("dump"), tmp_path_factory.mktemp("alone")
    assert ge_mlir.compile(ge_mlir.load(CNN), dump_dir=dump, jobs=1).ok
    shutil.copy(dump / "index.html", alone)
    return dump, alone


def test_overview_leads_to_a_group(page, cnn):
    page.open(cnn[1])
    assert page.texts("header h1, header .pill") == ["cnn.mlir", "cpu", "compiled"]
    assert page.texts(".card strong")[-2:] == ["5", "4"]
    assert page.texts("a.box .title")[1:3] == ["Conv2D + Relu"] * 2
    page.find('a.box[href="#group-2"]').click()
    page.settle()
    assert page.texts("article h2 > *") == ["Conv2D + Relu", "success"]
    assert page.texts("article .box .title") == ["operand 0", "Conv2D", "Relu", "result 0"]
    assert page.texts("article .box .note") == ["right", "filter: 8x8x3x3xf32"]
    assert page.run("return performance.getEntriesByType('resource')") == []


def test_every_pass_has_its_time_and_its_change(page, cnn):
    files = sorted(cnn[0].glob("passes/*.mlir"))
    page.open(cnn[1], "#pass-0")
    assert page.texts(".row .clip") == [file.stem[3:] for file in files]
    times = page.texts(".row .figure")
    assert len(times) == len(files) - 1 and all(float(time.split()[0]) > 0 for time in times)
    page.find(".control input").click()
    pairs = pairwise(files)
    changed = [new.stem for old, new in pairs if old.read_text() != new.read_text()]
    assert page.texts(".row .clip")[1:] == [stem[3:] for stem in changed]
    page.find("body").send_keys("j")
    page.settle()
    assert page.texts(".row.active .index") == [str(int(changed[0][:2]))]

    (hoisting,) = [stem for stem in changed if "before-concat" in stem]
    page.show(f"#pass-{int(hoisting[:2])}")
    assert page.texts("article .chip") == ["Relu+1"]
    assert "".join(page.texts(".line.removed")).count("ge.Relu(%cat)") == 1
    assert "".join(page.texts(".line.added")).count("ge.Relu(") == 2
    while page.texts(".fold"):
        page.find(".fold").click()
    for side, file in enumerate(files[int(hoisting[:2]) - 1 :][:2], 1):
        assert page.texts(f".line:nth-child({side}):not(.absent)") == file.read_text().splitlines()


def test_stages_stand_side_by_side_and_are_the_dumped_files(page, cnn):
    page.open(cnn[1], "#group-1")
    names = ["lowered_function.mlir", "source_code.ll", "assembly.s"]
    assert page.texts(".stage h3 a") == ["group.mlir", "instruction.mlir", *names]
    panes = [page.find(f'[data-name="{name}"]').rect for name in names]
    assert len({pane["y"] for pane in panes}) == 1 and len({pane["x"] for pane in panes}) == 3
    for name in names:
        lines = (cnn[0] / "fusion_group_1" / name).read_text().splitlines()
        blocks = page.texts(f'[data-name="{name}"] .block')
        assert "".join(blocks).replace("\n", "") == "".join(lines)
    page.run("document.querySelector('.shelf + .shelf .code').scrollTop = 1e6")
    for _ in range(3):
        page.settle()
    assert page.texts(f'[data-name="{names[0]}"] .line')[-1] == "}"
    page.find("button.chip").click()
    page.find("input[type=search]").send_keys("CONV right")
    assert page.texts(".row .index") == ["2"]
    page.show("#group-2")
    assert "group.mlir" not in page.texts(".stage h3 a")


def test_statuses_and_names(page, tmp_path):
    net = Net()
    hard = net.by_numpy(net.op("Relu", net.input([2, 3])))
    model = net.model(net.op("Neg", hard), net.op(HOSTILE, hard))
    model.opset_import.add(domain="vendor", version=1)
    model.graph.node[-1].domain = "vendor"
    model.graph.output[1].type.CopyFrom(model.graph.input[0].type)
    model.graph.input[0].name = model.graph.node[0].input[0] = HOSTILE
    for node in model.graph.node:
        node.name = HOSTILE
    (tmp_path / "<b>.onnx").write_bytes(model.SerializeToString())
    assert not ge_mlir.compile(ge_mlir.load(tmp_path / "<b>.onnx"), dump_dir=tmp_path).ok
    page.open(tmp_path)
    assert page.texts("header h1, header .bad") == ["<b>.onnx", "1 group failed"]
    assert page.texts(".box.port title")[0] == f"{HOSTILE}\n2x3xf32"
    statuses = []
    for number in range(4):
        page.show(f"#group-{number}")
        statuses += page.texts("h2 .pill")
        assert HOSTILE in page.texts("article .box:not(.port) title")[0]
    assert statuses == ["success", "by NumPy", "success", "lowering failed"]
    assert f"'vendor.{HOSTILE}' is not modelled" in page.texts("p.error")[0]
    page.show("#pass-0")
    assert page.run("return [document.images.length, document.scripts.length]") == [0, 3]


def test_ge_opt_reports_its_passes_and_groups(page, tmp_path):
    flags = [str(CNN), "--dump-dir", str(tmp_path), "-o", "/dev/null", "--quiet"]
    assert opt.main([*flags, "--cse"]) == 0
    page.open(tmp_path, "#group-0")
    assert page.texts(".tab") == ["Overview", "Passes"]
    assert page.texts(".box:not(.port) .title")[:3] == ["Conv2D", "Conv2D", "ConcatD"]
    assert opt.main([*flags, "--prepare-for-kernels", "--fuse-groups"]) == 0
    page.driver.refresh()
    assert page.texts("h2 .pill") == ["fused"] and "ge.fusion_group" in page.texts(".stage")[0]


@dataclass(frozen=True)
class Broken(ModulePass):
    name = "broken"

    def apply(self, ctx, op):
        raise ValueError("no luck")


def test_a_failed_pass_and_a_dynamic_shape_are_told(page, tmp_path):
    with pytest.raises(ge_mlir.GeError):
        ge_mlir.compile(ge_mlir.load(CNN), dump_dir=tmp_path, passes=[Broken()])
    page.open(tmp_path)
    assert page.texts("p.error")[0].endswith("the pass 'broken' failed: no luck")
    text = "func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }"
    with pytest.warns(UserWarning, match="dynamic shape"):
        ge_mlir.compile(ge_mlir.parse(text), dump_dir=tmp_path, target="ptx")
    page.driver.refresh()
    assert page.texts("header .slow") == ["dynamic shapes"]


def test_a_tangled_graph_is_drawn_when_asked(page, tmp_path):
    net = Net()
    chain = [net.input([1])]
    for _ in range(210):
        chain.append(net.op("Neg", chain[-1]))
    model = net.model(net.op("Concat", *chain, axis=0))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert opt.main([str(tmp_path / "m.onnx"), "--dump-dir", str(tmp_path), "-o", "/dev/null"]) == 0
    page.open(tmp_path)
    assert (page.texts(".ask"), page.texts(".box")) == (["Draw 213 boxes"], [])
    page.run("document.querySelector('.ask').click()")
    assert len(page.texts(".box")) == 213


def test_a_change_in_a_long_constant_shows(page, tmp_path):
    def model(last):
        values = ", ".join(map(str, [*range(1000, 1059), last]))
        return f"""func.func @f() -> tensor<60xi32> {{
          %c = ge.Const dense<[{values}]> : tensor<60xi32>
          return %c : tensor<60xi32> }}"""

    (tmp_path / "m.mlir").write_text(f"{model(1)}\n// -----\n{model(2)}")
    flags = ["--split-input-file", "--dump-dir", str(tmp_path), "-o", "/dev/null"]
    assert opt.main([str(tmp_path / "m.mlir"), *flags]) == 0
    page.open(tmp_path)
    old, new = page.run("return [0, 1].map(linesOf)")
    assert "more characters" in old[2] and old[2] != new[2] and len(old[2]) < 200


def test_the_diff_sees_past_renumbering_but_not_past_rewiring(page, cnn):
    page.open(cnn[1])
    old = ["%0 = A()", "%1 = B()", "%2 = C(%0)", "%3 = D(%1)", 'E(%3) {n = "%7"}']
    new = ["%0 = N()", "%1 = A()", "%2 = B()", "%3 = C(%1)", "%4 = D(%1)", 'E(%4) {n = "%8"}']
    rows = page.run("return diffRows(...arguments)", old, new)
    assert [row["new"] for row in rows if row["same"]] == [1, 2, 3]


def test_a_diff_holds_every_line_once_and_in_order(page, cnn):
    page.open(cnn[1])
    rng = random.Random(0)
    cases = [[rng.choices("abcdef", k=rng.randrange(30)) for _ in "ab"] for _ in range(200)]
    diffs = page.run("return arguments[0].map(x => diffRows(...x))", cases)
    for (old, new), rows in zip(cases, diffs, strict=True):
        for side, lines in (("old", old), ("new", new)):
            assert [r[side] for r in rows if r[side] is not None] == [*range(len(lines))]
        assert all(old[row["old"]] == new[row["new"]] for row in rows if row["same"])
        assert any(row["same"] for row in rows) == bool({*old} & {*new})


@pytest.mark.parametrize("seed", range(5))
def test_boxes_keep_apart_and_arrows_point_down(page, cnn, seed):
    page.open(cnn[1])
    rng = random.Random(seed)
    boxes = [{"width": rng.randint(40, 200), "height": rng.randint(25, 80)} for _ in range(80)]
    arrows = {(rng.randrange(n), n, "") for n in range(1, 80) for _ in range(rng.randrange(3))}
    script = """const [boxes, arrows] = arguments, laid = layOut(boxes, arrows);
        return [boxes.map(b => [b.x - b.width / 2, b.y, b.x + b.width / 2, b.y + b.height]),
                laid.strokes.filter(s => s.isLast).length, [laid.width, laid.height]]"""
    corners, heads, size = page.run(script, boxes, sorted(arrows))
    low, high = np.split(np.array(corners, float), 2, axis=1)
    overlaps = ((low[:, None] < high) & (low < high[:, None])).all(axis=2)
    assert overlaps.sum() == len(boxes) and heads == len(arrows)
    assert all(high[source, 1] < low[target, 1] for source, target, _ in arrows)
    assert low.min() > -1e-6 and (high <= np.add(size, 1e-6)).all()


def test_without_times_two_dumps_are_equal_byte_for_byte(page, tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    for name in "ab":
        ge_mlir.compile(ge_mlir.load(CNN), dump_dir=tmp_path / name, stage="fusion")
    assert (tmp_path / "a/index.html").read_bytes() == (tmp_path / "b/index.html").read_bytes()
    page.open(tmp_path / "a")
    assert "Times are left out" in page.texts("p.aside")[0]
    page.show("#pass-1")
    assert page.texts(".row .clip") and not page.texts(".figure")


def test_an_index_of_the_users_own_is_kept(tmp_path, capsys):
    (tmp_path / "index.html").write_text("my site")
    assert opt.main([str(CNN), "--dump-dir", str(tmp_path), "-o", "/dev/null"]) == 0
    assert "index.html: warning: no report is written" in capsys.readouterr().err
    assert (tmp_path / "index.html").read_text() == "my site"
