"""What an exported program assumes of its inputs' sizes, as checks.

torch keeps each guard as a Python expression, such as `L['x'].size()[0] % 4 == 0`. It is read
here, and never executed.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._sympy.printers import PythonPrinter
from xdsl.ir import OpResult

from ge_mlir.building.builder import OpBuilder
from ge_mlir.building.values import Tracer, equal, folded, where
from ge_mlir.formats.torch.checks import check, check_range
from ge_mlir.formats.torch.fx import ON_SIZES, plain_name
from ge_mlir.support.errors import GeError

_SYNONYMS = {
    "Mult": "mul",
    "Div": "truediv",
    "USub": "neg",
    "LtE": "le",
    "GtE": "ge",
    "NotEq": "ne",
}
"""The syntax nodes that are not named as their operators are."""
_OF_MEMORY = re.compile(r"\.(stride|storage_offset)\(")


def _operator(node: ast.AST) -> Callable[..., Any]:
    name = type(node).__name__
    return ON_SIZES[_SYNONYMS.get(name) or name.removeprefix("Bit").lower()]


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    """Evaluate a guard's syntax tree. Raises a `KeyError` for what it does not know."""

    def of(inner: ast.expr) -> Any:
        return folded(_value(inner, names))

    match node:
        case ast.Constant(value=int() | float()):
            return node.value
        case ast.UnaryOp():
            return _operator(node.op)(of(node.operand))
        case ast.BinOp():
            return _operator(node.op)(of(node.left), of(node.right))
        case ast.BoolOp():
            return reduce(_operator(node.op), map(of, node.values))
        case ast.Compare():
            terms = list(map(of, [node.left, *node.comparators]))
            steps = zip(node.ops, terms, terms[1:], strict=False)
            return reduce(operator.and_, (_operator(op)(a, b) for op, a, b in steps))
        case ast.IfExp():
            test, then, otherwise = map(of, (node.test, node.body, node.orelse))
            if isinstance(test, Tracer):
                return where(test, then, otherwise)
            return then if test else otherwise
        case ast.Call(keywords=[]):
            return ON_SIZES[plain_name(ast.unparse(node.func))](*map(of, node.args))
    return names[ast.unparse(node)]


def _evaluated(text: str, names: dict[str, Any]) -> Any:
    try:
        return _value(ast.parse(text, mode="eval").body, names)
    except (KeyError, SyntaxError, TypeError):
        raise GeError(
            f"the program holds only if {text}, which the graph cannot check; export it with "
            "static shapes"
        ) from None


def _guard_names(program: Any) -> Iterator[list[str]]:
    """For each input, the ways that guards name it, which depend on the exporter's mode."""
    structure, signature = program.call_spec.in_spec, program.module_call_graph[0].signature
    parameters = (signature and signature.forward_arg_names) or ()
    nest = pytree.tree_unflatten(range(structure.num_leaves), structure)
    for (_, root, *path), index in pytree.tree_leaves_with_path(nest):
        if isinstance(root, pytree.MappingKey):
            roots = [f"[{root.key!r}]", f"['kwargs'][{root.key!r}]"]
        else:
            roots = [f"['args'][{root.idx}]"]
            for name in parameters[root.idx : root.idx + 1]:
                # The elements of `*rest` are the parameters rest_0, rest_1 and so on.
                roots += [f"[{name!r}]", re.sub(r"^(.*)_(\d+)$", r"['\1'][\2]", name)]
        inner = pytree.keystr(tuple(path))
        yield [f"L['flat_args'][{index}]", *(f"L{each}{inner}" for each in roots)]


def check_guards(builder: OpBuilder, program: Any, inputs: Sequence[tuple[Any, Any]]) -> None:
    """Add a check for each guard. `inputs` pairs each user input's placeholder with its value."""
    _check_sizes(builder, program, inputs)
    # An array has no layout to guard.
    if not (guards := [text for text in program._guards_code if not _OF_MEMORY.search(text)]):
        return
    names: dict[str, Any] = {"inf": math.inf, "math.inf": math.inf}
    for aliases, (node, value) in zip(_guard_names(program), inputs, strict=True):
        if isinstance(node.meta.get("val"), torch.Tensor):
            for axis, size in enumerate(value.shape):
                names |= {f"{name}.size()[{axis}]": size for name in aliases}
        else:
            names |= dict.fromkeys(aliases, value)
    for text in guards:
        shown = re.sub(r"L\['(\w+)'\]", r"\1", text)
        check(builder, _evaluated(text, names), f"the program was exported for {shown}")


def _check_sizes(builder: OpBuilder, program: Any, inputs: Sequence[tuple[Any, Any]]) -> None:
    """Check each symbolic size: its range, and that it agrees with the others, as `2 * n` must."""
    sizes = []
    for node, value in inputs:
        example = node.meta.get("val")
        if isinstance(example, torch.SymInt):
            sizes.append((example.node.expr, value, f"the input '{node.name}'"))
        for axis, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ()):
            if isinstance(size, torch.SymInt):
                found = value.size(axis)
                if isinstance(found, Tracer) and isinstance(found.ssa, OpResult):
                    # Sizes of one name are taken to be equal, which would fold their check away.
                    builder.set_specs(found.ssa.op, [found.spec.with_shape(())])
                sizes.append((size.node.expr, found, f"axis {axis} of '{node.name}'"))
    symbols: dict[str, Any] = {}
    for expression, value, _ in sorted(sizes, key=lambda size: not size[0].is_Symbol):
        offset, term = expression.as_coeff_Add()
        factor, symbol = term.as_coeff_Mul()
        if symbol.is_Symbol and str(symbol) not in symbols:
            is_plain = expression.is_Symbol
            symbols[str(symbol)] = value if is_plain else (value - int(offset)) // int(factor)
    for expression, value, what in sizes:
        expected = _evaluated(PythonPrinter().doprint(expression), symbols)
        if expected is not value:
            check(builder, equal(value, expected), f"expected {what} to be {expression}")
        if (bounds := program.range_constraints.get(expression)) is not None:
            # torch records every size as at least 2, and its programs take 0 and 1 all the same.
            least = int(bounds.lower) if bounds.lower > 2 else None
            most = int(bounds.upper) if bounds.upper < 2**62 else None
            check_range(builder, value, least, most, what)
