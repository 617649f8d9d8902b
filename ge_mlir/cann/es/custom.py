"""`ge.es.custom`: a function for every op that was declared with `custom_op`."""

from ge_mlir.cann.es.op_functions import module_hooks

__getattr__, __dir__ = module_hooks(__name__, stock=False, custom=True)
