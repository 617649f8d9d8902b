"""The import and export rules of all the families, as one table."""

from ge_mlir.formats.onnx import (
    assertion,
    attention,
    caches,
    control,
    elementwise,
    matmul,
    movement,
    normalization,
    qlinear,
    quantization,
    reduction,
    rotary,
    shapes,
    windows,
)

RULES = (
    elementwise.rules
    + matmul.rules  # after the element-wise rules, since it joins an Add or a Muls to a product
    + assertion.rules
    + attention.rules
    + caches.rules
    + control.rules
    + movement.rules
    + normalization.rules
    + qlinear.rules
    + quantization.rules
    + reduction.rules
    + rotary.rules
    + shapes.rules
    + windows.rules
)
