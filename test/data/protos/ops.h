// Invented prototypes, in the forms that CANN's headers use.
#ifndef OPS_H_
#define OPS_H_
#include "graph/operator_reg.h"
#define OWN_TYPES TensorType({DT_FLOAT, \
                              DT_INT32})
#define REG_OP(x) not a prototype
namespace ge {
/** 混合 REG_OP(InAComment).INPUT(x, "T") */
REG_OP(Blend)
    .DYNAMIC_INPUT(layers, "T")  // one type for all
    .OPTIONAL_INPUT(mask, TensorType({DT_BOOL, DT_UINT8}))
    .OUTPUT(image, "T")
    .ATTR(gains, ListFloat, {1.0f, 0.5f})
    .REQUIRED_ATTR(N, Int)
    .DATATYPE(T, TensorType({DT_FLOAT, DT_FLOAT16}))
    .OP_END_FACTORY_REG(Blend)

REG_OP(GatedSilu).INPUT(x, TensorType({DT_FLOAT, DT_FLOAT16}))
    .OPTIONAL_INPUT(bias, TensorType({DT_FLOAT, DT_FLOAT16})) .INPUT(gate, OWN_TYPES)
    .OUTPUT(y, TensorType({DT_FLOAT, DT_FLOAT16}))
    .ATTR(scale, Float, 1.f)
    .OP_END_FACTORY_REG(GatedSilu);

REG_OP(Defaults)
    .OPTIONAL_INPUT(in, TensorType::ALL())
    .DYNAMIC_OUTPUT(parts, TensorType({DT_FLOAT32, BasicType}))
    .OUTPUT(count, TensorType::IndexNumberType())
    .OUTPUT(cast, "dtype")
    .ATTR(hex, Int, 0x10) .ATTR(code, Int, ge::DT_INT8) .ATTR(negative, Int, -1)
    .ATTR(quotient, Float, 1.f/256) .ATTR(small, Float, 25E-2) .ATTR(whole, Float, 1)
    .ATTR(flag, Bool, 0) .ATTR(lambda, String, "a, \"b\" // c") .ATTR(label, AscendString, "")
    .ATTR(dtype, Type, DT_BF16) .ATTR(value, Tensor, Tensor())
    .ATTR(names, ListString, {}) .ATTR(rows, ListListInt, {{}, {1, 2}})
    .ATTR(shape, ListInt, ge::UNKNOWN_RANK) .ATTR(types, ListType, {DT_INT32})
    .ATTR(unknowable, Int, kSomeConstant)
    .OP_END_FACTORY_REG(Defaults)

REG_OP(_Log).INPUT(x, TensorType::ALL()).OP_END_FACTORY_REG(_Log)

REG_OP(Repeat)
    .INPUT(x, TensorType::ALL()).OUTPUT(x, TensorType::ALL()).GRAPH(body)
    .OP_END_FACTORY_REG(Repeat)

// A stock op, in a form of its own.
REG_OP(Relu).INPUT(features, TensorType::ALL()).INPUT(extra, TensorType::ALL())
    .OUTPUT(activations, TensorType::ALL()).OP_END_FACTORY_REG(Relu)

IMPLEMT_COMMON_INFERFUNC(BlendShape) { char quote = '"'; return GRAPH_SUCCESS; }
}  // namespace ge
#endif
