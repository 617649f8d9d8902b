"""Passes from `ge` to `ge`, one file per subject."""

PASSES = {
    "cse": "cleanup.CommonSubexpressionElimination",
    "dce": "cleanup.DeadCodeElimination",
    "fold-constants": "fold_constants.FoldConstants",
    "fold-scales": "fold_scales.FoldScales",
    "infer-shapes": "infer_shapes.InferShapes",
    "move-relu-before-concat": "hoist_relu.MoveReluBeforeConcatPass",
    "optimize": "optimize.Optimize",
    "remove-no-ops": "no_ops.RemoveNoOps",
}
"""Where each pass is defined, so that a command imports only those that it runs."""
