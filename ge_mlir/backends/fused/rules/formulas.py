"""Kernel rules for element-wise ops."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from ge_mlir.backends.emit import circular, mathlib
from ge_mlir.backends.emit.indexing import Indices
from ge_mlir.backends.emit.mathlib import at_least, at_most, maximum, minimum, sigmoid
from ge_mlir.backends.emit.values import Val, fold, select
from ge_mlir.backends.fused.elements import FORMULAS, GENERAL, Elements
from ge_mlir.dialects import ge
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.tensors.dtypes import DType


def _unit(x: Val) -> Val:
    return at_most(at_least(x, 0), 1)


def _shift(x: Val, count: Val, shift: Callable[[Val, Val], Val]) -> Val:
    """Shift as NumPy does: a count beyond the width moves every bit out."""
    bits = 8 * x.dtype.size
    is_within = (count >= 0) & (count < bits)
    beyond = shift(shift(x, x.like(bits - 1)), x.like(1))
    return select(is_within, shift(x, select(is_within, count, 0)), beyond)


def _upstream(name: str) -> Callable[[Val], Val]:
    return lambda x: x.apply(f"math.{name}")


_SAME_IN_MATH = [ge.Sqrt, ge.Floor, ge.Ceil, ge.Tan, ge.Asin, ge.Acos, ge.Atan]
_SAME_IN_MATH += [ge.Sinh, ge.Cosh, ge.Asinh, ge.Acosh, ge.Atanh]

_PLAIN: dict[type, Callable[..., Val]] = {
    ge.Add: operator.add,
    ge.Sub: operator.sub,
    ge.Mul: operator.mul,
    ge.FusedMulAdd: Val.fma,
    ge.Maximum: maximum,
    ge.Minimum: minimum,
    ge.ClipByValue: lambda x, low, high: minimum(high, maximum(low, x)),
    ge.AccumulateNV2: lambda *xs: reduce(operator.add, xs),
    ge.MeanN: lambda *xs: reduce(operator.add, xs) / len(xs),
    ge.Neg: operator.neg,
    ge.Abs: abs,
    ge.Sign: lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    ge.Square: lambda x: x * x,
    ge.Reciprocal: lambda x: 1 / x,
    ge.Rsqrt: lambda x: 1 / x.apply("math.sqrt"),
    ge.Round: _upstream("roundeven"),
    ge.Erf: mathlib.erf,
    ge.Expm1: mathlib.expm1,
    ge.Log1p: mathlib.log1p,
    ge.Tanh: mathlib.tanh,
    ge.Sin: circular.sin,
    ge.Cos: circular.cos,
    **{op: _upstream(op.__name__.lower()) for op in _SAME_IN_MATH},
    ge.Relu: lambda x: at_least(x, 0),
    ge.Relu6: lambda x: at_most(at_least(x, 0), 6),
    ge.Sigmoid: sigmoid,
    ge.HardSwish: lambda x: x * _unit(x.fma(1 / 6, 0.5)),
    ge.Softplus: mathlib.softplus,
    ge.Softsign: lambda x: x / (abs(x) + 1),
    ge.Mish: lambda x: x * mathlib.tanh(mathlib.softplus(x)),
    ge.FastGelu: lambda x: x * sigmoid(x * 1.702),
    ge.Equal: Val.eq,
    ge.NotEqual: Val.ne,
    ge.Greater: operator.gt,
    ge.GreaterEqual: operator.ge,
    ge.Less: operator.lt,
    ge.LessEqual: operator.le,
    **dict.fromkeys((ge.LogicalAnd, ge.BitwiseAnd), operator.and_),
    **dict.fromkeys((ge.LogicalOr, ge.BitwiseOr), operator.or_),
    **dict.fromkeys((ge.LogicalXor, ge.BitwiseXor), operator.xor),
    **dict.fromkeys((ge.LogicalNot, ge.Invert), operator.invert),
    ge.LeftShift: lambda x, count: _shift(x, count, operator.lshift),
    ge.RightShift: lambda x, count: _shift(x, count, operator.rshift),
    ge.IsNan: Val.is_nan,
    ge.SelectV2: select,
    ge.MaskedFill: lambda x, mask, value: select(mask, value, x),
    ge.Cast: lambda x: x,  # every formula's result is converted to the op's type
}


def _real(x: Val) -> Val:
    return x if x.dtype.is_float else x.to(DType.F64)


_WITH_ATTRIBUTES: dict[type, Callable[..., Val]] = {
    ge.Adds: lambda op, x: _real(x) + op.value,
    ge.Muls: lambda op, x: _real(x) * op.value,
    ge.Exp: lambda op, x: mathlib.exp(
        x if op.is_plain else x.fma(op.scale, op.shift) * op.log_of_base
    ),
    ge.Log: lambda op, x: (
        mathlib.log(x) if op.is_plain else mathlib.log(x.fma(op.scale, op.shift)) / op.log_of_base
    ),
    ge.LeakyRelu: lambda op, x: select(x < 0, x * op.negative_slope, x),
    ge.ThresholdedRelu: lambda op, x: select(x > op.alpha, x, 0),
    ge.Elu: lambda op, x: select(x > 0, x, mathlib.expm1(x * op.input_scale) * op.alpha) * op.scale,
    ge.Celu: lambda op, x: select(x < 0, mathlib.expm1(x / op.alpha2) * op.alpha1, x * op.alpha3),
    ge.Swish: lambda op, x: x * sigmoid(x * op.scale),
    ge.HardSigmoid: lambda op, x: _unit(x.fma(op.alpha, op.beta)),
    ge.GeluLike: lambda op, x: mathlib.gelu_by_tanh(x) if op.uses_tanh else mathlib.gelu(x),
    ge.FillLike: lambda op, x: x.like(op.fill),
    ge.IsInf: lambda op, x: (
        x.eq(math.inf) & op.detect_positive | x.eq(-math.inf) & op.detect_negative
    ),
}

for _op, _formula in _PLAIN.items():
    FORMULAS.add(_op)(lambda _, *xs, formula=_formula: formula(*xs))
for _op, _formula in _WITH_ATTRIBUTES.items():
    FORMULAS.add(_op)(_formula)


@FORMULAS.add(ge.PRelu, when=lambda op: op.is_aligned)
def _prelu(op: ge.PRelu, x: Val, weight: Val) -> Val:
    return select(x < 0, x * weight, x)


@GENERAL.add(ge.Div, ge.FloorDiv, ge.Mod, ge.FloorMod)
def _divide(elements: Elements, op: Any, indices: Indices) -> Val:
    x, y = (elements.read_broadcast(operand, indices) for operand in op.operands)
    if x.dtype.is_float:
        if isinstance(op, ge.Div | ge.FloorDiv):
            return x / y if isinstance(op, ge.Div) else (x / y).apply("math.floor")
        quotient, rest = x, x.apply("arith.remf", y)
    else:
        elements.fail_if(y.eq(0), KernelFault.DIVISION_BY_ZERO)
        # The processor would trap on a divisor of 0, and on the lowest integer over -1.
        negates = (y < 0) & y.eq(-1)
        quotient = select(negates, -x, x / select(y.eq(0) | negates, 1, y))
        rest = x - quotient * y
    if isinstance(op, ge.Div | ge.Mod):
        return quotient if isinstance(op, ge.Div) else rest
    is_off = rest.ne(0) & ((rest < 0) ^ (y < 0))
    if isinstance(op, ge.FloorDiv):
        return select(is_off, quotient - 1, quotient)
    rest = select(is_off, rest + y, rest)
    return rest.apply("math.copysign", y) if x.dtype.is_float else rest  # for the sake of a zero


@GENERAL.add(ge.Pow)
def _power(elements: Elements, op: ge.Pow, indices: Indices) -> Val:
    x, y = (elements.read_broadcast(operand, indices) for operand in op.operands)
    if x.dtype.is_float or y.dtype.is_float:
        common = DType.F32 if x.dtype is y.dtype is DType.F32 else DType.F64
        return x.to(common).apply("math.powf", y.to(common))
    elements.fail_if(x.eq(0) & (y < 0), KernelFault.DIVISION_BY_ZERO)

    def square_and_multiply(_: object, state: list[Val]) -> list[Val]:
        total, base, bits = state
        return [select((bits & 1).ne(0), total * base, total), base * base, bits >> 1]

    start = [value.splat(max(x.lanes, y.lanes)) for value in (x.like(1), x, abs(y))]
    total, *_ = fold(elements.builder, 8 * y.dtype.size, start, square_and_multiply)
    return select((y < 0) & abs(x).ne(1), 0, total)
