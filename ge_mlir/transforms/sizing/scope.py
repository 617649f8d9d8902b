"""What is known about sizes at one point of a block, and the ops that make it so."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import node_name
from ge_mlir.dialects.ge.sizes import literal_of
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.conditions import Condition, gathering
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Shape, Spec
from ge_mlir.tensors.size_text import size_name
from ge_mlir.tensors.symbolic import (
    Dim,
    Sym,
    constant_part,
    is_bound,
    is_size,
    substitute,
    variable,
)
from ge_mlir.transforms.rewrite.editing import erase
from ge_mlir.transforms.rewrite.patterns import loose_ops

_LONGEST_FORMULA = 160
"""In characters. A longer one gets a name, or formulas could double with each op."""


@dataclass
class Scope:
    """New ops go before `op`, the one being bound. A region gets a scope of its own."""

    op: Operation
    visit: Callable[[Scope, Operation], None]
    for_kernels: bool
    names: dict[str, None] = field(default_factory=dict)
    """Every variable of the function."""
    read_names: set[str] = field(default_factory=set)
    """Those that depend on the data."""
    specs: dict[SSAValue, Spec] = field(default_factory=dict)
    anchored: set[SSAValue] = field(default_factory=set)
    """The values that a product or a reduction could hand straight to their reader."""
    floors: dict[Dim, int] = field(default_factory=dict)
    equalities: dict[str, Dim] = field(default_factory=dict)
    """By the name of a symbol, something simpler that it is required to equal."""
    required: set[Condition] = field(default_factory=set)
    named: dict[Dim, Dim] = field(default_factory=dict)
    retypings: dict[tuple[SSAValue, Shape], SSAValue] = field(default_factory=dict)

    def inner(self) -> Scope:
        facts = ("floors", "equalities", "required", "named")
        return replace(self, **{name: getattr(self, name).copy() for name in facts})

    def __getitem__(self, value: SSAValue) -> Spec:
        spec = self.specs.get(value) or ge.spec_of(value)
        if not self.equalities or spec.values is None:
            return spec
        return replace(spec, values=tuple(map(self.simplified, spec.values)))

    def simplified(self, dim: Dim) -> Dim:
        return substitute(dim, self.equalities.get) if self.equalities else dim

    def refresh(self, op: Operation) -> None:
        """Let the op see its operands under the simplest formulas that are known by now."""
        for index, x in enumerate(op.operands if self.equalities else ()):
            if isinstance(x.owner, ge.Sizes) and self[x].values != x.owner.values:
                op.operands[index] = self.literal(self[x])
            elif (new := self.retyped(x, tuple(map(self.simplified, ge.dims_of(x))))) is not x:
                op.operands[index] = new

    def infer(self, op: ge.GeOp) -> list[Spec]:
        """Apply the op's shape rule, and require what that takes for granted."""
        while True:
            with gathering() as conditions:
                specs = op.infer_results([self[x] for x in op.operands])[: len(op.results)]
            if op.regions or not self.require(conditions):
                return specs
            self.refresh(op)

    # New ops

    def insert(self, *ops: Operation) -> None:
        for op in ops:
            op.location = self.op.location
        Rewriter.insert_op(ops, InsertPoint.before(self.op))

    def add(self, value: SSAValue) -> SSAValue:
        """Insert and bind the ops that compute `value`, and give what then stands for it."""
        ops, current = loose_ops([value]), self.op
        self.insert(*ops, reader := ge.Yield(value))
        try:
            for op in ops:
                self.visit(self, op)
            return reader.operands[0]
        finally:
            self.op = current
            erase(reader)

    def literal(self, spec: Spec) -> SSAValue:
        """A constant or a `ge.sizes` with the spec's values."""
        op = literal_of(spec)
        self.insert(op)
        return op.y

    def retyped(self, x: SSAValue, shape: Shape) -> SSAValue:
        """`x` under other formulas for the same sizes."""
        if shape == ge.dims_of(x):
            return x
        if (x, shape) not in self.retypings:
            self.insert(op := ge.Identity.typed([type_of_spec(self[x].with_shape(shape))], x))
            self.retypings[x, shape] = op.y
        return self.retypings[x, shape]

    # Variables

    def new_variable(self, stem: str, *, is_signed: bool = False, is_read: bool = False) -> Sym:
        name = size_name(stem, self.names, is_signed=is_signed)
        self.names[name] = None
        self.read_names.update([name] * is_read)
        return variable(name)

    def let(self, dim: Dim, *, is_dimension: bool) -> Dim:
        """A variable that stands for `dim`."""
        if isinstance(dim, int):
            return dim
        if dim not in self.named:
            self.named[dim] = self.new_variable(
                "size", is_signed=not (is_dimension or is_size(dim))
            )
            self.insert(ge.LetSize.typed([], variable=repr(self.named[dim]), value=dim))
        return self.named[dim]

    def shortened(self, dim: Dim, *, is_dimension: bool) -> Dim:
        is_long = is_bound(dim) and len(repr(dim)) > _LONGEST_FORMULA
        return self.let(dim, is_dimension=is_dimension) if is_long else dim

    def read(self, value: SSAValue, *, is_signed: bool = True) -> Shape:
        """The elements of a small tensor of integers. The unknown ones are read at run time."""
        spec = self[value]
        elements = spec.elements_of_static()
        if all(map(is_bound, elements)):
            return elements
        new = [
            None if is_bound(x) else self.new_variable("data", is_signed=is_signed, is_read=True)
            for x in elements
        ]
        wide = value if spec.dtype is DType.I64 else self.add(ge.Cast(value, dst_type=DType.I64).y)
        self.insert(ge.ReadSizes.typed([], wide, variables=[repr(x) if x else "" for x in new]))
        elements = tuple(x or old for x, old in zip(new, elements, strict=True))
        if wide is value:  # arithmetic on a narrower type may wrap around, which formulas do not
            self.specs[value] = replace(spec, values=elements)
        return elements

    # Conditions

    def require(self, conditions: Iterable[Condition]) -> bool:
        """Have the program check these conditions. Says if that made some sizes simpler."""
        before = len(self.equalities)
        for given in conditions:
            condition = given._replace(
                left=self.simplified(given.left), right=self.simplified(given.right)
            )
            if condition.is_proved or condition in self.required:
                continue
            left, relation, right, is_assumed = condition
            self.required |= {condition, condition._replace(is_assumed=not is_assumed)}
            name = node_name(self.op)
            self.insert(
                ge.RequireSizes.typed(
                    [],
                    left=left,
                    relation=relation,
                    right=right,
                    assumed=is_assumed,
                    needed_by=f"'{self.op.name}' op" + (f" '{name}'" if name else ""),
                )
            )
            if relation in ("be at least", "equal"):
                self._note_floor(left - right)
            if relation == "equal":
                self._note_floor(right - left)
                self._note_equality(left, right)
        return len(self.equalities) > before

    def _note_floor(self, slack: Dim) -> None:
        floor = -constant_part(slack)
        self.floors[slack + floor] = max(floor, self.floors.get(slack + floor, floor))

    def _note_equality(self, left: Dim, right: Dim) -> None:
        pairs = [
            (old.symbol, new)
            for old, new in ((left, right), (right, left))
            if isinstance(old, Sym) and old.symbol
            if substitute(new, {old.symbol.name: 0}.get) == new
        ]
        if pairs:
            symbol, value = max(pairs, key=lambda pair: len(pair[0].name) * bool(pair[0].function))
            self.equalities[symbol.name] = value
            self.equalities.update({k: self.simplified(v) for k, v in self.equalities.items()})
