"""GE's ops that split a tensor along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, cast

from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import BOOL, INT, INTS, attr, operand, variadic_result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import as_size, assume, differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec, normal_axis, picked, scalar_int, shape_text, unknown_shape
from ge_mlir.tensors.symbolic import Dim, unknown_size

_MAX_PIECES = 1 << 20


class SplitLike(GeOp):
    """Any split. Passes use `source`, `split_axis` and `sizes`, and so handle every variant."""

    kind = FusionKind.INJECTIVE
    drops_axis = False
    """Whether each piece has size 1 on the axis, and loses it."""

    y = variadic_result()

    @property
    def source(self) -> SSAValue:
        return self._named(self.operands)["x"]

    @property
    def split_axis(self) -> int | None:
        """The axis as it is written, so perhaps negative; None if it is not a constant."""
        return self._axis(self._named(self.port_specs()))

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The size of each piece along the axis, if all are known."""
        sizes = self._sizes(self._named(self.port_specs()))
        return cast(tuple[int, ...], sizes) if all(isinstance(n, int) for n in sizes) else None

    @property
    def count(self) -> int:
        return self.prototype.attrs["num" if self.drops_axis else "num_split"].read(self)

    def _named(self, items: Sequence[Any]) -> dict[str, Any]:
        """Ports and attributes by name, since the variants keep the same things in either."""
        ports = {port.name: item for port, item in zip(self.prototype.inputs, items, strict=True)}
        return {name: field.read(self) for name, field in self.prototype.attrs.items()} | ports

    def _axis(self, named: dict[str, Any]) -> int | None:
        axis = named["axis" if self.drops_axis else "split_dim"]
        return scalar_int(axis, "split_dim") if isinstance(axis, Spec) else axis

    def _sizes(self, named: dict[str, Any]) -> tuple[Dim, ...]:
        x, axis, count = named["x"], self._axis(named), self.count
        require(1 <= count <= _MAX_PIECES, f"1 to {_MAX_PIECES} pieces", count)
        is_known = x.shape is not None and axis is not None
        length = x.shape[normal_axis(axis or 0, x.rank)] if is_known else unknown_size()
        given = [1] * count if self.drops_axis else named.get("size_splits")
        if given is None and named.get("uneven"):
            given = [(length + (count - 1)) // count] * (count - 1) + [None]
        elif given is None:
            given = [length // count] * count
        else:
            given = given.elements() if isinstance(given, Spec) else given
            if given is None:
                return unknown_shape(count)
            require(len(given) == count, f"{count} sizes", len(given))
            require(given.count(-1) <= 1, "at most one size of -1", shape_text(given))
            given = [None if size == -1 else size for size in given]
            for size in filter(None, given):
                assume(size, "differ from", -1)
        rest = length - sum(size for size in given if size is not None)
        sizes = [rest if size is None else size for size in given]
        fits = not differ(sum(sizes), length) and all(n >= 0 for n in sizes if isinstance(n, int))
        require(fits, f"pieces that make up the {length} elements of the axis", shape_text(sizes))
        return tuple(map(as_size, sizes))

    def infer(self, *ports: Spec) -> list[Spec]:
        named = self._named(ports)
        x, axis, sizes = named["x"], self._axis(named), self._sizes(named)
        if x.shape is None or axis is None:
            return [x.with_shape(x.shape and unknown_shape(x.rank)) for _ in sizes]
        axis = normal_axis(axis, x.rank)
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        pieces = []
        for size, end in zip(sizes, accumulate(sizes), strict=True):
            piece = x.with_shape(None)
            if x.values is not None and isinstance(size, int) and isinstance(end, int):
                piece = picked(x, [*map(range, before), range(end - size, end), *map(range, after)])
            pieces.append(piece.reshaped((*before, *[size][self.drops_axis :], *after)))
        return pieces

    def evaluate(self, *ports: Array) -> list[Array]:
        x, named = self._named(ports)["x"], self._named([*map(Spec.of_array, ports)])
        axis, sizes = self._axis(named) or 0, self._sizes(named)
        if not all(isinstance(size, int) for size in sizes):  # too many for a spec to track
            given = self._named(ports)["size_splits"]
            sizes = self._sizes(named | {"size_splits": given.tolist()})
        pieces = np.split(x, np.cumsum(cast(Sequence[int], sizes))[:-1], axis)
        return [piece.squeeze(axis) for piece in pieces] if self.drops_axis else pieces


class Split(SplitLike):
    """`num_split` equal pieces. If `uneven`, the size rounds up and the last piece is shorter."""

    name = "ge.Split"

    split_dim = operand(DTypes.INDEX, structural=True)
    x = operand()
    num_split = attr(INT)
    uneven = attr(BOOL, False, extension=True)


class SplitD(SplitLike):
    """Split, with the axis as an attribute."""

    name = "ge.SplitD"

    x = operand()
    split_dim = attr(INT)
    num_split = attr(INT)


class SplitV(SplitLike):
    """Pieces of the given sizes. One size may be -1, for the rest."""

    name = "ge.SplitV"

    x = operand()
    size_splits = operand(DTypes.INDEX, structural=True)
    split_dim = operand(DTypes.INDEX, structural=True)
    num_split = attr(INT)


class SplitVD(SplitLike):
    """SplitV, with the sizes and the axis as attributes."""

    name = "ge.SplitVD"

    x = operand()
    size_splits = attr(INTS)
    split_dim = attr(INT)
    num_split = attr(INT)


class Unpack(SplitLike):
    """The `num` slices of x along an axis, each without that axis."""

    name = "ge.Unpack"
    drops_axis = True

    x = operand()
    num = attr(INT)
    axis = attr(INT, 0)
