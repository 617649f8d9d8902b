"""Running one executable on the GPU.

The steps between one branch or NumPy step and the next are a *sequence*, which is replayed as one
CUDA graph. A model that has neither is a single sequence.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakSet, WeakValueDictionary

from ge_mlir.runtime.abi import fault_message
from ge_mlir.runtime.cuda.driver import EMULATION_HINT, DriverError
from ge_mlir.runtime.cuda.gpu import DeviceMemory, Gpu, GpuMemoryError, LoadedKernel, open_gpu
from ge_mlir.runtime.cuda.stream import Command, CommandGraph, DeviceCopy, KernelCall, Stream
from ge_mlir.runtime.executable import BufferView, Executable, Pointer, Profile, Step
from ge_mlir.runtime.host import usable_cores
from ge_mlir.runtime.numpy_steps import Evaluate, empty_outputs, evaluate_step, view_of
from ge_mlir.support import forks
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.threads import in_threads
from ge_mlir.tensors.shapes import extent, is_dense
from ge_mlir.tensors.symbolic import fixed

_ENTRY = re.compile(rb"\.entry (\w+)\(")
_STATUS_BYTES = 4
_SAMPLE_BYTES = 256

ResultT = TypeVar("ResultT")


class _Weight(DeviceMemory):
    """A constant's copy on the GPU."""

    def __init__(self, gpu: Gpu, stream: Stream, array: Array) -> None:
        super().__init__(gpu, array.nbytes, "the weights")
        self.array = array
        stream.upload(self.address, array)
        stream.wait()


_weights: WeakValueDictionary[tuple[int, bytes], _Weight] = WeakValueDictionary()
"""By size and a sample of the bytes. A model's several shapes each derive equal weights anew."""
_machines: WeakSet[GpuMachine] = WeakSet()
_lock = forks.Lock()


def _upload_weights(gpu: Gpu, constants: Sequence[Array]) -> list[DeviceMemory]:
    def shared(array: Array) -> _Weight:
        key = array.nbytes, array[:: array.size // _SAMPLE_BYTES | 1].tobytes()
        known = _weights.get(key)
        if known and (known.array is array or np.array_equal(known.array, array)):
            return known
        _weights[key] = weight = _Weight(gpu, stream, array)
        return weight

    stream = Stream(gpu)
    with _lock:
        return list(map(shared, constants))


def _making_room(allocate: Callable[[], ResultT]) -> ResultT:
    """Call `allocate`; if the GPU is full, free every program's idle arenas and try again."""
    with suppress(GpuMemoryError):
        return allocate()
    with _lock:
        for machine in _machines:
            machine.idle.clear()
    return allocate()


def _load_kernels(gpu: Gpu, executable: Executable) -> dict[str, LoadedKernel]:
    """Load the kernels, by symbol. The driver compiles each, so they are loaded in parallel."""
    texts = {name.decode(): ptx for ptx in executable.objects for name in _ENTRY.findall(ptx)}
    kernels: dict[str, LoadedKernel] = {}
    steps: dict[str, Step] = {}
    for step in executable.steps or ():
        if step.kind == "kernel":
            steps.setdefault(step.symbol, step)

    def load(step: Step) -> None:
        try:
            with gpu.current():
                kernels[step.symbol] = LoadedKernel(gpu, texts.get(step.symbol, b""), step.symbol)
        except GeError as error:
            raise GeError(f"cannot load the kernel of {step.label}: {error.message}") from None

    in_threads(usable_cores(), [partial(load, step) for step in steps.values()])
    return kernels


def _check_architecture(gpu: Gpu, target: str) -> None:
    arch = target.rpartition(":")[2]
    if gpu.capability < int(arch.removeprefix("sm_")):
        raise GeError(
            f"the program is for {arch} or later, and the GPU, {gpu.name}, is sm_{gpu.capability}; "
            f"compile it with an --arch that is no later than the GPU; {EMULATION_HINT}"
        )


class GpuMachine:
    """Runs an executable on the GPU. Concurrent runs share kernels and weights, but no arena."""

    def __init__(self, executable: Executable, evaluate: Evaluate) -> None:
        self.steps = executable.steps or ()
        self._executable, self._evaluate = executable, evaluate
        self._gpu = gpu = open_gpu()
        _check_architecture(gpu, executable.target)
        self._kernels = _load_kernels(gpu, executable)
        with gpu.current():
            self._weights = _making_room(partial(_upload_weights, gpu, executable.constants))
        self.idle: list[_GpuWorkspace] = []
        with _lock:
            _machines.add(self)

    def run(
        self, inputs: Sequence[Array], threads: int | None, profile: Profile | None = None
    ) -> list[Array]:
        """Run once, and return the outputs."""
        with self._gpu.current():
            workspace = self._workspace()
            try:
                return workspace.run(inputs, None if profile is None else profile.nanoseconds)
            finally:
                self.idle.append(workspace)

    def _workspace(self) -> _GpuWorkspace:
        with suppress(IndexError):
            return self.idle.pop()
        parts = self._executable, self._kernels, self._weights, self._evaluate
        return _making_room(partial(_GpuWorkspace, self._gpu, *parts))


class _GpuWorkspace:
    """The memory, stream and graphs of one run at a time."""

    def __init__(
        self,
        gpu: Gpu,
        executable: Executable,
        kernels: dict[str, LoadedKernel],
        weights: list[DeviceMemory],
        evaluate: Evaluate,
    ) -> None:
        self._gpu, self._executable, self._evaluate = gpu, executable, evaluate
        self._kernels = kernels
        self._steps = executable.steps or ()
        self._stream = Stream(gpu)
        arena = DeviceMemory(gpu, executable.arena_bytes, "the intermediate tensors")
        self._stream.clear(arena.address, arena.size)
        self._spaces = {"arena": [arena], "constant": weights}
        for space, ports in (("input", executable.inputs), ("output", executable.outputs)):
            self._spaces[space] = [
                DeviceMemory(gpu, spec.nbytes if spec.is_static else 0, f"the {space} '{name}'")
                for name, spec in ports
            ]
        self._status = DeviceMemory(gpu, _STATUS_BYTES * len(self._steps), "the steps' statuses")
        self._sequences: dict[int, list[int]] = {}
        """The numbers of the steps of those that have run, by the first."""
        self._graphs: dict[tuple[int, bool], CommandGraph] = {}

    def run(self, inputs: Sequence[Array], times: Array | None) -> list[Array]:
        stream, outputs = self._stream, empty_outputs(self._executable)
        stream.clear(self._status.address, self._status.size)
        for memory, array in zip(self._spaces["input"], inputs, strict=True):
            stream.upload(memory.address, array)
        number: int | None = 0
        while number is not None and number < len(self._steps):
            step = self._steps[number]
            if step.kind == "test":
                (flag,) = stream.download(self._address(step.pointers[0]), np.empty(1, np.uint8))
                number = step.next if flag else step.otherwise
            elif step.kind == "numpy":
                start = time.perf_counter_ns()
                self._run_numpy(step, outputs)
                if times is not None:
                    times[number] += time.perf_counter_ns() - start
                number = step.next
            else:
                number = self._run_sequence(number, times)
        for memory, array in zip(self._spaces["output"], outputs, strict=True):
            if memory.size:
                stream.download(memory.address, array)
        stream.wait()
        return outputs

    def _address(self, pointer: Pointer) -> int:
        return self._spaces[pointer.space][pointer.number].address + fixed(pointer.offset)

    # Kernels and copies

    def _run_sequence(self, first: int, times: Array | None) -> int:
        """Run the sequence that starts at a step, and give the step that follows it."""
        if first in self._sequences:
            self._replay(self._sequences[first], times)
        else:
            self._sequences[first] = self._run_singly(first)
        return self._steps[self._sequences[first][-1]].next

    def _run_singly(self, number: int) -> list[int]:
        """Run a sequence step by step the first time: a crash in a graph would name no group."""
        numbers: list[int] = []
        while number < len(self._steps) and self._steps[number].kind in ("kernel", "copy"):
            numbers.append(number)
            try:
                if command := self._command(number):
                    self._stream.submit(command)
                self._check_statuses([number])
            except DriverError as error:
                raise self._crash([number], error) from None
            number = self._steps[number].next
        return numbers

    def _replay(self, numbers: list[int], times: Array | None) -> None:
        key = numbers[0], times is not None
        if key not in self._graphs:
            commands = list(filter(None, map(self._command, numbers)))
            self._graphs[key] = CommandGraph(self._gpu, commands, is_timed=times is not None)
        try:
            self._stream.replay(self._graphs[key])
            self._check_statuses(numbers)
        except DriverError as error:
            raise self._crash(numbers, error) from None
        if times is not None:
            times[list(filter(self._command, numbers))] += np.array(
                self._graphs[key].nanoseconds(), np.int64
            )

    def _command(self, number: int) -> Command | None:
        """The GPU command for a step; None if it has nothing to do."""
        step = self._steps[number]
        addresses = list(map(self._address, step.pointers))
        if not step.work_items:
            return None
        if step.kind == "copy":
            return DeviceCopy(addresses[0], addresses[1], fixed(step.work_items))
        addresses.append(self._status.address + _STATUS_BYTES * number)
        function = self._kernels[step.symbol].function
        return KernelCall(function, fixed(step.work_items), step.block_size, addresses)

    def _check_statuses(self, numbers: list[int]) -> None:
        """Wait for the steps. The first that failed is blamed, as the others read its results."""
        statuses = self._stream.download(self._status.address, np.empty(len(self._steps), np.int32))
        for number in numbers if statuses.any() else ():
            if statuses[number]:
                raise GeError(fault_message(int(statuses[number]), self._steps[number].label))

    def _crash(self, numbers: list[int], error: DriverError) -> GeError:
        labels = [self._steps[n].label for n in numbers if self._steps[n].kind == "kernel"]
        place = labels[0] if labels else "a copy"
        if len(labels) > 1:
            place = f"one of the steps from {place} to {labels[-1]}"
        return GeError(f"the GPU failed in {place}: {error.message}")

    # NumPy steps

    def _run_numpy(self, step: Step, outputs: list[Array]) -> None:
        operands = [view_of(self._fetch(*pair), 0, pair[1]) for pair in step.operand_places]
        for pointer, layout, result in evaluate_step(step, self._evaluate, operands):
            if layout.shape is None:
                outputs[pointer.number] = np.array(result, order="C")
            elif is_dense(layout.shape, layout.strides):
                self._stream.upload(self._address(pointer), result.astype(layout.dtype.numpy))
            else:
                # A slice of a concat: what lies between its rows belongs to others.
                span = self._fetch(pointer, layout)
                view_of(span, 0, layout)[...] = result
                self._stream.upload(self._address(pointer), span)

    def _fetch(self, pointer: Pointer, layout: BufferView) -> Array:
        """The bytes from a tensor's first element to its last."""
        assert layout.shape is not None
        size = 0 if 0 in layout.shape else extent(layout.shape, layout.strides) * layout.dtype.size
        if pointer.space == "constant":
            return self._executable.constants[pointer.number][pointer.offset :][:size]
        return self._stream.download(self._address(pointer), np.empty(size, np.uint8))
