import codecs
import os
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

from ge_mlir.cli import compile, opt, run

from helpers.native import Net

EXAMPLE = Path(__file__).parents[3] / "examples/relu_concat.mlir"
BAD = (
    "func.func @f(%x: tensor<2xf32>) "
    "{\n  %y = ge.Relu(%x) : (tensor<2xf32>) -> tensor<3xf32>\n  return\n}\n"
)


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(command, *arguments):
        try:
            status = command.main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return call


def test_an_error_has_a_place_and_a_caret_and_keeps_the_old_output(call):
    Path("bad.mlir").write_text(BAD)
    Path("out.mlir").write_text("precious")
    status, _, errors = call(opt, "bad.mlir", "-o", "out.mlir")
    assert (status, Path("out.mlir").read_text()) == (1, "precious")
    assert errors.splitlines() == [
        "bad.mlir:2:3: error: 'ge.Relu' op expected the result type tensor<2xf32>, found "
        "tensor<3xf32>",
        BAD.splitlines()[1],
        "  ^",
    ]


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        (BAD, ["2:3: error: unexpected error: 'ge.Relu' op"]),
        (
            "// expected-error @+2 {{other}}\n" + BAD,
            ["unexpected error", 'expected error "other" was not produced'],
        ),
        ("// expected-error @+1 {{Relu}}\n" + BAD, ["unexpected error", "was not produced"]),
        ("// expected-warning @+2 {{Relu}}\n" + BAD, ["unexpected error", "expected warning"]),
        ("// expected-error {{anything}}\n", ["1:4: error: expected error"]),
        ("// expected-error-re {{a{{(}}}}\n", ["invalid regular expression"]),
    ],
)
def test_verify_diagnostics_really_matches(call, text, messages):
    Path("in.mlir").write_text(text)
    status, _, errors = call(opt, "in.mlir", "--verify-diagnostics")
    assert status == 1 and all(message in errors for message in messages)


def test_every_part_of_a_split_file_is_tried(call):
    Path("in.mlir").write_text(
        f"// ---------- banner\n{BAD}// -----\n{EXAMPLE.read_text()}// -----\n{BAD}"
    )
    status, output, errors = call(opt, "in.mlir", "--split-input-file")
    assert status == 1 and "ge.ConcatV2" in output
    assert "in.mlir:3:3" in errors and "in.mlir:16:3" in errors


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"\n\n// 注释\n{text}\n\n".replace("  ", "\t").encode(),
    ],
)
def test_files_as_people_save_them(call, encode):
    Path("模 型.MLIR").write_bytes(encode(EXAMPLE.read_text()))
    assert call(opt, "模 型.MLIR") == call(opt, EXAMPLE)


@pytest.mark.parametrize(
    ("command", "arguments", "status", "message"),
    [
        (opt, ["--move-relu-before-concats"], 1, "did you mean '--move-relu-before-concat'?"),
        (opt, ["-p", "cse,dcee"], 1, "unknown pass 'dcee'; did you mean 'dce'?"),
        (opt, ["--mlir-timeing"], 2, "did you mean '--mlir-timing'?"),
        (compile, [EXAMPLE, "--no-cach"], 2, "did you mean '--no-cache'?"),
        (compile, [EXAMPLE, "-o", "other.onnx"], 2, "would not be a .onnx file; name it .gem"),
        (run, ["p.gem", "-o", "p.gem"], 2, "would not be a .gem file; name it .npz"),
        (opt, ["-p", "builtin.module(cse"], 2, "expected ')'"),
        (opt, ["-p", "cse dce"], 2, "cannot read the pass pipeline from 'dce'"),
        (opt, ["-p", "gpu.module(cse)"], 2, "expected passes under builtin.module or func.func"),
        (opt, ["--cse=deep=1"], 2, "the pass 'cse' has no option 'deep': it takes none"),
        (opt, ["--lower-groups=target=1"], 2, "bad options 'target=1'"),
        (opt, ["--lower-groups==="], 2, "as key=value"),
        (opt, ["absent.mlir"], 1, "absent.mlir: error: cannot read the file: No such file"),
        (opt, [EXAMPLE, "-o", "absent/out.mlir"], 1, "cannot write the file"),
        (opt, [EXAMPLE, "--input-shape", "a=8xq"], 2, "expected NAME=1x3x224x224"),
        (compile, [EXAMPLE, "-j", "0"], 2, "expected a positive integer"),
        (compile, [EXAMPLE, "-o", EXAMPLE], 2, "is the model itself"),
        (compile, [EXAMPLE, "--kernel", "k.mlir"], 2, "expected N=FILE"),
        (
            compile,
            [EXAMPLE, "--input-shape", "a=9x64"],
            1,
            "expected the input 'a' to be tensor<8x64xf32>",
        ),
        (compile, [".", "-o", "x.gem"], 1, "expected a model, or a folder written by --dump-dir"),
        (run, ["p.gem", "--target", "cpu:generic"], 2, "--target is for compiling"),
        (run, [EXAMPLE, "--seed", "-1"], 2, "expected 0 or more"),
        (run, [EXAMPLE, "--input", "a=absent.npy"], 1, "absent.npy: error: cannot read the file"),
        (run, [EXAMPLE, "--input", f"a={EXAMPLE}"], 1, "expected a whole .npy or .npz file"),
    ],
)
def test_wrong_calls(call, command, arguments, status, message):
    found, _, errors = call(command, *arguments)
    assert (found, message in errors) == (status, True), errors


def test_compile_then_run_on_files(call):
    a, b = np.full((8, 64), -1, np.float32), np.full((2, 64), 3, np.float32)
    np.save("a.npy", a)
    np.savez("both.npz", a=a, b=b)
    assert call(compile, EXAMPLE)[0] == 0
    status, output, _ = call(
        run,
        "relu_concat.gem",
        "--input",
        "both.npz",
        "-o",
        "y.npz",
        "--verify",
        "--profile",
        "--benchmark",
    )
    assert status == 0 and all(word in output for word in ("verified", "GFLOP/s", "median"))
    np.testing.assert_array_equal(
        np.load("y.npz")["output0"], np.maximum(np.concatenate([a, b]), 0)
    )
    for inputs, message in (
        (["a.npy"], "expected NAME=a.npy"),
        (["both.npz", "a=a.npy"], "the input 'a' is given twice"),
        (["c=both.npz"], "there is no array 'c' in it"),
        (["a=a.npy"], "the input 'b' is missing"),
    ):
        status, _, errors = call(run, "relu_concat.gem", *(f"--input={each}" for each in inputs))
        assert status == 1 and message in errors


def test_verify_unpacks_the_weights_of_a_program(call):
    net = Net()
    x = net.op("Conv", net.input([1, 32, 16, 16]), net.weight([32, 32, 3, 3]))
    Path("m.onnx").write_bytes(
        net.model(net.op("Conv", x, net.weight([21, 32, 2, 2]))).SerializeToString()
    )
    assert call(compile, "m.onnx")[0] == 0
    Path("m.onnx").unlink()
    status, output, _ = call(run, "m.gem", "--verify")
    assert status == 0 and "verified" in output


def test_verify_catches_a_wrong_kernel(call):
    assert call(compile, EXAMPLE, "--dump-dir", "d", "--stage", "lowering")[0] == 0
    kernel = Path("d/fusion_group_1/lowered_function.mlir")
    kernel.write_text(kernel.read_text().replace("olt", "ogt"))
    status, _, errors = call(run, EXAMPLE, "--kernel", kernel, "--verify")
    assert status == 1 and "the output 'output0' differs from the NumPy reference: at [" in errors


def test_a_small_file_needs_no_heavy_import():
    script = f"""if True:
        import sys
        from ge_mlir.cli.opt import main
        assert main([{str(EXAMPLE)!r}, "--move-relu-before-concat"]) == 0
        assert not {{"numpy", "onnx", "torch", "llvmlite"}} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_resuming_into_the_same_folder_keeps_the_edits(call):
    assert call(compile, EXAMPLE, "--dump-dir", "d")[0] == 0
    kernel = Path("d/fusion_group_1/lowered_function.mlir")
    status, _, errors = call(compile, "d/program.mlir", "--dump-dir", "d")
    assert status == 0 and "no stage is left to dump" in errors and Path("d/program.mlir").exists()
    for edit, expected in (("// a note\n", 0), ("a typo\n", 1)):
        kernel.write_text(text := edit + kernel.read_text())
        assert call(compile, "d", "--dump-dir", "d")[0] == expected
        assert kernel.read_text() == text


def test_outputs_can_go_to_a_device_or_a_pipe(call):
    assert call(compile, EXAMPLE, "-o", "p.gem")[0] == 0
    assert call(run, "p.gem", "-o", os.devnull)[::2] == (0, "")
    assert call(run, "p.gem", "-o", "file.npy")[0] == 0
    for name in ("pipe.npy", "pipe.npz"):
        os.mkfifo(name)
        with os.fdopen(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            assert call(run, "p.gem", "-o", name)[::2] == (0, "")
            found = np.load(BytesIO(pipe.read()))
        found = found if name == "pipe.npy" else found["output0"]
        np.testing.assert_array_equal(found, np.load("file.npy"))
