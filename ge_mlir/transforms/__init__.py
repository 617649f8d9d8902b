"""Passes from `ge` to `ge`, one file per subject."""

PASSES = {
    "collapse-casts": "collapse_casts.CollapseCasts",
    "collapse-clips": "collapse_clips.CollapseClips",
    "collapse-moves": "collapse_moves.CollapseMoves",
    "collapse-slices": "collapse_slices.CollapseSlices",
    "cse": "cleanup.CommonSubexpressionElimination",
    "dce": "cleanup.DeadCodeElimination",
    "fold-constants": "fold_constants.FoldConstants",
    "fold-pads": "fold_pads.FoldPads",
    "fold-scales": "fold_scales.FoldScales",
    "fold-shapes": "fold_shapes.FoldShapes",
    "form-gemm": "form_gemm.FormGemm",
    "hoist-before-concat": "hoist.HoistBeforeConcat",
    "infer-shapes": "infer_shapes.InferShapes",
    "inline-branches": "inline.InlineBranches",
    "inline-composites": "inline.InlineComposites",
    "merge-weights": "merge_weights.MergeWeights",
    "move-relu-before-concat": "hoist_relu.MoveReluBeforeConcatPass",
    "optimize": "optimize.Optimize",
    "recognize-gelu": "recognize_gelu.RecognizeGelu",
    "recognize-norms": "recognize_norms.RecognizeNorms",
    "remove-no-ops": "no_ops.RemoveNoOps",
    "widen-halves": "widen_halves.WidenHalves",
}
"""Where each optimising pass is defined, so that a command imports only those that it runs."""
