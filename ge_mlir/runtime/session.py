"""Running a program call after call, with some of its outputs kept as the next call's inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ge_mlir.runtime.executable import Executable, Port, seed_array
from ge_mlir.runtime.in_place import Overwrites, first_shapes, from_stored, to_stored
from ge_mlir.support import forks
from ge_mlir.support.errors import GeError, memory_errors, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.inputs import Inputs, bind_inputs, check_input_names

Advance = Callable[[Sequence[Any], int | None, Overwrites], list[Array]]
"""Runs the program on all its inputs. State comes and goes as kernels see it."""


class Session:
    """A program with its own state, from `Program.session`.

    Sessions share the program's weights, and may run on different threads. Calls on one session
    take turns. A call that fails leaves the state as it was.
    """

    def __init__(self, executable: Executable, advance: Advance) -> None:
        self._executable, self._advance = executable, advance
        self._pairs = {executable.inputs[pair.input].name: pair for pair in executable.state}
        self._places = {executable.inputs[n].name: n for n in executable.given_inputs}
        self._returned = executable.returned_outputs
        self._state: dict[int, Array] = {}
        """By the number of the input, as kernels see it. It lacks what has no value yet."""
        self._lock = forks.Lock()

    @property
    def inputs(self) -> Sequence[Port]:
        """The inputs that `run` takes: those that are not state."""
        return tuple(self._executable.inputs[index] for index in self._places.values())

    @property
    def outputs(self) -> Sequence[Port]:
        return tuple(self._executable.outputs[index] for index in self._returned)

    def run(
        self, inputs: Inputs = (), threads: int | None = None, *, seed: int | None = None
    ) -> list[Array]:
        """The outputs that are not state, for the inputs that are not, by name or in order."""
        with self._lock:
            values, overwrites = self._values(inputs), Overwrites()
            arrays = [values[index] for index in range(len(values))]
            if self._executable.draws:
                arrays.append(seed_array(seed))
            try:
                outputs = self._advance(arrays, threads, overwrites)
                self._state = {
                    input: arrays[input] if keeps and not outputs[output].size else outputs[output]
                    for input, output, _, keeps in self._executable.state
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
            return {name: from_stored(state[x.input], x.axis) for name, x in self._pairs.items()}

    @state.setter
    def state(self, given: Mapping[str, Array]) -> None:
        require(
            isinstance(given, Mapping), "the state as arrays by input name", type(given).__name__
        )
        check_input_names(given, list(self._pairs))
        pairs = [self._pairs[name] for name in given]
        specs = [self._executable.inputs[pair.input].spec for pair in pairs]
        arrays = zip(pairs, bind_inputs(given, list(given), specs), strict=True)
        with self._lock, memory_errors():
            state = self._state | {pair.input: to_stored(x, pair.axis) for pair, x in arrays}
            # The next call decides the sizes of what is empty, unless a default would replace it.
            for name, pair in zip(given, pairs, strict=True):
                if not state[pair.input].size and name not in self._executable.defaults:
                    del state[pair.input]
            self._state = state

    def __copy__(self) -> Session:
        """A session that goes on from the same state. The two must not share its memory."""
        other = Session(self._executable, self._advance)
        with self._lock, memory_errors():
            other._state = {index: to_stored(x, None) for index, x in self._state.items()}
        return other

    def __deepcopy__(self, _: object) -> Session:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._advance.__self__.session, (), self.__copy__()._state  # type: ignore[attr-defined]

    def __setstate__(self, state: Mapping[int, Array]) -> None:
        self._state = {index: to_stored(x, None) for index, x in state.items()}

    def reset(self) -> None:
        """Empty the state. The next call decides its sizes again."""
        with self._lock:
            self._state = {}

    def _values(self, inputs: Inputs) -> dict[int, Any]:
        """Every input of the program. In the usual call, only the program checks them."""
        places, is_running = self._places, len(self._state) == len(self._pairs)
        if is_running and type(inputs) is dict and inputs.keys() == places.keys():
            return self._state | {index: inputs[name] for name, index in places.items()}
        for name in self._pairs.keys() & inputs.keys() if isinstance(inputs, Mapping) else ():
            raise GeError(f"the input '{name}' is state; to set it, assign to the session's state")
        specs, defaults = [port.spec for port in self.inputs], self._executable.defaults
        arrays = bind_inputs(inputs, list(places), specs, defaults)
        with memory_errors():
            return self._filled(dict(zip(places.values(), arrays, strict=True)))

    def _filled(self, given: dict[int, Array]) -> dict[int, Array]:
        """These inputs and the state, with what that starts as wherever it has no value yet."""
        executable, values = self._executable, self._state | given
        if all(pair.input in values for pair in executable.state):
            return values
        shapes = first_shapes(executable, {index: x.shape for index, x in given.items()})
        for (input, _, axis, _), shape in zip(executable.state, shapes, strict=True):
            if input not in values:
                name, spec = executable.inputs[input]
                start = executable.defaults.get(name, np.zeros(shape, spec.dtype.numpy))
                values[input] = to_stored(start, axis)
        return values
