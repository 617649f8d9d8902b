"""The `ge` dialect. Every op class of a family module is an attribute of this package.

from ge_mlir.dialects import ge
relu = ge.Relu(value)
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from xdsl.ir import Dialect, Operation

from ge_mlir.dialects.ge.activation import (
    Celu,
    Elu,
    FastGelu,
    Gelu,
    GeluLike,
    GeluV2,
    Hardmax,
    HardSigmoid,
    HardSwish,
    LeakyRelu,
    LogSoftmaxV2,
    Mish,
    PRelu,
    Relu,
    Relu6,
    Sigmoid,
    SoftmaxLike,
    SoftmaxV2,
    Softplus,
    Softsign,
    Swish,
    ThresholdedRelu,
)
from ge_mlir.dialects.ge.assertion import Check
from ge_mlir.dialects.ge.base import FusionKind, GeOp, shape_of, spec_of
from ge_mlir.dialects.ge.concat import Concat, ConcatD, ConcatLike, ConcatV2, ConcatV2D
from ge_mlir.dialects.ge.constant import Const, Constant, WeightAttr, constant_of
from ge_mlir.dialects.ge.control import (
    Branching,
    Case,
    ControlFlow,
    For,
    If,
    Loop,
    PartitionedCall,
    While,
)
from ge_mlir.dialects.ge.convolution import (
    Conv1D,
    Conv1DTranspose,
    Conv2D,
    Conv2DTranspose,
    Conv2DV2,
    Conv3D,
    Conv3DTranspose,
    ConvLike,
    ConvTransposeLike,
)
from ge_mlir.dialects.ge.elementwise import (
    AccumulateNV2,
    Add,
    AddN,
    Adds,
    AddV2,
    BiasAdd,
    Binary,
    ClipByValue,
    Div,
    FloatUnary,
    FloorDiv,
    FloorMod,
    Maximum,
    MeanN,
    Minimum,
    Mod,
    Mul,
    Muls,
    Pow,
    RealDiv,
    Sub,
    Unary,
    Variadic,
)
from ge_mlir.dialects.ge.functions import (
    Abs,
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    Ceil,
    Cos,
    Cosh,
    Erf,
    Exp,
    Expm1,
    Floor,
    Log,
    Log1p,
    Neg,
    Reciprocal,
    Round,
    Rsqrt,
    Sign,
    Sin,
    Sinh,
    Sqrt,
    Square,
    Tan,
    Tanh,
)
from ge_mlir.dialects.ge.generators import Fill, FillLike, OnesLike, Range, Shape, Size, ZerosLike
from ge_mlir.dialects.ge.indexing import (
    Gather,
    GatherElements,
    GatherLike,
    GatherNd,
    GatherV2,
    NonZero,
    OneHot,
    ScatterElements,
    ScatterLike,
    TensorScatterUpdate,
)
from ge_mlir.dialects.ge.layer_norm import (
    AddLayerNorm,
    AddRmsNorm,
    LayerNorm,
    LayerNormLike,
    LayerNormV3,
    LayerNormV4,
    NormPorts,
    RmsNorm,
)
from ge_mlir.dialects.ge.logic import (
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    Cast,
    Comparison,
    Equal,
    Greater,
    GreaterEqual,
    Invert,
    IsInf,
    IsNan,
    LeftShift,
    Less,
    LessEqual,
    LogicalAnd,
    LogicalNot,
    LogicalOr,
    LogicalXor,
    MaskedFill,
    NotEqual,
    RightShift,
    Select,
    SelectV2,
)
from ge_mlir.dialects.ge.matmul import (
    GEMM,
    BatchMatMul,
    BatchMatMulV2,
    Einsum,
    MatMul,
    MatMulLike,
    MatMulV2,
)
from ge_mlir.dialects.ge.movement import (
    BroadcastTo,
    DepthToSpace,
    Expand,
    Movement,
    Pack,
    Pad,
    PadLike,
    PadV3,
    SpaceToDepth,
    TensorMove,
    Tile,
    TransData,
    Transpose,
    TransposeD,
    TransposeLike,
    Trilu,
)
from ge_mlir.dialects.ge.normalization import (
    LRN,
    BatchNorm,
    BatchNormLike,
    BNInfer,
    GroupNorm,
    GroupNormLike,
    InstanceNorm,
    LpNormalization,
)
from ge_mlir.dialects.ge.opaque import Composite, ForeignNode, Opaque, OpaqueType, onnx_opset
from ge_mlir.dialects.ge.pooling import (
    AdaptiveAvgPool2d,
    AvgPool,
    AvgPool1D,
    AvgPool3D,
    AvgPoolLike,
    AvgPoolV2,
    MaxPool,
    MaxPool1D,
    MaxPool3D,
    MaxPoolLike,
    MaxPoolV3,
    Pool,
)
from ge_mlir.dialects.ge.random import (
    Random,
    RandomNormal,
    RandomNormalLike,
    RandomUniform,
    RandomUniformLike,
)
from ge_mlir.dialects.ge.ranking import (
    ArgExtreme,
    ArgMaxV2,
    ArgMin,
    Cumprod,
    Cumsum,
    Cumulative,
    TopK,
    TopKV2,
)
from ge_mlir.dialects.ge.reduction import (
    GlobalAveragePool,
    Reduce,
    ReduceByAttribute,
    ReduceByOperand,
    ReduceL1,
    ReduceL2,
    ReduceLogSum,
    ReduceLogSumExp,
    ReduceMax,
    ReduceMean,
    ReduceMeanD,
    ReduceMin,
    ReduceProd,
    ReduceSum,
    ReduceSumD,
    ReduceSumSquare,
)
from ge_mlir.dialects.ge.regions import Yield
from ge_mlir.dialects.ge.resize import Resize, ResizeLike, ResizeNearestNeighborV2
from ge_mlir.dialects.ge.slicing import Cut, Slice, SliceLike, StridedSlice, StridedSliceV2
from ge_mlir.dialects.ge.split import Split, SplitD, SplitLike, SplitV, SplitVD, Unpack
from ge_mlir.dialects.ge.stages import Branch, Buffer, FusionGroup, Launch, Program, Repeat
from ge_mlir.dialects.ge.views import (
    ExpandDims,
    Flatten,
    Identity,
    Reshape,
    Squeeze,
    SqueezeV3,
    Unsqueeze,
    UnsqueezeV3,
    View,
)
from ge_mlir.dialects.ge.window import Windowed

_MEMBERS = {
    name: member
    for name, member in globals().items()
    if not name.startswith("_") and getattr(member, "__module__", "").startswith(__name__)
}

__all__ = ["GE"]
__all__ += sorted(_MEMBERS)

GE = Dialect(
    "ge",
    [
        member
        for member in _MEMBERS.values()
        if isinstance(member, type) and issubclass(member, Operation) and "name" in vars(member)
    ],
    [WeightAttr, OpaqueType],
)
