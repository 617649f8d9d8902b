"""A kernel's values as users' formulas see them: with NumPy's operators, ufuncs and type rules."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ge_mlir.backends.emit import circular, mathlib
from ge_mlir.backends.emit.builder import KernelBuilder
from ge_mlir.backends.emit.indexing import Index
from ge_mlir.backends.emit.memory import computed_as, rounded_to
from ge_mlir.backends.emit.values import Val, constant, index_value, select
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType


def _math(name: str) -> Callable[..., Val]:
    return lambda x, *others: x.apply(f"math.{name}", *others)


def _logical(combine: Callable[..., Val]) -> Callable[..., Val]:
    return lambda *xs: combine(*(x.to(DType.BOOL) for x in xs))


def _rounding(name: str) -> Callable[[Val], Val]:
    return lambda x: x.apply(f"math.{name}") if x.dtype.is_float else x


_UFUNCS: dict[str, Callable[..., Val]] = {
    "add": lambda a, b: a | b if a.dtype is DType.BOOL else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lambda x: x,
    "absolute": abs,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    "square": lambda x: x * x,
    "maximum": mathlib.maximum,
    "minimum": mathlib.minimum,
    "sqrt": _math("sqrt"),
    "copysign": _math("copysign"),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "rint": _rounding("roundeven"),
    **{name: getattr(mathlib, name) for name in ("exp", "expm1", "log", "log1p", "tanh", "erf")},
    "sin": circular.sin,
    "cos": circular.cos,
    **{name: _math(name) for name in ("tan", "sinh", "cosh")},
    **{f"arc{x}": _math(f"a{x}") for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "equal": Val.eq,
    "not_equal": Val.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "isnan": Val.is_nan,
    "isfinite": lambda x: abs(x.to(DType.F64) if not x.dtype.is_float else x) < math.inf,
    "invert": operator.invert,
    "logical_not": _logical(operator.invert),
    **{f"bitwise_{x}": getattr(operator, f"__{x}__") for x in ("and", "or", "xor")},
    **{f"logical_{x}": _logical(getattr(operator, f"__{x}__")) for x in ("and", "or", "xor")},
}


class Scalar(np.lib.mixins.NDArrayOperatorsMixin):
    """An element that is known only when the kernel runs."""

    def __init__(self, value: Val, index: Index | None = None) -> None:
        self._value, self._index = value, index
        self._scope, self._is_replaced = value.builder.scope, False

    @property
    def value(self) -> Val:
        if self._is_replaced:
            raise GeError("an element was changed in place and then read by another name")
        if not self._value.builder.is_open(self._scope):
            raise GeError("an element is used after the loop that made it; carry it with code.fold")
        return self._value

    @property
    def index(self) -> Index | None:
        """For arithmetic on counters and sizes, the same number with its range."""
        _ = self.value
        return self._index

    @staticmethod
    def of_index(builder: KernelBuilder, index: Index) -> Scalar:
        return Scalar(index_value(builder, index), index)

    @property
    def dtype(self) -> Any:
        return np.dtype(self.value.dtype.numpy)

    def astype(self, dtype: Any) -> Scalar:
        return Scalar(rounded_to(self.value, DType.from_numpy(np.dtype(dtype))))

    def __bool__(self) -> bool:
        raise GeError("an element is not known while code is built; use np.where in place of 'if'")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise GeError("an element is not known while code is built, so it cannot be an array")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Scalar:
        name, builder = ufunc.__name__, self.value.builder
        if "out" in options:
            (old,) = options.pop("out")
            return _in_place(old, getattr(ufunc, method)(*operands, **options))
        if (index := _on_indices(name, operands)) is not None:
            return Scalar.of_index(builder, index)
        if method != "__call__" or options or name not in (*_UFUNCS, "power"):
            raise GeError(f"a kernel has no np.{name} in this form")
        types = ufunc.resolve_dtypes((*map(_type_of, operands), None))[:-1]
        if len(set(types)) > 1 and not name.startswith("logical"):
            raise GeError(f"a kernel has no np.{name} of {types[0]} and {types[1]}")
        values = [as_value(x, builder, type) for x, type in zip(operands, types, strict=True)]
        return Scalar(
            _power(values[0], values[1], operands[1]) if name == "power" else _UFUNCS[name](*values)
        )

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        if function is np.clip and len(operands) == 3 and not options:
            x, low, high = operands
            x = x if low is None else np.maximum(x, low)
            return x if high is None else np.minimum(x, high)
        if function is not np.where or len(operands) != 3:
            raise GeError(f"a kernel has no np.{function.__name__} in this form")
        (condition, *choices), builder = operands, self.value.builder
        type = np.result_type(*(x.dtype if isinstance(x, Scalar) else x for x in choices))
        values = (as_value(x, builder, type) for x in choices)
        return Scalar(select(as_value(condition, builder, bool), *values))


def _in_place(old: Any, new: Scalar) -> Scalar:
    """As in `x += 1`. An array would change under its other names too, and a number would not."""
    if not isinstance(old, Scalar) or not np.can_cast(new.dtype, old.dtype, "same_kind"):
        raise GeError(f"a result of {new.dtype} cannot be put in place of {_type_of(old)}")
    new = new if new.dtype == old.dtype else new.astype(old.dtype)
    old._is_replaced = True
    return new


def as_value(x: Any, builder: KernelBuilder, type: Any) -> Val:
    """A `Scalar` or a number, as a value of this NumPy type."""
    dtype = computed_as(DType.from_numpy(np.dtype(type)))
    if isinstance(x, Scalar):
        return x.value.to(dtype)
    if np.ndim(x) or np.asarray(x).dtype.kind not in "biuf":
        raise GeError(f"expected an element or one number, found {x!r}")
    return constant(builder, np.array(x, dtype.numpy).item(), dtype)


def _type_of(x: Any) -> Any:
    """Python's numbers take the type of what they meet, which NumPy's do not."""
    if type(x) in (int, float):
        return type(x)
    return x.dtype if isinstance(x, Scalar) else np.asarray(x).dtype


def _power(x: Val, y: Val, exponent: Any) -> Val:
    if x.dtype.is_float:
        is_known = not isinstance(exponent, Scalar) and (exponent % 1 == 0 or exponent == 0.5)
        return mathlib.power(x, float(exponent)) if is_known else x.apply("math.powf", y)
    if isinstance(exponent, Scalar) or not 0 <= exponent <= 64:
        raise GeError("a kernel has np.power of integers only for a constant exponent of 0 to 64")
    return math.prod([x] * int(exponent), start=x.like(1))


def as_index(x: Any) -> Index | None:
    return Index.of(int(x)) if isinstance(x, int | np.integer) else getattr(x, "index", None)


def _on_indices(name: str, operands: Any) -> Index | None:
    if len(operands) != 2 or not all(isinstance(as_index(x), Index) for x in operands):
        return None
    a, b = (Index.of(as_index(x) or 0) for x in operands)
    if name in ("add", "subtract"):
        return a + b if name == "add" else a - b
    if name == "multiply" and not (a.terms and b.terms):
        return b * a.constant if b.terms else a * b.constant
    if name in ("floor_divide", "remainder") and not b.terms:
        is_positive = not isinstance(b.constant, int) or b.constant > 0
        return divmod(a, b.constant)[name == "remainder"] if is_positive else None
    return None
