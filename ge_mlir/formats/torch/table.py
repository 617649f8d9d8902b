"""The table of torch's ops, which serves TorchScript and FX alike.

A rule is a function whose first parameter is the op's first, and whose others are named as in the
op's schema, so one rule serves every overload. An argument that it does not name must have its
default. `from` is spelt `from_`. Its annotations say what each argument may be:

- `Tracer`: a tensor. A number is made one.
- `Operand`, `Extent` or `Any`: as given, so perhaps known only at run time.
- anything else: known at import.

A rule that has no tensor to start from takes `builder` first, and one that takes `strides` gets
those of its first operand, or None. It gives a `Tracer`, an `Alias` of its first operand, a
Python value, or a list of those. In-place and `out=` forms derive from it.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, wraps
from typing import Any, TypeVar

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class Unsupported(Exception):
    """Raised by a rule for a form of its op that it cannot express; the text says which."""


@dataclass(frozen=True)
class Absent:
    """A result that a rule does not compute. Only reading it is an error."""

    what: str


class ResultLayout(Enum):
    """The strides that torch gives an op's result."""

    INHERITED = "row-major if every operand is"
    DENSE = "always row-major"
    UNKNOWN = "anything"


class Need(Enum):
    TENSOR = "tensor"
    ANYTHING = "anything"
    CONSTANT = "constant"


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    layout: ResultLayout

    @cached_property
    def needs(self) -> dict[str, Need]:
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: _need(str(p.annotation)) for p in parameters}

    @cached_property
    def required(self) -> set[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return {parameter.name for parameter in parameters if parameter.default is parameter.empty}


def _need(annotation: str) -> Need:
    if re.search(r"\b(Operand|Extent|Any|OpBuilder)\b", annotation):
        return Need.ANYTHING
    return Need.TENSOR if re.search(r"\bTracer\b", annotation) else Need.CONSTANT


RULES: dict[str, Rule] = {}
"""By the op's name, without `aten::` and without the overload."""


def rule(
    names: str, layout: ResultLayout = ResultLayout.INHERITED
) -> Callable[[FunctionT], FunctionT]:
    """Register a rule for the ops with these names, which spaces separate."""

    def register(function: FunctionT) -> FunctionT:
        RULES.update(dict.fromkeys(names.split(), Rule(function, layout)))
        return function

    return register


def with_absent(function: Callable[..., Any], *absent: Absent) -> Callable[..., list[Any]]:
    """The rule for a form of an op that takes the same arguments, and has further results."""
    return wraps(function)(lambda **arguments: [function(**arguments), *absent])


def unsupported_if(condition: object, form: str) -> None:
    if condition:
        raise Unsupported(form)
