"""The features in docs/reference/support.md. Each probe says whether a target has one, and fails
if the target has it and is wrong. Its docstring is the row's text."""

from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx.parser

import ge_mlir

from helpers import oracle, stand_in
from helpers.native import Net

FEATURES = []


def feature(probe):
    FEATURES.append(probe)
    return probe


def runnable(target):
    """The options under which its programs can run here."""
    return {"target": target, "emulate": target == "ptx", "jobs": 1}


def checked(model, feed, target, **options):
    result = ge_mlir.compile(ge_mlir.load(model), **runnable(target) | {"cache": False} | options)
    oracle.assert_agree(result.require_program().run(feed), oracle.run(model, feed))
    return result


def _relu():
    net = Net()
    return net.model(net.op("Relu", net.input([2, 3]))), net.feed


def _parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')


def _launched(model, feed, target):
    with stand_in.installed() if target == "ptx" else nullcontext():
        return checked(model, feed, target, emulate=False).ok


@feature
def runs(target):
    """Programs run without an emulator"""
    return _launched(*_relu(), target)


@feature
def dynamic_shapes(target):
    """Dynamic input shapes, without an emulator"""
    model = _parsed("g (float[N] x) => (float[N] y) { y = Relu(x) }")
    return _launched(model, {"x": np.float32([-1, 2])}, target)


@feature
def one_compile(target):
    """One compile for every shape, and for shapes that depend on the data"""
    model = _parsed("g (float[N] x) => (int64[1, K] y) { found = NonZero(x) y = Neg(found) }")
    result = checked(model, {"x": np.float32([-1, 0, 2])}, target)
    return bool(result.groups) and not result.fallbacks


@feature
def epilogue(target):
    """A convolution and the element-wise ops after it in one kernel"""
    net = Net()
    y = net.op("Conv", net.input([1, 3, 1]), net.weight([4, 3, 1]), net.weight([4]))
    result = checked(net.model(net.op("Relu", net.op("Tanh", y))), net.feed, target)
    return len(result.groups) == 1 and not result.fallbacks


@feature
def attention(target):
    """Attention in one kernel"""
    net = Net()
    scores = net.op("Softmax", net.op("MatMul", net.input([4, 8]), net.input([8, 4])))
    result = checked(net.model(net.op("MatMul", scores, net.input([4, 8]))), net.feed, target)
    return len(result.groups) == 1 and not result.fallbacks


@feature
def concat(target):
    """Concat without a copy"""
    net = Net()
    parts = [net.op(type, net.input([2, 3])) for type in ("Exp", "Abs")]
    result = checked(net.model(net.op("Concat", *parts, axis=1)), net.feed, target)
    return [group.title for group in result.groups] == ["Exp", "Abs"]


@feature
def winograd(target):
    """Winograd's method for 3x3 convolutions"""
    net = Net()
    y = net.op("Conv", net.input([1, 32, 28, 28]), net.weight([32, 32, 3, 3]))
    try:
        direct = checked(net.model(y), net.feed, f"{target}:no-winograd")
    except ge_mlir.GeError:  # there is nothing to turn off
        return False
    codes = [group.object_code for group in checked(net.model(y), net.feed, target).groups]
    return codes != [group.object_code for group in direct.groups]


@feature
def control_flow(target):
    """Branches and loops around kernels"""
    model = _parsed("""g (float[2] x, int64 n, bool c) => (float[2] y) {
      y = Loop <body = b (int64 i, bool go, float[2] a) => (bool on, float[2] r) {
        on = Identity(go)
        r = If <then_branch = t () => (float[2] u) { u = Add(a, a) },
                else_branch = e () => (float[2] v) { v = Neg(a) }> (c)
      }> (n, "", x) }""")
    feeds = ({"x": np.float32([1, -2]), "n": np.array(3), "c": np.array(c)} for c in (True, False))
    return not any(checked(model, feed, target).fallbacks for feed in feeds)


@feature
def numpy_steps(target):
    """NumPy steps between kernels, for ops that have none"""
    net = Net()
    y = net.op("Neg", net.by_numpy(net.op("Exp", net.input([2, 3]))))
    return len(checked(net.model(y), net.feed, target).fallbacks) == 1


@feature
def faults(target):
    """An index out of range is an error"""
    net = Net()
    model = net.model(net.op("Gather", net.input([3]), net.input(value=[2])))
    program = checked(model, net.feed, target).program
    try:
        program.run(net.feed | {"x1": np.array([3])})
    except ge_mlir.GeError as error:
        return "out of range" in str(error)
    return False


@feature
def gem(target):
    """Saving and loading a `.gem`"""
    model, feed = _relu()
    with TemporaryDirectory() as folder:
        checked(model, feed, target).program.save(path := Path(folder, "m.gem"))
        oracle.assert_agree(ge_mlir.load_program(path).run(feed), oracle.run(model, feed))
    return True


@feature
def kernel_cache(target):
    """The kernel cache"""
    with TemporaryDirectory() as folder:
        results = [checked(*_relu(), target, cache=folder) for _ in range(2)]
    return [result.groups[0].is_cached for result in results] == [False, True]


@feature
def edited_kernels(target):
    """Running a kernel that was edited in a dump"""
    net = Net()
    x, y = net.input([2, 3]), net.input([2, 3])
    with TemporaryDirectory() as folder:
        checked(model := net.model(net.op("Add", x, y)), net.feed, target, dump_dir=folder)
        path = Path(folder, "fusion_group_0/lowered_function.mlir")
        path.write_text(path.read_text().replace("arith.addf", "arith.subf"))
        result = ge_mlir.compile(ge_mlir.load(model), kernels={0: path}, **runnable(target))
    return np.array_equal(result.program.run(net.feed)[0], net.feed[x] - net.feed[y])
