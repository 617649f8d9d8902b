"""Running passes in order, verifying after each, with hooks for those who want to watch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from ge_mlir.analysis.verifier import verify
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.formats.mlir.parser import new_context
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import GeError
from ge_mlir.transforms.rewrite.control_edges import has_control_edges, keeping_control_edges
from ge_mlir.transforms.rewrite.passes import GePass, PassGroup, run_members, run_single


@dataclass
class PassRun:
    """One pass on one module. `changed` is set when the pass has run."""

    pass_: ModulePass
    module: ModuleOp
    changed: bool = False


class Instrument:
    """Watches a pipeline."""

    @contextmanager
    def around(self, run: PassRun) -> Iterator[None]:
        """Wrap one pass, which runs, and whose result is verified, at the `yield`."""
        yield

    @contextmanager
    def around_group(self, run: PassRun) -> Iterator[None]:
        """Wrap a pass that is made of others, each of which goes through `around`."""
        yield


def run_pipeline(
    module: ModuleOp,
    passes: Sequence[ModulePass],
    instruments: Sequence[Instrument] = (),
    context: Context | None = None,
) -> bool:
    """Run the passes on a valid module, in place; say whether it may have changed."""
    context = context or new_context()

    is_ordered = has_control_edges(module)

    def run_one(pass_: ModulePass, verifies: bool) -> bool:
        nonlocal is_ordered
        is_aware = getattr(pass_, "edits_control_edges", False)
        run = PassRun(pass_, module)
        with ExitStack() as stack:
            for instrument in instruments:
                stack.enter_context(instrument.around(run))
            with keeping_control_edges(module) if is_ordered and not is_aware else nullcontext():
                run.changed = _run_guarded(pass_, context, module)
            if run.changed and is_aware:
                is_ordered = has_control_edges(module)
            if run.changed and verifies:
                _verify_after(pass_, module)
        return run.changed

    def run_any(pass_: ModulePass, verifies: bool | None = None) -> bool:
        """The outermost group decides whether each member `verifies`."""
        if not isinstance(pass_, PassGroup):
            return run_one(pass_, verifies is not False)
        each = pass_.verifies_members if verifies is None else verifies
        run = PassRun(pass_, module)
        with ExitStack() as stack:
            for instrument in instruments:
                stack.enter_context(instrument.around_group(run))
            run.changed = run_members(pass_, partial(run_any, verifies=each))
            if run.changed and verifies is None and not each:
                _verify_after(pass_, module)
        return run.changed

    with rare_collections():
        return True in [run_any(pass_) for pass_ in passes]


def _run_guarded(pass_: ModulePass, context: Context, module: ModuleOp) -> bool:
    try:
        return run_single(pass_, context, module)
    except GeError:
        raise
    except Exception as error:
        if isinstance(pass_, GePass) and not isinstance(error, DiagnosticException):
            raise  # a fault of ours, whose traceback belongs in a bug report
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise GeError(f"the pass '{pass_.name}' failed: {reason}", location_of(module)) from error


def _verify_after(pass_: ModulePass, module: ModuleOp) -> None:
    try:
        verify(module)
    except GeError as error:
        raise GeError(f"{error.message} (after the pass '{pass_.name}')", error.location) from None
