"""The kernel rule for an op of another dialect that has an element formula."""

from __future__ import annotations

from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.elements import FORMULAS
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.foreign import users_code
from ge_mlir.support.errors import GeError


@FORMULAS.add(ge.ForeignMap)
def _by_formula(op: ge.ForeignMap, *elements: Val) -> Val:
    from ge_mlir.backends.fused.scalars import Scalar, as_value  # workers start without NumPy

    if (formula := op.meaning.formula) is None:
        raise GeError(f"'{op.op}' has no element formula")
    with users_code(f"the element formula of '{op.op}'"):
        y = formula(op.original(), *map(Scalar, elements))
        return as_value(y, elements[0].builder, ge.spec_of(op.y).dtype.numpy)
