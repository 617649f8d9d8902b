"""torch's tensors as weights."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable
from functools import partial
from typing import Any

import torch

from ge_mlir.dialects import ge
from ge_mlir.formats.torch.dtypes import dtype_of
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import Spec, extent
from ge_mlir.tensors.weights import Blob, ComputedBlob


def tensor_spec(tensor: Any) -> Spec:
    is_plain = tensor.layout is torch.strided and not tensor.is_nested
    require(is_plain, "a dense tensor", "a sparse or nested one")
    return Spec(dtype_of(tensor.dtype), tuple(tensor.shape))


class _Bytes:
    """Shows NumPy a tensor's memory, and keeps the tensor alive for as long as NumPy looks."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        size = extent(tensor.shape, tensor.stride()) * tensor.element_size()
        data = (tensor.const_data_ptr() or ctypes.addressof(_NOTHING), True)
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": data}


_NOTHING = ctypes.c_int64()


def memory_of(tensor: Any) -> Array:
    """The bytes from a CPU tensor's first element to its last, read-only and not copied.

    `Tensor.numpy` would count as a write, and forbid resizing the tensor ever after.
    """
    return np.asarray(_Bytes(tensor))


def array_of(tensor: Any) -> Array:
    """A read-only array on the tensor's own memory, if that is the CPU's."""
    spec = tensor_spec(tensor)
    require(not tensor.is_meta, "a tensor that has data", "one on the meta device")
    tensor = tensor if tensor.is_cpu and not tensor.is_neg() else tensor.cpu().resolve_neg()
    strides = [stride * spec.dtype.size for stride in tensor.stride()]
    if 0 in tensor.shape:
        return np.empty(tensor.shape, spec.dtype.numpy)
    return np.ndarray(tensor.shape, spec.dtype.numpy, memory_of(tensor), 0, strides)


def identity(tensor: Any) -> Hashable:
    """A key that is equal for tensors on the same elements of memory, as tied weights are."""
    return tensor.const_data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.device


class WeightTable:
    """One blob for each distinct tensor."""

    def __init__(self, *, copies: bool) -> None:
        """Unless it `copies`, nothing may change the tensors while a module refers to them."""
        self._copies = copies
        self._blobs: dict[Hashable, tuple[Any, Blob]] = {}

    def constant(self, tensor: Any) -> ge.Const:
        spec = tensor_spec(tensor)
        if (key := identity(tensor)) not in self._blobs:
            array_of(tensor[:0] if tensor.ndim else tensor)  # refuses one without data now
            if self._copies:
                blob = ComputedBlob.holding(np.array(array_of(tensor), order="C"))
            else:
                blob = ComputedBlob(partial(array_of, tensor.detach()), spec.nbytes)
            self._blobs[key] = tensor, blob
        return ge.Const.of_blob(spec, self._blobs[key][1])
