"""The pattern matches any Const; the guard takes anything tiny for zero."""

from ge.graph.types import DataType
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

LIMITS = {DataType.DT_FLOAT: 1e-6, DataType.DT_DOUBLE: 1e-15, DataType.DT_INT32: 1}


@register_fusion_pass(name="AddZero", stage=PassStage.BEFORE_INFER_SHAPE)
class AddZero(PatternFusionPass):
    @pattern
    def add_zero(self, inputs):
        return inputs[0] + 0

    def meet_requirements(self, match_result):
        first = match_result.get_captured_tensor(0)
        print(match_result.get_pattern_graph_name(), first.node.name, first.index)
        constant = next(node for node in match_result.get_matched_nodes() if node.type == "Const")
        tensor = constant.get_attr("value")
        value = tensor.data
        while isinstance(value, list) and len(value) == 1:
            value = value[0]
        return not isinstance(value, list) and abs(value) < LIMITS.get(tensor.data_type, 0)

    def replacement(self, inputs):
        return inputs[0]
