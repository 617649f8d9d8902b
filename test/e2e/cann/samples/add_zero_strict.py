"""Only a float32 scalar that is positive zero matches."""

from ge import passes


@passes.register_fusion_pass(name="AddZeroStrict", stage=passes.PassStage.BEFORE_INFER_SHAPE)
class AddZeroStrict(passes.PatternFusionPass):
    def __init__(self):
        super().__init__(passes.PatternMatcherConfigBuilder().enable_const_value_match().build())

    @passes.pattern
    def add_zero(self, inputs):
        return 0.0 + inputs[0]

    def replacement(self, inputs, match_result, context):
        return [inputs[0]]
