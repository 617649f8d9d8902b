"""The compiler's stages as passes, so that `ge-opt` and lit can look at each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.analysis.groups import groups_in, is_sized, kind_of
from ge_mlir.analysis.sizes import is_bound_function
from ge_mlir.analysis.storage import is_control_flow, is_piece
from ge_mlir.backends.emit.interface import KernelInterface, is_kernel
from ge_mlir.backends.targets import find_backend
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import functions, input_names, output_names
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.driver.compiler.instructions import ProgramBuilder, check_interface
from ge_mlir.driver.jobs.tasks import kernel_symbol, task_text
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.transforms.fusion.grouping import OUTSIDE_GROUPS, group_function
from ge_mlir.transforms.fusion.partition import Policy
from ge_mlir.transforms.rewrite.editing import forget_discarded_readers
from ge_mlir.transforms.rewrite.passes import GePass


def graphs(module: ModuleOp) -> list[FuncOp]:
    """The functions that are neither kernels nor steps of a program."""
    launched = {op.kernel.string_value() for op in module.walk() if isinstance(op, ge.Launch)}
    found = [f for f in functions(module) if not is_kernel(f) and f.sym_name.data not in launched]
    for function in found:
        if len(function.body.blocks) != 1:
            raise error_at(
                function, f"expected a body of 1 block, found {len(function.body.blocks)}"
            )
    return found


def port_errors(function: FuncOp) -> Iterator[GeError]:
    """An error for each input or output that no program can have, whatever its shape."""
    for kind, names, types in (
        ("input", input_names(function), function.function_type.inputs),
        ("output", output_names(function), function.function_type.outputs),
    ):
        for name, type in zip(names, types, strict=True):
            if not is_modelled(type):
                yield error_at(
                    function,
                    f"expected the {kind} '{name}' to be a tensor of booleans, integers or floats, "
                    f"found {type}",
                )


def require_sized_inputs(function: FuncOp) -> None:
    for error in port_errors(function):
        raise error
    for name, argument in zip(input_names(function), function.args, strict=True):
        if not is_sized(argument):
            raise error_at(
                function,
                f"expected the input '{name}' to have a static shape, found {argument.type}; give "
                "one with --input-shape, or run --bind-sizes first",
            )


@dataclass(frozen=True)
class FuseGroups(GePass):
    """Gather ops into fusion groups, and place the inputs of each concat inside its result."""

    name = "fuse-groups"

    target: str = "cpu"

    def run(self, module: ModuleOp) -> bool:
        backend = find_backend(self.target)
        for function in graphs(module):
            if not backend.takes_sizes and is_bound_function(function):
                raise error_at(
                    function, f"has bound sizes, which the target '{self.target}' cannot take"
                )
            require_sized_inputs(function)
            # They would keep dead ops alive here but not in a dump, which would number differently.
            forget_discarded_readers(function.body.block)
            group_function(function, backend.has_kernel, getattr(self, "policy", None))
        return True


@dataclass(frozen=True)
class FuseByPolicy(FuseGroups):
    """The same with a user's policy, which is a function and so no option of a command."""

    policy: Policy | None = None


@dataclass(frozen=True)
class LowerGroups(GePass):
    """Add a kernel in upstream dialects for each distinct fusion group that can have one."""

    name = "lower-groups"

    target: str = "cpu"

    def run(self, module: ModuleOp) -> bool:
        backend = find_backend(self.target)
        known = {function.sym_name.data for function in functions(module)}
        for function in graphs(module):
            kernels = []
            for group in groups_in(function.body.block):
                if group.kernel is None and backend.can_lower(group):
                    group.kernel = symbol = kernel_symbol(group, task_text(group))
                    if symbol not in known:
                        known.add(symbol)
                        kernels.append(backend.lower(group, symbol))
            Rewriter.insert_op(kernels, InsertPoint.after(function))
            reporting.count("kernels", len(kernels))
        return True


@dataclass(frozen=True)
class BuildInstructions(GePass):
    """Replace each fused function by a ge.program of buffers and launches."""

    name = "build-instructions"

    def run(self, module: ModuleOp) -> bool:
        kernels = {
            f.sym_name.data: KernelInterface.of(f) for f in functions(module) if is_kernel(f)
        }
        for function in graphs(module):
            require_sized_inputs(function)
            _require_fused(function.body.block)
            # The strides must be the planner's own. All that is left to group is copies.
            group_function(function, lambda op: isinstance(op, ge.TensorMove))
            interfaces = {
                group: _interface(group, kernels)
                for group in groups_in(function.body.block)
                if group.kernel
            }
            built = ProgramBuilder(function, interfaces)
            Rewriter.replace_op(function, [built.program, *built.functions], [])
        return True


def _interface(group: ge.FusionGroup, kernels: dict[str, KernelInterface]) -> KernelInterface:
    try:
        if group.kernel not in kernels:
            raise GeError(f"expected a kernel @{group.kernel}, found none")
        check_interface(group, kernels[group.kernel])
    except GeError as error:
        raise error_at(group, error.message) from None
    return kernels[group.kernel]


def _require_fused(block: Block) -> None:
    op: Operation
    for op in list(block.ops)[:-1]:
        if is_control_flow(op):
            for region in op.regions:
                _require_fused(region.block)
        elif (
            not isinstance(op, OUTSIDE_GROUPS | ge.ConcatLike)
            and kind_of(op) is not ge.FusionKind.VIEW
            and not is_piece(op)
        ):
            raise error_at(op, "is in no fusion group; run --fuse-groups first")
