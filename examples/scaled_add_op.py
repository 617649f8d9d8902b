"""A custom op, and a pass that fuses x + alpha * y into it.

The declaration is ge-mlir's own. With CANN, `ge.es.custom` is generated from a C++ prototype.
"""

from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

from ge_mlir.cann import custom_op


@custom_op(outputs=["z"], infer=lambda x, y, *, alpha: x)
def ScaledAdd(x, y, *, alpha=1.0):
    """x + alpha * y, on two tensors of one type."""
    return x + alpha * y


@register_fusion_pass(name="FuseScaledAdd", stage=PassStage.AFTER_INFER_SHAPE)
class FuseScaledAdd(PatternFusionPass):
    @pattern
    def scaled_add(self, inputs):
        x, y = inputs[:2]
        return x + y * 1.0

    def meet_requirements(self, match_result):
        factor, _, add = match_result.get_matched_nodes()
        is_number = isinstance(factor.get_attr("value").data, float)
        first, second = (add.get_input_desc(port).shape for port in (0, 1))
        return is_number and first == second and -1 not in first  # two unknown sizes may differ

    def replacement(self, inputs, match_result):
        factor, _, _ = match_result.get_matched_nodes()
        return ScaledAdd(*inputs[:2], alpha=factor.get_attr("value").data)
