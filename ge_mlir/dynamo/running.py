"""Running one graph of `torch.compile`, with a program for each set of weights that it gets."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ge_mlir.dialects import ge
from ge_mlir.dynamo.boundary import Boundary, in_tensors
from ge_mlir.dynamo.importing import Refusal, imported
from ge_mlir.dynamo.packing import worth_packing
from ge_mlir.dynamo.ports import Ports
from ge_mlir.dynamo.settings import Settings
from ge_mlir.dynamo.watching import Watch
from ge_mlir.formats.torch.sources import of_stack_trace
from ge_mlir.formats.torch.weights import identity
from ge_mlir.runtime.abi import KernelFault, fault_cause
from ge_mlir.runtime.program import Program
from ge_mlir.support import forks, reporting
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import GeError, Location

_MOST_PROGRAMS = 128
"""Dynamo uses one graph for every module of a class, such as the layers of a network."""
_SHORT_LIFE = 8
_MOST_SHORT_LIVES = 2
"""A weight that has twice changed within a few calls of being packed becomes an input."""


class _RunError(GeError, RuntimeError):
    """A failure on the values of a call, which code that was written for eager torch can catch."""


class _RangeError(_RunError, IndexError):
    """Eager torch raises either for an index that is out of range, depending on the op."""


@dataclass
class _Packed:
    program: Program
    ports: Ports
    draws: bool
    weights: dict[int, tuple[weakref.ref[Any], Hashable]]
    memories: list[Any]
    """Held, so that no other weight gets one of the addresses that the program is found by."""
    watch: Watch | None
    calls: int = 0
    has_warned: bool = False

    def moved(self) -> list[int]:
        """The weights that have been given other memory, as by `p.data = ...`."""
        alive = ((index, ref(), place) for index, (ref, place) in self.weights.items())
        return [index for index, x, place in alive if x is not None and identity(x) != place]


class CompiledGraph:
    """Raises a `Refusal`, before it has computed anything, if it cannot be compiled."""

    def __init__(self, module: Any, weights: set[int], settings: Settings, left: list[str]) -> None:
        """`left` names what stays with torch, of the graph that this is a part of."""
        self._module, self._settings, self._left = module, settings, left
        self._boundary = Boundary(module)
        self._only_views = not self._boundary.computed and not self._boundary.has_checks
        nodes = module.graph.find_nodes(op="placeholder")
        self._read = {x for x in nodes if any(user.op != "output" for user in x.users)}
        fixed = {nodes[n] for n in weights if _is_static(nodes[n].meta.get("val"))} & self._read
        packed = fixed if settings.packs_all else worth_packing(module, fixed)
        self._programs: dict[Hashable, _Packed] = {}
        self._arrange([n for n, node in enumerate(nodes) if node in packed], is_dynamic=True)
        self._short_lives: Counter[int] = Counter()
        self._lock = forks.Lock()

    def _arrange(self, constants: Sequence[int], *, is_dynamic: bool) -> None:
        self._ports = Ports(self._module, self._read, constants, is_dynamic=is_dynamic)
        self._programs.clear()

    def __call__(self, inputs: Sequence[Any]) -> Any:
        if self._only_views:
            return self._boundary.results(inputs, [])
        threads = torch.get_num_threads()
        with self._lock:
            packed = self._program_for(inputs, threads)
        # From torch's generator, so that torch.manual_seed makes a run repeat.
        seed = int(torch.randint(2**62, (), device="cpu")) if packed.draws else None
        try:
            arrays = packed.ports.arrays(inputs)
            outputs = in_tensors(lambda: packed.program.run(arrays, threads, seed=seed))
        except GeError as error:
            is_index = error.message.startswith(fault_cause(KernelFault.INDEX_OUT_OF_RANGE))
            raise (_RangeError if is_index else _RunError)(error.message, error.location) from None
        looks = packed.calls.bit_count() == 1 and not packed.has_warned  # ever more rarely
        if looks and (fallbacks := packed.program.fallbacks):
            packed.has_warned = True
            reporting.warn(f"these steps run by NumPy: {'; '.join(fallbacks)}", Location())
        return self._boundary.results(inputs, outputs)

    def _program_for(self, inputs: Sequence[Any], threads: int) -> _Packed:
        packed = self._programs.pop(key := self._ports.key(inputs), None)
        if packed and packed.watch and (changed := packed.watch.changed(threads)):
            self._retire(packed, [list(packed.weights)[number] for number in changed])
            packed = None
        if packed is None:
            self._drop_outdated()
            packed = self._compiled(inputs)
            key = self._ports.key(inputs)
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
        steady = [n for n in self._ports.constants if self._short_lives[n] < _MOST_SHORT_LIVES]
        if steady != self._ports.constants:
            self._arrange(steady, is_dynamic=self._ports.is_dynamic)

    def _compiled(self, inputs: Sequence[Any]) -> _Packed:
        weights = {index: inputs[index] for index in self._ports.constants}
        is_watched = weights and not self._settings.freeze
        cache = self._settings.context.cache
        watch = Watch(list(weights.values()), cache=cache) if is_watched else None
        with rare_collections():
            module = self._imported(inputs)
        return _Packed(
            self._settings.compile(module, self._left),
            self._ports,
            any(isinstance(op, ge.Random) for op in module.walk()),
            {index: (weakref.ref(x), identity(x)) for index, x in weights.items()},
            [x.detach() for x in weights.values()],
            watch,
        )

    def _imported(self, inputs: Sequence[Any]) -> Any:
        try:
            return imported(self._module, self._ports, inputs, self._boundary.computed)
        except Refusal as refusal:
            if not (self._ports.is_dynamic and self._ports.has_symbols):
                raise
            self._arrange(self._ports.constants, is_dynamic=False)  # some ops need static shapes
            module = self._imported(inputs)
            trace = refusal.node.meta.get("stack_trace") if refusal.node else None
            message = f"the graph is compiled for each shape, because of {refusal.cause}"
            reporting.warn(message, of_stack_trace(trace or ""))
            return module


def _is_static(example: Any) -> bool:
    return isinstance(example, torch.Tensor) and all(
        isinstance(size, int) for size in (*example.shape, *example.stride())
    )
