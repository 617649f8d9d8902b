"""Importing an FX graph of ATen ops, as `torch.export` and AOTAutograd make them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from ge_mlir.building.values import Tracer, folded
from ge_mlir.formats.torch import control
from ge_mlir.formats.torch.calls import UNKNOWN, find_rule, is_unknown
from ge_mlir.formats.torch.dtypes import dtype_of
from ge_mlir.formats.torch.function import FunctionBuilder
from ge_mlir.formats.torch.memory import MutableTensor
from ge_mlir.formats.torch.schemas import Schema, schema_of
from ge_mlir.formats.torch.script_builtins import ON_NUMBERS
from ge_mlir.formats.torch.sources import of_stack_trace
from ge_mlir.tensors.shapes import Spec, is_dense
from ge_mlir.tensors.symbolic import named_size

_AS_IN_PYTHON = "add sub mul truediv floordiv mod pow neg lt le gt ge"
_AS_IN_SCRIPT = "eq ne floor ceil sqrt log exp"
ON_SIZES: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in _AS_IN_PYTHON.split()},
    **{name: ON_NUMBERS[name] for name in _AS_IN_SCRIPT.split()},
    **{name: ON_NUMBERS[f"prim::{name}"] for name in ("abs", "min", "max")},
    **dict.fromkeys(("trunc", "int"), ON_NUMBERS["Int"]),
    "and": operator.and_,
    "or": operator.or_,
    "not": ON_NUMBERS["__not__"],
    "float": ON_NUMBERS["Float"],
    "round": lambda x: ON_NUMBERS["Int"](ON_NUMBERS["round"](x)),
    "sum": lambda *terms: sum(terms[0] if isinstance(terms[0], Sequence) else terms),
}
"""Python's operators and functions on sizes, for FX nodes and for guards, by `plain_name`."""


def plain_name(function: str) -> str:
    """The key in `ON_SIZES` for a name such as `math.floor` or `torch.sym_max`."""
    return re.sub(r"^(_operator\.|math\.|torch\._?sym_)|_$", "", function)


def declare_input(function: FunctionBuilder, name: str, dtype: Any, shape: Any) -> MutableTensor:
    """An input whose symbolic sizes become named dimensions."""
    sizes = [size if isinstance(size, int) else size.node.expr for size in shape]
    names = ["" if isinstance(size, int) or size.is_number else str(size) for size in sizes]
    dims = [
        named_size(name) if name else int(size) for name, size in zip(names, sizes, strict=True)
    ]
    return function.input(name, Spec(dtype_of(dtype), tuple(dims)), names)


class FxInterpreter:
    """Imports an FX graph, node by node."""

    def __init__(self, function: FunctionBuilder, starts: Mapping[Any, int]) -> None:
        """`starts` says, by placeholder, where in its storage a tensor starts, if known."""
        self.function, self.starts = function, starts
        self.calls, self.builder, self.memory = function.calls, function.builder, function.memory

    def run(self, module: Any, arguments: Sequence[Any]) -> Any:
        """Import the graph, and return its results."""
        return self.values(module, arguments)[module.graph.output_node()]

    def values(self, module: Any, arguments: Sequence[Any]) -> dict[Any, Any]:
        """The value of each node."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))

        def ours(given: Any) -> Any:
            return torch.fx.node.map_arg(given, values.__getitem__)

        for node in module.graph.nodes:
            if (place := of_stack_trace(node.meta.get("stack_trace") or "")).line:
                self.builder.place = place
            self.calls.node = node
            with self.calls.blaming(""):
                if node.op == "output":
                    values[node] = ours(node.args[0])
                elif node.op == "get_attr":
                    found = operator.attrgetter(node.target)(module)
                    is_tensor = isinstance(found, torch.Tensor)
                    values[node] = self.function.weight(found) if is_tensor else found
                elif node.op != "placeholder":
                    values[node] = self.call(node, list(ours(node.args)), dict(ours(node.kwargs)))
        return values

    def call(self, node: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        target = node.target
        if isinstance(target, torch._ops.OpOverload):
            schema = schema_of(target)
            if _is_strided(node):
                return self._strided(node, schema, args, kwargs)
            rule = find_rule(schema)
            if rule and "strides" in rule.needs and isinstance(args[0], MutableTensor):
                args[0] = self._as_laid_out(args[0], node.args[0].meta.get("val"))
            return self.calls.call(schema, args, kwargs)
        name = getattr(target, "__name__", str(target))
        is_higher_order = isinstance(target, torch._ops.HigherOrderOperator)
        handler = _HIGHER_ORDER.get(name) if is_higher_order else None
        if target is operator.getitem:
            return UNKNOWN if args[0] is UNKNOWN else args[0][args[1]]
        if handler is not None:
            return handler(self, *args)
        on_sizes = ON_SIZES.get(plain_name(f"{getattr(target, '__module__', '')}.{name}"))
        if on_sizes is None:
            return name.startswith(_WITHOUT_EFFECT) or self.calls.unsupported(name)
        if is_unknown(args):
            return UNKNOWN
        if any(isinstance(argument, MutableTensor) for argument in args):
            return self.calls.unsupported(f"{name}, which is no ATen op")
        return folded(on_sizes(*args))

    def _as_laid_out(self, x: MutableTensor, example: Any) -> MutableTensor:
        """A copy with the strides that torch has recorded, which the import may not know."""
        if example is None or None in (strides := tuple(map(hint_of, example.stride()))):
            return x
        copy = self.memory.new(self.memory.read(x))
        copy.strides = strides
        return copy

    def _strided(self, node: Any, schema: Schema, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Import a strided op. torch's offset counts from the storage, ours from the tensor."""
        arguments = schema.bind(args, kwargs)
        if (offset := arguments.get("storage_offset")) is not None and not is_unknown(offset):
            if (start := self._start(node.args[0])) is None:
                return self.calls.unsupported(f"{schema.qualified} at an offset in unknown storage")
            arguments["storage_offset"] = offset = folded(offset - start)
        if offset in (None, 0) and _only_restates_strides(node):
            return args[0]
        if _is_row_major(node.args[0]):
            schema = replace(schema, qualified=f"row_major::{schema.name}")
        return self.calls.call(schema, [], arguments)

    def _start(self, node: Any) -> int | None:
        """Where a tensor starts in its storage. An input may start elsewhere at each call."""
        *views, base = _view_chain(node)
        if any(each.meta.get("val") is None for each in (node, base)):
            return None
        start = node.meta["val"].storage_offset()
        if base.op == "placeholder":
            if base not in self.starts:
                return None
            shift = self.starts[base] - base.meta["val"].storage_offset()
            if hint_of(shift) and any(map(_is_strided, views)):  # it may not move with its base
                return None
            start += shift
        return start if isinstance(start, int) else start.node.maybe_as_int()

    def _truth(self, value: Any) -> Any:
        if isinstance(value, MutableTensor):
            return self.calls.call(schema_of(torch.ops.aten.is_nonzero.default), [value], {})
        return value

    def _cond(self, condition: Any, then: Any, otherwise: Any, operands: Sequence[Any]) -> Any:
        condition = self._truth(condition)
        if condition is UNKNOWN:
            for arm in (then, otherwise):
                self.run(arm, operands)
            return UNKNOWN
        if not isinstance(condition, Tracer):
            return self.run(then if condition else otherwise, operands)
        return control.branch(
            self.memory,
            condition,
            lambda: self.run(then, operands),
            lambda: self.run(otherwise, operands),
        )

    def _while(self, test: Any, body: Any, carried: Sequence[Any], fixed: Sequence[Any]) -> Any:
        def goes_on(state: Sequence[Any]) -> Any:
            return self._truth(self.run(test, [*state, *fixed]))

        def step(state: list[Any]) -> tuple[Any, list[Any]]:
            following = list(self.run(body, [*state, *fixed]))
            return goes_on(following), following

        if is_unknown([first := goes_on(carried), carried]):
            return UNKNOWN
        return control.loop(self.memory, first, list(carried), step)

    def _with_grad(self, _: bool, body: Any, *operands: Any) -> Any:
        return self.run(body, operands)

    def _with_autocast(
        self, _: Any, __: Any, is_enabled: bool, ___: Any, body: Any, *operands: Any
    ) -> Any:
        return self.calls.unsupported("torch.autocast") if is_enabled else self.run(body, operands)


def is_view(node: Any) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and schema_of(node.target).may_alias


def _view_chain(node: Any) -> list[Any]:
    """The node, what it is a view of, and so on to the one that owns the storage."""
    chain = [node]
    while is_view(chain[-1]):
        chain.append(chain[-1].args[0])
    return chain


def _is_strided(node: Any) -> bool:
    is_op = isinstance(node.target, torch._ops.OpOverload)
    return is_op and schema_of(node.target).name in _STRIDED_OPS


def strided_inputs(module: Any) -> set[Any]:
    """The placeholders whose place in their storage may matter."""
    bases = (_view_chain(node.args[0])[-1] for node in module.graph.nodes if _is_strided(node))
    return {base for base in bases if base.op == "placeholder"}


def _is_row_major(node: Any) -> bool:
    """Whether a tensor is row-major, as the base from which AOTAutograd makes shared inputs is."""
    if (x := node.meta.get("val")) is None:
        return False
    shape, strides = (list(map(hint_of, each)) for each in (x.shape, x.stride()))
    return None not in (*shape, *strides) and is_dense(shape, strides)


def hint_of(size: Any) -> Any:
    """What a size was when the graph was captured; None if it depends on the data."""
    return size if isinstance(size, int) else size.node.hint


def _only_restates_strides(node: Any) -> bool:
    """Whether this is an `as_strided` that changes only the strides of axes of size 1."""
    if node.target is not torch.ops.aten.as_strided.default:
        return False
    x, y = node.args[0].meta.get("val"), node.meta.get("val")
    if x is None or y is None:
        return False
    layouts = [
        [(str(n), str(n) != "1" and str(s)) for n, s in zip(t.shape, t.stride(), strict=True)]
        for t in (x, y)
    ]
    return layouts[0] == layouts[1]


_STRIDED_OPS = ("as_strided", "as_strided_scatter")
_WITHOUT_EFFECT = ("_set_grad_enabled", "_log_api_usage_once")
_HIGHER_ORDER: dict[str, Callable[..., Any]] = {
    "cond": FxInterpreter._cond,
    "while_loop": FxInterpreter._while,
    "wrap_with_set_grad_enabled": FxInterpreter._with_grad,
    "wrap_with_autocast": FxInterpreter._with_autocast,
}
