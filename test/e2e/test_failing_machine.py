"""Every command on a full disk, a closed pipe, little memory, or a signal."""

import io
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest

from ge_mlir.cli import atc, compile, mine, opt, run

from helpers.commands import caller
from helpers.model_files import COMMANDS, call, contents, function, graph
from helpers.model_files import among_good_files as among_good_files
from helpers.model_files import good_files as good_files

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


EAGER_WORKERS = "from ge_mlir.driver.jobs import scheduling; scheduling._TASKS_PER_WORKER = 1\n"
DEFAULT_SIGINT = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
STALLED_SAVE = """
import os, time
from ge_mlir.runtime import gem
gem._Sections.add = lambda *_: print(flush=True) or time.sleep(99)
"""
STALLED_COMPILE = """
import time
from ge_mlir.driver.jobs import workers
call = workers._Worker._call
def stall(self, request):
    call(self, request)
    sys.stdout.write(f"{self._process.pid}\\n")
    sys.stdout.flush()
    return call(self, workers.pickle.dumps((time.sleep, (99,), {})))
workers._Worker._call = stall
"""
ANNOUNCED_RUN = """
from ge_mlir.runtime.cpu_machine import CpuMachine
run_natively = CpuMachine.run
CpuMachine.run = lambda *arguments: print(flush=True) or run_natively(*arguments)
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
