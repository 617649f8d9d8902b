"""Ops that move or repeat elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.elementwise import check_input_count
from ge_mlir.dialects.ge.fields import (
    BOOL,
    INT,
    INTS,
    STRING,
    attr,
    operand,
    optional_attr,
    optional_operand,
    result,
    variadic_operand,
)
from ge_mlir.dialects.ge.window import permutation, reorder
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import as_size, differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import (
    MAX_TRACKED_VALUES,
    Shape,
    Spec,
    broadcast,
    mapped,
    normal_axes,
    normal_axis,
    same_dtype,
    scalar_int,
    shape_text,
    sizes_in,
    unknown_shape,
)
from ge_mlir.tensors.symbolic import Dim

_LAYOUTS = ("NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN")


class Movement(GeOp):
    """An op whose result holds copies of the elements of x."""

    kind = FusionKind.INJECTIVE

    x = operand()
    y = result()


class TensorMove(Movement):
    """A copy of x, in memory of its own."""

    name = "ge.TensorMove"

    x = operand(DTypes.STORED)

    @property
    def is_pure(self) -> bool:
        """An unmodelled reader may write into the copy, so that one is never merged or folded."""
        return not any(use.operation.name == "ge.Opaque" for use in self.y.uses)

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Array) -> Array:
        return x


class TransposeLike(GeOp):
    """Any permutation of the axes of the first operand."""

    kind = FusionKind.INJECTIVE

    @property
    def permutation(self) -> tuple[int, ...] | None:
        """For each axis of the result, the axis that it was; None if it is not a constant."""
        order = self._order(*self.port_specs()[1:])
        return None if order is None else normal_axes(order, len(order))

    def _order(self, *operands: Any) -> Sequence[int] | None:
        raise NotImplementedError

    def infer(self, x: Spec, *others: Spec) -> Spec:
        order = self._order(*others)
        length = others[0].dims(1, "perm")[0] if others else len(order or ())
        rank = length if x.rank is None else x.rank
        found = others[0] if others else list(order or ())
        require(not differ(length, rank), f"'perm' to have one entry per axis of {x}", found)
        if not isinstance(rank, int):
            return x.with_shape(None)
        if order is None:
            return x.with_shape(unknown_shape(rank))
        dims = x.dims(rank, "x")
        return x.with_shape(dims[axis] for axis in normal_axes(order, rank))

    def evaluate(self, x: Array, *others: Array) -> Array:
        return x.transpose(self._order(*map(Spec.of_array, others)))


class Transpose(TransposeLike, Movement):
    """Axis i of the result is axis perm[i] of x."""

    name = "ge.Transpose"

    x = operand(DTypes.STORED)
    perm = operand(DTypes.INDEX, structural=True)

    def _order(self, perm: Spec) -> Sequence[int] | None:
        return perm.ints


class TransposeD(TransposeLike, Movement):
    """Transpose, with the permutation as an attribute."""

    name = "ge.TransposeD"

    perm = attr(INTS)

    def _order(self) -> Sequence[int]:
        return self.perm


class TransData(TransposeLike):
    """The same tensor in another layout. Ascend's blocked layouts are not modelled."""

    name = "ge.TransData"

    src = operand()
    dst = result()
    src_format = attr(STRING, choices=_LAYOUTS)
    dst_format = attr(STRING, choices=_LAYOUTS)
    src_subformat = attr(INT, 0)
    dst_subformat = attr(INT, 0)
    groups = attr(INT, 1)

    def _order(self) -> Sequence[int]:
        source, target = self.src_format, self.dst_format
        require(len(source) == len(target), "layouts of one rank", f"{source} and {target}")
        return permutation(source, target)


class Expand(Movement):
    """x broadcast against `shape`: either may have the 1 on an axis."""

    name = "ge.Expand"

    shape = operand(DTypes.INDEX, structural=True)

    def infer(self, x: Spec, shape: Spec) -> Spec:
        spec = x.with_shape(broadcast(x.shape, sizes_in(shape, "shape")))
        return mapped(lambda element: element, spec, x)

    def evaluate(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist())))


class BroadcastTo(Expand):
    """x repeated to have exactly `shape`."""

    name = "ge.BroadcastTo"

    def infer(self, x: Spec, shape: Spec) -> Spec:
        spec, target = super().infer(x, shape), x.with_shape(sizes_in(shape, "shape"))
        require(spec.agrees_with(target), f"a shape that {x} broadcasts to", target)
        return target.refined_by(spec)


class Tile(Movement):
    """x repeated multiples[i] times along axis i."""

    name = "ge.Tile"

    multiples = operand(DTypes.INDEX, structural=True)

    def infer(self, x: Spec, multiples: Spec) -> Spec:
        counts = sizes_in(multiples, "multiples")
        if counts is None:
            return x.with_shape(x.shape and unknown_shape(len(x.shape)))
        require(x.rank in (None, len(counts)), f"a multiple per axis of {x}", multiples)
        return x.with_shape(a * b for a, b in zip(x.dims(len(counts), "x"), counts, strict=True))

    def evaluate(self, x: Array, multiples: Array) -> Array:
        return np.tile(x, multiples.tolist())


class Pack(GeOp):
    """Tensors of one type, stacked along a new axis."""

    name = "ge.Pack"
    kind = FusionKind.INJECTIVE

    x = variadic_operand()
    y = result()
    axis = attr(INT, 0)
    N = optional_attr(INT)

    def infer(self, x: tuple[Spec, ...]) -> Spec:
        check_input_count(self.N, len(x))
        item = x[0]
        for spec in x:
            require(item.agrees_with(spec), "inputs of one type", f"{item} and {spec}")
            item = item.refined_by(spec)
        if item.shape is None:
            return item.with_shape(None)
        if not item.shape and not item.dtype.is_float and len(x) <= MAX_TRACKED_VALUES:
            normal_axis(self.axis, 1)
            values = tuple(spec.reshaped(()).elements_of_static()[0] for spec in x)
            return Spec(item.dtype, (len(x),), values)
        axis = normal_axis(self.axis, len(item.shape) + 1)
        return item.with_shape((*item.shape[:axis], len(x), *item.shape[axis:]))

    def evaluate(self, x: tuple[Array, ...]) -> Array:
        return np.stack(x, self.axis)


class PadLike(Movement):
    """Any padding. A negative amount removes elements."""

    paddings = operand(DTypes.INDEX, structural=True)

    @property
    def pad_mode(self) -> str:
        return "constant"

    @property
    def fill(self) -> SSAValue | None:
        """What a constant padding holds; None for zero."""
        return self.operands[2] if len(self.operands) > 2 else None

    @property
    def is_paired(self) -> bool:
        """Whether `paddings` lists both ends of each axis in turn, and not all the starts first."""
        return True

    @property
    def amounts(self) -> list[tuple[int, int]] | None:
        """The padding before and after each axis, if it is a constant."""
        entries = self.port_specs()[1].ints
        return None if entries is None else self._pairs(entries)

    @property
    def margins(self) -> list[tuple[Dim, Dim]]:
        """`amounts`, of an op whose paddings are known as numbers or formulas."""
        return self._pairs(self.port_specs()[1].values)

    def _pairs(self, entries: Sequence[Any]) -> list[tuple[Any, Any]]:
        half = len(entries) // 2
        ends = (entries[::2], entries[1::2]) if self.is_paired else (entries[:half], entries[half:])
        return list(zip(*ends, strict=True))

    def infer(self, x: Spec, paddings: Spec, fill: Spec | None = None) -> Spec:
        same_dtype(x, fill)
        require(fill is None or not differ(fill.size, 1), "one value to pad with", fill)
        entries = paddings.elements()
        if entries is None:
            return x.with_shape(x.shape and unknown_shape(len(x.shape)))
        rank = len(entries) // 2 if x.rank is None else x.rank
        require(len(entries) == 2 * rank, f"two paddings per axis of {x}", paddings)
        shape: list[Dim] = []
        for dim, (before, after) in zip(x.dims(rank, "x"), self._pairs(entries), strict=True):
            size = dim + before + after
            fits = not isinstance(size, int) or size >= 0
            require(fits, f"paddings that remove no more than {x} has", shape_text(entries))
            fits = self.pad_mode == "constant" or dim != 0 or not differ(size, 0)
            require(fits, f"elements to repeat in the mode '{self.pad_mode}'", x)
            shape.append(as_size(size))
        return x.with_shape(shape)

    def evaluate(self, x: Array, paddings: Array, fill: Array | None = None) -> Array:
        pairs = self._pairs(paddings.ravel().tolist())
        if not pairs:
            return x
        if self.pad_mode == "constant":
            value = np.zeros((), x.dtype) if fill is None else fill.reshape(())
            padded = np.pad(x, np.maximum(pairs, 0), constant_values=value)
            return _cropped(padded, pairs)
        kept, shape = _cropped(x, pairs), np.sum(pairs, 1) + x.shape
        if not shape.all():
            return np.empty(shape, x.dtype)
        require(kept.size, f"elements to repeat in the mode '{self.pad_mode}'", "none")
        mode: Any = self.pad_mode
        return np.pad(kept, np.maximum(pairs, 0), mode)


def _cropped(x: Array, pairs: Sequence[tuple[int, int]]) -> Array:
    return x[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pairs)]


class Pad(PadLike):
    """x padded with zeros. Row i of `paddings` gives how many go before and after axis i."""

    name = "ge.Pad"


class PadV3(PadLike):
    """Pad, with a choice of what to pad with.

    Unless `paddings_contiguous`, `paddings` lists the amounts before every axis and then after.
    """

    name = "ge.PadV3"

    constant_values = optional_operand()
    mode = attr(STRING, "constant", choices=("constant", "reflect", "edge", "wrap"))
    paddings_contiguous = attr(BOOL, True)

    @property
    def pad_mode(self) -> str:
        return self.mode

    @property
    def is_paired(self) -> bool:
        return self.paddings_contiguous


class Trilu(Movement):
    """Each matrix of x with zeros above diagonal `k`, or below it if `upper` is 1."""

    name = "ge.Trilu"

    k = optional_operand(DTypes.INDEX, structural=True)
    upper = attr(INT, 0, choices=(0, 1))

    def infer(self, x: Spec, k: Spec | None) -> Spec:
        require(x.rank not in (0, 1), "'x' to have rank 2 or more", x)
        if k is not None:
            scalar_int(k, "k")
        return x.with_shape(x.shape)

    def evaluate(self, x: Array, k: Array | None) -> Array:
        diagonal = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
        limit = 0 if k is None else k.item()
        return np.where(diagonal >= limit if self.upper else diagonal <= limit, x, x.dtype.type(0))


class BlockShuffle(Movement):
    """Moves elements between an image's channels and its square blocks of pixels."""

    block_size = attr(INT)
    mode = attr(STRING, "DCR", choices=("DCR", "CRD"))
    data_format = attr(STRING, "NHWC", choices=("NCHW", "NHWC"), stated=True)

    def steps(self, shape: Sequence[Dim]) -> tuple[Shape, tuple[int, ...], Shape]:
        """The op on x of this shape as a reshape, a transpose and another reshape."""
        raise NotImplementedError

    def _layouts(self) -> tuple[str, str]:
        """The axes of the deep and of the wide image. `i` and `j` count within a block."""
        channels = "ijC" if self.mode == "DCR" else "Cij"
        layout = self.data_format
        return layout.replace("C", channels), layout.replace("H", "Hi").replace("W", "Wj")

    def _steps(
        self, source: str, target: str, small: Sequence[Dim], result: Sequence[Dim]
    ) -> tuple[Shape, tuple[int, ...], Shape]:
        sizes = reorder([*small, self.block_size, self.block_size], "NCHWij", source)
        return sizes, permutation(source, target), reorder(result, "NCHW", self.data_format)

    def infer(self, x: Spec) -> Spec:
        require(self.block_size > 0, "a positive 'block_size'", self.block_size)
        shape = x.dims(4, "x")
        for axis, parts in self._divisors().items():
            size = shape[self.data_format.index(axis)]
            require(not differ(size % parts, 0), f"{parts} to divide {size}", x)
        return x.with_shape(self.steps(shape)[2])

    def _divisors(self) -> dict[str, int]:
        raise NotImplementedError

    def evaluate(self, x: Array) -> Array:
        split, order, shape = cast(Any, self.steps(x.shape))
        return x.reshape(split).transpose(order).reshape(shape)


class DepthToSpace(BlockShuffle):
    """Moves the channels of an image into square blocks of pixels.

    In mode DCR the position in the block varies slowest among the channels, and in CRD fastest.
    """

    name = "ge.DepthToSpace"

    def _divisors(self) -> dict[str, int]:
        return {"C": self.block_size**2}

    def steps(self, shape: Sequence[Dim]) -> tuple[Shape, tuple[int, ...], Shape]:
        (n, c, h, w), b = reorder(shape, self.data_format, "NCHW"), self.block_size
        deep, wide = self._layouts()
        return self._steps(deep, wide, (n, c // b**2, h, w), (n, c // b**2, h * b, w * b))


class SpaceToDepth(BlockShuffle):
    """The inverse of DepthToSpace."""

    name = "ge.SpaceToDepth"

    mode = attr(STRING, "DCR", choices=("DCR", "CRD"), extension=True)

    def _divisors(self) -> dict[str, int]:
        return dict.fromkeys("HW", self.block_size)

    def steps(self, shape: Sequence[Dim]) -> tuple[Shape, tuple[int, ...], Shape]:
        (n, c, h, w), b = reorder(shape, self.data_format, "NCHW"), self.block_size
        deep, wide = self._layouts()
        return self._steps(wide, deep, (n, c, h // b, w // b), (n, c * b**2, h // b, w // b))
