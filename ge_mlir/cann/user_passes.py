"""A user's pass as a pass of the pipeline, which dumps, times and checks it under its own name."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec

from ge_mlir.analysis.verifier import verify
from ge_mlir.cann.alias import as_ge
from ge_mlir.cann.errors import PassFailure, definition_place, user_code
from ge_mlir.cann.passes import PassContext
from ge_mlir.cann.passes.applying import Application
from ge_mlir.cann.passes.context import Activity
from ge_mlir.cann.passes.registry import PassDescriptor
from ge_mlir.cann.passes.retyping import refresh_types, types_differ
from ge_mlir.dialects.ge import Opaque
from ge_mlir.dialects.ge.signature import functions, input_names, output_names
from ge_mlir.dialects.ge.types import UNTYPED
from ge_mlir.formats.mlir.parser import new_context
from ge_mlir.graph_view.finalize import arrange, finalize
from ge_mlir.graph_view.inference import infer_block
from ge_mlir.graph_view.layouts import STATED_FORMAT, warn_of_contradictions
from ge_mlir.graph_view.net import Net
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location
from ge_mlir.transforms.rewrite.editing import clone_module
from ge_mlir.transforms.rewrite.passes import GePass, run_nested, run_single

_SPARE_REPEATS = 1000
_REPEATS_PER_NODE = 3

PassT = TypeVar("PassT", bound=type[ModulePass])


def named(cls: PassT, name: str, after: type) -> PassT:
    """Make a subclass of `cls` called `name`, since xDSL keeps a pass's name on its class."""
    return type(after.__name__, (cls,), {"name": name, "__doc__": after.__doc__})  # type: ignore[return-value]


class _Backup:
    """Restores the module after an exception, from a copy made just before the first change."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self.copy: ModuleOp | None = None

    def make(self) -> None:
        if self.copy is None:
            self.copy = clone_module(self._module)

    def __enter__(self) -> _Backup:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is not None and self.copy is not None:
            self._module.detach_region(0)
            self._module.add_region(self.copy.detach_region(0))


@dataclass(frozen=True)
class FusionPass(GePass):
    """Runs one of GE's kinds of pass on each function, and then on each of its subgraphs.

    If it fails, the module is left as it was.
    """

    name = "fusion-pass"
    edits_control_edges = is_plugin = True

    descriptor: PassDescriptor
    context: PassContext

    @staticmethod
    def of(descriptor: PassDescriptor, context: PassContext) -> FusionPass:
        return named(FusionPass, descriptor.pass_name, descriptor.cls)(descriptor, context)

    def run(self, module: ModuleOp) -> bool:
        backup = _Backup(module)
        nets = [
            Net.of_function(function)
            for function in functions(module)
            if len(function.body.blocks) == 1 and function.get_return_op()
        ]
        for net in nets:
            net.observer = backup.make
        ops = list(module.walk())
        stated = {op: op.attributes[STATED_FORMAT] for op in ops if STATED_FORMAT in op.attributes}
        running = Activity(self.name, self._place(), _SPARE_REPEATS + _REPEATS_PER_NODE * len(ops))
        with backup:
            with as_ge(), running.active():
                self._apply(nets, running)
            if running.failure is not None:
                raise running.failure
            if backup.copy is not None:
                originals = zip(ops, backup.copy.walk(), strict=True)
                self._finalize(module, nets, originals, stated, running)
        return backup.copy is not None

    def _place(self) -> Location:
        cls = self.descriptor.cls
        places = (
            definition_place(member) for base in cls.__mro__ for member in vars(base).values()
        )
        return next((place for place in places if place.file), Location())

    def _apply(self, nets: list[Net], running: Activity) -> None:
        self.context.set_pass_name(self.name)
        self.context.set_error_message("")
        with user_code(running.say("__init__()"), running.place):
            application = Application(self.descriptor.cls(), self.context)
        for net in nets:
            application.apply(net)
            for subgraph in net.descendants():
                application.apply(subgraph)

    def _finalize(
        self,
        module: ModuleOp,
        nets: list[Net],
        originals: Iterable[tuple[Operation, Operation]],
        stated: dict[Operation, Attribute],
        running: Activity,
    ) -> None:
        try:
            changes = [change for net in nets for change in _finalize_function(net)]
            if changes and not any(_is_redefined(op, original) for op, original in originals):
                raise GeError(changes[0])
            for change in changes:
                reporting.warn(running.say(change), running.place)
            verify(module)
        except PassFailure:
            raise
        except GeError as error:
            place = error.location if error.location.line else running.place
            message = running.say(f"the graph that it leaves is refused: {error.message}")
            raise PassFailure(message, replace(place, node=error.location.node)) from None
        restated = (
            op for op in module.walk() if op.attributes.get(STATED_FORMAT) != stated.get(op)
        )
        warn_of_contradictions(restated, running.say(""))


def _finalize_function(net: Net) -> list[str]:
    """Make the edited graph valid IR again; return a message per output whose type changed."""
    assert net.function is not None
    before = net.function.function_type.outputs.data
    nets = [net, *net.descendants()]
    if any(each.stale or each.widened for each in nets):
        for each in nets:
            refresh_types(each)
        finalize(net)
    else:  # replacements were typed as they came
        arrange(net)
    return [
        f"it changes the output '{name}' from {old} to {new.type}"
        for name, old, new in zip(
            output_names(net.function), before, net.output.operands, strict=True
        )
        if types_differ(old, new.type)
    ]


def _is_redefined(op: Operation, original: Operation) -> bool:
    """Whether a pass has changed the op's attributes or declared types, and not only edges."""
    if isinstance(op, FuncOp) and isinstance(original, FuncOp):
        before, after = (
            dict(zip(input_names(f), f.function_type.inputs, strict=True)) for f in (original, op)
        )
        return any(before.get(name, type) != type for name, type in after.items())
    if isinstance(op, Opaque):
        return op.result_types != original.result_types
    return op.properties != original.properties


@dataclass(frozen=True)
class PlainPass(GePass):
    """Runs a plug-in's xDSL pass, redirecting its prints and undoing it if it fails."""

    name = "plain-pass"
    is_plugin = True

    make: Callable[[], ModulePass]
    place: Location

    def spec(self, *, include_default: bool = False) -> ArgSpec:
        return self.make().spec(include_default=include_default)

    def run(self, module: ModuleOp) -> bool:
        context = new_context()
        with _Backup(module) as backup:
            backup.make()
            with as_ge(), user_code(f"the pass '{self.name}'", self.place):
                changed = run_nested(self.make(), lambda each: run_single(each, context, module))
            self._finish(module)
        return changed

    def _finish(self, module: ModuleOp) -> None:
        """Type the ops that the pass built untyped, and verify the module."""
        try:
            if any(UNTYPED in op.result_types for op in module.walk()):
                for function in functions(module):
                    infer_block(function.body.blocks[0], ())
                    function.update_function_type()
            verify(module)
        except GeError as error:
            raise GeError(
                f"{error.message} (after the pass '{self.name}')", error.location
            ) from None
