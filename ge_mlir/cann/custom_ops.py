"""Declaring ops of one's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter, signature
from typing import Any, get_type_hints

from ge_mlir.cann.errors import definition_place, user_code
from ge_mlir.cann.es.op_functions import op_function
from ge_mlir.dialects.ge import GeOp, fields
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.graph_view.custom import CUSTOM_OPS, declare
from ge_mlir.graph_view.ports import op_classes
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import Spec

_KINDS: dict[object, fields.AttrKind[Any]] = {
    bool: fields.BOOL,
    int: fields.INT,
    float: fields.FLOAT,
    str: fields.STRING,
    list[int]: fields.INTS,
    list[float]: fields.FLOATS,
    list[str]: fields.STRINGS,
}


def custom_op(
    definition: Any = None,
    /,
    *,
    outputs: Sequence[str] = ("y",),
    infer: Callable[..., Spec | Sequence[Spec]] | None = None,
) -> Any:
    """Declare an op by its NumPy function, or by a `GeOp` class; give its `ge.es` function.

    The function's name is the op's type. Its positional parameters are the inputs, optional where
    they default to None, and its keyword-only ones the attributes. `infer` is called in the same
    way with a `Spec` for each input; by default every output is like the first input.
    """
    if definition is None:
        return partial(custom_op, outputs=outputs, infer=infer)
    is_class = isinstance(definition, type) and issubclass(definition, GeOp)
    cls = definition if is_class else _op_class(definition, outputs, infer)
    name = cls.name.removeprefix("ge.")
    if cls.name == name or not name.isidentifier() or not name[0].isupper():
        raise ValueError(f"expected an op named like 'ge.AddCustom', found '{cls.name}'")
    if name in op_classes() and name not in CUSTOM_OPS:
        raise ValueError(f"the op '{name}' is already part of the dialect")
    declare(cls)
    return op_function(cls)


def _op_class(
    function: Callable[..., Any], outputs: Sequence[str], rule: Callable[..., Any] | None
) -> type[GeOp]:
    name = function.__name__
    if isinstance(outputs, str) or not outputs:
        raise TypeError(f"expected 'outputs' to be a list of names, found {outputs!r}")
    parameters = signature(function).parameters.values()
    hints = get_type_hints(function)
    # The underscore keeps a port called `name` or `kind` clear of the class's own members.
    members: dict[str, Any] = {f"{p.name}_": _field(p, hints.get(p.name)) for p in parameters}
    for output in outputs:
        if f"{output}_" in members:
            raise ValueError(f"{name} has two ports or attributes called '{output}'")
        members[f"{output}_"] = fields.result()

    def call(op: GeOp, what: str, hook: Callable[..., Any], ports: Sequence[Any]) -> list[Any]:
        inputs = [item for port in ports for item in (port if isinstance(port, tuple) else [port])]
        attributes = {key: field.read(op) for key, field in op.prototype.attrs.items()}
        try:
            with user_code(f"failed: its {what}", definition_place(hook)):
                given = hook(*inputs, **attributes)
        except GeError as error:  # the error's own place will be that of the node
            where = error.location
            raise GeError(f"{error.message} ({where.file}:{where.line})") from error
        values = list(given) if isinstance(given, list | tuple) else [given]
        expected = f"its {what} to give {counted(len(outputs), 'value')}"
        require(len(values) == len(outputs), expected, len(values))
        return values

    def like_first(first: Spec, *_: Any, **__: Any) -> list[Spec]:
        return [first.with_shape(first.shape)] * len(outputs)

    def infer(op: GeOp, *ports: Any) -> list[Spec]:
        specs = call(op, "shape rule", rule or like_first, ports)
        for spec in specs:
            require(isinstance(spec, Spec), "its shape rule to give a Spec", repr(spec))
        # A rule that returns an input's spec does not mean that the elements are the same too.
        return [spec.with_shape(spec.shape) for spec in specs]

    def run(op: GeOp, operands: Sequence[Array]) -> list[Array]:
        arrays = GeOp.run(op, operands)
        specs = op.infer_results([Spec.of_array(array) for array in operands])
        for array, spec in zip(arrays, specs, strict=True):
            if not spec.agrees_with(found := Spec.of_array(array)):
                raise error_at(op, f"computed {found}, but its shape rule says {spec}")
        return arrays

    def evaluate(op: GeOp, *ports: Any) -> list[Array]:
        return [np.asarray(value) for value in call(op, "NumPy function", function, ports)]

    methods = {"infer": infer, "evaluate": evaluate, "run": run, "__doc__": function.__doc__}
    return type(name, (GeOp,), {"name": f"ge.{name}", **members, **methods})


def _field(parameter: Parameter, hint: object) -> fields.Field[Any]:
    default = parameter.default
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return fields.variadic_operand()
    if parameter.kind is not Parameter.KEYWORD_ONLY:
        if parameter.kind is Parameter.VAR_KEYWORD or default not in (None, Parameter.empty):
            raise TypeError(f"expected the attribute '{parameter.name}' to come after a bare *")
        return fields.optional_operand() if default is None else fields.operand()
    if hint is None and isinstance(default, list | tuple) and default:
        hint = list.__class_getitem__(type(default[0]))
    kind = _KINDS.get(hint or type(default))
    if kind is None:
        raise TypeError(
            f"expected the attribute '{parameter.name}' to have a default or an annotation that "
            "is a bool, an int, a float, a str, or a list of one of the last three"
        )
    return fields.attr(kind, fields.REQUIRED if default is Parameter.empty else default)
