"""The inputs and outputs of a graph: their real names, and the names of their dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from ge_mlir.dialects.ge.constant import TENSOR, Const
from ge_mlir.dialects.ge.dense import is_dense
from ge_mlir.dialects.ge.fields import INT, STRING, STRINGS
from ge_mlir.dialects.ge.location import NAME, error_at, location_of
from ge_mlir.dialects.ge.types import spec_of_type
from ge_mlir.support.errors import GeError, suggestion
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import named_size

DIMS = "ge.dims"
"""On an input or output: a name per dimension, or "". Equal names mean equal sizes."""

DEFAULT = "ge.default"
"""On an input that the caller may leave out: a dense literal, or `[#ge.weight<...>, type]`."""

STATE = "ge.state"
"""On an output: the name of the input whose next value it is, in a session."""

EMPTY_KEEPS = "ge.empty_keeps"
"""On an output that is state: if it has no elements, the state stays as it was."""

LEADING_AXIS = "ge.leading_axis"
"""On state that is updated in place: the axis of the model's tensor that the type has first."""


def functions(module: ModuleOp) -> list[FuncOp]:
    """The functions that have a body, those of nested modules included."""
    found: list[FuncOp] = []
    for op in module.ops:
        if isinstance(op, ModuleOp):
            found += functions(op)
        elif isinstance(op, FuncOp) and not op.is_declaration:
            found.append(op)
    return found


def is_public(function: FuncOp) -> bool:
    return not function.sym_visibility or function.sym_visibility.data == "public"


def entry_function(module: ModuleOp, entry: str | None = None) -> FuncOp:
    """The function called `entry`; by default `main`, `forward`, or else the only public one."""
    by_name = {function.sym_name.data: function for function in functions(module)}
    public = list(filter(is_public, by_name.values()))
    function = by_name.get(entry or "main")
    if function is None and entry is None:
        is_clear = len(public or by_name) == 1
        function = (public or [*by_name.values()])[0] if is_clear else by_name.get("forward")
    if function is None:
        found = ", ".join(f"@{name}" for name in by_name) or "none"
        hint = suggestion(entry, by_name) if entry else ""
        raise GeError(
            f"expected a function @{entry or 'main'}, found {found}{hint}", location_of(module)
        )
    if len(function.body.blocks) != 1 or function.get_return_op() is None:
        raise error_at(function, "expected one block that ends in func.return")
    return function


def returned(function: FuncOp) -> Sequence[SSAValue]:
    terminator = function.get_return_op()
    return () if terminator is None else terminator.operands


def input_attrs(function: FuncOp) -> list[dict[str, Attribute]]:
    return _unpacked(function.arg_attrs, len(function.function_type.inputs))


def output_attrs(function: FuncOp) -> list[dict[str, Attribute]]:
    return _unpacked(function.res_attrs, len(function.function_type.outputs))


def packed_attrs(attrs: Sequence[Mapping[str, Attribute]]) -> ArrayAttr[DictionaryAttr] | None:
    """The value for a function's `arg_attrs` or `res_attrs`."""
    return ArrayAttr(map(DictionaryAttr, attrs)) if any(attrs) else None


def input_names(function: FuncOp) -> list[str]:
    """The name of each input: its `ge.name`, or else its SSA name."""
    defaults = [arg.name_hint or f"arg{arg.index}" for arg in function.args]
    return _names(input_attrs(function), defaults)


def output_names(function: FuncOp) -> list[str]:
    """The name of each output: its `ge.name`, or else `output0`, `output1` and so on."""
    attrs = output_attrs(function)
    return _names(attrs, [f"output{index}" for index in range(len(attrs))])


def dim_names(attrs: Mapping[str, Attribute]) -> tuple[str, ...]:
    return (STRINGS.decode(attrs[DIMS]) if DIMS in attrs else None) or ()


def leading_axis(attrs: Mapping[str, Attribute]) -> int | None:
    return INT.decode(attrs[LEADING_AXIS]) if LEADING_AXIS in attrs else None


def state_pairs(function: FuncOp) -> dict[int, int]:
    """For each input that is state, the output that is its next value."""
    names, pairs = input_names(function), {}
    for output, attrs in enumerate(output_attrs(function)):
        if STATE in attrs:
            if (name := STRING.decode(attrs[STATE])) not in names:
                raise error_at(
                    function, f"expected '{STATE}' to name an input, found {attrs[STATE]}"
                )
            pairs[names.index(name)] = output
    return pairs


def declared_spec(type: Attribute, attrs: Mapping[str, Attribute]) -> Spec:
    """The spec of an input or output, in which dimensions of one name are one symbol."""
    spec, names = spec_of_type(type), dim_names(attrs)
    if spec.shape and (axis := leading_axis(attrs)):
        spec = spec.with_shape((*spec.shape[1 : axis + 1], spec.shape[0], *spec.shape[axis + 1 :]))
    if spec.shape is None or len(names) != spec.rank:
        return spec
    return spec.with_shape(
        named_size(name) if name and not isinstance(dim, int) else dim
        for dim, name in zip(spec.shape, names, strict=True)
    )


def input_specs(function: FuncOp) -> list[Spec]:
    return list(map(declared_spec, function.function_type.inputs, input_attrs(function)))


def default_attr(constant: Const) -> Attribute:
    return constant.value if constant.is_inline else ArrayAttr([constant.value, constant.y.type])


def default_constant(attrs: Mapping[str, Attribute]) -> Const | None:
    """The default of an input, as an op that is in no block."""
    stored = attrs.get(DEFAULT)
    if stored is None:
        return None
    if is_dense(stored):
        return Const.typed([stored.type], value=stored)
    if not isinstance(stored, ArrayAttr) or len(stored.data) != 2:
        raise GeError(f"expected '{DEFAULT}' to be {TENSOR.description} and a type, found {stored}")
    constant = Const.typed([stored.data[1]], value=stored.data[0])
    constant.check()
    return constant


def input_defaults(function: FuncOp) -> dict[str, Array]:
    """The values of the inputs that a caller may leave out, by name."""
    constants = zip(
        input_names(function), map(default_constant, input_attrs(function)), strict=True
    )
    return {name: constant.array() for name, constant in constants if constant is not None}


def _unpacked(stored: ArrayAttr[DictionaryAttr] | None, count: int) -> list[dict[str, Attribute]]:
    given = [dict(entry.data) for entry in stored or ()][:count]
    return given + [{} for _ in range(count - len(given))]


def _names(attrs: Sequence[Mapping[str, Attribute]], defaults: Sequence[str]) -> list[str]:
    given = [STRING.decode(entry[NAME]) if NAME in entry else None for entry in attrs]
    taken = set(given)
    names = []
    for name, default in zip(given, defaults, strict=True):
        while name is None and default in taken:
            default += "_"
        names.append(name or default)
        taken.add(names[-1])
    return names
