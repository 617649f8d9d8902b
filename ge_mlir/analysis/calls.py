"""Which functions are called."""

from __future__ import annotations

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from ge_mlir.dialects.ge.location import error_at


def callee_of(op: Operation) -> FuncOp | None:
    """The function that `op` calls, if it is a call and the function has a body of one block."""
    callee = SymbolTable.lookup_symbol(op, op.callee) if isinstance(op, CallOp) else None
    return callee if isinstance(callee, FuncOp) and len(callee.body.blocks) == 1 else None


def require_callee(op: CallOp) -> FuncOp:
    if (callee := callee_of(op)) is None:
        raise error_at(op, f"expected {op.callee} to have a body of one block")
    return callee


def callees(root: Operation) -> list[FuncOp]:
    """The functions that ops under `root` call directly."""
    calls = (op for op in root.walk() if isinstance(op, CallOp))
    found = dict.fromkeys(SymbolTable.lookup_symbol(op, op.callee) for op in calls)
    return [function for function in found if isinstance(function, FuncOp)]
