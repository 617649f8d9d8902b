"""Writing a graph as AIR: legalised for GE, with its weights inside or beside the file."""

from __future__ import annotations

from pathlib import Path

from google.protobuf import text_format
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.formats.air import is_dump, is_view
from ge_mlir.formats.air.exporter import Exporter, Weights
from ge_mlir.formats.air.schema import Message
from ge_mlir.formats.air.values import NO_WEIGHTS
from ge_mlir.graph_view.finalize import copy_net, module_of, node_error, node_location
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import (
    GE_DOMAIN,
    Data,
    is_onnx_domain,
    node_type,
    proto_of,
    stock_classes,
)
from ge_mlir.support import reporting
from ge_mlir.support.errors import counted
from ge_mlir.support.files import PathArg, atomic_write
from ge_mlir.transforms.legalize.legality import what_ge_lacks
from ge_mlir.transforms.legalize.passes import InlineComposite, freeze_defaults, legalize
from ge_mlir.transforms.rewrite.control_edges import keeping_control_edges
from ge_mlir.transforms.rewrite.editing import clone_module, erase_unused
from ge_mlir.transforms.rewrite.patterns import replace

MOST_BYTES = 2**31 - 2**27
"""Of weights in one message. Protobuf's limit is 2 GiB, and the graph needs room too."""


def write_air(module: ModuleOp, path: PathArg) -> None:
    """Write the module in the form that the file's name asks for."""
    net, obstacles = _legalized(clone_module(module), warns=True)
    _write(net, obstacles, Path(path))


def write_net(net: Net, path: PathArg) -> None:
    """Write a graph as it is if it could not be typed, and otherwise as `write_air` does."""
    if net.is_draft:
        return _write(net, {}, Path(path))
    return write_air(module_of(copy_net(net)), path)


def dumped_model(net: Net, *, weights: bool) -> Message:
    """The graph for a dump, which refuses nothing. It may be in the middle of an edit."""
    nets = (net, *net.descendants())
    is_sound = not net.is_draft and not any(each.stale for each in nets)
    if is_sound and any(what_ge_lacks(op) for each in nets for op in each.nodes()):
        net, _ = _legalized(module_of(copy_net(net)), warns=False)
    return Exporter(net, Weights.INSIDE if weights else Weights.LEFT_OUT).model


def _legalized(module: ModuleOp, *, warns: bool) -> tuple[Net, dict[Operation, str]]:
    function = entry_function(module)
    with keeping_control_edges(module):
        frozen = freeze_defaults(function)
        _, obstacles = legalize(module, InlineComposite())
        checks = [op for op in function.walk() if isinstance(op, ge.Check)]
        for check in checks:
            condition, place = check.condition, location_of(check)
            replace(PatternRewriter(check), check, true := ge.Const(True))
            erase_unused([condition.owner, true])
    if warns and frozen:
        inputs = f"'{frozen[0]}'" + f" and {len(frozen) - 1} more" * (len(frozen) > 1)
        message = f"GE has no inputs with a default, so these are written as constants: {inputs}"
        reporting.warn(message, location_of(function))
    if warns and checks:
        lost = f"{counted(len(checks), 'check')} of its inputs"
        reporting.warn(f"GE has no op Check, so the model is written without {lost}", place)
    return Net.of_function(function), obstacles


def _write(net: Net, obstacles: dict[Operation, str], path: Path) -> None:
    nodes = [(each, op) for each in (net, *net.descendants()) for op in each.nodes()]
    _check_portable(nodes, obstacles)
    size = sum(op.blob.size for _, op in nodes if isinstance(op, ge.Const))
    weights = Weights.BESIDE if size > MOST_BYTES else Weights.INSIDE
    model = Exporter(net, weights, path).model
    if is_view(path):
        from ge_mlir.formats.air.onnx_view import onnx_text

        data = onnx_text(model).encode()
    elif is_dump(path):
        data = text_format.MessageToString(model).encode()
    else:
        data = model.SerializeToString(deterministic=True)
    with atomic_write(path) as file:
        file.write(data)


def _check_portable(nodes: list[tuple[Net, Operation]], obstacles: dict[Operation, str]) -> None:
    """Refuse what GE would misread, and warn once of each thing that it may not know."""
    warned = set()
    for net, op in nodes:
        if fault := _fault(op, net, obstacles):
            raise node_error(net, op, f"cannot write AIR: {fault}")
        doubt = None
        if isinstance(op, ge.ForeignNode) and op.domain != GE_DOMAIN and not proto_of(op):
            doubt = f"'{node_type(op)}' is written to AIR, but it is not one of GE's ops"
        elif isinstance(op, ge.Const) and getattr(op.blob, "reason", None) == NO_WEIGHTS:
            doubt = "the model is written without the weights that its dump lacked"
        if doubt and doubt not in warned:
            warned.add(doubt)
            reporting.warn(doubt, node_location(net, op))


def _fault(op: Operation, net: Net, obstacles: dict[Operation, str]) -> str | None:
    if not isinstance(op, ge.GeOp):
        return (
            None if isinstance(op, Data) or op is net.output else f"AIR has no form for '{op.name}'"
        )
    if isinstance(op, ge.ForeignNode):
        is_foreign = is_onnx_domain(op.domain) or op.type in stock_classes()
        if op.domain != GE_DOMAIN and (is_foreign or op.properties.get("captures")):
            return f"ONNX's '{op.full_type}' is not modelled, so it cannot be turned into GE's ops"
        return None
    if not op.name[3].isupper():
        return f"AIR has no form for '{op.name}'"
    if (lack := what_ge_lacks(op)) and op in obstacles:
        return f"{lack}, and it cannot be rewritten: {obstacles[op]}"
    return lack
