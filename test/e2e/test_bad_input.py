"""Every command against every kind of bad file, and against files as people have them."""

import codecs
import io
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import caller
from onnx import helper, numpy_helper, parser

import ge_mlir
from ge_mlir.cli import atc, compile, mine, opt, run

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 12345\n"
HEADER = '<ir_version: 8, opset_import: ["" : 17, "l" : 1]>\n'
COMMANDS = {
    "opt": (opt, "out.mlir", lambda model, out: [model, "--optimize", "--quiet", "-o", out]),
    "compile": (compile, "out.gem", lambda model, out: [model, "--quiet", "-j1", "-o", out]),
    "run": (run, "out.npz", lambda model, out: [model, "-o", out]),
    "mine": (mine, "out.json", lambda model, out: ["--models", model, "-j1", "--output-json", out]),
    "atc": (
        atc,
        "out.gem",
        lambda model, out: [
            *("--model", model, "--output", out, "--export_compile_stat=0"),
            f"--framework={1 if model.lower().endswith(('.air', '.txt')) else 5}",
        ],
    ),
}


def good_model():
    nodes = [
        helper.make_node("Add", ["a:0", "123"], ["/layer1/conv.0"], name="/layer1/Add"),
        helper.make_node("Sigmoid", ["/layer1/conv.0"], ["中间"], name="7"),
        helper.make_node("Neg", ["中间"], ["/layer1/conv:0"], name="a:1"),
        helper.make_node("Relu", ["/layer1/conv:0"], ["输出"], name="激活"),
    ]
    ends = [[helper.make_tensor_value_info(name, 1, [2, 200])] for name in ("a:0", "输出")]
    weight = numpy_helper.from_array(np.arange(400, dtype=np.float32).reshape(2, 200), "123")
    graph = helper.make_graph(nodes, "g", *ends, [weight])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.fixture(scope="module")
def good_files(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("good")):
        module = ge_mlir.load(good_model())
        for name in ("m.onnx", "m.onnxtxt", "m.mlir", "m.air", "ge_proto_m.txt"):
            ge_mlir.save(module, name)
        ge_mlir.compile(module, jobs=1).require_program().save("m.gem")
        onnx.save(good_model(), "split.onnx", save_as_external_data=True, location="split.data")
    return folder


@pytest.fixture(autouse=True)
def among_good_files(good_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(good_files, tmp_path / "a folder"))


def call(capsys, command, model, output=None):
    module, default, arguments = COMMANDS[command]
    return caller(capsys, module)(*arguments(model, output or default))


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def commands_for(model):
    if model.endswith(".gem"):
        return ["run"]
    return [command for command in COMMANDS if command != "atc" or not model.endswith(".mlir")]


# Bad files. Each row is the model, what is done to its folder, and words of the message.


def write(name, data):
    return lambda: Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())


def edit(name, change):
    return lambda: Path(name).write_bytes(change(Path(name).read_bytes()))


def halve(name):
    return edit(name, lambda data: data[: len(data) // 2])


def graph(text):
    return lambda: onnx.save(parser.parse_model(HEADER + text), "m.onnx")


def function(type, body):
    text = f"func.func @main(%x: T) -> T {{\n{body}\nreturn %y : T\n}}"
    return write("m.mlir", text.replace(" T", f" {type}").replace("(T", f"({type}"))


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


FORMATS = ("m.mlir", "m.onnx", "m.onnxtxt", "m.air", "ge_proto_m.txt", "m.gem")
RELU = "%y = ge.Relu(%x) : (T) -> T"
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
        (opt, ["--cse", "--verify-numerics"]),
        (compile, []),
    ],
)
def test_calls_that_would_make_a_vast_graph(capsys, command, flags):
    doubling_calls(28, RELU)
    status, _, errors = caller(capsys, command)("m.mlir", *flags)
    assert status == 1 and errors.startswith("m.mlir:2:1: error: expected functions that expand")
    assert "at most 1,000,000 nodes" in errors


def test_calls_that_make_a_graph_far_larger_than_its_file(capsys):
    doubling_calls(11, RELU)
    status, output, _ = caller(capsys, opt)("m.mlir", "--inline-calls")
    assert status == 0 and output.count("ge.Relu") == 2**11


def test_a_changed_weight_is_noticed_by_whatever_reads_it(capsys):
    edit("m.mlir.weights", lambda data: data[:999] + b"?" + data[1000:])()
    assert caller(capsys, opt)("m.mlir")[0] == 0
    before = contents()
    runs = [call(capsys, command, "m.mlir") for command in ("opt", "compile", "run")]
    for status, _, errors in (*runs, caller(capsys, opt)("m.mlir", "-o", "new.onnx")):
        assert status == 1 and "m.mlir.weights: error: the weights file is damaged" in errors
    assert contents() == before


@pytest.mark.parametrize(
    ("output", "hint"), [("m.onx", ".onnx"), ("m.AIRR", ".air"), ("m.ir", None), ("m.tmp", None)]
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


# Outputs that cannot be written


@contextmanager
def full_disk(room):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_output_that_cannot_be_written(capsys, monkeypatch, command):
    def fails(path, cause):
        before = contents()
        status, _, errors = call(capsys, command, "m.onnx", path)
        assert status == 1 and errors.startswith(path.split("/")[0]) and cause in errors, errors
        assert contents() == before

    Path(output := COMMANDS[command][1]).write_text("precious")
    Path(f"folder.{output}").mkdir()
    fails(f"folder.{output}", "Is a directory")
    fails(f"m.air/{output}", ": error: cannot ")
    with full_disk(100):
        fails(output, "File too large")
    Path(output).chmod(0o444)
    if os.geteuid() == 0:  # who may write anything
        monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != output)
    fails(output, "Permission denied")


def test_no_output_changes_unless_all_can(capsys):
    Path("points").write_text("precious")
    flags = ["--models", "m.onnx", "--output-split-points", "points", "--output-json", "no/such"]
    assert caller(capsys, mine)(*flags)[0] == 1 and Path("points").read_text() == "precious"
    Path("fusion_result.json").mkdir()
    assert caller(capsys, atc)("--model=m.onnx", "--framework=5", "--output=new")[0] == 1
    assert not Path("new.gem").exists()


PRINTING = [(opt, ["m.mlir"]), (run, ["m.gem"]), (mine, ["--models", "m.mlir"])]
PRINTING += [(command, [flag]) for command in (opt, compile) for flag in ("--help", "--version")]


@pytest.mark.parametrize(("command", "arguments"), PRINTING)
def test_a_stdout_that_is_full_closed_or_ascii(capsys, command, arguments):
    def printing_to(file, **options):
        with open(file, "w", **options) as stream, redirect_stdout(stream):  # noqa: PTH123
            status, _, errors = caller(capsys, command)(*arguments)
        return status, errors

    if Path("/dev/full").exists():
        full = "<stdout>: error: cannot write: No space left on device\n"
        assert printing_to("/dev/full") == (1, full)
    reader, writer = os.pipe()
    os.close(reader)
    assert printing_to(writer) == (141, "")
    assert printing_to("printed", encoding="ascii") == (0, "")


def test_an_unbuffered_stdout_on_a_disk_that_fills_midway(capsys):
    with (
        Path("printed").open("wb", 0) as raw,
        redirect_stdout(io.TextIOWrapper(raw)),
        full_disk(99),
    ):
        status, _, errors = caller(capsys, opt)("m.mlir")
    assert (status, errors) == (1, "<stdout>: error: cannot write: File too large\n")


def test_a_fault_of_ours_has_a_traceback_only_on_request(capsys, monkeypatch):
    monkeypatch.setattr(opt, "print_mlir", lambda *_, **__: 1 / 0)
    monkeypatch.delenv("GE_MLIR_TRACEBACK", raising=False)
    status, _, errors = caller(capsys, opt)("m.mlir")
    assert status == 1 and errors.startswith("ge-opt: error: internal error: ZeroDivisionError")
    monkeypatch.setenv("GE_MLIR_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        opt.main(["m.mlir"])


# What needs a process of its own


def start(command, *arguments, prelude="", **options):
    code = f"import sys\n{prelude}\nfrom ge_mlir.cli.entry import {command}\nsys.exit({command}())"
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def limited(name, value):
    return f"import resource; resource.setrlimit(resource.RLIMIT_{name}, ({value}, {value}))"


@pytest.mark.parametrize(
    ("command", "flags", "status", "words"),
    [
        ("opt", ["--optimize"], 0, "dense<1.500000e+00> : tensor<100000x100000xf32>"),
        ("opt", ["--mlir-print-op-generic"], 0, "value = dense<1.500000e+00>"),
        ("opt", ["-o", "m.onnxtxt"], 0, ""),
        ("compile", [], 1, "m.mlir: error: out of memory"),
    ],
)
def test_a_splat_of_40_gigabytes_under_a_cap_of_4(command, flags, status, words):
    body = "%c = ge.Const dense<1.5> : T\n%y = ge.Add(%x, %c) : (T, T) -> T"
    function("tensor<100000x100000xf32>", body)()
    process = start(command, "m.mlir", *flags, prelude=limited("AS", 4 << 30))
    assert words in "".join(process.communicate()) and process.returncode == status


def test_workers_need_no_disk():
    prelude = EAGER_WORKERS + limited("FSIZE", 0)
    graph(ENDLESS.replace("bool {1}", "bool {0}"))()
    process = start("run", "m.onnx", "-j2", "--no-cache", prelude=prelude)
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "") and output.startswith("y: ")


EAGER_WORKERS = "from ge_mlir.driver import scheduling; scheduling._TASKS_PER_WORKER = 1\n"
DEFAULT_SIGINT = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
STALLED_SAVE = """
import os, time
from ge_mlir.runtime import gem
gem._Sections.add = lambda *_: print(flush=True) or time.sleep(99)
"""
STALLED_COMPILE = """
import time
from ge_mlir.driver import workers
call = workers._Worker._call
def stall(self, request):
    call(self, request)
    sys.stdout.write(f"{self._process.pid}\\n")
    sys.stdout.flush()
    return call(self, workers.pickle.dumps((time.sleep, (99,), {})))
workers._Worker._call = stall
"""
ANNOUNCED_RUN = """
from ge_mlir.runtime.machine import Machine
run_natively = Machine.run
Machine.run = lambda *arguments: print(flush=True) or run_natively(*arguments)
"""
ENDLESS = """g (float x) => (float y) {
  on = Constant<value = bool {1}>()
  y = Loop("", on, x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
    d = Identity(c) w = Sin(v)
  }>
}"""


@pytest.mark.parametrize(
    ("command", "prelude", "number"),
    [
        ("compile", STALLED_SAVE, signal.SIGINT),
        ("compile", STALLED_SAVE, signal.SIGTERM),
        ("compile", STALLED_COMPILE, signal.SIGINT),
        ("run", ANNOUNCED_RUN, signal.SIGINT),
    ],
    ids=["saving", "terminated", "compiling", "in an endless native loop"],
)
def test_a_signal_leaves_no_worker_and_no_partial_file(command, prelude, number):
    graph(ENDLESS)()
    before = contents()
    flags = ["-j2", "--no-cache"] if prelude == STALLED_COMPILE else ["-j1"]
    process = start(command, "m.onnx", *flags, prelude=DEFAULT_SIGINT + EAGER_WORKERS + prelude)
    try:
        workers = process.stdout.readline().split()
        time.sleep(0.2)
        process.send_signal(number)
        _, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, errors) == (128 + number, "")
    assert contents() == before and len(workers) == (prelude == STALLED_COMPILE)
    assert not any(Path("/proc", pid).exists() for pid in workers)


# Files as people have them

SAVED_AS = {
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "UTF-16 without BOM": lambda text: f"\n\n{text}".encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "joined": lambda text: f"\ufeff\n\ufeff{text}".encode(),
    "tabs and CR": lambda text: f"\n{text}\n".replace("  ", "\t").replace("\n", "\r").encode(),
}


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(
    ("model", "comment"), [("m.mlir", "//"), ("m.onnxtxt", "#"), ("ge_proto_m.txt", "#")]
)
def test_a_model_as_people_save_it(capsys, model, comment, encode):
    name = f"模 型{Path(model).suffix.upper()}"
    Path(name).write_bytes(encode(f'{comment} 注释 "\n{Path(model).read_text()}'))
    expected = caller(capsys, opt)(model)
    assert caller(capsys, opt)(name) == expected and expected[0] == 0
    if encode is SAVED_AS["PowerShell"]:
        assert [call(capsys, each, name)[0] for each in commands_for(model)].count(0) >= 4


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
def test_a_list_as_people_save_it(capsys, encode):
    shutil.copy("m.onnx", "模 型.ONNX")
    Path("the list.TXT").write_bytes(encode("# 模型\n  模 型.ONNX  \n\nm.mlir  # 注释\n"))
    expected = caller(capsys, mine)("-j1", "--models", "模 型.ONNX", "m.mlir")
    assert caller(capsys, mine)("-j1", "--model-dirs-file", "the list.TXT") == expected
    assert expected[0] == 0


PLUGIN = """
from ge_mlir.cann.passes import FusionBasePass, PassStage, register_fusion_pass

@register_fusion_pass(name="TalkativePass", stage=PassStage.BEFORE_INFER_SHAPE)
class Talkative(FusionBasePass):
    def run(self, graph, context):
        print("it ran")
        return 0
"""


def switches(name):
    return f'// 开关\n{{"Switch": {{ /* "a" */ "GraphFusion": {{"{name}": "off"}}}}}}  # 注释\n'


@pytest.fixture
def switched(capsys):
    from ge_mlir.cann.passes import clear_registered_passes

    def switched(data):
        Path("开 关.JSON").write_bytes(data)
        flags = ["--fusion_switch_file", "开 关.JSON", "--load-pass-plugin", "talk.py"]
        return caller(capsys, atc)("--model=m.onnx", "--framework=5", "--output=o", *flags)

    Path("talk.py").write_text(PLUGIN)
    yield switched
    clear_registered_passes()


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
def test_a_switch_file_as_people_save_it(switched, encode):
    status, _, errors = switched(encode(switches("TalkativePass")))
    assert (status, errors) == (0, "")


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (switches("TalkativPass"), 0, "names no pass; did you mean 'TalkativePass'?"),
        ("", 1, "关.JSON: error: expected a switch file, found an empty file"),
        (LFS.decode(), 1, "found a Git LFS pointer"),
        (switches("A")[:-12], 1, "关.JSON:2:"),
        (f"```json\n{switches('A')}```", 1, "关.JSON:1:1: error: cannot read the JSON"),
        ("[" * 99_999, 1, "关.JSON: error: the input is nested too deeply"),
    ],
    ids=range(6),
)
def test_a_bad_switch_file(switched, text, status, words):
    found, _, errors = switched(text.encode())
    assert found == status and words in errors and ("it ran" in errors) == (status == 0)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, names of files are Unicode")
@pytest.mark.parametrize("suffix", [".mlir", ".onnx"])
def test_a_file_that_is_named_in_gbk(capsys, suffix):
    name = os.fsdecode("模型".encode("gbk")) + suffix
    assert caller(capsys, opt)("split.onnx", "-o", name)[0] == 0
    assert caller(capsys, opt)(name, "--mlir-print-debuginfo")[0] == 0
    assert caller(capsys, run)(name) == caller(capsys, run)("m.gem")


def names_in(path):
    graph = onnx.load(path).graph
    ends = [value.name for value in (*graph.input, *graph.initializer, *graph.output)]
    return ends, [node.name for node in graph.node], [node.output[0] for node in graph.node]


@pytest.mark.parametrize("model", FORMATS[:-1])
def test_names_survive_every_format(capsys, model):
    assert caller(capsys, opt)(model, "--optimize", "-o", "back.onnx")[0] == 0
    onnx.save(good_model(), "original.onnx")
    assert names_in("back.onnx") == names_in("original.onnx")


def test_names_survive_compiling(capsys):
    np.savez("in.npz", **{"a:0": np.zeros((2, 200), np.float32)})
    assert caller(capsys, run)("m.gem", "--input", "in.npz", "-o", "out.npz")[0] == 0
    assert np.load("out.npz").files == ["输出"]


def test_an_inner_name_yields_to_an_input_that_has_taken_it(capsys):
    edit("m.mlir", lambda data: data.replace(b'"a:0"', b'"/layer1/conv.0"'))()
    assert caller(capsys, opt)("m.mlir", "-o", "back.onnx")[0] == 0
    onnx.checker.check_model("back.onnx", full_check=True)


def test_onnx_text_may_leave_chinese_names_unquoted():
    Path("m.onnxtxt").write_text(f"{HEADER}图 (float 输入) => (float y_二) {{ y_二 = Neg(输入) }}")
    assert ge_mlir.evaluate(ge_mlir.load("m.onnxtxt"), {"输入": 2.0}) == [-2]
