"""Statements that hold of a graph, such as "adj_x2 is true". Faults are described by these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import combinations
from typing import Any

import numpy as np
from xdsl.ir import OpResult, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import fields
from ge_mlir.dialects.ge.base import FusionKind
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.graph_view.ports import node_type
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import DType
from ge_mlir.testing.graphs.case import Case, Step

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_LONGEST_SHOWN = 6


class Plainness(IntEnum):
    """Of two statements that fit a fault equally well, the one that comes first here is given."""

    SETTING = 0
    DYNAMIC = 1
    CONSTANT = 2
    WIRING = 3
    TYPE = 4
    SHAPE = 5
    DEFAULT = 6
    EXACT = 7


Traits = dict[str, Plainness]
_Statement = tuple[str, Plainness]


def traits_of(case: Case) -> Traits:
    """The first op of a type goes by the type's name, so a statement holds in larger graphs."""
    seen: Counter[str] = Counter()
    labelled = []
    for step in case.steps:
        type = node_type(step.op)
        place = seen[type]
        seen[type] += 1
        if place < len(_ORDINALS):
            labelled.append((f"the {_ORDINALS[place]} {type}" if place else type, step))
    traits: Traits = {}
    for label, step in labelled:
        traits[f"there is {label.replace('the', 'a', 1) if ' ' in label else f'a {label}'}"] = (
            Plainness.SHAPE
        )
        traits.update(_of_op(label, step, case.outputs) if isinstance(step.op, ge.GeOp) else ())
    ours = [(label, step) for label, step in labelled if isinstance(step.op, ge.GeOp)]
    for (first, a), (second, b) in combinations(ours, 2):
        traits.update(_of_pair(first, a, second, b))
    if not all(ge.spec_of(argument).is_static for argument in case.block.args):
        traits["a size is dynamic"] = Plainness.DYNAMIC
    for dtype in {DType.from_numpy(x.dtype) for _, xs, _ in case.steps[:1] for x in xs[:1]}:
        traits.update(_of_type("the data", dtype))
    return traits


def op_counts(traits: Traits) -> Counter[str]:
    """How many ops of each type the graph has."""
    return Counter(trait.rpartition(" ")[2] for trait in traits if trait.startswith("there is "))


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _of_op(label: str, step: Step, outputs: Sequence[SSAValue]) -> Iterator[_Statement]:
    op, operands, results = step
    rank = next(
        (
            x.ndim
            for port, x in zip(op.operand_ports(), operands, strict=True)
            if not port.structural
        ),
        0,
    )
    for name, field in () if isinstance(op, ge.ForeignNode) else op.prototype.attrs.items():
        if name != "N":
            yield from _of_attribute(f"{label}'s {name}", field, field.read(op), rank)
    for port, given in zip(op.prototype.inputs, op.by_port(op.operands), strict=True):
        if port.arity is fields.Arity.OPTIONAL:
            yield f"{label} has {'no' if given is None else 'a'} {port.name}", Plainness.WIRING
        elif port.arity is fields.Arity.MANY:
            yield f"{label} has {len(given)} inputs", Plainness.DEFAULT
            yield from [(f"{label} has more than 2 inputs", Plainness.WIRING)] * (len(given) > 2)
    rows = list(zip(_port_names(op), op.operand_ports(), op.operands, operands, strict=True))
    for name, port, value, array in rows:
        what, is_constant = f"{label}'s {name}", isinstance(value.owner, ge.Const)
        yield (
            f"{what} is {'' if is_constant else 'not '}a constant",
            Plainness.DEFAULT if is_constant == port.structural else Plainness.WIRING,
        )
        if isinstance(value, OpResult) and value.index:
            yield f"{what} is not the first output of its producer", Plainness.WIRING
        if port.structural:
            yield from _of_integers(what, array.ravel().tolist(), rank)
            continue
        yield from _of_constant(what, array) if is_constant else ()
        yield from _of_shape(what, value, array)
        if op.kind is FusionKind.BROADCAST and array.shape != results[0].shape:
            yield f"{what} is broadcast", Plainness.TYPE
            yield from [(f"{what} has fewer axes than the result", Plainness.SHAPE)] * (
                array.ndim < results[0].ndim
            )
    for (first, _, a, x), (second, port, b, y) in combinations(rows, 2):
        if a is b:
            yield f"{label}'s {first} and {second} are one tensor", Plainness.WIRING
        elif x.ndim != y.ndim and not port.structural:
            yield f"{label}'s {first} and {second} differ in rank", Plainness.SHAPE
        are_bounds = first.endswith("min") and second.endswith("max")
        if are_bounds and x.size and y.size and x.max() > y.min():
            yield f"{label}'s {first} is above its {second}", Plainness.SETTING
    for y in op.results:
        what = f"{label}'s result" if not y.index else f"{label}'s output {y.index}"
        if y.index and y.uses:
            yield f"{what} is read", Plainness.WIRING
        if len({use.operation for use in y.uses}) > 1:
            yield f"{what} has another reader", Plainness.WIRING
        yield from [(f"{what} is an output", Plainness.DEFAULT)] * (y in outputs)


def _port_names(op: Any) -> list[str]:
    ports = list(op.operand_ports())
    return [
        f"{port.name}{index - ports.index(port)}" if port.arity is fields.Arity.MANY else port.name
        for index, port in enumerate(ports)
    ]


def _of_attribute(
    what: str, field: fields.Attr[Any], value: Any, rank: int
) -> Iterator[_Statement]:
    is_default = value == field.default
    if field.kind in (fields.DTYPE, fields.TYPE):
        yield from _of_type(what, DType.of_ge_code(value), Plainness.SETTING)
    elif field.kind is fields.BOOL or field.choices:
        yield f"{what} is {_shown(value)}", Plainness.DEFAULT if is_default else Plainness.SETTING
    elif value is not None:
        if not is_default and field.default not in (fields.REQUIRED, None):
            yield f"{what} is not {_shown(field.default)}", Plainness.SETTING
        if field.kind in (fields.INT, fields.INTS) and (
            "ax" in what or "dim" in what or "perm" in what
        ):
            yield from _of_integers(what, value if field.kind is fields.INTS else [value], rank)
        elif field.kind is not fields.STRING and np.size(value):
            statements = _of_constant(what, np.asarray(value))
            yield from (each for each in statements if not is_default or each[1] is Plainness.EXACT)


def _of_integers(what: str, numbers: Sequence[int], rank: int) -> Iterator[_Statement]:
    axes = [*range(rank)]
    if len(numbers) <= _LONGEST_SHOWN:
        yield f"{what} is {_shown(numbers[0] if len(numbers) == 1 else numbers)}", Plainness.EXACT
    statements = {
        "is empty": not numbers,
        "holds a negative number": min(numbers, default=0) < 0,
        "is not the last axis": len(numbers) == 1 and numbers[0] not in (-1, rank - 1),
    }
    if what.endswith("perm"):
        statements["is not the identity"] = [*numbers] != axes
        statements["is not a swap of the last two axes"] = [*numbers] != [*axes[:-2], *axes[:-3:-1]]
        statements["is not its own inverse"] = np.argsort(numbers).tolist() != [*numbers]
    elif len(numbers) > 1:
        statements |= {"has several entries": True, "holds a 0": 0 in numbers}
    yield from (
        (f"{what} {text}", Plainness.CONSTANT) for text, holds in statements.items() if holds
    )


def _of_constant(what: str, array: Array) -> Iterator[_Statement]:
    numbers = array.astype(np.float64).ravel()
    if numbers.size and (numbers == numbers[0]).all():
        yield f"{what} is {numbers[0]:.5g}", Plainness.EXACT
    statements = {
        "has unequal elements": (numbers != numbers[:1]).any(),
        "holds a negative number": (numbers < 0).any(),
        "holds a 0": (numbers == 0).any(),
        "holds a number above 1": (numbers > 1).any(),
    }
    yield from (
        (f"{what} {text}", Plainness.CONSTANT) for text, holds in statements.items() if holds
    )


def _of_type(
    what: str, dtype: DType, plainness: Plainness = Plainness.TYPE
) -> Iterator[_Statement]:
    if dtype is not DType.F32:
        yield f"{what} is not float32", plainness
        yield from [(f"{what} is of an integer type", plainness)] * dtype.is_integer
    yield f"{what} is {dtype.numpy_name}", Plainness.DEFAULT


def _of_shape(what: str, value: SSAValue, array: Array) -> Iterator[_Statement]:
    statements = {
        "has a dynamic size": is_modelled(value.type) and not ge.spec_of(value).is_static,
        "has a size of 1": 1 in array.shape,
        "has several elements": array.size > 1,
        "is not square": array.ndim > 1 and array.shape[-1] != array.shape[-2],
        "is a scalar": not array.ndim,
        "has fewer than 2 axes": array.ndim < 2,
        "has more than 1 axis": array.ndim > 1,
        "has more than 2 axes": array.ndim > 2,
        "does not have 4 axes": array.ndim != 4,
    }
    yield from ((f"{what} {text}", Plainness.SHAPE) for text, holds in statements.items() if holds)


def _of_pair(first: str, a: Step, second: str, b: Step) -> Iterator[_Statement]:
    if any(x in b.op.operands and not isinstance(x.owner, ge.Const) for x in a.op.operands):
        yield f"{first} and {second} read one tensor", Plainness.DEFAULT
    settings = [
        {name: field.read(op) for name, field in op.prototype.attrs.items() if name != "N"}
        | {
            port.name: x.ravel().tolist()
            for port, x in zip(op.operand_ports(), xs, strict=True)
            if port.structural
        }
        for op, xs, _ in (a, b)
    ]
    for name in settings[0].keys() & settings[1].keys():
        if settings[0][name] != settings[1][name]:
            yield f"{first} and {second} differ in {name}", Plainness.CONSTANT
