"""What ops with regions share. Like GE's subgraphs, a region sees only its own arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import IsTerminator, Pure

from ge_mlir.dialects.ge.base import spec_of
from ge_mlir.dialects.ge.foreign import as_ours
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.propagation import ShapePropagation
from ge_mlir.dialects.ge.sizes import note_sizes
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.shapes import Spec


@irdl_op_definition
class Yield(AbstractYieldOperation[Attribute]):
    """Ends a region, and gives its results."""

    name = "ge.yield"

    traits = traits_def(IsTerminator(), Pure())


def yielded(region: Region) -> Sequence[SSAValue]:
    last = region.block.last_op
    if not isinstance(last, Yield):
        raise GeError(f"expected a region that ends in ge.yield, found {last and last.name}")
    return last.operands


def check_types(expected: Sequence[Attribute], found: Sequence[SSAValue], what: str) -> None:
    def text(types: Sequence[Attribute]) -> str:
        return f"({', '.join(map(str, types))})"

    types = [value.type for value in found]
    if list(expected) != types:
        raise GeError(f"expected {what} of the types {text(expected)}, found {text(types)}")


def check_specs(expected: Sequence[Spec], found: Sequence[Spec], what: str) -> None:
    """Like `check_types`, but a size that only one side knows is no fault."""
    fits = len(expected) == len(found) and all(map(Spec.agrees_with, expected, found))
    if not fits:
        texts = [f"({', '.join(map(str, specs))})" for specs in (expected, found)]
        raise GeError(f"expected {what} of the types {texts[0]}, found {texts[1]}")


def infer_region(region: Region, arguments: Sequence[Spec]) -> list[Spec]:
    """Infer what the region yields for these arguments, perhaps more exactly than its types."""
    block = region.block
    check_specs(arguments, [spec_of(argument) for argument in block.args], "region arguments")
    pairs = zip(block.args, arguments, strict=True)
    # Not strict: a region that does not suit these arguments may never run.
    specs = ShapePropagation({x: spec.refined_by(spec_of(x)) for x, spec in pairs})
    specs.propagate(block.ops)
    return [specs[value] for value in yielded(region)]


class Watcher:
    """While it is active, it is told of each block that is evaluated, and runs the ops."""

    def enter(self, block: Block) -> None:
        raise NotImplementedError

    def run(self, op: Operation, operands: Sequence[Array]) -> Sequence[Array]:
        raise NotImplementedError

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _watcher.set(self)
        try:
            yield
        finally:
            _watcher.reset(token)


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def run_op(op: Operation, operands: Sequence[Array]) -> Sequence[Array]:
    if watcher := _watcher.get():
        return watcher.run(op, operands)
    if (ours := as_ours(op)) is None:
        raise error_at(op, "has no NumPy reference")
    return ours.run(operands)


def run_block(
    block: Block,
    arguments: Sequence[Array],
    run: Callable[[Operation, Sequence[Array]], Sequence[Array]] = run_op,
) -> list[Array]:
    """Evaluate a block, and return what it yields. Each array is freed after its last use."""
    if watcher := _watcher.get():
        watcher.enter(block)
    *ops, terminator = block.ops
    last_reader = {value: op for op in (*ops, terminator) for value in op.operands}
    arrays: dict[SSAValue, Array] = dict(zip(block.args, arguments, strict=True))
    note_sizes(block.args, arguments)

    def operands_of(op: Operation) -> list[Array]:
        for value in op.operands:
            if value not in arrays and isinstance(source := value.owner, Operation):
                arrays.update(zip(source.results, run(source, ()), strict=True))
        return [arrays[value] for value in op.operands]

    for op in ops:
        if op.operands or not op.results:
            arrays.update(zip(op.results, run(op, operands_of(op)), strict=True))
        for value in (*op.operands, *op.results):
            if last_reader.get(value, op) is op:
                arrays.pop(value, None)
    return operands_of(terminator)
