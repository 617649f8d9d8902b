"""What `torch.compile` leaves to torch, and the ops of real models that it need not leave."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ge_mlir
from ge_mlir.dynamo import settings

from helpers.open_nets import assert_compiled_once
from helpers.torch_cases import arrays, assert_same, eager, tensors

(X,) = tensors("4x4")
SEEN = []


@torch.library.custom_op("tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    SEEN.append(x.shape)
    return x * 2


@torch.library.custom_op("tests::raise_by", mutates_args=("x",))
def raise_by(x: torch.Tensor, y: torch.Tensor) -> None:
    x += y


twice.register_fake(torch.empty_like)


@pytest.fixture(autouse=True)
def fresh_start():
    torch.manual_seed(0)
    torch.compiler.reset()


def compared(function, *calls, dynamic=None):
    """The results of the compilations, and the warnings, once every call has agreed with eager."""
    results = []
    options = {"on_compile": results.append, "jobs": 1}
    ours = torch.compile(function, backend="ge_mlir", dynamic=dynamic, options=options)
    with warnings.catch_warnings(record=True) as caught, torch.no_grad():
        warnings.simplefilter("always", UserWarning)
        for inputs in calls:
            found, expected = ours(*inputs), function(*inputs)
            torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5, check_stride=True)
    return results, [str(each.message) for each in caught if each.category is UserWarning]


def test_one_warning_names_the_ops_and_the_rest_is_compiled():
    def function(x):
        y = twice(twice(x.relu()).tanh() + x)
        return (y.abs() + 1).lgamma().t() * 2, y

    results, (warning,) = compared(function, [X], [-X])
    assert "tests::twice: 2 calls, first at " in warning and "aten::lgamma: 1 call" in warning
    assert len(results) == 4 and all(result.groups for result in results)
    assert results[0].fallbacks == ["tests::twice, by torch", "aten::lgamma, by torch"]


def test_the_parts_around_an_op_serve_every_shape():
    def function(x):
        return (twice(x + 1) * x.shape[0]).view(x.shape[1], -1) + 1

    calls = [[torch.randn(shape)] for shape in ((3, 4), (5, 6), (7, 2))]
    SEEN.clear()
    results, (_,) = compared(function, *calls, dynamic=True)
    assert len(results) == 2 and len(SEEN) == 6
    for result in results:
        assert_compiled_once(result.program)


def writes(x):
    raise_by(y := x * 2, x)
    return y + 1


FALLBACKS = {
    "aten::lgamma": lambda x: x.lgamma(),
    "linalg": lambda x: torch.linalg.inv(x * 2) + 1,
    "tests::raise_by": writes,
    "on torch.float8_e4m3fn": lambda x: (x * 2).to(torch.float8_e4m3fn).float() + 1,
    "aten::sqrt of complex numbers": lambda x: torch.complex(x, x * 2).sqrt() * 2,
    "the indices of adaptive": lambda x: F.adaptive_max_pool1d(x * 2, 2, True)[1] + 1,
    "cond": lambda x: torch.cond(x.sum() > 0, torch.lgamma, torch.sin, [x * 2]) + 1,
}


@pytest.mark.parametrize("name", FALLBACKS)
def test_each_kind_of_obstacle(name):
    results, (warning,) = compared(FALLBACKS[name], [X])
    assert name in warning and any(name in each for each in results[-1].fallbacks)


def test_torchs_own_error_comes_through():
    ours = torch.compile(lambda x: torch.linalg.inv(x * 0) + 1, backend="ge_mlir")
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        ours(X)


def test_a_batch_norm_in_training_stays_with_torch():
    ours, theirs = (nn.Sequential(nn.BatchNorm1d(4), nn.Tanh()) for _ in range(2))
    with pytest.warns(UserWarning, match="batch_norm"), torch.no_grad():
        torch.testing.assert_close(torch.compile(ours, backend="ge_mlir")(X), theirs(X))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_fault_of_the_compiler_leaves_the_whole_graph(monkeypatch):
    monkeypatch.setattr(settings, "compile", lambda *_: 1 / 0)
    (result,), (warning,) = compared(lambda x: x.sin() + 1, [X], [X])
    assert "a whole graph (an internal error, ZeroDivisionError" in warning and result.fallbacks


def test_a_bad_target_is_still_an_error():
    with pytest.raises(Exception, match="target"):
        torch.compile(lambda x: x + 1, backend="ge_mlir", options={"target": "tpu"})(X)


def test_complex_inputs_weights_and_results():
    class Turning(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("turns", torch.randn(9, 4, dtype=torch.complex64))

        def forward(self, z):
            y = z * self.turns[: len(z)] * (2 + 1j)
            return (
                y,
                y.mH,
                torch.stft(
                    y.real.flatten(), 8, 2, window=z.real[:2].flatten(), return_complex=True
                ),
            )

    z = torch.randn(4, 4, dtype=torch.complex64)
    assert compared(Turning(), [z], [z.conj()], [z.t()], dynamic=False)[1] == []


def test_numbers_that_are_no_size_share_one_compile():
    def function(x, start):
        return x[start : start + 2] * (start - 3) + torch.arange(start, start + 4)

    results, warned = compared(function, *([torch.randn(9, 4), n] for n in (2, 5, 3)), dynamic=True)
    assert len(results) == 1 and warned == []


LAYERS = {
    "lstm": lambda: nn.LSTM(4, 20, 2, batch_first=True, bidirectional=True),
    "gru": lambda: nn.GRU(4, 5, 2, bias=False),
    "rnn": lambda: nn.RNN(4, 5, nonlinearity="relu", bidirectional=True),
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_recurrent_layer_is_one_op_by_every_route(layer):
    model, (x, longer) = nn.Sequential(layer()).eval(), tensors("3x6x4 7x9x4")
    for source in (torch.jit.trace(model, x), torch.export.export(model, (x,))):
        module = ge_mlir.from_torch(source)
        found = ge_mlir.compile(module, jobs=1).require_program().run(arrays([x]))
        assert_same(found, eager(model, [x]))
    with torch._dynamo.config.patch(allow_rnn=True):
        ours = torch.compile(model, backend="ge_mlir", fullgraph=True)
        torch.testing.assert_close(ours(x), model(x))
        results = []
        options = {"on_compile": results.append}
        ours = torch.compile(model, backend="ge_mlir", dynamic=True, options=options)
        for each in (x, longer):
            assert_same(eager(ours, [each]), eager(model, [each]))
    # Dynamo itself fixes the length of any layer but an LSTM.
    assert len(results) == 1 + (type(model[0]) is not nn.LSTM) and results[0].fallbacks == []


DRAWS = {
    "rand": lambda x: torch.rand_like(x) - torch.rand(x.shape),
    "normal": lambda x: torch.normal(x, 2.0) + torch.empty_like(x).normal_(1, 3),
    "uniform": lambda x: torch.empty_like(x).uniform_(-2, 5) + torch.randn_like(x),
    "integers": lambda x: torch.randint(-3, 4, x.shape) + torch.bernoulli(x * 0.3),
    "dropout": lambda x: F.dropout(x, 0.25, True) + torch.empty_like(x).exponential_(2),
    "multinomial": lambda x: torch.multinomial(x[:, None] * torch.arange(4), 2)[:, 1],
    "with replacement": lambda x: torch.multinomial(x[:4] * torch.arange(4), len(x), True),
    "randperm": lambda x: (torch.randperm(len(x)) - torch.arange(len(x))) / len(x),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_random_numbers_have_torchs_distribution_and_follow_its_seed(draw):
    ours, x = torch.compile(draw, backend="ge_mlir"), torch.ones(50_000)
    runs = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append(ours(x))
    assert (
        torch.equal(*runs[:2]) and not torch.equal(*runs[1:]) and not torch.equal(ours(x), runs[2])
    )
    expected = draw(x)
    assert runs[0].dtype == expected.dtype
    places = expected.double().quantile(torch.linspace(0.05, 0.95, 19).double())
    shares = [(y[:, None] <= places).double().mean(0) for y in (runs[0], expected)]
    torch.testing.assert_close(*shares, atol=0.015, rtol=0)


def test_a_recurrent_layer_under_autocast():
    model, (x,) = nn.Sequential(nn.Linear(4, 4), nn.GRU(4, 5)).eval(), tensors("3x2x4")
    with torch._dynamo.config.patch(allow_rnn=True), torch.autocast("cpu"), torch.no_grad():
        found, expected = torch.compile(model, backend="ge_mlir")(x), model(x)
    torch.testing.assert_close(found, expected, atol=0.03, rtol=0)


def test_results_can_be_resized_and_keep_their_gaps():
    def function(x):
        return torch.empty_strided((4, 4), (6, 1)).copy_(x).as_strided((4,), (6,)) + 1

    compared(function, [X])
    for x in (X, X.t()):
        y = torch.compile(lambda x: x * 2, backend="ge_mlir")(x)
        assert y.resize_(100)[0] == 2 * x[0, 0]


def test_an_index_out_of_range_is_an_index_error():
    with pytest.raises(IndexError):
        torch.compile(lambda x, i: x[i], backend="ge_mlir")(X, torch.tensor([7]))
