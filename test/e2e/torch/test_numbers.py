"""Where the last bit shows, or torch raises: every route gives what eager torch does."""

from math import inf

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ge_mlir

from helpers.native import EMULATED
from helpers.torch_cases import Calling, Case, arrays, eager, trace

pytestmark = pytest.mark.filterwarnings("ignore:.*run by NumPy")

EDGES = torch.tensor([0.0, -0.0, 1, -1, 0.3, 0.7, 6, 2049, 3e4, 1e-6, inf, -inf])
POWERS = torch.tensor([2.0**k for k in range(-30, 31)] + [10.0**k for k in range(10)], dtype=float)
IMAGE = torch.arange(4 * 3 * 150.0).reshape(1, 4, 3, 150)
LAST = "contiguous(memory_format=torch.channels_last{})"

# The inputs, the expression, and the relative tolerance.
CASES = {
    "logarithms": (
        [POWERS, POWERS.float()],
        "x.log2().floor(), x.log2().ceil(), x.log10().floor(), y.log2().floor(), y.log10().ceil()",
        0,
    ),
    "quotients": (
        [EDGES, EDGES.double()],
        "x // 0.1, y // -0.1, x[:, None] // x, x % -0.1, torch.div(x, 0.0, rounding_mode='floor')",
        0,
    ),
    "halves": (
        [EDGES.half(), torch.tensor(1.00048828126, dtype=float)],
        "x // 0.1, x // 2049, torch.div(x, 0.1, rounding_mode='trunc'), y.half(), y * x, "
        "(x.float() * 1.001).half().float(), torch.add(x, x, alpha=-0.9999), "
        "torch.addmm(x[2], x[None, 7:9], x[7:9, None], alpha=1e-6), "
        "torch.mean(x[7:10].float() * 3, dtype=torch.half)",
        0,
    ),
    "ranges": (
        [torch.zeros(1)],
        "torch.arange(0.5, 5, 1.5, dtype=torch.int32) + x, torch.arange(1, 1.3, 0.1) + x, "
        "torch.linspace(-8, 62, 134, dtype=torch.int64), torch.linspace(0, 62, 15).floor()",
        0,
    ),
    "long_sums": (
        [torch.full((48000,), 220 / 24000)],
        "x.cumsum(0), torch.cumprod(x * 1e-3 + 1, 0), x.sum(), "
        "torch.var(x.cumsum(0).view(-1, 2) * 1e-3 + 1e6, 0)",
        1e-5,
    ),
    "softplus": (
        [torch.tensor([-3.0, 0.5, 30, 100])],
        "F.softplus(x, 0.0), F.softplus(x, -2.0, 1.0), F.softplus(x, 1.0, 1000.0)",
        1e-5,
    ),
    "nearest": (
        [IMAGE, IMAGE[..., :4].contiguous()],
        "F.interpolate(x, None, 1.1), F.interpolate(y, None, [1.1, 2.1]), "
        f"F.interpolate(x.{LAST.format('')}, None, 1.1), F.interpolate(y[0], None, 1.1), "
        f"F.interpolate(y[..., None].{LAST.format('_3d')}, None, 2.1), "
        "F.interpolate(y, None, 1.1, 'nearest-exact'), F.interpolate(y, None, 1.1, 'bilinear')",
        1e-6,
    ),
}


def with_inputs(count, expression):
    return Case(" ".join(["1"] * count), expression)


@pytest.mark.parametrize("name", CASES)
def test_values(name, tmp_path):
    inputs, expression, tolerance = CASES[name]
    case, feed = with_inputs(len(inputs), expression), arrays(inputs)
    module = ge_mlir.from_torch(case.scripted(tmp_path), inputs)
    torch.compiler.reset()
    routes = [
        ge_mlir.evaluate(module, feed),
        ge_mlir.compile(module, target=EMULATED, jobs=1).require_program().run(feed),
        eager(torch.compile(case.function, backend="ge_mlir", options={"jobs": 1}), inputs),
    ]
    for found in routes:
        for ours, theirs in zip(found, eager(case.function, inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, strict=True)


@pytest.mark.parametrize(
    ("expression", "good", "bad"),
    [
        ("F.embedding(y.int(), x)", 2, -1),
        ("x.index_select(1, y)", 2, -1),
        ("x.gather(0, y[None])", 2, -1),
        ("x.scatter(0, y[None], 1.0)", 2, -1),
        ("x.index_add(0, y, x[:1], alpha=2)", 2, -1),
        ("x.index_copy(1, y, x[:, :1])", 2, -1),
        ("F.max_unpool2d(x[None, 1:2, :1], y[None, None], [2, 2])", 2, -1),
        ("F.one_hot(y, 3)", 2, -1),
        ("F.nll_loss(x[:1], y)", 2, -1),
        ("x[y], x.index_fill(0, y, 1.0)", -1, -4),
        ("x.narrow(0, int(y), 1)", -1, -4),
        ("x.split([1, int(y)])", 2, 1),
        ("F.layer_norm(x * 0, [int(y)])", 3, 2),
        ("torch.arange(0, int(y))", 0, -1),
    ],
)
def test_it_raises_where_torch_does(expression, good, bad, tmp_path):
    case, x = with_inputs(2, expression), torch.arange(9.0).reshape(3, 3)
    good, bad = ([x, torch.tensor([index])] for index in (good, bad))
    module = ge_mlir.from_torch(case.scripted(tmp_path), good)
    with pytest.raises((IndexError, RuntimeError)):
        case.function(*bad)
    program = ge_mlir.compile(module, jobs=1).require_program()
    for run in (program.run, lambda feed: ge_mlir.evaluate(module, feed)):
        np.testing.assert_equal(run(arrays(good)), eager(case.function, good))
        with pytest.raises(ge_mlir.GeError):
            run(arrays(bad))


def test_a_decomposition_that_departs_from_eager_is_refused():
    inputs = torch.zeros(2), torch.tensor([1, -1])
    with pytest.raises(ge_mlir.GeError, match=r"unsupported op:\s+aten::multilabel_margin_loss"):
        ge_mlir.from_torch(trace(lambda x, y: F.multilabel_margin_loss(x, y), inputs))


def test_nearest_with_dynamic_shapes():
    def function(x):
        last = x.contiguous(memory_format=torch.channels_last)
        return F.interpolate(x, None, 1.1), F.interpolate(last, None, 1.1)

    sizes = dict.fromkeys((2, 3), torch.export.Dim.AUTO)
    program = torch.export.export(Calling(function), (IMAGE,), dynamic_shapes=((sizes,),))
    module = ge_mlir.from_torch(program)
    for x in (IMAGE, IMAGE[..., :7].contiguous(), IMAGE.mT.contiguous()):
        np.testing.assert_equal(ge_mlir.evaluate(module, arrays(x)), eager(function, [x]))


def test_nearest_is_refused_where_an_unknown_layout_decides(tmp_path):
    case = with_inputs(1, "F.interpolate(x.permute(0, 3, 1, 2) + 1, None, 1.1)")
    with pytest.raises(ge_mlir.GeError, match="depends on the layout"):
        ge_mlir.from_torch(case.scripted(tmp_path), torch.zeros(1, 3, 150, 4))
