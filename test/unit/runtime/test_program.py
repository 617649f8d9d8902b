import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError
from ge_mlir.runtime import elf, gem

from helpers import oracle
from helpers.native import Net


@pytest.fixture(scope="module")
def dense():
    net = Net()
    model = net.model(net.op("Relu", net.op("MatMul", net.input([64, 70]), net.weight([70, 90]))))
    return model, net.feed["x0"], ge_mlir.compile(ge_mlir.load(model)).program


def test_inputs_by_name_in_order_and_in_any_memory_layout(dense):
    model, x, program = dense
    expected = oracle.run(model, {"x0": x})
    spaced = np.repeat(x, 2, 1)[:, ::2]
    for inputs in (
        {"x0": x},
        [x],
        [np.asfortranarray(x)],
        [spaced],
        [x.astype(">f4")],
        [x.tolist()],
    ):
        oracle.assert_agree(program.run(inputs), expected)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (lambda x: {"x": x}, "there is no input 'x': the inputs are 'x0'"),
        (lambda x: {}, "the input 'x0' is missing"),
        (lambda x: [x, x], "expected 1 input"),
        (
            lambda x: [x[1:]],
            "expected the input 'x0' to be tensor<64x70xf32>, found tensor<63x70xf32>",
        ),
        (
            lambda x: [x.astype(np.float64)],
            "expected the input 'x0' to hold float32, found float64",
        ),
        (lambda x: x, "found a bare array"),
    ],
)
def test_wrong_inputs(dense, inputs, message):
    _, x, program = dense
    with pytest.raises(GeError, match=message):
        program.run(inputs(x))


def test_a_wrong_thread_count(dense):
    _, x, program = dense
    with pytest.raises(GeError, match="expected 1 to 1024 threads, found 0"):
        program.run([x], threads=0)


def test_threads_share_a_program_and_keep_their_own_outputs(dense):
    _, x, program = dense
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: program.run([x * 2**n], threads=1 + n % 3)[0], range(60)))
    for n, y in enumerate(found):
        np.testing.assert_array_equal(y, found[0] * 2**n)


def test_a_large_step_is_shared_out_in_many_parts():
    net = Net()
    net.check(net.op("MatMul", net.input([300, 600]), net.weight([600, 500])))


def test_helpers_sleep_between_runs():
    net = Net()
    net.check(net.op("MatMul", net.input([99, 99]), net.weight([99, 99]))).program.run(net.feed, 4)
    time.sleep(0.2)
    waiting = [f for f in sys._current_frames().values() if f.f_code.co_name in ("_serve", "_help")]
    assert len(waiting) >= 3 and {frame.f_code.co_name for frame in waiting} == {"_serve"}


@pytest.mark.parametrize(
    ("type", "second", "message"),
    [
        ("Gather", [0, 9, 1], "an index is out of range in fusion_group_0"),
        ("Div", [1, 0, 1], "divided by zero"),
    ],
)
def test_faults_are_errors_and_the_program_goes_on(type, second, message):
    net = Net()
    y = net.op(type, net.input(value=[5, 6, 7]), net.input(value=[1, 1, 1]))
    program = net.check(y).program
    with pytest.raises(GeError, match=message):
        program.run([[5, 6, 7], second])
    oracle.assert_agree(program.run(net.feed), oracle.run(net.model(y), net.feed))


def test_the_lowest_integer_over_minus_one_does_not_trap():
    net = Net()
    model = net.model(net.op("Div", net.input(value=[-(2**63)]), net.input(value=[-1])))
    assert ge_mlir.compile(ge_mlir.load(model)).program.run(net.feed)[0] == [-(2**63)]


def test_shapes_that_one_program_cannot_serve_compile_once_each(tmp_path):
    net = Net()
    model = net.model(net.op("MatMul", net.input([1, 40]), net.weight([40, 30])))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.warns(UserWarning, match="the rank of the input 'x0' is not known, so the model"):
        ge_mlir.compile(ge_mlir.load(model)).program.save(tmp_path / "p.gem")
    program = ge_mlir.load_program(tmp_path / "p.gem")
    for batch in (24, 48, 24, 0):
        feed = {"x0": net.random([batch, 40])}
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))
    second, first, _ = (each._executable for each in program._by_shapes.values())
    assert first.constants[0] is second.constants[0]


def test_a_native_program_loads_without_xdsl(dense, tmp_path):
    model, x, program = dense
    program.save(tmp_path / "p.gem")
    np.save(tmp_path / "x.npy", x)
    script = """if True:
        import sys
        from ge_mlir.cli.run import main
        assert main(["p.gem", "--input", "x0=x.npy", "-o", "y.npz"]) == 0
        assert not {"xdsl", "onnx", "llvmlite"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    oracle.assert_agree(list(np.load(tmp_path / "y.npz").values()), oracle.run(model, {"x0": x}))


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "found an empty file"),
        (lambda data: b"version https://git-lfs", "found a Git LFS pointer"),
        (lambda data: data[1:], "found other data"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\0", "damaged"),
        (lambda data: flipped(data, 5000), "damaged: its checksum"),
        (lambda data: flipped(data, 9), "expected format version 1 to 2, found 258"),
    ],
)
def test_a_damaged_file(dense, tmp_path, damage, message):
    path = tmp_path / "p.gem"
    dense[2].save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(GeError, match=f"p.gem: error: .*{message}"):
        ge_mlir.load_program(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": ["warp-drive"]}, "needs warp-drive, which this CPU lacks"),
        ({"triple": "vax-dec-vms"}, "is for vax-dec-vms"),
    ],
)
def test_a_program_for_another_processor(dense, tmp_path, change, message):
    gem.write_gem(replace(dense[2]._executable, **change), tmp_path / "p.gem")
    with pytest.raises(GeError, match=message):
        ge_mlir.load_program(tmp_path / "p.gem")


def test_a_custom_op_whose_plug_in_is_missing(tmp_path):
    net = Net()
    executable = net.check(net.by_numpy(net.input([3])), is_native=False).program._executable
    graph = replace(executable.graph(), text=executable.graph().text.replace("Cumsum", "Mine"))
    gem.write_gem(replace(executable, graph=lambda: graph), tmp_path / "p.gem")
    with pytest.raises(GeError, match=r"unknown op 'ge\.Mine'; a custom op needs its plug-in"):
        ge_mlir.load_program(tmp_path / "p.gem").run(net.feed)


def test_llvm_links_what_our_own_loader_cannot(monkeypatch):
    monkeypatch.setattr(elf, "_X86_64", None)
    net = Net()
    result = net.check(net.op("Sin", net.op("MatMul", net.input([60, 70]), net.weight([70, 50]))))
    assert not isinstance(result.program._machine.library._code, elf.LoadedObjects)


def test_the_lowest_exponent_is_no_traceback():
    net = Net()
    power = net.op("Pow", net.input(value=[1, -1, 2]), net.input(value=[-(2**63)] * 3))
    module = ge_mlir.load(net.model(power))
    for outputs in (
        ge_mlir.evaluate(module, net.feed),
        ge_mlir.compile(module).program.run(net.feed),
    ):
        np.testing.assert_array_equal(outputs[0], [1, 1, 0])
