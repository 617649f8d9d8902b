"""Small models of ONNX's rarer ops and of onnxruntime's fused ones, with their inputs' ranges."""

import numpy as np
import onnx

from helpers import oracle


def model_of(inputs, body, outputs="y", opset=22):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {body} }}")
    inferred = {value.name: value.type for value in oracle.session(model).get_outputs()}
    for output in model.graph.output:
        name = inferred[output.name].removeprefix("tensor(").removesuffix(")")
        output.type.tensor_type.elem_type = getattr(onnx.TensorProto, name.upper())
    return model


def ints(*values):
    return f"Constant<value_ints = {list(values)}>()"


def lengths(random, shape, sizes):
    return random.integers(0, sizes["t"] + 1, shape)


def below(size, low=0):
    return lambda random, shape, sizes: random.integers(low, sizes.get(size, size), shape)


def _(inputs, body, outputs="y", opset=22, **draws):
    return (inputs, body, outputs, opset), draws


def few_values(random, shape, sizes):
    return random.integers(0, 3, shape)


def boxes(random, shape, sizes):
    return random.uniform(0, 8, shape)


SCAN = """body = b (float[n] s, float[n] e) => (float[n] a, float[n] o) {
    a = Add(s, e) o = Mul(a, z) }"""
COLLECT = """body = b (int64 i, bool go, float[n] s) => (bool on, float[n] a, float[n] o) {
    a = Add(s, s) o = Sin(a) five = Constant<value_int = 5>() on = Less(i, five) }"""
APPEND = """body = b (int64 i, bool go, seq(float) s) => (bool on, seq(float) a) {
    on = Identity(go) e = SequenceAt(parts, i) m = Neg(e) a = SequenceInsert(s, m) }"""
CASES = {
    "top k": _("float[n,t,w] x", f"k = {ints(4)} y, i = TopK(x, k)", "y, i", x=few_values),
    "a sort along a middle axis": _(
        "int64[n,w,t] x",
        "k = Shape<start = 1, end = 2>(x) y, i = TopK<axis = 1, largest = 0>(x, k)",
        "y, i",
    ),
    "non-zero": _("int32[n,t,w] x", "y = NonZero(x)", x=few_values),
    "suppression": _(
        "float[n,w,4] b, float[n,t,w] s",
        f"k = {ints(6)} o = Constant<value_floats = [0.2]>() l = Constant<value_floats = [-0.5]>() "
        "y = NonMaxSuppression(b, s, k, o, l) "
        "z = NonMaxSuppression<center_point_box = 1>(b, s, k, o)",
        "y, z",
        b=boxes,
    ),
    "roi align": _(
        "float[n,2,t,w] x, float[w,4] r, int64[w] i",
        "y = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.8>(x, r, i) "
        'z = RoiAlign<sampling_ratio = 2, mode = "max", '
        'coordinate_transformation_mode = "output_half_pixel">(x, r, i)',
        "y, z",
        opset=16,
        r=lambda *given: np.sort(boxes(*given), 1),
        i=below("n"),
    ),
    "grids": _(
        "float[n,2,t,w] x, float[n,2,3] m",
        "s = Shape(x) g = AffineGrid(m, s) y = GridSample(x, g) "
        'z = GridSample<mode = "cubic", padding_mode = "reflection", align_corners = 1>(x, g)',
        "y, z",
    ),
    "a grid in space": _(
        "float[n,2,3,t,w] x, float[n,2,t,3,3] g", 'y = GridSample<padding_mode = "border">(x, g)'
    ),
    "unique": _(
        "float[w,2] x",
        "y, i, j, c = Unique<axis = 0>(x) z, k, l, d = Unique<sorted = 0>(x)",
        "y, i, j, c, z, k, l, d",
        x=few_values,
    ),
    "compress": _(
        "float[n,w] x, bool[w] c", "y = Compress<axis = 1>(x, c) z = Compress(x, c)", "y, z"
    ),
    "scatter elements": _(
        "float[t,w] x, int64[n,w] i, float[n,w] u",
        'a = Neg(x) b = ScatterElements<reduction = "add">(a, i, u) '
        'y = ScatterElements<reduction = "max">(b, i, u) z = Abs(b)',
        "y, z",
        i=below("t", -2),
    ),
    "scatter slices": _(
        "float[t,3,w] x, int64[n,2] i, float[n,w] u",
        'y = ScatterND<reduction = "mul">(x, i, u)',
        i=below(3, -3),
    ),
    "one hot": _(
        "int64[n,t] i, float[2] v", "d = Constant<value_int = 4>() y = OneHot<axis = 1>(i, d, v)"
    ),
    "hardmax": _("float[n,t,w] x", "y = Hardmax<axis = 1>(x)", x=few_values),
    "hardmax over an empty axis": _("float[n,0] x", "y = Hardmax<axis = 1>(x)"),
    "hardmax over several axes": _("float[n,t,w] x", "y = Hardmax<axis = 1>(x)", opset=11),
    "diagonals": _(
        "float[n,t,t] a, float[t,w,t] b",
        'y = Einsum<equation = "...ii,iji->...j">(a, b) z = Einsum<equation = "bii->bi">(a)',
        "y, z",
    ),
    "determinant": _("float[n,t,t] x", "y = Det(x)"),
    "columns": _(
        "float[n,8,12] x",
        f"s = {ints(5, 4)} k = {ints(2, 2)} "
        "y = Col2Im<strides = [2, 1], pads = [1, 0, 2, 0]>(x, s, k)",
    ),
    "deformable": _(
        "float[n,4,6,5] x, float[6,2,2,2] f, float[n,16,5,4] o, float[6] b, float[n,8,5,4] m",
        "y = DeformConv<group = 2, offset_group = 2>(x, f, o, b, m)",
    ),
    "pooling's indices": _(
        "float[n,2,t,w] x",
        "y, i = MaxPool<kernel_shape = [2, 2]>(x) "
        "z = MaxUnpool<kernel_shape = [2, 2]>(y, i) "
        "p, j = MaxPool<kernel_shape = [3, 2], pads = [1, 0, 1, 1], storage_order = 1>(x)",
        "i, z, j",
    ),
    "norms": _(
        "float[n,t,w] x, float[w] g, int64 k",
        "y, m, r = LayerNormalization(x, g) z = LpNormalization<axis = 1, p = 1>(x) "
        "u = Trilu(x, k)",
        "y, m, r, z, u",
    ),
    "fourier": _(
        "float[n,w,1] x, float[n,1024,2] c",
        "y = DFT<onesided = 1>(x) z = DFT<inverse = 1>(c)",
        "y, z",
    ),
    "spectrogram": _(
        "float[n,w,1] x",
        "l = Constant<value_int = 6>() s = Constant<value_int = 2>() h = HannWindow(l) "
        "y = STFT(x, s, h)",
    ),
    "scan": _(
        "float[n] z, float[n,t] x",
        "y, o = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], "
        f"scan_output_axes = [1], {SCAN}>(z, x)",
        "y, o",
    ),
    "a loop that collects": _(
        "float[n] z, float[t] x",
        f"c = Size(x) go = Constant<value = bool {{1}}>() y, o = Loop<{COLLECT}>(c, go, z)",
        "y, o",
    ),
    "sequences": _(
        "float[t,w] x",
        "two = Constant<value_int = 2>() parts = SplitToSequence(x, two) c = SequenceLength(parts) "
        f'none = SequenceEmpty() all = Loop<{APPEND}>(c, "", none) fewer = SequenceErase(all, two) '
        "m = SequenceMap<body = b (float[?,?] e) => (float[?,?] f) { f = Abs(e) }>(fewer) "
        "y = ConcatFromSequence<axis = 0>(m)",
    ),
    "torch's unbind": _(
        "float[t,w] x, float[3,w] s",
        "one = Constant<value_int = 1>() p = SplitToSequence<keepdims = 0>(x, one) "
        "y = ConcatFromSequence<axis = 0>(p) q = SplitToSequence<keepdims = 0>(s, one) "
        "z = SequenceAt(q, one)",
        "y, z",
    ),
    "a first item in a branch": _(
        "float[w] x, bool c",
        "none = SequenceEmpty() "
        "some = If<then_branch = a () => (seq(float) p) { p = SequenceInsert(none, x) }, "
        "else_branch = b () => (seq(float) q) { q = Identity(none) }>(c) "
        "all = SequenceInsert(some, x) y = ConcatFromSequence<axis = 0>(all)",
    ),
    "optionals": _(
        "float[n] x", "o = Optional(x) h = OptionalHasElement(o) y = OptionalGetElement(o)", "y, h"
    ),
    "reversal": _("float[t,n,2] x, int64[n] l", "y = ReverseSequence(x, l)", l=below("t", 1)),
    "others": _(
        "float[n,2,t,w] x, float[t,w] m",
        "y = LpPool<kernel_shape = [2, 3], pads = [1, 0, 0, 1]>(x) z = GlobalLpPool<p = 3>(x) "
        "e = EyeLike<k = 1>(m)",
        "y, z, e",
        opset=18,
    ),
    "mel": _(
        "float[n] x",
        "b = Constant<value_int = 8>() l = Constant<value_int = 64>() "
        "r = Constant<value_int = 8000>() "
        "f = Constant<value_float = 20.0>() t = Constant<value_float = 4000.0>() "
        "y = MelWeightMatrix(b, l, r, f, t)",
    ),
    "certain draws": _(
        "float[n,3] x",
        "p = Sigmoid(x) b = Bernoulli(p) y = Shape(b) k = Constant<value_float = 1e9>() "
        "l = Mul(x, k) z = Multinomial<sample_size = 2>(l)",
        "y, z",
        opset=18,
    ),
    "older fusions": _(
        "float[n,t,w] x, float[n,2,t,w] i, float[n,3,3,2] g",
        "y = com.microsoft.Gelu(x) z = com.microsoft.TransposeMatMul<transA = 1>(x, x) "
        "s = com.microsoft.GridSample(i, g)",
        "y, z, s",
    ),
    "fused activations": _(
        "float[n,w] x, float[w] b",
        "y = com.microsoft.BiasGelu(x, b) z = com.microsoft.FastGelu(x, b) "
        "q = com.microsoft.QuickGelu<alpha = 1.2>(x)",
        "y, z, q",
    ),
    "fused products": _(
        "float[t,n,w] a, float[n,t,w] b, float[t,w] c, float[t] d",
        "y = com.microsoft.FusedMatMul<transBatchA = 1, transB = 1, alpha = 0.5>(a, b) "
        'z = com.microsoft.FusedGemm<transB = 1, activation = "LeakyRelu", activation_alpha = 0.1>'
        "(c, c, d)",
        "y, z",
    ),
    "a fused convolution": _(
        "float[n,2,t,w] x, float[2,2,3,3] f, float[2] b",
        'y = com.microsoft.FusedConv<activation = "Clip", activation_params = [-1.0, 2.0], '
        "pads = [1, 1, 1, 1]>(x, f, b, x)",
    ),
    "embeddings": _(
        "int32[n,t] i, float[9,8] e, float[20,8] p, float[8] g, int32[n,t] m",
        'y, c = com.microsoft.EmbedLayerNormalization(i, "", e, p, "", g, g, m)',
        "y, c",
        i=below(9),
        m=below(2),
    ),
    "attention": _(
        "float[n,t,8] x, float[8,24] f, float[24] b, int32[n] m",
        "y = com.microsoft.Attention<num_heads = 2>(x, f, b, m)",
        m=below("t", 1),
    ),
    "a quantised LSTM": _(
        "float[t,n,6] x, int8[1,6,20] w, int8[1,5,20] r, float[1,40] b, float[1] s, int8[1] z",
        'y, h = com.microsoft.DynamicQuantizeLSTM<hidden_size = 5>(x, w, r, b, "", "", "", "", '
        "s, z, s, z)",
        "y, h",
        s=lambda *_: [0.05],
    ),
}


def models():
    return [model_of(*text) for text, _ in CASES.values()]
