"""x * sigmoid(x) * gate -> GatedSilu(x, gate), an op that vendor_op.h declares."""

from ge.es.all import Sigmoid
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

    def replacement(self, inputs):
        return GatedSilu(inputs[0], inputs[1])
