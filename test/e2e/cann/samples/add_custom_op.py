"""Stands for the module that CANN generates from AddCustom's prototype."""

from ge_mlir.cann import custom_op


@custom_op(outputs=["z"])
def AddCustom(x, y):
    return x + y
