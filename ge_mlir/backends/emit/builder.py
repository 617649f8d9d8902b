"""Builds a kernel's ops, sharing repeated ones and hoisting each as far as its operands allow.

Kernels therefore need no optimisation passes, which would take longer than all the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

from xdsl.dialects import builtin
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, IntegerType, VectorType, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ge_mlir.backends.emit.indexing import (
    ZERO,
    Atom,
    Clamp,
    Index,
    IndexLike,
    IndexVariable,
    Quotient,
    Remainder,
)
from ge_mlir.dialects.upstream import PREDICATES, completed
from ge_mlir.tensors.dtypes import DType

INDEX = IndexType()

Properties: TypeAlias = Mapping[str, Attribute]


@cache
def op_class(name: str) -> type[Operation]:
    return next(op for op in completed(name.partition(".")[0]).operations if op.name == name)


@cache
def value_type(dtype: DType, lanes: int = 1) -> Attribute:
    """The MLIR type of a scalar or vector. Integers are signless: the ops carry the sign."""
    if lanes > 1:
        return VectorType(value_type(dtype), [lanes])
    return IntegerType(8 * dtype.size) if dtype.is_integer else getattr(builtin, dtype.mlir_name)


@cache
def predicate(op: str, name: str) -> Properties:
    return {"predicate": IntegerAttr(PREDICATES[op].index(name), i64)}


@dataclass
class _HoistLevel:
    block: Block
    known: dict[Hashable, SSAValue] = field(default_factory=dict)


class KernelBuilder:
    """Adds ops to a kernel, each in the outermost loop that its operands allow."""

    def __init__(self, block: Block, library: Mapping[str, Callable[..., Any]]) -> None:
        self.library = library
        """By op name, code that stands in for what the target has no instruction for."""
        self._scopes = [_HoistLevel(block)]
        self._depths: dict[SSAValue, int] = {}
        self.op_count = 0
        self.literals: dict[SSAValue, Any] = {}
        """The value of each constant."""
        self.largest_index = 0
        """No index built so far is further from 0."""

    @property
    def level(self) -> int:
        """The depth of the innermost loop."""
        return len(self._scopes) - 1

    def depth(self, *values: SSAValue) -> int:
        """The innermost loop that any of the values belongs to."""
        return max((self._depths.get(value, 0) for value in values), default=0)

    def emit(
        self,
        name: str,
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        properties: Properties | None = None,
        *,
        regions: Sequence[Region] = (),
        depth: int | None = None,
    ) -> Operation:
        """Add an op to the innermost loop, or before the loops below `depth`."""
        op = op_class(name).create(
            operands=operands, result_types=types, properties=properties or {}, regions=regions
        )
        depth = len(self._scopes) - 1 if depth is None else depth
        self._scopes[depth].block.add_op(op)
        self.op_count += 1
        self._depths.update(dict.fromkeys(op.results, depth))
        return op

    def pure(
        self,
        name: str,
        operands: Sequence[SSAValue],
        type: Attribute,
        properties: Properties | None = None,
    ) -> SSAValue:
        """Emit or reuse an op that is safe to run anywhere. `type` must be a cached one."""
        depth = self.depth(*operands)
        key = (name, id(type), *operands, *(properties or {}).values())
        known = self._scopes[depth].known
        if key not in known:
            known[key] = self.emit(name, operands, [type], properties, depth=depth).results[0]
        return known[key]

    def constant(self, number: float, type: Any = INDEX) -> SSAValue:
        key = (repr(number), id(type))
        known = self._scopes[0].known
        if key not in known:
            if isinstance(type, IntegerType | IndexType):
                stored: Attribute = IntegerAttr(int(number), type)
            else:
                stored = FloatAttr(float(number), type)
            known[key] = self.emit(
                "arith.constant", (), [type], {"value": stored}, depth=0
            ).results[0]
            self.literals[known[key]] = number
            if type is INDEX:
                known[key].name_hint = f"c{number}"
        return known[key]

    # Indices

    def index(self, index: IndexLike) -> SSAValue:
        """Emit an index that has no lane. Terms of outer loops are added first, so they hoist."""
        index = Index.of(index)
        self.largest_index = max(self.largest_index, index.high, -index.low)
        terms = [(self._atom(atom), factor) for atom, factor in index.terms.items()]
        total = None
        for value, factor in sorted(terms, key=lambda term: self.depth(term[0])):
            term = value if factor == 1 else self._on_index("arith.muli", value, factor)
            total = term if total is None else self.pure("arith.addi", [total, term], INDEX)
        if total is None:
            return self.constant(index.constant)
        return self._on_index("arith.addi", total, index.constant) if index.constant else total

    def _atom(self, atom: Atom) -> SSAValue:
        if isinstance(atom, IndexVariable):
            return atom.value
        if isinstance(atom, Quotient | Remainder):
            name = "arith.divui" if isinstance(atom, Quotient) else "arith.remui"
            return self._on_index(name, self.index(atom.index), atom.divisor)
        assert isinstance(atom, Clamp), f"{atom} has no single value"
        value = self.index(atom.index)
        if atom.index.low < atom.low:
            value = self._on_index("arith.maxsi", value, atom.low)
        if atom.index.high > atom.high:
            value = self._on_index("arith.minsi", value, atom.high)
        return value

    def _on_index(self, name: str, value: SSAValue, number: int) -> SSAValue:
        return self.pure(name, [value, self.constant(number)], INDEX)

    def compare_indices(self, relation: str, a: IndexLike, b: IndexLike) -> SSAValue:
        operands = [self.index(a), self.index(b)]
        return self.pure("arith.cmpi", operands, builtin.i1, predicate("arith.cmpi", relation))

    # Control flow

    @contextmanager
    def inside(self, types: Sequence[Attribute] = ()) -> Iterator[Block]:
        block = Block(arg_types=types)
        self._depths.update(dict.fromkeys(block.args, len(self._scopes)))
        self._scopes.append(_HoistLevel(block))
        yield block
        self._scopes.pop()

    def fold(
        self,
        stop: IndexLike,
        initial: Sequence[SSAValue],
        body: Callable[[Index, Sequence[SSAValue]], Sequence[SSAValue]],
        name: str = "i",
        start: Index = ZERO,
        step: int = 1,
    ) -> Sequence[SSAValue]:
        """Carry values through `body`, for each index in `range(start, stop, step)`."""
        if isinstance(stop, int) and start.low >= stop:
            return initial
        if isinstance(stop, int) and start.high < stop <= start.low + step:
            return body(start, initial)
        bounds = [self.index(start), self.index(stop), self.constant(step)]
        types = [value.type for value in initial]
        with self.inside([INDEX, *types]) as block:
            counter = self._counter(block, name, start.low, Index.of(stop).high - 1)
            self.emit("scf.yield", body(counter, block.args[1:]))
        return self.emit("scf.for", [*bounds, *initial], types, regions=[Region(block)]).results

    def loop(
        self, stop: IndexLike, name: str = "i", start: IndexLike = 0, step: int = 1
    ) -> Iterator[Index]:
        """`for i in builder.loop(n)` builds a loop: its body runs once, or never if n is 0."""
        start, stop = Index.of(start), Index.of(stop)
        trips = stop - start
        if not trips.terms and trips.constant <= 1:
            yield from [start][: max(trips.constant, 0)]
            return
        if step > 1 and 0 < trips.low <= trips.high <= step:
            yield start
            return
        bounds = [self.index(start), self.index(stop), self.constant(step)]
        with self.inside([INDEX]) as block:
            yield self._counter(block, name, start.low, stop.high - 1)
            self.emit("scf.yield")
        self.emit("scf.for", bounds, regions=[Region(block)])

    def loops(self, shape: Sequence[int], name: str = "i") -> Iterator[tuple[Index, ...]]:
        if not shape:
            yield ()
            return
        for outer in self.loop(shape[0], name):
            for inner in self.loops(shape[1:], name):
                yield (outer, *inner)

    @contextmanager
    def when(self, condition: SSAValue) -> Iterator[None]:
        with self.inside() as block:
            yield
            self.emit("scf.yield")
        self.emit("scf.if", [condition], regions=[Region(block), Region()])

    def either(self, condition: SSAValue) -> Iterator[bool]:
        """`for holds in builder.either(c)` builds both branches of a conditional."""
        regions = []
        for holds in (True, False):
            with self.inside() as block:
                yield holds
                self.emit("scf.yield")
            regions.append(Region(block))
        self.emit("scf.if", [condition], regions=regions)

    def within(self, index: Index, size: int) -> Iterator[bool]:
        """`either`, on whether `index` is in [0, size). A branch that cannot run is not built."""
        if index.low >= 0 and index.high < size:
            return iter([True])
        if index.high < 0 or index.low >= size:
            return iter([False])
        return self.either(self.compare_indices("ult", index, size))

    @staticmethod
    def _counter(block: Block, name: str, low: int, high: int) -> Index:
        block.args[0].name_hint = name
        return Index.of(IndexVariable(block.args[0], low, max(low, high)))
