"""The shapes that an export declares, which must be acceptable to ONNX's checker.

For a few ops, ONNX's inference gives other sizes than runtimes compute, and the checker refuses a
model that declares the true ones. Asking it takes a second, so only models with such an op do.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.generators import floats_of
from ge_mlir.dialects.ge.signature import declared_spec, dim_names, input_attrs, output_attrs
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.formats.onnx import metadata
from ge_mlir.formats.onnx.node_writer import Names
from ge_mlir.formats.onnx.proto import nested_graphs, pb
from ge_mlir.formats.onnx.tensors import proto_of_spec
from ge_mlir.formats.packed import packed, unpacked
from ge_mlir.formats.value_names import stored_value_names
from ge_mlir.tensors.symbolic import Dim, named_size
from ge_mlir.tensors.weights import Blob, UnavailableBlob

_MAX_READ_BYTES = 1024
"""Inference reads the contents of sizes, scales and bounds, and of no weight."""

Initializers = Sequence[tuple[pb.TensorProto, Blob | None]]


def is_read_by_inference(blob: Blob) -> bool:
    """Whether ONNX's shape inference is given the contents of a tensor."""
    return blob.size <= _MAX_READ_BYTES and not isinstance(blob, UnavailableBlob)


def note_even_sums(graph: pb.GraphProto, module: ModuleOp) -> None:
    """Note the sums that onnxruntime may fuse with a norm, given their declared shapes."""
    shapes = {
        x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim]
        for x in (*graph.input, *graph.value_info)
    }
    dynamic = {name: shape for name, shape in shapes.items() if str in map(type, shape)}
    sums = (node for node in graph.node if node.op_type == "Add" and len(node.input) == 2)
    even = [x.output[0] for x in sums if dynamic.get(x.input[0], 0) == dynamic.get(x.input[1])]
    if even and graph.value_info:
        module.attributes[metadata.VALUE_INFO] = packed(json.dumps(even).encode())


def declare_inner_values(
    module: ModuleOp, function: FuncOp, values: Mapping[str, SSAValue], graph: pb.GraphProto
) -> None:
    """Add `value_info` for the terms of those sums, in which sizes proved equal have one name.

    onnxruntime then fuses what it did. To fuse more can be slower.
    """
    real_names = stored_value_names(module)
    even = unpacked(module, metadata.VALUE_INFO, lambda data: set(json.loads(data)))
    pairs = zip(function.args, input_attrs(function), strict=True)
    specs = Specs({x: declared_spec(x.type, attrs) for x, attrs in pairs if is_modelled(x.type)})
    ports = (*graph.input, *graph.output, *graph.value_info)
    given = {dim.dim_param for port in ports for dim in port.type.tensor_type.shape.dim}
    unused = (name for name in map("size_{}".format, count()) if name not in given)
    names: dict[Dim, str] = {
        named_size(name): name for attrs in input_attrs(function) for name in dim_names(attrs)
    }
    sure: set[SSAValue] = set(function.args)
    terms: set[SSAValue] = set()
    for op in function.body.block.ops:
        if sure.issuperset(op.operands) and not any(map(_is_disputed, op.walk())):
            sure.update(op.results)
            if isinstance(op, ge.Add) and (hint := op.y.name_hint):
                terms.update(op.operands if real_names.get(hint, hint) in even else ())
    declared = {port.name for port in ports}
    for name in (name for node in graph.node for name in node.output if name not in declared):
        if (value := values.get(name)) not in terms or value is None or specs[value].is_static:
            continue
        info = graph.value_info.add(name=name, type=proto_of_spec(spec := specs[value]))
        for dim, size in zip(info.type.tensor_type.shape.dim, spec.shape or (), strict=True):
            if not isinstance(size, int):
                dim.dim_param = names.get(size) or names.setdefault(size, next(unused))


def may_be_disputed(function: FuncOp) -> bool:
    """Whether ONNX's inference may contradict a shape that the export of `function` declares."""
    ops = list(function.walk())
    repeats_sizes = any(metadata.SIZES in attrs for attrs in output_attrs(function))
    # Behind a node that passes through, ONNX may know better than the sizes that a file declared.
    return any(map(_is_disputed, ops)) or (
        repeats_sizes and any(isinstance(op, ge.Opaque) and not op.domain for op in ops)
    )


def _is_disputed(op: Operation) -> bool:
    match op:
        case ge.Resize():
            is_whole = all(scale % 1 == 0 for scale in floats_of(op.scales) or ())
            return not is_whole or op.keep_aspect_ratio_policy != "stretch"
        case ge.Pool():
            slides = op.slides(ge.spec_of(op.x)) or ()
            return any(slide.ceil_mode or slide.padding != "EXPLICIT" for slide in slides)
        case ge.Range():
            return ge.spec_of(op.y).dtype.is_float
        case ge.NonZero():
            return not ge.spec_of(op.x).rank
        case ge.StridedSliceV2():
            return op.strides is not None and min(ge.spec_of(op.strides).ints or [1]) < 0
    return False


def drop_conflicting_shapes(model: pb.ModelProto, initializers: Initializers, names: Names) -> None:
    """Declare no size that ONNX would infer otherwise. `names` are those of the model's values."""
    inferred = _inferred(model, initializers, strict=True)
    # onnxruntime allocates the outputs of a subgraph by the sizes that it infers.
    if inferred is None or (_forget(model, inferred) and len(nested_graphs(model.graph)) > 1):
        _hide_scales(model.graph, names)
        _forget(model, _inferred(model, initializers, strict=False) or model)


def _forget(model: pb.ModelProto, inferred: pb.ModelProto) -> bool:
    """Drop the declared sizes that differ from the inferred ones, and say whether any did."""
    before = [value.SerializeToString() for value in _results(model.graph)]
    for ours, theirs in zip(_results(model.graph), _results(inferred.graph), strict=True):
        _forget_differences(ours.type.tensor_type, theirs.type.tensor_type)
    return before != [value.SerializeToString() for value in _results(model.graph)]


def _results(graph: pb.GraphProto) -> Iterator[pb.ValueInfoProto]:
    return (value for each in nested_graphs(graph) for value in each.output)


def _inferred(
    model: pb.ModelProto, initializers: Initializers, *, strict: bool
) -> pb.ModelProto | None:
    """A copy whose outputs have the shapes that ONNX infers; None if its ops contradict them."""
    from onnx import checker, shape_inference

    copy = pb.ModelProto()
    copy.CopyFrom(model)
    for value in _results(copy.graph):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    for tensor, blob in initializers:
        copy.graph.initializer.append(tensor)
        if blob and is_read_by_inference(blob):
            copy.graph.initializer[-1].raw_data = blob.read().tobytes()
    try:
        return shape_inference.infer_shapes(copy, strict_mode=strict)
    except (shape_inference.InferenceError, checker.ValidationError):
        return None


def _hide_scales(root: pb.GraphProto, names: Names) -> None:
    """Put an Identity before each Resize's scales, so that ONNX infers no wrong size from them."""
    for graph in reversed(nested_graphs(root)):
        for index, node in reversed(list(enumerate(graph.node))):
            if node.op_type == "Resize" and not node.domain and len(node.input) == 3:
                scales, node.input[2] = node.input[2], names.fresh(node.input[2])
                copy = pb.NodeProto(op_type="Identity", input=[scales], output=node.input[2:])
                graph.node.insert(index, copy)


def _forget_differences(ours: pb.TypeProto.Tensor, theirs: pb.TypeProto.Tensor) -> None:
    if not (ours.HasField("shape") and theirs.HasField("shape")):
        return
    if len(ours.shape.dim) != len(theirs.shape.dim):
        ours.shape.CopyFrom(pb.TensorShapeProto(dim=[{}] * len(theirs.shape.dim)))
    for dim, other in zip(ours.shape.dim, theirs.shape.dim, strict=True):
        if other.HasField("dim_value") and dim.dim_value != other.dim_value:
            dim.ClearField("dim_value")
