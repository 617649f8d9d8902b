"""One graph of `torch.compile`: a program for each set of weights that it is called with."""

from __future__ import annotations

import threading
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
from ge_mlir.formats.torch.function import Function
from ge_mlir.formats.torch.fx import FxInterpreter, declare_input, placeholders
from ge_mlir.formats.torch.schemas import schema_of
from ge_mlir.formats.torch.values import Val
from ge_mlir.formats.torch.weights import Weights, array_of, identity, tensor_spec
from ge_mlir.runtime.program import Program
from ge_mlir.support import reporting
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import GeError, Location, require

_MOST_PROGRAMS = 128
"""Dynamo uses one graph for every module of a class, such as the layers of a network."""
_SHORT_LIFE = 8
_MOST_SHORT_LIVES = 2
"""A weight that has twice changed within a few calls of being packed becomes an input."""


@dataclass
class _Packed:
    program: Program
    inputs: list[int]
    """Which of the graph's inputs the program takes."""
    weights: dict[int, tuple[weakref.ref[Any], Hashable]]
    watch: Watch
    assertions: list[str]
    """The texts of those whose truth the program gives after its results."""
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
        self._nodes = placeholders(module)
        has_assertions = any("_assert" in str(node.target) for node in module.graph.nodes)
        self._only_views = not self._boundary.computed and not has_assertions
        examples = [node.meta.get("val") for node in self._nodes]
        self._tensors = [i for i, x in enumerate(examples) if isinstance(x, torch.Tensor)]
        self._weights = [i for i in self._tensors if i in weights]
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
        self._is_dynamic = bool(self._sizes)
        self._programs: dict[Hashable, _Packed] = {}
        self._short_lives: Counter[int] = Counter()
        self._lock = threading.Lock()

    def __call__(self, inputs: list[Any]) -> Any:
        if self._only_views:
            return self._boundary.results(inputs, [])
        with self._lock:
            packed = self._program_for(inputs)
        arrays = packed.program.run(
            [array_of(inputs[i]) for i in packed.inputs], torch.get_num_threads()
        )
        if not packed.has_warned and (fallbacks := packed.program.fallbacks):
            packed.has_warned = True
            reporting.warn(f"these steps run by NumPy: {'; '.join(fallbacks)}", Location())
        count = len(self._boundary.computed)
        for holds, text in zip(arrays[count:], packed.assertions, strict=True):
            if not holds:
                raise RuntimeError(text)  # as torch's own backends do
        return self._boundary.results(inputs, arrays[:count])

    def _key(self, inputs: Sequence[Any]) -> Hashable:
        has_own_shapes = self._sizes and not self._is_dynamic
        return (
            *(identity(inputs[index]) for index in self._weights),
            *(inputs[index] for index in self._numbers),
            *(inputs[index].shape for index in self._tensors if has_own_shapes),
        )

    def _program_for(self, inputs: Sequence[Any]) -> _Packed:
        packed = self._programs.pop(key := self._key(inputs), None)
        if packed is not None and (changed := packed.watch.changed()):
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
        watch = Watch(list(weights.values()))
        with rare_collections():
            try:
                module, assertions = self._imported(inputs)
            except GeError:
                if not self._is_dynamic:
                    raise
                self._is_dynamic = False  # some ops import only with static shapes
                module, assertions = self._imported(inputs)
        return _Packed(
            self._settings.compile(module),
            [index for index in self._tensors if index not in weights],
            {index: (weakref.ref(x), identity(x)) for index, x in weights.items()},
            watch,
            assertions,
        )

    def _imported(self, inputs: Sequence[Any]) -> tuple[ModuleOp, list[str]]:
        function, arguments = Function("main", Weights(copies=False)), list(inputs)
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
        permute, interpreter = schema_of(torch.ops.aten.permute.default), FxInterpreter(function)
        checks = function.builder.checks = []
        with function.importing():
            values = interpreter.values(self._module, arguments)
            results = [
                values[node]
                if order is None
                else function.calls.call(permute, [values[node], order], {})
                for node, order in self._boundary.computed.items()
            ]
            finished = function.finish([*results, *(Val(function.builder, x) for x, _ in checks)])
        function.report_warnings()
        return ModuleOp([finished]), [text for _, text in checks]


def _symbol(example: Any) -> str:
    return str(example.node.expr) if isinstance(example, torch.SymInt) else ""
