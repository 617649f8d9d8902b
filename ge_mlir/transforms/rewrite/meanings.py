"""The decorators by which an op of another dialect brings its own rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from xdsl.ir import Operation

from ge_mlir.dialects.ge import GeOp
from ge_mlir.dialects.ge.foreign import MEANINGS, Meaning

Function = TypeVar("Function", bound=Callable[..., Any])


def _giving(part: str, cls: type[Operation]) -> Callable[[Function], Function]:
    if not (isinstance(cls, type) and issubclass(cls, Operation)) or issubclass(cls, GeOp):
        raise TypeError(f"expected the class of an op of another dialect, found {cls!r}")

    def register(function: Function) -> Function:
        if cls.name not in MEANINGS or MEANINGS[cls.name].cls is not cls:
            MEANINGS[cls.name] = Meaning(cls)
        setattr(MEANINGS[cls.name], part, function)
        return function

    return register


def shape_rule(cls: type[Operation]) -> Callable[[Function], Function]:
    """Decorate `rule(op, *specs)`, which gives the `Spec` of each result."""
    return _giving("shape_rule", cls)


def reference(cls: type[Operation]) -> Callable[[Function], Function]:
    """Decorate `evaluate(op, *arrays)`, which computes the results with NumPy."""
    return _giving("reference", cls)


def element_formula(cls: type[Operation]) -> Callable[[Function], Function]:
    """Decorate `formula(op, *elements)`, which gives an element by NumPy's ufuncs and `where`."""
    return _giving("formula", cls)


def kernel(cls: type[Operation]) -> Callable[[Function], Function]:
    """Decorate `write(op, code, *inputs, output)`, which builds the op's loops with a `Code`."""
    return _giving("kernel", cls)
