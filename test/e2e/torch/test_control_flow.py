"""Scripted branches and loops, against eager torch, from one compile."""

from typing import Any

import pytest
import torch

import ge_mlir

from helpers import oracle
from helpers.torch_cases import arrays, assert_same, check, eager, script, tensors

(X,) = tensors("3x4")
SCALED = [(X * scale,) for scale in (0.01, -0.3, 1, -5, 40)]


def count(module, name):
    return sum(op.name == name for op in module.walk())


def either(a):
    return a.abs() if a.norm() > 1.0 else a.pow(2)


def nested_branches(x):
    if x.sum() > 0:
        y = x + 1
        if x.max() > 1:
            y = y * 3
    elif bool(x.min() < -1) and bool(x.max() < 100):
        y = -x
    else:
        y = x
    return y, x * 2


def returns_early(x):
    if x.abs().max() < 0.1:
        return x, 0
    y = x.relu()
    if y.sum() > 3:
        return y * 2, 1
    return y - 1, 2


def chooses_numbers(x):
    factor, shift = (2.5, 1) if x.sum() > 0 else (0.5, -2)
    return x * factor + shift, x.long() * shift


def writes_in_one_branch(x):
    y = x.clone()
    row = y[1]
    if x.sum() > 0:
        y[:, 1:3] += 10
    else:
        row.mul_(2)
    return y, row + 0


def halves(x):
    steps = 0
    while x.norm() > 1.0:
        x = x / 2
        steps += 1
    return x, steps


def counts_from_data(x):
    total = torch.zeros(4)
    for i in range(int(x.abs().max()) % 7):
        total += x[i % 3] * i
    return total


def breaks_and_continues(x):
    total = x[0] * 0
    for i in range(10):
        if i % 3 == 1:
            continue
        total = total + x[i % 3].abs()
        if total.sum() > 6:
            break
    return total


def returns_from_loop(x):
    for i in range(3):
        if x[i].sum() > 0.5:
            return x[i] * 2
    return x[0] - 1


def nested_loops(x):
    y = x.clone()
    for i in range(x.size(0)):
        while y[i].abs().sum() > 1:
            y[i] = y[i] * 0.6
    return y


def swaps(x):
    a, b = x, torch.ones_like(x)
    while b.norm() < 20:
        a, b = b, a.abs() + b
    return a, b


def carries_a_tuple(x):
    state = (x, 1.0)
    while state[0].abs().max() > 1:
        state = (state[0] * 0.3, state[1] * 2)
    return state[0] * state[1]


def fixed_count(x):
    for _ in range(5):
        x = x.tanh() + 1
    return x


@pytest.mark.parametrize(
    ("function", "branches", "loops"),
    [
        (either, 1, 0),
        (nested_branches, 4, 0),
        (returns_early, 2, 0),
        (chooses_numbers, 1, 0),
        (writes_in_one_branch, 1, 0),
        (halves, 0, 1),
        (counts_from_data, 0, 1),
        (breaks_and_continues, None, 1),
        (returns_from_loop, None, 1),
        (nested_loops, 0, 2),
        (swaps, 0, 1),
        (carries_a_tuple, 0, 1),
        (fixed_count, 0, 1),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_runs_natively_and_exports(function, branches, loops):
    module = ge_mlir.from_torch(script(function), X)
    assert count(module, "ge.While") == loops
    assert branches in (None, count(module, "ge.If"))
    check(module, function, *SCALED)
    ge_mlir.optimize(module := ge_mlir.parse(ge_mlir.to_mlir(module)))
    session = oracle.session(ge_mlir.to_onnx(module))
    for inputs in SCALED:
        feed = {session.get_inputs()[0].name: arrays(inputs)[0]}
        assert_same(session.run(None, feed), eager(function, inputs))


def collects(x):
    rows = []
    for i in range(x.size(0)):
        rows.append(x[i] * i)
    return torch.stack(rows)


def prefixes(x):
    total = x[0, 0] * 0
    for i in range(3):
        total = total + x[: i + 1].sum()
    return total


def over_axes(x):
    for axis in range(x.dim()):
        x = x.softmax(axis)
    return x


def changes_type(x):
    y = torch.zeros(1, dtype=torch.int64)
    for _ in range(2):
        y = y + x
    return y


@pytest.mark.parametrize("function", [collects, prefixes, over_axes, changes_type])
def test_a_loop_that_no_while_could_hold_is_unrolled(function):
    module = ge_mlir.from_torch(script(function), X)
    assert count(module, "ge.While") == 0
    check(module, function, *SCALED[1:3])


def grows(x):
    y = x[:1]
    while y.abs().sum() < 9 and y.size(0) < 6:
        y = torch.cat([y, y[-1:] * 2])
    return y


def differs_in_shape(x):
    return (x[:2] if x.sum() > 0 else x).sum(0)


@pytest.mark.parametrize("function", [grows, differs_in_shape])
def test_shapes_may_depend_on_the_data(function):
    check(ge_mlir.from_torch(script(function), X), function, *SCALED, native=False)


def test_a_number_is_an_input():
    def repeats(x, n: int, gain: float, negates: bool, unused: int = 3):
        for _ in range(n):
            x = x * gain + unused
        return -x if negates else x

    module = ge_mlir.from_torch(script(repeats), (X, 2, 0.5, False))
    check(module, repeats, (X, 0, 0.5, False), (X, 5, 1.5, True))


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = torch.nn.Linear(4, 200)
        self.back = torch.nn.Linear(200, 4)

    def forward(self, x):
        while x.norm() > 2:
            x = self.back(self.cell(x).relu()) * 0.1 + x * 0.5
        return x


def test_weights_inside_a_loop():
    model = Recurrent().eval()
    check(ge_mlir.from_torch(script(model), X), model, *SCALED)


def test_passes_work_inside_regions():
    def joins(x):
        while x.sum() > 1:
            x = torch.cat([x[:1] - 1, x[1:] - 2]).relu() if x.max() > 2 else x * 0
        return x

    module = ge_mlir.from_torch(script(joins), X)
    ge_mlir.run_passes(module, "move-relu-before-concat")
    assert count(module, "ge.Relu") == 2
    check(module, joins, *SCALED)


def types_differ(x):
    return x if x.sum() > 0 else x.long()


def maybe_none(x):
    return x if x.sum() > 0 else None


def rank_changes(x):
    while x.sum() > 0:
        x = x.sum(0) - 1
    return x


def appends_by_data(x):
    rows = [x]
    while rows[-1].sum() > 0:
        rows.append(rows[-1] - 1)
    return torch.stack(rows)


def axis_by_data(x):
    return x.sum(int(x.max()))


def raises(x):
    if x.dim() != 3:
        raise ValueError("expected 3 axes, found {}".format(x.dim()))  # noqa: UP032
    return x


def uses_unranked(x):
    return (x if x.sum() > 0 else x[0]).transpose(0, -1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (types_differ, r"is tensor<3x4xf32> or tensor<3x4xi64>, depending on the data"),
        (maybe_none, r"is tensor<3x4xf32> or None, depending on the data"),
        (rank_changes, r"variable of the loop is tensor<3x4xf32>, then tensor<4xf32>"),
        (appends_by_data, r"changes a list.*torch\.cat"),
        (axis_by_data, r"aten::sum: expected 'dim' to be known at import"),
        (raises, r"the model raises ValueError: expected 3 axes, found 2"),
        (uses_unranked, r"whose rank depends on the data"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_refusals_name_the_line(function, message):
    with pytest.raises(ge_mlir.GeError, match=message) as caught:
        ge_mlir.from_torch(script(function), X)
    line = caught.value.location.line - function.__code__.co_firstlineno
    assert caught.value.location.file == __file__ and 0 < line < 5


class Structured(torch.nn.Module):
    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: x.cos() * 9, lambda x: x + 1, (x,))
        return torch.while_loop(
            lambda i, y: y.abs().max() > 1, lambda i, y: (i + 1, y / 2), (torch.tensor(0), y)
        )


def test_cond_and_while_loop_of_fx():
    module = ge_mlir.from_torch(torch.export.export(Structured(), (X,)))
    assert (count(module, "ge.If"), count(module, "ge.While")) == (1, 1)
    check(module, Structured(), *SCALED[1:3])


def looks_up(x):
    scales, skipped = {0: 2.0, 2: 5.0}, {"layer1": True}
    for i in range(3):
        x = x * scales.get(i, 1.0)
        if i in scales and i > 0:
            x = x + scales[i]
        if f"layer{i}" in skipped or str(i) == "2":
            x = -x
    return x


def extends_a_chosen_list(x):
    rows = [x + 1] if x.sum() > 0 else [x - 1]
    rows.append(x)
    sizes = [3, 1, 1]
    sizes.sort()
    return torch.stack(rows) * sizes[0] + sizes.count(1) + sizes.index(3)


def asks_for_types(x):
    either: list[torch.Tensor] | list[int] = [x]
    return x + 1 if torch.jit.isinstance(either, list[int]) else x - 1


@pytest.mark.parametrize("function", [looks_up, extends_a_chosen_list, asks_for_types])
def test_containers(function):
    check(ge_mlir.from_torch(script(function), X), function, *SCALED[1:3])


def key_by_data(x):
    return x * {0: 2.0}.get(int(x.sum()), 1.0)


def text_by_data(x):
    return x if str(int(x.sum())) == "3" else -x


def changes_a_chosen_list(x):
    first = [x]
    chosen = first if x.sum() > 0 else [-x]
    first[0] = x * 5
    return chosen[0]


def orders_keys_by_data(x):
    return ({"a": x, "b": -x} if x.sum() > 0 else {"b": x, "a": -x}).values()[0]


def compares_identities(x):
    y = x * 2 if x.sum() > 0 else x
    return x if y is x else -x


@script
class Doubling:
    def __init__(self, x: torch.Tensor):
        self.x = x

    def __enter__(self):
        self.x.mul_(2)

    def __exit__(self, kind: Any, error: Any, trace: Any):
        pass


def enters(x):
    y = x + 1
    with Doubling(y):
        return y + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (key_by_data, "expected a key or a text that is known at import"),
        (text_by_data, "expected a key or a text that is known at import"),
        (changes_a_chosen_list, "whose length or identity depends on the data"),
        (orders_keys_by_data, r"a dict of the keys \['a', 'b'\] or"),
        (compares_identities, "aten::__is__ on two objects that may be one"),
        (enters, "prim::Enter of .*Doubling"),
    ],
)
def test_what_import_cannot_know_is_refused(function, message):
    with pytest.raises(ge_mlir.GeError, match=message):
        ge_mlir.from_torch(script(function), X)


class Named(torch.nn.Module):
    def __init__(self, start):
        super().__init__()
        self.mode, self.start = "no_relu", start

    def forward(self, x):
        return x.relu() if self.mode.startswith("no", self.start) else x


def test_the_start_of_a_prefix_is_not_ignored():
    assert count(ge_mlir.from_torch(script(Named(0).eval()), (X,)), "ge.Relu") == 1
    with pytest.raises(ge_mlir.GeError, match="aten::startswith with a start or an end"):
        ge_mlir.from_torch(script(Named(3).eval()), (X,))
