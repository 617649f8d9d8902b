"""What users have said of the ops of other dialects, and the ops of ours that stand in for those.

A proxy gives such an op all that is built on `GeOp`. Users' own passes never meet one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import extract_tb
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.dialects.ge.base import FusionKind, GeOp, spec_of
from ge_mlir.dialects.ge.fields import (
    DICTIONARY,
    STRING,
    TYPE,
    attr,
    optional_attr,
    result,
    variadic_operand,
    variadic_result,
)
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec, broadcast


@dataclass
class Meaning:
    cls: type[Operation]
    shape_rule: Callable[..., Any] | None = None
    reference: Callable[..., Any] | None = None
    formula: Callable[..., Any] | None = None
    kernel: Callable[..., Any] | None = None


MEANINGS: dict[str, Meaning] = {}
"""By the op's name."""


def meaning_named(name: str) -> Meaning | None:
    if name not in MEANINGS:  # loading an installed dialect may tell
        from xdsl.universe import Universe

        if load := Universe.get_multiverse().all_dialects.get(name.partition(".")[0]):
            load()
    return MEANINGS.get(name)


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Turn what a user's function raises into an error that says where."""
    try:
        yield
    except (GeError, MemoryError):
        raise
    except Exception as error:
        frames = extract_tb(error.__traceback__)
        own = [each for each in frames[2:] if "/ge_mlir/" not in each.filename] or frames[-1:]
        place = f"{own[0].filename}:{own[0].lineno}"
        raise GeError(f"{what} raised {type(error).__name__} at {place}: {error}") from error


class Proxy(GeOp):
    """An op of the name `op`, whose properties are `entries`."""

    extension = True

    x = variadic_operand()
    op = attr(STRING)
    entries = optional_attr(DICTIONARY)

    @property
    def stands_for(self) -> str | None:
        return STRING.decode(self.properties["op"]) if "op" in self.properties else None

    @property
    def meaning(self) -> Meaning:
        if (meaning := meaning_named(self.op)) is None:
            raise GeError("needs the Python module that defines it, which is not loaded")
        return meaning

    @property
    def has_reference(self) -> bool:
        meaning = meaning_named(self.op)
        return meaning is not None and (meaning.reference or meaning.formula) is not None

    def original(self, operands: Sequence[SSAValue] | None = None) -> Operation:
        """A new op of the user's class. By default it reads placeholders of the same types."""
        op = self.meaning.cls.create(
            operands=Block(arg_types=self.operand_types).args if operands is None else operands,
            result_types=self.result_types,
            properties=self.entries.data if self.entries else {},
            attributes=self.attributes,
        )
        op.location = self.location
        return op

    def by_shape_rule(self, x: Sequence[Spec]) -> list[Spec] | None:
        rule = MEANINGS[self.op].shape_rule if self.op in MEANINGS else None
        if rule is None or any(spec.shape is None for spec in x):
            return None
        with users_code("has a shape rule that"):
            specs = _listed(rule(self.original(), *(spec.with_shape(spec.shape) for spec in x)))
        fits = len(specs) == len(self.results) and all(isinstance(each, Spec) for each in specs)
        require(fits, f"{counted(len(self.results), 'Spec')} from its shape rule", repr(specs))
        return specs

    def evaluate(self, x: tuple[Array, ...]) -> list[Array]:
        meaning, specs = self.meaning, self.infer_results([*map(Spec.of_array, x)])
        if (function := meaning.reference or meaning.formula) is None:
            raise GeError("has no NumPy reference")
        with users_code("has a reference that"):
            arrays = [*map(np.asarray, _listed(function(self.original(), *map(np.array, x))))]
        require(len(arrays) == len(specs), f"{counted(len(specs), 'result')}", len(arrays))
        if not meaning.reference:  # a formula need not read every operand
            return [np.broadcast_to(arrays[0], specs[0].static_shape)]
        for array, spec in zip(arrays, specs, strict=True):
            fits = spec.agrees_with(spec.with_shape(array.shape))
            require(fits, f"{spec} from its reference", f"the shape {array.shape}")
        return arrays


class ForeignMap(Proxy):
    """An op of another dialect that has an element formula. Its operands broadcast."""

    name = "ge.foreign_map"
    kind = FusionKind.BROADCAST

    y = result()
    dtype = optional_attr(TYPE)

    def infer(self, x: tuple[Spec, ...]) -> Spec:
        dtype = x[0].dtype if self.dtype is None else DType.of_ge_code(self.dtype)
        return Spec(dtype, broadcast(*(spec.shape for spec in x)))

    def check(self) -> None:
        super().check()
        for spec in self.by_shape_rule([*map(spec_of, self.operands)]) or ():
            require(spec.agrees_with(spec_of(self.y)), f"the result type {spec}", self.y.type)


class Foreign(Proxy):
    """Any other op of another dialect that has a shape rule, a reference or a kernel."""

    name = "ge.foreign"

    y = variadic_result()

    @property
    def has_kernel(self) -> bool:
        meaning = meaning_named(self.op)
        return len(self.results) == 1 and meaning is not None and meaning.kernel is not None

    def infer(self, x: tuple[Spec, ...]) -> list[Spec]:
        return self.by_shape_rule(x) or [*map(spec_of, self.results)]


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def proxy_for(op: Operation, *, is_reader: bool = False) -> Proxy | None:
    """A new op of ours for one that has a meaning. Unless it `is_reader`, it reads placeholders."""
    meaning = MEANINGS.get(op.name)
    if meaning is None or op.regions or not op.results:
        return None
    if not all(map(is_modelled, (*op.operand_types, *op.result_types))):
        return None
    settings: dict[str, Any] = {
        "op": op.name,
        "entries": DictionaryAttr(op.properties) if op.properties else None,
    }
    cls: type[Proxy] = Foreign
    if meaning.formula and not meaning.kernel and op.operands and len(op.results) == 1:
        cls, dtype = ForeignMap, spec_of(op.results[0]).dtype
        settings["dtype"] = None if dtype is spec_of(op.operands[0]).dtype else dtype.ge_code
    operands = op.operands if is_reader else Block(arg_types=op.operand_types).args
    new = cls.typed(op.result_types, list(operands), **settings)
    new.attributes, new.location = dict(op.attributes), op.location
    return new


def as_ours(op: Operation) -> GeOp | None:
    """The op itself, or its proxy, to ask for shapes or results."""
    return op if isinstance(op, GeOp) else proxy_for(op)
