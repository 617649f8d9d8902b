"""The import and export rules of all the families, as one table."""

from ge_mlir.formats.onnx import (
    assertion,
    attention,
    caches,
    control,
    corner_cases,
    elementwise,
    fused,
    matmul,
    movement,
    normalization,
    qlinear,
    quantization,
    recurrent,
    reduction,
    rotary,
    sampling,
    scan,
    selection,
    shapes,
    signals,
    windows,
)

RULES = (
    elementwise.rules
    + matmul.rules  # after the element-wise rules, since it joins an Add or a Muls to a product
    + assertion.rules
    + attention.rules
    + caches.rules
    + control.rules
    + corner_cases.rules
    + fused.rules
    + movement.rules
    + normalization.rules
    + qlinear.rules
    + quantization.rules
    + recurrent.rules
    + reduction.rules
    + rotary.rules
    + sampling.rules
    + scan.rules
    + selection.rules
    + shapes.rules
    + signals.rules
    + windows.rules
)
