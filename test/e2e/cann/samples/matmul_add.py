"""Reads nothing of the match, so it loses the transpose flags and accepts batches."""

from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

try:
    from ge.es.math import GEMM, MatMul
    from ge.es.nn import BatchMatMulV2
except ImportError:
    from ge.es.all import GEMM, BatchMatMulV2, MatMul


@register_fusion_pass(name="MatMulAdd", stage=PassStage.BEFORE_INFER_SHAPE)
class MatMulAdd(PatternFusionPass):
    @pattern
    def matmul_add(self, inputs):
        print("Define pattern for MatMulAdd")
        a, b, c = inputs[:3]
        return MatMul(a, b) + c

    @pattern
    def batch_matmul_add(self, inputs):
        return BatchMatMulV2(inputs[0], inputs[1]) + inputs[2]

    def replacement(self, inputs):
        a, b, c = inputs[0:3]
        return GEMM(a, b, c, 1.0, 1.0)
