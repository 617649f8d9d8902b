"""Which ops, attributes and values GE has."""

from __future__ import annotations

from xdsl.ir import Operation

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import is_modelled

_BY_DESCRIPTOR = ("data_format", "filter_format")
_UNKNOWN_VALUES = {
    (ge.Pool, "padding_mode"): "SAME_LOWER",
    (ge.Pool, "padding"): "SAME_LOWER",
    (ge.PadV3, "mode"): "wrap",
    (ge.Resize, "coordinate_transformation_mode"): "half_pixel_symmetric",
}


def is_known_to_ge(op: ge.GeOp, name: str) -> bool:
    """Whether GE reads this attribute of the op. It reads two that no prototype lists."""
    return (
        not op.prototype.attrs[name].extension
        or (name == "auto_pad" and isinstance(op, ge.Conv2D))
        or (name == "allowzero" and isinstance(op, ge.Reshape))
    )


def what_ge_lacks(op: Operation) -> str | None:
    """Why GE would not compute what a modelled op does; None if it would."""
    if not isinstance(op, ge.GeOp) or isinstance(op, ge.ForeignNode):
        return None
    type = op.name.removeprefix("ge.")
    if op.extension:
        return f"GE has no op {type}"
    if isinstance(op, ge.PRelu):
        return None if _is_per_channel(op) else "GE's PRelu takes one weight, or one per channel"
    for name in op.properties.keys() & op.prototype.attrs.keys():
        field = op.prototype.attrs[name]
        for (cls, known), value in _UNKNOWN_VALUES.items():
            if known == name and isinstance(op, cls) and field.read(op) == value:
                return f"GE's {type} has no {name} '{value}'"
    for name, field in op.prototype.attrs.items():
        is_default = name not in op.properties or field.is_default(op.properties[name])
        if not (is_default or is_known_to_ge(op, name) or _descriptors_say(op, name)):
            return f"GE's {type} has no attribute '{name}'"
    return None


def _descriptors_say(op: ge.GeOp, name: str) -> bool:
    if isinstance(op, ge.AvgPool1D):
        return name == "data_format" and op.data_format.endswith("W")
    return name in _BY_DESCRIPTOR


def _is_per_channel(op: ge.PRelu) -> bool:
    if not all(map(is_modelled, op.operand_types)):
        return op.per_channel
    x, weight = ge.spec_of(op.x), ge.spec_of(op.weight)
    if weight.size == 1 or (op.per_channel and weight.rank in (None, 1)):
        return True
    if x.rank is None or (shape := op.aligned_weight.shape) is None:
        return op.per_channel
    return all(size == 1 or axis == 1 for axis, size in enumerate(shape, x.rank - len(shape)))
