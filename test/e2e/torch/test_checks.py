"""The guards, ranges and assertions of exported and scripted programs hold at run time."""

import numpy as np
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from torch import ones, tensor
from torch.export import Dim, export

import ge_mlir

from helpers import oracle
from helpers.torch_cases import Calling, arrays, assert_same, eager, script

AUTO = {0: Dim.AUTO}


def obeys(module, function, good, *bad):
    """Each of `bad` is a message, and the inputs that must fail with it."""
    program = ge_mlir.compile(module, jobs=1).require_program()
    for run in (program.run, lambda feed: ge_mlir.evaluate(module, feed)):
        assert_same(run(arrays(good)), eager(function, good))
        for message, *inputs in bad:
            with pytest.raises(ge_mlir.GeError, match=message):
                run(arrays(inputs))


def exported(function, inputs, *dims, **options):
    return export(Calling(function), inputs, dynamic_shapes=(dims,), **options)


def test_ranges_and_derived_sizes():
    def function(x, y):
        return x.sum() + y.sum()

    n = Dim("n", min=3, max=6)
    module = ge_mlir.from_torch(exported(function, (ones(8), ones(5)), {0: 2 * n}, {0: n + 1}))
    obeys(
        module,
        function,
        (ones(12), ones(7)),
        ("axis 0 of 'inputs_0' to be at least 6", ones(4), ones(3)),
        ("axis 0 of 'inputs_0' to be at most 12", ones(14), ones(8)),
        (r"axis 0 of 'inputs_0' to be 2\*s", ones(9), ones(5)),
        (r"axis 0 of 'inputs_1' to be s\d+ \+ 1", ones(8), ones(6)),
    )
    model = ge_mlir.to_onnx(module)
    assert oracle.run(model, {"inputs_0": ones(8).numpy(), "inputs_1": ones(5).numpy()}) == [13]
    with pytest.raises(InvalidArgument):
        oracle.run(model, {"inputs_0": ones(4).numpy(), "inputs_1": ones(3).numpy()})


@pytest.mark.parametrize("optimizes", [False, True])
def test_sizes_of_one_dim_must_be_equal_in_onnx_too(optimizes):
    n = Dim("n")
    module = ge_mlir.from_torch(exported(torch.add, (ones(4), ones(4)), {0: n}, {0: n}))
    if optimizes:
        ge_mlir.optimize(module)
    obeys(module, torch.add, (ones(3), ones(3)), ("axis 0 of .inputs_1. to be", ones(3), ones(1)))
    model, x = ge_mlir.to_onnx(module), ones(3).numpy()
    assert oracle.run(model, {"inputs_0": x, "inputs_1": x})[0].tolist() == [2, 2, 2]
    with pytest.raises(InvalidArgument):
        oracle.run(model, {"inputs_0": x, "inputs_1": x[:1]})


class Guarded(torch.nn.Module):
    def forward(self, x, table, *rest, key):
        n = x.shape[0]
        holds = n % 3 == 0 and max(n, 5) * 0.5 < table["a"].shape[0]
        return x * 2 if holds and rest[0].shape[0] != key.shape[0] else x


@pytest.mark.parametrize("strict", [False, True])
def test_guards_survive_a_file(strict, tmp_path):
    dims = {"x": AUTO, "table": {"a": AUTO}, "rest": (AUTO,), "key": AUTO}
    inputs = (ones(6), {"a": ones(4)}, ones(7)), {"key": ones(5)}
    program = export(Guarded(), *inputs, dynamic_shapes=dims, strict=strict)
    torch.export.save(program, tmp_path / "m.pt2")
    obeys(
        ge_mlir.load(tmp_path / "m.pt2"),
        lambda x, *_: x * 2,
        (ones(9), ones(5), ones(2), ones(3)),
        ("exported for .*% 3", ones(7), ones(5), ones(2), ones(3)),
        (r"exported for .*0\.5", ones(12), ones(5), ones(2), ones(3)),
        ("exported for .*!=", ones(9), ones(5), ones(3), ones(3)),
    )


def test_a_guard_that_cannot_be_checked_is_refused():
    program = exported(lambda x: x * 2, (ones(4),), AUTO)
    program._guards_code.append("print(1)")
    with pytest.raises(ge_mlir.GeError, match=r"holds only if print\(1\), which the graph cannot"):
        ge_mlir.from_torch(program)


def test_assertions_on_data():
    def function(x, n):
        torch._assert_async(x.sum() > 0, "not positive")
        torch._check((count := n.item()) < 9)
        torch.sym_constrain_range(count, min=2)
        return x * count

    obeys(
        ge_mlir.from_torch(export(Calling(function), (ones(2), tensor(3)))),
        function,
        (ones(2), tensor(4)),
        ("not positive", -ones(2), tensor(4)),
        ("<= 8|< 9", ones(2), tensor(9)),
        (">= 2|at least 2", ones(2), tensor(1)),
    )


def test_the_sizes_that_a_program_asserts():
    program = exported(lambda x, n: x + n.shape[0], good := (ones(2), ones(2)), AUTO, AUTO)
    x, _, size, *_ = program.graph.nodes
    with program.graph.inserting_after(size):
        program.graph.call_function(torch.ops.aten._assert_tensor_metadata.default, (x, [size]))
    bad = "axis 0 has another size", ones(2), ones(3)
    obeys(ge_mlir.from_torch(program), lambda x, _: x + 2, good, bad)


def test_a_check_that_no_run_can_pass_ends_the_import():
    def function(x):
        return x.narrow(0, -3, 1)

    with pytest.raises(ge_mlir.GeError, match=r"a check fails: narrow\(\) reaches outside"):
        ge_mlir.from_torch(script(function), ones(2))


def test_squeeze_of_a_dynamic_axis():
    def function(x):
        return x.squeeze().sum(0)

    module = ge_mlir.from_torch(exported(function, (ones(3, 1, 4),), AUTO))
    obeys(module, function, [ones(2, 1, 4)], ("would drop the dynamic axis 0", ones(1, 1, 4)))


def test_an_offset_in_an_inputs_storage_is_refused():
    program = export(Calling(lambda x: x.as_strided((2,), (1,), 1) * 2), (ones(4),))
    with pytest.raises(ge_mlir.GeError, match="as_strided at an offset in unknown storage"):
        ge_mlir.from_torch(program)


def raising(x):
    assert x[0] > 0, "at the top"
    if x[1] > 0:  # noqa: SIM102
        if x[2] < 0:
            raise ValueError("in a branch")
    for _ in range(int(x[3])):
        raise ValueError("in every iteration")
    while x[0] < 9:
        assert x[0] != 4, "in a loop"
        x = x * 2
    return x


def test_scripted_raises():
    good = [tensor([3, -1, -1, 0])]
    obeys(
        ge_mlir.from_torch(script(raising), good),
        raising,
        good,
        ("at the top", tensor([0, 0, 0, 0])),
        ("ValueError: in a branch", tensor([3, 1, -1, 0])),
        ("in every iteration", tensor([3, 0, 0, 1])),
        ("in a loop", tensor([1, 0, 0, 0])),
    )


def test_the_largest_of_no_elements_is_an_error():
    def largest_positive(x):
        return x[x > 0].max()

    module = ge_mlir.from_torch(torch.jit.script(largest_positive), (torch.ones(3),))
    program = ge_mlir.compile(module, jobs=1).require_program()
    assert program.run([np.float32([1, -4, 3])]) == [3]
    with pytest.raises(ge_mlir.GeError, match="an element to take the max of"):
        program.run([-np.ones(3, np.float32)])
