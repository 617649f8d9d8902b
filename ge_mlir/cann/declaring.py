"""Giving an op a meaning: a NumPy function, or a decomposition into other ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import Parameter, signature
from typing import Any

from xdsl.ir import Block

from ge_mlir.cann.errors import definition_place, user_code
from ge_mlir.cann.es import GraphBuilder, TensorHolder
from ge_mlir.cann.es.op_functions import op_function
from ge_mlir.cann.op_fields import fields_of_function, fields_of_proto
from ge_mlir.dialects.ge import GeOp, spec_of
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.regions import run_block
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.graph_view.custom import CUSTOM_OPS, declare
from ge_mlir.graph_view.enums import DATA_TYPES, DTYPES
from ge_mlir.graph_view.inference import Retyping
from ge_mlir.graph_view.ports import op_classes
from ge_mlir.graph_view.protos.library import SHAPE_RULES, find_op_proto
from ge_mlir.graph_view.protos.proto import OpProto
from ge_mlir.graph_view.unmodelled import result_data_types
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

Hook = Callable[..., Any]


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

    An op that has a prototype keeps that one's ports and attributes.
    """
    if definition is None:
        return partial(custom_op, outputs=outputs, infer=infer)
    if isinstance(definition, type) and issubclass(definition, GeOp):
        return _declared(definition)
    proto = find_op_proto(definition.__name__)
    return _declared(_op_class(definition, outputs, proto, _by_numpy(definition, infer, proto)))


def decomposition(definition: Any = None, /, *, outputs: Sequence[str] = ("y",)) -> Any:
    """Declare an op like `custom_op`, by a function that builds it from others with `ge.es`.

    Its shapes and values follow from those ops, and it compiles to their kernels.
    """
    if definition is None:
        return partial(decomposition, outputs=outputs)
    proto = find_op_proto(definition.__name__)
    return _declared(_op_class(definition, outputs, proto, _by_other_ops(definition, proto)))


def _declared(cls: type[GeOp]) -> Any:
    name = cls.name.removeprefix("ge.")
    if cls.name == name or not name.isidentifier() or not name[0].isupper():
        raise ValueError(f"expected an op named like 'ge.AddCustom', found '{cls.name}'")
    if name in op_classes() and name not in CUSTOM_OPS:
        raise ValueError(f"the op '{name}' is already part of the dialect")
    declare(cls)
    return op_function(cls)


def _op_class(
    function: Hook, outputs: Sequence[str], proto: OpProto | None, methods: Mapping[str, Any]
) -> type[GeOp]:
    name = function.__name__
    members = fields_of_function(function, outputs) if proto is None else fields_of_proto(proto)
    return type(
        name, (GeOp,), {"name": f"ge.{name}", "__doc__": function.__doc__, **members, **methods}
    )


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def call_hook(
    what: str, hook: Hook, inputs: Sequence[Any], attributes: Mapping[str, Any]
) -> list[Any]:
    """Call a user's function, and return what it gives as a list."""
    try:
        with user_code(f"failed: its {what}", definition_place(hook)):
            return listed(hook(*inputs, **attributes))
    except GeError as error:  # the error's own place will be that of the node
        where = error.location
        raise GeError(f"{error.message} ({where.file}:{where.line})") from error


def _call(
    op: GeOp, what: str, hook: Hook, ports: Sequence[Any], proto: OpProto | None
) -> list[Any]:
    """Call one of the op's hooks, with an argument per input port and the op's attributes."""
    attributes = {key: field.read(op) for key, field in op.prototype.attrs.items()}
    parameters = signature(hook).parameters
    kinds = {parameter.kind for parameter in parameters.values()}
    inputs = [list(port) if isinstance(port, tuple) else port for port in ports]
    if proto is None or Parameter.VAR_POSITIONAL in kinds:
        inputs = [item for port in ports for item in (port if isinstance(port, tuple) else [port])]
    if proto is not None:  # a prototype has more than most uses need, so a hook may leave some out
        ports_taken = [p for p in parameters.values() if p.kind is not Parameter.KEYWORD_ONLY]
        room = sum(parameter.name not in attributes for parameter in ports_taken)
        while len(inputs) > room and (inputs[-1] is None or _is_empty_list(inputs[-1])):
            inputs.pop()
        for name in [] if Parameter.VAR_KEYWORD in kinds else attributes.keys() - parameters.keys():
            if name in op.properties and name != "N":
                raise GeError(f"has the attribute '{name}', which its {what} does not take")
            del attributes[name]
    values = [item for each in call_hook(what, hook, inputs, attributes) for item in _tensors(each)]
    wanted = len(op.results) if op.results else op.prototype.required_outputs
    require(len(values) == wanted, f"its {what} to give {counted(wanted, 'value')}", len(values))
    return values


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list) and not value


def _tensors(given: Any) -> list[Any]:
    """What a hook gave for one port, which is a list for a dynamic one."""
    is_port = isinstance(given, list) and all(
        hasattr(x, "dtype") or isinstance(x, TensorHolder) for x in given
    )
    return given if is_port else [given]


def _data_types(op: GeOp, proto: OpProto, ports: Sequence[Any]) -> list[DType | None]:
    """Check the inputs against the prototype, and return what it says of the results' types."""
    pairs = zip(proto.inputs, ports, strict=True)
    inputs = [(port, DATA_TYPES[spec.dtype]) for port, given in pairs for spec in _specs(given)]
    *first, last = proto.outputs
    outputs = [*first, *[last] * max(len(op.results) - len(first), 1)]
    return [DTYPES.get(each) for each in result_data_types(op, proto, inputs, outputs)]


def _specs(given: Any) -> list[Spec]:
    return [given] if isinstance(given, Spec) else list(given or ())


def _by_numpy(function: Hook, rule: Hook | None, proto: OpProto | None) -> dict[str, Any]:
    tried: dict[str, list[Spec]] = {}

    def evaluate(op: GeOp, *ports: Any) -> list[Array]:
        return [np.asarray(value) for value in _call(op, "NumPy function", function, ports, proto)]

    def by_trial(op: GeOp, ports: Sequence[Any], dtypes: Sequence[DType | None]) -> list[Spec]:
        """A header gives no shapes, so the function is tried on inputs of the static ones."""
        specs = [spec for port in ports for spec in _specs(port)]
        require(specs, "a shape rule for an op without inputs", "none")
        if not all(spec.is_static for spec in specs):
            return [Spec(dtype or specs[0].dtype, None) for dtype in dtypes]
        if (key := repr([ports, [spec.values for spec in specs], op.properties])) not in tried:
            with np.errstate(all="ignore"):
                arrays = evaluate(op, *op.by_port(list(map(_stand_in, specs))))
            tried[key] = [
                Spec(dtype or _own_dtype(array, specs[0].dtype), array.shape)
                for array, dtype in zip(arrays, dtypes, strict=True)
            ]
        return tried[key]

    def infer(op: GeOp, *ports: Any) -> list[Spec]:
        dtypes = _data_types(op, proto, ports) if proto else []
        if rule is not None:
            specs = _call(op, "shape rule", rule, ports, proto)
        elif proto is None:
            specs = [next(spec for port in ports for spec in _specs(port))] * len(
                op.prototype.outputs
            )
        elif proto.type in SHAPE_RULES:
            given = [list(port) if isinstance(port, tuple) else port for port in ports]
            attributes = {key: field.read(op) for key, field in op.prototype.attrs.items()}
            specs = list(SHAPE_RULES[proto.type](*given, **attributes))
        else:
            specs = by_trial(op, ports, dtypes)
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

    return {"infer": infer, "evaluate": evaluate, "run": run}


def _stand_in(spec: Spec) -> Array:
    """An array of this spec. Zeros are valid as indices, and ones as divisors."""
    if spec.ints is not None:
        return np.array(spec.ints, spec.dtype.numpy).reshape(spec.static_shape)
    dtype = np.float32 if spec.dtype.is_float and spec.dtype.size == 2 else spec.dtype.numpy
    return np.full(spec.static_shape, spec.dtype.is_float, dtype)


def _own_dtype(array: Array, first: DType) -> DType:
    """NumPy widens floats at will, so a result of floats takes the type of the first input."""
    own = DType.from_numpy(array.dtype)
    return first if own.is_float and first.is_float else own


def _by_other_ops(function: Hook, proto: OpProto | None) -> dict[str, Any]:
    def typed(op: GeOp, specs: Sequence[Spec]) -> tuple[Block, list[Spec]]:
        builder = GraphBuilder(function.__name__)
        inputs = [builder.create_input(index) for index in range(len(specs))]
        results = _call(op, "decomposition", function, op.by_port(inputs), proto)
        for result in results:
            is_own = isinstance(result, TensorHolder) and result.get_owner_builder() is builder
            require(is_own, "its decomposition to give tensors made from its inputs", repr(result))
        net = builder.build_and_reset(results)._net
        for argument, spec in zip(net.block.args, specs, strict=True):
            set_type(argument, type_of_spec(spec))
        typing = Retyping(None, dict(zip(net.block.args, specs, strict=True)))
        try:
            typing.propagate(net.block.ops)
            return net.block, [typing[value] for value in net.output.operands]
        except GeError as error:
            raise GeError(f"has a decomposition that is not valid: {error.message}") from None

    def infer(op: GeOp, *ports: Any) -> list[Spec]:
        if proto is not None:
            _data_types(op, proto, ports)
        return typed(op, [spec for port in ports for spec in _specs(port)])[1]

    def run(op: GeOp, operands: Sequence[Array]) -> list[Array]:
        return run_block(typed(op, list(map(Spec.of_array, operands)))[0], operands)

    def evaluate(op: GeOp, *ports: Any) -> list[Array]:
        return run(op, [array for port in ports for array in listed(port)])

    def definition(op: GeOp) -> Block:
        return typed(op, list(map(spec_of, op.operands)))[0]

    return {"infer": infer, "evaluate": evaluate, "run": run, "definition": definition}
