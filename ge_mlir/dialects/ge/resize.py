"""Resampling. Each axis is resampled by itself, as a weighted sum of a few neighbours."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from ge_mlir.dialects.ge.base import GeOp, spec_of
from ge_mlir.dialects.ge.fields import (
    BOOL,
    FLOAT,
    FLOATS,
    INT,
    INTS,
    STRING,
    attr,
    operand,
    optional_operand,
    result,
)
from ge_mlir.dialects.ge.generators import floats_of
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import assume
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec, normal_axes, sizes_in, unknown_shape
from ge_mlir.tensors.symbolic import Dim, Sym, unknown_size

_TRANSFORMATIONS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_TIE = 0.5 + 1e-6
"""As in onnxruntime, a position that rounding has moved just past a half is still a tie."""


class Sampling(NamedTuple):
    """How one axis is resampled. The arrays have a row per neighbour and a column per result."""

    axis: int
    positions: Array
    weights: Array | None
    """None if the one neighbour is copied."""

    def apply(self, x: Array) -> Array:
        taken = [x.take(row, self.axis) for row in self.positions]
        if self.weights is None:
            return taken[0]
        weights = [_along(row, self.axis, x.ndim) for row in self.weights.astype(x.dtype)]
        return reduce(np.add, map(np.multiply, taken, weights))


def _sources(mode: str, length: int, size: int, scale: Any, roi: Sequence[Any] = (0, 1)) -> Array:
    """Where on the old axis each new element lies, in the precision of `scale`."""
    at = np.arange(size, dtype=type(scale))
    if mode in ("align_corners", "tf_crop_and_resize"):
        start, end = map(type(scale), roi if mode == "tf_crop_and_resize" else (0, 1))
        if size > 1:
            return start * (length - 1) + at * (end - start) * (length - 1) / (size - 1)
        return at if mode == "align_corners" else at + (start + end) * (length - 1) / 2
    if mode == "asymmetric" or (mode == "pytorch_half_pixel" and size == 1):
        return at / scale
    if mode == "tf_half_pixel_for_nn":
        return (at + 0.5) / scale
    if mode == "half_pixel_symmetric":  # onnxruntime rounds this sum only once
        offset = length / 2 * (1 - size / (scale * length))
        return (offset + (at.astype(np.float64) + 0.5) / scale - 0.5).astype(at.dtype)
    return (at + 0.5) / scale - 0.5


def nearest_rule(rounding: str) -> tuple[float, bool]:
    """What to add to a position, and whether the sum then rounds up."""
    shift = {"round_prefer_floor": -_TIE, "round_prefer_ceil": _TIE}.get(rounding, 0)
    return shift, rounding in ("ceil", "round_prefer_floor")


def _nearest(axis: int, length: int, sources: Array, rounding: str) -> Sampling:
    shift, rounds_up = nearest_rule(rounding)
    positions = (np.ceil if rounds_up else np.floor)(sources.astype(np.float64) + shift)
    return Sampling(axis, positions.astype(np.intp).clip(0, length - 1)[None], None)


def _along(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape(-1, *[1] * (rank - 1 - axis))


def _scaled(length: Dim, scale: float) -> Dim:
    require(0 < scale < 2**31, "positive, finite scales", scale)
    if isinstance(length, int):
        return int(np.float32(length) * np.float32(scale))
    above, below = scale.as_integer_ratio()
    if below > 1 and (above > 16 or not length.is_bound):
        return unknown_size()
    assume(1 << 24, "be at least", 0 if scale == 1 else length * above)  # float32 holds it exactly
    return length * above // below


class ResizeLike(GeOp):
    x = operand(DTypes.NUMBER)
    y = result()

    def samplings(self) -> list[Sampling] | None:
        """How each axis is resampled; None unless that is known now and is all that the op does."""
        x, *others = self.by_port(self.operands)
        before, after = spec_of(x).shape, spec_of(self.y).shape
        known = [floats_of(other) or (other and spec_of(other).values) for other in others]
        if before is None or any(
            o and k is None and spec_of(o).size for o, k in zip(others, known, strict=True)
        ):
            return None
        for axis, (a, b) in enumerate(zip(before, after or before, strict=True)):
            is_static = isinstance(a, int) and isinstance(b, int)
            if not (is_static or a == b or self._leaves_alone(axis, len(before))):
                return None

        def numbers(sizes: Any) -> Any:  # a dynamic axis is not resampled, so any length will do
            return sizes and [1 if isinstance(size, Sym) else size for size in sizes]

        return self._samplings(numbers(before), *map(numbers, known))

    def _leaves_alone(self, axis: int, rank: int) -> bool:
        return False

    def _samplings(self, shape: Sequence[int], *operands: Any) -> list[Sampling] | None:
        raise NotImplementedError


class Resize(ResizeLike):
    """x resampled by `scales` or to `sizes`, as ONNX defines it. An empty operand is absent."""

    name = "ge.Resize"

    roi = optional_operand(DTypes.FLOAT, structural=True)
    scales = optional_operand(DTypes.FLOAT, structural=True)
    sizes = optional_operand(DTypes.INDEX, structural=True)
    coordinate_transformation_mode = attr(STRING, "half_pixel", choices=_TRANSFORMATIONS)
    cubic_coeff_a = attr(FLOAT, -0.75)
    exclude_outside = attr(INT, 0)
    extrapolation_value = attr(FLOAT, 0.0)
    mode = attr(STRING, "nearest", choices=("nearest", "linear", "cubic"))
    nearest_mode = attr(STRING, "round_prefer_floor", choices=_ROUNDINGS)
    antialias = attr(INT, 0, extension=True)
    axes = attr(INTS, (), extension=True)
    keep_aspect_ratio_policy = attr(
        STRING, "stretch", choices=("stretch", "not_larger", "not_smaller"), extension=True
    )

    def resized_axes(self, rank: int) -> tuple[int, ...]:
        return normal_axes(self.axes or range(rank), rank)

    def _leaves_alone(self, axis: int, rank: int) -> bool:
        axes, has_sizes = self.resized_axes(rank), self.sizes and spec_of(self.sizes).size != 0
        scales = dict(zip(axes, floats_of(self.scales) or (), strict=False))
        return axis not in axes or (not has_sizes and scales.get(axis) == 1)

    def _plan(
        self, lengths: Sequence[Any], scales: Sequence[float] | None, sizes: Sequence[Any] | None
    ) -> tuple[Sequence[Dim], Sequence[float] | None]:
        """The new size of each resized axis, and its scale if that is not their ratio."""
        given = sizes or scales
        if not given:
            return unknown_shape(len(lengths)), None
        require(len(given) == len(lengths), f"{len(lengths)} scales or sizes", len(given))
        if not sizes:
            return list(map(_scaled, lengths, given)), scales
        if self.keep_aspect_ratio_policy == "stretch":
            return sizes, None
        if not all(isinstance(n, int) and n for n in (*lengths, *sizes)):
            return unknown_shape(len(lengths)), None
        choose = min if self.keep_aspect_ratio_policy == "not_larger" else max
        scale = choose(size / length for size, length in zip(sizes, lengths, strict=True))
        return [int(scale * length + 0.5) for length in lengths], [scale] * len(lengths)

    def infer(self, x: Spec, roi: Spec | None, scales: Spec | None, sizes: Spec | None) -> Spec:
        require(x.dtype.is_float or self.mode == "nearest", f"floats in the mode '{self.mode}'", x)
        given = [spec for spec in (scales, sizes) if spec is not None and spec.size != 0]
        fits = given and sum(spec.is_static for spec in given) < 2
        require(fits, "either 'scales' or 'sizes'", "both" if given else "neither")
        if x.shape is None:
            return x.with_shape(None)
        axes = self.resized_axes(len(x.shape))
        lengths = [x.shape[axis] for axis in axes]
        wanted = None if sizes is None else sizes_in(sizes, "sizes")
        new, _ = self._plan(lengths, floats_of(self.scales), wanted)
        by_axis = dict(zip(axes, new, strict=True))
        return x.with_shape(by_axis.get(axis, dim) for axis, dim in enumerate(x.shape))

    @property
    def _crops(self) -> bool:
        return self.coordinate_transformation_mode == "tf_crop_and_resize"

    def _samplings(self, shape: Sequence[int], *operands: Any) -> list[Sampling] | None:
        return None if self._crops else [step for step, _ in self._steps(shape, *operands)]

    def evaluate(self, x: Array, *others: Array | None) -> Array:
        outside = np.zeros((), bool)
        for step, sources in self._steps(
            x.shape, *(o if o is None else o.tolist() for o in others)
        ):
            is_outside = (sources < 0) | (sources > x.shape[step.axis] - 1)
            x, outside = step.apply(x), outside | _along(is_outside, step.axis, x.ndim)
        return np.where(outside, self.extrapolation_value, x) if self._crops else x

    def _steps(self, shape: Sequence[int], *operands: Any) -> Iterator[tuple[Sampling, Array]]:
        (roi, scales, sizes), axes = operands, self.resized_axes(len(shape))
        fits = not self._crops or len(roi or ()) == 2 * len(axes)
        require(fits, "two 'roi' entries per axis", roi)
        new, factors = self._plan(
            [shape[axis] for axis in axes], scales, sizes and [*map(int, sizes)]
        )
        # As in onnxruntime, an unchanged shape is a copy, and a scale of 1 leaves its axis alone.
        if list(new) == [shape[axis] for axis in axes]:
            return
        for index, axis in enumerate(axes):
            length, size = shape[axis], new[index]
            if not isinstance(size, int) or (size and not length):
                raise GeError(
                    f"expected a size and elements to resample on axis {axis}, found none"
                )
            scale = factors[index] if factors else size / length if length else 1
            region = (roi or ())[index :: len(axes)]
            if scale == 1:
                continue
            # Which element is nearest depends on rounding, and runtimes compute in 32 bits.
            precise = np.float32(scale) if self.mode == "nearest" else np.float64(scale)
            sources = _sources(self.coordinate_transformation_mode, length, size, precise, region)
            if self.mode == "nearest":
                yield _nearest(axis, length, sources, self.nearest_mode), sources
            else:
                yield self._interpolation(axis, length, sources, scale), sources

    def _interpolation(self, axis: int, length: int, sources: Array, scale: float) -> Sampling:
        stretch = min(scale, 1) if self.antialias and scale else 1
        reach = int(np.ceil((1 if self.mode == "linear" else 2) / stretch))
        taps = np.floor(sources).astype(np.intp) + np.arange(1 - reach, reach + 1)[:, None]
        d, a = np.abs(taps - sources) * stretch, self.cubic_coeff_a
        if self.mode == "linear":
            weights = np.maximum(1 - d, 0)
        else:
            near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
            weights = np.where(d <= 1, near, np.where(d < 2, far, 0))
        if self.exclude_outside:
            weights *= (taps >= 0) & (taps < length)
        return Sampling(axis, taps.clip(0, length - 1), weights / weights.sum(0))


class ResizeNearestNeighborV2(ResizeLike):
    """Images resampled to the height and width in `size`, as TensorFlow defines it."""

    name = "ge.ResizeNearestNeighborV2"

    size = operand(DTypes.INDEX, structural=True)
    align_corners = attr(BOOL, False)
    half_pixel_centers = attr(BOOL, False)
    scales = attr(FLOATS, (0.0, 0.0))
    data_format = attr(STRING, "NCHW", choices=("NCHW", "NHWC"), extension=True)

    @property
    def sampling(self) -> tuple[str, str]:
        """The `coordinate_transformation_mode` and `nearest_mode` of the same Resize."""
        if self.align_corners:
            return "align_corners", "round_prefer_ceil"
        if self.half_pixel_centers:
            return "half_pixel", "round_prefer_ceil"
        return "asymmetric", "floor"

    def infer(self, x: Spec, size: Spec) -> Spec:
        is_clear = not (self.align_corners and self.half_pixel_centers)
        require(is_clear, "'align_corners' or 'half_pixel_centers'", "both")
        require(not any(self.scales), "'scales' of 0", list(self.scales))
        sizes = sizes_in(size, "size") or unknown_shape(2)
        require(len(sizes) == 2, "a height and a width in 'size'", size)
        dims, start = x.dims(4, "x"), self.data_format.index("H")
        require(0 not in dims[start : start + 2], "elements to resample", x)
        return x.with_shape((*dims[:start], *sizes, *dims[start + 2 :]))

    def _samplings(self, shape: Sequence[int], *operands: Any) -> list[Sampling]:
        (mode, rounding), steps = self.sampling, []
        for axis, size in enumerate(map(int, operands[0]), self.data_format.index("H")):
            sources = _sources(mode, shape[axis], size, np.float32(size / shape[axis]))
            steps.append(_nearest(axis, shape[axis], sources, rounding))
        return steps

    def evaluate(self, x: Array, size: Array) -> Array:
        return reduce(lambda y, step: step.apply(y), self._samplings(x.shape, size.tolist()), x)
