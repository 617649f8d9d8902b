"""Changing which outputs a model has, and the types in which its inputs and outputs travel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.cann.aipp import Aipp
from ge_mlir.cann.variants import Variants
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.dialects.ge.location import NAME
from ge_mlir.dialects.ge.signature import (
    DEFAULT,
    DIMS,
    entry_function,
    input_attrs,
    input_names,
    output_attrs,
    output_names,
    packed_attrs,
    returned,
)
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.graph_view.finalize import finalize
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import Data, output_count
from ge_mlir.support.errors import GeError, counted, require, suggestion
from ge_mlir.support.post_order import post_order
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.patterns import loose_ops


def select_outputs(function: FuncOp, wanted: Sequence[str]) -> None:
    """Make these the outputs: `node:port` each, or else names of the present outputs."""
    require(len(set(wanted)) == len(wanted), "distinct --out_nodes", ";".join(wanted))
    net = Net.of_function(function)
    rows = zip(output_names(function), returned(function), output_attrs(function), strict=True)
    present = {name: (value, attrs | {NAME: STRING.encode(name)}) for name, value, attrs in rows}
    if present.keys() >= set(wanted):
        chosen = [present[name] for name in wanted]
    else:
        attrs_of = dict(reversed(present.values()))
        values = [_tensor(net, entry, list(present)) for entry in wanted]
        pairs = zip(values, wanted, strict=True)
        chosen = [(value, attrs_of.get(value) or {NAME: STRING.encode(n)}) for value, n in pairs]
    net.output.operands = [value for value, _ in chosen]
    needed = set(post_order([net.output], net.predecessors))
    for op in reversed(net.nodes()):
        if op not in needed and not isinstance(op, Data):
            net.remove(op)
    net.touch(net.output)
    finalize(net)
    function.res_attrs = packed_attrs([attrs for _, attrs in chosen])


def _tensor(net: Net, entry: str, outputs: Sequence[str]) -> SSAValue:
    name, _, port = (part.strip() for part in entry.rpartition(":"))
    if not (name and port.isdecimal() and len(port) < 10):
        hint = "; the two forms do not mix" if entry in outputs else suggestion(entry, outputs)
        expected = "'node:port', or the name of an output"
        raise GeError(f"expected each of --out_nodes to be {expected}, found '{entry}'{hint}")
    if (op := net.find(name)) is None:
        hint = suggestion(name, map(net.name_of, net.nodes()))
        raise GeError(f"--out_nodes lists '{name}', but the model has no such node{hint}")
    if (value := net.result(op, int(port))) is None:
        has = counted(output_count(op), "output")
        raise GeError(f"--out_nodes lists '{entry}', but that node has {has}")
    net.touch(op)
    return value


@dataclass(frozen=True)
class EditEdges(GePass):
    """Convert inputs and outputs as atc's flags ask, after the passes, which see none of it."""

    name = "edit-edges"
    is_lossy = True

    output_types: Sequence[DType | None]
    fp16_inputs: Sequence[str]
    images: Mapping[str, Aipp]
    layout: str
    variants: Variants | None

    @property
    def is_needed(self) -> bool:
        return any([*self.output_types, self.fp16_inputs, self.images, self.variants])

    def run(self, module: ModuleOp) -> bool:
        function = entry_function(module)
        terminator, attrs = function.get_return_op(), input_attrs(function)
        assert terminator is not None
        for index, dtype in enumerate(self.output_types):
            value = terminator.operands[index]
            if dtype not in (None, ge.spec_of(value).dtype):
                terminator.operands[index] = _before(terminator, ge.Cast(value, dst_type=dtype).y)
        for name, argument in zip(input_names(function), function.args, strict=True):
            spec = ge.spec_of(argument)
            if name in self.images:
                image, stale = self.images[name], (DEFAULT, DIMS)
                source = image.source(spec, self.layout)
                _convert(argument, source, partial(image.convert, model=spec, layout=self.layout))
            elif name in self.fp16_inputs and spec.dtype is not DType.F16:
                require(spec.dtype.is_float, f"floats in '{name}' of --input_fp16_nodes", spec)
                half, stale = Spec(DType.F16, spec.shape), (DEFAULT,)  # type: ignore[assignment]
                _convert(argument, half, lambda x: ge.Cast(x, dst_type=spec.dtype).y)  # noqa: B023
            else:
                continue
            attrs[argument.index] = _without(attrs[argument.index], stale)
        function.arg_attrs = packed_attrs(attrs)
        function.update_function_type()
        if self.variants is not None:
            self.variants.require_one(function)
        return True


def _without(attrs: Mapping[str, Attribute], keys: Sequence[str]) -> dict[str, Attribute]:
    return {key: value for key, value in attrs.items() if key not in keys}


def _before(anchor: Operation, value: SSAValue) -> SSAValue:
    assert anchor.parent is not None
    for op in loose_ops([value]):
        op.location = anchor.location
        anchor.parent.insert_op_before(op, anchor)
    return value


def _convert(argument: SSAValue, spec: Spec, convert: Callable[[SSAValue], SSAValue]) -> None:
    """Give an input another spec, and its readers what `convert` makes of it."""
    uses, type, block = list(argument.uses), argument.type, argument.owner
    set_type(argument, type_of_spec(spec))
    value = _before(block.first_op, ge.Identity.typed([type], convert(argument)).y)  # type: ignore[union-attr, arg-type]
    for use in uses:
        use.operation.operands[use.index] = value
