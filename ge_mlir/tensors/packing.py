"""Packing: the layout that a kernel wants a constant in, as steps that can be undone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.bits import packed_bits, unpacked_bits
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec


def _winograd_filter(m: int, *eighths: int) -> Array:
    """The matrix G of F(m x m, 3 x 3), for the points that `Packing` describes."""
    if m == 2:
        return np.array([(1, 0, 0), (1 / 2, 1 / 2, 1 / 2), (1 / 2, -1 / 2, 1 / 2), (0, 0, 1)])
    points = [0, *(sign * n / 8 for n in eighths or (8, 16) for sign in (1, -1))]
    rows = [np.array([1, p, p * p]) / prod(p - q for q in points if q != p) for p in points]
    return np.array([*rows, (0, 0, 1)])


@dataclass(frozen=True)
class Packing:
    """A change of a constant's layout, as steps such as `transpose 1 0`, applied in order.

    `reshape` and `transpose` are NumPy's. `pad` appends zeros up to the given shape. `widen` turns
    narrow elements into f32. `winograd m` takes the first two axes, 3 x 3, to (m + 2) x (m + 2),
    for an m of 2 or 4. `winograd 4 a b` interpolates at ±a/8 and ±b/8, in place of ±1 and ±2.

    For integers, `bias` adds half the range to signed ones, which makes them unsigned. `join` packs
    the last axis into one unsigned word, the lowest bits first. `sum` adds along axes, in i32.
    """

    steps: tuple[str, ...] = ()

    def then(self, verb: str, *numbers: int) -> Packing:
        return Packing((*self.steps, " ".join([verb, *map(str, numbers)])))

    @property
    def is_reversible(self) -> bool:
        return not any(step.startswith(("winograd", "sum")) for step in self.steps)

    def specs(self, spec: Spec) -> list[Spec]:
        """The tensor before the first step and after each."""
        specs = [spec]
        for step in self.steps:
            try:
                specs.append(_after(specs[-1], *_parse(step)))
            except (ValueError, IndexError):
                raise GeError(f"cannot pack {specs[-1]} by '{step}'") from None
        return specs

    def apply(self, array: Array) -> Array:
        """The packed constant, as a view where that is possible."""
        for verb, numbers in map(_parse, self.steps):
            if verb in ("bias", "join"):
                before = Spec(DType.from_numpy(array.dtype), array.shape)
                array = _recoded(verb, array, before.dtype, _after(before, verb, numbers).dtype)
            elif verb == "sum":
                array = array.sum(numbers, np.int32)
            elif verb == "reshape":
                array = array.reshape(numbers)
            elif verb == "transpose":
                array = array.transpose(numbers)
            elif verb == "widen":
                array = array.astype(np.float32)
            elif verb == "winograd":
                matrix = _winograd_filter(*numbers)
                both = np.kron(matrix, matrix).astype(array.dtype)
                array = (both @ array.reshape(9, -1)).reshape(len(matrix), -1, *array.shape[2:])
            elif array.shape != numbers:
                padded = np.zeros(numbers, array.dtype)
                padded[tuple(map(slice, array.shape))] = array
                array = padded
        return array

    def undo(self, packed: Array, spec: Spec) -> Array:
        """The constant of type `spec` whose packed bytes are `packed`."""
        *befores, last = self.specs(spec)
        array = packed.view(last.dtype.numpy).reshape(last.static_shape)
        for (verb, numbers), before in zip(
            map(_parse, self.steps[::-1]), befores[::-1], strict=True
        ):
            if verb == "transpose":
                array = array.transpose(np.argsort(numbers))
            elif verb == "bias":
                array = _recoded(verb, array, before.dtype, before.dtype)
            elif verb == "join":
                words, bits = (
                    np.ascontiguousarray(array)[..., None].view(np.uint8),
                    before.dtype.bits,
                )
                array = (unpacked_bits(words, bits) if bits < 8 else words).view(before.dtype.numpy)
            elif verb == "pad":
                array = array[tuple(map(slice, before.static_shape))]
            else:
                array = array.reshape(before.static_shape).astype(before.dtype.numpy, copy=False)
        return array


def _recoded(verb: str, array: Array, source: DType, target: DType) -> Array:
    """Apply `bias`, which undoes itself, or `join`."""
    if verb == "bias":
        return (array.view(f"u{source.size}") ^ 1 << source.bits - 1).view(target.numpy)
    if source.bits < 8:
        return packed_bits(array, source.bits).view(target.numpy)[..., 0]
    words = np.empty(array.shape, array.dtype)
    for place in range(array.shape[-1]):  # NumPy is slow where its innermost loop is this short
        words[..., place] = array[..., place]
    return words.view(target.numpy)[..., 0]


def _parse(step: str) -> tuple[str, tuple[int, ...]]:
    verb, *numbers = step.split()
    return verb, tuple(map(int, numbers))


def _after(spec: Spec, verb: str, numbers: Sequence[int]) -> Spec:
    shape = spec.static_shape
    if verb == "reshape" and prod(numbers) == prod(shape):
        return spec.with_shape(numbers)
    if verb == "transpose" and sorted(numbers) == list(range(len(shape))):
        return spec.with_shape(shape[axis] for axis in numbers)
    if verb == "pad" and all(new >= old for new, old in zip(numbers, shape, strict=True)):
        return spec.with_shape(numbers)
    if verb == "widen":
        return Spec(DType.F32, shape)
    if verb == "bias" and spec.dtype.is_integer and not spec.dtype.is_unsigned:
        return Spec(DType.integer(spec.dtype.bits, is_unsigned=True), shape)
    if verb == "join" and shape[-1] * spec.dtype.bits in (8, 16, 32):
        return Spec(DType.integer(shape[-1] * spec.dtype.bits, is_unsigned=True), shape[:-1])
    if verb == "sum" and spec.dtype.is_integer and {*numbers} <= {*range(len(shape))}:
        return Spec(DType.I32, tuple(n for axis, n in enumerate(shape) if axis not in numbers))
    if verb == "winograd" and shape[:2] == (3, 3):
        m, *points = numbers
        if m in (2, 4) and (
            not points or (m == 4 and len(points) == 2 and 0 < points[0] < points[1])
        ):
            return spec.with_shape((m + 2, m + 2, *shape[2:]))
    raise ValueError(verb)
