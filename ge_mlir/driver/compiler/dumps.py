"""The files that `--dump-dir` gets for the stages after the passes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ge_mlir.analysis.groups import flops, is_sized, members
from ge_mlir.analysis.storage import place_values
from ge_mlir.dialects import ge
from ge_mlir.driver.compilation import GroupResult
from ge_mlir.driver.pictures.dot import to_dot
from ge_mlir.driver.pipeline.dump_files import DumpFiles
from ge_mlir.formats.mlir.printer import DumpWriter, print_mlir, remove_dumped_weights
from ge_mlir.support.errors import counted
from ge_mlir.support.files import PathArg, make_folder
from ge_mlir.tensors.symbolic import variables_in

_TEXTS = ("grouped_graph.dot", "summary.txt", "program.mlir")
_GROUP_TEXTS = (
    *("group.mlir", "lowered_function.mlir", "emulated_function.mlir", "instruction.mlir"),
    *("source_code.ll", "assembly.s", "source_ptx.ptx"),
)


class StageDumps:
    def __init__(self, files: DumpFiles, given: Iterable[PathArg]) -> None:
        """Removes what an earlier compilation wrote here. `given` kernels are never touched."""
        self._files, self._folder = files, files.folder
        self._given = {Path(path).resolve() for path in given}
        self.stages: dict[int, dict[str, str]] = defaultdict(dict)
        groups = list(self._folder.glob("fusion_group_*/"))
        texts = [group / name for group in groups for name in _GROUP_TEXTS]
        texts += [self._folder / name for name in _TEXTS]
        files.clear(path for path in texts if path.resolve() not in self._given)
        remove_dumped_weights(self._folder / "program.weights")
        for group in groups:
            remove_dumped_weights(group / "group.weights")
            with suppress(OSError):
                group.rmdir()

    def fusion(
        self, function: FuncOp, groups: Sequence[ge.FusionGroup], results: Sequence[GroupResult]
    ) -> None:
        self._files.write(self._folder / "grouped_graph.dot", to_dot([function]))
        self._files.write(self._folder / "summary.txt", _summary(groups, results))
        places = place_values(function.body.block)
        checks = [op for op in function.body.block.ops if isinstance(op, ge.RequireSizes)]
        for group, result in zip(groups, results, strict=True):
            folder = self._folder / result.name
            make_folder(folder)
            weights = {
                i: ge.constant_of(places[group.operands[i]].root) for i in group.constants or ()
            }
            place = DumpWriter(folder / "group.weights").place
            text = print_mlir(_alone(group, weights, checks), place_weight=place)
            self.texts(result, {"group.mlir": text})

    def texts(self, result: GroupResult, texts: Mapping[str, str]) -> None:
        self.stages[result.index].update(texts)
        for name, text in texts.items():
            path = self._folder / result.name / name
            if path.resolve() not in self._given:
                self._files.write(path, text)

    def program(self, ops: Iterable[Operation], kernels: Iterable[str]) -> None:
        """Write `program.mlir`. The kernels come as text, which saves parsing them."""
        writer = DumpWriter(self._folder / "program.weights")
        parts = [*(print_mlir(op, place_weight=writer.place) for op in ops), *kernels]
        self._files.write(self._folder / "program.mlir", "\n".join(parts))


def _alone(
    group: ge.FusionGroup, weights: Mapping[int, ge.Const | None], checks: Sequence[ge.RequireSizes]
) -> ModuleOp:
    """A model that is just this group, with its weights, and the checks on its inputs' sizes."""
    block = Block()
    operands: list[SSAValue] = []
    for index, type in enumerate(group.operand_types):
        if (weight := weights.get(index)) is None:
            operands.append(block.insert_arg(type, len(block.args)))
        else:
            spec = ge.spec_of(group.operands[index])
            block.add_op(constant := ge.Const.of_blob(spec, weight.blob, inline=weight.is_inline))
            operands.append(constant.y)
    known = {*variables_in(*(dim for x in block.args if is_sized(x) for dim in ge.dims_of(x)))}
    block.add_ops(op.clone() for op in checks if {*variables_in(op.left, op.right)} <= known)
    copy = group.clone()
    copy.operands = operands
    block.add_ops([copy, ReturnOp(*copy.results)])
    return ModuleOp([FuncOp("main", (block.arg_types, copy.result_types), Region(block))])


def instruction_text(launch: ge.Launch) -> str:
    """A program of this one launch, on the buffers that it has in the whole, without their data."""
    program = launch.get_toplevel_object()
    assert isinstance(program, ge.Program)
    copies: dict[SSAValue, SSAValue] = {}
    buffers = [
        value.owner.clone(copies)
        for value in dict.fromkeys(launch.buffers)
        if isinstance(value.owner, ge.Buffer)
    ]
    alone = program.clone_without_regions()
    alone.body.add_block(Block([*buffers, launch.clone(copies)]))
    return print_mlir(alone, place_weight=lambda _: None)


def _summary(groups: Sequence[ge.FusionGroup], results: Sequence[GroupResult]) -> str:
    kernels = {result.kernel for result in results} - {None}
    by_numpy = sum(result.kernel is None for result in results)
    lines = [
        f"{counted(len(groups), 'fusion group')}, {counted(len(kernels), 'distinct kernel')}, "
        f"{by_numpy} without a kernel",
        "",
        "groups  ops",
        *(
            f"{count:6}  {title}"
            for title, count in Counter(r.title for r in results).most_common()
        ),
        "",
    ]
    for group, result in zip(groups, results, strict=True):
        types = ", ".join(map(str, group.result_types))
        size = f"{counted(len(members(group)), 'op')}, {flops(group)} flops"
        lines.append(
            f"{result.name}: {result.title} -> {types}; {size}; {result.kernel or 'NumPy'}"
        )
    return "\n".join(lines) + "\n"
