"""Passes from `ge` to `ge`, one file per subject."""

PASSES = {
    "cse": "cleanup.CommonSubexpressionElimination",
    "dce": "cleanup.DeadCodeElimination",
    "infer-shapes": "infer_shapes.InferShapes",
    "move-relu-before-concat": "hoist_relu.MoveReluBeforeConcatPass",
}
"""Where each pass is defined, so that a command imports only those that it runs."""
