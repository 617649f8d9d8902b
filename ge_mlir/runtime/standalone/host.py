"""The functions that a C library exports. They do what `cpu_machine.py` and `session.py` do."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ge_mlir.runtime import calculator, launcher
from ge_mlir.runtime.abi import ALIGNMENT, KernelFault, fault_cause
from ge_mlir.runtime.executable import Executable
from ge_mlir.runtime.misfits import OVERFLOW, describe
from ge_mlir.runtime.routines import PhaseRoutines, Routines
from ge_mlir.runtime.standalone import processor
from ge_mlir.runtime.standalone.assembler import Assembler, Operand, Word
from ge_mlir.runtime.standalone.crew import Crew
from ge_mlir.runtime.standalone.memory import Memory, Status
from ge_mlir.runtime.standalone.ports import Ports, Tensors

WEIGHTS = "ge_weights"
FUNCTIONS = ("create", "run", "error", "reset", "seed", "destroy")

_FOR_EVER = 1 << 62
_UNSERVED = "; a library does not serve that case, for which Python would compile the model again"


def host_source(executable: Executable, prefix: str, offsets: Sequence[int]) -> str:
    """LLVM IR. `offsets` says where each constant, and then each default, lies from `WEIGHTS`."""
    return str(_Host(executable, prefix, offsets).code)


class _Host:
    def __init__(self, executable: Executable, prefix: str, offsets: Sequence[int]) -> None:
        self.code = code = Assembler()
        self._executable, self._steps, self._prefix = executable, executable.steps or (), prefix
        is_native = [step.kind != "plan" for step in self._steps]
        self._routines = routines = Routines(executable, is_native, Tensors())
        self._program = code.table(routines.words.code)
        self._memory = memory = Memory(code, routines.words)
        places = zip(executable.defaults, offsets[len(executable.constants) :], strict=False)
        defaults = {name: code.address(WEIGHTS, offset) for name, offset in places}
        self._ports, self._crew = Ports(memory, executable, defaults), Crew(memory, routines)
        self._arenas = {n: memory.buffer() for space, n in routines.bases if space == "arena"}
        self._why_not_created = code.table([""], is_writable=True)
        for index, phase in [*routines.phases.items(), (-1, routines.only_phase)]:
            if phase is not None:
                code.function(f"plan{index}", partial(self._plan, phase), 1)
        code.function("attempt", self._attempt, 2)
        code.function("equip", self._equip, 2)
        export = partial(code.function, is_exported=True)
        export(f"{prefix}_destroy", self._destroy, 1)
        export(f"{prefix}_create", partial(self._create, offsets), 1)
        export(f"{prefix}_run", self._run, 3)
        export(f"{prefix}_error", self._error, 1)
        export(f"{prefix}_reset", self._reset, 1)
        export(f"{prefix}_seed", self._seed, 2)

    def _calculate(self, session: Word, routine: int, argument: Operand = 0) -> Word:
        return self.code.call(calculator.SYMBOL, session, self._program + routine, argument)

    # A session's life

    def _create(self, offsets: Sequence[int], threads: Word) -> Word:
        code, routines, threads = self.code, self._routines, threads.as_int

        def refuse(condition: Word, message: str) -> None:
            with code.when(condition):
                self._why_not_created.publish(0, message)
                code.leave(0)

        for name, is_lacking in processor.lacks(code, self._executable.features):
            advice = "compile it again on this machine, or with --target cpu:generic"
            refuse(is_lacking, f"the library needs {name}, which this CPU lacks; {advice}")
        is_odd = (threads < 0) | (threads > launcher.MOST_THREADS)
        refuse(is_odd, f"expected 0 to {launcher.MOST_THREADS} threads")
        words: list[Operand] = list(routines.words.initial)
        for index, step in enumerate(self._steps):
            if step.kind != "plan":
                place = routines.rows + routines.table.place_of(index, "kernel")
                words[place] = code.address(launcher.symbol_of(step))
        for (space, number), place in routines.bases.items():
            if space == "constant":
                words[place] = code.address(WEIGHTS, offsets[number])
        found, size = code.local(0), 8 * len(words)
        refuse(code.call("posix_memalign", found, ALIGNMENT, size), "out of memory")
        code.call("memcpy", session := found[0], code.table(words), size)
        with code.when(code.call("equip", session, threads)):
            code.call(f"{self._prefix}_destroy", session)
            refuse(session, "out of memory")
        return session

    def _equip(self, session: Word, threads: Word) -> None:
        session[self._routines.own_address] = session
        for number in () if self._executable.is_planned else self._arenas:
            self._reserve_arena(session, number, self._executable.arena_bytes)
        self._calculate(session, self._routines.setup)
        self._crew.hire(session, threads.choose(threads, processor.usable_cores(self.code)))

    def _reserve_arena(self, session: Word, number: int, size: Operand) -> None:
        if number in self._arenas:
            memory = self._memory.reserve(session, session.at(self._arenas[number]), size)
            session[self._routines.bases["arena", number]] = memory

    def _destroy(self, session: Word) -> None:
        code = self.code
        code.leave_if(session.eq(0), 0)
        self._crew.disband(session)
        buffers = code.table(self._memory.buffers)
        for number in code.loop(len(self._memory.buffers)):
            code.call("free", session[buffers[number]])
        code.call("free", session)

    def _error(self, session: Word) -> Word:
        return session.choose(session.at(self._memory.message), self._why_not_created[0])

    def _reset(self, session: Word) -> None:
        with self.code.when(session):
            session[self._ports.has_state] = 0

    def _seed(self, session: Word, seed: Word) -> None:
        with self.code.when(session):
            session[self._ports.has_seed], session[self._ports.seed] = 1, seed

    # A run

    def _run(self, session: Word, inputs: Word, outputs: Word) -> None:
        code, executable = self.code, self._executable
        with code.when(session.eq(0)):
            self._why_not_created.publish(0, "expected a session, found NULL")
            code.leave(Status.BAD_INPUT)
        tables = (inputs, executable.given_inputs), (outputs, executable.returned_outputs)
        for (table, ports), name in zip(tables, ("inputs", "outputs"), strict=True):
            message = f"expected an array of {name}, found NULL"
            self._memory.fail_if(session, table.eq(0) & bool(ports), Status.BAD_INPUT, message)
        status = code.call("attempt", session, inputs)
        self._crew.dismiss(session)
        with code.when(status):
            self._ports.undo(session)
            code.leave(status)
        self._ports.give(session, outputs)

    def _attempt(self, session: Word, inputs: Word) -> None:
        code, routines, count = self.code, self._routines, len(self._steps)
        self._ports.take(session, inputs)
        self._bind(session)
        if routines.only_phase:
            code.leave_if(code.call("plan-1", session))
        plans = code.table(
            code.address(f"plan{n}") if n in routines.phases else 0 for n in range(count)
        )
        following = code.table(routines.table.row_of(step.next) for step in self._steps)
        row = code.local(routines.table.row_of(0))
        with code.repeating(lambda: row[0].ne(count)):
            with code.when(row[0] > count):
                code.leave_if(code.call(plans[index := row[0] - (count + 1)], session))
                row[0] = following[index]
            with code.when(row[0] < count):
                row[0] = self._launch(session, row[0])

    def _launch(self, session: Word, row: Word) -> Word:
        code, state = self.code, session[self._crew.current]
        row, status = code.call("ge_lead", state, row, _FOR_EVER), state[launcher.STATUS]
        with code.when(status):
            state[launcher.STATUS] = 0
            causes = code.table(map(fault_cause, range(max(KernelFault) + 2)))
            labels = code.table(step.label for step in reversed(self._steps))
            values = causes[status.at_most(max(KernelFault) + 1)], labels[row]
            self._memory.fail_if(session, status, Status.FAULT, "%s in %s", *values)
        return row

    def _bind(self, session: Word) -> None:
        executable, checks = self._executable, self._routines.size_checks
        failure = self._calculate(session, self._routines.binding, session.at(self._ports.inputs))
        self._memory.fail_if(session, failure < 0, Status.BAD_INPUT, OVERFLOW)
        words: list[Operand] = []
        for input, axis, *sizes in checks:
            words += _model_axis(executable, input, axis), executable.inputs[input].name, *sizes
        with self.code.when(failure):
            check = self.code.table(words).at((failure - 1) * 4)
            message = "expected axis %ld of the input '%s' to have size %ld, found %ld"
            values = check[0], check[1], session[check[2]], session[check[3]]
            self._memory.fail_if(session, failure, Status.BAD_INPUT, message, *values)

    def _plan(self, phase: PhaseRoutines, session: Word) -> None:
        if phase.sizes is not None:
            self._require(session, phase, self._calculate(session, phase.sizes))
        for number, word in phase.arenas:
            self._reserve_arena(session, number, session[word])
        self._ports.allocate(session, phase)
        self._calculate(session, phase.links, session.at(self._ports.outputs))
        self._crew.prepare(session, session[phase.flops], session[phase.scratch_bytes])

    def _require(self, session: Word, phase: PhaseRoutines, failure: Word) -> None:
        self._memory.fail_if(session, failure < 0, Status.BAD_INPUT, OVERFLOW)
        words: list[Operand] = []
        for requirement, sides in zip(phase.requirements, phase.sides, strict=True):
            expected, origins = describe(self._executable, requirement)
            words += expected, *sides, origins + _UNSERVED * requirement.is_assumed
        with self.code.when(failure):
            row = self.code.table(words).at((failure - 1) * 4)
            values = row[0], session[row[1]], session[row[2]], row[3]
            message = "%s, found %ld and %ld%s"
            self._memory.fail_if(session, failure, Status.BAD_INPUT, message, *values)


def _model_axis(executable: Executable, input: int, axis: int) -> int:
    """The model's number for an axis, as kernels see it."""
    leading = executable.leading_axes.get(input, 0)
    return leading if axis == 0 else axis - (axis <= leading)
