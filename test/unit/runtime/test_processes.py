"""Programs beside other threads, forks, signals, limits, and writers of their files."""

import _thread
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

import ge_mlir
from ge_mlir.driver.compiler import linking
from ge_mlir.driver.compiler import stages as compiler
from ge_mlir.runtime import host, launcher

from helpers.forking import in_child
from helpers.onnx_models import parse

NEG = "g (float[] x) => (float[] y) { y = Neg(x) }"
"""Its rank is open, so each shape is compiled."""


def compiled(text):
    return ge_mlir.compile(ge_mlir.load(parse(text)), jobs=1, cache=False).require_program()


def negates(program, size):
    x = np.arange(size, dtype="f")
    np.testing.assert_array_equal(program.run([x])[0], -x)


def test_writing_into_its_file_changes_only_a_mapped_program(tmp_path):
    text = "g (float[2] x) => (float[2] y) <float[2] w = {%d, 1}> { y = Add(x, w) }"
    for value in (2, 3):
        compiled(text % value).save(tmp_path / f"{value}.gem")
    path, x = tmp_path / "2.gem", [np.zeros(2, "f")]
    private, mapped = ge_mlir.load_program(path), ge_mlir.load_program(path, mmap=True)
    with path.open("r+b") as file:
        file.write((tmp_path / "3.gem").read_bytes())
    assert [each.run(x)[0][0] for each in (private, mapped)] == [2, 3]
    path.write_bytes(b"")
    assert private.run(x)[0][0] == 2


def test_a_compilation_holds_up_neither_other_shapes_nor_a_forked_child(monkeypatch):
    program, begun, may_end = compiled(NEG), threading.Event(), threading.Event()
    negates(program, 1)
    in_threads, specialize, shapes = linking.in_threads, compiler.GraphRunner.specialize, []

    def stalled(*arguments):
        if not begun.is_set():
            begun.set()
            assert may_end.wait(100)
        in_threads(*arguments)

    monkeypatch.setattr(linking, "in_threads", stalled)
    monkeypatch.setattr(
        compiler.GraphRunner, "specialize", lambda *a: shapes.append(a[1]) or specialize(*a)
    )
    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(negates, program, 2) for _ in range(2)]
        try:
            assert begun.wait(100)
            negates(program, 1)
            assert in_child(lambda: (negates(program, 2), negates(program, 3))) == 0
            assert not any(each.done() for each in callers)
        finally:
            may_end.set()
    assert [each.result() for each in callers] == [None, None] and shapes == [{"x": (2,)}]


def test_a_fork_waits_until_llvm_is_free():
    program, begun = compiled(NEG), threading.Event()

    def linger():
        if not begun.is_set():
            begun.set()
            threading.Event().wait(0.3)

    callbacks = linger, lambda: None
    binding.ffi.register_lock_callback(*callbacks)
    try:
        with ThreadPoolExecutor(1) as pool:
            caller = pool.submit(negates, program, 2)
            assert begun.wait(100) and in_child(lambda: negates(program, 3)) == 0
            caller.result()
    finally:
        binding.ffi.unregister_lock_callback(*callbacks)


def test_ctrl_c_is_seen_after_each_launch(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    body = "a = MatMul(x, x) b = MatMul(a, a) c = CumSum(b, k) d = MatMul(c, b) y = MatMul(d, d)"
    program, x = (
        compiled(f"g (float[4,4] x, int64 k = {{0}}) => (float[4,4] y) {{ {body} }}"),
        np.eye(4, dtype="f"),
    )
    prototype, returns, stop = launcher._LEAD, [], None

    def watched(address):
        def lead(*arguments):
            returns.append(prototype(address)(*arguments))
            if len(returns) == stop:
                _thread.interrupt_main()
            return returns[-1]

        return lead

    monkeypatch.setattr(launcher, "_LEAD", watched)
    monkeypatch.setattr(launcher, "_PATIENCE_NANOSECONDS", 0)
    np.testing.assert_array_equal(program.run([x])[0], x.cumsum(0).cumsum(0))
    assert len(returns) == 4 and len(program.fallbacks) == 1
    for stop in range(1, 5):
        returns.clear()
        with pytest.raises(KeyboardInterrupt):
            program.run([x])
        assert len(returns) == stop


def test_running_out_of_memory_is_an_error_that_the_program_survives():
    program = compiled("g (float[N,1] a, float[N] b) => (float[N,N] y) { y = Add(a, b) }")

    def inputs(size):
        return [np.ones((size, 1), "f"), np.ones(size, "f")]

    def check():
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
        for call in (program.run, program.profile):
            with pytest.raises(ge_mlir.GeError, match="out of memory: unable to allocate"):
                call(inputs(100_000))
        assert program.run(inputs(2))[0].sum() == 8

    assert in_child(check) == 0


def test_a_run_needs_no_helper_to_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    program = compiled("g (float[99,99] x) => (float[99,99] y) { y = MatMul(x, x) }")
    monkeypatch.setattr(launcher, "_helpers", launcher._Helpers())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert (program.run([np.ones((99, 99), "f")], threads=3)[0] == 99).all()


V2 = "1 0 0:1 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
V1 = r"1 0 0:1 %s /sys/fs/cgroup/cpu\040acct rw - cgroup cgroup rw,cpu,cpuacct"


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100"}


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cores"),
    [
        ("0::/", V2, {"cpu.max": "300 100"}, 3),
        ("0::/", V2, {"cpu.max": "max 100"}, None),
        ("0::/a/b", V2, {"a/cpu.max": "200 100", "a/b/cpu.max": "max 100"}, 2),
        ("0::/a/b", V2, {"a/cpu.max": "800 100", "a/b/cpu.max": "10 100"}, 1),
        ("0::/a", V2, {"b/cpu.max": "200 100"}, None),
        ("3:cpu,cpuacct:/a/b\n2:cpuset:/c", V1 % "/", v1_quota("cpu acct/a", "400"), 4),
        ("3:cpu,cpuacct:/docker/7", V1 % "/docker/7", v1_quota("cpu acct", "500"), 5),
        ("3:cpu,cpuacct:/", V1 % "/", v1_quota("cpu acct", "-1"), None),
    ],
)
def test_the_tightest_quota_of_cores_holds(groups, mounts, files, cores, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert host._core_quota(tmp_path) == cores
