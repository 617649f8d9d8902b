"""The flags of atc, and the options of `build_model`, that change a model's inputs and outputs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ge_mlir.cann.aipp import read_aipp
from ge_mlir.cann.graphs import set_shapes
from ge_mlir.cann.model_edges import EditEdges, select_outputs
from ge_mlir.cann.variants import FLAGS, Variants
from ge_mlir.dialects.ge.signature import entry_function, input_names
from ge_mlir.graph_view.finalize import arrange
from ge_mlir.graph_view.layouts import FORMAT, NodePort, explicit_format, set_formats
from ge_mlir.graph_view.net import Net
from ge_mlir.support.errors import GeError, require, suggestion
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.inputs import check_input_names

OPTION_NAMES = {
    "dynamic_batch_size": "ge.dynamicBatchSize",
    "dynamic_image_size": "ge.dynamicImageSize",
    "dynamic_dims": "ge.dynamicDims",
    "out_nodes": "ge.outputNodeName",
    "output_type": "ge.outputDatatype",
    "input_fp16_nodes": "ge.INPUT_NODES_SET_FP16",
    "insert_op_conf": "ge.insertOpFile",
    "input_shape": "input_shape",
    "input_format": "input_format",
}
"""For each flag, the name of the same option of `build_model`."""

_FORMATS = ("NCHW", "NHWC", "ND", "NCDHW", "NDHWC")
_TYPES = {"FP32": DType.F32, "FP16": DType.F16, "DOUBLE": DType.F64} | {
    dtype.numpy_name.upper(): dtype for dtype in DType if dtype.is_integer and not dtype.is_storage
}


def entries(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(";"))))


def parse_input_shapes(text: str) -> dict[str, list[int]]:
    """Read `a:1,3,8,8;b:4`. A size of -1 or a range such as `1~8` is left open."""
    shapes = {}
    for entry in entries(text):
        name, colon, dims = entry.rpartition(":")
        sizes = [size.strip() for size in dims.split(",")] if dims.strip() else []
        is_valid = all(re.fullmatch(r"-1|\d{1,18}(~(-1|\d+))?", size) for size in sizes)
        require(colon and name and is_valid, "input shapes such as 'a:1,3,8,8;b:4'", f"'{entry}'")
        for low, _, high in (size.partition("~") for size in sizes if re.search(r"~\d", size)):
            require(int(low) <= int(high), "a range from its low end", f"'{low}~{high}'")
        shapes[name.strip()] = [-1 if "~" in size else int(size) for size in sizes]
    return shapes


def _output_types(text: str) -> dict[str, DType]:
    """By entry of `--out_nodes`; under "", the type of every output."""
    types = {}
    for entry in entries(text):
        output, _, name = (part.strip() for part in entry.rpartition(":"))
        if name.upper() not in _TYPES:
            hint = suggestion(name, _TYPES) or f"; the types are {', '.join(_TYPES)}"
            raise GeError(f"--output_type cannot give an output the type '{name}'{hint}")
        types[output] = _TYPES[name.upper()]
    require(
        "" not in types or len(entries(text)) == 1, "one --output_type for all, or a list", text
    )
    return types


@dataclass(frozen=True)
class ModelOptions:
    shapes: dict[str, list[int]]
    input_format: str
    out_nodes: Sequence[str]
    output_types: Mapping[str, DType]
    fp16_inputs: Sequence[str]
    variants: Variants | None
    aipp_file: str

    @staticmethod
    def of(options: Mapping[str, str]) -> ModelOptions:
        """Read the options, each under the name of its flag or under GE's own."""
        given = {
            flag: options.get(flag) or options.get(key, "") for flag, key in OPTION_NAMES.items()
        }
        layout = given["input_format"].strip().upper()
        require(layout in ("", *_FORMATS), f"an --input_format of {', '.join(_FORMATS)}", layout)
        flags = [flag for flag in FLAGS if given[flag]]
        require(len(flags) < 2, "one flag for dynamic sizes", " and ".join(f"--{f}" for f in flags))
        nodes, types = entries(given["out_nodes"]), _output_types(given["output_type"])
        for output in types.keys() - {"", *nodes}:
            raise GeError(f"--output_type names '{output}', which --out_nodes does not list")
        return ModelOptions(
            parse_input_shapes(given["input_shape"]),
            layout,
            nodes,
            types,
            entries(given["input_fp16_nodes"]),
            Variants.parse(flags[0], given[flags[0]], layout) if flags else None,
            given["insert_op_conf"],
        )

    def set_shapes(self, net: Net) -> None:
        """Give the inputs their shapes. The graph must be finalized afterwards."""
        names = [net.name_of(net.inputs[argument]) for argument in net.block.args]
        check_input_names(self.shapes, names)
        set_shapes(net, [self.shapes.get(name) for name in names])

    def apply(self, module: ModuleOp) -> EditEdges:
        """Make the changes that passes see, and return the pass that makes the others."""
        function = entry_function(module)
        if self.out_nodes:
            select_outputs(function, self.out_nodes)
        if self.input_format:
            _label_inputs(function, self.input_format)
        check_input_names(dict.fromkeys(self.fp16_inputs, ()), input_names(function))
        layout = self.input_format or _stated_layout(function)
        count = len(function.function_type.outputs)
        named = self.out_nodes or [""] * count
        images = read_aipp(self.aipp_file, input_names(function)) if self.aipp_file else {}
        for name in images.keys() & set(self.fp16_inputs):
            raise GeError(f"the input '{name}' has AIPP, so --input_fp16_nodes cannot list it")
        return EditEdges(
            [self.output_types.get(name, self.output_types.get("")) for name in named],
            self.fp16_inputs,
            images,
            layout,
            self.variants and replace(self.variants, layout=layout).bound(module, [*self.shapes]),
        )


def _stated_layout(function: FuncOp) -> str:
    """The layout of the images, as the descriptors of an AIR model give it."""
    inputs = Net.of_function(function).inputs.values()
    stated = {explicit_format(data, NodePort(False, 0), FORMAT) for data in inputs}
    return "NHWC" if "NHWC" in stated and "NCHW" not in stated else "NCHW"


def _label_inputs(function: FuncOp, layout: str) -> None:
    net = Net.of_function(function)
    for data in net.inputs.values():
        set_formats(data, NodePort(False, 0), layout, layout)
    arrange(net)
