"""The nodes whose results are picked, counted or ordered by their data."""

from __future__ import annotations

from ge_mlir.building.arrays import (
    along,
    arange,
    broadcast,
    checked,
    concat,
    cumsum,
    cut,
    full,
    merge,
    nonzero,
    scalar,
    take,
    take_along,
    total,
    unsqueeze,
)
from ge_mlir.building.selection import determinant, surviving_boxes, unique
from ge_mlir.building.values import Tracer, equal, least, op, where
from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import by_tracing
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.tensors import CODES, DTYPES
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

rules = OnnxRules()


def _axis_or_flat(node: OnnxNode, x: Tracer) -> tuple[Tracer, int]:
    axis = node.optional_attr("axis", int)
    return (merge(x), 0) if axis is None else (x, x.axis(axis))


@rules.imports("Compress")
@by_tracing
def _compress(node: OnnxNode, input: Tracer, condition: Tracer) -> Tracer:
    condition.spec.dims(1, "condition")
    x, axis = _axis_or_flat(node, input)
    return take(x, nonzero(cut(condition, 0, 0, x.size(axis))), axis)


@rules.imports("Unique")
@by_tracing
def _unique(node: OnnxNode, x: Tracer) -> list[Tracer]:
    return unique(*_axis_or_flat(node, x), is_sorted=bool(node.attr("sorted", 1)))


@rules.imports("NonMaxSuppression")
@by_tracing
def _suppress(
    node: OnnxNode,
    boxes: Tracer,
    scores: Tracer,
    max_output_boxes_per_class: Tracer | None = None,
    iou_threshold: Tracer | None = None,
    score_threshold: Tracer | None = None,
) -> Tracer:
    boxes.spec.dims(3, "boxes")
    if node.attr("center_point_box", 0):
        centres, halves = cut(boxes, 2, 0, 2), cut(boxes, 2, 2) / 2
        boxes = concat([centres - halves, centres + halves], 2)
    most = 0 if max_output_boxes_per_class is None else scalar(max_output_boxes_per_class)
    overlap = scores.constant(0) if iou_threshold is None else scalar(iou_threshold)
    overlap = checked(overlap, (overlap >= 0) & (overlap <= 1), "an 'iou_threshold' in [0, 1]")
    least_score = None if score_threshold is None else scalar(score_threshold)
    return surviving_boxes(boxes, scores, most, overlap, least_score)


@rules.imports("Det")
@by_tracing
def _det(node: OnnxNode, x: Tracer) -> Tracer:
    return determinant(x)


@rules.imports("ReverseSequence")
@by_tracing
def _reverse(node: OnnxNode, input: Tracer, sequence_lens: Tracer) -> Tracer:
    time, batch = node.attr("time_axis", 0), node.attr("batch_axis", 1)
    require({time, batch} == {0, 1} and input.rank > 1, "the axes 0 and 1", f"{time} and {batch}")
    fits = (sequence_lens >= 0) & (sequence_lens <= input.size(time))
    lengths = along(checked(sequence_lens, fits, "lengths that fit the input"), batch, input.rank)
    steps = along(arange(input, input.size(time)), time, input.rank)
    sources = where(steps < lengths, lengths - 1 - steps, steps)
    return take_along(input, broadcast(sources, input.shape), time)


@rules.imports("EyeLike")
@by_tracing
def _eye(node: OnnxNode, input: Tracer) -> Tracer:
    input.spec.dims(2, "input")
    modelled((dtype := DTYPES.get(node.attr("dtype", CODES[input.dtype]))) and not dtype.is_storage)
    rows, columns = (arange(input, size) for size in input.shape)
    return equal(unsqueeze(rows, 1) + node.attr("k", 0), columns).to(dtype)


@rules.imports("Multinomial")
@by_tracing
def _multinomial(node: OnnxNode, input: Tracer) -> Tracer:
    input.spec.dims(2, "input")
    node.ignore("seed")
    modelled((dtype := DTYPES.get(node.attr("dtype", CODES[DType.I32]))) in (DType.I32, DType.I64))
    bounds = cumsum(op(ge.SoftmaxV2, input.widened(), axes=[1]), 1)
    shape = [input.size(0), node.attr("sample_size", 1), 1]
    draws = op(ge.RandomUniformLike, full(bounds, shape, 0), dtype=bounds.dtype)
    passed = unsqueeze(bounds, 1) <= draws * unsqueeze(cut(bounds, 1, -1), 1)
    return least(total(passed, 2), input.size(1) - 1).to(dtype)
