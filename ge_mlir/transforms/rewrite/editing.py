"""Edits of the graph that stay linear however wide its ops are.

xDSL copies all of an op's operands to change one, which is quadratic for a wide concat.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator, Pure, SymbolOpInterface

from ge_mlir.dialects.ge import Const, FusionGroup, GeOp, Yield
from ge_mlir.dialects.ge.location import NAME, node_name, set_node_name


def replace_uses(replacements: Mapping[SSAValue, SSAValue]) -> list[Operation]:
    """Replace all uses of each key by its value, and return the ops that changed."""
    changes: dict[Operation, dict[int, SSAValue]] = {}
    for old, new in replacements.items():
        for use in old.uses:
            changes.setdefault(use.operation, {})[use.index] = new
    for reader, changed in changes.items():
        if len(changed) == 1:
            index, new = changed.popitem()
            reader.operands[index] = new
        else:
            reader.operands = [changed.get(index, x) for index, x in enumerate(reader.operands)]
    return list(changes)


def replace_and_erase(replacements: Mapping[SSAValue, SSAValue]) -> int:
    """Apply `replace_uses`, erase the ops that defined the keys, and return how many they were."""
    replace_uses(replacements)
    ops = dict.fromkeys(value.op for value in replacements if isinstance(value, OpResult))
    for op in ops:
        erase(op)
    return len(ops)


def swap_results(a: OpResult, b: OpResult) -> None:
    """Swap the ops that define `a` and `b`. Each value keeps its readers, name and type."""
    a.op, a.index, b.op, b.index = b.op, b.index, a.op, a.index
    for value in (a, b):
        results = list(value.op.results)
        results[value.index] = value
        value.op.results = type(value.op.results)(results)


def inherit(new_ops: Sequence[Operation], old: Operation) -> None:
    """Give the location and name of `old` to those new ops that have none.

    The last takes the name itself, and the others take it with a number.
    """
    name = node_name(old)
    unnamed = [op for op in new_ops if node_name(op) is None and not isinstance(op, Const)]
    for op in new_ops:
        if isinstance(op.location, UnknownLoc):
            op.location = old.location
    for index, op in enumerate(unnamed if name else ()):
        set_node_name(op, name if op is new_ops[-1] else f"{name}_{index}")


def takes_any_type(reader: Operation) -> bool:
    """Whether `reader` stays valid when the type of an operand says more or less of its shape."""
    op = reader.parent_op() if isinstance(reader, Yield) else reader
    return isinstance(op, GeOp) and not isinstance(op, FusionGroup)


def is_removable(op: Operation) -> bool:
    """Whether `op` has no effect but its results."""
    if isinstance(op, GeOp):
        return op.is_pure
    if not op.has_trait(Pure, value_if_unregistered=False) or op.has_trait(IsTerminator):
        return False
    return not op.has_trait(SymbolOpInterface)


def forget_discarded_readers(block: Block) -> None:
    """Drop the uses of the block's values by ops that were built and never inserted."""
    ops = set(block.walk())
    values = (*block.args, *(result for op in ops for result in op.results))
    for reader in {use.operation for value in values for use in value.uses} - ops:
        reader.operands = []


def erase_dead(block: Block) -> int:
    """Erase the ops that nothing needs, in nested regions too, and count them."""
    erased = 0
    for op in reversed(list(block.ops)):
        if is_dead(op):
            erase(op)
            erased += 1
        else:
            erased += sum(erase_dead(inner) for region in op.regions for inner in region.blocks)
    return erased


def is_dead(op: Operation) -> bool:
    return not any(result.first_use for result in op.results) and is_removable(op)


def only_reader(value: SSAValue) -> Operation | None:
    """The op that reads `value`, if there is just one, however many times it does."""
    readers = (use.operation for use in value.uses)
    first = next(readers, None)
    return first if all(reader is first for reader in readers) else None


def escaping_results(ops: Iterable[Operation], inside: Container[Operation]) -> list[OpResult]:
    """The results of `ops` that are read by an op which is not `inside`."""
    return [y for op in ops for y in op.results if any(u.operation not in inside for u in y.uses)]


def erase(op: Operation) -> None:
    op.detach()
    op.erase()


def erase_unused(candidates: Iterable[Operation | Block]) -> None:
    """Erase those of the ops that are dead, and whatever only they were reading."""
    pending = list(candidates)
    while pending:
        op = pending.pop()
        if isinstance(op, Operation) and op.parent is not None and is_dead(op):
            pending += [operand.owner for operand in op.operands]
            erase(op)


def clone_module(module: ModuleOp) -> ModuleOp:
    """Clone a module. It shares the weights, and keeps SSA names, which may name inputs."""
    copies: dict[SSAValue, SSAValue] = {}
    clone = module.clone(copies, clone_name_hints=False)
    for original, copy in copies.items():
        copy._name = original.name_hint
    return clone


def copied_body(
    block: Block, arguments: Sequence[SSAValue]
) -> tuple[list[Operation], list[SSAValue]]:
    """Clone the block's ops onto `arguments`; return the clones and the values they yield."""
    copies: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
    *ops, terminator = block.ops
    return [op.clone(copies) for op in ops], [copies[value] for value in terminator.operands]


def attributes_of(op: Operation) -> dict[str, Attribute]:
    """The op's attributes and properties, without its name and those at their defaults."""
    entries = op.attributes | op.properties
    fields = op.prototype.attrs if isinstance(op, GeOp) else {}
    return {
        name: value
        for name, value in sorted(entries.items())
        if name != NAME and not (name in fields and fields[name].is_default(value))
    }
