"""What torch declares of an op: its parameters, what it writes, and what its results alias."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch

from ge_mlir.support.errors import counted, require


@dataclass(frozen=True)
class Schema:
    qualified: str
    """Such as `aten::add_`."""
    overload: str
    parameters: tuple[str, ...]
    defaults: Mapping[str, Any]
    written: tuple[str, ...]
    """The parameters that it changes in place, apart from `outs`."""
    outs: tuple[str, ...]
    gives_tensors: tuple[bool, ...]
    """For each result, whether it is a tensor or a list of them."""
    may_alias: bool
    takes_tensor: bool
    """Whether its first parameter is one."""

    @property
    def name(self) -> str:
        return self.qualified.removeprefix("aten::")

    @property
    def pure_name(self) -> str:
        """The name of the op's pure form, such as `add` for `add_`."""
        name = self.name
        if self.written[:1] != self.parameters[:1]:
            return name
        return f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")

    @property
    def pure(self) -> Schema:
        """The form that takes the same arguments, and changes none."""
        space = self.qualified.removesuffix(self.name)
        return replace(self, qualified=space + self.pure_name, written=(), outs=())

    @property
    def op(self) -> Any:
        """torch's own overload; None if Python cannot call it."""
        with suppress(RuntimeError):
            return getattr(self.packet(), self.overload or "default", None)
        return None

    def has_tag(self, name: str) -> bool:
        return getattr(torch.Tag, name) in getattr(self.op, "tags", ())

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that are given, by name and in order."""
        most = len(self.parameters)
        require(len(args) <= most, f"at most {counted(most, 'argument')}", len(args))
        given = dict(zip(self.parameters, args, strict=False)) | dict(kwargs)
        return {name: given[name] for name in self.parameters if name in given}

    def packet(self, name: str | None = None) -> Any:
        """torch's own op, in all its overloads; None if Python cannot call it."""
        space, _, own = self.qualified.partition("::")
        return getattr(getattr(torch.ops, space), (name or own).rpartition("::")[2], None)


@cache
def parse_schema(text: str) -> Schema:
    return _converted(torch._C.parse_schema(text))


@cache
def schema_of(op: Any) -> Schema:
    """The schema of a `torch.ops` overload."""
    return _converted(op._schema)


def _converted(schema: Any) -> Schema:
    arguments = schema.arguments
    writes = [a for a in arguments if a.alias_info is not None and a.alias_info.is_write]
    return Schema(
        schema.name,
        schema.overload_name,
        tuple(argument.name for argument in arguments),
        {a.name: a.default_value for a in arguments if a.has_default_value()},
        tuple(argument.name for argument in writes if not argument.kwarg_only),
        tuple(argument.name for argument in writes if argument.kwarg_only),
        tuple("Tensor" in str(result.type) for result in schema.returns),
        any(result.alias_info is not None for result in schema.returns) and not writes,
        any(str(argument.type) == "Tensor" for argument in arguments[:1]),
    )
