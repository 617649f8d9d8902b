"""Writing each pattern as a model of its own, beside a pass that matches it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from math import prod
from pathlib import Path
from typing import TypeGuard

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from ge_mlir.analysis.calls import callees
from ge_mlir.analysis.interpreter import evaluate
from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import NAME, hint_name
from ge_mlir.dialects.ge.opaque import OPSET
from ge_mlir.dialects.ge.signature import entry_function, input_names, input_specs
from ge_mlir.dialects.ge.types import is_modelled, type_of_spec
from ge_mlir.driver.batch.model_lists import attempt
from ge_mlir.formats.mlir.printer import save_mlir
from ge_mlir.mining.corpus import ReadOptions
from ge_mlir.mining.miner import MinedPattern, Occurrence
from ge_mlir.mining.outline import Segment
from ge_mlir.mining.segments import compute_ops
from ge_mlir.mining.skeletons import is_edited, skeleton_pass
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import file_errors, make_folder, remove_files, write_text
from ge_mlir.support.lazy import np
from ge_mlir.support.post_order import post_order
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.samples import sample_inputs
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.optimize.cleanup import DeadCodeElimination
from ge_mlir.transforms.optimize.infer_shapes import set_input_shapes
from ge_mlir.transforms.rewrite.editing import clone_module, takes_any_type

_OUR_FILES = re.compile(r"pattern_\d+\.(mlir|mlir\.weights|py)")
_MADE_UP_SIZE = 64
_MAX_RANK = 8


def emit_subgraphs(
    patterns: Sequence[MinedPattern],
    files: Mapping[int, Path],
    options: ReadOptions,
    folder: Path,
    inputs: Iterable[Path],
) -> Iterator[GeError]:
    """Write each pattern as it first occurs in `files`, which are by model; give the faults.

    None of `inputs` is replaced.
    """
    wanted: dict[int, dict[int, Occurrence]] = {}
    for rank, pattern in enumerate(patterns, 1):
        if place := next((each for each in pattern.occurrences if each.model in files), None):
            wanted.setdefault(place.model, {})[rank] = place
    _clear(folder, inputs)
    for model, places in sorted(wanted.items()):
        file = files[model]
        if error := attempt(str(file), partial(_emit_from, file, places, options, folder)):
            yield error


def _clear(folder: Path, inputs: Iterable[Path]) -> None:
    """Remove an earlier run's files. Edited passes are renamed, and an input is an error."""
    ours = {os.path.realpath(p) for p in folder.glob("pattern_*") if _OUR_FILES.fullmatch(p.name)}
    for file in inputs:
        if os.path.realpath(file) in ours:
            message = "--emit-subgraphs would replace this model, or its weights"
            raise GeError(message, Location.of_file(file))
    make_folder(folder)
    for path in sorted(folder.glob("pattern_*.py")):
        with file_errors(path, "keep the edited pass"):
            if _OUR_FILES.fullmatch(path.name) and is_edited(path.read_bytes()):
                names = (path.with_name(f"{path.name}.edited{n or ''}") for n in count())
                kept = path.rename(next(name for name in names if not name.exists()))
                reporting.warn(f"this pass was edited, and is now '{kept}'", Location.of_file(path))
    remove_files(folder, _OUR_FILES)


def _emit_from(
    file: Path, places: Mapping[int, Occurrence], options: ReadOptions, folder: Path
) -> None:
    module = _with_fixed_shapes(options.load(file))
    ops = compute_ops(entry_function(module))
    computed = set(ops)
    segments = {rank: Segment(ops[start:end]) for rank, (_, start, end) in places.items()}
    reads = (value for segment in segments.values() for value in segment.reads())
    specs = _exact_specs(module, [value for value in reads if value.owner in computed])
    for rank, segment in segments.items():
        # An op that nothing reads would otherwise be no part of the pattern.
        unread = [op.results[0] for op in segment.ops if op.results and _is_unread(op)]
        outputs = [*segment.outputs, *unread]
        function = _standalone(segment, outputs, computed, specs)
        attributes = {name: value for name, value in module.attributes.items() if name == OPSET}
        alone = ModuleOp([function, *(each.clone() for each in _called(segment))], attributes)
        save_mlir(alone, folder / f"pattern_{rank}.mlir")
        write_text(folder / f"pattern_{rank}.py", skeleton_pass(rank, segment, outputs, computed))


def _with_fixed_shapes(module: ModuleOp) -> ModuleOp:
    """A copy with made-up static input shapes, so that the sizes of its pieces agree."""
    function = entry_function(module)
    shapes = {}
    for name, argument in zip(input_names(function), function.args, strict=True):
        if is_modelled(argument.type) and (shape := ge.spec_of(argument).shape):
            shapes[name] = [
                size if isinstance(size, int) else _MADE_UP_SIZE if axis else 1
                for axis, size in enumerate(shape)
            ]
    try:
        set_input_shapes(fixed := clone_module(module), shapes)
    except GeError:
        return module
    return fixed


def _exact_specs(module: ModuleOp, values: Sequence[SSAValue]) -> dict[SSAValue, Spec]:
    """The shapes of these tensors, and the elements of those that hold sizes.

    What the shape rules leave open is seen in a run of the model, if it can be run.
    """
    inferred = Specs()
    specs = {value: inferred[value] for value in values if is_modelled(value.type)}
    open_ = [v for v, s in specs.items() if not s.is_static or (_is_sizes(s) and s.ints is None)]
    if open_:
        copies: dict[SSAValue, SSAValue] = {}
        function = entry_function(probe := module.clone(copies))
        terminator = function.get_return_op()
        assert terminator is not None
        terminator.operands = [copies[value] for value in open_]
        function.res_attrs = None
        function.update_function_type()
        DeadCodeElimination().run(probe)
        with suppress(GeError):
            arrays = evaluate(probe, sample_inputs(input_specs(function)), random=True)
            specs.update(zip(open_, map(Spec.of_array, arrays), strict=True))
    return specs


def _is_sizes(spec: Spec) -> bool:
    """Whether the tensor looks like a shape, or a part of one."""
    is_short = (
        spec.is_static and len(spec.static_shape) < 2 and prod(spec.static_shape) <= _MAX_RANK
    )
    return is_short and spec.dtype in (DType.I32, DType.I64)


def _called(segment: Segment) -> list[FuncOp]:
    found = list(dict.fromkeys(callee for op in segment.ops for callee in callees(op)))
    for function in found:
        found += [callee for callee in callees(function) if callee not in found]
    return found


def _is_unread(op: Operation) -> bool:
    return not any(result.first_use for result in op.results)


def _standalone(
    segment: Segment,
    outputs: Sequence[SSAValue],
    computed: set[Operation],
    specs: Mapping[SSAValue, Spec],
) -> FuncOp:
    """Build a function of the segment and its weights. Known sizes become constants."""
    body = Block()
    copies: dict[SSAValue, SSAValue] = {}
    held = {value for op in segment.ops if not takes_any_type(op) for value in op.operands}

    def is_weight(value: SSAValue) -> TypeGuard[OpResult]:
        return isinstance(value, OpResult) and value.op not in computed

    for value in post_order(segment.reads(), lambda x: x.op.operands[::-1] if is_weight(x) else ()):
        if value in copies:
            continue
        if is_weight(value):
            body.add_op(value.op.clone(copies))
        elif value not in specs or value in held:
            copies[value] = body.insert_arg(value.type, len(body.args))
        elif _is_sizes(spec := specs[value]) and spec.ints is not None:
            body.add_op(constant := ge.Const(np.reshape(spec.ints, spec.static_shape), spec.dtype))
            copies[value] = constant.y
        else:
            copies[value] = body.insert_arg(type_of_spec(spec), len(body.args))
    body.add_ops(op.clone(copies) for op in segment.ops)
    body.add_op(ReturnOp(*(copies[value] for value in outputs)))
    _shorten_names(body)
    return FuncOp("main", (body.arg_types, [value.type for value in outputs]), Region(body))


def _shorten_names(body: Block) -> None:
    """Replace the exporter's long names, which describe one occurrence, by short ones."""
    for argument in body.args:
        argument.name_hint = f"x{argument.index}"
    for op in body.walk():
        op.attributes.pop(NAME, None)
        for result in op.results:
            hint_name(result, op.name.rpartition(".")[2].lower())
