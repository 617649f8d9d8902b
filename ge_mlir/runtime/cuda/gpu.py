"""The GPU that this process uses, and the memory and code that are put on it."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from ge_mlir.runtime.cuda.driver import (
    EMULATION_HINT,
    OLDEST_VERSION,
    Driver,
    DriverConstant,
    DriverError,
    load_driver,
)
from ge_mlir.support import forks
from ge_mlir.support.errors import GeError

_TEXT_BYTES = 4096
_opening = forks.Lock()


class Gpu:
    """The first visible device, in its primary context, which it shares with libraries like torch.

    Every call that touches the device must be made inside `current`.
    """

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._process = os.getpid()
        try:
            self.version: int = driver.get("cuDriverGetVersion")
            driver.cuInit(0)
            device = driver.get("cuDeviceGet", 0)
        except DriverError as error:
            raise GeError(f"libcuda offers no GPU: {error.message}; {EMULATION_HINT}") from None
        if self.version < OLDEST_VERSION:
            raise GeError(
                f"expected libcuda to be for CUDA {version_text(OLDEST_VERSION)} or later, found "
                f"{version_text(self.version)}; update NVIDIA's driver"
            )
        driver.cuDeviceGetName(name := ctypes.create_string_buffer(_TEXT_BYTES), len(name), device)
        self.name = name.value.decode()
        major, minor = (
            driver.get("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                DriverConstant.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                DriverConstant.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.capability: int = 10 * major + minor
        """As in an architecture's name: 90 for `sm_90`."""
        try:
            self.context: int = driver.get("cuDevicePrimaryCtxRetain", device)
        except DriverError as error:
            raise GeError(f"cannot use the GPU, {self.name}: {error.message}") from None
        _when_gone(self, _release, driver, device, self._process)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make it this thread's device, and then give back the one that the thread had."""
        if os.getpid() != self._process:
            raise GeError(
                "CUDA cannot be used in a process that was forked after its parent ran on the GPU; "
                "fork before the first run, or start processes by 'spawn'"
            )
        self.driver.cuCtxPushCurrent_v2(self.context)
        try:
            yield
        finally:
            with suppress(DriverError):  # after a crash, the first error is the one to tell
                self.driver.get("cuCtxPopCurrent_v2")

    def tie(self, owner: object, destroy: str, handle: Any) -> Any:
        """Have the driver's function `destroy` free `handle` when `owner` is gone; return it."""
        _when_gone(owner, self._destroy, destroy, handle)
        return handle

    def _destroy(self, function: str, handle: Any) -> None:
        # After a crash or a fork there is nothing left to free.
        with suppress(GeError), self.current():
            getattr(self.driver, function)(handle)


def _when_gone(owner: object, function: Callable[..., None], *arguments: object) -> None:
    """Call `function` when `owner` is collected, but not at exit, when threads may still run."""
    weakref.finalize(owner, function, *arguments).atexit = False


def _release(driver: Driver, device: int, process: int) -> None:
    if os.getpid() == process:
        with suppress(DriverError):
            driver.cuDevicePrimaryCtxRelease_v2(device)


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def open_gpu() -> Gpu:
    """Start CUDA, unless that has been done."""
    with _opening:
        return _opened(load_driver())


_opened = cache(Gpu)


class GpuMemoryError(GeError):
    pass


class DeviceMemory:
    """Bytes on the GPU, which last as long as this object. `purpose` is for the error."""

    def __init__(self, gpu: Gpu, size: int, purpose: str) -> None:
        self.size = size
        try:
            address = gpu.driver.get("cuMemAlloc_v2", max(size, 1))
        except DriverError as error:
            if error.code != DriverConstant.CUDA_ERROR_OUT_OF_MEMORY:
                raise
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            gpu.driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
            raise GpuMemoryError(
                f"out of memory on the GPU, {gpu.name}: {size:,} more bytes are needed for "
                f"{purpose}, and {free.value:,} of its {total.value:,} are free"
            ) from None
        self.address: int = gpu.tie(self, "cuMemFree_v2", address)


class LoadedKernel:
    """An entry of a PTX text, which the driver compiles for this GPU."""

    def __init__(self, gpu: Gpu, ptx: bytes, symbol: str) -> None:
        log = ctypes.create_string_buffer(_TEXT_BYTES)
        options = (ctypes.c_uint * 2)(
            DriverConstant.CU_JIT_ERROR_LOG_BUFFER,
            DriverConstant.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        )
        values = (ctypes.c_void_p * 2)(ctypes.addressof(log), len(log))
        try:
            module = gpu.driver.get("cuModuleLoadDataEx", ptx, len(options), options, values)
        except DriverError as error:
            if error.code == DriverConstant.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
                raise GeError(
                    f"the driver, for CUDA {version_text(gpu.version)}, is too old for this PTX; "
                    "update it, or compile with an earlier --arch"
                ) from None
            details = " ".join(log.value.decode(errors="replace").split())
            raise GeError(": ".join(filter(None, (error.message, details)))) from None
        gpu.tie(self, "cuModuleUnload", module)
        self.function: int = gpu.driver.get("cuModuleGetFunction", module, symbol.encode())
