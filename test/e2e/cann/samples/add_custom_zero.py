"""AddCustom(AddCustom(x, k), y) -> AddCustom(x, y), if the first element of k is zero."""

from ge.es.custom import AddCustom
from ge.es.math import Identity, TensorMove
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass


@register_fusion_pass(name="AddCustomZero", stage=PassStage.BEFORE_INFER_SHAPE)
class AddCustomZero(PatternFusionPass):
    @pattern
    def behind_identity(self, inputs):
        x, y = inputs[:2]
        k = Identity(x.get_owner_builder().create_const_float(0.0))
        return AddCustom(AddCustom(x, k), y)

    @pattern
    def behind_tensor_move(self, inputs):
        x, y = inputs[:2]
        k = TensorMove(Identity(x.get_owner_builder().create_const_float([0.0], shape=[1])))
        return AddCustom(AddCustom(x, k), y)

    def meet_requirements(self, match_result):
        for node in match_result.get_matched_nodes():
            if node.type == "Const":
                value = node.get_attr("value").data
                while isinstance(value, list):
                    value = value[0]
                return value == 0
        return False

    def replacement(self, inputs):
        return AddCustom(inputs[0], inputs[1])
