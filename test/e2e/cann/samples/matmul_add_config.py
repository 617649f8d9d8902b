"""Matches one constant and one setting of the flags."""

from ge.es import GraphBuilder
from ge.es.all import GEMM, Add, MatMul
from ge.passes import PassStage, PatternFusionPass, PatternMatcherConfigBuilder
from ge.passes.registry import register_fusion_pass

ADDEND = [[0.1, 0.1], [0.1, 0.1]]


@register_fusion_pass(name="MatMulAddConfig", stage=PassStage.BEFORE_INFER_SHAPE)
class MatMulAddConfig(PatternFusionPass):
    def __init__(self):
        config = PatternMatcherConfigBuilder().enable_const_value_match().enable_ir_attr_match()
        super().__init__(config.build())

    def patterns(self):
        builder = GraphBuilder("pattern")
        a, b = builder.create_input(0), builder.create_input(1)
        product = MatMul(a, b, None, transpose_x1=False, transpose_x2=False)
        builder.set_graph_output(Add(product, ADDEND), 0)
        return [builder.build_and_reset()]

    def replacement(self, match_result, context):
        builder = GraphBuilder("replacement")
        a, b = builder.create_inputs(2)
        return builder.build_and_reset([GEMM(a, b, ADDEND, 1.0, 1.0)])
