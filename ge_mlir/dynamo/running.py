"""Running one graph of `torch.compile`, with a program for each set of weights that it gets."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.dynamo.boundary import Boundary
from ge_mlir.dynamo.settings import Settings
from ge_mlir.dynamo.watching import Watch
from ge_mlir.formats.torch.function import FunctionBuilder
from ge_mlir.formats.torch.fx import FxInterpreter, declare_input, strided_inputs
from ge_mlir.formats.torch.schemas import schema_of
from ge_mlir.formats.torch.weights import WeightTable, array_of, identity, tensor_spec
from ge_mlir.runtime.program import Program
from ge_mlir.support import forks, reporting
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import GeError, Location, require

_MOST_PROGRAMS = 128
"""Dynamo uses one graph for every module of a class, such as the layers of a network."""
_SHORT_LIFE = 8
_MOST_SHORT_LIVES = 2
"""A weight that has twice changed within a few calls of being packed becomes an input."""


class _RunError(GeError, RuntimeError):
    """A failure on the values of a call, which code that was written for eager torch can catch."""


@dataclass
class _Packed:
    program: Program
    inputs: list[int]
    """Which of the graph's inputs the program takes."""
    weights: dict[int, tuple[weakref.ref[Any], Hashable]]
    memories: list[Any]
    """Held, so that no other weight gets one of the addresses that the program is found by."""
    watch: Watch
    calls: int = 0
    has_warned: bool = False

    def moved(self) -> list[int]:
        """The weights that have been given other memory, as by `p.data = ...`."""
        alive = ((index, ref(), place) for index, (ref, place) in self.weights.items())
        return [index for index, x, place in alive if x is not None and identity(x) != place]


class CompiledGraph:
    _boxed_call = True

    def __init__(self, module: Any, weights: set[int], settings: Settings) -> None:
        self._module, self._settings = module, settings
        self._boundary = Boundary(module)
        self._nodes = module.graph.find_nodes(op="placeholder")
        has_checks = any(
            word in str(node.target)
            for inner in module.modules()
            for node in inner.graph.nodes
            for word in ("_assert", "_constrain_range")
        )
        self._only_views = not self._boundary.computed and not has_checks
        examples = [node.meta.get("val") for node in self._nodes]
        self._tensors = [i for i, x in enumerate(examples) if isinstance(x, torch.Tensor)]
        self._weights = [
            index
            for index in self._tensors
            if index in weights and (settings.freeze or not _is_only_looked_up(self._nodes[index]))
        ]
        self._sizes = {
            str(size.node.expr): (index, axis)
            for index in self._tensors
            for axis, size in enumerate(examples[index].shape)
            if isinstance(size, torch.SymInt) and index not in weights
        }
        self._numbers = [
            index
            for index, (node, x) in enumerate(zip(self._nodes, examples, strict=True))
            if index not in self._tensors and node.users and _symbol(x) not in self._sizes
        ]
        """The inputs that are numbers and no tensor's size. Each value gets its own program."""
        strided = strided_inputs(module)
        self._strided = [index for index in self._tensors if self._nodes[index] in strided]
        """The inputs of `as_strided`. Dynamo does not guard where they start in their storage."""
        self._is_dynamic = bool(self._sizes)
        self._programs: dict[Hashable, _Packed] = {}
        self._short_lives: Counter[int] = Counter()
        self._lock = forks.Lock()

    def __call__(self, inputs: list[Any]) -> Any:
        if self._only_views:
            return self._boundary.results(inputs, [])
        with self._lock:
            packed = self._program_for(inputs)
        try:
            arrays = packed.program.run(
                [array_of(inputs[i]) for i in packed.inputs], torch.get_num_threads()
            )
        except GeError as error:
            raise _RunError(error.message, error.location) from None
        if not packed.has_warned and (fallbacks := packed.program.fallbacks):
            packed.has_warned = True
            reporting.warn(f"these steps run by NumPy: {'; '.join(fallbacks)}", Location())
        return self._boundary.results(inputs, arrays[: len(self._boundary.computed)])

    def _key(self, inputs: Sequence[Any]) -> Hashable:
        has_own_shapes = self._sizes and not self._is_dynamic
        return (
            *(identity(inputs[index]) for index in self._weights),
            *(inputs[index] for index in self._numbers),
            *(inputs[index].storage_offset() for index in self._strided),
            *(inputs[index].shape for index in self._tensors if has_own_shapes),
        )

    def _program_for(self, inputs: Sequence[Any]) -> _Packed:
        packed = self._programs.pop(key := self._key(inputs), None)
        if packed is not None and (changed := packed.watch.changed(torch.get_num_threads())):
            self._retire(packed, [list(packed.weights)[number] for number in changed])
            packed = None
        if packed is None:
            self._drop_outdated()
            packed = self._compiled(inputs)
            key = self._key(inputs)
        packed.calls += 1
        self._programs[key] = packed
        if len(self._programs) > _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return packed

    def _drop_outdated(self) -> None:
        for key, packed in list(self._programs.items()):
            is_orphan = any(ref() is None for ref, _ in packed.weights.values())
            if (moved := packed.moved()) or is_orphan:
                self._programs.pop(key, None)  # retiring an earlier one may have dropped all
                self._retire(packed, moved)

    def _retire(self, packed: _Packed, changed: Sequence[int]) -> None:
        if packed.calls < _SHORT_LIFE:
            self._short_lives.update(changed)
        steady = [i for i in self._weights if self._short_lives[i] < _MOST_SHORT_LIVES]
        if steady != self._weights:
            self._weights = steady
            self._programs.clear()

    def _compiled(self, inputs: Sequence[Any]) -> _Packed:
        for index in self._tensors:
            require(inputs[index].is_cpu, "tensors on the CPU", f"one on {inputs[index].device}")
        weights = {index: inputs[index] for index in self._weights}
        watched = [] if self._settings.freeze else list(weights.values())
        watch = Watch(watched, cache=self._settings.context.cache)
        with rare_collections():
            try:
                module = self._imported(inputs)
            except GeError as error:
                if not self._is_dynamic:
                    raise
                self._is_dynamic = False  # some ops import only with static shapes
                module = self._imported(inputs)
                message = f"the graph is compiled for each shape: {error.message}"
                reporting.warn(message, error.location)
        return _Packed(
            self._settings.compile(module),
            [index for index in self._tensors if index not in weights],
            {index: (weakref.ref(x), identity(x)) for index, x in weights.items()},
            [x.detach() for x in weights.values()],
            watch,
        )

    def _imported(self, inputs: Sequence[Any]) -> ModuleOp:
        function, arguments = FunctionBuilder("main", WeightTable(copies=False)), list(inputs)
        for index in self._tensors:
            node, tensor = self._nodes[index], inputs[index]
            if index in self._weights:
                arguments[index] = function.weight(tensor)
            elif self._is_dynamic:
                arguments[index] = declare_input(function, node.name, node.meta["val"])
            else:
                arguments[index] = function.input(node.name, tensor_spec(tensor))
        for index, node in enumerate(self._nodes):
            if place := self._sizes.get(_symbol(node.meta.get("val"))):
                arguments[index] = function.memory.read(arguments[place[0]]).size(place[1])
        starts = {self._nodes[index]: inputs[index].storage_offset() for index in self._strided}
        permute = schema_of(torch.ops.aten.permute.default)
        interpreter = FxInterpreter(function, starts)
        with function.importing():
            values = interpreter.values(self._module, arguments)
            results = [
                values[node]
                if order is None
                else function.calls.call(permute, [values[node], order], {})
                for node, order in self._boundary.computed.items()
            ]
            finished = function.finish(results or [True])  # it may hold nothing but checks
        function.report_warnings()
        return ModuleOp([finished])


def _is_only_looked_up(node: Any) -> bool:
    """Whether a weight is only an embedding's table, which gains nothing by packing."""
    return all(user.target is torch.ops.aten.embedding.default for user in node.users)


def _symbol(example: Any) -> str:
    return str(example.node.expr) if isinstance(example, torch.SymInt) else ""
