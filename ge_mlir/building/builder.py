"""Adding ops to a function: their types, their locations, and the regions that they are in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from math import prod
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.location import file_location
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.support.errors import Diagnostic, GeError, Location
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import MAX_TRACKED_VALUES, Spec


@dataclass
class RegionScope:
    """The regions of one op. They read only their arguments, so outer values are passed in."""

    blocks: list[Block]
    captured: dict[SSAValue, int] = field(default_factory=dict)
    """The number of the argument that stands for each outer value."""


class OpBuilder:
    def __init__(self) -> None:
        self.root = Block()
        self.place = Location()
        """The line of Python that is being imported."""
        self.warnings: dict[Diagnostic, None] = {}
        self.parameters: set[SSAValue] = set()
        self.input_names: dict[SSAValue, str] = {}
        self._scopes = [(RegionScope([self.root]), self.root)]
        self._specs: dict[SSAValue, Spec] = {}
        self._outer: set[SSAValue] = set()
        self._constants: dict[tuple[Any, ...], SSAValue] = {}
        self._locations: dict[Location, Any] = {}

    @property
    def block(self) -> Block:
        return self._scopes[-1][1]

    @contextmanager
    def inside(self, frame: RegionScope, block: Block) -> Iterator[None]:
        self._scopes.append((frame, block))
        try:
            yield
        finally:
            self._scopes.pop()

    def warn(self, message: str) -> None:
        self.warnings[Diagnostic("warning", message, self.place)] = None

    def spec(self, value: SSAValue) -> Spec:
        """All that is known of `value`, with symbols for the sizes that its type leaves open."""
        return self._specs[value]

    def is_visible(self, value: SSAValue) -> bool:
        home = _home(value)
        return any(block is home for _, block in self._scopes)

    def argument(self, frame: RegionScope | None, spec: Spec) -> SSAValue:
        """A new argument of the function, or of each region of `frame`; gives the last region's."""
        for block in frame.blocks if frame else [self.root]:
            value = block.insert_arg(type_of_spec(spec), len(block.args))
            self._specs[value] = spec
        return value

    def outer(self, value: SSAValue, spec: Spec) -> SSAValue:
        """Let the outermost block read a value from the one that its ops are going to join."""
        self._specs[value] = spec
        self._outer.add(value)
        return value

    def constant(self, array: Array) -> SSAValue:
        key = (self.block, array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.add_constant(ge.Const(array), self.block)
        return self._constants[key]

    def add_constant(self, constant: ge.Const, block: Block) -> SSAValue:
        self.add(constant, block)
        self._specs[constant.y] = ge.spec_of(constant.y)
        return constant.y

    def add(self, op: Operation, block: Block | None = None) -> None:
        if (place := self.place) not in self._locations:
            self._locations[place] = file_location(place.file, place.line, place.column)
        if place.file:
            op.location = self._locations[place]
        (self.block if block is None else block).add_op(op)

    def local(self, value: SSAValue) -> SSAValue:
        """`value`, as the current region can read it."""
        frame, block = self._scopes[-1]
        if _home(value) is block or (block is self.root and value in self._outer):
            return value
        if (constant := ge.constant_of(value)) and constant.is_inline:
            return self.constant(constant.array())
        if value not in frame.captured:
            frame.captured[value] = len(block.args)
            self.argument(frame, self._specs[value])
        return block.args[frame.captured[value]]

    def emit(
        self, cls: type[ge.GeOp], operands: Sequence[Any], count: int = 1, **attributes: Any
    ) -> list[SSAValue]:
        """Add an op, given a value, a list of them or None for each port; gives its results."""

        def here(port: Any) -> Any:
            if isinstance(port, list):
                return list(map(self.local, port))
            return self.local(port) if isinstance(port, SSAValue) else port

        ports = list(map(here, operands))
        op = cls.untyped(
            *ports, num_results=max(count, cls.prototype.required_outputs), **attributes
        )
        self.add(op)
        self.set_specs(op, op.infer_results([self._specs[value] for value in op.operands]))
        return self._folded(op) or list(op.results)

    def set_specs(self, op: Operation, specs: Sequence[Spec]) -> None:
        for result, spec in zip(op.results, specs, strict=False):
            set_type(result, type_of_spec(spec))
            self._specs[result] = spec

    def _folded(self, op: ge.GeOp) -> list[SSAValue] | None:
        """Fold an op on small constants, since a trace computes sizes with tensors."""
        spec = self._specs[op.results[0]]
        if (
            not op.is_pure
            or len(op.results) > 1
            or not spec.is_static
            or (spec.dtype.is_float and spec.shape)
        ):
            return None
        if spec.ints is not None:
            return [self.constant(np.array(spec.ints, spec.dtype.numpy).reshape(spec.static_shape))]
        constants = [c for c in map(ge.constant_of, op.operands) if c and c.is_inline]
        if len(constants) == len(op.operands) and prod(spec.static_shape) <= MAX_TRACKED_VALUES:
            with suppress(GeError):  # it is an error only if it ever runs
                return [self.constant(op.run([constant.array() for constant in constants])[0])]
        return None


def _home(value: SSAValue) -> Block | None:
    owner = value.owner
    return owner if isinstance(owner, Block) else owner.parent
