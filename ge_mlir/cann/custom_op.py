"""`ge.custom_op`: registering an op's shape rule, and the class that would launch its kernel.

The module can also be called, as `ge_mlir.cann.custom_op`, to declare an op by a NumPy function.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from ge_mlir.cann import declaring, runtime
from ge_mlir.cann.errors import GraphError, expect
from ge_mlir.cann.graph.tensor import tensor_of
from ge_mlir.cann.graph.tensor_desc import describe_type, type_for
from ge_mlir.cann.rule_signatures import prototype_of
from ge_mlir.dialects.ge.types import spec_of_type, type_of_spec
from ge_mlir.graph_view.protos.library import REGISTERED, SHAPE_RULES
from ge_mlir.graph_view.protos.proto import OpProto, TensorValue
from ge_mlir.support.errors import require
from ge_mlir.tensors.shapes import Spec

__all__ = [
    "AnnotatedKernelLaunchInfo",
    "BaseCustomOp",
    "EagerExecuteOp",
    "clear_registered_op_impls",
    "get_declare_launch_args_ctx",
    "get_execute_ctx",
    "get_registered_op_impls",
    "register_op",
    "register_op_impl",
]

F = TypeVar("F", bound=Callable[..., Any])

_INTERFACES = {"execute": "eager_execute", "declare_launch_args": "annotated_args"}


def _check_type(op_type: str) -> None:
    expect(op_type, str, "op_type")
    if not op_type:
        raise TypeError("expected 'op_type' to be a name, found an empty string")


def register_op(*, op_type: str, mutates_args: Sequence[Any] = ()) -> Callable[[F], F]:
    """Register a shape rule, whose annotations give the op's prototype."""
    _check_type(op_type)

    def register(rule: F) -> F:
        proto = prototype_of(op_type, rule, mutates_args)
        if op_type in REGISTERED and REGISTERED[op_type].place != proto.place:
            raise ValueError(f"the op '{op_type}' already has a shape rule")
        REGISTERED[op_type], SHAPE_RULES[op_type] = proto, _on_specs(rule, proto)
        return rule

    return register


def _on_specs(rule: Callable[..., Any], proto: OpProto) -> Callable[..., list[Spec]]:
    def described(given: Any) -> Any:
        if not isinstance(given, Spec):
            return given and list(map(described, given))
        desc = describe_type(type_of_spec(given))
        return runtime.TensorDesc(desc.shape, desc.data_type)

    def spec_of(desc: Any) -> Spec:
        is_desc = isinstance(desc, runtime.TensorDesc)
        require(is_desc, "its shape rule to give a TensorDesc", repr(desc))
        return spec_of_type(type_for(desc.data_type, desc.shape.origin_shape.dims))

    def infer(*inputs: Any, **attributes: Any) -> list[Spec]:
        given = {
            name: tensor_of(value) if isinstance(value, TensorValue) else value
            for name, value in attributes.items()
            if name in proto.attrs and value is not None
        }
        returned = declaring.call_hook("shape rule", rule, list(map(described, inputs)), given)
        return [spec_of(desc) for each in returned for desc in declaring.listed(each)]

    return infer


class BaseCustomOp:
    """An optional base for the class of `register_op_impl`."""


class EagerExecuteOp(BaseCustomOp):
    """An optional base for a class that has `execute`."""


@dataclass(frozen=True)
class OpImplDescriptor:
    descriptor_key: str
    op_type: str
    module_name: str
    class_name: str
    interfaces: list[str]
    cls: type


_implementations: dict[str, OpImplDescriptor] = {}


def register_op_impl(*, op_type: str) -> Callable[[F], F]:
    """Register the class that launches an op's Ascend kernel. It is listed, but never run here."""
    _check_type(op_type)

    def register(cls: F) -> F:
        methods = [name for name in _INTERFACES if callable(getattr(cls, name, None))]
        if not isinstance(cls, type) or not methods:
            raise TypeError(f"expected a class with execute or declare_launch_args, found {cls!r}")
        if op_type in _implementations:
            raise ValueError(f"the op '{op_type}' already has an implementation")
        module, name = cls.__module__, cls.__name__
        interfaces = [_INTERFACES[method] for method in methods]
        key = f"{module}:{name}:{op_type}"
        _implementations[op_type] = OpImplDescriptor(key, op_type, module, name, interfaces, cls)
        return cls

    return register


def get_registered_op_impls() -> list[OpImplDescriptor]:
    return list(_implementations.values())


def clear_registered_op_impls() -> None:
    _implementations.clear()


def get_execute_ctx() -> NoReturn:
    raise GraphError("there is a context only within execute(), which needs an NPU")


def get_declare_launch_args_ctx() -> NoReturn:
    raise GraphError("there is a context only within declare_launch_args(), which needs an NPU")


class AnnotatedKernelLaunchInfo:
    """Describes the launch of an Ascend kernel. It can be imported, but has no use on a host."""

    def __init__(self, *_: object, **__: object) -> None:
        raise GraphError("a kernel launch cannot be described here: it needs an NPU")


class _CallableModule(ModuleType):
    __call__ = staticmethod(declaring.custom_op)


sys.modules[__name__].__class__ = _CallableModule
