"""x + 0 -> x. The tutorial, docs/writing-a-pass.md, builds this pass step by step."""

import numpy as np
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass


@register_fusion_pass(name="RemoveAddZero", stage=PassStage.AFTER_INFER_SHAPE)
class RemoveAddZero(PatternFusionPass):
    @pattern
    def add_constant(self, inputs):
        return inputs[0] + 0  # a pattern's Const matches a Const of any value

    def meet_requirements(self, match_result):
        constant, add = match_result.get_matched_nodes()
        keeps_shape = add.get_input_desc(0).shape == add.get_output_desc(0).shape
        return keeps_shape and not np.any(constant.get_attr("value").data)

    def replacement(self, inputs):
        return inputs[0]
