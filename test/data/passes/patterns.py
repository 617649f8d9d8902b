"""Pattern passes that are right. `faults.py` says how to make each one wrong."""

import math

import numpy as np
from ge.es import GraphBuilder
from ge.es import all as es
from ge.graph import DataType, Tensor
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

FLOATS = (DataType.DT_FLOAT, DataType.DT_FLOAT16, DataType.DT_BF16, DataType.DT_DOUBLE)


def registered(cls):
    return register_fusion_pass(name=cls.__name__, stage=PassStage.AFTER_INFER_SHAPE)(cls)


def root(match):
    return match.get_matched_nodes()[-1]


def source(node, port=0):
    return node.get_in_data_nodes_and_port_indexes(port)[0]


def held(node, port):
    """The array that feeds a port, if it is a constant."""
    producer = source(node, port)
    if producer.type not in ("Const", "Constant"):
        return None
    return np.array(producer.get_attr("value").data)


def shape(node, port=0):
    return list(node.get_input_desc(port).shape)


def result_shape(node):
    return list(node.get_output_desc(0).shape)


def dtype(node):
    return node.get_input_desc(0).data_type


def constant(like, array, data_type):
    value = Tensor(array.ravel().tolist(), None, data_type, shape=list(array.shape))
    return es.Const(like.get_owner_builder(), value=value)


def is_scalar(array, number):
    return array.shape == () and abs(array - number) < 1e-4


@registered
class MatMulAddToGemm(PatternFusionPass):
    @pattern
    def product_and_sum(self, inputs):
        return es.BatchMatMulV2(inputs[0], inputs[1]) + inputs[2]

    def meet_requirements(self, match):
        add = root(match)
        product = source(add)
        is_matrix = len(shape(product, 0)) == len(shape(product, 1)) == 2
        is_whole = result_shape(add) == result_shape(product) and -1 not in result_shape(add)
        return is_matrix and is_whole and dtype(add) == DataType.DT_FLOAT

    def replacement(self, inputs, match):
        product = source(root(match))
        flags = {"transpose_a": product.get_attr("adj_x1")}
        flags["transpose_b"] = product.get_attr("adj_x2")
        return es.GEMM(inputs[0], inputs[1], inputs[2], 1.0, 1.0, **flags)


@registered
class RemoveMulOne(PatternFusionPass):
    @pattern
    def times_one(self, inputs):
        return inputs[0] * 1.0

    def meet_requirements(self, match):
        mul = root(match)
        return (held(mul, 1) == 1).all() and shape(mul) == result_shape(mul)

    def replacement(self, inputs):
        return inputs[0]


@registered
class MergeTransposes(PatternFusionPass):
    @pattern
    def twice(self, inputs):
        return es.Transpose(es.Transpose(inputs[0], [1, 0]), [1, 0])

    def replacement(self, inputs, match):
        inner, outer = held(source(root(match)), 1), held(root(match), 1)
        return es.Transpose(inputs[0], inner[outer].tolist())


@registered
class TransposeIntoMatMul(PatternFusionPass):
    @pattern
    def transposed_weights(self, inputs):
        return es.BatchMatMulV2(inputs[0], es.Transpose(inputs[1], [1, 0]))

    def meet_requirements(self, match):
        perm = held(source(root(match), 1), 1).tolist()
        rank = len(perm)
        return rank >= 2 and perm == [*range(rank - 2), rank - 1, rank - 2]

    def replacement(self, inputs, match):
        left, right = (root(match).get_attr(name) for name in ("adj_x1", "adj_x2"))
        return es.BatchMatMulV2(inputs[0], inputs[1], adj_x1=left, adj_x2=not right)


@registered
class DivideByReciprocal(PatternFusionPass):
    @pattern
    def by_constant(self, inputs):
        return es.RealDiv(inputs[0], 2.0)

    def meet_requirements(self, match):
        return dtype(root(match)) in FLOATS[:2] and (abs(held(root(match), 1)) > 1e-3).all()

    def replacement(self, inputs, match):
        divide = root(match)
        return inputs[0] * constant(inputs[0], 1 / held(divide, 1), dtype(divide))


@registered
class ClipToRelu6(PatternFusionPass):
    @pattern
    def clip(self, inputs):
        return es.ClipByValue(inputs[0], 0.0, 6.0)

    def meet_requirements(self, match):
        clip = root(match)
        return held(clip, 1).tolist() == 0 and held(clip, 2).tolist() == 6

    def replacement(self, inputs):
        return es.Relu6(inputs[0])


@registered
class ScaleAfterRelu(PatternFusionPass):
    @pattern
    def scaled(self, inputs):
        return es.Relu(es.Muls(inputs[0], value=2.0))

    def meet_requirements(self, match):
        return source(root(match)).get_attr("value") > 0 and dtype(root(match)) in FLOATS

    def replacement(self, inputs, match):
        return es.Muls(es.Relu(inputs[0]), value=source(root(match)).get_attr("value"))


@registered
class FuseGelu(PatternFusionPass):
    @pattern
    def formula(self, inputs):
        x = inputs[0]
        return x * (es.Erf(x / 1.4142135) + 1.0) * 0.5

    def meet_requirements(self, match):
        half = root(match)
        add = source(source(half), 1)
        divide = source(source(add))
        wanted = (divide, math.sqrt(2)), (add, 1), (half, 0.5)
        return all(is_scalar(held(node, 1), number) for node, number in wanted)

    def replacement(self, inputs):
        return es.GeluV2(inputs[0], approximate="none")


@registered
class FuseRmsNorm(PatternFusionPass):
    @pattern
    def formula(self, inputs):
        x, gamma = inputs[:2]
        mean = es.ReduceMean(es.Square(x), [-1], keep_dims=True)
        return x * es.Rsqrt(mean + 1e-6) * gamma

    def meet_requirements(self, match):
        scale = root(match)
        add = source(source(source(scale), 1))
        mean, sizes, epsilon = source(add), shape(source(add)), held(add, 1)
        if not sizes or held(mean, 1).tolist() not in ([-1], [len(sizes) - 1]):
            return False
        if not mean.get_attr("keep_dims") or epsilon.shape != () or not 0 < epsilon < 0.01:
            return False
        return shape(scale, 1) == sizes[-1:] and sizes[-1] != -1

    def replacement(self, inputs, match):
        add = source(source(source(root(match)), 1))
        return es.RmsNorm(inputs[0], inputs[1], epsilon=float(held(add, 1))).y


@registered
class MergeReshapes(PatternFusionPass):
    @pattern
    def twice(self, inputs):
        return es.Reshape(es.Reshape(inputs[0], [-1]), [-1])

    def meet_requirements(self, match):
        return -1 not in result_shape(root(match))

    def replacement(self, inputs, match):
        sizes = inputs[0].get_owner_builder().create_vector_int64(result_shape(root(match)))
        return es.Reshape(inputs[0], sizes)


@registered
class MergeCasts(PatternFusionPass):
    @pattern
    def twice(self, inputs):
        return es.Cast(es.Cast(inputs[0], dst_type=0), dst_type=1)

    def meet_requirements(self, match):
        before, middle = dtype(source(root(match))), dtype(root(match))
        return before in FLOATS[1:3] and middle == DataType.DT_FLOAT

    def replacement(self, inputs, match):
        return es.Cast(inputs[0], dst_type=root(match).get_attr("dst_type"))


@registered
class PadIntoConv(PatternFusionPass):
    def patterns(self):
        builder = GraphBuilder("padded")
        x, weights = builder.create_inputs(2)
        padded = es.Pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]])
        conv = es.Conv2D(padded, weights, strides=[1] * 4, pads=[0] * 4, data_format="NCHW")
        return [builder.build_and_reset([conv])]

    def meet_requirements(self, match):
        amounts = held(source(root(match)), 1)
        if root(match).get_attr("data_format") != "NCHW" or amounts.shape != (4, 2):
            return False
        return not amounts[:2].any() and (amounts >= 0).all()

    def replacement(self, inputs, match):
        conv = root(match)
        pads = held(source(conv), 1)[2:].ravel() + conv.get_attr("pads")
        kept = {name: conv.get_attr(name) for name in ("strides", "dilations", "groups")}
        return es.Conv2D(inputs[0], inputs[1], pads=pads.tolist(), data_format="NCHW", **kept)


@registered
class BiasIntoMatMul(PatternFusionPass):
    @pattern
    def biased(self, inputs):
        return es.MatMulV2(inputs[0], inputs[1]) + inputs[2]

    def meet_requirements(self, match):
        add = root(match)
        columns = shape(add)[-1]
        return shape(add, 1) == [columns] and columns != -1

    def replacement(self, inputs, match):
        product = source(root(match))
        flags = {name: product.get_attr(name) for name in ("transpose_x1", "transpose_x2")}
        return es.MatMulV2(inputs[0], inputs[1], inputs[2], **flags)


@registered
class FuseLogSoftmax(PatternFusionPass):
    @pattern
    def logarithm(self, inputs):
        return es.Log(es.SoftmaxV2(inputs[0]))

    def meet_requirements(self, match):
        log = root(match)
        is_plain = [log.get_attr(name) for name in ("base", "scale", "shift")] == [-1, 1, 0]
        return is_plain and not source(log).get_attr("half_to_float")

    def replacement(self, inputs, match):
        return es.LogSoftmaxV2(inputs[0], axes=source(root(match)).get_attr("axes"))


@registered
class LeakyFromMaximum(PatternFusionPass):
    @pattern
    def larger(self, inputs):
        return es.Maximum(inputs[0], inputs[0] * 0.1)

    def meet_requirements(self, match):
        slope = held(source(root(match), 1), 1)
        return slope.shape == () and slope <= 1 and dtype(root(match)) in FLOATS

    def replacement(self, inputs, match):
        return es.LeakyRelu(inputs[0], negative_slope=float(held(source(root(match), 1), 1)))


@registered
class ShuffleByGather(PatternFusionPass):
    """Its guard is narrow: random shapes and permutations almost never pass it."""

    @pattern
    def shuffle(self, inputs):
        parted = es.Reshape(inputs[0], [1, 2, 3, 4, 4])
        return es.Reshape(es.Transpose(parted, [0, 2, 1, 3, 4]), [1, 6, 4, 4])

    def meet_requirements(self, match):
        transpose = source(root(match))
        before, parts = shape(source(transpose)), shape(transpose)
        if len(before) != 4 or len(parts) != 5 or -1 in before:
            return False
        if held(transpose, 1).tolist() != [0, 2, 1, 3, 4]:
            return False
        if parts[0] != before[0] or parts[3:] != before[2:]:
            return False
        return result_shape(root(match)) == before

    def replacement(self, inputs, match):
        _, groups, width, *_ = shape(source(root(match)))
        order = np.arange(groups * width).reshape(groups, width).T
        return es.GatherV2(inputs[0], order.ravel().tolist(), 1)


@registered
class MeanFromSum(PatternFusionPass):
    @pattern
    def scaled_sum(self, inputs):
        return es.ReduceSum(inputs[0], [1]) / 4.0

    def meet_requirements(self, match):
        total, count = source(root(match)), held(root(match), 1)
        axes = held(total, 1).ravel().tolist()
        sizes = [shape(total)[axis] for axis in axes]
        is_count = sizes and -1 not in sizes and is_scalar(count, math.prod(sizes))
        return is_count and dtype(total) in FLOATS

    def replacement(self, inputs, match):
        total = source(root(match))
        axes = held(total, 1).ravel().tolist()
        return es.ReduceMean(inputs[0], axes, keep_dims=total.get_attr("keep_dims"))


@registered
class DropExpand(PatternFusionPass):
    @pattern
    def expanded(self, inputs):
        return inputs[0] + es.Expand(inputs[1], [2, 3])

    def meet_requirements(self, match):
        add = root(match)
        return shape(add) == result_shape(add) and -1 not in shape(add)

    def replacement(self, inputs):
        return inputs[0] + inputs[1]
