"""In-place ops: right, also through views, or else refused."""

import random

import pytest
import torch

import ge_mlir

from helpers.torch_cases import Calling, arrays, assert_same, check, eager, script, tensors, trace

(X,) = tensors("4x6")
ROUTES = {
    "trace": lambda function: ge_mlir.from_torch(trace(function, (X.clone(),))),
    "script": lambda function: ge_mlir.from_torch(script(function), X),
    "export": lambda function: ge_mlir.from_torch(
        torch.export.export(Calling(function), (X.clone(),))
    ),
}
every_route = pytest.mark.parametrize("imported", ROUTES.values(), ids=ROUTES)


def view_read_later(x):
    y = x + 1
    flat, column = y.view(-1), y[:, 2]
    y.mul_(3)
    return flat, column


def writes_through_views(x):
    y = x.clone()
    y.t()[1:5:2].add_(1)
    y[0, -2:] = 7
    y.view(2, 12)[1, 3].zero_()
    y.diagonal(1).neg_()
    y.split(2)[1].relu_()
    y.unbind(1)[0].copy_(x[:, 5].long())
    return y


def reshape_shares_or_copies(x):
    y, z = x * 2, x * 3
    y.reshape(-1).add_(1)
    z.t().reshape(-1).add_(1)
    z.t().contiguous().add_(1)
    y.contiguous().to(torch.float32).detach().add_(1)
    y.double().add_(1)
    return y, z


def masks(x):
    y = x.clone()
    y[y < 0] = 0.5
    y.masked_fill_(x > 1, 2).clamp_(0.2, 1.5)
    return y


def keeps_its_type(x):
    y = x.half()
    y += x
    z = (x * 5).int()
    z *= z.long()
    z &= 6
    return y, z


def changes_its_shape(x):
    y = x + 0
    row = y[1]
    y.t_().unsqueeze_(0)
    y[0, 2] += 1
    return y, row


def dropout_is_an_alias(x):
    y = x + 0
    torch.nn.functional.dropout(y, 0.5, False).add_(1)
    return y


def writes_out(x):
    y = torch.zeros(8, 6)
    torch.mul(x, x, out=y[2:6])
    return y


@every_route
@pytest.mark.parametrize(
    "function",
    [
        view_read_later,
        writes_through_views,
        reshape_shares_or_copies,
        masks,
        keeps_its_type,
        changes_its_shape,
        dropout_is_an_alias,
        writes_out,
    ],
)
def test_agrees_with_torch(function, imported):
    check(imported(function), function, (X,))


VIEWS = [
    lambda t: t.transpose(0, -1),
    lambda t: t[1:] if t.dim() and len(t) > 1 else t,
    lambda t: t[..., ::2] if t.dim() else t,
    lambda t: t[-1] if t.dim() else t,
    lambda t: t.unsqueeze(0),
    lambda t: t.reshape(-1),
    lambda t: t.flatten(),
    lambda t: t.contiguous(),
    lambda t: t.clone(),
    lambda t: t * 2,
]
WRITES = [
    lambda t: t.add_(1),
    lambda t: t.mul_(-2),
    lambda t: t.fill_(3),
    lambda t: t.copy_(t.sum()),
]


def test_random_views_and_writes_are_right_or_refused():
    def program(seed):
        def run(x):
            choices, made = random.Random(seed), [x.clone()]
            for _ in range(10):
                made.append(
                    choices.choice(choices.choice([VIEWS, VIEWS, WRITES]))(choices.choice(made))
                )
            return tuple(t + 0 for t in made)

        return run

    right = 0
    for function in map(program, range(100)):
        try:
            module = ROUTES["trace"](function)
        except ge_mlir.GeError as error:
            assert "cannot tell whether" in error.message
            continue
        assert_same(ge_mlir.evaluate(module, arrays(X)), eager(function, (X,)))
        right += 1
    assert right >= 90


def changes_input(x):
    x[0] += 1
    return x.sum()


def through_expand(x):
    y = x[:1].clone()
    y.expand(3, 6).fill_(1)
    return y


def unknown_strides(x):
    y = x.t() * 2
    y.reshape(-1).add_(1)
    return y


@every_route
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (changes_input, r"the input '\w+' is changed in place"),
        (through_expand, "writes through a view whose elements may overlap"),
        (unknown_strides, r"cannot tell whether the in-place op at .*py:\d+ changed this tensor"),
    ],
)
def test_refused(function, message, imported):
    with pytest.raises(ge_mlir.GeError, match=message):
        imported(function)


def alias_by_branch(x):
    y = x + 1
    z = y if x.sum() > 0 else y * 2
    z.add_(1)
    return y


def input_by_branch(x):
    z = x if x.sum() > 0 else x * 2
    return z.add_(1)


def alias_by_iteration(x):
    first = x + 1
    y = first
    while y.sum() > 0:
        y.sub_(1)
        y = y - first.abs()
    return y


def widens(x):
    return x.long().add_(0.5)


def broadcasts(x):
    return x[0].clone().add_(x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (alias_by_branch, "cannot tell whether"),
        (input_by_branch, "the input 'x' may be changed in place"),
        (alias_by_iteration, "cannot tell whether"),
        (widens, "expected a result that can be cast to i64, found f32"),
        (broadcasts, "expected a result in the shape of the tensor<6xf32>"),
    ],
)
def test_refused_in_a_script(function, message):
    with pytest.raises(ge_mlir.GeError, match=message):
        ROUTES["script"](function)


def test_an_alias_that_is_never_read_again_does_no_harm():
    def function(x):
        y = x + 1
        if x.sum() > 0:
            y = y * 2
        while y.sum() < 100:
            y += 1
            y = y.abs()
        return y

    check(ROUTES["script"](function), function, (X,), (-X,))


def test_a_changed_input_may_be_returned():
    def function(x):
        return x.relu_()

    with pytest.warns(UserWarning, match="leaves the caller's array as it was"):
        module = ROUTES["script"](function)
    check(module, function, (X,))


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(2))

    def forward(self, x):
        self.calls[0].add_(1)
        return x + self.calls[0]


@pytest.mark.parametrize(
    "capture",
    [
        script,
        lambda model: trace(model, (X,)),
        lambda model: torch.export.export(model, (X,)),
        lambda model: torch.export.export(model, (X,)).run_decompositions({}),
    ],
)
def test_a_changed_buffer_is_refused(capture):
    with pytest.raises(ge_mlir.GeError, match=r"changes .*'calls' in place"):
        ge_mlir.from_torch(capture(Counting().eval()), (X,))


class Remembering(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(1)

    def forward(self, x):
        self.last = x
        return x


def test_an_assigned_attribute_is_refused():
    with pytest.raises(ge_mlir.GeError, match="assigns to the attribute 'last'"):
        ge_mlir.from_torch(script(Remembering().eval()), X)
