"""The function that an import builds: its inputs, its weights and its outputs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Region

from ge_mlir.building.builder import OpBuilder
from ge_mlir.building.promotion import DEFAULT_FLOAT
from ge_mlir.building.values import Number, Tracer
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.fields import STRINGS
from ge_mlir.dialects.ge.location import NAME, hint_name, set_node_name
from ge_mlir.formats.torch.calls import Calls
from ge_mlir.formats.torch.complex_numbers import split
from ge_mlir.formats.torch.dtypes import dtype_of
from ge_mlir.formats.torch.memory import ComplexTensor, Heap, MutableTensor, keeps_no_state
from ge_mlir.formats.torch.nests import named_leaves
from ge_mlir.formats.torch.rules.activations import TRAINING
from ge_mlir.formats.torch.table import Absent
from ge_mlir.formats.torch.weights import WeightTable, identity
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.editing import erase_dead


class FunctionBuilder:
    def __init__(self, name: str, weights: WeightTable) -> None:
        self.name = name
        self.builder = OpBuilder()
        self.memory = Heap(self.builder)
        self.calls = Calls(self.memory)
        self._weights = weights
        self._constants: dict[Hashable, MutableTensor] = {}
        self._input_attrs: list[dict[str, Attribute]] = []
        self._tensor_inputs: dict[str, tuple[MutableTensor, Tracer]] = {}

    def input(self, name: str, spec: Spec, dim_names: Sequence[str] = ()) -> MutableTensor:
        tensor = self.memory.new(self._argument(name, spec, dim_names), is_dense=True)
        self._tensor_inputs[name] = tensor, tensor.storage.value
        self.memory.start = self.memory.now()
        return tensor

    def number_input(self, name: str, spec: Spec) -> Tracer:
        return Tracer(self.builder, self._argument(name, spec).ssa, is_number=True)

    def _argument(self, name: str, spec: Spec, dim_names: Sequence[str] = ()) -> Tracer:
        value = self.builder.argument(None, spec)
        hint_name(value, name)
        self.builder.input_names[value] = name
        dims = {signature.DIMS: STRINGS.encode(tuple(dim_names))} if any(dim_names) else {}
        self._input_attrs.append({NAME: StringAttr(name), **dims})
        return Tracer(self.builder, value)

    def weight(self, tensor: Any, name: str = "", *, is_number: bool = False) -> Any:
        """Add a weight. `name` is a parameter's or a buffer's path; a constant has none."""
        if tensor.is_complex():
            return split(self.memory, self.weight(torch.view_as_real(tensor.resolve_conj()), name))
        constant = self._weights.constant(tensor)
        if (key := identity(tensor)) not in self._constants:
            set_node_name(constant, name)
            hint_name(constant.y, name)
            value = Tracer(
                self.builder, self.builder.add_constant(constant, self.builder.root), is_number
            )
            self._constants[key] = weight = self.memory.new(value)
            weight.strides = tuple(tensor.stride())
            self.builder.parameters.update([value.ssa] * tensor.requires_grad)
            what = f"the module's tensor '{name}'" if name else "a constant tensor"
            is_counter = name.endswith("num_batches_tracked")
            self.memory.freeze(weight, TRAINING if is_counter else keeps_no_state(what))
        return self._constants[key]

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Report unsupported ops in place of any other error, which may only follow from them."""
        token = DEFAULT_FLOAT.set(dtype_of(torch.get_default_dtype()))
        try:
            yield
        except GeError:
            self.calls.refuse_unsupported()
            raise
        finally:
            DEFAULT_FLOAT.reset(token)

    def report_warnings(self) -> None:
        for warning in self.builder.warnings:
            reporting.reporter().report(warning)

    def finish(self, results: Any) -> FuncOp:
        """The function that gives the tensors and numbers in `results`, in order."""
        is_named = isinstance(results, dict)
        parts = results.items() if is_named else [("output", results)]
        outputs = [
            x for key, part in parts for x in named_leaves(str(key), part) if x[1] is not None
        ]
        for _, absent in outputs:
            if isinstance(absent, Absent) and not self.calls.has_unsupported:
                self.calls.unsupported(absent.what)
        self.calls.refuse_unsupported()
        with self.calls.blaming(""):
            self._check_inputs([x for _, x in outputs])
            values = [self._output(name, x) for name, x in outputs]
            if not values:
                raise GeError(f"expected '{self.name}' to return a tensor, found none")
        block = self.builder.root
        self.builder.add(ReturnOp(*(value.ssa for value in values)))
        erase_dead(block)
        names = [{NAME: StringAttr(name)} if is_named else {} for name, _ in outputs]
        function = FuncOp(
            self.name,
            (block.arg_types, [value.ssa.type for value in values]),
            Region(block),
            arg_attrs=signature.packed_attrs(self._input_attrs),
            res_attrs=signature.packed_attrs(names),
        )
        if block.last_op is not None:
            function.location = block.last_op.location
        return function

    def _output(self, name: str, value: Any) -> Tracer:
        if isinstance(value, ComplexTensor):
            raise GeError(f"'{name}' is complex, which no result may be; use torch.view_as_real")
        if not isinstance(value, MutableTensor | Tracer | Number):
            raise GeError(f"expected '{name}' to be a tensor or a number, found {value!r}")
        return self.memory.contents(value)

    def _check_inputs(self, outputs: Sequence[Any]) -> None:
        """Refuse an input that is changed in place, unless the graph returns its new contents."""
        for name, (tensor, original) in self._tensor_inputs.items():
            place = self.memory.foreign_write(tensor.storage)
            if place is None and tensor.storage.value is original:
                continue
            if place is None and any(x is tensor for x in outputs):
                self.builder.warn(
                    f"the input '{name}' is changed in place; the graph returns its new contents, "
                    "and leaves the caller's array as it was"
                )
                continue
            raise GeError(
                f"the input '{name}' {'may be' if place else 'is'} changed in place, which a graph "
                "cannot do to its caller's array; clone() it first, or return it",
                self.memory.last_write(tensor.storage),
            )
