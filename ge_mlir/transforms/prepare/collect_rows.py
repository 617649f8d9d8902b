"""Turning a Loop that collects values into loops that write them into buffers."""

from __future__ import annotations

from functools import partial
from typing import Any

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.building.arrays import concat, cut, full, reshape, scalar, sizes
from ge_mlir.building.regions import branch, call, repeat_while
from ge_mlir.building.values import Extent, Tracer, folded, greatest, least, op
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import unknown_size
from ge_mlir.transforms.rewrite.defining import is_ranked, replace_by
from ge_mlir.transforms.rewrite.shaping import uncopied

_FIRST_ROOM = 16


class CollectRows(RewritePattern):
    """A Loop that collects -> a While that carries a buffer for each, and writes a row a turn.

    If it may end early, an outer While doubles the buffers whenever they are full.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: ge.Loop, rewriter: PatternRewriter) -> None:
        values = (*loop.operands, *loop.body.block.args, *yielded(loop.body))
        if len(loop.results) > loop.carried and loop.operands and all(map(is_ranked, values)):
            operands = loop.trip_count, loop.cond, *loop.input
            replace_by(rewriter, loop, operands, partial(_with_buffers, loop))


def _runs_all_trips(loop: ge.Loop) -> bool:
    flags = loop.cond, uncopied(yielded(loop.body)[0])
    return loop.trip_count is not None and all(
        flag in (None, loop.body.block.args[1])
        or ((known := ge.constant_of(flag)) and known.array().all())
        for flag in flags
    )


def _with_buffers(
    loop: ge.Loop, trips: Tracer | None, cond: Tracer | None, *inputs: Tracer
) -> list[Tracer]:
    body, count, like = (
        loop.body.block,
        loop.carried,
        next(x for x in (trips, cond, *inputs) if x is not None),
    )
    limit: Any = 2**63 - 1 if trips is None else folded(greatest(scalar(trips).to(DType.I64), 0))
    start = [
        like.constant(0, DType.I64),
        like.constant(1, DType.BOOL) if cond is None else scalar(cond),
    ]
    rows = [ge.spec_of(y) for y in yielded(loop.body)[1 + count :]]

    def turn(number: Tracer, flag: Tracer, *state: Tracer) -> list[Tracer]:
        flag = reshape(flag, [1] * (ge.spec_of(body.args[1]).rank or 0))
        return call(body, [number, flag, *state, *inputs[count:]])

    def goes_on(stop: Extent, number: Tracer, flag: Tracer, *_: Tracer) -> Tracer:
        return flag & (number < stop)

    def step(number: Tracer, flag: Tracer, *others: Tracer) -> list[Tracer]:
        flag, *results = turn(number, flag, *others[:count])
        written = [
            op(ge.TensorScatterUpdate, buffer, reshape(number, [1]), row)
            for buffer, row in zip(others[count:], results[count:], strict=True)
        ]
        return [number + 1, scalar(flag), *results[:count], *written]

    def fill(stop: Extent, *state: Tracer) -> list[Tracer]:
        buffers = [x.spec.with_shape(x.dims) for x in state[2 + count :]]
        return repeat_while(partial(goes_on, stop), state, step, [*specs, *buffers])

    def grow(*state: Tracer) -> list[Tracer]:
        more = least(greatest(state[0], _FIRST_ROOM), limit - state[0])
        buffers = [concat([x, full(x, [more, *x.shape[1:]], 0)]) for x in state[2 + count :]]
        return fill(state[0] + more, *state[: 2 + count], *buffers)

    shapes: list[list[Extent]] = [[*row.shape] for row in rows]  # type: ignore[misc]
    if not all(row.is_static for row in rows):  # a first turn tells, and little of it survives
        found = branch(
            goes_on(limit, *start),
            lambda: [
                op(ge.Shape, y, dtype=DType.I64) for y in turn(*start, *inputs[:count])[1 + count :]
            ],
            lambda: [like.constant([0] * len(shape), DType.I64) for shape in shapes],
        )
        shapes = [
            [a if isinstance(a, int) else b for a, b in zip(own, sizes(x, len(own)), strict=True)]
            for own, x in zip(shapes, found, strict=True)
        ]
    specs = [*(x.spec.with_shape(()) for x in start), *map(ge.spec_of, body.args[2 : 2 + count])]
    room = limit if _runs_all_trips(loop) else 0
    buffers = [
        full(like, [room, *shape], 0, row.dtype) for shape, row in zip(shapes, rows, strict=True)
    ]
    state = *start, *inputs[:count], *buffers
    if _runs_all_trips(loop):
        return fill(limit, *state)[2:]
    growing = [Spec(x.dtype, (unknown_size(), *x.dims[1:])) for x in buffers]
    done, _, *results = repeat_while(partial(goes_on, limit), state, grow, [*specs, *growing])
    return [*results[:count], *(cut(x, 0, 0, done) for x in results[count:])]
