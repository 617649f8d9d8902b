"""The calls that we make of the CUDA driver API, by ctypes.

Names, signatures, structures and constants are those of `cuda.h`, and a test holds them to it.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint, c_void_p
from ctypes import c_ulonglong as c_address
from enum import IntEnum
from functools import cache
from typing import Any

from ge_mlir.support.errors import GeError, Location

LIBRARY = "libcuda.so.1"
OLDEST_VERSION = 12000
"""CUDA 12.0, as the driver counts."""
EMULATION_HINT = "--emulate, or emulate=True in Python, runs the kernels on the CPU"


class DriverConstant(IntEnum):
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    CU_JIT_ERROR_LOG_BUFFER = 5
    CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6
    CU_MEMORYTYPE_DEVICE = 2
    CU_STREAM_NON_BLOCKING = 1


class KernelNode(ctypes.Structure):
    c_name = "CUDA_KERNEL_NODE_PARAMS"
    _fields_ = (
        ("func", c_void_p),
        *((f"{part}Dim{axis}", c_uint) for part in ("grid", "block") for axis in "XYZ"),
        ("sharedMemBytes", c_uint),
        *((name, c_void_p) for name in ("kernelParams", "extra", "kern", "ctx")),
    )


def _end_of_copy(end: str, reserved: str) -> tuple[tuple[str, Any], ...]:
    return (
        *((end + name, c_size_t) for name in ("XInBytes", "Y", "Z", "LOD")),
        (f"{end}MemoryType", c_uint),
        (f"{end}Host", c_void_p),
        (f"{end}Device", c_address),
        (f"{end}Array", c_void_p),
        (reserved, c_void_p),
        *((end + name, c_size_t) for name in ("Pitch", "Height")),
    )


class CopyNode(ctypes.Structure):
    c_name = "CUDA_MEMCPY3D"
    _fields_ = (
        *_end_of_copy("src", "reserved0"),
        *_end_of_copy("dst", "reserved1"),
        *((name, c_size_t) for name in ("WidthInBytes", "Height", "Depth")),
    )


_HANDLE, _NEW_HANDLE = c_void_p, POINTER(c_void_p)
_NEW_NODE = _NEW_HANDLE, _HANDLE, POINTER(_HANDLE), c_size_t
"""The node, its graph, and the nodes that it waits for."""

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (POINTER(c_int),),
    "cuGetErrorName": (c_uint, POINTER(c_char_p)),
    "cuGetErrorString": (c_uint, POINTER(c_char_p)),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_char_p, c_int, c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_uint, c_int),
    "cuDevicePrimaryCtxRetain": (_NEW_HANDLE, c_int),
    "cuDevicePrimaryCtxRelease_v2": (c_int,),
    "cuCtxPushCurrent_v2": (_HANDLE,),
    "cuCtxPopCurrent_v2": (_NEW_HANDLE,),
    "cuMemGetInfo_v2": (POINTER(c_size_t), POINTER(c_size_t)),
    "cuMemAlloc_v2": (POINTER(c_address), c_size_t),
    "cuMemFree_v2": (c_address,),
    "cuMemsetD8Async": (c_address, c_ubyte, c_size_t, _HANDLE),
    "cuMemcpyHtoDAsync_v2": (c_address, c_void_p, c_size_t, _HANDLE),
    "cuMemcpyDtoHAsync_v2": (c_void_p, c_address, c_size_t, _HANDLE),
    "cuMemcpyDtoDAsync_v2": (c_address, c_address, c_size_t, _HANDLE),
    "cuModuleLoadDataEx": (_NEW_HANDLE, c_char_p, c_uint, POINTER(c_uint), POINTER(c_void_p)),
    "cuModuleGetFunction": (_NEW_HANDLE, _HANDLE, c_char_p),
    "cuModuleUnload": (_HANDLE,),
    "cuStreamCreate": (_NEW_HANDLE, c_uint),
    "cuStreamSynchronize": (_HANDLE,),
    "cuStreamDestroy_v2": (_HANDLE,),
    "cuLaunchKernel": (_HANDLE, *[c_uint] * 7, _HANDLE, c_void_p, c_void_p),
    "cuGraphCreate": (_NEW_HANDLE, c_uint),
    "cuGraphAddKernelNode_v2": (*_NEW_NODE, POINTER(KernelNode)),
    "cuGraphAddMemcpyNode": (*_NEW_NODE, POINTER(CopyNode), _HANDLE),
    "cuGraphAddEventRecordNode": (*_NEW_NODE, _HANDLE),
    "cuGraphInstantiateWithFlags": (_NEW_HANDLE, _HANDLE, ctypes.c_ulonglong),
    "cuGraphLaunch": (_HANDLE, _HANDLE),
    "cuGraphDestroy": (_HANDLE,),
    "cuGraphExecDestroy": (_HANDLE,),
    "cuEventCreate": (_NEW_HANDLE, c_uint),
    "cuEventElapsedTime_v2": (POINTER(c_float), _HANDLE, _HANDLE),
    "cuEventDestroy_v2": (_HANDLE,),
}
_BEFORE_12_8 = {"cuEventElapsedTime_v2": "cuEventElapsedTime"}


class DriverError(GeError):
    """A call that the driver refused. `code` is its `CUresult`."""

    def __init__(self, message: str, location: Location | None = None, code: int = 0) -> None:
        super().__init__(message, location)
        self.code = code


class Driver:
    """The driver library. Each name of `SIGNATURES` is a method, which may raise `DriverError`."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        if name not in SIGNATURES:
            raise AttributeError(name)
        symbol = name if hasattr(self._library, name) else _BEFORE_12_8.get(name, name)
        if not hasattr(self._library, symbol):
            raise GeError(f"expected {LIBRARY} to be NVIDIA's driver, found no {name} in it")
        function: Any = self._library[symbol]
        function.argtypes = SIGNATURES[name]
        if not name.startswith("cuGetError"):
            function.errcheck = self._check
        setattr(self, name, function)
        return function

    def get(self, name: str, *arguments: Any) -> Any:
        """Call a function that gives its result through its first parameter."""
        result = SIGNATURES[name][0]._type_()
        getattr(self, name)(ctypes.byref(result), *arguments)
        return result.value

    def _check(self, code: int, function: Any, _: object) -> int:
        if not code:
            return code
        name, text = c_char_p(), c_char_p()
        self.cuGetErrorName(code, ctypes.byref(name))
        self.cuGetErrorString(code, ctypes.byref(text))
        reason = b"%s (%s)" % (text.value or b"unknown error", name.value or b"%d" % code)
        raise DriverError(f"{function.__name__} failed: {reason.decode()}", code=code)


@cache
def load_driver() -> Driver:
    """Open the library. This does not start CUDA, so the process may still fork."""
    try:
        return Driver(ctypes.CDLL(LIBRARY))
    except OSError as error:
        raise GeError(
            f"the ptx target needs NVIDIA's driver, libcuda, to run ({error}); {EMULATION_HINT}"
        ) from None
