"""A C session's tensors: checking its inputs, placing its outputs, and keeping its state.

Each output has two buffers, and takes the second only if an input lies in the first. That is so for
state, and for a caller who passes the last result back.
"""

from __future__ import annotations

from ge_mlir.runtime.calculator import ARGUMENT, Routine
from ge_mlir.runtime.executable import Executable, Port
from ge_mlir.runtime.in_place import GROWTH, first_shapes, to_stored
from ge_mlir.runtime.routines import PhaseRoutines
from ge_mlir.runtime.standalone.assembler import Operand, Word
from ge_mlir.runtime.standalone.memory import DATA, RANK, SHAPE, TENSOR, TOO_LARGE, Memory, Status
from ge_mlir.support.lazy import Array


class Tensors:
    """How the routines find tensors in an array of `ge_tensor`."""

    def input(self, routine: Routine, index: int, port: Port, rank: int) -> tuple[int, int]:
        return routine.load(ARGUMENT, 8 * (TENSOR * index + SHAPE)), self.output(routine, index)

    def output(self, routine: Routine, index: int) -> int:
        return routine.load(ARGUMENT, 8 * (TENSOR * index + DATA))


def stored_defaults(executable: Executable) -> dict[str, Array]:
    """The defaults of the inputs, as kernels see them."""
    axes = {executable.inputs[pair.input].name: pair.axis for pair in executable.state}
    return {name: to_stored(x, axes.get(name)) for name, x in executable.defaults.items()}


def _element_bytes(port: Port) -> int:
    return port.spec.dtype.numpy.itemsize


def _fill(tensor: Word, data: Operand, rank: Operand, shape: Operand) -> None:
    tensor[DATA], tensor[RANK], tensor[SHAPE] = data, rank, shape


class Ports:
    def __init__(self, memory: Memory, executable: Executable, defaults: dict[str, Word]) -> None:
        """`defaults` has the address of each of `stored_defaults`."""
        self._defaults = defaults
        self._memory, self._code, self._executable = memory, memory.code, executable
        self.inputs = memory.field(TENSOR * len(executable.inputs))
        self.outputs = memory.field(TENSOR * len(executable.outputs))
        self.has_state, self.has_seed, self.seed = (memory.field() for _ in range(3))
        self._buffers = [memory.buffer(2) for _ in executable.outputs]
        shapes = executable.shapes_of_inputs
        self._shapes = {
            pair.input: memory.field(len(shapes[pair.input])) for pair in executable.state
        }
        self._undoing = {
            pair.output: (memory.buffer(), memory.field(2)) for pair in executable.state
        }
        """For state: a copy of the rows that a run may change, and their address and size."""
        self._code.function("accept", self._accept, 6)
        self._code.function("place", self._place, 4)
        self._code.function("extend", self._extend, 9)

    def _input(self, session: Word, index: int) -> Word:
        return session.at(self.inputs + TENSOR * index)

    def _output(self, session: Word, index: int) -> Word:
        return session.at(self.outputs + TENSOR * index)

    # Inputs

    def take(self, session: Word, given: Word) -> None:
        """Fill the table of inputs: the caller's, the defaults, the state and the seed."""
        code, executable = self._code, self._executable
        for _, undo in self._undoing.values():
            session[undo + 1] = 0
        for number, index in enumerate(executable.given_inputs):
            port, tensor = executable.inputs[index], given.at(TENSOR * number)
            if port.name in executable.defaults:
                shape = executable.defaults[port.name].shape
                default = code.table([self._defaults[port.name], len(shape), code.table(shape)])
                tensor = tensor[DATA].choose(tensor, default)
            rank, own = len(executable.shapes_of_inputs[index]), self._input(session, index)
            code.leave_if(
                code.call("accept", session, tensor, own, port.name, rank, _element_bytes(port))
            )
        with code.when(session[self.has_state].eq(0)):
            self._start_state(session)
        if executable.draws:
            with code.when(session[self.has_seed].eq(0)):
                code.call("getentropy", session.at(self.seed), 8)
            session[self.has_seed] = 0
            _fill(self._input(session, len(executable.inputs) - 1), session.at(self.seed), 0, 0)

    def _accept(
        self, session: Word, given: Word, own: Word, name: Word, rank: Word, element: Word
    ) -> None:
        def refuse(condition: Word, expected: str, *values: Operand) -> None:
            message = f"expected the input '%s' to have {expected}"
            self._memory.fail_if(session, condition, Status.BAD_INPUT, message, name, *values)

        refuse(given[RANK].ne(rank), "rank %ld, found %ld", rank, given[RANK])
        refuse(rank.ne(0) & (shape := given[SHAPE]).eq(0), "a shape, found NULL")
        for axis in self._code.loop(rank):
            refuse(shape[axis] < 0, "no negative size, found %ld on axis %ld", shape[axis], axis)
        size = self._memory.size_of(shape, rank, element)
        refuse(size >= TOO_LARGE, "a size that memory can hold")
        refuse(size.ne(0) & given[DATA].eq(0), "data, found NULL")
        _fill(own, size.choose(given[DATA], session), rank, shape)

    def _start_state(self, session: Word) -> None:
        code, executable = self._code, self._executable
        sizes = {
            index: [
                self._input(session, index)[SHAPE][n]
                for n in range(len(executable.model_shape(index)))
            ]
            for index in executable.given_inputs * bool(executable.state)
        }
        for pair, first in zip(executable.state, first_shapes(executable, sizes), strict=True):
            port, shape = executable.inputs[pair.input], session.at(self._shapes[pair.input])
            if (default := executable.defaults.get(port.name)) is not None:
                first = list(default.shape)
            if pair.axis:
                first.insert(0, first.pop(pair.axis))
            for axis, size in enumerate(first):
                shape[axis] = size
            size = self._memory.size_of(shape, len(first), _element_bytes(port))
            data = self._memory.reserve(session, session.at(self._buffers[pair.output]), size)
            if default is None:
                code.call("memset", data, 0, size)
            else:
                code.call("memcpy", data, self._defaults[port.name], size)
            _fill(self._input(session, pair.input), data, len(first), shape)

    # Outputs

    def allocate(self, session: Word, phase: PhaseRoutines) -> None:
        """Give memory to the outputs whose shapes this plan has computed."""
        code = self._code

        def described(number: int, shape: slice) -> tuple[Word, Word, Word, int]:
            tensor, element = (
                self._output(session, number),
                _element_bytes(self._executable.outputs[number]),
            )
            _fill(tensor, 0, shape.stop - shape.start, session.at(shape.start))
            return session, tensor, session.at(self._buffers[number]), element

        for number, shape, _ in phase.outputs:
            code.leave_if(code.call("place", *described(number, shape)))
        for number, input, shape, start, stop in phase.state:
            rows = self._input(session, input), session[start], session[stop]
            undoing = map(session.at, self._undoing[number])
            code.leave_if(code.call("extend", *described(number, shape), *rows, *undoing))

    def _place(self, session: Word, tensor: Word, buffers: Word, element: Word) -> None:
        is_read = self._code.local(0)
        for index in self._code.loop(len(self._executable.inputs)):
            offset = session[index * TENSOR + (self.inputs + DATA)] - buffers[0]
            is_read[0] |= (offset >= 0) & (offset < buffers[1])
        size = self._memory.size_of(tensor[SHAPE], tensor[RANK], element)
        tensor[DATA] = self._memory.reserve(session, buffers.at(is_read[0] * 2), size)

    def _extend(
        self,
        session: Word,
        tensor: Word,
        buffers: Word,
        element: Word,
        past: Word,
        start: Word,
        stop: Word,
        saved: Word,
        undo: Word,
    ) -> None:
        """Place state that starts as the old one: where that lies, if there is room."""
        code, memory = self._code, self._memory
        is_first = past[DATA].eq(buffers[0])
        home, other = buffers.at(is_first.choose(0, 2)), buffers.at(is_first.choose(2, 0))
        old, new = (memory.size_of(x[SHAPE], x[RANK], element) for x in (past, tensor))
        with code.when(new >= home[1]):
            tensor[DATA] = memory.reserve(session, other, new * GROWTH, is_filled=False)
            code.call("memcpy", tensor[DATA], past[DATA], old.at_most(new))
            code.leave()
        memory.release(other)
        tensor[DATA], row = past[DATA], memory.size_of(past[SHAPE].at(1), past[RANK] - 1, element)
        with code.when((size := (stop.at_most(past[SHAPE][0]) - start) * row) > 0):
            code.call(
                "memcpy", memory.reserve(session, saved, size), past[DATA] + start * row, size
            )
            undo[0], undo[1] = past[DATA] + start * row, size

    def undo(self, session: Word) -> None:
        for saved, undo in self._undoing.values():
            with self._code.when(size := session[undo + 1]):
                self._code.call("memcpy", session[undo], session[saved], size)

    def give(self, session: Word, wanted: Word) -> None:
        """After a run that has succeeded: keep the state, and describe the other outputs."""
        code, executable = self._code, self._executable
        for input, output, _, empty_keeps in executable.state:
            new, old = self._output(session, output), self._input(session, input)
            size = self._memory.size_of(new[SHAPE], new[RANK], 1)
            with code.when(size.ne(0) | (not empty_keeps)):
                old[DATA] = new[DATA]
                code.call("memcpy", old[SHAPE], new[SHAPE], old[RANK] * 8)
        session[self.has_state] = 1
        for number, index in enumerate(executable.returned_outputs):
            code.call(
                "memcpy", wanted.at(TENSOR * number), self._output(session, index), 8 * TENSOR
            )
