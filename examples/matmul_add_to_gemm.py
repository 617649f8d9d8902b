"""a @ b + c -> GEMM(a, b, c), for matrices, with the transpose flags kept."""

from ge.es.all import GEMM, BatchMatMulV2, MatMul, MatMulV2
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass


@register_fusion_pass(name="MatMulAddToGemm", stage=PassStage.AFTER_INFER_SHAPE)
class MatMulAddToGemm(PatternFusionPass):
    # The matcher compares types exactly, so each spelling of the product is a pattern.
    @pattern
    def matmul(self, inputs):
        a, b, c = inputs[:3]
        return MatMul(a, b) + c

    @pattern
    def matmul_v2(self, inputs):
        a, b, c = inputs[:3]
        return MatMulV2(a, b) + c

    @pattern
    def batch_matmul(self, inputs):
        a, b, c = inputs[:3]
        return BatchMatMulV2(a, b) + c

    def meet_requirements(self, match_result):
        """GEMM multiplies matrices, and its addend must not make the result larger."""
        product, add = match_result.get_matched_nodes()
        are_matrices = all(len(product.get_input_desc(port).shape) == 2 for port in (0, 1))
        addend, result = add.get_input_desc(1).shape, product.get_output_desc(0).shape
        pairs = zip(addend[::-1], result[::-1], strict=False)  # a size of -1 may turn out to be 1
        return are_matrices and len(addend) <= 2 and all(c == 1 or n > 1 for c, n in pairs)

    def replacement(self, inputs, match_result):
        product, _ = match_result.get_matched_nodes()
        flag = "adj" if product.type == "BatchMatMulV2" else "transpose"
        a, b, c = inputs[:3]
        return GEMM(
            a,
            b,
            c,
            1.0,
            1.0,
            transpose_a=product.get_attr(f"{flag}_x1"),
            transpose_b=product.get_attr(f"{flag}_x2"),
        )
