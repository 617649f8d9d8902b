"""Turning an edited `Net` back into valid IR: connected, sorted and typed."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ge_mlir.dialects.ge import GeOp, Yield
from ge_mlir.dialects.ge.fields import STRINGS, Arity
from ge_mlir.dialects.ge.location import location_of, set_node_name
from ge_mlir.dialects.ge.signature import packed_attrs
from ge_mlir.graph_view.inference import infer_block
from ge_mlir.graph_view.layouts import apply_formats, forget_implied_formats
from ge_mlir.graph_view.net import INPUT_ATTR_PREFIX, SUBGRAPHS, Net, function_around
from ge_mlir.graph_view.ports import (
    Data,
    drop_unread_outputs,
    has_prototype,
    input_names,
    input_slots,
    is_cut,
    node_type,
    set_slot,
    slot_ports,
)
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.post_order import post_order
from ge_mlir.transforms.rewrite.control_edges import AFTER


def node_error(net: Net, op: Operation, message: str) -> GeError:
    return GeError(message, node_location(net, op))


def node_location(net: Net, op: Operation) -> Location:
    where = location_of(op)
    return Location(where.file, where.line, where.column, net.name_of(op))


def finalize(net: Net) -> None:
    """Check, sort and type the graph and its subgraphs, or raise a `GeError` that says why not."""
    arrange(net)
    _infer(net)


def arrange(net: Net) -> None:
    """Check the edges and sort the nodes: the part of `finalize` that needs no types."""
    if net.output not in net:
        raise GeError(f"the graph '{net.name}' has no NetOutput")
    for op in net.stale:
        if op in net and any(map(is_cut, op.operands)):
            _drop_cut_edges(net, op)
    order = _sorted_ops(net)
    if order != list(net.block.ops):
        for op in order:
            op.detach()
            net.block.add_op(op)
    for argument, data in list(net.inputs.items()):
        if data not in net:
            if net.function is None:
                raise node_error(net, data, "an input of a subgraph cannot be removed")
            net.block.erase_arg(net.inputs.pop(argument).argument)
    net.renumber()
    for region, subgraph in net.subgraphs.items():
        if region.parent in net.rank:
            arrange(subgraph)
    _record(net)


def _infer(net: Net) -> None:
    for region, subgraph in net.subgraphs.items():
        # The subgraph of a draft is typed with its node, which gives it its arguments.
        if region.parent is not None and region.parent in net and not subgraph.is_draft:
            if subgraph.stale:
                net.stale[region.parent] = None
            _infer(subgraph)
    for op, count in net.widened.items():
        drop_unread_outputs(op, keep=count)
    stale = net.nodes() if net.is_draft else [op for op in net.stale if op in net]
    for op in stale:
        apply_formats(op, keep_filter=not net.is_draft)
    infer_block(net.block, set(stale))
    net.notice_new_ops()
    for op in stale:
        for inner in [op] if isinstance(op, Data) else op.walk():
            forget_implied_formats(inner)
            if net.is_draft and not isinstance(inner, Data):
                drop_unread_outputs(inner)
    if net.function is not None:
        net.function.update_function_type()
    net.stale.clear()
    net.widened.clear()
    net.descriptors.clear()
    for each in (net, *net.subgraphs.values()):
        each.is_draft = False


def _drop_cut_edges(net: Net, op: Operation) -> None:
    """Unset the optional inputs whose edges were cut. Raises for a required one."""
    ports = slot_ports(op) if isinstance(op, GeOp) and has_prototype(op) else None
    for port, value in enumerate(input_slots(op)):
        if not is_cut(value):
            continue
        if ports is None or ports[port].arity is not Arity.OPTIONAL:
            name = f" ('{input_names(op)[port]}')" if ports else ""
            message = f"input {port}{name} of this {node_type(op)} is left dangling"
            raise node_error(net, op, f"{message}: its edge was removed, and no other was added")
        set_slot(op, port, None)


def _sorted_ops(net: Net) -> list[Operation]:
    """Sort the block's ops topologically, leaving sorted ones in order. Raises for a cycle."""

    def refuse(cycle: list[Operation]) -> None:
        names = [net.name_of(op) for op in reversed(cycle)]
        shown = " -> ".join([*names[:8], *["..."] * (len(names) > 8), names[0]])
        raise node_error(net, cycle[0], f"the graph has a cycle: {shown}")

    order = post_order(net.block.ops, net.predecessors, refuse)
    return [op for op in order if not isinstance(op, Data)]


def _record(net: Net) -> None:
    """Store in the IR the control edges and input attributes that the view has held."""
    for op in net.nodes():
        op.attributes.pop(AFTER, None)
        if sources := net.control_inputs(op):
            op.attributes[AFTER] = STRINGS.encode([net.name_of(source) for source in sources])
            for source in sources:
                set_node_name(source, net.name_of(source))
    if (function := net.function) is not None:
        attrs = [net.inputs[argument].attributes for argument in net.block.args]
        function.arg_attrs = packed_attrs(
            [
                {key if "." in key else INPUT_ATTR_PREFIX + key: v for key, v in entries.items()}
                for entries in attrs
            ]
        )
        function.update_function_type()


def _clone_body(net: Net, block: Block) -> list[SSAValue]:
    """Copy all but the terminator into the empty `block`, and give the copies of the outputs."""
    copies: dict[SSAValue, SSAValue] = {}
    for argument in net.block.args:
        copies[argument] = block.insert_arg(argument.type, len(block.args))
    for op in net.block.ops:
        if op is not net.output:
            block.add_op(op.clone(copies))
    for original, copy in copies.items():
        copy._name = original.name_hint
    return [copies[value] for value in net.output.operands]


def copy_net(net: Net) -> Net:
    """Sort the graph, and copy it into a module of its own. The copy shares the weights."""
    arrange(net)
    block = Block()
    block.add_op(ReturnOp.create(operands=_clone_body(net, block)))
    function = function_around(block, net.name)
    function.update_function_type()
    if (original := net.function) is not None:
        function.arg_attrs, function.res_attrs = original.arg_attrs, original.res_attrs
        function.attributes, function.location = dict(original.attributes), original.location
    result = Net.of_function(function)
    result.is_draft = net.is_draft
    if original is not None:
        module_of(result).attributes = dict(module_of(net).attributes)
    copies = dict(zip(net.nodes(), result.nodes(), strict=True))
    result.stale = {copies[op]: None for op in net.stale if op in copies}
    result.rename(result.output, net.name_of(net.output))
    return result


def attach_subgraphs(op: Operation, nets: list[Net]) -> None:
    """Give `op` a copy of each graph as a region."""
    for net in nets:
        arrange(net)
        block = Block()
        block.add_op(Yield(*_clone_body(net, block)))
        op.add_region(Region(block))
    if nets:
        op.attributes[SUBGRAPHS] = STRINGS.encode([net.name for net in nets])


def module_of(net: Net) -> ModuleOp:
    function: FuncOp | None = net.function
    module = function and function.parent_op()
    assert isinstance(module, ModuleOp)
    return module
