"""Putting proxies in the place of other dialects' ops, and those ops back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.dialects.ge.foreign import MEANINGS, Proxy, proxy_for
from ge_mlir.transforms.rewrite.editing import erase, swap_results
from ge_mlir.transforms.rewrite.passes import GePass


def _exchange(old: Operation, new: Operation) -> Operation:
    Rewriter.insert_op(new, InsertPoint.before(old))
    for pair in zip(list(old.results), list(new.results), strict=True):
        swap_results(*pair)
    erase(old)
    return new


def adopt(root: Operation) -> list[Operation]:
    known = [op for op in root.walk() if op.name in MEANINGS] if MEANINGS else []
    return [_exchange(op, new) for op in known if (new := proxy_for(op, is_reader=True))]


def release(ops: Iterator[Operation] | list[Operation]) -> None:
    for op in [op for op in ops if isinstance(op, Proxy) and op.parent]:
        _exchange(op, op.original(op.operands))


@contextmanager
def adopted(root: Operation) -> Iterator[None]:
    made = adopt(root)
    try:
        yield
    finally:
        release(made)


@dataclass(frozen=True)
class AdoptForeignOps(GePass):
    """Replace each op of another dialect that has been given a meaning by a proxy of ours."""

    name = "adopt-foreign-ops"

    def run(self, module: ModuleOp) -> bool:
        return bool(adopt(module))
