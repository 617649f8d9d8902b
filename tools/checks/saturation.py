"""A twin of a quantised ONNX model on which onnxruntime's products are exact on any processor.

Without VNNI, onnxruntime saturates the products of unsigned and signed bytes. Those of two unsigned
ones are exact, so the twin moves each signed operand, and its zero point, up by 128. It leaves the
bodies of If and Loop as they are.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# The positions of each operand and its zero point, and that of the result's zero point.
_PORTS = {
    "MatMulInteger": ([(0, 2), (1, 3)], None),
    "ConvInteger": ([(0, 2), (1, 3)], None),
    "QLinearConv": ([(0, 2), (3, 5)], 7),
    "QLinearMatMul": ([(0, 2), (3, 5)], 7),
    "QGemm": ([(0, 2), (3, 5)], 8),
    "MatMulIntegerToFloat": ([(0, 4), (1, 5)], None),
    "DynamicQuantizeMatMul": ([(1, 3)], None),
}


def without_saturation(model):
    twin = onnx.ModelProto()
    twin.CopyFrom(model)
    graph, nodes = twin.graph, []
    constants = {tensor.name: tensor for tensor in graph.initializer}
    typed = onnx.shape_inference.infer_shapes(twin).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*typed.input, *typed.value_info)}
    types |= {name: tensor.data_type for name, tensor in constants.items()}

    def constant(array):
        graph.initializer.append(numpy_helper.from_array(array, f"twin {len(graph.initializer)}"))
        return graph.initializer[-1].name

    def shifted(name, amount, type, output=None):
        wide, moved, narrow = (f"{name} {len(nodes)} {step}" for step in "wmn")
        nodes.append(helper.make_node("Cast", [name], [wide], to=TensorProto.INT32))
        nodes.append(helper.make_node("Add", [wide, constant(np.int32(amount))], [moved]))
        nodes.append(helper.make_node("Cast", [moved], [output or narrow], to=type))
        return output or narrow

    def unsigned(name):
        if not name:
            return constant(np.uint8(128))
        if name in constants:
            return constant(np.asarray(numpy_helper.to_array(constants[name]).view("u1") ^ 128))
        return shifted(name, 128, TensorProto.UINT8)

    for node in graph.node:
        pairs, result = _PORTS.get(node.op_type, ([], None))
        for codes, zero in pairs:
            node.input.extend([""] * (zero + 1 - len(node.input)))
            if TensorProto.INT8 in (types.get(node.input[codes]), types.get(node.input[zero])):
                node.input[codes], node.input[zero] = map(
                    unsigned, (node.input[codes], node.input[zero])
                )
        is_signed = (
            result
            and types.get([*node.input, ""][min(result, len(node.input))]) == TensorProto.INT8
        )
        if is_signed:
            node.input[result], output = unsigned(node.input[result]), node.output[0]
            node.output[0] = f"{output} unsigned"
        nodes.append(node)
        if is_signed:
            shifted(node.output[0], -128, TensorProto.INT8, output)
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    graph.ClearField("node")
    graph.node.extend(nodes)
    return twin
