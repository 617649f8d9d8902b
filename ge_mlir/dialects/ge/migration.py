"""Reading an op that is spelt as in version 1 of the format, in text or in a call of its class.

Version 1 gave some of GE's ops ONNX's definitions. Text need not carry a version, so the two
spellings differ in their operands or attributes: where only a default has changed, the attribute
is `stated`, which means that it is always written.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from xdsl.ir import Attribute

from ge_mlir.dialects.ge.fields import BOOL, INTS, AttrKind
from ge_mlir.support.errors import require

Attrs: TypeAlias = dict[str, Any]
"""By name, as Python values or as they are stored."""

Migration: TypeAlias = Callable[[int, Attrs], str | None]
"""Edits the attributes of an op with so many operands, and may give the op another name."""


def _taken(attrs: Attrs, name: str, kind: AttrKind[Any], default: Any) -> Any:
    given = attrs.pop(name, default)
    value = kind.decode(given) if isinstance(given, Attribute) else given
    require(value is not None, f"'{name}' to be {kind.description}", given)
    return value


def _default(name: str, value: Any) -> Migration:
    def migrate(_: int, attrs: Attrs) -> None:
        attrs.setdefault(name, value)

    return migrate


def _renamed(name: str, operands: int) -> Migration:
    return lambda count, _: name if count == operands else None


def _celu(_: int, attrs: Attrs) -> None:
    if "alpha" in attrs and "alpha1" not in attrs:
        attrs["alpha1"] = attrs["alpha2"] = attrs.pop("alpha")


def _non_zero(_: int, attrs: Attrs) -> None:
    if "dtype" not in attrs:
        attrs.setdefault("transpose", True)


def _average_pool(attrs: Attrs, axes: int) -> None:
    attrs["count_include_pad"] = not _taken(attrs, "exclusive", BOOL, True)
    attrs.setdefault("pads", (0, 0) * axes)


def _average_pool_1d(_: int, attrs: Attrs) -> None:
    given = attrs.get("ksize")
    is_list = (
        INTS.decode(given) if isinstance(given, Attribute) else isinstance(given, tuple | list)
    )
    if is_list:
        _average_pool(attrs, 1)
        for name in attrs.keys() & {"ksize", "strides"}:
            entries = _taken(attrs, name, INTS, None)
            fits = len(entries) == 3 and sorted(entries)[:2] == [1, 1]
            require(fits, f"one size in '{name}'", list(entries))
            attrs[name] = max(entries)


def _average_pool_3d(_: int, attrs: Attrs) -> None:
    if "count_include_pad" not in attrs:
        _average_pool(attrs, 3)
        attrs.setdefault("data_format", "NCDHW")


def _max_pool_3d(_: int, attrs: Attrs) -> None:
    if "ksize" in attrs and "padding" not in attrs:
        attrs["padding"] = attrs.pop("padding_mode", "CALCULATED")
        attrs["dilation"] = attrs.pop("dilations", None)
        attrs["ceil_mode"] = int(_taken(attrs, "ceil_mode", BOOL, False))
        attrs.setdefault("data_format", "NCDHW")


MIGRATIONS: dict[str, Migration] = {
    "ge.AvgPool1D": _average_pool_1d,
    "ge.AvgPool3D": _average_pool_3d,
    "ge.Celu": _celu,
    "ge.DepthToSpace": _default("data_format", "NCHW"),
    "ge.MaxPool3D": _max_pool_3d,
    "ge.NonZero": _non_zero,
    "ge.OneHot": _renamed("ge.OnnxOneHot", operands=3),
    "ge.PRelu": _default("per_channel", False),
    "ge.RandomUniform": _renamed("ge.OnnxRandomUniform", operands=0),
    "ge.ReduceLogSumExp": _default("noop_with_empty_axes", True),
    "ge.ReduceMeanD": _default("noop_with_empty_axes", True),
    "ge.SpaceToDepth": _default("data_format", "NCHW"),
}
