"""Putting a replacement in the place of a site. Every check comes before the first edit."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from ge_mlir.cann.errors import PassFailure
from ge_mlir.cann.passes.context import PassContext, activity
from ge_mlir.cann.passes.fuse_inspector import tag_with_pass
from ge_mlir.cann.passes.retyping import refresh_types, types_differ
from ge_mlir.cann.passes.site import (
    Site,
    WrongReplacement,
    check_fusible,
    downstream,
    scope_attributes,
)
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled
from ge_mlir.graph_view.finalize import arrange, copy_net
from ge_mlir.graph_view.inference import infer_block, type_arguments
from ge_mlir.graph_view.layouts import forget_implied_formats
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import Data, drop_unread_outputs
from ge_mlir.support.errors import GeError, counted
from ge_mlir.support.post_order import post_order
from ge_mlir.transforms.rewrite.editing import replace_uses, swap_results

_FREE_GENERATIONS = 3

_LONGEST_ORIGIN = 160
"""A new node is named after those it replaces. Uncut, names would double at every rewrite."""


def splice(
    site: Site, replacement: Net, context: PassContext | None, *, consume: bool = False
) -> list[Operation]:
    """Copy `replacement` in, and give the new nodes; or raise a `Refusal`.

    With `consume`, nobody needs the replacement afterwards, and its own nodes are moved in.
    """
    scope = scope_attributes(site.nodes)
    _check_counts(site, replacement)
    try:
        if consume:
            arrange(replacement)
        copy = replacement if consume else copy_net(replacement)
    except GeError as error:
        raise WrongReplacement(f"it is not a graph: {_error_text(error)}") from None
    # An optional result that the IR had left out needs no replacement.
    wanted = [site.net.is_draft or old.type != UNTYPED or bool(old.uses) for old in site.outputs]
    outputs = [old for old, keep in zip(site.outputs, wanted, strict=True) if keep]
    copy.output.operands = [v for v, keep in zip(copy.output.operands, wanted, strict=True) if keep]
    site = Site(site.net, site.inputs, outputs, site.nodes)
    _remove_unread(copy, list(copy.block.ops)[-2::-1])
    former = [old.type for old in site.outputs]
    if has_types(site.net, [*site.inputs, *site.outputs]):
        type_replacement(copy, site.inputs)
        _check_types(site, former, copy.output.operands)
    _check_no_cycle(site, copy)
    generation = _next_generation(site)
    site.net.on_change()
    for old, new in zip(site.outputs, copy.output.operands, strict=True):
        if types_differ(old.type, new.type):
            site.net.retype(old, new.type)
    new_ops = _move_in(site, copy)
    for op in new_ops:
        op.attributes = scope | op.attributes
        activity().generations[op] = generation
    if context is not None:
        tag_with_pass(new_ops, site.nodes, context)
    _remove_unread(site.net, list(site.nodes))
    return new_ops


def _error_text(error: GeError) -> str:
    return f"at '{error.location.node}', {error.message}" if error.location.node else error.message


def _check_counts(site: Site, replacement: Net) -> None:
    if replacement.output not in replacement:
        raise WrongReplacement("it is an empty graph")
    check_input_count(replacement, site.inputs)
    if len(replacement.output.operands) != len(site.outputs):
        found = counted(len(replacement.output.operands), "output")
        raise WrongReplacement(f"it has {found}, but the boundary has {len(site.outputs)}")


def check_input_count(replacement: Net, inputs: Sequence[SSAValue]) -> None:
    count = sum(data in replacement for data in replacement.inputs.values())
    if count != len(inputs):
        hint = "; an input that it ignores must still be created" if count < len(inputs) else ""
        found = counted(count, "input")
        raise WrongReplacement(f"it has {found}, but the boundary has {len(inputs)}{hint}")


def has_types(net: Net, values: Sequence[SSAValue]) -> bool:
    """Bring the graph's types up to date, and return whether it can be typed at all."""
    if net.is_draft and any(value.type is UNTYPED for value in values):
        try:
            infer_block(net.block, ())
        except GeError:
            return False
        finally:
            net.notice_new_ops()
    refresh_types(net)
    return True


def type_replacement(replacement: Net, inputs: Sequence[SSAValue]) -> None:
    """Type the replacement in place from the tensors that it will read, or raise a `Refusal`."""
    try:
        type_arguments(replacement.block, inputs)
    except GeError as error:
        types = ", ".join(str(value.type) for value in inputs)
        reason = f"it is not valid on ({types}): {_error_text(error)}"
        raise WrongReplacement(reason) from None
    finally:
        replacement.notice_new_ops()


def _check_types(site: Site, former: Sequence[Attribute], results: Sequence[SSAValue]) -> None:
    """Refuse a replacement that changes an output's type, unless back to its `former` one."""
    for index, (old, type, new) in enumerate(zip(site.outputs, former, results, strict=True)):
        is_restored = is_modelled(type) and not types_differ(type, new.type)
        if types_differ(old.type, new.type) and not is_restored:
            before, after = ge.spec_of(old), ge.spec_of(new)
            what = "shape" if before.dtype is after.dtype else "dtype"
            change = f"changes the {what} of output {index} from {before} to {after}"
            raise WrongReplacement(f"it {change}")


def _check_no_cycle(site: Site, copy: Net) -> None:
    """Refuse a replacement whose output would reach, through the graph, an input it needs."""
    net = site.net
    if any(net.control_inputs(op) or net.control_outputs(op) for op in site.nodes):
        check_fusible(net, site.nodes)
    producers = [net.producer(value)[0] for value in site.inputs]
    limit = max(map(net.rank.__getitem__, producers), default=-1)
    feeds: dict[int, set[int]] = {}
    for index, old in enumerate(site.outputs):
        readers = (use.operation for use in old.uses if use.operation in net)
        reached = set(downstream(net, readers, limit))
        pairs = zip(copy.inputs.values(), site.inputs, producers, strict=True)
        entries = [data for data, value, op in pairs if value is old or op in reached]
        inner = set(downstream(copy, entries, copy.rank[copy.output]))
        results = enumerate(copy.output.operands) if inner else ()
        feeds[index] = {each for each, new in results if copy.producer(new)[0] in inner}

    def refuse(cycle: list[int]) -> None:
        reason = f"its output {cycle[0]} would be computed from itself"
        raise WrongReplacement(f"it would make a cycle: {reason}")

    list(post_order(feeds, feeds.__getitem__, refuse))


def _next_generation(site: Site) -> int:
    """Count the rewrites that led to this one, and stop a pass that rewrites for ever."""
    running = activity()
    generation = 1 + max(running.generations.get(op, 0) for op in site.nodes)
    running.repeats += generation > _FREE_GENERATIONS
    if running.repeats > running.repeat_limit:
        raise PassFailure(
            running.say(
                f"the rewrite never ends: it was stopped after replacing its own new nodes "
                f"{running.repeat_limit} times; does the replacement contain the pattern?"
            ),
            running.place,
        )
    return generation


def _move_in(site: Site, copy: Net) -> list[Operation]:
    net, running = site.net, activity()
    anchor = min((net.producer(value)[0] for value in site.outputs), key=net.rank.__getitem__)
    origin = "_".join(net.name_of(op)[:_LONGEST_ORIGIN] for op in site.nodes)[:_LONGEST_ORIGIN]
    real: dict[SSAValue, SSAValue] = dict(zip(copy.block.args, site.inputs, strict=True))
    results = [real.get(value, value) for value in copy.output.operands]
    *new_ops, _ = copy.block.ops
    for op in new_ops:
        for inner in op.walk():
            inner.location = anchor.location
            if not net.is_draft:
                forget_implied_formats(inner)
                drop_unread_outputs(inner)
    copy.output.operands = []
    for number, op in enumerate(new_ops, len(running.generations)):
        op.detach()
        op.operands = [real.get(value, value) for value in op.operands]
        net.add(op, f"{copy.name_of(op)}_{origin}_{number}", before=anchor)
        for source in copy.control_inputs(op):
            net.add_control_edge(
                net.producer(real[source.argument])[0] if isinstance(source, Data) else source, op
            )
    results = _redirect(site, results, new_ops, anchor)
    _inherit_control_edges(site, results, new_ops)
    return new_ops


def _redirect(
    site: Site, results: list[SSAValue], new_ops: list[Operation], anchor: Operation
) -> list[SSAValue]:
    """Make the readers of each old output read the new one, and give what they then read."""
    net, fresh = site.net, set(new_ops)
    moved: dict[SSAValue, SSAValue] = {}
    final = []
    for old, new in zip(site.outputs, results, strict=True):
        while new in moved:
            new = moved[new]
        if old in moved or old in final:  # the boundary lists this tensor twice
            continue
        is_own = new.owner in fresh and new not in final
        has_fixed_type = isinstance(new.owner, ge.Const) or not is_own
        if has_fixed_type and new.type != old.type and is_modelled(old.type):
            # Readers may rely on the very type that they have.
            identity = ge.Identity.typed([old.type], new)
            identity.location = anchor.location
            net.add(identity, f"{net.name_of(net.producer(old)[0])}_identity", before=anchor)
            new_ops.append(identity)
            new, is_own = identity.y, True
        if is_own and is_modelled(old.type):
            # The old value lives on with its name and readers, however many those are.
            assert isinstance(old, OpResult) and isinstance(new, OpResult)
            replace_uses({new: old})
            swap_results(old, new)
            moved[new] = old
            new = old
            readers = [use.operation for use in old.uses]
        else:
            readers = replace_uses({old: new})
            moved[old] = new
        for reader in readers:
            if reader in net:
                net.keep_after(net.producer(new)[0], reader)
        final.append(new)
    return final


def _inherit_control_edges(site: Site, results: list[SSAValue], new_ops: list[Operation]) -> None:
    net = site.net
    sources = [s for op in site.nodes for s in net.control_inputs(op) if s not in site.nodes]
    targets = [t for op in site.nodes for t in net.control_outputs(op) if t not in site.nodes]
    for op in site.nodes:
        for target in net.control_outputs(op):
            net.remove_control_edge(op, target)
    exits = [net.producer(value)[0] for value in results]
    for source in sources:
        for target in new_ops or targets:
            net.add_control_edge(source, target)
    for target in targets:
        for source in exits:
            net.add_control_edge(source, target)


def _remove_unread(net: Net, candidates: list[Operation]) -> None:
    """Remove the candidates that nothing reads, and then those that only they were reading."""
    allowed = set(candidates)
    pending = candidates[::-1]
    while pending:
        op = pending.pop()
        if op in net and not isinstance(op, Data) and next(net.successors(op), None) is None:
            pending += [source for source in net.sources(op) if source in allowed]
            net.remove(op)
