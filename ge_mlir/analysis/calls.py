"""Queries on the call graph: the callee of a call, and the functions that an op reaches."""

from __future__ import annotations

from weakref import WeakKeyDictionary, WeakValueDictionary

from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region
from xdsl.traits import SymbolTable

from ge_mlir.dialects.ge.location import error_at, location_of
from ge_mlir.support.errors import GeError
from ge_mlir.support.inlined_size import InlinedSizes
from ge_mlir.support.post_order import post_order

_tables: WeakKeyDictionary[Block, WeakValueDictionary[str, FuncOp]] = WeakKeyDictionary()
"""The functions of each module by name, as last seen. xDSL searches the module for every call."""


def function_called(op: CallOp) -> FuncOp | None:
    """The function that the call names, with or without a body."""
    table = op.parent_op()
    while table is not None and not table.has_trait(SymbolTable, value_if_unregistered=False):
        table = table.parent_op()
    if table is None:
        return None
    block, name = table.regions[0].block, op.callee.root_reference.data
    found = _tables[block].get(name) if block in _tables else None
    if found is None or found.parent is not block or found.sym_name.data != name:
        functions = (each for each in reversed(block.ops) if isinstance(each, FuncOp))
        _tables[block] = WeakValueDictionary({each.sym_name.data: each for each in functions})
        found = _tables[block].get(name)
    return found


def is_sound_call(op: Operation) -> bool:
    """Whether `op` is a call whose operand and result types match those of its callee."""
    if not isinstance(op, CallOp) or (callee := function_called(op)) is None:
        return False
    type = callee.function_type
    return (type.inputs.data, type.outputs.data) == (op.operand_types, op.result_types)


def callee_of(op: Operation) -> FuncOp | None:
    """The function that `op` calls, if it is a call and the function has a body of one block."""
    callee = function_called(op) if isinstance(op, CallOp) else None
    return callee if callee is not None and len(callee.body.blocks) == 1 else None


def require_callee(op: CallOp) -> FuncOp:
    if (callee := callee_of(op)) is None:
        raise error_at(op, f"expected {op.callee} to have a body of one block")
    return callee


def callees(root: Operation) -> list[FuncOp]:
    """The functions that ops under `root` call directly."""
    calls = (op for op in root.walk() if isinstance(op, CallOp))
    return [each for each in dict.fromkeys(map(function_called, calls)) if each is not None]


def check_expansion(root: Operation) -> None:
    """Raise if inlining the calls of a function in `root` would make too many ops."""
    if not any(isinstance(op, CallOp) for op in root.walk()):
        return
    functions = [op for op in (root.parent_op() or root).walk() if isinstance(op, FuncOp)]
    sizes = InlinedSizes({each.sym_name.data: _called_names(each.body) for each in functions})
    for function in (op for op in root.walk() if isinstance(op, FuncOp)):
        if calls := [op for op in function.walk() if isinstance(op, CallOp)]:
            try:
                sizes.check(call.callee.string_value() for call in calls)
            except GeError as error:
                raise GeError(error.message, location_of(calls[0])) from None


def callees_first(root: Operation) -> list[FuncOp]:
    """The functions that `root` calls at any depth, each after those that it calls itself."""
    return list(post_order(callees(root), callees))


def _called_names(body: Region) -> list[str]:
    """The callee's name for each op in `body` but the return; "" for an op that is no call."""
    ops = (op for op in body.walk() if not isinstance(op, ReturnOp))
    return [op.callee.string_value() if isinstance(op, CallOp) else "" for op in ops]
