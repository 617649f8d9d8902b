"""Slices: evenly spaced elements along each axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ge_mlir.dialects.ge.fields import INT, attr, operand, optional_operand
from ge_mlir.dialects.ge.movement import Movement
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.conditions import assume, insist
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import (
    MAX_ELEMENTS,
    Shape,
    Spec,
    ceil_div,
    normal_axes,
    picked,
    unknown_shape,
)
from ge_mlir.tensors.symbolic import (
    Dim,
    at_least,
    clamped,
    is_bound,
    is_positive,
    is_size,
    larger,
    smaller,
    unknown_size,
)

END = 2**63 - 1
"""A bound beyond every axis; its negative is one before every axis."""

_INT_MAX = 2**31 - 1
"""Some exporters write it for "to the end"."""


class Stretch(NamedTuple):
    """A `range` whose parts may be formulas."""

    start: Dim
    length: Dim
    step: Dim = 1


@dataclass(frozen=True)
class Cut:
    """start:stop:step on one axis. Negative bounds count from the end, and both are clamped."""

    start: Dim = 0
    stop: Dim = END
    step: Dim = 1
    drops_axis: bool = False

    def over(self, length: Dim) -> range | None:
        """The positions taken on an axis of this length; None unless all is known."""
        start, stop, step = self.start, self.stop, self.step
        require(step != 0, "no stride of 0", 0)
        if not (isinstance(length, int) and isinstance(step, int)):
            return None
        if not (isinstance(start, int) and isinstance(stop, int)):
            return None
        if self.drops_axis:
            require(-length <= start < length, f"an index in [{-length}, {length - 1}]", start)
            return range(start % length, start % length + 1)
        if step < 0:  # as onnxruntime has it
            start, stop = max(start, -length), -END if stop in (_INT_MAX, END) else stop
        return range(length)[start:stop:step]

    @property
    def is_known(self) -> bool:
        """Whether a program can compute its bounds, and its direction is fixed."""
        has_direction = isinstance(self.step, int) or is_size(self.step)
        return has_direction and all(map(is_bound, (self.start, self.stop, self.step)))

    def stretch(self, length: Dim) -> Stretch:
        """`over`, for a cut that `is_known`."""
        if (positions := self.over(length)) is not None:
            return Stretch(positions.start, len(positions), positions.step)
        start, stop, step = self.start, self.stop, self.step
        if self.drops_axis:
            insist(length, "be at least", larger(start + 1, -start))
            return Stretch(start + length * is_positive(-start), 1)
        if isinstance(step, int) and step < 0:
            if not isinstance(stop, int):
                assume(smaller(stop, _INT_MAX), "differ from", _INT_MAX)
            first = clamped(_counted(start, length), 0, length - 1)
            last = -1 if stop in (_INT_MAX, END) else larger(_counted(stop, length), -1)
            return Stretch(first, ceil_div(larger(first - last, 0), -step), step)
        assume(step, "be at least", 1)
        first, last = larger(_counted(start, length), 0), _counted(stop, length)
        span = larger(last - first, 0)
        return Stretch(first, span if step == 1 else (span - 1) // step + 1, step)

    def count(self, length: Dim) -> Dim:
        if (positions := self.over(length)) is not None:
            return len(positions)
        if self.is_known and is_bound(length):
            return self.stretch(length).length
        if self.step == -1 and _is_far(-self.stop) and (self.start == -1 or _is_far(self.start)):
            return length
        start, stop = _clamped(self.start, length), _clamped(self.stop, length)
        if start is None or stop is None or not isinstance(self.step, int) or self.step < 0:
            return unknown_size()
        return (
            (stop - start + (self.step - 1)) // self.step
            if at_least(stop, start)
            else unknown_size()
        )


def _is_far(bound: Dim) -> bool:
    """Whether the bound lies beyond the end of every possible axis."""
    return isinstance(bound, int) and bound >= MAX_ELEMENTS


def _counted(bound: Dim, length: Dim) -> Dim:
    """A bound as counted from the front, and no more than `length`, without any overflow."""
    if isinstance(bound, int) and abs(bound) >= _INT_MAX:
        if not _is_far(abs(bound)):
            assume(abs(bound) - 1, "be at least", length)
        return length if bound > 0 else -1
    if is_size(bound):
        return smaller(bound, length)
    if at_least(-1, bound):
        return length + bound
    near = clamped(bound, -length - 1, length)
    return near + length * is_positive(-near)


def _clamped(bound: Dim, length: Dim) -> Dim | None:
    if _is_far(bound):
        return length
    if is_size(bound):
        return smaller(bound, length)
    return length + bound if at_least(-1, bound) and is_size(length + bound) else None


class SliceLike(Movement):
    """Any slice. The result is `ranges` of x, reshaped if axes are dropped or added."""

    def cuts(self, rank: int, *operands: Any) -> Sequence[Cut | None] | None:
        """A cut per axis of x and None for each new axis, given the specs of the other ports."""
        raise NotImplementedError

    @property
    def keeps_rank(self) -> bool:
        return True

    @property
    def ranges(self) -> list[range] | None:
        """The positions taken on each axis of x, if its shape and the bounds are all known."""
        x, *others = self.port_specs()
        return self._ranges(x, others)

    @property
    def has_known_cuts(self) -> bool:
        """Whether its shape and bounds are all known, as numbers or formulas."""
        x, *others = self.port_specs()
        cuts = self.cuts(x.rank, *others) if x.is_sized else None
        return cuts is not None and all(cut.is_known for cut in cuts if cut)

    @property
    def stretches(self) -> list[Stretch]:
        """`ranges`, of an op that `has_known_cuts`."""
        x, *others = self.port_specs()
        return list(map(Cut.stretch, filter(None, self.cuts(x.rank, *others) or ()), x.shape))

    def _ranges(self, x: Spec, others: Sequence[Any]) -> list[range] | None:
        cuts = None if x.shape is None else self.cuts(len(x.shape), *others)
        if x.shape is None or cuts is None:
            return None
        found = list(map(Cut.over, filter(None, cuts), x.shape))
        known = [positions for positions in found if positions is not None]
        return known if len(known) == len(found) else None

    def infer(self, x: Spec, *others: Spec | None) -> Spec:
        if x.shape is None:
            return x.with_shape(None)
        cuts = self.cuts(len(x.shape), *others)
        if cuts is None:
            return x.with_shape(unknown_shape(len(x.shape)) if self.keeps_rank else None)
        lengths = iter(x.shape)
        counts = [1 if cut is None else cut.count(next(lengths)) for cut in cuts]
        shape = [n for n, cut in zip(counts, cuts, strict=True) if not (cut and cut.drops_axis)]
        ranges = None if x.values is None else self._ranges(x, others)
        return x.with_shape(shape) if ranges is None else picked(x, ranges).reshaped(shape)

    def evaluate(self, x: Array, *others: Array | None) -> Array:
        specs = [None if other is None else Spec.of_array(other) for other in others]
        ranges = self._ranges(Spec.of_array(x), specs) or ()
        picks = (
            slice(r[0], r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in ranges
        )
        return x[(*picks, ...)].reshape(self.infer(Spec.of_array(x), *specs).static_shape)


def _columns(**vectors: Spec | None) -> list[Shape | None] | None:
    """The entries of vectors that must be equally long; None if their length is not known."""
    columns: list[Shape | None] = []
    for name, spec in vectors.items():
        if spec is not None:
            spec.dims(1, name)
            if spec.elements() is None:
                return None
        columns.append(None if spec is None else spec.elements())
    lengths = [len(column) for column in columns if column is not None]
    require(len(set(lengths)) == 1, "bounds of one length", lengths)
    return columns


class Slice(SliceLike):
    """size[i] elements from offsets[i] on along each axis i; a size of -1 takes the rest."""

    name = "ge.Slice"

    offsets = operand(DTypes.INDEX, structural=True)
    size = operand(DTypes.INDEX, structural=True)

    def cuts(self, rank: int, offsets: Spec, size: Spec) -> list[Cut] | None:
        columns = _columns(offsets=offsets, size=size)
        if columns is None:
            return None
        starts, sizes = (column or () for column in columns)
        require(len(starts) == rank, f"{rank} offsets", len(starts))
        return [Cut(a, END if n == -1 else a + n) for a, n in zip(starts, sizes, strict=True)]

    def infer(self, x: Spec, *others: Spec | None) -> Spec:
        spec = super().infer(x, *others)
        starts, sizes = (other and other.ints for other in others)
        for length, start, size in zip(x.shape or (), starts or (), sizes or (), strict=False):
            fits = start >= 0 and size >= -1 and not at_least(start + max(size, 0) - 1, length)
            require(fits, f"a slice within {x}", f"offset {start} and size {size}")
        for length, start, size in zip(
            x.shape or (), *((o and o.values) or () for o in others), strict=False
        ):
            assume(smaller(start, 0 if size == -1 else size), "be at least", 0)
            assume(length, "be at least", start + (0 if size == -1 else size))
        if spec.shape is None or not sizes:
            return spec
        return spec.reshaped(d if n == -1 else n for d, n in zip(spec.shape, sizes, strict=True))


class _Strided(SliceLike):
    begin = operand(DTypes.INDEX, structural=True)
    end = operand(DTypes.INDEX, structural=True)
    begin_mask = attr(INT, 0)
    end_mask = attr(INT, 0)
    ellipsis_mask = attr(INT, 0)
    new_axis_mask = attr(INT, 0)
    shrink_axis_mask = attr(INT, 0)

    @property
    def keeps_rank(self) -> bool:
        return not self.new_axis_mask | self.shrink_axis_mask

    def cuts(
        self, rank: int, begin: Spec, end: Spec, axes: Spec | None, strides: Spec | None
    ) -> Sequence[Cut | None] | None:
        columns = _columns(begin=begin, end=end, axes=axes, strides=strides)
        if columns is None or (axes is not None and axes.ints is None):
            return None
        starts, stops = columns[0] or (), columns[1] or ()
        given = zip(starts, stops, columns[3] or [1] * len(starts), strict=True)
        cuts = [self._masked(1 << index, *bounds) for index, bounds in enumerate(given)]
        if axes is not None:
            is_plain = not self.ellipsis_mask | self.new_axis_mask
            require(is_plain, "no ellipsis or new axis beside 'axes'", "one")
            by_axis = dict(zip(normal_axes(axes.ints or (), rank), cuts, strict=True))
            return [by_axis.get(axis, Cut()) for axis in range(rank)]
        dots = [index for index in range(len(cuts)) if self.ellipsis_mask >> index & 1]
        require(len(dots) <= 1, "at most 1 ellipsis", len(dots))
        before, after = (cuts[: dots[0]], cuts[dots[0] + 1 :]) if dots else (cuts, [])
        used = sum(cut is not None for cut in (*before, *after))
        require(used <= rank, f"bounds for at most {rank} axes", used)
        return [*before, *[Cut()] * (rank - used), *after]

    def _masked(self, bit: int, start: Dim, stop: Dim, step: Dim) -> Cut | None:
        if self.new_axis_mask & bit:
            return None
        if self.shrink_axis_mask & bit:
            return Cut(start, END if start == -1 else start + 1, drops_axis=True)
        goes_back = step < 0 if isinstance(step, int) else not (step.is_bound or is_size(step))
        first, last = (END, -END) if goes_back else (0, END)
        if self.begin_mask & bit:
            start = first
        return Cut(start, last if self.end_mask & bit else stop, step)


class StridedSlice(_Strided):
    """x[begin[0]:end[0]:strides[0], ...].

    Bit i of a mask changes entry i: it omits the begin or the end, or makes the entry `...`, a new
    axis, or the single index begin[i].
    """

    name = "ge.StridedSlice"

    strides = operand(DTypes.INDEX, structural=True)

    def cuts(self, rank: int, *operands: Any) -> Sequence[Cut | None] | None:
        begin, end, strides = operands
        return super().cuts(rank, begin, end, None, strides)


class StridedSliceV2(_Strided):
    """StridedSlice on the given `axes` only. The strides default to 1."""

    name = "ge.StridedSliceV2"

    axes = optional_operand(DTypes.INDEX, structural=True)
    strides = optional_operand(DTypes.INDEX, structural=True)
