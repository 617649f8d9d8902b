"""Whether a module came from ONNX, which decides how it is exported and where it rounds."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ge_mlir.dialects.ge.fields import INT

OPSET = "onnx.opset"


def onnx_opset(op: Operation) -> int | None:
    """The opset of the ONNX model that `op` is part of; None if it did not come from one."""
    root = op.get_toplevel_object()
    stored = root.attributes.get(OPSET) if isinstance(root, ModuleOp) else None
    return None if stored is None else INT.decode(stored)
