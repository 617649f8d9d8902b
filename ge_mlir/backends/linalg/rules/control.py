"""Branches, loops, and the ops that define and check sizes."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import cf, scf
from xdsl.ir import Block, Region, SSAValue

from ge_mlir.backends.emit.builder import INDEX
from ge_mlir.backends.emit.indexing import delinearize
from ge_mlir.backends.emit.values import Val, index_value
from ge_mlir.backends.linalg.converter import CONVERSIONS, Converter, refusal
from ge_mlir.backends.linalg.tensors import Tensor, TensorBuilder, tensor_type
from ge_mlir.dialects import ge
from ge_mlir.tensors.conditions import Condition
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import substitute, variable, variables_in

_LARGEST_SIZE = 2**24
"""The lowest limit that a shape rule sets: a Resize computes its sizes in float32."""


def _single(c: TensorBuilder, x: Tensor) -> Val:
    return c.read(x, [0] * len(x.shape))


def _fitted(c: Converter, xs: Sequence[Tensor], models: Sequence[SSAValue]) -> list[SSAValue]:
    return [c.ssa(c.cast(x, ge.dims_of(model))) for x, model in zip(xs, models, strict=True)]


def _results(op: ge.GeOp, values: Sequence[SSAValue]) -> list[Tensor]:
    pairs = zip(op.results, values, strict=True)
    return [Tensor(ge.spec_of(old).dtype, ge.dims_of(old), new) for old, new in pairs]


@CONVERSIONS.add(ge.Branching)
def _branches(c: Converter, op: ge.Branching) -> list[Tensor]:
    selector, given = _single(c, c[op.operands[0]]), [c[x] for x in op.operands[1:]]
    types = [tensor_type(ge.spec_of(y).dtype, ge.dims_of(y)) for y in op.results]
    regions = []
    for region in op.regions:
        values = _fitted(c, given, region.block.args)
        inner = Converter(region.block, c)
        inner.block.add_op(scf.YieldOp(*_fitted(inner, inner.run(), op.results)))
        for argument, value in zip(list(inner.block.args), values, strict=True):
            argument.replace_all_uses_with(value)
            inner.block.erase_arg(argument)
        regions.append(Region(inner.block))
    if len(regions) == 1:
        regions.append(regions[0].clone())
    *others, last = regions
    tests = [
        selector.to(DType.BOOL) if isinstance(op, ge.If) else selector.eq(n)
        for n in range(len(others))
    ]
    for test, region in zip(tests[::-1], others[::-1], strict=True):
        choice = scf.IfOp(test.ssa, types, region, last)
        last = Region(Block([choice, scf.YieldOp(*choice.results)]))
    last.block.erase_op(last.block.last_op)  # type: ignore[arg-type]
    return _results(op, c.builder.add(last.block.detach_op(choice)).results)


@CONVERSIONS.add(ge.While)
def _while(c: Converter, op: ge.While) -> list[Tensor]:
    first = _fitted(c, [c[x] for x in op.operands], op.cond.block.args)
    test, body = Converter(op.cond.block, c), Converter(op.body.block, c)
    goes_on = _single(test, *test.run()).to(DType.BOOL)
    passed = _fitted(test, [test[x] for x in op.cond.block.args], op.body.block.args)
    test.block.add_op(scf.ConditionOp(goes_on.ssa, *passed))
    body.block.add_op(scf.YieldOp(*_fitted(body, body.run(), op.cond.block.args)))
    new = scf.WhileOp(first, body.block.arg_types, Region(test.block), Region(body.block))
    pairs = zip(op.body.block.args, c.builder.add(new).results, strict=True)
    return [Tensor(ge.spec_of(old).dtype, ge.dims_of(old), value) for old, value in pairs]


@CONVERSIONS.add(ge.LetSize)
def _let(c: Converter, op: ge.LetSize) -> list[Tensor]:
    c.formulas[op.variable] = substitute(op.value, c.formulas.get)
    c.define(op.variable, c.builder.index(op.value))
    return []


@CONVERSIONS.add(ge.ReadSizes)
def _read(c: Converter, op: ge.ReadSizes) -> list[Tensor]:
    x = c[op.x]
    for number, name in enumerate(op.variables):
        if name and op.of == "shape":
            c.define(name, c.size(x, number))
        elif name:
            element = c.read(x, delinearize(number, x.shape))
            c.define(name, c.builder.pure("arith.index_cast", [element.ssa], INDEX))
    return []


@CONVERSIONS.add(ge.RequireSizes)
def _require(c: Converter, op: ge.RequireSizes) -> list[Tensor]:
    """Invalid inputs are undefined upstream. For valid ones, the code must be right or say so."""
    text = f"{op.left} to {op.relation} {op.right}"
    if c.asserts:
        a, b = (index_value(c.builder, size) for size in (op.left, op.right))
        holds = {"equal": a.eq(b), "differ from": a.ne(b), "be at least": a >= b}
        holds["broadcast to"] = a.eq(b) | a.eq(1)
        holds["broadcast with"] = holds["broadcast to"] | b.eq(1)
        c.builder.add(cf.AssertOp(holds[op.relation].ssa, f"{op.needed_by} needs {text}"))
    elif op.assumed and not _follows(c, op.condition):
        sizes = (substitute(size, c.formulas.get) for size in (op.left, op.right))
        if set(variables_in(*sizes)) <= set(c.inputs):
            reason = f"its code would need {text}; give --input-shape, or the option asserts"
        else:
            reason = (
                "its code is wrong for some sizes that the data may give; give the option asserts"
            )
        error = refusal(op, reason)
        error.message = error.message.replace(
            f"'{op.name}' op", op.needed_by.partition(" op")[0] + " op"
        )
        raise error
    return []


def _follows(c: Converter, condition: Condition) -> bool:
    """Whether it holds if no input has an empty axis, and no size is above the limits."""
    left, right = (substitute(x, c.formulas.get) for x in (condition.left, condition.right))
    is_limit = isinstance(left, int) and left >= _LARGEST_SIZE
    is_limit |= isinstance(right, int) and right <= -_LARGEST_SIZE
    from_zero = {name: variable(name) + 1 for name in c.inputs}.get
    left, right = substitute(left, from_zero), substitute(right, from_zero)
    is_proved = condition._replace(left=left, right=right).is_proved
    return is_proved or (is_limit and condition.relation == "be at least")
