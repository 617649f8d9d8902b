"""Making random ops into plain arithmetic on a seed, which the program is given at each run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.building import noise
from ge_mlir.building.arrays import sizes
from ge_mlir.building.regions import defined, finished
from ge_mlir.building.values import Extent, Tracer
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.location import NAME
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.runtime.abi import SEED
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.defining import is_ranked, replace_by
from ge_mlir.transforms.rewrite.editing import copied_body
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.patterns import replace

_KEY = Spec(DType.U64, ())


@dataclass(frozen=True)
class DrawFromSeed(GePass):
    """Give the graph a seed as its last input, and compute each random op's numbers from that."""

    name = "draw-from-seed"

    entry: str = ""

    def run(self, module: ModuleOp) -> bool:
        chosen = (
            [signature.entry_function(module, self.entry)]
            if self.entry
            else signature.functions(module)
        )
        drawing = [f for f in chosen if _draws(f) and signature.input_names(f)[-1:] != [SEED]]
        for function in drawing:
            self._seed(function)
        return bool(drawing)

    @staticmethod
    def _seed(function: FuncOp) -> None:
        attrs, block = signature.input_attrs(function), function.body.block
        _draw_in(block, block.insert_arg(type_of_spec(_KEY), len(block.args)))
        default = signature.default_attr(ge.Const(0, DType.U64))
        attrs.append({NAME: StringAttr(SEED), signature.DEFAULT: default})
        function.arg_attrs = signature.packed_attrs(attrs)
        function.update_function_type()


def _draws(op: Operation) -> bool:
    return any(isinstance(each, ge.Random) and is_ranked(each.y) for each in op.walk())


def _before(reader: Operation, define: Callable[..., Tracer], *operands: SSAValue) -> SSAValue:
    block, results = defined([ge.spec_of(x) for x in operands], define)
    ops, (result,) = copied_body(finished(block, [*filter(None, results)]), operands)
    Rewriter.insert_op(ops, InsertPoint.before(reader))
    return result


def _draw_in(block: Block, seed: SSAValue) -> None:
    for number, op in enumerate(list(filter(_draws, block.ops)), 1):
        key = _before(op, partial(noise.mixed, number=number), seed)
        if isinstance(op, ge.Random):
            replace_by(PatternRewriter(op), op, [key, *op.operands], partial(_drawn, op))
        elif isinstance(op, ge.Branching):
            op.operands = [*op.operands, key]
            for inner in (region.block for region in op.regions):
                _draw_in(inner, inner.insert_arg(key.type, len(inner.args)))
        elif isinstance(op, ge.While):
            _carry(op, key)


def _carry(loop: ge.While, key: SSAValue) -> None:
    """Carry a key round the loop, and change it at each turn."""
    for number, block in enumerate((region.block for region in loop.regions), 1):
        own = block.insert_arg(key.type, len(block.args))
        assert block.first_op is not None
        _draw_in(block, _before(block.first_op, partial(noise.mixed, number=number), own))
    end = loop.body.block.last_op
    assert end is not None
    end.operands = [*end.operands, _before(end, partial(noise.mixed, number=3), own)]
    regions = [loop.detach_region(region) for region in list(loop.regions)]
    new = ge.While.typed([*loop.result_types, key.type], [*loop.operands, key], *regions)
    replace(PatternRewriter(loop), loop, new, new.results[:-1])


def _drawn(op: ge.Random, key: Tracer, given: Tracer | None = None) -> Tracer:
    spec, settings = ge.spec_of(op.y), {name: getattr(op, name) for name in op.prototype.attrs}
    shape: list[Extent] = [*settings.get("shape", ())]
    if given is not None:
        shape = given.shape if op.prototype.inputs[0].name == "x" else sizes(given, spec.rank or 0)
    if isinstance(op, ge.RandomStandardNormal) or "mean" in settings:
        y = noise.normal(key, shape, spec.dtype) * settings.get("scale", 1) + settings.get(
            "mean", 0
        )
    else:
        low, high = settings.get("low", 0), settings.get("high", 1)
        y = noise.uniform(key, shape, spec.dtype) * (high - low) + low
    return y.to(spec.dtype)
