"""Bringing types up to date in the middle of a pass, while the graph may be inconsistent.

The work is in proportion to what has changed. What cannot be typed from its operands alone,
or is not valid for now, stays stale until the graph is finalized.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.propagation import ShapePropagation
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled, spec_of_type, type_of_spec
from ge_mlir.graph_view.implicit import state_attributes
from ge_mlir.graph_view.layouts import apply_formats, forget_implied_formats
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import is_cut
from ge_mlir.tensors.shapes import Spec

_MOST_VISITS = 8
"""Around a cycle, types may change for ever."""


def refresh_types(net: Net) -> None:
    """Type the edited nodes again, and those that follow from them."""
    _Refresh(net).propagate(_worklist(net))


def _worklist(net: Net) -> Iterator[Operation]:
    """Yield the stale nodes by rank, and then the readers of each type that has changed."""
    pending: list[tuple[int, int, Operation]] = []
    queued: set[Operation] = set()
    visits: Counter[Operation] = Counter()
    arrivals = count()

    def queue(op: Operation) -> None:
        if op not in net:
            net.stale.pop(op, None)
            return
        net.stale[op] = None
        if op not in queued and visits[op] < _MOST_VISITS:
            queued.add(op)
            heappush(pending, (net.rank[op], next(arrivals), op))

    for op in list(net.stale):
        queue(op)
    while pending:
        *_, op = heappop(pending)
        queued.remove(op)
        visits[op] += 1
        before = op.result_types
        yield op
        for result, type in zip(op.results, before, strict=True):
            if result.type != type or _may_be_sizes(result):
                for use in result.uses:
                    queue(use.operation)


def types_differ(a: Attribute, b: Attribute) -> bool:
    """Whether no tensor could have both types."""
    return is_modelled(a) and is_modelled(b) and not spec_of_type(a).agrees_with(spec_of_type(b))


class _Refresh(ShapePropagation):
    """Overwrites the result types of each node that its operands' types alone decide."""

    def __init__(self, net: Net) -> None:
        super().__init__()
        self._net = net

    def enter(self, op: ge.GeOp) -> bool:
        return not (isinstance(op, ge.Opaque) or op.regions) and all(map(_is_known, op.operands))

    def infer(self, op: ge.GeOp, operands: list[Spec]) -> dict[SSAValue, Spec]:
        op.check_structure()
        apply_formats(op, keep_filter=not self._net.is_draft)
        state_attributes(op, operands)
        return dict(zip(op.results, op.infer_results(operands), strict=False))

    def record(self, op: ge.GeOp, results: dict[SSAValue, Spec]) -> None:
        for result, spec in results.items():
            if result.type is not UNTYPED or result.uses:
                set_type(result, type_of_spec(spec))
        if not self._net.is_draft:
            forget_implied_formats(op)
        del self._net.stale[op]


def _is_known(value: SSAValue) -> bool:
    """Whether `spec_of(value)` gives all that a shape rule may need."""
    if is_cut(value) or not is_modelled(value.type):
        return False
    return isinstance(value.owner, ge.Const) or not _may_be_sizes(value)


def _may_be_sizes(value: SSAValue) -> bool:
    """Whether the elements of a node's output, and not only its type, may decide a shape."""
    if not isinstance(value, OpResult) or not is_modelled(value.type):
        return False
    spec = spec_of_type(value.type)
    return spec.dtype.is_integer and spec.shape is not None and len(spec.shape) <= 1
