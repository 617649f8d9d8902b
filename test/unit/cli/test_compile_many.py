import os
import re
import sys
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.cli import compile
from ge_mlir.driver.batch.output_names import output_names
from ge_mlir.driver.jobs.executors import SharedJobs

from helpers import oracle
from helpers.chains import write_adder, write_chain
from helpers.commands import caller
from helpers.onnx_models import parse


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return caller(capsys, compile)


@pytest.fixture
def build(command):
    """The exit status, each model's row from its status on, and stderr."""

    def build(models, *flags):
        Path("list").write_text("\n".join(map(str, models)))
        arguments = "--model-dirs-file", "list", "-o", "out", "--no-cache", "-j1"
        status, table, errors = command(*arguments, *flags)
        rows = [" ".join(re.split(r"\s+", line)[1:]) for line in table.splitlines()[1:-1]]
        return status, rows, errors

    return build


def test_shared_kernels_compile_once_and_programs_are_as_if_compiled_alone(build, command):
    models = write_chain("a.mlir", "SoftmaxV2"), write_chain("b/m.mlir", "SoftmaxV2 LogSoftmaxV2")
    assert build(["a.mlir", "b", "./a.mlir"]) == (
        0,
        ["compiled 1 1 out/a.gem", "compiled 2 1 out/b.gem"],
        "",
    )
    assert command(models[1], "-o", "alone.gem", "--no-cache")[0] == 0
    assert Path("alone.gem").read_bytes() == Path("out/b.gem").read_bytes()


def test_a_failure_stops_no_other_model(build):
    Path("sample").mkdir()
    Path("sample/model.py").touch()
    Path("empty").mkdir()
    vendor = parse("g (float[2] x) => (float[2] y) { y = acme.Op(x) }")
    vendor.opset_import.add(domain="acme", version=1)
    onnx.save(vendor, "vendor.onnx")
    models = ["missing.mlir", "sample", "empty", "vendor.onnx", write_chain("a.mlir", "Exp")]
    status, rows, errors = build(models)
    assert status == 1 and [row.split()[0] for row in rows] == ["failed"] * 4 + ["compiled"]
    assert "a sample folder can be mined but not compiled" in rows[1]
    assert "empty: error: expected a folder with model.py, op_names.txt or one model file" in errors
    assert "'acme.Op' is not modelled" in rows[3] and "'acme.Op' is not modelled" in errors
    assert [path.name for path in Path("out").glob("*.gem")] == ["a.gem"]
    assert [row.split()[0] for row in build(models)[1]] == ["failed"] * 4 + ["skipped"]


def flip_last_byte(path):
    data = bytearray(Path(path).read_bytes())
    data[-1] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (lambda: write_chain("a.mlir", "Neg"), []),
        (lambda: Path("out/a.gem").unlink(), []),
        (lambda: flip_last_byte("out/a.gem"), []),
        (lambda: Path("out/a.gem").write_bytes(Path("out/b.gem").read_bytes()), []),
        (lambda: Path("out/.receipts/a.json").write_text("[1"), []),
        (lambda: Path("out/.receipts/a.json").write_text("[1]"), []),
        (lambda: None, ["--target", "cpu:generic"]),
    ],
    ids=["model", "removed", "damaged", "swapped", "cut receipt", "odd receipt", "option"],
)
def test_a_rerun_does_just_what_is_out_of_date(build, change, flags):
    models = write_chain("a.mlir", "Exp"), write_chain("b.mlir", "Abs")
    build(models)
    assert build(models)[1] == ["skipped - - out/a.gem", "skipped - - out/b.gem"]
    change()
    statuses = [row.split()[0] for row in build(models, *flags)[1]]
    assert statuses == ["compiled", "compiled" if flags else "skipped"]


def test_a_rerun_notices_new_weights_and_a_changed_plugin(build):
    write_adder("m.onnx", [1, 2])
    build(["m.onnx"])
    Path("w.bin").write_bytes(np.float32([3, 4]).tobytes())
    assert build(["m.onnx"])[1] == ["compiled 1 1 out/m.gem"]
    feed = {"x": np.float32([1, 1])}
    oracle.assert_agree(ge_mlir.load_program("out/m.gem").run(feed), oracle.run("m.onnx", feed))
    Path("passes").mkdir()
    for text, status in (("", "compiled"), (None, "skipped"), ("x = 1", "compiled")):
        if text is not None:
            Path("passes/p.py").write_text(text)
        assert build(["m.onnx"], "--load-pass-plugin", "passes")[1][0].startswith(status)


def test_revisions_that_link_to_one_graph_are_different_models(build):
    for number in (1, 2):
        model = write_adder(f"v{number}/m.onnx", [number, number])
        model.replace("blob")
        model.symlink_to("../blob")
    Path("latest").symlink_to("v2")

    def adds(name):
        return ge_mlir.load_program(f"out/{name}.gem").run([np.float32([0, 0])])[0][0]

    assert len(build(["v1/m.onnx", "v2/m.onnx", "latest/m.onnx", "v1"])[1]) == 2
    assert (adds("v1-m"), adds("v2-m")) == (1, 2)
    for number in (1, 2):
        build([f"v{number}/m.onnx"])
        assert adds("m") == number


def test_a_rerun_notices_a_link_that_leads_elsewhere(build):
    for op in ("Exp", "Neg"):
        os.utime(write_chain(op, op), (0, 0))
        Path("m.mlir").unlink(missing_ok=True)
        Path("m.mlir").symlink_to(op)
        assert build(["m.mlir"])[1] == ["compiled 1 1 out/m.gem"]


def test_a_rerun_notices_a_module_that_a_plugin_imports(build, monkeypatch, request):
    Path("library").mkdir()
    Path("plugin.py").write_text("import plugin_settings")
    monkeypatch.syspath_prepend("library")
    request.addfinalizer(lambda: sys.modules.pop("plugin_settings"))
    model = write_chain("a.mlir", "Exp")
    for text, status in (("", "compiled"), (None, "skipped"), ("x = 1", "compiled")):
        if text is not None:
            Path("library/plugin_settings.py").write_text(text)
        assert build([model], "--load-pass-plugin", "plugin.py")[1][0].startswith(status)


def test_a_program_does_not_replace_its_weights(command):
    status, _, errors = command(write_adder("m.onnx", [1, 2]), "-o", "w.bin")
    assert (status, errors) == (1, "w.bin: error: this output holds the model's weights\n")
    assert np.fromfile("w.bin", np.float32).tolist() == [1, 2]


def test_a_shape_is_for_the_models_that_have_that_input(build):
    for name in "xy":
        onnx.save(
            parse(f"g (float[n] {name}) => (float[n] z) {{ z = Exp({name}) }}"), f"{name}.onnx"
        )
    status, rows, errors = build(["x.onnx", "y.onnx"], "--input-shape=x=4", "--input-shape=q=1")
    assert (
        status == 0 and errors == "ge-compile: warning: --input-shape: no model has an input 'q'\n"
    )
    assert rows == [
        "compiled 1 1 out/x.gem",
        "compiled 1 1 out/y.gem",
    ]
    _, rows, _ = build(["y.onnx"], "--input-shape=x=4", "--input-shape=q=1")
    assert rows == ["skipped - - out/y.gem"]


def test_a_dynamic_model_for_ptx_compiles_when_it_is_run(build, command):
    onnx.save(parse("g (float[n] x) => (float[n] z) { z = Exp(x) }"), "m.onnx")
    _, rows, _ = build(["m.onnx"], "--target=ptx")
    assert rows == ["compiled 0 0 out/m.gem (dynamic inputs: it compiles when it is run)"]
    assert command("m.onnx", "--target=ptx")[2].splitlines() == [
        "wrote m.gem; its inputs are dynamic, so it compiles when it is run",
    ]


def test_a_stage_and_dumps_for_each_model(build):
    models = write_chain("a.mlir", "Exp"), write_chain("b.mlir", "Exp")
    _, rows, _ = build(models, "--stage", "lowering", "--dump-dir", "dump")
    assert rows == ["stopped 1 1 after lowering", "stopped 1 0 after lowering"]
    assert len(list(Path("dump").glob("[ab]/fusion_group_0/lowered_function.mlir"))) == 2
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "expected either a model or --model-dirs-file"),
        ("a.mlir --model-dirs-file list", 2, "expected either a model or --model-dirs-file"),
        ("--model-dirs-file list --timing", 2, "--kernel and --timing are for one model"),
        ("--model-dirs-file list --target z80", 1, "unknown target 'z80'"),
        ("--model-dirs-file list --disable nope", 1, "ge-compile: error: cannot disable 'nope'"),
        ("--model-dirs-file list -o list", 1, "list: error: cannot make the folder"),
    ],
)
def test_refusals(command, arguments, status, message):
    Path("list").write_text(str(write_chain("a.mlir", "Exp")))
    found, table, errors = command(*arguments.split())
    assert (found, table) == (status, "") and message in errors


def test_models_of_one_name_get_as_much_of_their_paths_as_tells_them_apart():
    names = {
        "/r/a/model.onnx": "a-model",
        "/r/b/Model.onnx": "b-Model",
        "/r/net.onnx": "net.onnx",
        "/r/net.mlir": "net.mlir",
        "/r/p/v1/m.onnx": "p-v1-m.onnx",
        "/r/q/v1/m.onnx": "q-v1-m.onnx",
        "/r/alone.v2.onnx": "alone.v2",
        "/x.onnx": "x.onnx",
        "/X.onnx": "X.onnx_",
    }
    assert output_names(list(names)) == list(names.values())


def test_a_job_whose_worker_died_is_tried_again_for_the_next_model():
    class Recorder:
        def submit(self, *_):
            return Future()

    jobs = SharedJobs(Recorder())
    jobs.submit(print, 1).set_exception(RuntimeError("died"))
    jobs.submit(print, 1).set_result("done")
    assert (jobs.submit(print, 1).result(), jobs.submitted) == ("done", 2)


def test_the_dump_of_a_dynamic_model_can_be_resumed(command):
    text = write_chain("a.mlir", "Neg", size="?").read_text()
    Path("b.mlir").write_text(text.replace("Neg", "Abs") + text.replace("@main", "@other"))
    for model, flags in (("a.mlir", []), ("b.mlir", ["--entry=other"])):
        assert command(model, "--dump-dir=dump", *flags)[0] == 0
        assert command("dump", "-o", "m.gem", *flags)[0] == 0
        (found,) = ge_mlir.load_program("m.gem").run([np.ones((4, 3), np.float32)])
        assert (found == -1).all()
    assert command("b.mlir", "--dump-dir=dump", "--entry=other", "--target=ptx")[0] == 0
    assert "this dump holds several functions; name one with --entry" in command("dump")[2]
