"""Static AIPP: the preprocessing of images that atc's `--insert_op_conf` puts before an input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.window import permutation, reorder
from ge_mlir.support.errors import GeError, Location, errors_in, require
from ge_mlir.support.files import read_text
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.inputs import check_input_names
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.shaping import ints

_CHANNELS = {"YUV420SP_U8": 1, "XRGB8888_U8": 4, "RGB888_U8": 3, "YUV400_U8": 1}
_SIDES = ("top", "bottom", "left", "right")
_MOST_PADDING = 32

_FIELDS = {
    "AippMode": ["aipp_mode"],
    "InputFormat": ["input_format"],
    "string": ["related_input_name"],
    "bool": ["rbuv_swap_switch", "ax_swap_switch", "crop", "csc_switch", "padding"],
    "uint32": [
        "related_input_rank",
        *(
            f"{n}_{axis}"
            for n in ("src_image_size", "load_start_pos", "crop_size")
            for axis in "hw"
        ),
        *(f"{side}_padding_size" for side in _SIDES),
    ],
    "int32": [
        *(f"matrix_r{row}c{column}" for row in range(3) for column in range(3)),
        *(f"{side}_bias_{channel}" for side in ("input", "output") for channel in range(3)),
    ],
    "float": [
        "padding_value",
        *(f"{n}_chn_{channel}" for n in ("mean", "min", "var_reci") for channel in range(4)),
    ],
}


def _schema() -> Any:
    from ge_mlir.formats.air.schema import message_classes

    named = [(name, type) for type, names in _FIELDS.items() for name in names]
    fields = ", ".join(f"{name} {number} {type}" for number, (name, type) in enumerate(named, 1))
    enums = {
        "AippMode": ["undefined", "static", "dynamic"],
        "InputFormat": ["UNDEFINED", *_CHANNELS],
    }
    messages = {"InsertNewOps": "aipp_op 1 AippOp*", "AippOp": fields}
    return message_classes(messages, enums, syntax="proto2")[0]


def read_aipp(path: str, inputs: Sequence[str]) -> dict[str, Aipp]:
    """Read a file of `aipp_op` blocks, and return them by the name of their input."""
    from ge_mlir.formats.air.reading import parse_text

    text, found = read_text(path, "a configuration of AIPP"), {}
    with errors_in(path):
        blocks = parse_text(text, _schema()(), path, "the configuration", is_strict=True).aipp_op
        require(blocks, "an 'aipp_op' block", "none")
        for block in blocks:
            mode = ["none", "dynamic, which takes its parameters from an NPU's runtime"]
            require(block.aipp_mode == 1, "'aipp_mode: static'", mode[block.aipp_mode // 2])
            require(block.input_format, f"an 'input_format' of {', '.join(_CHANNELS)}", "none")
            rank = block.related_input_rank
            require(rank < len(inputs), f"a 'related_input_rank' below {len(inputs)}", rank)
            name = block.related_input_name or inputs[rank]
            check_input_names({name: ()}, inputs)
            require(name not in found, f"one 'aipp_op' for the input '{name}'", "a second")
            found[name] = Aipp(block, name, Location.of_file(path))
    return found


@dataclass(frozen=True)
class Aipp:
    config: Any
    name: str
    place: Location

    @property
    def _format(self) -> str:
        return list(_CHANNELS)[self.config.input_format - 1]

    def _per_axis(self, field: str) -> list[int]:
        return [getattr(self.config, f"{field}_{axis}") for axis in "hw"]

    @property
    def _padding(self) -> list[int]:
        return [
            getattr(self.config, f"{side}_padding_size") * self.config.padding for side in _SIDES
        ]

    def _sizes(self, model: Spec, layout: str) -> tuple[list[int], list[int], list[int]]:
        """The height and width of the image, and the start and size of the part that is kept."""
        require(layout in ("NCHW", "NHWC"), "an --input_format of NCHW or NHWC", layout)
        wanted: Any = reorder(model.dims(4, self.name), layout, "HWC")
        is_static = all(isinstance(size, int) for size in wanted)
        require(is_static and wanted[2] <= 4, "static images of up to 4 channels", model)
        stated, pads, crops = self._per_axis("src_image_size"), self._padding, self.config.crop
        require(all(stated) or not (crops or any(pads)), "a 'src_image_size' to crop or pad", 0)
        require(max(pads) <= _MOST_PADDING, f"padding of at most {_MOST_PADDING}", max(pads))
        image = [size or own for size, own in zip(stated, wanted, strict=False)]
        starts, kept = self._per_axis("load_start_pos") if crops else [0, 0], image
        if crops:
            kept = [
                size or own for size, own in zip(self._per_axis("crop_size"), wanted, strict=False)
            ]
        for axis, word in enumerate(("height", "width")):
            end, result = starts[axis] + kept[axis], kept[axis] + sum(pads[2 * axis : 2 * axis + 2])
            require(end <= image[axis], f"a crop within the image's {word} of {image[axis]}", end)
            require(result == wanted[axis], f"the model's {word} of {wanted[axis]}", result)
        is_even = self._format != "YUV420SP_U8" or not (image[0] % 2 or image[1] % 2)
        require(is_even, "an even height and width for YUV420SP_U8", image)
        return image, starts, kept

    def source(self, model: Spec, layout: str) -> Spec:
        """The image that takes the place of a model's input. NV12 has its chroma below the luma."""
        try:
            (height, width), *_ = self._sizes(model, layout)
        except GeError as error:
            raise GeError(f"the AIPP of '{self.name}': {error.message}", self.place) from None
        rows = height * 3 // 2 if self._format == "YUV420SP_U8" else height
        return Spec(DType.U8, (model.dims(4, "x")[0], rows, width, _CHANNELS[self._format]))

    def convert(self, x: SSAValue, model: Spec, layout: str) -> SSAValue:
        """Build the ops from the image to the model's input."""
        config, (image, starts, kept) = self.config, self._sizes(model, layout)
        channels: Any = model.dims(4, "x")[layout.index("C")]
        y = self._swapped(_from_nv12(x, *image) if self._format == "YUV420SP_U8" else x)
        if kept != image:
            y = ge.Slice(y, ints([0, *starts, 0]), ints([-1, *kept, -1])).y
        if config.csc_switch:
            y = self._in_other_colours(y)
        y = _with_channels(y, channels)
        if model.dtype is not DType.U8:
            y = self._normalised(y, channels)
        y = y if model.dtype is DType.U8 else ge.Cast(y, dst_type=model.dtype).y
        if any(self._padding):
            fill = ge.Const(config.padding_value, model.dtype)
            y = ge.PadV3(y, ints([0, 0, *self._padding, 0, 0]), fill).y
        return y if layout == "NHWC" else ge.Transpose(y, ints(permutation("NHWC", layout))).y

    def _swapped(self, x: SSAValue) -> SSAValue:
        count: Any = ge.spec_of(x).dims(4, "x")[3]
        order = [1, 2, 3, 0] if count == 4 and self.config.ax_swap_switch else [*range(count)]
        if self.config.rbuv_swap_switch and count > 1:
            first = int(self._format.startswith("YUV"))
            order[first], order[2] = order[2], order[first]
        return x if order == sorted(order) else ge.GatherV2(x, ints(order), ge.Const.of_ints(3)).y

    def _in_other_colours(self, x: SSAValue) -> SSAValue:
        def numbers(field: str) -> list[int]:
            return [getattr(self.config, f"{field}{index}") for index in range(3)]

        is_from_yuv = self._format.startswith("YUV")
        y = ge.Cast(_with_channels(x, 3), dst_type=DType.I32).y
        if is_from_yuv:
            y = ge.Sub(y, ge.Const(numbers("input_bias_"), DType.I32)).y
        matrix = ge.Const([numbers(f"matrix_r{row}c") for row in range(3)], DType.I32)
        y = ge.ReduceSum(ge.Mul(ge.Unsqueeze(y, axes=[3]), matrix), ints([4])).y
        y = ge.RightShift(y, ge.Const(8, DType.I32)).y
        if not is_from_yuv:
            y = ge.Add(y, ge.Const(numbers("output_bias_"), DType.I32)).y
        bounds = (ge.Const(bound, DType.I32) for bound in (0, 255))
        return ge.Cast(ge.ClipByValue(y, *bounds), dst_type=DType.U8).y

    def _normalised(self, x: SSAValue, channels: int) -> SSAValue:
        def numbers(field: str, default: float = 0) -> ge.Const:
            names = [f"{field}_chn_{channel}" for channel in range(channels)]
            given = [getattr(self.config, n) if self.config.HasField(n) else default for n in names]
            return ge.Const(given, DType.F32)

        centred = ge.Sub(ge.Sub(ge.Cast(x, dst_type=DType.F32), numbers("mean")), numbers("min"))
        return ge.Cast(ge.Mul(centred, numbers("var_reci", 1)), dst_type=DType.F16).y


def _with_channels(x: SSAValue, count: int) -> SSAValue:
    """The first `count` channels, with zeros for any that the image lacks."""
    extra: Any = count - ge.spec_of(x).dims(4, "x")[3]
    if extra < 0:
        return ge.Slice(x, ints([0] * 4), ints([-1, -1, -1, count])).y
    return ge.PadV3(x, ints([*[0] * 7, extra])).y if extra else x


def _from_nv12(x: SSAValue, height: int, width: int) -> SSAValue:
    """Give each pixel its Y, and the U and V that it shares with three neighbours."""
    luma = ge.Slice(x, ints([0] * 4), ints([-1, height, -1, -1]))
    chroma = ge.Slice(x, ints([0, height, 0, 0]), ints([-1] * 4))
    pairs = ge.Reshape(chroma, ints([0, height // 2, 1, width // 2, 1, 2]))
    spread = ge.Reshape(ge.Tile(pairs, ints([1, 1, 2, 1, 2, 1])), ints([0, height, width, 2]))
    return ge.ConcatD([luma, spread], concat_dim=3).y
