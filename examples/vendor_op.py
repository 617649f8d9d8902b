"""x * sigmoid(x) * gate -> GatedSilu(x, gate), an op that vendor_op.h declares."""

from ge.es.all import Sigmoid
from ge.graph import DataType
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

from ge_mlir.cann import decomposition


@decomposition
def GatedSilu(x, gate):
    """With a meaning, the pass can be verified, and its result compiled."""
    return x * Sigmoid(x) * gate


@register_fusion_pass(name="FuseGatedSilu", stage=PassStage.AFTER_INFER_SHAPE)
class FuseGatedSilu(PatternFusionPass):
    @pattern
    def gated(self, inputs):
        return inputs[0] * Sigmoid(inputs[0]) * inputs[1]

    def meet_requirements(self, match):
        last = match.get_matched_nodes()[-1]
        silu, gate = last.get_input_desc(0), last.get_input_desc(1)
        is_allowed = gate.data_type in (DataType.DT_FLOAT, DataType.DT_FLOAT16)
        return is_allowed and silu.shape == gate.shape

    def replacement(self, inputs):
        return GatedSilu(inputs[0], inputs[1])
