"""Models with a list of input sizes. One program serves them all, and refuses any other."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ge_mlir.analysis.verifier import verify
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import STRINGS
from ge_mlir.dialects.ge.signature import (
    DIMS,
    entry_function,
    input_attrs,
    input_names,
    packed_attrs,
)
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import sizes_of_shape
from ge_mlir.transforms.optimize.infer_shapes import set_input_shapes
from ge_mlir.transforms.rewrite.editing import clone_module
from ge_mlir.transforms.rewrite.patterns import loose_ops
from ge_mlir.transforms.rewrite.shaping import ints

FLAGS = ("dynamic_batch_size", "dynamic_image_size", "dynamic_dims")
_BATCH, _IMAGE, _DIMS = FLAGS
_EXAMPLES = {_BATCH: "1,2,4", _IMAGE: "416,416;832,832", _DIMS: "20,1;40,2"}
_MOST_VARIANTS = 256


@dataclass(frozen=True)
class Variants:
    flag: str
    rows: Sequence[tuple[int, ...]]
    """The numbers of each variant, as the flag lists them."""
    layout: str
    axes: Sequence[tuple[str, int, int]] = ()
    """For each open size: its input, its axis, and the place in a row that gives it."""

    @staticmethod
    def parse(flag: str, text: str, layout: str) -> Variants:
        groups = [group for group in text.split("," if flag == _BATCH else ";") if group.strip()]
        rows = [[size.strip() for size in group.split(",")] for group in groups]
        widths = {len(row) for row in rows}
        is_valid = all(re.fullmatch(r"0*[1-9]\d{0,17}", size) for row in rows for size in row)
        is_valid = is_valid and len(widths) == 1 and (flag != _IMAGE or widths == {2})
        require(is_valid, f"--{flag} such as '{_EXAMPLES[flag]}'", f"'{text}'")
        numbers = [tuple(map(int, row)) for row in rows]
        is_listed = 2 <= len(numbers) == len(set(numbers)) <= _MOST_VARIANTS
        require(is_listed, f"2 to {_MOST_VARIANTS} distinct variants in --{flag}", f"'{text}'")
        has_axes = flag != _IMAGE or layout in ("", "NCHW", "NHWC")
        require(has_axes, f"an --input_format of NCHW or NHWC beside --{flag}", layout)
        return Variants(flag, numbers, layout or "NCHW")

    def bound(self, module: ModuleOp, order: Sequence[str]) -> Variants:
        """Find the sizes that vary, among the inputs in this `order` and then the others."""
        function = entry_function(module)
        specs = dict(zip(input_names(function), map(ge.spec_of, function.args), strict=True))
        shapes = {name: sizes_of_shape(specs[name].shape or ()) for name in (*order, *specs)}
        open = [
            (name, axis) for name, shape in shapes.items() for axis, n in enumerate(shape) if n < 0
        ]
        require(open, f"a size of -1 in --input_shape beside --{self.flag}", "none")
        axes = [
            (name, axis, self._place(name, axis, index)) for index, (name, axis) in enumerate(open)
        ]
        count, width = len({place for *_, place in axes}), len(self.rows[0])
        expected = f"{counted(count, 'number')} in each variant of --{self.flag}, one for each -1"
        require(count == width, expected, width)
        for row in dict.fromkeys([min(self.rows), max(self.rows)]):
            for name, axis, place in axes:
                shapes[name][axis] = row[place]
            try:
                set_input_shapes(
                    copy := clone_module(module), {name: shapes[name] for name, _ in open}
                )
                verify(copy)
            except GeError as error:
                message = f"{error.message} (for the variant {_shown(row)} of --{self.flag})"
                raise GeError(message, error.location) from None
        return replace(self, axes=axes)

    def _place(self, name: str, axis: int, index: int) -> int:
        if self.flag == _DIMS:
            return index
        allowed = [0] if self.flag == _BATCH else [self.layout.index(each) for each in "HW"]
        expected = f"-1 only on axis {' and '.join(map(str, allowed))} beside --{self.flag}"
        require(axis in allowed, expected, f"one on axis {axis} of '{name}'")
        return allowed.index(axis)

    def require_one(self, function: FuncOp) -> None:
        """Make the function check that its inputs have the sizes of a variant."""
        arguments = dict(zip(input_names(function), function.args, strict=True))
        attrs = dict(zip(arguments, input_attrs(function), strict=True))
        sizes = []
        for name, argument in arguments.items():
            places = {axis: place for each, axis, place in self.axes if each == name}
            if places and self.flag != _DIMS:  # sizes of one name share their kernels' loops
                words = ["batch"] if self.flag == _BATCH else ["height", "width"]
                axes = range(ge.spec_of(argument).rank or 0)
                attrs[name][DIMS] = STRINGS.encode(
                    [words[places[a]] if a in places else "" for a in axes]
                )
        function.arg_attrs = packed_attrs(list(attrs.values()))
        for name, axis, _ in self.axes:
            sizes.append(ge.Shape(arguments[name], dtype=DType.I64, start=axis, end=axis + 1))
        table = ge.Const([[row[place] for *_, place in self.axes] for row in self.rows], DType.I64)
        distance = ge.Abs(ge.Sub(table, ge.ConcatD(sizes, concat_dim=0)))
        nearest = ge.ReduceMin(ge.ReduceSum(distance, ints([1])), ints([0]))
        listed = "; ".join(map(_shown, self.rows))
        message = f"the sizes of the inputs are none of those in --{self.flag}: {listed}"
        ops = loose_ops([ge.Check(ge.Equal(nearest, ge.Const.of_ints(0)), message=message).y])
        for op in ops:
            op.location = function.location
        assert function.body.block.first_op is not None
        function.body.block.insert_ops_before(ops, function.body.block.first_op)


def _shown(row: Sequence[int]) -> str:
    return ",".join(map(str, row))
