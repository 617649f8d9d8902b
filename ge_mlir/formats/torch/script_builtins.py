"""TorchScript's ops on numbers, strings, lists and dicts, most of which are done at import."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from ge_mlir.building.values import Number, Tracer, equal, greatest, least, unary
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.memory import MutableTensor
from ge_mlir.formats.torch.nests import leaves
from ge_mlir.formats.torch.table import RULES, unsupported_if
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType


def _not(x: Any) -> Any:
    return ~x.to(DType.BOOL) if isinstance(x, Tracer) else not x


def _equal(a: Any, b: Any) -> Any:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and reduce(_and, map(_equal, a, b), True)
    return equal(a, b)


def _and(a: Any, b: Any) -> Any:
    return b if a is True else a if b is True else a & b


def _is(a: Any, b: Any) -> Any:
    if isinstance(a, Tracer | bool) and isinstance(b, Tracer | bool):
        return _equal(a, b)
    if isinstance(a, MutableTensor) and isinstance(b, MutableTensor):
        may_be = a.storage is not b.storage and bool(a.storage.origins & b.storage.origins)
    else:
        may_be = isinstance(a, list | dict) and isinstance(b, list | dict) and a is not b
    unsupported_if(may_be, "on two objects that may be one")
    return a is b


def is_instance(value: Any, type: str) -> bool:
    """TorchScript's `isinstance`, with `type` written as in a schema."""
    if type.endswith("?"):
        return value is None or is_instance(value, type[:-1])
    if isinstance(value, list) and type.endswith("[]"):
        unsupported_if(not value, "of an empty list")
        return is_instance(value[0], type[:-2])
    if isinstance(value, list | tuple | dict):
        unsupported_if(
            not isinstance(value, list) and not type.isalpha(), "of a tuple, a dict or an object"
        )
        return False
    if isinstance(value, Tracer):
        return type == (
            "float" if value.dtype.is_float else "int" if value.dtype.is_integer else "bool"
        )
    return type == value.__class__.__name__ or (type == "Scalar" and isinstance(value, Number))


def _cast(python: Callable[[Any], Any], dtype: DType) -> Callable[[Any], Any]:
    return lambda x: x.to(dtype) if isinstance(x, Tracer) else python(x)


def _whole(python: Callable[[Any], int], cls: type[ge.GeOp]) -> Callable[[Any], Any]:
    return lambda x: unary(cls, x.floated()).to(DType.I64) if isinstance(x, Tracer) else python(x)


def _math(name: str, python: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Any, *others: Any) -> Any:
        if not isinstance(x, Tracer) or others:
            return python(x, *others)
        return Tracer(x.builder, RULES[name].function(x).ssa, is_number=True)

    return apply


def _extreme(pick: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *given: reduce(pick, given[0] if len(given) == 1 else given)


def _slice(items: Any, start: int | None = None, end: int | None = None, step: int = 1) -> Any:
    return items[start:end:step]


def _range_length(start: Any, stop: Any, step: Any) -> Any:
    return greatest(-((start - stop) // step), 0)


class _Vague(str):
    """Text of which a part is not known. It will do for a message, and for nothing else."""


def _format(template: str, *values: Any) -> str:
    first, *pieces = template.split("{}")
    texts = ("?" if isinstance(value, Tracer | MutableTensor) else str(value) for value in values)
    text = first + "".join(text + piece for text, piece in zip(texts, pieces, strict=False))
    return text if all(type(x) in (str, int, bool) for x in (template, *values)) else _Vague(text)


def _join(a: Any, b: Any) -> Any:
    return _format("{}{}", a, b) if isinstance(a, str) else [*a, *b]


def check_known(name: str, inputs: Sequence[Any]) -> None:
    """Refuse a run-time key or text, which Python would compare by identity, and so wrongly."""
    if name == "prim::DictConstruct":
        keys = inputs[::2]
    elif name == "dict":
        keys = [key for pairs in inputs if isinstance(pairs, list) for key, _ in pairs]
    else:
        keys = inputs[1:2] if inputs and isinstance(inputs[0], dict | str) else ()
    is_message = name in ("format", "add", "str", "warn", "prim::ListConstruct", "append")
    has_text = any(isinstance(leaf, _Vague) for leaf in leaves(inputs))
    if not is_message and (has_text or any(isinstance(key, Tracer) for key in keys)):
        raise GeError("expected a key or a text that is known at import, found a run-time value")


def _index(items: list[Any], item: Any) -> int:
    unsupported_if(isinstance(items, str), "of a string")
    return [bool(_equal(each, item)) for each in items].index(True)


def _starts_with(text: str, prefix: str, *bounds: int) -> bool:
    unsupported_if(bounds != (0, -1), "with a start or an end")  # torch's are not Python's
    return text.startswith(prefix)


def _contains(items: Any, item: Any) -> Any:
    if isinstance(items, str | dict):
        return item in items
    return reduce(operator.or_, (_equal(item, each) for each in items), False)


def _with_defaults(sizes: list[Any], defaults: list[Any]) -> list[Any]:
    return [d if s is None else s for s, d in zip(sizes, defaults[-len(sizes) :], strict=True)]


_MATH = "sqrt exp log log1p log10 sin cos tan tanh erf isnan isinf"

ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ["add", "sub", "mul", "floordiv", "neg", "lt", "le", "gt", "ge"]
    },
    **{name: _math(name, getattr(math, name)) for name in _MATH.split()},
    "div": operator.truediv,
    "remainder": operator.mod,
    "pow": lambda a, b: (a * 1.0) ** b,
    "eq": _equal,
    "ne": lambda a, b: _not(_equal(a, b)),
    "__not__": _not,
    "__and__": _and,
    "__or__": operator.or_,
    "__xor__": operator.xor,
    "__lshift__": operator.lshift,
    "__rshift__": operator.rshift,
    "Int": _cast(int, DType.I64),
    "Float": _cast(float, DType.F64),
    "Bool": _cast(bool, DType.BOOL),
    "floor": _whole(math.floor, ge.Floor),
    "ceil": _whole(math.ceil, ge.Ceil),
    "round": _math("round", lambda x: float(round(x))),
    "prim::abs": _math("abs", abs),
    "prim::min": _extreme(least),
    "prim::max": _extreme(greatest),
    "sum": sum,
    "any": lambda items: reduce(operator.or_, items, False),
    "all": lambda items: reduce(_and, items, True),
    "__range_length": _range_length,
    "__derive_index": lambda index, start, step: start + index * step,
    "__contains__": _contains,
    "list_with_default": _with_defaults,
    "sorted": sorted,
    "str": lambda value: _format("{}", value),
    "index": _index,
    "count": lambda items, item: sum(_equal(each, item) * 1 for each in list.copy(items)),
    "lower": str.lower,
    "upper": str.upper,
    "startswith": _starts_with,
    "device": str,
    "prim::type": lambda device: device.partition(":")[0],
}
"""For calls that have no tensor among their arguments."""

ON_CONTAINERS: dict[str, Callable[..., Any]] = {
    "len": len,
    "__getitem__": operator.getitem,
    "prim::TupleIndex": operator.getitem,
    "slice": _slice,
    "add": _join,
    "mul": lambda items, count: list(items) * count,
    "list": list,
    "copy": lambda items: dict(items) if isinstance(items, dict) else list(items),
    "keys": list,
    "values": lambda table: list(table.values()),
    "items": lambda table: list(table.items()),
    "get": dict.get,
    "__contains__": _contains,
}
"""For calls on a list, a tuple, a dict or a string, which may hold tensors."""


def _changing(change: Callable[..., Any]) -> Callable[..., Any]:
    def apply(items: Any, *arguments: Any) -> Any:
        change(items, *arguments)
        return items

    return apply


CHANGING_CONTAINERS: dict[str, Callable[..., Any]] = {
    **{name: _changing(getattr(list, name)) for name in ("append", "extend", "insert", "reverse")},
    "sort": lambda items, reverse=False: items.sort(reverse=reverse),
    "add_": _changing(list.extend),
    "_set_item": _changing(operator.setitem),
    "Delete": operator.delitem,
    "update": dict.update,
    "clear": lambda items: items.clear(),
    "pop": lambda items, *key: items.pop(*key),
}

ON_ANYTHING: dict[str, Callable[..., Any]] = {
    "__is__": _is,
    "__isnot__": lambda a, b: _not(_is(a, b)),
    "format": _format,
    "prim::unchecked_cast": lambda x: x,
    "prim::unchecked_unwrap_optional": lambda x: x,
    "_unwrap_optional": lambda x: x,
    "prim::ListConstruct": lambda *items: list(items),
    "prim::DictConstruct": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "dict": lambda pairs=(): dict(pairs),
    "is_scripting": lambda: True,
    **dict.fromkeys(
        ("is_grad_enabled", "is_autocast_enabled", "is_autocast_cpu_enabled"), lambda *_: False
    ),
    **dict.fromkeys(("warn", "set_grad_enabled", "prim::AddStatValue"), lambda *_: None),
}
