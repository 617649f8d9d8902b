"""Running a program call after call, with some of its outputs kept as the next call's inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ge_mlir.runtime.executable import Executable, Port, Requirement
from ge_mlir.runtime.in_place import Overwrites, from_stored, to_stored
from ge_mlir.support import forks
from ge_mlir.support.errors import GeError, memory_errors
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.inputs import Inputs, bind_inputs, check_input_names
from ge_mlir.tensors.shapes import Shape
from ge_mlir.tensors.symbolic import Dim, variable_name

Advance = Callable[[Sequence[Array], int | None, Overwrites], list[Array]]
"""Runs the program on all its inputs. State comes and goes as kernels see it."""


class Session:
    """A program with its own state, from `Program.session`.

    Sessions share the program's weights, and may run on different threads. Calls on one session
    take turns. A call that fails leaves the state as it was.
    """

    def __init__(self, executable: Executable, advance: Advance) -> None:
        self._executable, self._advance = executable, advance
        self._pairs = {executable.inputs[pair.input].name: pair for pair in executable.state}
        self._names = [port.name for port in executable.inputs]
        self._state: dict[str, Array] = {}
        self._lock = forks.Lock()
        kept = {pair.output for pair in executable.state}
        self._returned = [n for n in range(len(executable.outputs)) if n not in kept]
        self._ports = [port for port in executable.inputs if port.name not in self._pairs]

    @property
    def inputs(self) -> Sequence[Port]:
        """The inputs that `run` takes: those that are not state."""
        return tuple(self._ports)

    @property
    def outputs(self) -> Sequence[Port]:
        return tuple(self._executable.outputs[index] for index in self._returned)

    def run(self, inputs: Inputs = (), threads: int | None = None) -> list[Array]:
        """The outputs that are not state, for the inputs that are not, by name or in order."""
        for name in self._pairs.keys() & inputs.keys() if isinstance(inputs, Mapping) else ():
            raise GeError(f"the input '{name}' is state; to set it, assign to the session's state")
        names, specs = zip(*self._ports, strict=True) if self._ports else ((), ())
        given = dict(zip(names, bind_inputs(inputs, names, specs, self._defaults), strict=True))
        with self._lock:
            state, overwrites = self._filled(given), Overwrites()
            try:
                arrays = [given[name] if name in given else state[name] for name in self._names]
                outputs = self._advance(arrays, threads, overwrites)
                # In later steps, a merged decoder gives nothing for its encoder's keys and values.
                self._state = {
                    name: new if (new := outputs[pair.output]).size else state[name]
                    for name, pair in self._pairs.items()
                }
            except BaseException:
                overwrites.undo()
                raise
        return [outputs[index] for index in self._returned]

    @property
    def state(self) -> dict[str, Array]:
        """A copy of the state, by input name. Until the first call decides a size, it is 0.

        Assign such a dict, or part of one, to go on from there.
        """
        with self._lock, memory_errors():
            state = self._filled({})
            return {name: from_stored(state[name], pair.axis) for name, pair in self._pairs.items()}

    @state.setter
    def state(self, given: Mapping[str, Array]) -> None:
        check_input_names(given, list(self._pairs))
        specs = [self._executable.inputs[self._pairs[name].input].spec for name in given]
        arrays = zip(given, bind_inputs(given, list(given), specs), strict=True)
        with self._lock, memory_errors():
            new = {name: to_stored(array, self._pairs[name].axis) for name, array in arrays}
            self._state = {name: x for name, x in (self._state | new).items() if x.size}

    def reset(self) -> None:
        """Empty the state. The next call decides its sizes again."""
        with self._lock:
            self._state = {}

    @property
    def _defaults(self) -> Mapping[str, Array]:
        return self._executable.defaults

    def _filled(self, given: Mapping[str, Array]) -> dict[str, Array]:
        """The state, with what it starts as wherever it has no value yet."""
        if len(self._state) == len(self._pairs):
            return self._state
        executable, state = self._executable, dict(self._state)
        sizes = _known_sizes(executable, given)
        for name in self._pairs.keys() - state.keys():
            pair = self._pairs[name]
            own, dtype = _dims(executable, pair.input), executable.inputs[pair.input].spec.dtype
            following = executable.outputs[pair.output].spec.shape or own
            shape = [
                next((n for n in (dim, sizes.get(dim), other) if isinstance(n, int)), 0)
                for dim, other in zip(own, following, strict=True)
            ]
            start = self._defaults[name] if name in self._defaults else np.zeros(shape, dtype.numpy)
            state[name] = to_stored(start, pair.axis)
        return state


def _dims(executable: Executable, input: int) -> Shape:
    """An input's shape, in the plans' variables if there are any."""
    if executable.input_shapes is None:
        return executable.inputs[input].spec.shape or ()
    shape = list(executable.input_shapes[input])
    if axis := executable.leading_axes.get(input):
        shape.insert(axis, shape.pop(0))
    return tuple(shape)


def _known_sizes(executable: Executable, given: Mapping[str, Array]) -> dict[Dim, int]:
    """The sizes that these inputs have, and those that the program requires to be like them."""
    sizes: dict[Dim, int] = {}
    for index, (name, _) in enumerate(executable.inputs):
        if name in given:
            sizes.update(zip(_dims(executable, index), given[name].shape, strict=False))
    for statement in (each for step in executable.steps or () for each in step.plan):
        if isinstance(statement, Requirement) and statement.relation in _LIKENESSES:
            sides = statement.left, statement.right
            for own, other in (sides, sides[::-1]):
                if variable_name(own) and (isinstance(other, int) or other in sizes):
                    sizes.setdefault(own, other if isinstance(other, int) else sizes[other])
    return sizes


_LIKENESSES = ("equal", "broadcast to", "broadcast with")
