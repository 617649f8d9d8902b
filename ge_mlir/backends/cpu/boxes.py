"""The kernel of `ge.select_boxes`. A candidate meets a vector of chosen boxes at a time."""

from __future__ import annotations

from ge_mlir.backends.cpu.loops import exact_spans
from ge_mlir.backends.cpu.sorting import Ranking, key_type, ordered
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import Index, lane_index
from ge_mlir.backends.emit.mathlib import at_least, at_most
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, constant, fold, index_value, select
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType


def lower_select_boxes(elements: Elements, op: ge.SelectBoxes, target: Target) -> None:
    frame, builder, result = elements.kernel.frame, elements.builder, elements.kernel.result
    (*rows, size), most = ge.dims_of(op.scores), ge.dims_of(op.y)[2]
    lanes = target.lanes(dtype := computed_as(ge.spec_of(op.scores).dtype))
    ranking = Ranking(frame, key_type(dtype), size)
    chosen = frame.scratch(dtype, [5, most + lanes])  # the corners and the area

    def area(sides: list[Val]) -> Val:
        return (sides[2] - sides[0]) * (sides[3] - sides[1])

    for image, kind in frame.work(rows):

        def candidate(box: Index, row: tuple[Index, Index] = (image, kind)) -> tuple[Val, Val]:
            score = elements.read(op.scores, (*row, box))
            key = select(score.is_nan(), -1, ordered(score, is_descending=True))
            return key, score > elements.read(op.least, ()) if op.least else key.eq(key)

        def consider(
            rank: Index, found: list[Val], image: Index = image, kind: Index = kind
        ) -> list[Val]:
            number, (count,) = ranking.positions.load(rank), found
            box = [
                elements.read(op.boxes, (image, number.as_index(size), Index.of(n)))
                for n in range(4)
            ]

            def compare(vector: Index, overlaps: list[Val]) -> list[Val]:
                *other, other_area = (
                    chosen[n, vector * lanes + lane_index(lanes)] for n in range(5)
                )
                height, width = (
                    at_most(other[n + 2], box[n + 2]) - at_least(other[n], box[n]) for n in range(2)
                )
                share = height * width / (other_area + area(box) - height * width)
                is_chosen = index_value(builder, vector * lanes + lane_index(lanes)) < count
                is_over = (height > 0) & (width > 0) & (share > elements.read(op.overlap, ()))
                return [overlaps[0] | is_over & is_chosen]

            vectors = select(count < most, (count + (lanes - 1)) / lanes, 0).as_index(most + 2)
            none = constant(builder, 0, DType.BOOL).splat(lanes)
            (overlaps,) = fold(builder, vectors, [none], compare, "chosen")
            is_kept = ~overlaps.across(Val.__or__) & (count < most)
            with builder.when(is_kept.ssa):
                result[image, kind, place := count.as_index(most)] = number
                for n, value in enumerate([*box, area(box)]):
                    chosen[n, place] = value
            return [count + is_kept.to(DType.I64)]

        ranking.cut_to(0)
        for span in exact_spans(builder, size, lanes):
            ranking.append(span, candidate)
        ranking.sort()
        for span in exact_spans(builder, most, lanes):
            result[image, kind, span] = constant(builder, -1, DType.I32)
        candidates = ranking.count.as_index(size + 2)
        fold(builder, candidates, [constant(builder, 0, DType.I64)], consider, "rank")
