"""The ONNX node that an unmodelled op stands for."""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.formats.onnx import attributes, schemas
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.formats.onnx.tensors import proto_of_spec
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.shapes import Shape, Spec
from ge_mlir.tensors.symbolic import unknown_size

_MOST_SIZES = 16


def foreign_node(op: ge.ForeignNode, inputs: Sequence[str], outputs: Sequence[str]) -> pb.NodeProto:
    node = pb.NodeProto(
        op_type=op.type,
        domain=op.domain or None,
        input=_with_gaps(inputs, op.absent_inputs),
        output=_with_gaps(outputs, op.absent_outputs),
    )
    for name, value in op.attrs.data.items() if op.attrs else ():
        attribute, blob = attributes.decode(name, value)
        if blob is not None:
            attribute.t.raw_data = blob.read().tobytes()
        node.attribute.append(attribute)
    return node


def _with_gaps(names: Sequence[str], absent: Sequence[int]) -> list[str]:
    padded = list(names)
    for index in sorted(absent):
        padded.insert(index, "")
    return padded


def shapes_by_onnx(op: ge.Opaque, operands: Sequence[Array]) -> list[Shape | None]:
    """The shapes that ONNX infers for the results from these operands. It is wrong for some ops."""
    from onnx import numpy_helper

    opset = ge.onnx_opset(op)
    if op.domain or op.captures or opset is None or not all(map(is_modelled, op.operand_types)):
        return []
    given = {f"x{index}": array for index, array in enumerate(operands)}
    outputs = [f"y{result.index}" for result in op.results]
    node = foreign_node(op, list(given), outputs)
    if (schema := schemas.schema_of(node, {"": opset})) is None:
        return []
    types = {name: proto_of_spec(Spec.of_array(array)) for name, array in given.items()}
    small = {n: numpy_helper.from_array(x) for n, x in given.items() if x.size <= _MOST_SIZES}
    found = schemas.output_types(schema, node, types, {"": opset}, small)
    tensors = (found.get(name, pb.TypeProto()).tensor_type for name in outputs)
    return [
        tuple(dim.dim_value if dim.dim_value > 0 else unknown_size() for dim in tensor.shape.dim)
        if tensor.HasField("shape")
        else None
        for tensor in tensors
    ]
