"""The greedy choice at the heart of non-maximum suppression."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.fields import operand, optional_operand, result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec, same_dtype, sizes_in


class SelectBoxes(GeOp):
    """For each image and class, the numbers of the best `most` boxes that overlap no better one.

    `boxes` is [images, boxes, 4], with the low corner first, and `scores` is [images, classes,
    boxes]. Two boxes overlap if their intersection over their union is above `overlap`. Only
    scores above `least` count. Each row of the result ends in -1s if there are fewer boxes.
    """

    name = "ge.select_boxes"
    extension = True

    boxes = operand(DTypes.FLOAT)
    scores = operand(DTypes.FLOAT)
    most = operand(DTypes.INDEX, structural=True)
    overlap = operand(DTypes.FLOAT)
    least = optional_operand(DTypes.FLOAT)
    y = result()

    def infer(self, boxes: Spec, scores: Spec, most: Spec, *limits: Spec | None) -> Spec:
        same_dtype(boxes, scores, *filter(None, limits))
        for limit in filter(None, limits):
            limit.dims(0, "each threshold")
        images, classes, count = scores.dims(3, "scores")
        fits = not any(map(differ, boxes.dims(3, "boxes"), (images, count, 4)))
        require(fits, f"'boxes' to be {boxes.with_shape((images, count, 4))}", boxes)
        (length,) = Spec(DType.I32, sizes_in(most, "most")).dims(1, "most")
        return Spec(DType.I32, (images, classes, length))

    def evaluate(
        self, boxes: Array, scores: Array, most: Array, overlap: Array, least: Array | None
    ) -> Array:
        y = np.full((*scores.shape[:2], most.item()), -1)
        for image, kind in np.ndindex(y.shape[:2]):
            low, high, row = boxes[image, :, :2], boxes[image, :, 2:], scores[image, kind]
            areas, waiting = (high - low).prod(1), np.argsort(-row, stable=True)
            waiting = waiting if least is None else waiting[row[waiting] > least]
            for place in range(y.shape[2]):
                if not waiting.size:
                    break
                y[image, kind, place], best, waiting = waiting[0], waiting[0], waiting[1:]
                sides = np.minimum(high[waiting], high[best]) - np.maximum(low[waiting], low[best])
                shared = sides.prod(1)
                share = shared / (areas[waiting] + areas[best] - shared)
                waiting = waiting[~((sides > 0).all(1) & (share > overlap))]
        return y
