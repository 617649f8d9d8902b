"""Giving the GPU work: one command at a time, or a sequence of them as one CUDA graph."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ge_mlir.runtime.cuda.driver import CopyNode, DriverConstant, KernelNode
from ge_mlir.runtime.cuda.gpu import Gpu
from ge_mlir.support.lazy import Array, np


class KernelCall(NamedTuple):
    function: int
    grid: int
    block: int
    addresses: Sequence[int]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The sizes of the grid and of a block on three axes, then of dynamic shared memory."""
        return self.grid, 1, 1, self.block, 1, 1, 0


class DeviceCopy(NamedTuple):
    source: int
    target: int
    size: int


Command: TypeAlias = KernelCall | DeviceCopy


def _parameters(call: KernelCall) -> Array:
    """The driver's table of pointers to the arguments, which follow it in the same array."""
    count = len(call.addresses)
    table = np.array([*[0] * count, *call.addresses], np.uint64)
    table[:count] = table.ctypes.data + table.itemsize * np.arange(count, 2 * count)
    return table


class Stream:
    """A CUDA stream. Its work runs in order, and is done once `wait` or `download` returns."""

    def __init__(self, gpu: Gpu) -> None:
        self._driver = gpu.driver
        handle = gpu.driver.get("cuStreamCreate", DriverConstant.CU_STREAM_NON_BLOCKING)
        self._handle = gpu.tie(self, "cuStreamDestroy_v2", handle)
        self._in_flight: list[Array] = []
        """Arrays that the driver may still be reading."""

    def wait(self) -> None:
        self._driver.cuStreamSynchronize(self._handle)
        self._in_flight.clear()

    def clear(self, address: int, size: int) -> None:
        if size:
            self._driver.cuMemsetD8Async(address, 0, size, self._handle)

    def upload(self, address: int, array: Array) -> None:
        if array.size:
            self._in_flight.append(array := np.require(array, requirements="C"))
            self._driver.cuMemcpyHtoDAsync_v2(
                address, array.ctypes.data, array.nbytes, self._handle
            )

    def download(self, address: int, array: Array) -> Array:
        """Copy from the GPU into `array`, which is contiguous, and return it."""
        if array.size:
            self._in_flight.append(array)
            self._driver.cuMemcpyDtoHAsync_v2(
                array.ctypes.data, address, array.nbytes, self._handle
            )
        self.wait()
        return array

    def submit(self, command: Command) -> None:
        if isinstance(command, DeviceCopy):
            source, target, size = command
            self._driver.cuMemcpyDtoDAsync_v2(target, source, size, self._handle)
            return
        parameters = _parameters(command)
        self._driver.cuLaunchKernel(
            command.function, *command.sizes, self._handle, parameters.ctypes.data, None
        )

    def replay(self, graph: CommandGraph) -> None:
        self._driver.cuGraphLaunch(graph.handle, self._handle)


class CommandGraph:
    """Commands that run in order, for the cost of one launch.

    It is built node by node. Capturing a stream would make other threads' CUDA calls fail.
    """

    def __init__(self, gpu: Gpu, commands: Sequence[Command], *, is_timed: bool) -> None:
        self._gpu, self._driver = gpu, gpu.driver
        self._events: list[int] = []
        self._last: list[int] = []
        self._graph = gpu.driver.get("cuGraphCreate", 0)
        try:
            for command in commands:
                if is_timed:
                    self._add_event()
                self._add_command(command)
            if is_timed:
                self._add_event()
            handle = gpu.driver.get("cuGraphInstantiateWithFlags", self._graph, 0)
            self.handle: int = gpu.tie(self, "cuGraphExecDestroy", handle)
        finally:
            gpu.driver.cuGraphDestroy(self._graph)

    def nanoseconds(self) -> list[int]:
        """What each command of a timed graph took in the replay that has just ended."""
        pairs = zip(self._events, self._events[1:], strict=False)
        return [round(1e6 * self._driver.get("cuEventElapsedTime_v2", *pair)) for pair in pairs]

    def _add_event(self) -> None:
        event = self._gpu.tie(self, "cuEventDestroy_v2", self._driver.get("cuEventCreate", 0))
        self._events.append(event)
        self._add("cuGraphAddEventRecordNode", event)

    def _add_command(self, command: Command) -> None:
        if isinstance(command, KernelCall):
            parameters = _parameters(command)
            kernel = KernelNode(command.function, *command.sizes, parameters.ctypes.data)
            self._add("cuGraphAddKernelNode_v2", ctypes.byref(kernel))
            return
        copy = CopyNode(
            srcMemoryType=DriverConstant.CU_MEMORYTYPE_DEVICE,
            srcDevice=command.source,
            dstMemoryType=DriverConstant.CU_MEMORYTYPE_DEVICE,
            dstDevice=command.target,
            WidthInBytes=command.size,
            Height=1,
            Depth=1,
        )
        self._add("cuGraphAddMemcpyNode", ctypes.byref(copy), self._gpu.context)

    def _add(self, function: str, *details: object) -> None:
        before = (ctypes.c_void_p * 1)(*self._last) if self._last else None
        self._last = [self._driver.get(function, self._graph, before, len(self._last), *details)]
