"""Running ONNX models, and single ops, by code that is not ours. Every excuse rests on these."""

import warnings
from contextlib import suppress

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from xdsl.ir import Block

import ge_mlir
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.testing.graphs.case import module_of

from helpers import oracle

oracle.onnxruntime.set_default_logger_severity(4)


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def copied(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def _feed(model, arrays):
    return dict(zip((value.name for value in model.graph.input), arrays, strict=True))


def _is_bfloat16(value):
    return value.type.tensor_type.elem_type == TensorProto.BFLOAT16


def _without_bfloat16_ends(model):
    """onnxruntime's Python interface has no bfloat16, so it goes in and out as float32."""
    graph = (model := copied(model)).graph
    for index, value in enumerate(filter(_is_bfloat16, (*graph.input, *graph.output))):
        inner, outer = value.name, f"{value.name} as float32, {index}"
        is_input = any(value is other for other in graph.input)
        value.name, value.type.tensor_type.elem_type = outer, TensorProto.FLOAT
        if is_input:
            graph.node.insert(
                0, helper.make_node("Cast", [outer], [inner], to=TensorProto.BFLOAT16)
            )
        else:
            graph.node.append(helper.make_node("Cast", [inner], [outer], to=TensorProto.FLOAT))
    return model


def in_onnxruntime(model):
    """A function from the model's inputs to its outputs, both in order."""
    session = oracle.session(plain := _without_bfloat16_ends(model))

    def run(arrays):
        arrays = [x.astype(np.float32) if x.dtype.name == "bfloat16" else x for x in arrays]
        pairs = zip(session.run(None, _feed(plain, arrays)), model.graph.output, strict=True)
        return [y.astype(DType.BF16.numpy) if _is_bfloat16(value) else y for y, value in pairs]

    return run


def in_reference(model):
    """The same, by the evaluator that comes with ONNX."""
    evaluator = ReferenceEvaluator(model)

    def run(arrays):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return [np.asarray(y) for y in evaluator.run(None, _feed(model, arrays))]

    return run


def node_by_node(model, arrays):
    """What onnxruntime gives if each node is a model of its own, with nothing carried between."""
    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    known |= _feed(model, arrays)
    for node in model.graph.node:
        has_graphs = any(attribute.HasField("g") for attribute in node.attribute)
        names = [name for name in known if has_graphs or name in node.input]
        inputs = [_declared(name, known[name]) for name in names]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        alone = helper.make_model(
            helper.make_graph([node], "alone", inputs, outputs),
            opset_imports=model.opset_import,
            ir_version=model.ir_version,
        )
        results = in_onnxruntime(onnx.shape_inference.infer_shapes(alone))(
            [known[name] for name in names]
        )
        known.update(zip(filter(None, node.output), results, strict=True))
    return [known[value.name] for value in model.graph.output]


def _declared(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)


def in_wider_floats(runner, narrow, wide, model, arrays):
    """What `runner` gives with one of NumPy's float types for another, until the outputs."""
    old, new = (helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in (narrow, wide))
    graphs = [(copy := copied(model)).graph]
    for graph in graphs:
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        graphs += [attribute.g for attribute in attributes if attribute.HasField("g")]
        for value in (*graph.input, *graph.output):
            if value.type.tensor_type.elem_type == old:
                value.type.tensor_type.elem_type = new
        for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
            if tensor.data_type == old:
                array = numpy_helper.to_array(tensor).astype(wide)
                tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        for attribute in attributes:
            if (attribute.name, attribute.i) == ("to", old):
                attribute.i = new
    results = runner(copy)([x.astype(wide) if x.dtype == narrow else x for x in arrays])
    types = (value.type.tensor_type.elem_type for value in model.graph.output)
    with np.errstate(over="ignore"):
        return list(map(np.ndarray.astype, results, map(helper.tensor_dtype_to_np_dtype, types)))


def peer_of(op, operands, results):
    """A function that does what `op` does, on operands like these; None if no peer can."""
    given = [index for index, port in enumerate(op.operand_ports()) if not port.structural]

    def wide(array):
        is_half = array.dtype.name in ("float16", "bfloat16") and not op.regions
        return np.asarray(array, np.float32 if is_half else array.dtype)

    may_crash = not all(x.size for x in operands)
    for runner in (in_reference,) if may_crash else (in_onnxruntime, in_reference):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # no common base class
            run = runner(_model_of(op, [*map(wide, operands)], given))

            def peer(arrays, run=run):
                found = run([wide(arrays[index]) for index in given])
                with np.errstate(all="ignore"):
                    return [y.astype(like.dtype) for y, like in zip(found, results, strict=True)]

            if [y.shape for y in peer(operands)] == [y.shape for y in results]:
                return peer
    return None


def _model_of(op, arrays, given):
    """The op alone, with inputs at the positions `given` and constants elsewhere."""
    block, operands = Block(), []
    for index, array in enumerate(arrays):
        if index in given:
            operands.append(block.insert_arg(type_of_spec(Spec.of_array(array)), len(block.args)))
        else:
            block.add_op(constant := ge.Const(array))
            operands.append(constant.y)
    block.add_op(twin := op.clone())
    twin.operands = operands
    specs = twin.infer_results([*map(ge.spec_of, operands)])
    for result, spec in zip(twin.results, specs, strict=False):
        set_type(result, type_of_spec(spec))
    return ge_mlir.to_onnx(module_of(block, twin.results, None))
