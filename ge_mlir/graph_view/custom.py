"""The ops that users have declared. In ONNX each is a node of another domain."""

from __future__ import annotations

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.rewriter import Rewriter

from ge_mlir.dialects.ge import GE, GeOp, Opaque
from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import functions
from ge_mlir.graph_view.attributes import attributes_of, encode, set_attribute
from ge_mlir.graph_view.inference import infer_block
from ge_mlir.graph_view.ports import input_slots, node_type, with_slots
from ge_mlir.support.errors import GeError
from ge_mlir.transforms.rewrite.editing import clone_module

CUSTOM_OPS: dict[str, type[GeOp]] = {}
"""By type. Each is also an op of the dialect."""

_DOMAIN = "onnx.domain"
_DEFAULT_DOMAIN = "custom"


def declare(cls: type[GeOp]) -> None:
    """Add a custom op to the dialect, in the place of any earlier one of that type."""
    type = cls.name.removeprefix("ge.")
    if type in CUSTOM_OPS:
        GE._operations.remove(CUSTOM_OPS[type])
    CUSTOM_OPS[type] = cls
    GE._operations.append(cls)


def forget_custom_ops() -> None:
    while CUSTOM_OPS:
        GE._operations.remove(CUSTOM_OPS.popitem()[1])


def adopt_custom_ops(module: ModuleOp) -> ModuleOp:
    """Turn the opaque nodes that have the type of a custom op into that op, in place."""
    ops = list(module.walk()) if CUSTOM_OPS else []
    adopted = {_adopt(op) for op in ops if isinstance(op, Opaque) and op.type in CUSTOM_OPS}
    for function in functions(module) if adopted else ():
        infer_block(function.body.block, adopted)
        function.update_function_type()
    return module


def _adopt(node: Opaque) -> GeOp:
    try:
        op = with_slots(CUSTOM_OPS[node.type], input_slots(node), node.result_types)
        op.attributes = node.attributes | {_DOMAIN: STRING.encode(node.domain)}
        op.location = node.location
        for name, value in attributes_of(node).items():
            set_attribute(op, name, value)
        op.check_structure()
    except GeError as error:
        raise error_at(node, f"is not the {node.type} that was declared: {error.message}") from None
    Rewriter.replace_op(node, op)
    return op


def without_custom_ops(module: ModuleOp) -> ModuleOp:
    """The module, or a copy in which each custom op is an opaque node of its own domain."""
    classes = tuple(CUSTOM_OPS.values())
    if not classes or not any(isinstance(op, classes) for op in module.walk()):
        return module
    copy = clone_module(module)
    ops = [op for op in copy.walk() if isinstance(op, classes)]
    domains = {type(op): op.attributes[_DOMAIN] for op in ops if _DOMAIN in op.attributes}
    for op in ops:
        values = attributes_of(op).items()
        attrs = {
            k: encode(int(v) if isinstance(v, bool) else v) for k, v in values if k != "pass_name"
        }
        node = Opaque.typed(
            op.result_types,
            op.operands,
            type=node_type(op),
            domain=op.attributes.get(_DOMAIN) or domains.get(type(op), _DEFAULT_DOMAIN),
            attrs=DictionaryAttr(attrs),
            absent_inputs=[port for port, value in enumerate(input_slots(op)) if value is None],
        )
        node.attributes, node.location = dict(op.attributes), op.location
        Rewriter.replace_op(op, node)
    return copy
