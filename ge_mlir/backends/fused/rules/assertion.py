"""The kernel rule for `ge.Check`, which ends a run."""

from __future__ import annotations

from ge_mlir.backends.emit.indexing import Indices
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.elements import GENERAL, Elements
from ge_mlir.dialects import ge
from ge_mlir.runtime.abi import KernelFault


@GENERAL.add(ge.Check)
def _check(elements: Elements, op: ge.Check, indices: Indices) -> Val:
    holds = elements.read(op.condition, indices)
    elements.fail_if(~holds, KernelFault.CHECK_FAILED)
    return holds
