"""Fuses float32 only, and keeps `transpose_x*` but not `adj_x*`."""

from ge.es.all import *  # noqa: F403
from ge.es.graph_builder import GraphBuilder
from ge.graph import DataType
from ge.passes import PassStage, PatternFusionPass, register_fusion_pass
from ge.passes.pattern import create_pattern
from ge.passes.replacement import create_replacement


def flag(node, name):
    try:
        return bool(node.get_attr(name))
    except RuntimeError:
        return False


@register_fusion_pass(name="MatMulAddCaptures", stage=PassStage.BEFORE_INFER_SHAPE)
class MatMulAddCaptures(PatternFusionPass):
    def patterns(self):
        for product_of in (MatMul, BatchMatMulV2):  # noqa: F405
            builder = GraphBuilder(f"pattern_{product_of.__name__}")
            a, b, c = builder.create_inputs(3)
            product = product_of(a, b)
            total = Add(product, c)  # noqa: F405
            found = create_pattern(builder.build_and_reset([total]))
            yield found.capture_tensor(product).capture_tensor(total)

    def meet_requirements(self, match_result):
        add = match_result.get_captured_tensor(1).node
        types = [add.get_input_desc(index).get_data_type() for index in range(2)]
        print("Add reads", *(each.name for each in types))
        return types == [DataType.DT_FLOAT] * 2

    def replacement(self, match_result):
        product = match_result.get_captured_tensor(0).node
        builder = GraphBuilder("replacement")
        a, b, c = builder.create_inputs(3)
        alpha, beta = builder.create_scalar_float(1.0), builder.create_scalar_float(1)
        flags = {"transpose_a": flag(product, "transpose_x1")}
        flags["transpose_b"] = flag(product, "transpose_x2")
        gemm = GEMM(a, b, c, alpha, beta, **flags)  # noqa: F405
        return create_replacement(builder.build_and_reset([gemm]))
