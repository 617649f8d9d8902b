"""Calls of torch's ops, and the ways to import them. Eager torch is the oracle."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

import ge_mlir
from ge_mlir.formats.torch.dtypes import dtype_of

from helpers.oracle import assert_agree

_TYPES = {"f": torch.float32, "d": torch.float64, "h": torch.float16, "g": torch.bfloat16}
_TYPES |= {"l": torch.int64, "i": torch.int32, "u": torch.uint8, "b": torch.bool}


def tensors(text, seed=0):
    """From "2x3 4l": normal floats, or with a letter of `_TYPES`; integers are 1, 2 or 3."""
    generator, made = torch.Generator().manual_seed(seed), []
    for word in text.split():
        dtype = _TYPES.get(word[-1], torch.float32)
        shape = [int(size) for size in word.rstrip("fdhgliub").split("x") if size]
        values = torch.randn(shape, generator=generator)
        if not dtype.is_floating_point:
            values = values > 0 if dtype is torch.bool else (values * 9).long() % 3 + 1
        made.append(values.to(dtype))
    return tuple(made)


def array(value):
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    if value.dtype is torch.bfloat16:
        return value.detach().float().numpy().astype(dtype_of(value.dtype).numpy)
    return value.detach().numpy()


def arrays(nest):
    return [array(leaf) for leaf in torch.utils._pytree.tree_leaves(nest) if leaf is not None]


def eager(function, inputs):
    with torch.no_grad():
        return arrays(function(*(x.clone() if isinstance(x, torch.Tensor) else x for x in inputs)))


def assert_same(found, expected):
    halves = [y.dtype.itemsize == 2 for y in expected]
    assert_agree(found, expected, 2e-2 if any(halves) else 2e-5)


def check(module, function, *input_sets, native=True):
    """The reference and one compiled program agree with eager torch on each set of inputs."""
    result = ge_mlir.compile(module, jobs=1)
    for inputs in input_sets:
        expected = eager(function, inputs)
        assert_same(ge_mlir.evaluate(module, arrays(inputs)), expected)
        assert_same(result.require_program().run(arrays(inputs)), expected)
    assert not (native and result.fallbacks)


def quietly(function, *args, **kwargs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*args, **kwargs)


def script(source):
    return quietly(torch.jit.script, source)


def trace(source, inputs):
    return quietly(torch.jit.trace, source, inputs, check_trace=False, strict=False)


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@dataclass(frozen=True)
class Case:
    shapes: str
    expression: str
    """Of the inputs x, y, z, w and v."""
    native: bool = True

    @property
    def inputs(self):
        return tensors(self.shapes)

    @property
    def source(self):
        return f"def f({', '.join('xyzwv'[: len(self.inputs)])}):\n    return {self.expression}\n"

    @property
    def function(self):
        names = {"torch": torch, "F": F, "__name__": "case"}
        exec(self.source, names)
        return names["f"]

    def scripted(self, folder):
        """TorchScript reads a function's source from its file."""
        (path := folder / "case.py").write_text(self.source)
        names = {"torch": torch, "F": F, "__name__": "case"}
        exec(compile(self.source, str(path), "exec"), names)
        return script(names["f"])

    def exported(self):
        return torch.export.export(Calling(self.function), self.inputs)

    def imported(self):
        return ge_mlir.from_torch(trace(self.function, self.inputs))


_ = Case
_UNARY = "sin cos tan asin acos atan sinh cosh asinh atanh exp expm1 log1p erf"
MOST_USED = {
    "add": _("2x3 3l f", "x + y, torch.add(x, z, alpha=2), y + 1, y + 0.5, 2 + y"),
    "linear": _("2x3x4 5x4 5", "F.linear(x, y, z), F.linear(x[0], y), F.linear(x[0, 0], y, z)"),
    "dropout": _("2x3", "F.dropout(x, 0.5, False) + 1"),
    "getitem": _(
        "4x5x6 2l", "x[1], x[-1, 1:], x[..., ::2], x[:, None, -3:-1], x[y], x[:, y, y], x[y, :, y]"
    ),
    "mul": _("2x3 3i 3b", "x * y, y * 3, y * 1.5, z * z, z * x"),
    "transpose": _("2x3x4", "x.transpose(-1, 0), x[0].t(), x.mT"),
    "view": _("2x3x4", "x.view(-1, 4), x.view(x.size(0) * 2, -1), x.view_as(x.transpose(0, 1))"),
    "layer_norm": _("2x3x4 4 4", "F.layer_norm(x, [4], y, z, 1e-3), F.layer_norm(x, [3, 4])"),
    "reshape": _("2x3x4", "x.permute(2, 0, 1).reshape(6, -1), x[:0].reshape(0, 6)"),
    "contiguous": _("2x3", "x.t().contiguous().view(-1)"),
    "expand": _("3x1 2x3x4", "x.expand(2, -1, 4), x.expand_as(y)"),
    "sub": _("2x3 3u", "x - y, 1 - x, y - 2, torch.sub(x, y, alpha=0.5)"),
    "conv2d": _(
        "1x4x7x6 6x2x3x2 6",
        "F.conv2d(x, y, z, [2, 1], [1, 0], [1, 2], 2), F.conv2d(x[0], y, padding='same', groups=2)",
    ),
    "to": _("2x3 3l", "(x * 4).to(torch.int32), y.to(x), x.to(torch.bool), x.to('cpu').half()"),
    "scaled_dot_product_attention": _(
        "1x2x5x8 1x2x6x8 5x6b 1x1x5x6",
        "F.scaled_dot_product_attention(x, y, y), "
        "F.scaled_dot_product_attention(x, y, y, z & z[:, :1], scale=0.3), "
        "F.scaled_dot_product_attention(x, y, y, w), "
        "F.scaled_dot_product_attention(x, y[:, :1], y[:, 1:], is_causal=True, enable_gqa=True)",
    ),
    "embedding": _("2x3l 5x4", "F.embedding(x, y), F.embedding(x.int(), y, padding_idx=1)"),
    "arange": _(
        "3", "x + torch.arange(x.size(0)), torch.arange(1, 2, 0.3), torch.arange(9, 0, -2)"
    ),
    "masked_fill": _("2x3 3b", "x.masked_fill(y, float('-inf')), x.long().masked_fill(~y, 7)"),
    "flatten": _(
        "2x3x4", "x.flatten(1), torch.flatten(x), x.flatten(0, -2), x.unflatten(2, [2, -1])"
    ),
    "tensor": _(
        "2", "x * torch.tensor([1.5, 2.0]), x + torch.tensor(3), torch.tensor([[1], [2]]) * x"
    ),
    "gelu": _("9", "F.gelu(x), F.gelu(x, approximate='tanh')"),
    "relu": _("9", "F.relu(x), torch.relu(x * 2), F.relu(x - 1, inplace=True)"),
    "full": _("2", "torch.full([3, 2], 2) + x, torch.full([2], 0.5), torch.full_like(x, 3)"),
    "silu": _("9", "F.silu(x)"),
    "batch_norm": _(
        "2x3x4x4 3 3",
        "F.batch_norm(x, y, z.abs(), z, y), F.batch_norm(x[:, :, 0, 0], y, z.abs()), "
        "F.batch_norm(x, None, None, y, z, True)",
    ),
    "gt": _("2x3 3l", "x > 0, x > y - 2, y > 1.5"),
    "cat": _("2x3 1x3l", "torch.cat([x, y]), torch.cat([x, x], -1), torch.cat([x[0, :0], x], 1)"),
    "permute": _("2x3x4", "x.permute(-1, 0, 1)"),
    "adaptive_avg_pool2d": _(
        "1x2x6x7",
        "F.adaptive_avg_pool2d(x, [1, 1]), F.adaptive_avg_pool2d(x, [3, 7]), "
        "F.adaptive_avg_pool2d(x, [4, 3])",
    ),
    "softmax": _("2x3x4", "x.softmax(-1), F.softmax(x, 0), x.half().softmax(1, torch.float32)"),
    "unsqueeze": _("2x3", "x.unsqueeze(-1), x.unsqueeze(1).squeeze(-2), x[:1].squeeze()"),
    "matmul": _("2x3x4 4x5 4", "x @ y, x @ z, z @ y, z @ z, x @ x.mT, torch.mm(x[0], y)"),
    "mean": _("2x3x4", "x.mean(), x.mean(-1, keepdim=True), x.mean([0, 2])"),
    "div": _(
        "2x3 3l",
        "x / y, y / 2, 3 / y, -y // 2, torch.div(-y, 2, rounding_mode='trunc'), x * 9 // y, "
        "torch.div(x * 9, y, rounding_mode='trunc')",
    ),
    "max_pool2d": _(
        "1x2x7x8",
        "F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1, ceil_mode=True), "
        "F.max_pool2d(x[0], 2, 1, 0, 2)",
    ),
    "sigmoid": _("9 3l", "x.sigmoid(), y.sigmoid()"),
    "tanh": _("9", "x.tanh()"),
    "interpolate": _(
        "1x2x5x7",
        "F.interpolate(x, scale_factor=2.0), F.interpolate(x, [7, 3]), "
        "F.interpolate(x, [9, 4], mode='bilinear'), "
        "F.interpolate(x, scale_factor=1.7, mode='bilinear'), "
        "F.interpolate(x, [9, 4], mode='bicubic', align_corners=True), "
        "F.interpolate(x, scale_factor=0.7, mode='nearest-exact'), "
        "F.interpolate(x, [2, 3], mode='area')",
    ),
    "pow": _("2x3 3l", "x**2, x.abs() ** -0.5, 2**x, y**2, y**0.3, x.abs() ** y"),
    "split": _("7x4", "x.split(3)[2], x.split([1, 3], -1)[1] * 2"),
    "type_as": _("2x3 3l", "y.type_as(x), (x * 3).type_as(y)"),
    "float": _("3b 3d", "x.float(), y.float()"),
    "stack": _("2x3 2x3l", "torch.stack([x, y]), torch.stack([x, x], -1)"),
    "lt": _("2x3 3b", "x < 0.5, x <= y, y < y.flip(0), x >= x[0]"),
    "avg_pool2d": _(
        "1x2x7x8",
        "F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1, True), "
        "F.avg_pool2d(x, 3, 2, 1, False, False)",
    ),
    "chunk": _("7x4", "x.chunk(3)[2], x.chunk(2, -1)[0] + x.chunk(2, -1)[1]"),
    "item": _("2x3 l", "x * x.max().item(), x + y.item(), y * y.item()"),
    "rsqrt": _("9", "(x * x + 1).rsqrt()"),
    "unbind": _("2x3", "x.unbind(-1)[1] - x.unbind(1)[2], x.unbind()[0]"),
    "cumsum": _("2x3 2x3b", "x.cumsum(0), y.cumsum(-1), y.int().cumsum(0, dtype=torch.int32)"),
    "ne": _("2x3l", "x != 1, x.ne(x[0]), x == 2.0"),
    "neg": _("3 3l 3u", "-x, -y, -z"),
    "repeat": _("2x3", "x.repeat(2, 1), x.repeat(2, 1, 3)"),
    "pad": _(
        "1x2x4x5",
        "F.pad(x, [1, 2]), F.pad(x, [1, -1, 0, 2], value=3.0), F.pad(x, [1, 2, 3, 0], 'reflect'), "
        "F.pad(x, [1, 2, 0, 1], 'replicate'), F.pad(x, [1, 2, 1, 1], 'circular')",
    ),
    "where": _(
        "2x3 3l", "torch.where(x > 0, x, y), torch.where(x > 0, 1.0, 0), torch.where(x > 0, y, 0)"
    ),
    "long": _("9", "(x * 5).long(), (x > 0).long()"),
    "dropout2d": _("1x2x3x3", "F.dropout2d(x, 0.5, False) * 2"),
    "log": _("9 3l", "x.log(), y.log(), x.abs().log2(), x.abs().log10()"),
    "sin": _("9 3i", "x.sin(), y.sin()"),
    "meshgrid": _(
        "2 3", "torch.meshgrid([x, y], indexing='ij')[0], torch.meshgrid([x, y], indexing='xy')[1]"
    ),
}
"""The 60 kinds of call that most models of the GraphNet data set use."""

OTHERS = {
    "unary": _("9", ", ".join(f"x.{name}()" for name in _UNARY.split()) + ", (x * x + 1).acosh()"),
    "rounding": _(
        "9", "(x * 3).floor(), (x * 3).ceil(), (x * 3).round(), (x * 3).trunc(), x.sign()"
    ),
    "roots": _(
        "9", "x.abs().sqrt(), x.reciprocal(), x.square(), x.exp2(), torch.atan2(x, x.flip(0))"
    ),
    "remainders": _("9 9l", "x % 0.7, -y % 2, x.fmod(0.7), (-y).fmod(2)"),
    "zero_remainders": _("9", "(1 / (x.sign() % 1)).sign(), (1 / (x.sign() % -1)).sign()"),
    "extremes": _(
        "2x3 3", "torch.max(x, y), torch.minimum(x, y), x.clamp(-0.5, 0.5), x.clamp(min=y)"
    ),
    "logic": _(
        "6b 6b", "x & y, x | y, x ^ y, ~x, torch.logical_or(x, y.float()), x.any(), x.all(0)"
    ),
    "bits": _("6l 6i", "x & y, x | 4, x ^ y, ~x, x << 2, x >> 1"),
    "tests": _(
        "9", "x.log().isnan(), (1 / x.relu()).isinf(), x.log().isfinite(), x.log().nan_to_num()"
    ),
    "activations": _(
        "2x3x4 3",
        "F.relu6(x * 9), F.mish(x), F.hardswish(x), F.hardsigmoid(x), F.leaky_relu(x, 0.2), "
        "F.elu(x), "
        "F.selu(x), F.hardtanh(x), F.prelu(x, y), F.softplus(x, 2.0, 1.0), F.logsigmoid(x), "
        "F.glu(x), "
        "x.log_softmax(1), F.celu(x, 2.0), F.softsign(x)",
    ),
    "sums": _(
        "2x3x4 2x3i",
        "x.sum(), x.sum(-1), y.sum(0), (y > 1).sum(), x.prod(1), y.cumprod(1), x.logsumexp(0)",
    ),
    "maxima": _(
        "2x3x4", "x.max(), x.min(1)[0], x.max(-1, True)[1], x.amax([0, 1]), x.argmax(), x.argmin(0)"
    ),
    "norms": _(
        "2x3x4",
        "x.norm(), x.norm(1, -1), x.norm(3.0, 0, True), F.normalize(x), torch.linalg.norm(x[0])",
    ),
    "spread": _("2x3x4", "x.var(), x.std(-1, False), x.var([0, 1], correction=2, keepdim=True)"),
    "sorting": _("3x5", "x.topk(2)[1], x.sort(0)[0], x.argsort(descending=True)", native=False),
    "gathering": _("4x5 2x3l", "x.gather(1, y), x.index_select(-1, y[0]), F.one_hot(y, 5)"),
    "scattering": _(
        "4x5 3l",
        "x.scatter(0, y[None], 2.0), x.scatter_add(1, y[None], x), x.index_put([y], x[0], True)",
        native=False,
    ),
    "masks": _(
        "4x5",
        "x[x > 0], (x > 0).nonzero(), x[x[:, 0] > 0], x.masked_select(x[0] > 0)",
        native=False,
    ),
    "moves": _(
        "4x5",
        "x.flip(0, 1), x.roll(2, 1), x.tril(1), x.triu(), x.narrow(1, -3, 2), x.diagonal(1), "
        "x.unfold(1, 2, 2)",
    ),
    "creation": _(
        "2x3l",
        "x + torch.zeros(3), torch.ones_like(x), x.new_ones([2]), "
        "torch.eye(3) * x[0], torch.linspace(0, 1, 3) + x",
    ),
    "products": _(
        "2x3x4 2x4x3",
        "torch.bmm(x, y), torch.baddbmm(x[:, :, :1], x, y, beta=2, alpha=3), "
        "torch.addmm(x[0, 0, :3], x[0], y[0]), torch.einsum('bij,bjk->ki', x, y), "
        "torch.outer(x[0, 0], y[0, 0])",
    ),
    "conv1d": _(
        "2x4x7 3x4x2", "F.conv1d(x, y, stride=2), F.max_pool1d(x, 2), F.avg_pool1d(x, 3, 1, 1)"
    ),
    "conv3d": _(
        "1x2x4x4x4 3x2x2x2x2", "F.conv3d(x, y, padding=1), F.max_pool3d(x, 2), F.avg_pool3d(x, 2)"
    ),
    "conv_transpose": _(
        "1x4x3x3 4x2x3x3",
        "F.conv_transpose2d(x, y, None, 2, 1, 1, 2), F.conv_transpose1d(x[:, :, 0], y[:, :, 0])",
    ),
    "other_norms": _(
        "2x4x3x3 4",
        "F.group_norm(x, 2, y, y), F.instance_norm(x), F.rms_norm(x, [3], y[:3], 1e-4), "
        "F.local_response_norm(x, 3)",
    ),
    "shuffles": _(
        "1x8x2x2",
        "F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2), F.unfold(x, 2), "
        "F.adaptive_max_pool2d(x, 1)",
    ),
    "halves": _("2x8h 2x8g", "x * 1e-5 * 7e4, (x @ x.t()).softmax(0), (y + 1).tanh(), x + y"),
    "doubles": _("2x8d f", "x * y, x.exp().sum(0), (x @ x.t()).relu()"),
    "rotary by complex numbers": _(
        "2x3x8 3x4",
        "torch.view_as_real(torch.view_as_complex(x.reshape(2, 3, 4, 2)) "
        "* torch.polar(torch.ones_like(y), y).view(1, 3, 4)).flatten(2)",
    ),
    "complex arithmetic": _(
        "3x3 3x3 3",
        "(torch.complex(x, y) / torch.complex(y, z) + z).abs(), "
        "(torch.complex(x, y).conj() @ torch.complex(y, x).exp()).sum(0).imag, "
        "(z - torch.complex(x, y)[1:] * 2).angle(), torch.cat([torch.complex(x, y), x]).real",
    ),
    "fft": _(
        "2x6x10",
        "torch.view_as_real(torch.fft.rfft(x)), torch.fft.fftn(x, dim=[1, 2]).real, "
        "torch.fft.irfft2(torch.fft.rfft2(x, norm='ortho') * 2), "
        "torch.fft.ifft(torch.fft.fft(x, 7, 1), norm='forward').imag + 1, "
        "torch.fft.irfft(torch.fft.rfft(x, 9), 9)",
    ),
    "grid_sample": _(
        "2x3x5x6 2x4x3x2",
        "F.grid_sample(x, y, align_corners=False), F.grid_sample(x, y, 'nearest', 'border', True), "
        "F.grid_sample(x, y, 'bicubic', 'reflection', False)",
    ),
    "embedding_bag": _(
        "6l 5x4 6",
        "F.embedding_bag(x, y, torch.tensor([0, 2, 2])), "
        "F.embedding_bag(x.view(2, 3), y, mode='max'), "
        "F.embedding_bag(x, y, torch.tensor([0, 4, 6]), mode='sum', per_sample_weights=z, "
        "include_last_offset=True, padding_idx=2), F.embedding_bag(x[None], y, padding_idx=-2)",
    ),
    "windows": _(
        "2x3x5x6",
        "F.fold(F.unfold(x, 2, 2, 1, 2), [5, 6], 2, 2, 1, 2), x.roll([2, -7], [1, 3]), x.roll(4), "
        "F.max_pool2d(x, 3, 2, 1, return_indices=True)[1]",
    ),
    "bins": _(
        "2x7 3l",
        "torch.bucketize(x, x[0].sort()[0], right=True), torch.searchsorted(x.sort()[0], x * 2), "
        "torch.histc(x, 4, -1, 1), torch.isin(y, y[:1]), x.repeat_interleave(2, 1)",
    ),
}
CASES = MOST_USED | OTHERS
