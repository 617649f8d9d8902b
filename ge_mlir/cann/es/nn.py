"""`ge.es.nn`. Releases of CANN divide the ops differently, so this has all of them."""

from ge_mlir.cann.es.op_functions import module_hooks

__getattr__, __dir__ = module_hooks(__name__, stock=True, custom=False)
