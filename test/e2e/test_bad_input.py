"""Every command against every kind of bad file."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import ge_mlir
from ge_mlir.cli import compile, opt, run

from helpers.commands import caller
from helpers.model_files import (
    COMMANDS,
    FORMATS,
    HEADER,
    LFS,
    call,
    commands_for,
    contents,
    edit,
    function,
    graph,
    halve,
    write,
)
from helpers.model_files import among_good_files as among_good_files
from helpers.model_files import good_files as good_files


def nested_ifs(depth):
    body = "y0 = Relu(x)"
    for n in range(depth):
        then, other = f"t () => (float y{n}) {{ {body} }}", "e () => (float z) { z = Neg(x) }"
        body = f"y{n + 1} = If(c) <then_branch = {then}, else_branch = {other}>"
    return f"{HEADER}g (float x, bool c) => (float y{depth}) {{ {body} }}"


def doubling_functions(count):
    bodies = [f"a = l.f{n + 1}(x) y = l.f{n + 1}(a)" for n in range(count)] + ["y = Relu(x)"]
    return "g (float x) => (float y) { y = l.f0(x) }" + "".join(
        f'<domain: "l", opset_import: ["" : 17, "l" : 1]> f{n} (x) => (y) {{ {body} }}'
        for n, body in enumerate(bodies)
    )


RELU = "%y = ge.Relu(%x) : (T) -> T"
# Each row is the model, what is done to its folder, and words of the message.
BAD_FILES = [
    *((name, write(name, b""), "found an empty file") for name in FORMATS),
    *((name, write(name, LFS), "found a Git LFS pointer") for name in FORMATS),
    *((name, write(name, "<!DOCTYPE html>"), "found a web page") for name in FORMATS),
    *((name, Path(name).unlink, "No such file") for name in FORMATS),
    ("m.mlir", write("m.mlir", "\ufeff \r\n"), "found an empty file"),
    ("m.mlir", edit("m.mlir", lambda data: data[:-30]), "the file ends here"),
    ("m.mlir", edit("m.mlir", lambda data: data + bytes(99)), "found a NUL character"),
    ("m.mlir", edit("m.mlir", lambda data: data[:100]), "a string that ends on its line"),
    ("m.mlir", write("m.mlir", f'"{"a" * 99}'), "a string that ends on its line"),
    ("m.mlir", write("m.mlir", "%输入 = a"), "expected ASCII, found '输'; quote it"),
    ("m.mlir", write("m.mlir", "func.func @主函数()"), "expected ASCII, found '函'; quote it"),
    ("m.mlir", write("m.mlir", "module\u3000{}"), "found U+3000 IDEOGRAPHIC SPACE"),
    ("m.mlir", write("m.mlir", bytes(4096)), "found zero bytes"),
    ("m.mlir", write("m.mlir", b"ML\xefR\x0d"), "found MLIR bytecode"),
    ("m.mlir", write("m.mlir", "// 注释".encode("gbk")), "such as GBK, save it as UTF-8"),
    ("m.mlir", write("m.mlir", "// a".encode("utf-16")[:-1]), "UTF-16 text, found the byte 0x61"),
    ("m.onnx", halve("m.onnx"), "truncated"),
    ("m.onnx", write("m.onnx", b"\x1f\x8b\x08\0"), "found a gzip archive"),
    ("m.onnx", edit("m.onnx", lambda d: d.decode("latin-1").encode("utf-16")), "PowerShell"),
    ("m.onnxtxt", halve("m.onnxtxt"), "expected ONNX text"),
    ("m.onnxtxt", edit("m.onnxtxt", lambda d: d.replace(b"17", b"4294967296", 1)), "opset version"),
    ("m.air", halve("m.air"), "cut short"),
    ("ge_proto_m.txt", halve("ge_proto_m.txt"), "cannot read the dump"),
    ("m.gem", halve("m.gem"), "cut short"),
    ("m.gem", edit("m.gem", lambda data: data[:99] + b"?" + data[100:]), "checksum"),
    ("m.gem", edit("m.gem", lambda data: data.replace(b"\r\n", b"\n")), "line ends"),
    ("m.mlir", Path("m.mlir.weights").unlink, "'m.mlir.weights': cannot read the weights"),
    ("m.mlir", halve("m.mlir.weights"), "m.mlir.weights' is too short"),
    ("m.mlir", edit("m.mlir.weights", lambda d: d[:-9] + bytes(9)), "checksums cannot be read"),
    ("m.mlir", write("m.mlir.weights", LFS), "'m.mlir.weights', found a Git LFS pointer"),
    ("m.mlir", edit("m.mlir", lambda d: d.replace(b'"m.m', b'"../m')), "outside the model's"),
    ("split.onnx", Path("split.data").unlink, "'split.data' is missing"),
    ("split.onnx", halve("split.data"), "split.data' is too short"),
    ("split.onnx", write("split.data", LFS), "'split.data', found a Git LFS pointer"),
    ("split.onnx", edit("split.onnx", lambda d: d.replace(b"spl", b"../")), "outside the model's"),
    ("m.onnx", graph("g (float x) => (float y) { a = Add(x, y) y = Relu(a) }"), "has a cycle"),
    ("m.mlir", function("tensor<f32>", RELU.replace("%x", "%y")), "does not dominate"),
    ("m.onnx", graph("g (float[2] a, float[3] b) => (float y) { y = Add(a, b) }"), "[2] and [3]"),
    ("m.mlir", function("tensor<2xf32>", RELU.replace("> T", "> tensor<3xf32>")), "3xf32"),
    ("m.mlir", function("tensor<f32>", RELU.replace("Relu", "Rellu")), "did you mean 'ge.Relu'?"),
    ("m.mlir", function("tensor<f32>", "%y = ge.Const dense_resource<w> : T"), "'w' is missing"),
    # Limits
    ("m.mlir", function(f"tensor<{'1x' * 65}f32>", RELU), "a rank of at most 64, found 65"),
    ("m.onnx", graph(f"g (float[{'1,' * 64}1] x) => (float[] x) {{}}"), "a rank of at most 64"),
    ("m.mlir", function("tensor<2000000x1000000xf32>", RELU), "at most 2^40 elements"),
    ("m.onnx", graph("g (float[0,4294967296,4294967296] x) => (float[] x) {}"), "at most 2^40"),
    ("m.mlir", write("m.mlir", "module {" * 49 + "}" * 49), "the limit is 48 regions"),
    ("m.mlir", write("m.mlir", "#a = " + "[" * 9999), "nested too deeply"),
    ("m.mlir", write("m.mlir", "#a = 1 : i99999999999"), "at most 16777215 bits"),
    ("m.mlir", write("m.mlir", "#a = dense<1> : tensor<99999999xindex>"), "at most 2^24"),
    ("m.onnxtxt", write("m.onnxtxt", nested_ifs(40)), "nested too deeply"),
    ("m.onnx", graph(doubling_functions(28)), "at most 1,000,000 nodes, found 268,435,456"),
]


@pytest.mark.parametrize(
    ("model", "damage", "cause"), BAD_FILES, ids=[f"{m}: {cause}" for m, _, cause in BAD_FILES]
)
def test_a_bad_file_is_named_with_the_cause_and_nothing_changes(capsys, model, damage, cause):
    damage()
    for _, output, _ in COMMANDS.values():
        Path(output).write_text("precious")
    before = contents()
    for command in commands_for(model):
        status, _, errors = call(capsys, command, model)
        first = errors.partition("\n")[0]
        assert status == 1 and first.startswith(f"{model}:") and cause in first, (command, errors)
        assert contents() == before


def test_a_misspelt_onnx_op_passes_through_with_a_warning_and_does_not_compile(capsys):
    graph("g (float[2] x) => (float[2] y) { y = Rellu(x) }")()
    for command in COMMANDS:
        status, _, errors = call(capsys, command, "m.onnx")
        assert "m.onnx: warning: node 'Rellu_0': ONNX has no op 'Rellu'; did you mean" in errors
        assert status == (command not in ("opt", "mine"))


def test_the_deepest_nesting_that_is_allowed_runs(capsys):
    Path("m.onnxtxt").write_text(nested_ifs(30))
    body = "%y0 = ge.Relu(%x0) : (T) -> T"
    for n in range(46):  # the module and the function are regions too
        then = f"{{ ^bb0(%x{n}: T): {body} ge.yield %y{n} : T }}"
        other = "{ ^bb0(%z: T): ge.yield %z : T }"
        body = f"%y{n + 1} = ge.If(%x{n + 1}, %x{n + 1}) ({then}, {other}) : (T, T) -> T"
    function("tensor<i32>", body.replace("%x46", "%x").replace("%y46", "%y"))()
    for model in ("m.onnxtxt", "m.mlir"):
        assert call(capsys, "compile", model)[0] == 0
        assert caller(capsys, run)("out.gem", "--verify")[0] == 0
    status, _, errors = caller(capsys, opt)("m.mlir", "-o", "deep.onnx")
    assert status == 1 and "nested too deeply" in errors and not Path("deep.onnx").exists()


def doubling_calls(count, last):
    calls = "%a = func.call @f{0}(%x) : (T) -> T\n%y = func.call @f{0}(%a) : (T) -> T"
    text = ""
    for n, body in enumerate([*map(calls.format, range(1, count + 1)), last]):
        function("tensor<f32>", body)()
        text += Path("m.mlir").read_text().replace("@main", f"private @f{n}" if n else "@main")
    Path("m.mlir").write_text(text)


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (opt, ["-o", "vast.onnx"]),
        (opt, ["-o", "vast.air"]),
        (opt, ["--inline-calls"]),
        (opt, ["--check-target=onnx"]),
        (opt, ["--cse", "--verify-numerics"]),
        (compile, []),
    ],
)
def test_calls_that_would_make_a_vast_graph(capsys, command, flags):
    doubling_calls(28, RELU)
    status, _, errors = caller(capsys, command)("m.mlir", *flags)
    assert status == 1 and errors.startswith("m.mlir:2:1: error: expected functions that expand")
    assert "at most 1,000,000 nodes, found 268,435,456" in errors


def test_calls_that_make_a_graph_far_larger_than_its_file(capsys):
    doubling_calls(11, RELU)
    status, output, _ = caller(capsys, opt)("m.mlir", "--inline-calls")
    assert status == 0 and output.count("ge.Relu") == 2**11


def chain_of_calls(count):
    doubling_calls(count, RELU)
    edit("m.mlir", lambda text: re.sub(rb"%a = .*\n(.*)%a", rb"\1%x", text))()


def test_calls_too_deep_for_a_recursive_walk():
    chain_of_calls(520)
    module, x = ge_mlir.load("m.mlir"), np.float32(-1)
    with pytest.raises(ge_mlir.GeError, match="nests calls more than 100 deep"):
        ge_mlir.evaluate(module, [x])
    with pytest.raises(ge_mlir.GeError, match="expected calls at most 32 deep"):
        ge_mlir.to_onnx(module)
    assert ge_mlir.compile(module, jobs=1).require_program().run([x]) == [0]


def test_calls_deeper_than_an_export_takes(capsys):
    chain_of_calls(33)
    status, _, errors = caller(capsys, opt)("m.mlir", "-o", "deep.onnx")
    assert status == 1 and "expected calls at most 32 deep" in errors


@pytest.mark.parametrize("command", ["opt", "compile", "run", "mine"])
def test_an_output_does_not_replace_the_weights(capsys, command):
    before = contents()
    status, _, errors = call(capsys, command, "m.mlir", "m.mlir.weights")
    assert status == 1 and "m.mlir.weights: error: this output" in errors and "'s weights" in errors
    assert contents() == before


@pytest.mark.parametrize("name", ["m.mlir", "new.onnx"])
def test_the_weights_of_an_output_do_not_replace_those_of_a_renamed_input(capsys, name):
    ge_opt, renamed = caller(capsys, opt), f"old.{name}"
    assert ge_opt("split.onnx", "-o", name)[0] == 0
    assert ge_opt(name, "--optimize", "-o", name)[0] == 0
    Path(name).rename(renamed)
    before = contents()
    status, _, errors = ge_opt(renamed, "-o", name)
    assert status == 1 and errors.startswith(f"{name}: error: the weights of this output would")
    assert contents() == before


def test_a_changed_weight_is_noticed_by_whatever_reads_it(capsys):
    edit("m.mlir.weights", lambda data: data[:999] + b"?" + data[1000:])()
    assert caller(capsys, opt)("m.mlir")[0] == 0
    before = contents()
    runs = [call(capsys, command, "m.mlir") for command in ("opt", "compile", "run")]
    for flags in (["-o", "new.onnx"], ["--cse", "--verify-numerics"]):
        runs.append(caller(capsys, opt)("m.mlir", *flags))
    for status, _, errors in runs:
        assert status == 1 and "m.mlir.weights: error: the weights file is damaged" in errors
    assert contents() == before


@pytest.mark.parametrize(
    ("output", "hint"),
    [
        ("m.onx", ".onnx"),
        ("m.AIRR", ".air"),
        ("m.sgv", ".svg"),
        *((f"m.{x}", None) for x in ("ir", "mir", "out", "tmp", "txt")),
    ],
)
def test_an_output_whose_extension_is_nearly_that_of_a_format(capsys, output, hint):
    status, _, errors = caller(capsys, opt)("m.onnx", "-o", output)
    assert status == 0 and "ge.Relu" in Path(output).read_text("utf-8")
    assert errors.endswith(f"gets MLIR text; did you mean '{hint}'?\n") if hint else not errors


def test_a_vast_shape_for_a_dynamic_program(capsys):
    graph("g (float[N] x) => (float[N] y) { y = Relu(x) }")()
    assert call(capsys, "compile", "m.onnx")[0] == 0
    status, _, errors = caller(capsys, run)("out.gem", "--input-shape", f"x={10**20}")
    assert status == 1 and errors.startswith("out.gem: error: expected a tensor of at most 2^40")


def test_a_pipe_is_no_onnx_file(capsys):
    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "w"):
        Path("pipe.onnx").symlink_to(f"/dev/fd/{reader}")
        status, _, errors = call(capsys, "opt", "pipe.onnx")
    assert status == 1 and "found a pipe" in errors


def test_the_highest_rank_runs(capsys):
    shape = "1," * 63 + "2"
    graph(f"g (int64[{shape}] x) => (int64[{shape}] y) {{ y = Add(x, x) }}")()
    status, output, _ = caller(capsys, run)("m.onnx", "--verify")
    assert status == 0 and "xi64> [2, " in output


@pytest.mark.parametrize("data", [b"", LFS, b"\x93NUMPY\x01\0\x04\0{'a\n", b"PK\3\4"])
def test_a_bad_file_of_inputs(capsys, data):
    Path("x.npy").write_bytes(data)
    status, _, errors = caller(capsys, run)("m.gem", "--input", "a:0=x.npy")
    assert status == 1 and errors.startswith("x.npy: error: expected a")


def test_a_damaged_cache_entry_is_named_and_made_again(capsys, monkeypatch):
    monkeypatch.setenv("GE_MLIR_CACHE_DIR", "cache")
    assert call(capsys, "compile", "m.onnx", "first.gem") == (0, "", "")
    halve(entry := next(Path("cache").iterdir()))()
    status, _, errors = call(capsys, "compile", "m.onnx", "second.gem")
    assert status == 0 and errors.startswith(f"{entry}: warning: this cache entry is damaged")
    assert Path("first.gem").read_bytes() == Path("second.gem").read_bytes()
    assert call(capsys, "compile", "m.onnx") == (0, "", "")
