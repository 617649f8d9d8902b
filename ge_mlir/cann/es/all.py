"""`ge.es.all`: a function for every op, custom ones included."""

from ge_mlir.cann.es.op_functions import module_hooks

__getattr__, __dir__ = module_hooks(__name__, stock=True, custom=True)
