import codecs
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ge_mlir.cli import mine
from ge_mlir.mining import corpus

from helpers.chains import write_adder, write_chain
from helpers.commands import caller

SAMPLE = "def forward(self, x):\n  a = exp(x)\n  b = -a\n  c = exp(b)\n  d = -c\n  return d\n"


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return caller(capsys, mine)


def folder(name, text, file="op_names.txt"):
    Path(name).mkdir(parents=True)
    Path(name, file).write_text(text if file.endswith(".py") else "\n".join(text))
    return name


def test_the_outputs(call):
    models = folder("a", "xabcabc"), folder("b", "abcy") + "/", folder("c", "q")
    flags = "--output-split-points", "points.txt", "--output-json", "all.json"
    assert call("--models", *models, *flags) == (
        0,
        "   #  ops  times models  share  pattern\n"
        "   1    3      3      2  75.0%  a b c\n"
        "                                in a, b\n"
        "75.0% of the 12 ops of 3 models are in 1 pattern; "
        "with each distinct segment once, 6 remain\n",
        "",
    )
    assert Path("points.txt").read_text() == "a 1,4\nb/ 3\nc \n"
    found = json.loads(Path("all.json").read_text())
    assert list(found) == ["a", "b/", "c"]
    assert found["b/"] == {
        "model_name": "b",
        "split_positions": [3],
        "total_length": 4,
        "subgraph_ranges": [[0, 3], [3, 4]],
        "patterns": [
            {"id": 1, "ops": ["a", "b", "c"], "occurrences": 3, "models": 2, "ranges": [[0, 3]]}
        ],
    }


def test_equal_segments_between_patterns_remain_once(call):
    _, table, _ = call("--models", folder("a", "xabcx"), folder("b", "abcy"), "--min-ops=3")
    assert table.endswith("once, 5 remain\n")
    head = "def forward(self, x):\n  a = exp(x)\n  b = -a\n  c = abs(b)\n"
    ends = {"p": "c - 1", "q": "c - 2", "r": "1 - c"}
    models = [folder(name, f"{head}  return {end}", "model.py") for name, end in ends.items()]
    _, table, _ = call("--models", *models, "--min-ops=3", "--window=3", "-j1")
    assert table.endswith("once, 5 remain\n")


def test_a_model_that_is_listed_twice_counts_once(call):
    Path("link").symlink_to(folder("a", "abc"))
    models = "a", "a", "./a/", "link", "a/op_names.txt"
    _, table, _ = call("--models", *models, "--output-split-points", "p")
    assert (table, Path("p").read_text()) == ("nothing repeats in the 3 ops of 1 model\n", "a \n")


def test_a_model_file_comes_before_the_python_beside_it(call):
    write_chain(Path(folder("a", SAMPLE, "model.py"), "model.mlir"), "Abs Tanh Abs Tanh")
    assert "Abs Tanh" in call("--models", "a")[1]
    assert "exp neg" in call("--models", "a/model.py")[1]


@pytest.mark.parametrize("jobs", "12")
def test_no_output_replaces_weights(call, jobs):
    models = write_adder("m/m.onnx", [1, 2]), write_chain("a.mlir", "Exp")
    before = Path("m/w.bin").read_bytes()
    status, _, errors = call("--models", *models, "-j", jobs, "--output-json", "m/w.bin")
    assert (status, errors) == (1, "m/w.bin: error: this output is also an input\n")
    assert Path("m/w.bin").read_bytes() == before


@pytest.mark.parametrize(
    "flag",
    [
        "--output-json=no/j",
        "--output-json=out",
        "--emit-subgraphs=a.mlir/x",
        "--emit-subgraphs=out",
    ],
)
def test_a_run_that_fails_writes_nothing(call, flag):
    models = write_chain("a.mlir", "Exp Neg"), write_chain("out/pattern_1.mlir", "Exp Neg")
    before = sorted(Path().rglob("*"))
    assert call("--models", *models, "-j1", "--output-split-points=p", flag)[0] == 1
    assert sorted(Path().rglob("*")) == before


def test_patterns_of_an_earlier_run_go_even_if_none_can_be_emitted(call):
    write_chain("out/pattern_1.mlir", "Exp")
    assert call("--models", folder("a", "abab"), "--emit-subgraphs", "out")[0] == 0
    assert list(Path("out").iterdir()) == []


def test_no_repeats_is_a_success(call):
    assert call("--models", folder("a", "abc")) == (
        0,
        "nothing repeats in the 3 ops of 1 model\n",
        "",
    )


def test_the_table_is_cut_short_and_holds_no_control_characters(call):
    models = [folder(name, "\x1bbxcd" if name < "c" else "cdycd") for name in "abcde"]
    _, table, _ = call("--models", *models, "--window", "2", "--top", "1")
    assert "in a, b, c and 2 more\nand " in table and "more; --top N shows them" in table
    assert "\\x1b b" in call("--models", *models)[1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_as_people_write_it(call, encoding):
    for name in ("my model", "模型 #2", "quoted", "noted", "lists/beside"):
        folder(name, "abab")
    lines = ["# models", "", " my model ", "模型 #2", '"quoted"', "noted  # a note", "beside"]
    Path("lists/all.txt").write_bytes(codecs.encode("\r\n".join(lines), encoding))
    assert call("--model-dirs-file", "lists/all.txt", "--output-split-points", "p")[0] == 0
    assert Path("p").read_text() == "my model 2\n模型 #2 2\nquoted 2\nnoted 2\nbeside 2\n"


def test_unreadable_models_are_skipped_alike_by_any_number_of_workers(call):
    Path("empty").mkdir()
    Path("cut.mlir").write_text("func.func @main(")
    write_chain("holder/model.mlir", "Exp Neg Exp Neg")
    models = [folder("bad", "def (", "model.py"), "missing.mlir", folder("s", SAMPLE, "model.py")]
    models += ["empty", "cut.mlir", "holder", folder("n", "abab")]
    runs = [call("--models", *models, "-j", jobs, "--output-split-points", jobs) for jobs in "12"]
    assert runs[0] == runs[1]
    assert Path("1").read_text() == Path("2").read_text() == "s 2\nholder 2\nn 2\n"
    status, _, errors = runs[0]
    first, missing, empty, cut, last = (line for line in errors.splitlines() if "error:" in line)
    assert status == 1 and last == "ge-mine: error: skipped 4 of 7 models"
    assert first.startswith("bad/model.py:1:5: error: expected Python")
    assert missing == "missing.mlir: error: cannot read the file: No such file or directory"
    assert empty.endswith("with model.py, op_names.txt or one model file, found none")
    assert cut.startswith("cut.mlir:1:")


def test_a_fault_of_ours_loses_only_its_model(call, monkeypatch):
    monkeypatch.setattr(corpus.samples, "read_sample", lambda *_: 1 / 0)
    status, table, errors = call("--models", folder("s", SAMPLE, "model.py"), folder("n", "abab"))
    assert status == 1 and "a b" in table
    assert "s/model.py: error: internal error: ZeroDivisionError" in errors


def test_a_worker_declines_a_file_that_is_not_the_clients(tmp_path):
    file = write_chain(tmp_path / "a.mlir", "Exp")
    stamp, options = corpus._stamp(file), corpus.ReadOptions()
    assert corpus._read_if_shared(file, stamp, options).trace
    write_chain(file, "Exp Neg")
    assert corpus._read_if_shared(file, stamp, options) is None
    assert corpus._read_if_shared(tmp_path / "absent.mlir", stamp, options) is None


def test_each_level_of_matching_on_ir(call):
    text = write_chain("plain.mlir", "Exp LeakyRelu").read_text()
    Path("sloped.mlir").write_text(text.replace("(%x1)", "(%x1) {negative_slope = 0.5 : f32}"))
    write_chain("wide.mlir", "Exp LeakyRelu", size=16)

    def repeats(other):
        calls = (
            call("--models", "plain.mlir", other, "-j1", "--match", m) for m in mine.MatchLevel
        )
        return ["nothing" not in table for _, table, _ in calls]

    assert repeats(write_chain("copy.mlir", "Exp LeakyRelu")) == [True, True, True]
    assert repeats("wide.mlir") == [True, True, False]
    assert repeats("sloped.mlir") == [True, False, False]


def test_emitting_again_replaces_only_what_it_wrote(call):
    arguments = "--models", write_chain("a.mlir", "Exp Neg " * 2 + "Abs Tanh " * 2)
    assert call(*arguments, "--emit-subgraphs", "out")[0] == 0
    edited = Path("out/pattern_1.py").read_text() + "# my work\n"
    for name in ("pattern_1.py", "pattern_1.py.edited", "other.py"):
        Path("out", name).write_text(edited)
    write_chain("a.mlir", "Exp Neg " * 2)
    status, _, errors = call(*arguments, "--emit-subgraphs", "out")
    assert status == 0 and "this pass was edited, and is now 'out/pattern_1.py.edited1'" in errors
    assert Path("out/pattern_1.py.edited1").read_text() == edited
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "other.py",
        *(f"pattern_1.{suffix}" for suffix in ("mlir", "py", "py.edited", "py.edited1")),
    ]
    status, _, errors = call("--models", "out/pattern_1.mlir", "--emit-subgraphs", "out")
    assert status == 1 and "--emit-subgraphs would replace this model" in errors


def test_a_path_that_is_not_utf8_is_written_as_given(call):
    name = folder(os.fsdecode(b"caf\xe9"), "abab")
    assert call("--models", name, "--output-split-points", "p", "--output-json", "j")[0] == 0
    assert Path("p").read_bytes() == b"caf\xe9 2\n"


def test_what_an_input_cannot_give_is_a_warning(call):
    models = folder("n", "abab"), folder("s", SAMPLE, "model.py")
    flags = "--match", "shapes", "--emit-subgraphs", "out", "--input-shape", "y=1"
    status, _, errors = call("--models", *models, *flags)
    assert status == 0 and errors.count("warning:") == 4
    assert "no model has an input 'y'" in errors
    assert "only the op names of 1 model are known" in errors
    assert "a sample folder gives the shapes of its inputs and weights only" in errors
    assert "--emit-subgraphs leaves out 2 patterns that no model file holds" in errors


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "expected --models or --model-dirs-file"),
        ("--models a --window 3 --min-ops 4", 2, "--window 3 is less than --min-ops 4"),
        ("--models a --scheduler=", 2, "expected an address, found none"),
        ("--models nothing.mlir", 1, "error: no model could be read"),
        ("--model-dirs-file nothing", 1, "nothing: error: cannot read the file"),
        ("--model-dirs-file blank", 1, "blank: error: expected one path a line, found none"),
        ("--model-dirs-file binary", 1, "binary:2:2: error: expected text, found a NUL"),
        ("--model-dirs-file list --output-json list", 1, "this output is also an input"),
        ("--models a --output-json a/op_names.txt", 1, "this output is also an input"),
        ("--models a --output-json x --output-split-points x", 1, "is also the other output"),
        ("--models a --output-json no/x", 1, "no/x: error: cannot write the file"),
    ],
)
def test_refusals(call, arguments, status, message):
    folder("a", "abab")
    for name, text in (("list", "a\n"), ("blank", "# none\n"), ("binary", "a\nb\0")):
        Path(name).write_text(text)
    found, _, errors = call(*arguments.split())
    assert found == status and message in errors
    assert (Path("list").read_text(), Path("a/op_names.txt").read_text()) == ("a\n", "a\nb\na\nb")


def test_a_terminal_gets_a_progress_bar(call, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, _, errors = call("--models", folder("a", "ab"), folder("b", "ab"))
    assert errors == f"\r\x1b[Kreading [{'#' * 15:30}] 1/2 models\r\x1b[K"


def test_names_and_samples_need_no_heavy_import(call):
    models = [folder("n", "abab"), folder("s", SAMPLE, "model.py")]
    script = (
        f"import sys; from ge_mlir.cli.mine import main; assert not main(['--models', *{models}]);"
        "assert not {'torch', 'xdsl', 'onnx', 'numpy', 'distributed'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_no_output_replaces_another_model(tmp_path, capsys):
    from ge_mlir.cli.mine import main

    (tmp_path / "a").mkdir()
    (tmp_path / "a/op_names.txt").write_text("relu\n")
    (other := tmp_path / "other.onnx").write_text("kept")
    assert main(["--models", str(tmp_path / "a"), "--output-json", str(other)]) == 1
    assert "is named like a model" in capsys.readouterr().err and other.read_text() == "kept"
