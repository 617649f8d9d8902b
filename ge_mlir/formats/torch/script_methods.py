"""TorchScript's methods as functions: finding each one's inputs, and importing it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from xdsl.dialects.func import FuncOp

from ge_mlir.building.values import Number
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.function import FunctionBuilder
from ge_mlir.formats.torch.script import Interpreter, Module
from ge_mlir.formats.torch.script_graph import Method, Parameter
from ge_mlir.formats.torch.weights import WeightTable, tensor_spec
from ge_mlir.support.errors import GeError, counted
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.inputs import InputShapes, check_input_names, dtype_given
from ge_mlir.tensors.shapes import Spec, shape_of_sizes, unknown_shape

_NUMBERS = {"int": DType.I64, "float": DType.F64, "bool": DType.BOOL}


@dataclass(frozen=True)
class _NumberInput:
    dtype: DType


Arguments = dict[str, Any]
"""By parameter: a `Spec`, a `_NumberInput`, a constant, or a list, tuple or dict of those."""


def from_examples(method: Method, examples: Any) -> Arguments:
    """A method's arguments from examples: one tensor, a sequence in order, or a dict by name."""
    names = [parameter.name for parameter in method.parameters]
    if not isinstance(examples, Mapping):
        values = examples if isinstance(examples, list | tuple) else [examples]
        if len(values) > len(names):
            expected = f"at most {counted(len(names), 'example input')} ({', '.join(names)})"
            raise GeError(f"expected {expected} for '{method.name}', found {len(values)}")
        examples = dict(zip(names, values, strict=False))
    check_input_names(examples, names)
    arguments = {}
    for parameter in method.parameters:
        if parameter.name in examples:
            arguments[parameter.name] = _described(examples[parameter.name], parameter)
        elif parameter.default is ...:
            raise GeError(f"expected an example of the input '{parameter.name}' of '{method.name}'")
        else:
            arguments[parameter.name] = parameter.default
    return arguments


def _described(example: Any, parameter: Parameter, *, is_inner: bool = False) -> Any:
    type = parameter.type.removesuffix("?")
    if isinstance(example, torch.Tensor | np.ndarray) and (is_inner or type == "Tensor"):
        if isinstance(example, np.ndarray):
            return Spec(DType.from_numpy(example.dtype), example.shape)
        return tensor_spec(example)
    if type in _NUMBERS and isinstance(example, Number):
        return _NumberInput(_NUMBERS[type])
    is_absent = example is None and (is_inner or type != parameter.type)
    if not is_absent and not is_inner and (type == "Tensor" or type in _NUMBERS):
        found = example.__class__.__name__
        raise GeError(f"expected the example of '{parameter.name}' to be a {type}, found {found}")
    if isinstance(example, dict):
        return {key: _described(x, parameter, is_inner=True) for key, x in example.items()}
    if isinstance(example, list | tuple):
        items = [_described(x, parameter, is_inner=True) for x in example]
        return items if type.endswith("[]") else tuple(items)
    return example


def from_shapes(method: Method, shapes: InputShapes, indices: Sequence[str] = ()) -> Arguments:
    """A method's arguments from `shapes`, or else from its trace. `indices` hold integers."""
    check_input_names(shapes, [parameter.name for parameter in method.parameters])
    arguments: Arguments = {}
    for parameter in method.parameters:
        name, type, spec = parameter.name, parameter.type.removesuffix("?"), parameter.spec
        if type == "Tensor" and name in shapes:
            guess = DType.I64 if name in indices else DType.F32
            dtype = dtype_given(shapes[name]) or (spec.dtype if spec else guess)
            arguments[name] = Spec(dtype, shape_of_sizes(shapes[name]))
        elif spec is not None:
            arguments[name] = spec
        elif parameter.default is not ...:
            arguments[name] = parameter.default
        elif type in _NUMBERS:
            arguments[name] = _NumberInput(_NUMBERS[type])
        elif type == "Tensor":
            raise GeError(
                f"'{method.name}' has no shape for its input '{name}'; give one, as in "
                f"--input-shape {name}=1x3x224x224, or {name}=1x128xi64 for other than float32"
            )
        else:
            raise GeError(
                f"the input '{name}' of '{method.name}' is a {parameter.type}, which a shape "
                "cannot describe; give an example to ge_mlir.from_torch"
            )
    return arguments


def like(method: Method, other: Arguments) -> Arguments:
    """Guess a method's arguments: tensors of another method's ranks and types, of any size."""
    specs = [spec for spec in other.values() if isinstance(spec, Spec)]
    tensors = [p for p in method.parameters if p.type == "Tensor" and p.spec is None]
    guessed = {}
    for position, parameter in enumerate(tensors if specs else ()):
        spec = other.get(parameter.name)
        spec = spec if isinstance(spec, Spec) else specs[min(position, len(specs) - 1)]
        guessed[parameter.name] = spec.with_shape(unknown_shape(spec.rank or 0))
    parameters = [replace(p, spec=guessed.get(p.name, p.spec)) for p in method.parameters]
    return from_shapes(replace(method, parameters=parameters), {})


def import_method(method: Method, arguments: Arguments, weights: WeightTable) -> FuncOp:
    """Import a method. Its loops are unrolled only if that is the one way to static shapes."""
    first = _Attempt(method, arguments, weights, unrolls=False)
    chosen = first
    if first.could_unroll and not first.is_static:
        second = _Attempt(method, arguments, weights, unrolls=True)
        chosen = second if second.is_static or isinstance(first.outcome, GeError) else first
    if isinstance(chosen.outcome, GeError):
        raise chosen.outcome
    chosen.function.report_warnings()
    return chosen.outcome


class _Attempt:
    def __init__(
        self, method: Method, arguments: Arguments, weights: WeightTable, *, unrolls: bool
    ) -> None:
        self.function = function = FunctionBuilder(method.name, weights)
        interpreter = Interpreter(function, unrolls=unrolls, is_stored=method.is_stored)
        values = [self._value(interpreter, name, given) for name, given in arguments.items()]
        owner = [Module(method.owner, "")] if method.has_self else []
        self.outcome: FuncOp | GeError
        try:
            with function.importing():
                self.outcome = function.finish(interpreter.results(method.graph, [*owner, *values]))
        except GeError as error:
            self.outcome = error
        except (TypeError, ValueError, LookupError, AttributeError):
            if method.is_well_typed:
                raise
            message = "a node of the graph has operands or results that its kind cannot have"
            self.outcome = GeError(message, function.builder.place)
        self.could_unroll = interpreter.could_unroll

    def _value(self, interpreter: Interpreter, name: str, given: Any) -> Any:
        if isinstance(given, Spec):
            return self.function.input(name, given)
        if isinstance(given, _NumberInput):
            return self.function.number_input(name, Spec(given.dtype, ()))
        if isinstance(given, dict):
            return {key: self._value(interpreter, f"{name}.{key}", x) for key, x in given.items()}
        if isinstance(given, list | tuple):
            return type(given)(
                self._value(interpreter, f"{name}.{i}", x) for i, x in enumerate(given)
            )
        return interpreter.imported(given, "")

    @property
    def is_static(self) -> bool:
        if isinstance(self.outcome, GeError):
            return False
        return all(ge.spec_of(y).is_static for op in self.outcome.walk() for y in op.results)
