"""The class that every `ge` op derives from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue
from xdsl.irdl import IRDLOperation, OpDef, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ge_mlir.dialects.ge import syntax
from ge_mlir.dialects.ge.fields import INTS, Arity, Input
from ge_mlir.dialects.ge.halves import HALVES, UNROUNDED, narrowed, widened
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.migration import MIGRATIONS
from ge_mlir.dialects.ge.origin import onnx_opset
from ge_mlir.dialects.ge.prototype import SEGMENTS, Prototype
from ge_mlir.dialects.ge.types import UNTYPED, spec_of_type, type_of_spec
from ge_mlir.support.errors import GeError, counted, require, suggestion
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import Shape, Spec
from ge_mlir.tensors.symbolic import Dim


class FusionKind(Enum):
    """How an op's result depends on its operands, which decides what it can share a kernel with."""

    VIEW = "view"
    """The same elements in the same order."""
    ELEMENTWISE = "element-wise"
    """Each element from the one at the same position."""
    BROADCAST = "broadcast"
    """The same, with operands repeated along some axes."""
    INJECTIVE = "injective"
    """Each element is a copy of one element of an operand."""
    REDUCTION = "reduction"
    """Each element from a row or a window of one operand."""
    CONTRACTION = "contraction"
    """Sums of products: convolutions and matrix products."""
    OPAQUE = "opaque"
    """Anything else; it is never fused."""


_CLASSES: dict[str, type[GeOp]] = {}


class GeOp(IRDLOperation):
    """An op of the `ge` dialect.

    A subclass with a `name` declares its ports and attributes (see `fields`), its `kind`, one
    shape rule (`infer`) and one NumPy reference (`evaluate`). The builder, verifier, syntax, IRDL
    definition, folding and reference page all derive from those.
    """

    prototype: ClassVar[Prototype]
    kind: ClassVar[FusionKind] = FusionKind.OPAQUE
    extension: ClassVar[bool] = False
    """Whether the op is ours: GE lacks it, or has one that may differ."""
    reads_rounded: ClassVar[bool] = False
    """Whether it reads and gives 16-bit floats as they are stored, ending a chain (`halves`)."""
    mixes_elements: ClassVar[bool] = False
    """Whether it computes, although it fuses as an op that only moves elements does."""

    traits = traits_def(Pure())

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.prototype = Prototype.of_class(cls)
        if "name" in vars(cls):
            _CLASSES.setdefault(cls.name, cls)

    # What a subclass defines. Both take one argument per input port: None for an absent
    # operand, and a tuple for a variadic one.

    def infer(self, *args: Any, **kwargs: Any) -> Spec | Sequence[Spec]:
        """Compute the results' specs. Raises a `GeError` for operands that the op cannot take."""
        raise NotImplementedError

    def evaluate(self, *args: Any, **kwargs: Any) -> Array | Sequence[Array]:
        """Compute the results with NumPy, for operands that `infer` accepts. `run` casts them."""
        raise GeError("has no NumPy reference")

    def definition(self) -> Block | None:
        """For an op that is defined by others, a new block that computes it from its operands."""
        return None

    @property
    def is_pure(self) -> bool:
        """Whether the same operands always give the same results, and nothing else happens."""
        inner = (op for region in self.regions for block in region.blocks for op in block.ops)
        return all(op.is_pure if isinstance(op, GeOp) else op.has_trait(Pure) for op in inner)

    # Building

    def __init__(self, *operands: Any, num_results: int | None = None, **attributes: Any) -> None:
        """Build the op from one argument per input port and then per region; infer its types."""
        self._assemble(operands, attributes, ())
        try:
            specs = self.infer_results([spec_of(operand) for operand in self.operands])
        except GeError as error:
            raise error_at(self, error.message) from None
        if num_results is None and self.prototype.outputs[-1].arity is not Arity.MANY:
            num_results = self.prototype.required_outputs
        self._add_results([type_of_spec(spec) for spec in specs[:num_results]])

    @classmethod
    def untyped(cls, *operands: Any, num_results: int | None = None, **attributes: Any) -> Self:
        """Build the op without looking at any type. `--infer-shapes` types its results later."""
        count = cls.prototype.required_outputs if num_results is None else num_results
        return cls.typed([UNTYPED] * count, *operands, **attributes)

    @classmethod
    def typed(cls, result_types: Sequence[Attribute], *operands: Any, **attributes: Any) -> Self:
        """Build the op with the given result types, unchecked."""
        op = cls.__new__(cls)
        op._assemble(operands, attributes, result_types)
        return op

    def _assemble(
        self, arguments: Sequence[Any], attributes: dict[str, Any], types: Sequence[Attribute]
    ) -> None:
        regions = [argument for argument in arguments if isinstance(argument, Region)]
        given = [argument for argument in arguments if not isinstance(argument, Region)]
        if self.name in MIGRATIONS:
            self._migrate(len(given), attributes)
        prototype = self.prototype
        if len(given) > len(prototype.inputs):
            raise TypeError(f"{self.name} has {counted(len(prototype.inputs), 'input port')}")
        given += [None] * (len(prototype.inputs) - len(given))
        ports = [_port_values(*pair) for pair in zip(prototype.inputs, given, strict=True)]
        Operation.__init__(
            self,
            operands=[value for port in ports for value in port],
            result_types=types,
            regions=regions,
        )
        sizes = tuple(map(len, ports))
        if not prototype.is_fixed and sizes != prototype.segments(sum(sizes)):
            self.properties[SEGMENTS] = DenseArrayBase.from_list(i32, sizes)
        for name, value in (prototype.stated | attributes).items():
            if name not in prototype.attrs:
                raise TypeError(f"{self.name} has no attribute '{name}'")
            prototype.attrs[name].__set__(self, value)

    def _migrate(self, operands: int, attributes: dict[str, Any]) -> None:
        if name := MIGRATIONS[self.name](operands, attributes):
            self.__class__ = _CLASSES[name]

    def bring_up_to_date(self, *, is_current: bool = False) -> None:
        """Finish reading a parsed op. Unless the text `is_current`, it may be of version 1."""
        entries = self.properties | self.attributes
        if not is_current:
            self._migrate(len(self.operands), entries)
        fields = self.prototype.attrs
        for stored in (self.properties, self.attributes):
            for name in [name for name in stored if name in fields or name not in entries]:
                del stored[name]
        for name, value in (entries | {k: entries.get(k) for k in self.prototype.stated}).items():
            if name in fields:
                fields[name].__set__(self, value)

    def _add_results(self, types: Sequence[Attribute]) -> None:
        results = (OpResult(type_, self, index) for index, type_ in enumerate(types))
        self.results = type(self.results)(results)

    def __post_init__(self) -> None:
        """Skip IRDL's filling in of defaults, which stay implicit here."""

    def with_operands(self, *operands: Any, **attributes: Any) -> Self:
        """A new op like this one, on other operands and with some attributes changed."""
        kept = {name: value for name, value in self.properties.items() if name != SEGMENTS}
        op = type(self)(*operands, num_results=len(self.results), **kept | attributes)
        op.attributes.update(self.attributes)
        op.location = self.location
        return op

    # Ports

    def by_port(self, items: Sequence[Any]) -> list[Any]:
        """Arrange one item per operand as one per port."""
        prototype = self.prototype
        if prototype.is_fixed and len(items) == len(prototype.inputs):
            return list(items)
        ports: list[Any] = []
        start = 0
        for port, size in zip(prototype.inputs, self._segments(), strict=True):
            if port.arity is Arity.MANY:
                ports.append(tuple(items[start : start + size]))
            else:
                ports.append(items[start] if size else None)
            start += size
        return ports

    def port_specs(self) -> list[Any]:
        """What is known of the operands, as `infer` takes it."""
        return self.by_port([spec_of(operand) for operand in self.operands])

    def operand_ports(self) -> Iterator[Input[Any]]:
        """The port of each operand."""
        for port, size in zip(self.prototype.inputs, self._segments(), strict=True):
            yield from [port] * size

    def _segments(self) -> Sequence[int]:
        stored = self.properties.get(SEGMENTS)
        if stored is None:
            return self.prototype.segments(len(self.operands))
        sizes = INTS.decode(stored) or ()
        self.prototype.check_segments(sizes, len(self.operands))
        return sizes

    # Inferring, verifying and running

    def infer_results(self, operands: Sequence[Spec]) -> list[Spec]:
        """Check the operands' element types and apply the shape rule."""
        for port, spec in zip(self.operand_ports(), operands, strict=True):
            if spec.dtype not in port.dtypes.members:
                expected = port.dtypes.description
                raise GeError(f"expected '{port.name}' to hold {expected}, found {spec}")
        specs = self.infer(*self.by_port(operands))
        return [specs] if isinstance(specs, Spec) else list(specs)

    def check(self) -> None:
        """Raise a `GeError`, without a location, unless the op is valid."""
        self.check_structure()
        inferred = self.infer_results([spec_of(operand) for operand in self.operands])
        if any(port.arity is Arity.MANY for port in self.prototype.outputs):
            expected = counted(len(inferred), "result")
            require(len(inferred) == len(self.results), expected, len(self.results))
        for result, spec in zip(self.results, inferred, strict=False):
            if not spec.agrees_with(spec_of_type(result.type)):
                raise GeError(f"expected the result type {spec}, found {result.type}")

    def check_structure(self) -> None:
        """The part of `check` that needs no types."""
        prototype = self.prototype
        self._segments()
        prototype.check_results(len(self.results))
        prototype.check_regions(len(self.regions))
        for region in self.regions:
            require(len(region.blocks) == 1, "a region of 1 block", len(region.blocks))
        for field in prototype.attrs.values():
            field.read(self)
        for name in self.properties.keys() - prototype.attrs.keys() - {SEGMENTS}:
            raise GeError(f"has no attribute '{name}'{suggestion(name, prototype.attrs)}")

    def verify_(self) -> None:
        try:
            self.check()
        except GeError as error:
            raise VerifyException(f"'{self.name}' op {error.message}") from None
        for trait in self.traits:
            trait.verify(self)

    def run(self, operands: Sequence[Array]) -> list[Array]:
        """Evaluate the op, checking what its types left open."""
        try:
            specs = self.infer_results([Spec.of_array(array) for array in operands])
            types = {array.dtype for array in operands}
            if not only_moves(self) or any(hasattr(array, "unrounded") for array in operands):
                operands = [widened(array, is_exact=self.reads_rounded) for array in operands]
            with np.errstate(all="ignore"):
                computed = self.evaluate(*self.by_port(operands))
                arrays = computed if isinstance(computed, list | tuple) else [computed]
                return [
                    narrowed(
                        np.asarray(array),
                        spec.dtype,
                        is_exact=spec.dtype.numpy not in types or not stays_unrounded(result, spec),
                    )
                    for array, spec, result in zip(arrays, specs, self.results, strict=False)
                ]
        except GeError as error:
            raise error_at(self, error.message) from None
        except MemoryError as error:
            raise error_at(self, f"ran out of memory: {error}") from None

    def known_values(self) -> tuple[Dim, ...] | None:
        """The elements of the op's result, if they are few integers that no operand affects."""
        return None

    # xDSL's hooks

    @classmethod
    @cache
    def get_irdl_definition(cls) -> OpDef:
        return cls.prototype.irdl(cls.name, cls.traits)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = syntax.parse_op(cls, parser, {SEGMENTS, *cls.prototype.attrs})
        # Our own parser waits for the module's version.
        if op.name in MIGRATIONS and not hasattr(parser, "migrated"):
            op.bring_up_to_date()
        return op

    def print(self, printer: Printer) -> None:
        syntax.print_op(self, printer)


def only_moves(op: Operation) -> bool:
    """Whether each element of the op's results is a copy of one that it is given."""
    kinds = FusionKind.VIEW, FusionKind.INJECTIVE
    return isinstance(op, GeOp) and op.kind in kinds and not op.mixes_elements


def stays_unrounded(result: OpResult, spec: Spec) -> bool:
    """Whether `result` is of a 16-bit type, and its readers go on from its unrounded value."""
    if spec.dtype not in HALVES or getattr(result.op, "reads_rounded", False):
        return False
    return UNROUNDED in result.op.attributes or onnx_opset(result.op) is not None


def spec_of(value: SSAValue) -> Spec:
    """What the type of `value` says, and its elements if it is a small integer constant."""
    spec, owner = spec_of_type(value.type), value.owner
    values = owner.known_values() if isinstance(owner, GeOp) else None
    return spec if values is None else Spec(spec.dtype, spec.shape, values)


def shape_of(value: SSAValue) -> tuple[int, ...]:
    """The shape of a value whose type is static."""
    return spec_of_type(value.type).static_shape


def dims_of(value: SSAValue) -> Shape:
    """The shape of a value whose type gives each dimension as a number or a formula."""
    spec = spec_of_type(value.type)
    if spec.shape is None or not spec.is_sized:
        raise GeError(f"expected a shape that is static or has formulas, found {spec}")
    return spec.shape


def set_type(value: SSAValue, type: Attribute) -> None:
    """Change a value's type in place; `Rewriter` would replace the value at each of its uses."""
    value._type = type


def _port_values(port: Input[Any], given: Any) -> list[SSAValue]:
    if given is None:
        if port.arity is Arity.ONE:
            raise TypeError(f"the operand '{port.name}' is missing")
        return []
    return [SSAValue.get(item) for item in (given if port.arity is Arity.MANY else [given])]
