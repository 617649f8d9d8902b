"""The `ge` dialect. Every op class of a family module is an attribute of this package.

from ge_mlir.dialects import ge
relu = ge.Relu(value)
"""

from xdsl.ir import Dialect, Operation

from ge_mlir.dialects.ge.activation import LeakyRelu, Relu, Sigmoid, SoftmaxV2
from ge_mlir.dialects.ge.base import FusionKind, GeOp, shape_of, spec_of
from ge_mlir.dialects.ge.concat import Concat, ConcatD, ConcatLike, ConcatV2, ConcatV2D
from ge_mlir.dialects.ge.constant import Const, WeightAttr, constant_of
from ge_mlir.dialects.ge.convolution import Conv2D
from ge_mlir.dialects.ge.elementwise import (
    AccumulateNV2,
    Add,
    Div,
    Maximum,
    Minimum,
    Mul,
    Muls,
    Sub,
)
from ge_mlir.dialects.ge.matmul import BatchMatMulV2, MatMulLike, MatMulV2
from ge_mlir.dialects.ge.movement import Fill, TensorMove, Transpose
from ge_mlir.dialects.ge.normalization import LRN, BatchNorm
from ge_mlir.dialects.ge.opaque import Composite, Opaque, OpaqueType, onnx_opset
from ge_mlir.dialects.ge.pooling import AvgPoolV2, MaxPoolV3
from ge_mlir.dialects.ge.reduction import GlobalAveragePool, ReduceMean, ReduceSum
from ge_mlir.dialects.ge.regions import Yield
from ge_mlir.dialects.ge.stages import Buffer, FusionGroup, Launch, Program
from ge_mlir.dialects.ge.views import (
    Flatten,
    Identity,
    Reshape,
    Squeeze,
    SqueezeV3,
    Unsqueeze,
    UnsqueezeV3,
)

__all__ = [
    "GE",
    "LRN",
    "AccumulateNV2",
    "Add",
    "AvgPoolV2",
    "BatchMatMulV2",
    "BatchNorm",
    "Buffer",
    "Composite",
    "Opaque",
    "OpaqueType",
    "onnx_opset",
    "Concat",
    "ConcatD",
    "ConcatLike",
    "ConcatV2",
    "ConcatV2D",
    "Const",
    "Conv2D",
    "Div",
    "Fill",
    "Flatten",
    "FusionGroup",
    "FusionKind",
    "GeOp",
    "GlobalAveragePool",
    "Identity",
    "Launch",
    "LeakyRelu",
    "MatMulLike",
    "MatMulV2",
    "MaxPoolV3",
    "Maximum",
    "Minimum",
    "Mul",
    "Muls",
    "Program",
    "ReduceMean",
    "ReduceSum",
    "Relu",
    "Reshape",
    "Sigmoid",
    "SoftmaxV2",
    "Squeeze",
    "SqueezeV3",
    "Sub",
    "TensorMove",
    "Transpose",
    "Unsqueeze",
    "UnsqueezeV3",
    "WeightAttr",
    "Yield",
    "constant_of",
    "shape_of",
    "spec_of",
]

GE = Dialect(
    "ge",
    [
        member
        for member in list(globals().values())
        if isinstance(member, type) and issubclass(member, Operation) and "name" in vars(member)
    ],
    [WeightAttr, OpaqueType],
)
