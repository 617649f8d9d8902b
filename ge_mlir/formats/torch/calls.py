"""One call of a torch op: finding its rule, and giving its results torch's aliasing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from keyword import iskeyword
from typing import Any

import torch

from ge_mlir.building import promotion
from ge_mlir.building.values import Number, Tracer, folded, lifted
from ge_mlir.formats.torch import complex_numbers, dtypes, meta, rules
from ge_mlir.formats.torch.memory import SAME, Alias, ComplexTensor, Heap, MutableTensor
from ge_mlir.formats.torch.nests import leaves
from ge_mlir.formats.torch.schemas import Schema
from ge_mlir.formats.torch.table import (
    RULES,
    Absent,
    Need,
    ResultLayout,
    Rule,
    Unsupported,
    unsupported_if,
)
from ge_mlir.support.errors import GeError, Location, counted, require
from ge_mlir.tensors.shapes import is_dense

UNKNOWN = Absent("an unsupported op's result")
"""Stands for what follows from an unsupported op of which not even the shape is known."""

_WITHOUT_EFFECT_ON_VALUES = frozenset(
    [
        "layout",
        "device",
        "pin_memory",
        "memory_format",
        "non_blocking",
        "requires_grad",
        "benchmark",
        "deterministic",
        "allow_tf32",
        "cudnn_enable",
        "cudnn_enabled",
    ]
)
_MOST_LINES = 5

assert rules  # importing them fills the table


def is_unknown(value: Any) -> bool:
    return any(leaf is UNKNOWN for leaf in leaves(value))


def find_rule(schema: Schema) -> Rule | None:
    name = schema.name if schema.name in RULES else schema.pure_name
    if name not in RULES and schema.has_tag("view_copy"):
        name = name.removesuffix("_copy")
    return RULES.get(name)


def is_known(schema: Schema) -> bool:
    """Whether an op is imported as it is, and not by torch's decomposition of it."""
    return bool(find_rule(schema)) or complex_numbers.has_rule(schema)


class Calls:
    def __init__(self, memory: Heap) -> None:
        self.memory = memory
        self.builder = memory.builder
        self._unsupported: dict[str, dict[object, Location]] = defaultdict(dict)
        self.node: object = None
        """The node that is being imported. It counts once, however often a loop visits it."""

    def unsupported(self, what: str) -> Absent:
        self._unsupported[what.replace("row_major::", "aten::")][self.node] = self.builder.place
        return UNKNOWN

    @property
    def has_unsupported(self) -> bool:
        return bool(self._unsupported)

    @property
    def last_unsupported(self) -> str:
        return next(reversed(self._unsupported))

    def refuse_unsupported(self) -> None:
        if not self._unsupported:
            return
        lines = []
        for what, nodes in sorted(self._unsupported.items(), key=lambda item: -len(item[1])):
            places = list(dict.fromkeys(f"{p.file}:{p.line}" for p in nodes.values() if p.line))
            shown = ", ".join(places[:_MOST_LINES] + ["..."] * (len(places) > _MOST_LINES))
            lines.append(f"  {what}: {counted(len(nodes), 'call')}{shown and f', at {shown}'}")
        first = next(iter(next(iter(self._unsupported.values())).values()))
        title = f"the model uses {counted(len(lines), 'unsupported op')}:"
        raise GeError("\n".join([title, *lines]), first) from None

    @contextmanager
    def blaming(self, what: str) -> Iterator[None]:
        """Give an error that has no place yet the current one, and the name of its op."""
        place = self.builder.place
        try:
            yield
        except GeError as error:
            if not error.location.file and not error.location.node:
                error.message = f"{what}: {error.message}" if what else error.message
                error.location = place if place.file else Location(node=what or "graph")
            raise

    def call(self, schema: Schema, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The op's result, or a list if it has several."""
        if is_unknown([args, kwargs]):
            is_listed = schema.qualified in self._unsupported
            if is_listed or not (is_known(schema) or meta.has_decomposition(schema)):
                self.unsupported(schema.qualified)
            return UNKNOWN
        try:
            with self.blaming(schema.qualified):
                return self._call(schema, args, kwargs)
        except Unsupported as form:
            self.unsupported(f"{schema.qualified} {form}".strip())
            return self._pretended(
                meta.result_specs(self.memory, schema, schema.bind(args, kwargs))
            )

    def _pretended(self, specs: Any) -> Any:
        """Make up results for an unsupported op, so that the rest of the graph is checked too."""
        if isinstance(specs, list):
            return list(map(self._pretended, specs))
        if specs is None:
            return UNKNOWN
        return self.memory.new(Tracer(self.builder, self.builder.argument(None, specs)))

    def _call(self, schema: Schema, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        arguments = schema.bind(args, kwargs)
        for absent in (leaf for leaf in leaves(arguments) if isinstance(leaf, Absent)):
            raise Unsupported(f"on {absent.what}")
        outs = [arguments.pop(name) for name in schema.outs]
        if complex_numbers.takes_part(schema, arguments):
            result = self._on_complex(schema, arguments)
        elif rule := find_rule(schema):
            result = self._wrapped(self._apply(rule, schema, arguments), rule, schema, arguments)
        else:
            result = self._decomposed(schema, arguments)
        if outs:
            results = result if len(outs) > 1 else [result]
            written = list(map(self._overwrite, outs, results))
            return written if len(outs) > 1 else outs[0]
        if schema.pure_name != schema.name:
            target = next(iter(arguments.values()))
            if not isinstance(target, MutableTensor | ComplexTensor):
                raise Unsupported
            if schema.has_tag("inplace_view") and isinstance(target, MutableTensor):
                return self._turn_into(target, result)
            return self._overwrite(target, result)
        return result

    def _on_complex(self, schema: Schema, arguments: dict[str, Any]) -> Any:
        result = complex_numbers.imported(self.memory, self._call, schema, arguments)
        if result is not NotImplemented:
            return result
        unsupported_if(find_rule(schema), "of complex numbers")
        return self._decomposed(schema, arguments)

    def _decomposed(self, schema: Schema, arguments: Mapping[str, Any]) -> Any:
        start = self.memory.now()
        result = meta.decomposed(self.memory, schema, arguments, is_known, self._call)
        operands = {x.storage for x in leaves(arguments) if isinstance(x, MutableTensor)}
        shared = [origin for storage in operands for origin in storage.origins]
        for tensor in (y for y in leaves(result) if isinstance(y, MutableTensor)):
            if tensor.storage.born > start:  # torch's own kernel may lay it out otherwise
                tensor.strides = None
                tensor.storage.origins |= frozenset(shared if schema.may_alias else ())
        return result

    def _apply(self, rule: Rule, schema: Schema, arguments: Mapping[str, Any]) -> Any:
        needs, first = rule.needs, next(iter(rule.needs))
        given: dict[str, Any] = {"builder": self.builder} if first == "builder" else {}
        for position, (name, value) in enumerate(arguments.items()):
            parameter = first if position == 0 and first != "builder" else name
            parameter += "_" * iskeyword(parameter)
            if parameter in needs:
                given[parameter] = self._converted(name, value, needs[parameter])
            elif name not in _WITHOUT_EFFECT_ON_VALUES and value != schema.defaults.get(name):
                raise Unsupported(f"with '{name}'")
        if "strides" in needs:
            given["strides"] = next(iter(arguments.values())).strides
        if "pieces" in needs and isinstance(example := _example_of(self.node), list | tuple):
            given["pieces"] = len(example)
        if not rule.required <= given.keys():
            raise Unsupported(f"in the overload '{schema.overload}'")
        return rule.function(**given)

    def _converted(self, name: str, value: Any, need: Need) -> Any:
        if isinstance(value, list | tuple):
            return [self._converted(name, item, need) for item in value]
        if name == "dtype" and value is not None:
            return dtypes.dtype_of(value)
        value = self.memory.read(value) if isinstance(value, MutableTensor) else value
        if need is Need.TENSOR:
            return lifted(self.builder, value) if isinstance(value, Number) else value
        if need is Need.CONSTANT and isinstance(value := folded(value), Tracer):
            raise GeError(f"expected '{name}' to be known at import, found a run-time value")
        return value

    def _wrapped(
        self, result: Any, rule: Rule, schema: Schema, arguments: Mapping[str, Any]
    ) -> Any:
        results = result if isinstance(result, list) else [result]
        if results and isinstance(results[0], Alias):
            wrapped = self._views(results, schema, arguments)
        elif any(schema.gives_tensors):
            is_dense = self._is_dense(rule, arguments)
            wrapped = [
                self.memory.new(replace(y, is_number=False), is_dense=is_dense)
                if isinstance(y, Tracer)
                else y
                for y in results
            ]
        else:
            wrapped = list(map(folded, results))
        return wrapped if isinstance(result, list) else wrapped[0]

    def _is_dense(self, rule: Rule, arguments: Mapping[str, Any]) -> bool:
        asked = arguments.get("memory_format")
        if asked not in (None, 1, torch.preserve_format):
            return asked in (0, torch.contiguous_format)
        if rule.layout is not ResultLayout.INHERITED:
            return rule.layout is ResultLayout.DENSE
        return all(
            x.strides is not None
            and (spec := self.memory.read(x).spec).is_static
            and is_dense(spec.static_shape, x.strides)
            for x in leaves(arguments)
            if isinstance(x, MutableTensor)
        )

    def _views(
        self, views: Sequence[Alias], schema: Schema, arguments: Mapping[str, Any]
    ) -> list[Any]:
        memory, base = self.memory, next(iter(arguments.values()))
        contents = memory.contents(base)
        if contents.is_number:  # a trace gives numbers as tensors, and a view of one is no number
            base = memory.new(replace(contents, is_number=False), is_dense=True)
        if schema.pure_name not in RULES:  # such as `slice_copy`
            return [memory.new(view.read(memory.read(base)), is_dense=True) for view in views]
        asks_layout = arguments.get("memory_format") is not None
        if views[0] is SAME and not asks_layout:
            return [base] * len(views)
        places = meta.placements(memory, schema, arguments)
        tensors = []
        for index, view in enumerate(views):
            place = places[index] if places else None
            strides = place.strides if place else None
            if place and place.is_operand:
                tensors.append(base)
            elif place.is_shared if place else not (view.may_copy or asks_layout):
                tensors.append(memory.view(base, view, strides))
            else:
                origins = () if place else base.storage.origins
                tensors.append(memory.new(view.read(memory.read(base)), origins=origins))
                tensors[-1].strides = strides
        return tensors

    def _overwrite(self, target: Any, result: Any) -> Any:
        if isinstance(target, ComplexTensor) or isinstance(result, ComplexTensor):
            unsupported_if(type(target) is not type(result), "between real and complex numbers")
            real, imag = (self.memory.new(self.memory.read(x)) for x in (result.real, result.imag))
            self._overwrite(target.real, real)
            self._overwrite(target.imag, imag)
            return target
        if result is target:  # as in `dropout_`
            return target
        if isinstance(result, Absent):
            raise Unsupported(f"for {result.what}")
        old, new = self.memory.read(target), self.memory.read(result)
        can_cast = promotion.category(new.dtype) <= promotion.category(old.dtype)
        require(can_cast, f"a result that can be cast to {old.dtype}", new.dtype)
        fits = old.spec.agrees_with(old.spec.with_shape(new.spec.shape))
        require(fits, f"a result in the shape of the {old.spec} that it is written to", new.spec)
        self.memory.write(target, new.to(old.dtype))
        return target

    def _turn_into(self, target: MutableTensor, view: MutableTensor) -> MutableTensor:
        """Apply an op such as `unsqueeze_`, which changes the tensor and none of its views."""
        if view is target:
            return target
        if view.source is None or not self.memory.is_local(target):
            raise Unsupported("on an input, a weight, or a tensor from outside a branch or loop")
        self.memory.reshape_in_place(target, view)
        return target


def _example_of(node: object) -> Any:
    """The result that torch recorded for an FX node. Its guards keep a list of them that long."""
    return getattr(node, "meta", {}).get("val")
