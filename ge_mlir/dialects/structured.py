"""Upstream's ops on tensors that xDSL lacks: named `linalg` ops, and a dynamic reshape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import ArrayAttr, DenseIntElementsAttr, IntegerType
from xdsl.dialects.linalg.abstract_ops import NamedOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Block, Dialect, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.irdl import irdl_op_definition, opt_prop_def

_ARITHMETIC: dict[str, tuple[Any, Any]] = {
    "mul": (arith.MulfOp, arith.MuliOp),
    "sum": (arith.AddfOp, arith.AddiOp),
    "max": (arith.MaximumfOp, arith.MaxSIOp),
}


class _Named(NamedOperation):
    PRINT_ATTRS_IN_FRONT: ClassVar[bool] = True

    AXES: ClassVar[Sequence[str]]
    """The loops that index each operand. In the first, a capital is a step plus a tap."""
    COMBINER: ClassVar[str] = ""
    """How a pool combines elements. Any other op sums products."""

    strides = opt_prop_def(DenseIntElementsAttr)
    dilations = opt_prop_def(DenseIntElementsAttr)

    @classmethod
    def get_hidden_region(cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Region:
        block = Block(arg_types=cls.body_arg_types((*inputs, *outputs)))
        x, weight, total = block.args
        ops: dict[str, Any] = {
            name: pair[isinstance(total.type, IntegerType)] for name, pair in _ARITHMETIC.items()
        }
        product = [] if cls.COMBINER else [ops["mul"](x, weight)]
        combined = ops[cls.COMBINER or "sum"](total, *product or [x])
        block.add_ops([*product, combined, YieldOp(combined)])
        return Region(block)

    @property
    def _loops(self) -> str:
        return "".join(dict.fromkeys(self.AXES[2] + self.AXES[1]))

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        loops = {name: AffineDimExpr(number) for number, name in enumerate(self._loops)}
        steps = [name for name in self.AXES[0] if name.isupper()]
        factors: Any = (x.get_values() if x else [1] * 3 for x in (self.strides, self.dilations))
        seen: dict[str, AffineExpr] = {
            step: loops[step] * stride + loops[step.lower()] * dilation
            for step, stride, dilation in zip(steps, *factors, strict=False)
        }
        tables: Any = loops | seen, loops, loops
        return [
            AffineMap(len(loops), 0, tuple(table[name] for name in axes))
            for axes, table in zip(self.AXES, tables, strict=True)
        ]

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        kinds = IteratorTypeAttr.reduction(), IteratorTypeAttr.parallel()
        return ArrayAttr(kinds[name in self.AXES[2]] for name in self._loops)


def _define(name: str, axes: str, combiner: str = "") -> type[Operation]:
    members: dict[str, Any] = {"name": f"linalg.{name}", "AXES": axes.split(), "COMBINER": combiner}
    members["__annotations__"] = {"AXES": ClassVar, "COMBINER": ClassVar}
    return irdl_op_definition(type(name.title().replace("_", ""), (_Named,), members))


_OPS = [_define("batch_matmul", "bmk bkn bmn")]
for _taps in ("w", "hw", "dhw"):
    _x, _form = f"n{_taps.upper()}", f"conv_{len(_taps)}d_n{_taps}c_{_taps}c"
    _OPS += [_define(f"{_form}f", f"{_x}c {_taps}cf {_x}f")] * (_taps != "hw")
    _OPS.append(_define(f"depthwise_{_form}", f"{_x}c {_taps}c {_x}c"))
    _OPS += [_define(f"pooling_n{_taps}c_{x}", f"{_x}c {_taps} {_x}c", x) for x in ("sum", "max")]


class Reshape(tensor.ReshapeOp):
    """xDSL's own compares the numbers of elements even where they are dynamic."""

    def verify_(self) -> None:
        if all(x.type.has_static_shape() for x in (self.source, self.result)):  # type: ignore[attr-defined]
            return super().verify_()
        return self.get_irdl_definition().verify(self)


ADDITIONS = Dialect("linalg", [*_OPS, Reshape])
