"""A model's metadata, which is kept in attributes of the module and its function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.formats.onnx.proto import from_text, pb
from ge_mlir.formats.onnx.tensors import TensorReader
from ge_mlir.support.version import VERSION

DEFAULT_OPSET = 21
DEFAULT_IR_VERSION = 10
"""For a module that did not come from ONNX."""

HEADER = "onnx.header"
"""On the module: the text of the ModelProto without its graph's contents."""
EXTERNAL_DATA = "onnx.external_data"
"""On the module: its weights came from a side file, and go back to one."""
VALUE_INFO = "onnx.value_info"
"""On the module: the sums whose terms its file declared with one dynamic shape, packed as JSON."""
INFO = "onnx.info"
"""On an input or output: the text of its ValueInfoProto, if that says more than the IR does."""
SIZES = "onnx.sizes"
"""On an output: the declared sizes (-1 for none), if the shape rules cannot prove them."""
OPAQUE_DEFAULT = "onnx.default"
"""On an input of an opaque type: its initializer."""


def header_of(
    model: pb.ModelProto, opsets: Mapping[str, int], keeps_functions: bool, tensors: TensorReader
) -> pb.ModelProto:
    skipped = ["graph", "opset_import", *["functions"] * (not keeps_functions)]
    fields = {field.name: value for field, value in model.ListFields() if field.name not in skipped}
    header = pb.ModelProto(**fields)
    for domain, version in opsets.items():
        header.opset_import.add(domain=domain, version=version)
    kept = ("name", "doc_string", "metadata_props")
    graph = {field.name: value for field, value in model.graph.ListFields() if field.name in kept}
    header.graph.CopyFrom(pb.GraphProto(**graph))
    for node in (node for function in header.functions for node in function.node):
        for attribute in node.attribute:
            tensors.embed(attribute.t)
    return header


def came_from_onnx(op: Operation) -> bool:
    outermost = op.get_toplevel_object()
    return isinstance(outermost, ModuleOp) and HEADER in outermost.attributes


def stored_header(module: ModuleOp) -> pb.ModelProto:
    text = STRING.decode(module.attributes[HEADER]) if HEADER in module.attributes else None
    if text is not None:
        return from_text(text, pb.ModelProto())
    return pb.ModelProto(
        ir_version=DEFAULT_IR_VERSION, producer_name="ge-mlir", producer_version=VERSION
    )


def model_metadata(module: ModuleOp) -> dict[str, Any]:
    """What the model's file says of itself, by the names of onnxruntime's `ModelMetadata`."""
    header = stored_header(module)
    return {
        "producer_name": header.producer_name,
        "graph_name": header.graph.name,
        "domain": header.domain,
        "description": header.doc_string,
        "graph_description": header.graph.doc_string,
        "custom_metadata_map": {entry.key: entry.value for entry in header.metadata_props},
    } | ({"version": header.model_version} if header.HasField("model_version") else {})
