"""Complex tensors, each as two real ones. Views and other linear ops apply to each part alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from ge_mlir.building import fourier
from ge_mlir.building.arrays import stack, take, unsqueeze
from ge_mlir.building.values import Extent, Tracer, binary, equal, lifted, op, promoted, where
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.dtypes import PART_TYPES
from ge_mlir.formats.torch.memory import Alias, ComplexTensor, Heap, MutableTensor
from ge_mlir.formats.torch.moves import broadcast_together, filled
from ge_mlir.formats.torch.nests import leaves, map_leaves
from ge_mlir.formats.torch.rules.arithmetic import atan2
from ge_mlir.formats.torch.rules.products import product
from ge_mlir.formats.torch.schemas import Schema
from ge_mlir.formats.torch.table import Unsupported, unsupported_if
from ge_mlir.support.errors import require

Call = Callable[[Schema, Sequence[Any], Mapping[str, Any]], Any]

_LINEAR = """
_to_copy _unsafe_index _unsafe_view add alias cat clone constant_pad_nd contiguous copy cumsum
detach diagonal embedding empty_like expand flatten flip gather index index_add index_put
index_select lift_fresh lift_fresh_copy mean narrow neg new_empty new_zeros pad permute repeat
reshape resolve_conj roll rsub select select_scatter slice slice_scatter split split_with_sizes
squeeze stack sub sum t to transpose unbind unflatten unfold unsqueeze view where zeros zeros_like
empty
"""
_PARTWISE = frozenset(_LINEAR.split())
_DATA = ("self", "other", "tensors", "src", "source", "values", "value", "weight", "input")
_QUERIES = ("size", "sym_size", "dim", "numel", "sym_numel", "_assert_tensor_metadata")
_MAKERS = ("polar", "complex", "view_as_complex", "_fft_r2c")
_LONGEST_FACTOR = 4096
"""A transform of a prime length takes a table with the square of that many entries."""


@dataclass(frozen=True)
class Complex:
    real: Tracer
    imag: Tracer

    @staticmethod
    def of_pairs(pairs: Tracer) -> Complex:
        return Complex(take(pairs, 0, -1), take(pairs, 1, -1))

    @property
    def pairs(self) -> Tracer:
        return stack([self.real, self.imag], self.real.rank)


Either = Complex | Tracer


def split(memory: Heap, pairs: MutableTensor) -> ComplexTensor:
    """`view_as_complex`: the parts are views of a tensor whose last axis has two elements."""
    spec = memory.read(pairs).spec
    require(spec.dtype.is_float and (spec.shape or (0,))[-1] == 2, "pairs of floats", spec)

    def written(part: int, old: Tracer, new: Tracer) -> Tracer:
        return stack([new if n == part else take(old, n, -1) for n in (0, 1)], new.rank)

    views = (Alias(partial(take, indices=n, axis=-1), partial(written, n)) for n in (0, 1))
    real, imag = (memory.view(pairs, view, None) for view in views)
    return ComplexTensor(real, imag, pairs)


def joined(memory: Heap, z: ComplexTensor) -> MutableTensor:
    """`view_as_real`. If it must be a copy, a write to either makes the other unreadable."""
    if z.pairs is not None:
        return z.pairs
    pairs = Complex(memory.read(z.real), memory.read(z.imag)).pairs
    return memory.new(pairs, origins=z.real.storage.origins | z.imag.storage.origins)


def takes_part(schema: Schema, arguments: Mapping[str, Any]) -> bool:
    """Whether a call takes or makes complex numbers."""
    return (
        schema.name in _MAKERS
        or arguments.get("dtype") in PART_TYPES
        or any(isinstance(x, ComplexTensor | complex) for x in leaves(arguments))
    )


def has_rule(schema: Schema) -> bool:
    return schema.pure_name in _FORMULAS or schema.name in _VIEWS


def imported(memory: Heap, call: Call, schema: Schema, arguments: dict[str, Any]) -> Any:
    """The result of the op's pure form; NotImplemented if it has no rule for complex numbers."""
    name, first = schema.pure_name, next(iter(arguments.values()))
    unsupported_if(schema.has_tag("inplace_view"), "of complex numbers")
    if name in _VIEWS:
        return _VIEWS[name](memory, first)
    if name == "is_complex":
        return True
    if name in _QUERIES:
        return call(schema, [], _part(memory, arguments, 0))
    if name in _PARTWISE:
        return _partwise(memory, call, schema, arguments)
    if (formula := _FORMULAS.get(name)) is None:
        return NotImplemented

    def read(x: Any) -> Any:
        if isinstance(x, ComplexTensor):
            return Complex(memory.read(x.real), memory.read(x.imag))
        if isinstance(x, complex):
            return Complex(lifted(memory.builder, x.real), lifted(memory.builder, x.imag))
        return memory.read(x) if isinstance(x, MutableTensor) else x

    y = formula(*map(read, arguments.values()))
    if isinstance(y, Tracer):
        return memory.new(y)
    return ComplexTensor(*map(memory.new, broadcast_together(promoted(y.real, y.imag))))


def _part(memory: Heap, arguments: Mapping[str, Any], number: int) -> dict[str, Any]:
    """The arguments for the real part, which is number 0, or for the imaginary one."""

    def part(x: Any) -> Any:
        if isinstance(x, ComplexTensor | complex):
            return x.imag if number else x.real
        if number and isinstance(x, MutableTensor):
            return memory.new(filled((own := memory.read(x)).constant(0), own.shape))
        return 0 if number and x is not None else x

    given = {name: map_leaves(part, x) if name in _DATA else x for name, x in arguments.items()}
    if (dtype := given.get("dtype")) is not None:
        unsupported_if(dtype not in PART_TYPES, "from complex numbers to real ones")
        given["dtype"] = PART_TYPES[dtype]
    is_left = any(isinstance(x, ComplexTensor | complex) for x in leaves(given))
    unsupported_if(is_left, "with a complex number")
    return given


def _partwise(memory: Heap, call: Call, schema: Schema, arguments: Mapping[str, Any]) -> Any:
    name, first = schema.pure_name, next(iter(arguments.values()))
    keeps_type = name in ("copy", "index_put", "slice_scatter", "select_scatter")
    unsupported_if(keeps_type and not isinstance(first, ComplexTensor), "into real numbers")
    unsupported_if(name == "to" and "other" in arguments, "in the type of another tensor")
    real, imag = (call(schema.pure, [], _part(memory, arguments, n)) for n in (0, 1))
    if isinstance(real, list):
        return list(map(ComplexTensor, real, imag))
    return ComplexTensor(real, imag)


def _conjugate_view(memory: Heap, z: ComplexTensor) -> ComplexTensor:
    negated = Alias(Tracer.__neg__, lambda _, new: -new)
    return ComplexTensor(z.real, memory.view(z.imag, negated, None))


_VIEWS: dict[str, Callable[[Heap, Any], Any]] = {
    "view_as_complex": split,
    "view_as_real": joined,
    "real": lambda _, z: z.real,
    "imag": lambda _, z: z.imag,
    "conj": _conjugate_view,
    "_conj": _conjugate_view,
}


def _bilinear(times: Callable[[Any, Any], Tracer], a: Either, b: Either) -> Complex:
    if not isinstance(b, Complex):
        assert isinstance(a, Complex)
        return Complex(times(a.real, b), times(a.imag, b))
    if not isinstance(a, Complex):
        return Complex(times(a, b.real), times(a, b.imag))
    real = times(a.real, b.real) - times(a.imag, b.imag)
    return Complex(real, times(a.real, b.imag) + times(a.imag, b.real))


_times = partial(_bilinear, partial(binary, ge.Mul))


def _scaled_down(z: Complex) -> tuple[Tracer, Complex]:
    """A factor, and z without it, so that the squares of the parts cannot overflow."""
    size = binary(ge.Maximum, op(ge.Abs, z.real), op(ge.Abs, z.imag))
    size = where(equal(size, 0) | op(ge.IsInf, size), 1, size)
    return size, Complex(z.real / size, z.imag / size)


def _abs(z: Complex) -> Tracer:
    size, z = _scaled_down(z)
    return size * op(ge.Sqrt, z.real * z.real + z.imag * z.imag)


def _quotient(a: Either, b: Either, rounding_mode: None = None) -> Complex:
    if isinstance(b, Complex):
        size, b = _scaled_down(b)
        a, b = _times(a, _conjugate(b)), (b.real * b.real + b.imag * b.imag) * size
    assert isinstance(a, Complex)
    return Complex(a.real / b, a.imag / b)


def _conjugate(z: Complex) -> Complex:
    return Complex(z.real, -z.imag)


def _polar(size: Tracer, angle: Tracer) -> Complex:
    return Complex(size * op(ge.Cos, angle), size * op(ge.Sin, angle))


def _exp(z: Complex) -> Complex:
    y = _polar(op(ge.Exp, z.real), z.imag)
    return Complex(y.real, where(equal(z.imag, 0), z.imag, y.imag))  # not infinity times 0


def _power(z: Either, exponent: Any) -> Complex:
    unsupported_if(exponent != 2, "of complex numbers, apart from the square")
    return _times(z, z)


def _transformed(
    pairs: Tracer, axes: Sequence[int], *, is_inverse: bool = False, is_onesided: bool = False,
    length: Extent | None = None,
) -> Tracer:  # fmt: skip
    for axis in axes:
        rest = pairs.size(axis) if length is None else length
        if not isinstance(rest, int):
            raise Unsupported("along a dynamic axis")
        for factor in range(2, min(rest, _LONGEST_FACTOR) + 1):
            while not rest % factor:
                rest //= factor
        unsupported_if(rest > 1, f"of a length with a prime factor above {_LONGEST_FACTOR}")
        pairs = fourier.dft(pairs, axis, length, is_inverse=is_inverse, is_onesided=is_onesided)
    return pairs


def _normalized(y: Tracer, sizes: Sequence[Extent], normalization: int) -> Tracer:
    return y * prod(sizes) ** (-normalization / 2) if normalization else y


def _real_to_complex(x: Tracer, dim: Sequence[int], normalization: int, onesided: bool) -> Complex:
    *others, last = axes = [x.axis(axis) for axis in dim]
    y = _transformed(_transformed(unsqueeze(x, x.rank), [last], is_onesided=onesided), others)
    return Complex.of_pairs(_normalized(y, [*map(x.size, axes)], normalization))


def _complex_to_complex(z: Complex, dim: Sequence[int], scaling: int, forward: bool) -> Complex:
    y = _transformed(z.pairs, axes := [*map(z.real.axis, dim)], is_inverse=not forward)
    return Complex.of_pairs(_normalized(y, [*map(z.real.size, axes)], scaling))


def _complex_to_real(z: Complex, dim: Sequence[int], normalization: int, length: Extent) -> Tracer:
    *others, last = map(z.real.axis, dim)
    y = _transformed(z.pairs, others, is_inverse=True)
    y = _transformed(y, [last], is_inverse=True, is_onesided=True, length=length)
    return _normalized(take(y, 0, -1), [*map(z.real.size, others), length], normalization)


_FORMULAS: dict[str, Callable[..., Either]] = {
    "complex": Complex,
    "polar": _polar,
    "mul": _times,
    "div": _quotient,
    "reciprocal": lambda z: _quotient(z.real.constant(1), z),
    "pow": _power,
    "abs": _abs,
    "angle": lambda z: atan2(z.imag, z.real),
    "exp": _exp,
    **dict.fromkeys(("conj_physical", "_conj_physical"), _conjugate),
    **dict.fromkeys(("mm", "bmm", "matmul"), partial(_bilinear, product)),
    "_fft_r2c": _real_to_complex,
    "_fft_c2c": _complex_to_complex,
    "_fft_c2r": _complex_to_real,
}
