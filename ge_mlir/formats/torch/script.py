"""Importing a TorchScript graph, by interpreting it on symbolic tensors.

Whatever is known at import, such as a size, a flag of a module or the length of a list, is computed
then, and only the branches that are taken are imported.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch

from ge_mlir.building.values import Tracer, folded
from ge_mlir.formats.torch import control, script_builtins
from ge_mlir.formats.torch.calls import UNKNOWN, is_unknown
from ge_mlir.formats.torch.function import FunctionBuilder
from ge_mlir.formats.torch.memory import ComplexTensor, MutableTensor
from ge_mlir.formats.torch.nests import containers, leaves
from ge_mlir.formats.torch.rules.queries import to_list
from ge_mlir.formats.torch.schemas import schema_of
from ge_mlir.formats.torch.script_graph import (
    ScriptGraph,
    ScriptNode,
    ScriptValue,
    WrappedNumber,
    graph_of,
)
from ge_mlir.formats.torch.sources import is_in_torch
from ge_mlir.formats.torch.table import Unsupported, unsupported_if
from ge_mlir.support.errors import GeError, Location

Variables = dict[ScriptValue, Any]

_ENDLESS = 2**63 - 1
_MOST_UNROLLED = 10_000
_IGNORED = "This Python function is annotated to be ignored"
_PYTHON_ERRORS = (IndexError, KeyError, ZeroDivisionError, ValueError, OverflowError)


@dataclass(frozen=True)
class Module:
    module: Any
    path: str


@dataclass(frozen=True)
class _Instance:
    """An object that a module holds."""

    value: Any
    path: str


class _Object(dict[str, Any]):
    """An object that the graph has made."""


class Interpreter:
    """Imports a TorchScript graph by running it on placeholder tensors."""

    def __init__(self, function: FunctionBuilder, *, unrolls: bool, is_stored: bool) -> None:
        """With `unrolls`, a loop whose course is known at import is no `ge.While`."""
        self.function, self.unrolls, self.is_stored = function, unrolls, is_stored
        self.calls, self.builder, self.memory = function.calls, function.builder, function.memory
        self.could_unroll = False
        self._graphs: dict[tuple[Any, str], ScriptGraph] = {}
        self._fixed: list[dict[int, Any]] = [{}]
        """The lists and dicts that must not change: a module's, and those outside a region."""
        self._callers: list[tuple[ScriptNode, Location]] = []

    def results(self, graph: ScriptGraph, arguments: Sequence[Any]) -> Any:
        outputs = self.run(graph, arguments, {})
        result = outputs[0] if len(outputs) == 1 else outputs
        return result._asdict() if hasattr(result, "_asdict") else result

    def run(self, graph: ScriptGraph, arguments: Sequence[Any], variables: Variables) -> list[Any]:
        variables.update(zip(graph.inputs, arguments, strict=True))
        for node in graph.nodes:
            self._enter(node)
            inputs = [variables[variable] for variable in node.inputs]
            with self.calls.blaming(""):
                try:
                    result = self._node(node, inputs, variables)
                except Unsupported as form:
                    result = self.calls.unsupported(f"{node.kind} {form}")
            if len(node.outputs) == 1 and node.kind not in _GIVE_LISTS:
                result = [result]
            elif result is UNKNOWN or not node.outputs:
                result = [result] * len(node.outputs)
            elif len(result) != len(node.outputs):
                message = f"expected {len(node.outputs)} values to unpack, found {len(result)}"
                raise GeError(message, self.builder.place)
            variables.update(zip(node.outputs, result, strict=True))
        return [variables[variable] for variable in graph.outputs]

    def _enter(self, node: ScriptNode) -> None:
        """Make `node` current. A line inside torch goes by the user's line that called it."""
        caller = self._callers[-1][1] if self._callers else Location()
        is_own = node.place.line and (
            not caller.line or is_in_torch(caller) or not is_in_torch(node.place)
        )
        if is_own or caller.line:
            self.builder.place = node.place if is_own else caller
        self.calls.node = (*(call for call, _ in self._callers), node)

    def _node(self, node: ScriptNode, inputs: list[Any], variables: Variables) -> Any:
        if node.kind == "prim::If":
            return self._if(node, inputs[0], variables)
        if node.kind == "prim::Loop":
            return self._loop(node, inputs, variables)
        if handler := _HANDLERS.get(node.kind):
            if node.kind not in _CALLS and any(x is UNKNOWN for x in inputs):
                return UNKNOWN
            return handler(self, node, *inputs)
        if builtin := self._builtin(node, inputs):
            return self._call_builtin(node, builtin, inputs)
        has_tensor = _has_tensor(node, inputs)
        if node.schema is None or not (has_tensor or is_unknown(inputs)):
            return self.calls.unsupported(node.kind)
        return self.calls.call(node.schema, inputs, {})

    def _builtin(self, node: ScriptNode, inputs: list[Any]) -> Callable[..., Any] | None:
        name = node.kind.removeprefix("aten::")
        if name in script_builtins.ON_ANYTHING:
            return script_builtins.ON_ANYTHING[name]
        first = inputs[0] if inputs else None
        if isinstance(first, list | tuple | dict | str) or (
            first is UNKNOWN and not _on_tensor(node)
        ):
            if name in script_builtins.CHANGING_CONTAINERS:
                self._check_changeable(first)
                return script_builtins.CHANGING_CONTAINERS[name]
            if name in script_builtins.ON_CONTAINERS:
                return script_builtins.ON_CONTAINERS[name]
        if _has_tensor(node, inputs):
            return None
        return script_builtins.ON_NUMBERS.get(name)

    def _call_builtin(
        self, node: ScriptNode, builtin: Callable[..., Any], inputs: list[Any]
    ) -> Any:
        holds_any = node.kind in ("prim::ListConstruct", "aten::append") and inputs[:1] != [UNKNOWN]
        if is_unknown(inputs) and not holds_any:
            return UNKNOWN
        script_builtins.check_known(node.kind.removeprefix("aten::"), inputs)
        try:
            return folded(builtin(*inputs))
        except _PYTHON_ERRORS as error:
            raise self._raised(f"{type(error).__name__}: {error}") from None
        except TypeError:
            return self.calls.unsupported(f"{node.kind} on a value that is known only at run time")

    def _raised(self, text: str) -> GeError:
        return control.ModelRaises(f"the model raises {text}", self.builder.place)

    def _check_changeable(self, container: Any) -> None:
        if any(id(container) in ids for ids in self._fixed):
            raise GeError(
                "changes a list, a dict or an object that belongs to the module, or whose length "
                "or identity depends on the data; carry a tensor, and extend it by torch.cat"
            )

    @contextmanager
    def _region(self, variables: Variables) -> Iterator[None]:
        self._fixed.append({id(x): x for x in containers(list(variables.values()))})
        try:
            yield
        finally:
            self._fixed.pop()

    def _fix_merged(self, sources: list[Any], results: Any, variables: Variables) -> None:
        """Forbid changes to a container that control flow returns, if it may alias another."""
        outer = {id(x) for x in containers(list(variables.values()))}
        merged = [x for x in containers(results) if id(x) not in outer and x is not results]
        given = [x for source in sources for each in source for x in containers(each)]
        shared = [x for x in given if id(x) in outer]
        if merged and (shared or len({*map(id, given)}) < len(given)):
            self._fixed[0].update((id(x), x) for x in (*merged, *shared))

    def _if(self, node: ScriptNode, condition: Any, variables: Variables) -> Any:
        def isolated(index: int) -> list[Any]:
            with self._region(variables):
                given[index] = self.run(node.blocks[index], (), dict(variables))
            return given[index]

        given: dict[int, list[Any]] = {}
        if condition is UNKNOWN:
            for block in node.blocks:
                self._survey(block, variables)
            return UNKNOWN
        if not isinstance(condition, Tracer):
            return self.run(node.blocks[not condition], (), variables)
        results = control.branch(self.memory, condition, lambda: isolated(0), lambda: isolated(1))
        self._fix_merged(list(given.values()), results, variables)
        return results

    def _survey(self, block: ScriptGraph, variables: Variables) -> None:
        """Look for more unsupported ops, in a block of which it is not known whether it runs."""
        unknown = {k: v if isinstance(v, Module) else UNKNOWN for k, v in variables.items()}
        with suppress(GeError):
            self.run(block, [UNKNOWN] * len(block.inputs), unknown)

    def _loop(self, node: ScriptNode, inputs: list[Any], variables: Variables) -> Any:
        (body,), (limit, goes_on, *state), place = node.blocks, inputs, self.builder.place
        if is_unknown(inputs):
            self._survey(body, variables)
            return UNKNOWN

        def step(values: list[Any]) -> tuple[Any, list[Any]]:
            goes_on, *following = self.run(body, values, inner)
            self.builder.place = place
            if goes_on is UNKNOWN or (limit == _ENDLESS and not is_counted):
                return goes_on, [values[0], *following]
            index = values[0] + 1
            return folded(both(goes_on, index < limit)), [index, *following]

        inner, ends = dict(variables), []
        both = script_builtins.ON_NUMBERS["__and__"]
        is_counted = any(body.inputs[0] in each.inputs for each in body.walk())
        is_counted = is_counted or any(body.inputs[0] in g.outputs for g in _blocks(body))
        goes_on, state = folded(both(goes_on, limit > 0)), [0, *state]
        unrolls = self.unrolls or _is_for_import(body)
        self.could_unroll |= goes_on is True and not unrolls
        for _ in range(_MOST_UNROLLED if unrolls else 0):
            if goes_on is not True:
                break
            goes_on, state = step(state)
        if goes_on is UNKNOWN:
            return UNKNOWN

        def isolated(values: list[Any]) -> tuple[Any, list[Any]]:
            with self._region({**variables, node: values}):
                goes_on, following = step(values)
            ends.append(following)
            return goes_on, following

        results = control.loop(self.memory, goes_on, state, isolated)
        self._fix_merged([state, *ends[-1:]], results, {**variables, node: list(state)})
        return results if results is UNKNOWN else results[1:]

    def _constant(self, node: ScriptNode) -> Any:
        return self.imported(node.detail, "", is_fixed=False)

    def imported(self, value: Any, path: str, *, is_fixed: bool = True) -> Any:
        """Convert a constant or an attribute of torch's to the interpreter's own values."""
        if isinstance(value, WrappedNumber):
            return self.function.weight(value.tensor, is_number=value.is_marked or self.is_stored)
        if isinstance(value, torch.Tensor):
            return self.function.weight(value, path)
        if isinstance(value, torch._C.ScriptModule):
            return Module(value, f"{path}.")
        if isinstance(value, list | tuple | dict):
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            items = {
                key: self.imported(x, path and f"{path}.{key}", is_fixed=is_fixed)
                for key, x in pairs
            }
            kind = list if isinstance(value, list) else tuple
            nest = items if isinstance(value, dict) else kind(items.values())
            if is_fixed:
                self._fixed[0][id(nest)] = nest
            return nest
        if isinstance(value, torch._C.ScriptObject) or (
            hasattr(value, "__dict__") and not isinstance(value, Enum)
        ):
            return _Instance(value, f"{path}.")
        return str(value) if isinstance(value, torch.device) else value

    def _get_attribute(self, node: ScriptNode, owner: Any) -> Any:
        if isinstance(owner, _Object):
            return owner[node.detail]
        if isinstance(owner, _Instance):
            return self.imported(getattr(owner.value, node.detail), owner.path + node.detail)
        if not isinstance(owner, Module):
            return self.calls.unsupported(f"prim::GetAttr of '{node.detail}', on no module")
        if owner.module is None:
            raise GeError(
                f"the graph reads '{node.detail}' of its module, which its text does not hold; "
                "save the module by torch.jit.save, and give the .pt file, or print its "
                "inlined_graph if it has no weights"
            )
        return self.imported(owner.module.getattr(node.detail), owner.path + node.detail)

    def _set_attribute(self, node: ScriptNode, owner: Any, value: Any) -> None:
        if not isinstance(owner, _Object):
            raise GeError(
                f"assigns to the attribute '{node.detail}', and a graph keeps no state between "
                "calls; make it an input and an output"
            )
        self._check_changeable(owner)
        owner[node.detail] = value

    def _call(self, node: ScriptNode, *arguments: Any) -> Any:
        owner = arguments[0] if arguments else None
        if callable(node.detail):
            graph = node.detail()
        elif node.method is not None and isinstance(owner, _Object | _Instance):
            graph = node.method()
        elif owner is UNKNOWN:
            return UNKNOWN
        elif isinstance(owner, Module) and owner.module is not None:
            if (key := (owner.module._type().qualified_name(), node.detail)) not in self._graphs:
                self._graphs[key] = graph_of(owner.module._get_method(node.detail).graph)
            graph = self._graphs[key]
        else:
            return self._get_attribute(node, owner)
        self._callers.append((node, self.builder.place))
        try:
            outputs = self.run(graph, arguments, {})
        finally:
            self._callers.pop()
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _python_call(self, node: ScriptNode, *arguments: Any) -> Any:
        if callable(node.detail):
            return self._call(node, *arguments)
        raise GeError(
            f"calls '{node.detail}', which is not TorchScript: it is under @torch.jit.ignore, or "
            "is an autograd.Function; remove the call, or let it be scripted"
        )

    def _raise(self, node: ScriptNode, text: str, kind: str | None = None) -> Any:
        if text.startswith(_IGNORED):
            raise GeError("calls a method that is under @torch.jit.unused, and so has no graph")
        raise self._raised(f"{kind.rpartition('.')[2]}: {text}" if kind else text)

    def _tuple(self, node: ScriptNode, *items: Any) -> Any:
        return namedtuple("Named", node.detail, rename=True)(*items) if node.detail else items

    def _is_instance(self, node: ScriptNode, value: Any) -> bool:
        return any(script_builtins.is_instance(value, type) for type in node.detail)

    def _with(self, node: ScriptNode, *_: Any) -> None:
        """Skip a `with` for gradients or the profiler, which changes no value; refuse others."""
        unsupported_if(
            not str(node.detail).startswith("__torch__.torch.autograd."), f"of {node.detail}"
        )

    def _to_list(self, node: ScriptNode, tensor: MutableTensor, *_: Any) -> Any:
        return to_list(self.memory.read(tensor))

    def _chunks(self, node: ScriptNode, tensor: MutableTensor) -> Any:
        return self.calls.call(schema_of(torch.ops.aten.chunk.default), [tensor, *node.detail], {})

    def _print(self, node: ScriptNode, *_: Any) -> None:
        self.builder.warn("the graph leaves out a call of print()")


def _has_tensor(node: ScriptNode, inputs: list[Any]) -> bool:
    kinds = MutableTensor | ComplexTensor
    return node.gives_tensor or any(isinstance(x, kinds) for x in leaves(inputs))


def _on_tensor(node: ScriptNode) -> bool:
    return node.schema is not None and node.schema.takes_tensor


def _blocks(graph: ScriptGraph) -> list[ScriptGraph]:
    return [graph, *(block for node in graph.walk() for block in node.blocks)]


def _is_for_import(body: ScriptGraph) -> bool:
    """Whether a loop makes a list or works only on numbers, as loops over sizes do."""
    nodes = list(body.walk())
    return any(n.kind == "aten::append" for n in nodes) or not any(n.gives_tensor for n in nodes)


_CALLS = ("prim::CallMethod", "prim::CallFunction", "prim::TupleConstruct", "prim::PythonOp")
_GIVE_LISTS = (
    "prim::If",
    "prim::Loop",
    "prim::ListUnpack",
    "prim::TupleUnpack",
    "prim::ConstantChunk",
)
_HANDLERS: dict[str, Callable[..., Any]] = {
    "prim::Constant": Interpreter._constant,
    "prim::Uninitialized": lambda *_: control.UNSET,
    "prim::GetAttr": Interpreter._get_attribute,
    "prim::SetAttr": Interpreter._set_attribute,
    "prim::CreateObject": lambda *_: _Object(),
    "prim::CallMethod": Interpreter._call,
    "prim::CallFunction": Interpreter._call,
    "prim::PythonOp": Interpreter._python_call,
    "prim::RaiseException": Interpreter._raise,
    "prim::TupleConstruct": Interpreter._tuple,
    "prim::TupleUnpack": lambda _, __, items: items,
    "prim::ListUnpack": lambda _, __, items: items,
    "prim::isinstance": Interpreter._is_instance,
    "prim::tolist": Interpreter._to_list,
    "prim::ConstantChunk": Interpreter._chunks,
    "prim::Enter": Interpreter._with,
    "prim::Exit": lambda *_: None,
    "prim::Print": Interpreter._print,
}
