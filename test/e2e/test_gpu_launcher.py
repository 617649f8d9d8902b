"""The launcher, on a stand-in for NVIDIA's driver. Every test also checks that all is freed.

test_control_flow.py runs its cases this way too.
"""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import ge_mlir
from ge_mlir.cli import run
from ge_mlir.runtime.cuda import driver
from ge_mlir.runtime.gem import read_gem, write_gem

from helpers import commands, oracle, stand_in
from helpers.native import Net, encoder, residual_network


def for_gpu(model, **options):
    return ge_mlir.compile(ge_mlir.load(model), target="ptx", **options)


def two_layers(rows=3):
    net = Net()
    hidden = net.op("Relu", net.op("MatMul", net.input([rows, 40]), net.weight([40, 50])))
    return net.model(net.op("Softmax", net.op("MatMul", hidden, net.weight([50, 7])))), net.feed


WEIGHT_BYTES = 4 * (40 * 50 + 50 * 7)


def refusal(function, *arguments):
    """The message alone, since a traceback would keep the GPU's memory alive."""
    try:
        function(*arguments)
    except ge_mlir.GeError as error:
        return str(error)
    return "no error"


@pytest.mark.parametrize("network", [residual_network, encoder])
def test_a_stored_network_is_right_at_each_run(cuda, network, tmp_path):
    net = Net()
    model = net.model(network(net))
    for_gpu(model).require_program().save(tmp_path / "m.gem")
    program = ge_mlir.load_program(tmp_path / "m.gem")
    for _ in range(3):
        feed = {name: np.roll(x, net.number(1, 9)) for name, x in net.feed.items()}
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))


def test_weights_go_up_once_and_later_runs_are_one_graph(cuda):
    model, feed = two_layers()
    program = for_gpu(model).require_program()
    outputs = [program.run(feed)[0] for _ in range(5)]
    assert cuda["uploaded_bytes"] == WEIGHT_BYTES + 5 * feed["x0"].nbytes
    counts = "modules_loaded", "single_launches", "graphs_built", "graph_launches"
    assert [cuda[name] for name in counts] == [3, 3, 1, 4]
    assert len({output.ctypes.data for output in outputs}) == 5
    oracle.assert_agree(outputs, oracle.run(model, feed) * 5)


def test_each_new_shape_compiles_and_shares_the_weights(cuda):
    model, _ = two_layers()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    program, feeds = for_gpu(model).require_program(), [two_layers(n)[1] for n in (3, 70, 1, 3)]
    for feed in feeds:
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))
    assert cuda["uploaded_bytes"] == WEIGHT_BYTES + sum(feed["x0"].nbytes for feed in feeds)


def test_shapes_share_the_weights_that_each_merges_anew(cuda):
    net = Net()
    x = net.input([3, 64])
    model = net.model(net.op("Max", *(net.op("MatMul", x, net.weight([64, 64])) for _ in range(3))))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    program, feeds = for_gpu(model).require_program(), [{x: net.random([n, 64])} for n in (3, 5)]
    for feed in feeds:
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))
    assert cuda["uploaded_bytes"] == 4 * (3 * 64 + 3 + 5) * 64 and cuda["modules_loaded"] == 4


def test_weights_that_differ_in_one_place_are_not_shared(cuda):
    net, weights = Net(), np.ones([2, 5000], np.float32)
    weights[1, 1] = 2
    x = net.input([5000])
    model = net.model(*(net.op("Add", x, each) for each in weights))
    oracle.assert_agree(for_gpu(model).program.run(net.feed), oracle.run(model, net.feed))


def test_idle_shapes_give_up_their_memory_when_the_gpu_is_full(cuda):
    net = Net()
    model = net.model(net.op("Relu", net.input([1000])))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    program, cuda["memory_bytes"] = for_gpu(model).require_program(), 20_000
    for length in (1000, 1001, 1002, 1003, 1000):
        x = net.random([length])
        np.testing.assert_array_equal(program.run([x])[0], np.maximum(x, 0))


def test_inputs_in_any_layout_and_outputs_that_are_inputs_or_constants(cuda):
    net = Net()
    x, flags = net.input([5, 6]), net.input(value=np.array(True))
    y = net.op("Where", flags, x, np.float32(0))
    model = net.model(y, *(net.op("Identity", each) for each in (x, y, net.weight([3]), flags)))
    program = for_gpu(model).require_program()
    for array in (net.random([6, 5]).T, net.random([5, 12])[::-1, ::2], np.ones([5, 6], ">f4")):
        expected = oracle.run(model, net.feed | {x: np.ascontiguousarray(array, np.float32)})
        oracle.assert_agree(program.run(net.feed | {x: array}), expected)


def test_kernels_write_slices_of_a_concat_in_place(cuda):
    net = Net()
    first, second = (net.op("MatMul", net.input([30, 8]), net.input([8, 20])) for _ in range(2))
    model = net.model(net.op("Concat", first, net.input([30, 1]), second, axis=1))
    program = for_gpu(model).require_program()
    for _ in range(2):
        oracle.assert_agree(program.run(net.feed), oracle.run(model, net.feed))


def test_threads_run_one_program_at_once(cuda):
    net = Net()
    model = net.model(net.op("Neg", net.by_numpy(net.op("Abs", net.input([3, 40])))))
    program, together = for_gpu(model).require_program(), threading.Barrier(4)
    evaluate = program._services.evaluate

    def meet(*arguments):
        together.wait(60)  # so that all four are in the middle of a run
        return evaluate(*arguments)

    program._services.evaluate = meet
    feeds = [{"x0": net.random([3, 40])} for _ in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for feed, found in zip(feeds, pool.map(program.run, feeds), strict=True):
            oracle.assert_agree(found, oracle.run(model, feed))
    assert cuda["modules_loaded"] == 2


def test_the_first_step_that_fails_is_named_and_the_next_run_is_sound(cuda):
    net = Net()
    picked = net.op("Gather", net.input(value=np.arange(9)), net.input(value=[0, 1]))
    model = net.model(net.op("Div", np.int64(6), net.op("CumSum", picked, np.int64(0))))
    program, table = for_gpu(model).require_program(), np.arange(9)
    places = {"an index is out of range in fusion_group_0": [1, 9]}
    places["an integer is divided by zero in fusion_group_0"] = [0, 1]
    for _ in range(2):  # before the graph is built, and after
        for message, indices in places.items():
            assert refusal(program.run, [table, indices]).startswith(message)
        assert program.run([table, [2, 1]])[0].tolist() == [3, 2]


def test_a_fault_names_its_own_group_among_equal_kernels(cuda):
    net = Net()
    table, first, second = (net.input(value=np.arange(n)) for n in (9, 2, 2))
    program = for_gpu(net.model(*(net.op("Gather", table, i) for i in (first, second)))).program
    program.run(net.feed)
    for feed, group in (({second: [0, 9]}, 1), ({first: [9, 0], second: [0, 9]}, 0)):
        assert f"out of range in fusion_group_{group} " in refusal(program.run, net.feed | feed)


@pytest.mark.parametrize(
    ("launches", "place"),
    [
        (0, "fusion_group_1 (BatchMatMulV2)"),
        (1, "one of the steps from fusion_group_0 (BatchMatMulV2 + Relu) to fusion_group_2 ("),
    ],
)
def test_a_crash_of_the_gpu_is_an_error(cuda, launches, place):
    model, feed = two_layers()
    result = for_gpu(model)
    cuda["crashing_kernel"] = result.groups[1].kernel.encode()
    cuda["launches_before_crash"] = launches
    for _ in range(launches):
        result.program.run(feed)
    message = refusal(result.program.run, feed)
    assert f"the GPU failed in {place}" in message and "CUDA_ERROR_ILLEGAL_ADDRESS" in message
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in refusal(result.program.run, feed)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("device_count", 0, "libcuda offers no GPU: cuInit failed: the stand-in says no (CUDA_E"),
        ("version", 11080, "expected libcuda to be for CUDA 12.0 or later, found 11.8; update"),
        ("capability", 75, "the program is for sm_80 or later, and the GPU, Stand-in, is sm_75; "),
        ("newest_ptx", 6, "): the driver, for CUDA 13.0, is too old for this PTX; update it"),
        ("memory_bytes", 8500, "1,400 more bytes are needed for the weights, and 500 of its 8,500"),
        ("memory_bytes", WEIGHT_BYTES + 9, "bytes are needed for the intermediate tensors, and 9 "),
    ],
)
def test_a_gpu_that_will_not_do_is_a_clear_error_and_a_better_one_works(
    cuda, setting, value, message
):
    model, feed = two_layers()
    program, before = for_gpu(model).require_program(), cuda[setting]
    cuda[setting] = value
    assert message in refusal(program.run, feed)
    cuda[setting] = before
    stand_in.forget_driver()
    oracle.assert_agree(program.run(feed), oracle.run(model, feed))


def test_ptx_that_the_driver_refuses_names_its_group_and_the_reason(cuda, tmp_path):
    model, feed = two_layers()
    for_gpu(model).program.save(tmp_path / "m.gem")
    stored = read_gem(tmp_path / "m.gem")
    objects = [*stored.objects[:2], stored.objects[2].replace(b".target", b".tagret")]
    write_gem(replace(stored, objects=objects), tmp_path / "bad.gem")
    message = refusal(ge_mlir.load_program(tmp_path / "bad.gem").run, feed)
    assert message.startswith("cannot load the kernel of fusion_group_2 (SoftmaxV2): cuModule")
    assert message.endswith("(CUDA_ERROR_INVALID_PTX): ptxas fatal : no target")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_may_fork_until_its_first_run(cuda, tmp_path):
    def in_child(check):
        if (child := os.fork()) == 0:
            try:
                os._exit(not check())
            finally:
                os._exit(2)
        return os.waitpid(child, 0)[1] == 0

    model, feed = two_layers()
    for_gpu(model).program.save(tmp_path / "m.gem")
    program = ge_mlir.load_program(tmp_path / "m.gem")
    assert in_child(lambda: refusal(program.run, feed) == "no error")
    program.run(feed)
    assert in_child(lambda: "was forked after its parent ran" in refusal(program.run, feed))


def test_ge_run_verifies_benchmarks_and_profiles(cuda, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(run, "_MOST_RUNS", 12)
    net = Net()
    model = net.model(net.op("Softmax", net.by_numpy(net.op("Exp", net.input([4, 9])))))
    ge_mlir.save(ge_mlir.load(model), tmp_path / "m.onnx")
    for_gpu(model).program.save(tmp_path / "m.gem")
    for source in ([tmp_path / "m.gem"], [tmp_path / "m.onnx", "--target=ptx"]):
        flags = "--verify", "--benchmark", "--profile"
        status, out, errors = commands.caller(capsys, run)(*source, *flags)
        assert status == 0 and "emulator" not in errors
        assert "verified: 1 output" in out and "ms over 12 runs" in out
        times = [line.split()[1] for line in out.splitlines()[-4:-1]]
        assert times[0] == times[2] == "1.000" and "Cumsum (by NumPy)" in out


WITH_NUMPY_ALONE = """
import sys
for name in ("xdsl", "llvmlite", "onnx", "torch", "ml_dtypes", "google"):
    assert sys.modules.setdefault(name, None) is None
from ge_mlir.cli import run
sys.exit(run.main(["m.gem", "--input", "x.npy", "-o", "y.npy", "--profile"]))
"""


def test_loading_and_running_need_only_numpy(cuda, tmp_path):
    model, feed = two_layers()
    for_gpu(model).program.save(tmp_path / "m.gem")
    np.save(tmp_path / "x.npy", feed["x0"])
    environment = os.environ | cuda.for_other_processes(tmp_path / "driver")
    subprocess.run(
        [sys.executable, "-c", WITH_NUMPY_ALONE], cwd=tmp_path, env=environment, check=True
    )
    oracle.assert_agree([np.load(tmp_path / "y.npy")], oracle.run(model, feed))


AROUND_THE_EXIT = """
import atexit, threading
import ge_mlir, numpy
def serve(program, started):
    while program.run([numpy.ones((3, 40), "f4")]):
        started.set()
def late(program):
    threading.main_thread().join()
    print(program.run([numpy.ones((3, 40), "f4")])[0].shape)
"""


@pytest.mark.parametrize(
    "ending",
    [
        "threading.Thread(target=late, args=[program]).start()",
        "atexit.register(lambda: print(program.run([numpy.ones((3, 40), 'f4')])[0].shape))\n"
        "threading.Thread(target=serve, args=[program, up := threading.Event()], daemon=True)"
        ".start()\nup.wait()",
    ],
    ids=["after main", "at exit"],
)
def test_a_program_runs_until_the_process_ends(cuda, tmp_path, ending):
    for_gpu(two_layers()[0]).program.save(tmp_path / "m.gem")
    script = f"{AROUND_THE_EXIT}program = ge_mlir.load_program('m.gem')\n{ending}"
    environment = os.environ | cuda.for_other_processes(tmp_path / "driver")
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", script], check=False, **options)
    assert (done.returncode, done.stdout, done.stderr) == (0, "(3, 7)\n", "")


@pytest.fixture
def driver_named(monkeypatch):
    stand_in.forget_driver()
    yield lambda name: monkeypatch.setattr(driver, "LIBRARY", name)
    stand_in.forget_driver()


def test_with_no_driver_the_error_names_libcuda_and_the_emulator(driver_named, tmp_path, capsys):
    driver_named("libcuda.so.absent")
    model, feed = two_layers()
    ge_mlir.save(ge_mlir.load(model), tmp_path / "m.onnx")
    static = for_gpu(model).program
    static.save(tmp_path / "m.gem")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    call = commands.caller(capsys, run)
    for message in (
        refusal(static.run, feed),
        refusal(for_gpu(model).program.run, feed),
        refusal(ge_mlir.load_program, tmp_path / "m.gem"),
        call(tmp_path / "m.gem")[2],
        call(tmp_path / "m.onnx", "--target=ptx")[2],
    ):
        assert "needs NVIDIA's driver, libcuda, to run (" in message and "; --emulate" in message


def test_a_library_that_is_no_driver_is_an_error(driver_named):
    driver_named("libm.so.6")
    model, feed = two_layers()
    assert "NVIDIA's driver, found no cuDriverGetVersion" in refusal(
        for_gpu(model).program.run, feed
    )


def test_the_stand_in_notices_misuse(cuda):
    from ge_mlir.runtime.cuda.gpu import DeviceMemory, open_gpu
    from ge_mlir.runtime.cuda.stream import Stream

    gpu = open_gpu()
    assert "cuStreamCreate failed" in refusal(Stream, gpu)
    with gpu.current():
        stream, memory = Stream(gpu), DeviceMemory(gpu, 8, "a test")
        assert "failed" in refusal(stream.download, memory.address + 1, np.empty(8, np.uint8))
    cuda.library.check_all_is_freed()
    complaints, cuda["complaints"] = cuda["complaints"].decode(), b""
    for part in (
        "context_depth > 0",
        "execute: expected source",
        "memory: expected it to be freed",
    ):
        assert part in complaints
