"""Fourier transforms, and the mel filter bank. ONNX's own functions define the windows."""

from __future__ import annotations

from ge_mlir.building.arrays import arange, cut, scalar, unsqueeze
from ge_mlir.building.fourier import dft, frames
from ge_mlir.building.values import Tracer, equal, op, where
from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import by_tracing, known_input
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import Unmodelled, modelled
from ge_mlir.formats.onnx.tensors import DTYPES
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

rules = OnnxRules()


def _count(node: OnnxNode, index: int, given: Tracer) -> Tracer | int:
    """A length. If it is a constant, a long transform can be factored."""
    try:
        (count,) = known_input(node, index)
    except (Unmodelled, ValueError):
        return scalar(given).to(DType.I64)
    require(count > 0, "a length above 0", count)
    return count


@rules.imports("DFT")
@by_tracing
def _dft(
    node: OnnxNode, input: Tracer, dft_length: Tracer | None = None, axis: Tracer | None = None
) -> Tracer:
    usual = node.attr("axis", 1) if node.opset < 20 else -2
    along = usual if axis is None else known_input(node, 2)[0]
    is_inverse, is_onesided = bool(node.attr("inverse", 0)), bool(node.attr("onesided", 0))
    length = None if dft_length is None else _count(node, 1, dft_length)
    y = dft(input, along, length, is_inverse=is_inverse, is_onesided=is_onesided)
    return (y / y.size(input.axis(along)) if is_inverse else y).to(input.dtype)


@rules.imports("STFT")
@by_tracing
def _stft(
    node: OnnxNode,
    signal: Tracer,
    frame_step: Tracer,
    window: Tracer | None = None,
    frame_length: Tracer | None = None,
) -> Tracer:
    x = (unsqueeze(signal, 2) if signal.rank == 2 else signal).widened()
    x.spec.dims(3, "signal")
    if frame_length is not None:
        length = _count(node, 3, frame_length)
    else:
        length = x.size(1) if window is None else window.size(0)
    cuts = frames(x, length, _count(node, 1, frame_step))
    cuts = cuts if window is None else cuts * unsqueeze(window.widened(), 1)
    is_onesided = bool(node.attr("onesided", 1))
    return dft(cuts, 2, None, is_inverse=False, is_onesided=is_onesided).to(signal.dtype)


@rules.imports("MelWeightMatrix")
@by_tracing
def _mel_weights(
    node: OnnxNode,
    num_mel_bins: Tracer,
    dft_length: Tracer,
    sample_rate: Tracer,
    lower_edge_hertz: Tracer,
    upper_edge_hertz: Tracer,
) -> Tracer:
    modelled((dtype := DTYPES.get(node.attr("output_datatype", 1))) and not dtype.is_storage)
    bands, length = (scalar(x).to(DType.I64) for x in (num_mel_bins, dft_length))
    low, high = (
        op(ge.Log1p, scalar(x).to(DType.F64) / 700) for x in (lower_edge_hertz, upper_edge_hertz)
    )
    mels = arange(bands, bands + 2).to(DType.F64) * ((high - low) / (bands + 2)) + low
    edges = op(ge.Floor, op(ge.Expm1, mels) * 700 * (length + 1) / scalar(sample_rate))
    left, centre, right = (cut(edges, 0, n, bands + n) for n in range(3))
    bins = unsqueeze(arange(bands, length // 2 + 1), 1).to(DType.F64)
    slope = where(bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre))
    return where(equal(bins, centre), 1, where((bins > left) & (bins < right), slope, 0)).to(dtype)
