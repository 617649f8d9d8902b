"""Asking torch about an op, on tensors that have shapes and no data. Nothing is computed."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from ge_mlir.building.values import Tracer
from ge_mlir.formats.torch.dtypes import PART_TYPES, TORCH_TYPES, dtype_of
from ge_mlir.formats.torch.memory import ComplexTensor, Heap, MutableTensor, Strides
from ge_mlir.formats.torch.schemas import Schema, schema_of
from ge_mlir.formats.torch.table import Unsupported
from ge_mlir.formats.torch.weights import tensor_spec
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.shapes import dense_strides

# What a meta kernel or a decomposition raises for arguments that it cannot take.
_REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError, AttributeError)


def _stand_ins(
    memory: Heap, arguments: Mapping[str, Any], made: dict[int, tuple[Any, Any]]
) -> dict[str, Any]:
    """The arguments as meta tensors. `made` gets each one, and what it stands for, by its id."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, Tracer):
            raise Unsupported("with a number that is known only at run time")
        if isinstance(value, ComplexTensor):
            part = stand_in(value.real)
            whole = torch.empty_like(part, dtype=part.dtype.to_complex())
            made[id(whole)] = whole, value
            return whole
        if not isinstance(value, MutableTensor):
            return value
        contents = memory.read(value)
        if contents.is_number and contents.known is not None:
            return contents.known
        if not contents.spec.is_static:
            raise Unsupported("on a dynamic shape")
        shape, dtype = contents.spec.static_shape, TORCH_TYPES[contents.dtype]
        strides = dense_strides(shape) if value.strides is None else value.strides
        meta = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        made[id(meta)] = meta, value
        return meta

    given = tree_map(stand_in, dict(arguments))
    if (dtype := given.get("dtype")) is not None:
        part = TORCH_TYPES[dtype_of(PART_TYPES.get(dtype, dtype))]
        given["dtype"] = part.to_complex() if dtype in PART_TYPES else part
    return given | ({"device": torch.device("meta")} if "device" in given else {})


@dataclass(frozen=True)
class ViewGeometry:
    """Where torch puts one result of a view op."""

    strides: Strides
    is_shared: bool
    is_operand: bool


def placements(memory: Heap, schema: Schema, arguments: Mapping[str, Any]) -> list[ViewGeometry]:
    """The geometry of each result of a view op; none if that depends on what is not known."""
    base, packet = next(iter(arguments.values())), schema.packet(schema.pure_name)
    if getattr(base, "strides", None) is None or packet is None:
        return []
    try:
        given = _stand_ins(memory, arguments, {})
        results, operand = packet(**given), next(iter(given.values()))
        return [
            ViewGeometry(tuple(y.stride()), torch._C._is_alias_of(y, operand), y is operand)
            for y in (results if isinstance(results, list | tuple) else [results])
        ]
    except (Unsupported, *_REFUSALS):
        return []


def result_specs(memory: Heap, schema: Schema, arguments: Mapping[str, Any]) -> Any:
    """The `Spec` of the op's result, or a list of them; None if torch cannot tell."""
    try:
        results = schema.op(**_stand_ins(memory, arguments, {}))
        return (
            list(map(tensor_spec, results))
            if isinstance(results, list | tuple)
            else tensor_spec(results)
        )
    except (Unsupported, GeError, *_REFUSALS):
        return None


def _decomposition(op: Any) -> Callable[..., Any] | None:
    from torch._decomp import decomposition_table

    if op._can_decompose():
        return op.decompose
    return decomposition_table.get(op)


def has_decomposition(schema: Schema) -> bool:
    return schema.op is not None and _decomposition(schema.op) is not None


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, has_rule: Callable[[Schema], bool]) -> None:
        super().__init__()
        self.has_rule = has_rule
        self.steps: list[tuple[Schema, Sequence[Any], Mapping[str, Any], Any]] = []
        self._open: list[Any] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema, kwargs = schema_of(op), kwargs or {}
        if self.has_rule(schema):
            result = op(*args, **kwargs)
            self.steps.append((schema, args, kwargs, result))
            return result
        if (decompose := _decomposition(op)) is None or self._open.count(op) > 2:
            raise Unsupported
        self._open.append(op)
        with self:
            result = decompose(*args, **kwargs)
        self._open.pop()
        if result is NotImplemented:
            raise Unsupported
        return result


def decomposed(
    memory: Heap,
    schema: Schema,
    arguments: Mapping[str, Any],
    has_rule: Callable[[Schema], bool],
    call: Callable[[Schema, Sequence[Any], Mapping[str, Any]], Any],
) -> Any:
    """Import an op by torch's decomposition of it, through `call` for each op in that."""
    if (packet := schema.packet(schema.pure_name)) is None or not has_decomposition(schema):
        raise Unsupported
    made: dict[int, tuple[Any, Any]] = {}
    given = _stand_ins(memory, arguments, made)
    try:
        with torch.inference_mode(), _Recorder(has_rule) as recorder:
            outcome = packet(**given)
    except _REFUSALS as error:
        reason = str(error).strip().partition("\n")[0]
        raise Unsupported("" if re.search(r"(?i)meta|schema", reason) else f"({reason})") from None

    def ours(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and id(value) not in made:
            raise Unsupported
        return made[id(value)][1] if isinstance(value, torch.Tensor) else value

    for step, args, kwargs, metas in recorder.steps:
        results = call(step, tree_map(ours, list(args)), tree_map(ours, dict(kwargs)))
        if not isinstance(metas, list | tuple):
            metas, results = [metas], [results]
        made.update((id(meta), (meta, y)) for meta, y in zip(metas, results, strict=False))
    return tree_map(ours, list(outcome) if isinstance(outcome, tuple) else outcome)
