"""Builds a kernel's ops, sharing repeated ones and hoisting each as far as its operands allow.

Kernels therefore need no optimisation passes, which would take longer than all the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial, reduce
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
    Least,
    Quotient,
    Remainder,
)
from ge_mlir.dialects.upstream import PREDICATES, completed
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import (
    Dim,
    Symbol,
    at_least,
    constant_part,
    fixed,
    is_size,
    larger,
    smaller,
    terms_of,
    variable,
)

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
        self.keeps_math = False
        """Whether elementary functions stay ops of `math` and `arith`, for another compiler."""
        self._scopes = [_HoistLevel(block)]
        self._depths: dict[SSAValue, int] = {}
        self.op_count = 0
        self.literals: dict[SSAValue, Any] = {}
        """The value of each constant."""
        self.tracks_largest_index = False
        self.largest_index = 0
        """No index built so far is further from 0, if that is tracked."""
        self._sums: dict[Hashable, SSAValue] = {}
        self._symbols: dict[Symbol, SSAValue] = {}
        self.variables: dict[str, SSAValue] = {}
        """The sizes that the kernel is given."""
        self._own_sizes: dict[str, SSAValue] = {}

    @property
    def level(self) -> int:
        """The depth of the innermost loop."""
        return len(self._scopes) - 1

    @property
    def scope(self) -> Block:
        """The body of the innermost loop."""
        return self._scopes[-1].block

    def is_open(self, scope: Block) -> bool:
        return any(level.block is scope for level in self._scopes)

    def depth(self, *values: SSAValue) -> int:
        """The innermost loop that any of the values belongs to."""
        return max([0, *(self._depths.get(value, 0) for value in values)])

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
        op = op_class(name).create(
            operands=operands, result_types=types, properties=properties or {}, regions=regions
        )
        return self.add(op, depth)

    def add(self, op: Operation, depth: int | None = None) -> Operation:
        """Add an op to the innermost loop, or before the loops below `depth`."""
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

    def interleaved(self, count: int) -> Iterator[int]:
        """`range(count)`, whose turns must be independent. Their ops are then merged, in step.

        A processor looks ahead too little to overlap long chains that follow one another.
        """
        block, turns = self._scopes[-1].block, []
        for turn in range(count):
            last = block.last_op
            yield turn
            ops, op = [], block.last_op
            while op is not None and op is not last:
                ops.append(op)
                op = op.prev_op
            turns.append(ops[::-1])
        if any(op.regions for ops in turns for op in ops):
            return
        ranks: dict[object, float] = {}
        for ops in turns:
            rank = 0.0
            for position, op in enumerate(ops):
                rank = max(rank, position / len(ops), *(ranks.get(x.owner, 0) for x in op.operands))
                ranks[op] = rank
        for op in sorted((op for ops in turns for op in ops), key=ranks.__getitem__):
            block.add_op(block.detach_op(op))

    # Indices

    def index(self, index: IndexLike) -> SSAValue:
        """Emit an index that has no lane. Terms of outer loops are added first, so they hoist."""
        index = Index.of(index)
        if self.tracks_largest_index:
            self.largest_index = max(self.largest_index, fixed(index.high), -fixed(index.low))
        number = constant_part(index.constant)
        if not index.terms and number == index.constant:
            return self.constant(number)
        key = (index.constant - number, *index.terms.items())
        if (total := self._sums.get(key)) is None:
            total = self._sums[key] = self._sum(index.terms, index.constant - number)
        return self._on_index("arith.addi", total, number) if number else total

    def new_size(self, index: Index) -> Dim:
        """A size that the kernel has computed. It may be used wherever `index` may."""
        self._own_sizes[name := f"found{len(self._own_sizes)}"] = self.index(index)
        return variable(name)

    def _sum(self, factors: Mapping[Atom, Dim], sizes: Dim) -> SSAValue:
        terms = [(self._atom(atom), factor) for atom, factor in factors.items()]
        for monomial, count in terms_of(sizes).items() if sizes else ():
            values = map(self._symbol, monomial)
            terms.append((reduce(partial(self._on_indices, "arith.muli"), values), count))
        terms.sort(key=lambda term: self.depth(term[0]))
        products = (x if n == 1 else self._on_index("arith.muli", x, n) for x, n in terms)
        return reduce(partial(self._on_indices, "arith.addi"), products)

    def _symbol(self, symbol: Symbol) -> SSAValue:
        if not symbol.function:
            return self._own_sizes.get(symbol.name) or self.variables[symbol.name]
        if symbol not in self._symbols:
            a, b, *others = symbol.arguments
            if symbol.function == "//" and not is_size(b):
                sign = larger(smaller(b, 1), -1)
                self._symbols[symbol] = self._divided(self.index(a * sign), b * sign, False)
            elif symbol.function == "//":
                self._symbols[symbol] = self._divided(self.index(a), b, is_size(a))
            elif symbol.function == "broadcast":
                self._symbols[symbol] = reduce(self._unless_one, map(self.index, symbol.arguments))
            else:
                extreme = partial(self._on_index, f"arith.{symbol.function}si")
                self._symbols[symbol] = reduce(extreme, (b, *others), self.index(a))
        return self._symbols[symbol]

    def _unless_one(self, size: SSAValue, other: SSAValue) -> SSAValue:
        operands = [size, self.constant(1)]
        is_one = self.pure("arith.cmpi", operands, builtin.i1, predicate("arith.cmpi", "eq"))
        return self.pure("arith.select", [is_one, other, size], INDEX)

    def _atom(self, atom: Atom) -> SSAValue:
        if isinstance(atom, IndexVariable):
            return atom.value
        if isinstance(atom, Least):
            return self._on_indices("arith.minsi", self.index(atom.index), self.index(atom.limit))
        assert isinstance(atom, Quotient | Remainder | Clamp), f"{atom} has no single value"
        value = self.index(atom.index)
        if isinstance(atom, Clamp):
            if not at_least(atom.index.low, atom.low):
                value = self._on_index("arith.maxsi", value, atom.low)
            if not at_least(atom.high, atom.index.high):
                value = self._on_index("arith.minsi", value, atom.high)
            return value
        is_natural = is_size(atom.index.low)
        if isinstance(atom, Remainder) and is_natural and isinstance(atom.divisor, int):
            return self._on_index("arith.remui", value, atom.divisor)
        quotient = self._divided(value, atom.divisor, is_natural)
        if isinstance(atom, Quotient):
            return quotient
        whole = self._on_index("arith.muli", quotient, larger(atom.divisor, 1))
        return self._on_indices("arith.subi", value, whole)

    def _divided(self, value: SSAValue, divisor: Dim, is_natural: bool) -> SSAValue:
        """Divide, rounding down. It may be hoisted out of a loop that an empty axis skips."""
        divisor = larger(divisor, 1)
        if is_natural:
            return self._on_index("arith.divui", value, divisor)
        sign = self._on_index("arith.shrsi", value, 63)  # a // d is ~(~a // d)
        quotient = self._divided(self._on_indices("arith.xori", value, sign), divisor, True)
        return self._on_indices("arith.xori", quotient, sign)

    def _on_index(self, name: str, value: SSAValue, size: Dim) -> SSAValue:
        other = self.constant(size) if isinstance(size, int) else self.index(size)
        return self._on_indices(name, value, other)

    def _on_indices(self, name: str, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.pure(name, [a, b], INDEX)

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
        if isinstance(stop, int) and at_least(start.low, stop):
            return initial
        if isinstance(stop, int) and start.is_within(stop) and at_least(start.low + step, stop):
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
        if not trips.terms and isinstance(trips.constant, int) and trips.constant <= 1:
            yield from [start][: max(trips.constant, 0)]
            return
        if step > 1 and (trips - 1).is_within(step):
            yield start
            return
        bounds = [self.index(start), self.index(stop), self.constant(step)]
        with self.inside([INDEX]) as block:
            yield self._counter(block, name, start.low, stop.high - 1)
            self.emit("scf.yield")
        self.emit("scf.for", bounds, regions=[Region(block)])

    def loops(self, shape: Sequence[Dim], name: str = "i") -> Iterator[tuple[Index, ...]]:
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

    def within(self, index: Index, size: Dim) -> Iterator[bool]:
        """`either`, on whether `index` is in [0, size). A branch that cannot run is not built."""
        if index.is_within(size):
            return iter([True])
        if at_least(-1, index.high) or at_least(index.low, size):
            return iter([False])
        return self.either(self.compare_indices("ult", index, size))

    @staticmethod
    def _counter(block: Block, name: str, low: Dim, high: Dim) -> Index:
        block.args[0].name_hint = name
        counter = IndexVariable(block.args[0], low, low if at_least(low, high) else high)
        # A loop of at most one turn may have none, so its loads must still depend on it.
        return Index.of(counter) if isinstance(high, int) else Index({counter: 1})
