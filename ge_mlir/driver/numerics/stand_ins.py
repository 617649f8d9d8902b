"""Made-up results for ops that have no reference, the same before a pass and after it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import islice

from xdsl.ir import Operation, OpResult, SSAValue

from ge_mlir.analysis.tracing import Sample, StandIn
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import node_name
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.compare import compare
from ge_mlir.tensors.samples import sample_inputs
from ge_mlir.tensors.shapes import Shape, Spec

_SAMPLE_BYTES = 1 << 14
_MOST_ELEMENTS = 1 << 26
_READERS_TRIED = 40

Sizes = tuple[int, ...]


def token(number: int = 0) -> Array:
    """Stands for what is no tensor, such as a sequence. Only ops with no reference read those."""
    return np.array(number)


class StandIns:
    """Remembers each op and its operands, so that a like op on like operands gets like results."""

    def __init__(self) -> None:
        self._known: dict[Hashable, list[tuple[list[Sample], int]]] = defaultdict(list)
        self._shapes: list[list[Sizes]] = []

    def for_one_run(self) -> StandIn:
        calls: Counter[Hashable] = Counter()

        def stand_in(op: Operation, operands: Sequence[Array]) -> tuple[int, list[Array]]:
            kind: Hashable = op.name, *sorted(op.properties.items()), len(op.results)
            if isinstance(op, ge.Random) or not operands:  # only its name tells it from its like
                kind = kind, node_name(op) or next((y.name_hint for y in op.results), None)
            if not (isinstance(op, ge.GeOp) and op.is_pure):  # two draws differ, and so do calls
                calls[first := self._number(op, kind, operands)] += 1
                kind = kind, calls[first]
            number = self._number(op, kind, operands)
            return number, _results(op, self._shapes[number], number)

        return stand_in

    def _number(self, op: Operation, kind: Hashable, operands: Sequence[Array]) -> int:
        samples = [Sample.of(array, _SAMPLE_BYTES) for array in operands]
        for earlier, number in self._known[kind]:
            if len(earlier) == len(samples) and all(map(_agree, samples, earlier)):
                return number
        self._known[kind].append((samples, len(self._shapes)))
        self._shapes.append(_result_shapes(op, operands))
        return len(self._shapes) - 1


def _agree(a: Sample, b: Sample) -> bool:
    return a.shape == b.shape and not compare(a.elements, b.elements).mismatch


def _results(op: Operation, shapes: Sequence[Sizes], seed: int) -> list[Array]:
    if isinstance(op, ge.Random):
        drawn = op.draw(np.random.default_rng(seed), shapes[0])
        return [np.asarray(drawn).astype(ge.spec_of(op.y).dtype.numpy)]
    return [
        sample_inputs([ge.spec_of(y).with_shape(shape)], 1000 * (seed + 1) + y.index)[0]
        if is_modelled(y.type)
        else token(1000 * seed + y.index)
        for y, shape in zip(op.results, shapes, strict=True)
    ]


def _result_shapes(op: Operation, operands: Sequence[Array]) -> list[Sizes]:
    """Where the types leave sizes open, guess those that suit the ops which read the results."""
    inferred = _inferred_shapes(op, operands)
    shapes: list[Sizes] = []
    for y in op.results:
        spec = ge.spec_of(y) if is_modelled(y.type) else None
        if spec is None or spec.is_static:
            shapes.append(spec.static_shape if spec else ())
        else:
            hinted = (
                spec.with_shape(inferred[y.index]) if inferred.get(y.index) is not None else spec
            )
            guesses = dict.fromkeys(
                _guesses(hinted if hinted.agrees_with(spec) else spec, operands)
            )
            fitting = (shape for shape in guesses if np.prod(shape, dtype=float) <= _MOST_ELEMENTS)
            shapes.append(max(fitting, key=partial(_readers_served, y), default=(1,)))
    return shapes


def _inferred_shapes(op: Operation, operands: Sequence[Array]) -> dict[int, Shape | None]:
    if isinstance(op, ge.Opaque):
        from ge_mlir.formats.onnx.foreign import shapes_by_onnx

        return dict(enumerate(shapes_by_onnx(op, operands)))
    try:
        specs = op.infer_results([*map(Spec.of_array, operands)]) if isinstance(op, ge.GeOp) else []
    except GeError:
        return {}
    return {index: spec.shape for index, spec in enumerate(specs)}


def _guesses(spec: Spec, operands: Sequence[Array]) -> Iterator[Sizes]:
    """Shapes that fit the spec, the likeliest first: most ops give the shape of an operand."""
    shapes = [x.shape for x in operands if x.ndim]
    shapes += [(*x[:-1], n) for x in shapes[:1] for w in shapes[1:] for n in {w[0], w[-1]}]
    for shape in (*shapes, (2,) * (spec.rank or 1), (1,) * (spec.rank or 1)):
        if spec.shape is None:
            yield shape
        elif len(shape) == spec.rank:
            pairs = zip(spec.shape, shape, strict=True)
            yield tuple(own if isinstance(own, int) else size for own, size in pairs)


def _following(op: Operation) -> Iterator[Operation]:
    while (after := op.next_op) is not None:
        yield (op := after)


def _readers_served(value: OpResult, shape: Sizes) -> int:
    """How many of the ops that follow from `value` accept it in this shape, before one does not."""
    specs: dict[SSAValue, Spec] = {value: ge.spec_of(value).with_shape(shape)}
    served = 0
    for each in islice(_following(value.op), 20 * _READERS_TRIED):
        is_reader = not specs.keys().isdisjoint(each.operands)
        if is_reader and isinstance(each, ge.GeOp) and all(map(is_modelled, each.operand_types)):
            try:
                results = each.infer_results([specs.get(x) or ge.spec_of(x) for x in each.operands])
            except GeError:
                return served
            specs.update(zip(each.results, results, strict=False))
            if (served := served + 1) == _READERS_TRIED:
                break
    return _READERS_TRIED
