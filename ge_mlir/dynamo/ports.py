"""How the inputs of a graph reach its program: as constants, as arrays or as sizes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import torch

from ge_mlir.building.values import Tracer
from ge_mlir.formats.torch import complex_numbers
from ge_mlir.formats.torch.dtypes import dtype_of
from ge_mlir.formats.torch.function import FunctionBuilder
from ge_mlir.formats.torch.fx import declare_input, hint_of, strided_inputs
from ge_mlir.formats.torch.schemas import schema_of
from ge_mlir.formats.torch.weights import array_of
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import named_size

_FIRST_ADDRESS = 4096
_MEMORY = memoryview((ctypes.c_char * 2**62).from_address(_FIRST_ADDRESS))
"""All addresses as one buffer. An array on it costs a tenth of one that keeps its tensor alive."""
_address = torch.Tensor.const_data_ptr


def memory_order(example: Any) -> list[int]:
    """A tensor's axes, from the outermost in memory."""
    shape, strides = (list(map(hint_of, each)) for each in (example.shape, example.stride()))
    order = list(range(example.ndim))
    if None not in strides:
        axes = [axis for axis in order if shape[axis] != 1 and strides[axis]]
        for place, axis in zip(axes, sorted(axes, key=lambda axis: -strides[axis]), strict=True):
            order[place] = axis
    return order


def borrowed(dtype: Any, x: Any) -> Array:
    """An array that is valid only while the tensor lives."""
    if x.is_contiguous() and (address := _address(x)):
        return np.ndarray(x.shape, dtype, _MEMORY, address - _FIRST_ADDRESS)
    return array_of(x)


def _as_stored(order: Sequence[int], x: Any) -> Any:
    x = x.permute(order)
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def _symbol(example: Any) -> str:
    return str(example.node.expr) if isinstance(example, torch.SymInt) else ""


def _is_size(example: Any) -> bool:
    return isinstance(example, torch.SymInt) and example.node.expr.is_nonnegative is True


class Ports:
    def __init__(
        self, module: Any, read: set[Any], constants: Sequence[int], *, is_dynamic: bool
    ) -> None:
        """`read` has the placeholders that the program reads, and `constants` its weights.

        Unless it `is_dynamic`, a program serves one set of shapes and numbers.
        """
        self._nodes = module.graph.find_nodes(op="placeholder")
        self._examples = examples = [node.meta.get("val") for node in self._nodes]
        self.constants, self.is_dynamic = list(constants), is_dynamic
        used = [n for n, node in enumerate(self._nodes) if node in read and n not in constants]
        self._tensors = [n for n in used if isinstance(examples[n], torch.Tensor)]
        self._sizes = {
            _symbol(size): (n, axis)
            for n in self._tensors
            for axis, size in enumerate(examples[n].shape)
            if _symbol(size)
        }
        self._numbers = [n for n in used if n not in self._tensors]
        self._passed = [n for n in self._numbers if _symbol(examples[n]) not in self._sizes]
        self._passed = [n for n in self._passed if is_dynamic and _number_type(examples[n])]
        strided = strided_inputs(module)
        self._strided = [n for n, node in enumerate(self._nodes) if node in strided]
        """The inputs of `as_strided`. Dynamo does not guard where they start in their storage."""
        self._feeds = [(n, self._feed(n)) for n in (*self._tensors, *self._passed)]

    @property
    def has_symbols(self) -> bool:
        return bool(self._sizes or self._numbers)

    def key(self, inputs: Sequence[Any]) -> Hashable:
        """What a program is compiled for. Dynamo guards all else."""
        key = [_address(inputs[n]) for n in self.constants]
        key += [inputs[n].storage_offset() for n in self._strided]
        if not self.is_dynamic:
            key += [inputs[n].shape for n in self._tensors]
            key += [repr(inputs[n]) for n in self._numbers]
        return tuple(key)

    def arrays(self, inputs: Sequence[Any]) -> list[Array]:
        """The program's inputs. They must not outlive `inputs`."""
        return [feed(inputs[n]) for n, feed in self._feeds]

    def starts(self, inputs: Sequence[Any]) -> dict[Any, int]:
        return {self._nodes[n]: inputs[n].storage_offset() for n in self._strided}

    def _order(self, index: int) -> list[int]:
        example = self._examples[index]
        return list(range(example.ndim)) if index in self._strided else memory_order(example)

    def _feed(self, index: int) -> Callable[[Any], Array]:
        example = self._examples[index]
        if _is_size(example):
            return lambda size: np.empty((size, 0), np.uint8)
        if dtype := _number_type(example):
            return partial(np.array, dtype=dtype.numpy)
        order = self._order(index)
        if example.is_complex() or example.is_neg():
            return lambda x: array_of(_as_stored(order, x))
        lent = partial(borrowed, np.dtype(dtype_of(example.dtype).numpy))
        return lent if order == sorted(order) else lambda x: lent(x.permute(order))

    def declared(self, function: FunctionBuilder, inputs: Sequence[Any]) -> list[Any]:
        """The value of each placeholder, with the inputs of `function` declared for them."""
        values, tensors = list(inputs), {}
        for n in self.constants:
            values[n] = function.weight(inputs[n])
        for n in self._tensors:
            values[n] = self._tensor(
                function, n, (self._examples if self.is_dynamic else inputs)[n]
            )
            tensors[n] = function.memory.read(getattr(values[n], "real", values[n]))
        for n in self._numbers if self.is_dynamic else ():
            if n in self._passed:
                values[n] = _number(function, self._nodes[n].name, self._examples[n])
            elif place := self._sizes.get(_symbol(self._examples[n])):
                values[n] = tensors[place[0]].size(place[1])
        return values

    def _tensor(self, function: FunctionBuilder, index: int, example: Any) -> Any:
        order, is_complex = self._order(index), example.is_complex()
        shape = [*(example.shape[axis] for axis in order), *[2] * is_complex]
        dtype = example.dtype.to_real() if is_complex else example.dtype
        value: Any = declare_input(function, self._nodes[index].name, dtype, shape)
        value = complex_numbers.split(function.memory, value) if is_complex else value
        if order == sorted(order):
            return value
        inverse = np.argsort(order).tolist()
        return function.calls.call(schema_of(torch.ops.aten.permute.default), [value, inverse], {})


def _number_type(example: Any) -> DType | None:
    types = {torch.SymInt: DType.I64, torch.SymFloat: DType.F64, torch.SymBool: DType.BOOL}
    return types.get(type(example))


def _number(function: FunctionBuilder, name: str, example: Any) -> Tracer | int:
    """A size comes as that of an empty tensor, so that shapes can be formulas in it."""
    if _is_size(example):
        spec = Spec(DType.U8, (named_size(symbol := _symbol(example)), 0))
        return function.memory.read(function.input(name, spec, [symbol, ""])).size(0)
    dtype = _number_type(example)
    assert dtype is not None
    return function.number_input(name, Spec(dtype, ()))
