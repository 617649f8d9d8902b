"""Typing ops that were built untyped, or whose operands or attributes have changed."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ge_mlir.dialects.ge import GeOp, spec_of
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.control import ControlFlow, LoopLike
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.opaque import Opaque, OpaqueType
from ge_mlir.dialects.ge.propagation import ShapePropagation
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled, type_of_spec
from ge_mlir.graph_view import unmodelled
from ge_mlir.graph_view.implicit import promote_integers, state_attributes
from ge_mlir.graph_view.layouts import apply_formats
from ge_mlir.graph_view.ports import proto_of, stock_classes
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.tensors.shapes import Spec


def type_arguments(block: Block, sources: Sequence[SSAValue]) -> None:
    """Give the block's arguments all that is known of these tensors, and retype all its ops."""
    known: dict[SSAValue, Spec] = {}
    for argument, source in zip(block.args, sources, strict=True):
        if isinstance(source.type, OpaqueType):
            set_type(argument, source.type)
        else:
            known[argument] = spec_of(source)
            set_type(argument, type_of_spec(known[argument]))
    Retyping(None, known).propagate(block.ops)


def output_type(op: Operation, port: int) -> Attribute:
    """The type at an output port, inferred if it is an optional result that the IR omits."""
    if port < len(op.results) and op.results[port].type != UNTYPED:
        return op.results[port].type
    if isinstance(op, GeOp) and all(map(is_modelled, op.operand_types)):
        specs = op.infer_results([spec_of(operand) for operand in op.operands])
        return type_of_spec(specs[port]) if port < len(specs) else UNTYPED
    return UNTYPED


def infer_block(block: Block, stale: Container[Operation] | None = None) -> None:
    """Type the `stale` ops of a sorted block, by default all, and whatever follows from them."""
    Retyping(stale, {}).propagate(block.ops)


class Retyping(ShapePropagation):
    """Overwrites the result types of stale ops, and of the readers of a type that changes."""

    is_strict = True
    edits_constants = True
    """Whether a constant may be converted in place, since all its readers exist."""

    def __init__(self, stale: Container[Operation] | None, known: Mapping[SSAValue, Spec]) -> None:
        super().__init__(known)
        self._stale = stale
        self._retyped: set[SSAValue] = set()

    def _is_stale(self, op: GeOp) -> bool:
        if self._stale is None or op in self._stale or not self._retyped.isdisjoint(op.operands):
            return True
        return any(result.type is UNTYPED for result in op.results)

    def enter(self, op: GeOp) -> bool:
        try:
            op.check_structure()
        except GeError as error:
            raise error_at(op, error.message) from None
        if self._is_stale(op):
            apply_formats(op)
        try:
            if not self._prepare(op):
                return False
        except GeError as error:
            raise error_at(op, error.message) from None
        if op.regions and self._is_stale(op):
            _type_regions(op, [self[value] for value in op.operands])
        return True

    def _prepare(self, op: GeOp) -> bool:
        """State what the op leaves implicit. Returns False if it has no shape rule."""
        if not isinstance(op, Opaque) and any(isinstance(t, OpaqueType) for t in op.operand_types):
            unmodelled.demote(op)
        if isinstance(op, Opaque):
            _type_new_node(op)
            return False
        if self._is_stale(op):
            for changed in promote_integers(op, edits_constants=self.edits_constants):
                self.known.pop(changed.results[0], None)
            state_attributes(op, [self[value] for value in op.operands])
        return True

    def infer(self, op: GeOp, operands: list[Spec]) -> dict[SSAValue, Spec]:
        specs = op.infer_results(operands)
        if op.prototype.outputs[-1].arity is Arity.MANY:
            require(len(specs) == len(op.results), counted(len(specs), "result"), len(op.results))
        return dict(zip(op.results, specs, strict=False))

    def record(self, op: GeOp, results: dict[SSAValue, Spec]) -> None:
        is_stale = self._is_stale(op)
        for result, spec in results.items():
            self.known[result] = spec if is_stale else spec.refined_by(spec_of(result))
            if is_stale and (type := type_of_spec(spec)) != result.type:
                set_type(result, type)
                self._retyped.add(result)


def _type_new_node(op: Opaque) -> None:
    """Check an unmodelled node that was built untyped against its prototype, and type it."""
    if UNTYPED not in op.result_types:
        return
    types: Sequence[Attribute] = [unmodelled.UNKNOWN] * len(op.results)
    if op.type not in stock_classes() and (proto := proto_of(op)) is not None:
        try:
            unmodelled.check_node(op, proto)
            types = unmodelled.result_types(op, proto)
        except GeError as error:
            raise GeError(f"does not fit the prototype of {op.type}: {error.message}") from None
    for result, type in zip(op.results, types, strict=True):
        if result.type == UNTYPED:
            set_type(result, type)


def _type_regions(op: GeOp, operands: Sequence[Spec]) -> None:
    given = op.region_arguments(operands) if isinstance(op, ControlFlow) else [list(operands)]
    is_loop = isinstance(op, LoopLike)
    for region, specs in zip(op.regions, given, strict=False):
        retyped = False
        for argument, spec in zip(region.block.args, specs, strict=False):
            declared = spec_of(argument) if is_modelled(argument.type) else None
            # What a loop declares holds for every iteration, so it is never made more exact.
            is_open = declared is None or (declared.shape is None and not is_loop)
            if is_open or not (declared and declared.agrees_with(spec)):
                set_type(argument, type_of_spec(spec))
                retyped = True
        infer_block(region.block, None if retyped else ())
