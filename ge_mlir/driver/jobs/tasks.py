"""Compiling one distinct group. Tasks and outcomes are plain data, so any executor will do."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from hashlib import sha256

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from ge_mlir.analysis.groups import group_title
from ge_mlir.analysis.verifier import verify
from ge_mlir.backends.backend import Backend
from ge_mlir.backends.emit.interface import KernelInterface, is_kernel
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.location import NAME
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.signature import functions
from ge_mlir.dialects.upstream import completed
from ge_mlir.driver.compilation import CompilationStage, CompilationStatus
from ge_mlir.formats.mlir.parser import parse_mlir
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.runtime.host import llvm
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import GeError, Location
from ge_mlir.tensors.symbolic import variable


@dataclass(frozen=True)
class Task:
    symbol: str
    text: str
    """A function that holds the group, without names or weights; or a kernel, if it is lowered."""
    target: Backend
    stage: CompilationStage = CompilationStage.CODEGEN
    keeps_text: bool = False
    file: str = "<group>"


@dataclass
class Outcome:
    status: CompilationStatus
    stage: CompilationStage
    message: str = ""
    location: Location | None = None
    interface: KernelInterface | None = None
    object_code: bytes | None = None
    texts: dict[str, str] = field(default_factory=dict)
    """By the name of the dump file."""


def task_text(group: ge.FusionGroup) -> str:
    """The group as text without names or weights, which is equal for groups that share a kernel."""
    block = Block(arg_types=group.body.block.arg_types)
    copy = group.clone(clone_name_hints=False)
    copy.operands, copy.kernel = block.args, None
    if group.sizes is not None:
        copy.sizes = {name: variable(name) for name in group.sizes}
        for result, inner in zip(copy.results, yielded(copy.body), strict=True):
            set_type(result, inner.type)
    for op in copy.walk():
        op.attributes.pop(NAME, None)
    results: list[SSAValue] = [*copy.results]
    block.add_ops([copy, ReturnOp(*results)])
    return print_mlir(FuncOp("group", (block.arg_types, copy.result_types), Region(block)))


def kernel_symbol(group: ge.FusionGroup, text: str) -> str:
    words = re.findall(r"[a-z0-9]+", group_title(group).lower())[:4] or ["copy"]
    return "_".join([*words, sha256(text.encode()).hexdigest()[:12]])


def warm_up() -> None:
    """Load what the first task would, while a worker has nothing else to do."""
    llvm()
    for dialect in ("arith", "math", "memref", "scf", "vector"):
        completed(dialect)


def run_task(task: Task) -> Outcome:
    outcome = Outcome(CompilationStatus.LOWERING_FAILED, CompilationStage.LOWERING)
    listings: dict[str, str | FuncOp] = {}
    with rare_collections():
        try:
            kernel = _lowered(task)
            outcome.interface = KernelInterface.of(kernel)
            listings["lowered_function.mlir"] = kernel
            if task.stage.includes(CompilationStage.CODEGEN):
                outcome.status = CompilationStatus.CODEGEN_FAILED
                outcome.stage = CompilationStage.CODEGEN
                outcome.object_code = task.target.generate(
                    kernel, listings if task.keeps_text else None
                )
            outcome.status = CompilationStatus.SUCCESS
        except GeError as error:
            outcome.message = error.message
            outcome.location = None if error.location.file in ("", Task.file) else error.location
        except Exception as error:  # a fault of ours must not take the other groups with it
            outcome.message = f"internal error: {error!r}"
        if task.keeps_text:
            for name, listing in listings.items():
                outcome.texts[name] = listing if isinstance(listing, str) else print_mlir(listing)
    return outcome


def _lowered(task: Task) -> FuncOp:
    module = parse_mlir(task.text, task.file)
    found = functions(module)
    if task.file == Task.file and isinstance(group := found[0].body.block.first_op, ge.FusionGroup):
        return task.target.lower(group, task.symbol)
    verify(module)
    kernels = list(filter(is_kernel, found))
    if len(kernels) != 1:
        raise GeError(
            f"expected one function with 'ge.work_items', found {len(kernels)}", Location(task.file)
        )
    kernels[0].sym_name = type(kernels[0].sym_name)(task.symbol)
    return kernels[0]
