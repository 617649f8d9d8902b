"""All the rules."""

from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.rules import Rules, modelled
from ge_mlir.support.dtypes import DType

RULES = R = Rules()
for t in ["Relu", "Sigmoid", "Add", "Sub", "Mul", "Div", "Identity", "GlobalAveragePool"]:
    R.same(t, getattr(ge, t))
R.same("Reshape", ge.Reshape, allowzero=("allowzero", 0))
R.same("Flatten", ge.Flatten, axis=("axis", 1))
R.same("MatMul", ge.BatchMatMulV2)


def rule(t):
    def register(f):
        f.__annotations__ = dict.fromkeys(f.__code__.co_varnames, "")
        return R.imports(t)(f)

    return register


def win(n):
    p = n.attr("pads", (0,) * 4)
    return dict(
        strides=(1, 1, *n.attr("strides", (1, 1))),
        dilations=(1, 1, *n.attr("dilations", (1, 1))),
        pads=(p[0], p[2], p[1], p[3]),
    )


rule("Conv")(
    lambda n, x, w, b=None: (
        n.ignore("kernel_shape")
        or n.build(
            ge.Conv2D,
            x,
            w,
            b,
            groups=n.attr("group", 1),
            data_format="NCHW",
            auto_pad=n.attr("auto_pad", "NOTSET"),
            **win(n),
        )
    )
)
rule("MaxPool")(
    lambda n, x: n.build(
        ge.MaxPoolV3,
        x,
        ksize=(1, 1, *n.attr("kernel_shape")),
        ceil_mode=n.attr("ceil_mode", 0),
        **win(n),
    )
)
rule("AveragePool")(
    lambda n, x: n.build(
        ge.AvgPoolV2,
        x,
        ksize=(1, 1, *n.attr("kernel_shape")),
        exclusive=not n.attr("count_include_pad", 0),
        **win(n),
    )
)
rule("BatchNormalization")(
    lambda n, *a: (
        n.ignore("momentum")
        or n.build(
            ge.BatchNorm, *a, epsilon=n.attr("epsilon", 1e-5), data_format="NCHW", is_training=False
        )
    )
)
rule("Concat")(
    lambda n, *a: (
        n.build(ge.ConcatD, a, concat_dim=n.attr("axis"), N=len(a))
        if n.scope.model.concat_d
        else n.build(ge.ConcatV2, a, n.ints(n.attr("axis"), DType.I32), N=len(a))
    )
)
rule("Sum")(lambda n, *a: n.build(ge.AccumulateNV2, a, N=len(a)))
rule("Dropout")(lambda n, x: n.ignore("ratio") or n.build(ge.Identity, x))
rule("Constant")(lambda n: n.tensor(n.attr("value")))
rule("ConstantOfShape")(lambda n, x: n.build(ge.Fill, x, n.tensor(n.attr("value"))))
rule("Unsqueeze")(lambda n, x: n.build(ge.Unsqueeze, x, axes=n.attr("axes")))
rule("Transpose")(lambda n, x: n.build(ge.Transpose, x, n.ints(n.attr("perm"), DType.I32)))
rule("Softmax")(
    lambda n, x: n.build(
        ge.SoftmaxV2,
        x,
        axes=range(n.attr("axis", 1) % n.rank(x), n.rank(x))
        if n.opset < 13
        else [n.attr("axis", -1)],
    )
)


@rule("LRN")
def lrn(n, x):
    s = n.attr("size")
    return n.build(
        ge.LRN,
        x,
        depth_radius=s // 2,
        alpha=n.attr("alpha", 1e-4) / s,
        beta=n.attr("beta", 0.75),
        bias=n.attr("bias", 1.0),
    )


@rule("Gemm")
def gemm(n, a, b, c):
    modelled(n.attr("alpha", 1.0) == n.attr("beta", 1.0) == 1)
    return n.build(
        ge.Add,
        n.build(
            ge.MatMulV2, a, b, transpose_x1=n.attr("transA", 0), transpose_x2=n.attr("transB", 0)
        ),
        c,
    )
