"""Writing single ONNX nodes and constants, at one opset and on types that it allows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at, node_name
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.formats.onnx import attributes, port_types
from ge_mlir.formats.onnx.port_types import Fit, Types
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN, pb
from ge_mlir.formats.onnx.tensors import CODES, DTYPES, raw_data_of
from ge_mlir.support.errors import Diagnostic, GeError, require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.weights import Blob, ComputedBlob, RepeatedBlob

NodeInput: TypeAlias = SSAValue | str
"""A value of the IR, or the name of something that has been written."""

OpT = TypeVar("OpT", bound=Operation)

_MAX_SPLAT_BYTES = 64 << 20
_USABLE_SINCE = {"OneHot": 11}
"""Ops whose earlier versions compute something else; any other can be written once it exists."""
_ATTRIBUTE_SINCE = {
    ("DepthToSpace", "mode"): 11,
    ("DequantizeLinear", "block_size"): 21,
    ("DequantizeLinear", "output_dtype"): 23,
    ("GatherND", "batch_dims"): 12,
    ("QuantizeLinear", "block_size"): 21,
    ("QuantizeLinear", "output_dtype"): 21,
    ("Resize", "antialias"): 18,
    ("Resize", "axes"): 18,
    ("Resize", "keep_aspect_ratio_policy"): 18,
}


class NeedsOpset(Exception):
    """A writer that may choose its opset has met an op that needs this later one."""

    def __init__(self, opset: int) -> None:
        self.opset = opset


class Names:
    """Hands out names that differ from one another."""

    def __init__(self) -> None:
        self._suffixes: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._suffixes:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._suffixes[name] = 0
        return name


def _stated_types(attrs: Mapping[str, Any], count: int) -> Types:
    """What a node's attributes say of the types of its outputs."""
    if graph := attrs.get("then_branch") or attrs.get("body"):
        outputs = graph.output[len(graph.output) - count :]
        return tuple(DTYPES.get(output.type.tensor_type.elem_type) for output in outputs)
    code = attrs.get("to") or attrs.get("dtype") or getattr(attrs.get("value"), "data_type", 0)
    return (DTYPES.get(code),) * count


class NodeWriter:
    def __init__(self, opset: int, *, may_choose: bool) -> None:
        self.opset = opset
        self._may_choose = may_choose
        self.value_names = Names()
        self.names: dict[SSAValue, str] = {}
        self.initializers: list[tuple[pb.TensorProto, Blob | None]] = []
        """All belong to the outermost graph, so that subgraphs share them."""
        self.sparse_initializers: list[pb.SparseTensorProto] = []
        self.splats: list[pb.NodeProto] = []
        """The nodes that stand for initializers, which come before all others."""
        self.written: list[pb.NodeProto] = []
        self.warnings: list[Diagnostic] = []
        self._op: Operation | None = None
        self._dtypes: dict[str, DType | None] = {}
        self._arguments: dict[SSAValue, NodeInput] = {}
        self._constants: dict[Hashable, str] = {}
        self._stem = "value"

    # Nodes

    def node(self, type: str, /, *inputs: NodeInput | None, **attrs: Any) -> str:
        return self.nodes(type, 1, *inputs, **attrs)[0]

    def nodes(self, type: str, count: int, /, *inputs: NodeInput | None, **attrs: Any) -> list[str]:
        """One node with `count` outputs. Inputs and attributes that are None are left out.

        On a type that ONNX's op lacks, it computes in a wider one, between Casts.
        """
        self.needs(_USABLE_SINCE.get(type) or port_types.first_opset(type), type)
        given = [attributes.make(key, value) for key, value in attrs.items() if value is not None]
        for attribute in given:
            self.needs(_ATTRIBUTE_SINCE.get((type, attribute.name), 0), f"'{attribute.name}'")
        if type in ("Div", "Mod") and self._holds_integer_zero(inputs[1]):
            # onnxruntime would refuse the whole model, though the node's branch may never run.
            inputs = inputs[0], self.node("Identity", inputs[1])
        fit = self._fit(type, tuple(map(self._dtype, inputs)), _stated_types(attrs, count))
        names = [
            "" if input is None else self.name(self.cast(input, carrier) if carrier else input)
            for input, carrier in zip(inputs, fit.input_carriers, strict=True)
        ]
        while names and not names[-1]:
            names.pop()
        outputs = [self.value_names.fresh(f"{self._stem}_{type}") for _ in range(count)]
        self.written.append(
            pb.NodeProto(op_type=type, input=names, output=outputs, attribute=given)
        )
        for index, dtype in enumerate(fit.outputs):
            carrier = fit.output_carriers[index]
            self._dtypes[outputs[index]] = carrier or dtype
            if carrier and dtype:
                outputs[index] = self._narrowed(type, outputs[index], carrier, dtype)
        return outputs

    def vendor_node(self, type: str, op: ge.GeOp, **attrs: Any) -> str:
        """Write `op`, port for port, as one of onnxruntime's own nodes."""
        names = ["" if x is None else self.name(x) for x in op.by_port(op.operands)]
        while not names[-1]:
            names.pop()
        output = self.value_names.fresh(f"{self._stem}_{type}")
        given = [attributes.make(key, value) for key, value in attrs.items() if value is not None]
        self.written.append(
            pb.NodeProto(
                op_type=type, domain=VENDOR_DOMAIN, input=names, output=[output], attribute=given
            )
        )
        self._dtypes[output] = self._dtype(op.results[0])
        return output

    def _holds_integer_zero(self, tensor: NodeInput | None) -> bool:
        constant = self.constant_of(tensor)
        return constant is not None and 0 in (constant.known_values() or ())

    def _fit(self, type: str, inputs: Types, stated: Types) -> Fit:
        fit = port_types.fit(type, self.opset, inputs, stated)
        if fit.refused:
            for later in port_types.later_opsets(type, self.opset) if self._may_choose else ():
                if not port_types.fit(type, later, inputs, stated).refused:
                    raise NeedsOpset(later)
            assert self._op is not None
            self._warn(self._op, type, fit.refused)
        return fit

    def verbatim(self, node: pb.NodeProto, origin: Operation) -> None:
        """Write the node as it is, whatever its types."""
        self.written.append(node)
        if not node.domain and port_types.is_known(node.op_type):
            inputs = tuple(map(self._dtype, node.input))
            if lacking := port_types.fit(node.op_type, self.opset, inputs, ()).lacking:
                self._warn(origin, node.op_type, lacking)

    def _warn(self, op: Operation, type: str, dtype: DType) -> None:
        message = f"is written as a {type} node on {dtype}, which opset {self.opset} does not allow"
        error = error_at(op, message)
        self.warnings.append(Diagnostic("warning", error.message, error.location))

    def _narrowed(self, type: str, name: str, carrier: DType, dtype: DType) -> str:
        if type in ("ReduceMax", "ReduceMin") and not dtype.is_float:
            # Over no elements they give an end of the carrier's range, which would wrap around.
            least, greatest = dtype.bounds
            clamp, end = ("Max", least) if type == "ReduceMax" else ("Min", greatest)
            name = self.node(clamp, name, self.constant(end, carrier))
        return self.node("Cast", name, to=CODES[dtype])

    def needs(self, opset: int, what: str) -> None:
        if self._may_choose and self.opset < opset:
            raise NeedsOpset(opset)
        require(self.opset >= opset, f"opset {opset} or later for {what}", self.opset)

    def name(self, tensor: NodeInput) -> str:
        source = self._source(tensor)
        if isinstance(source, SSAValue) and source not in self.names:
            if constant := ge.constant_of(source):
                return self._constant_name(constant)
            self.names[source] = self.value_names.fresh(source.name_hint or "value")
        name = source if isinstance(source, str) else self.names[source]
        self._dtypes[name] = self._dtype(tensor)
        return name

    def _source(self, tensor: NodeInput) -> NodeInput:
        while isinstance(tensor, SSAValue) and tensor in self._arguments:
            tensor = self._arguments[tensor]
        return tensor

    def wants(self, result: SSAValue | None) -> bool:
        """Whether a node reads this result of the op that is being written."""
        return result in self.names

    # What is known of values

    def _dtype(self, tensor: NodeInput | None) -> DType | None:
        if isinstance(tensor, SSAValue):
            return ge.spec_of(tensor).dtype if is_modelled(tensor.type) else None
        return self._dtypes.get(tensor or "")

    def constant_of(self, value: NodeInput | None) -> ge.Const | None:
        source = None if value is None else self._source(value)
        return ge.constant_of(source) if isinstance(source, SSAValue) else None

    def spec(self, value: SSAValue) -> Spec:
        constant = self.constant_of(value)
        return ge.spec_of(value if constant is None else constant.y)

    def rank(self, value: SSAValue) -> int:
        rank = self.spec(value).rank
        if rank is None:
            raise GeError(f"expected a known rank, found {value.type}")
        return rank

    def known(self, value: SSAValue, port: str) -> tuple[int, ...]:
        """The elements of an operand that ONNX takes as an attribute."""
        if (constant := self.constant_of(value)) is None:
            raise GeError(f"expected '{port}' to be a constant, found a computed value")
        return constant.known_values() or tuple(constant.array().ravel().tolist())

    def axis(self, axis: int, of: SSAValue) -> int:
        """The axis as this opset takes it: negative axes came with opset 11."""
        rank = self.spec(of).rank
        return axis % rank if rank and self.opset < 11 else axis

    def sole(self, value: SSAValue, cls: type[OpT]) -> OpT | None:
        """The op that defines `value`, if it is a `cls` and has no other reader."""
        return value.owner if isinstance(value.owner, cls) and value.has_one_use() else None

    # Constants and conversions

    def ints(self, values: int | Sequence[int]) -> str:
        return self._constant_name(ge.Const.of_ints(values))

    def constant(self, value: Any, dtype: DType) -> str:
        return self._constant_name(ge.Const(value, dtype))

    def number(self, value: float, like: SSAValue) -> str:
        return self.constant(value, self.spec(like).dtype)

    def _constant_name(self, constant: ge.Const) -> str:
        value, spec = constant.value, constant.spec
        key = (spec, value.data)
        if key not in self._constants:
            stem = node_name(constant) or constant.y.name_hint or "constant"
            self._constants[key] = self.value_names.fresh(stem)
            self.add_constant(self._constants[key], constant)
        return self._constants[key]

    def add_constant(self, name: str, constant: ge.Const) -> None:
        """Add an initializer, or for a huge splat the nodes that repeat its one element."""
        blob, spec = constant.blob, constant.spec
        # onnxruntime expands no bfloat16, and ONNX converts it only from opset 13.
        held, since = (DType.F32, 13) if spec.dtype is DType.BF16 else (spec.dtype, 8)
        is_huge = isinstance(blob, RepeatedBlob) and blob.size > _MAX_SPLAT_BYTES
        if not is_huge or self.opset < since or held.is_storage:
            return self.add_initializer(name, constant)
        element = np.frombuffer(next(blob.chunks()), spec.dtype.numpy, count=1).reshape(())
        outer, self.written = self.written, self.splats
        repeated = self.node("Expand", self.constant(element, held), self.ints(spec.static_shape))
        self.cast(repeated, spec.dtype)
        self.splats[-1].output[0], self._dtypes[name], self.written = name, spec.dtype, outer

    def add_initializer(self, name: str, constant: ge.Const) -> None:
        spec = constant.spec
        tensor = pb.TensorProto(name=name, data_type=CODES[spec.dtype], dims=spec.static_shape)
        self.initializers.append((tensor, raw_data_of(spec, constant.blob)))
        self._dtypes[name] = spec.dtype

    def cast(self, value: NodeInput, dtype: DType) -> NodeInput:
        if self._dtype(value) is dtype:
            return value
        if (constant := self.constant_of(value)) and constant.is_inline:
            return self.constant(constant.array(), dtype)
        return self.node("Cast", value, to=CODES[dtype])

    def vector(self, value: SSAValue) -> NodeInput:
        """Integers as ONNX takes shapes and axes: a vector of int64."""
        if self.constant_of(value) and self.spec(value).ints is not None:
            return self.ints(self.known(value, ""))
        wide = self.cast(value, DType.I64)
        return wide if self.spec(value).rank in (1, None) else self.reshape(wide, [-1])

    def scalar(self, value: SSAValue, dtype: DType | None = None) -> NodeInput:
        """A tensor of one element, with rank 0."""
        spec = self.spec(value)
        if spec.rank and (constant := self.constant_of(value)):
            return self.constant(constant.array().reshape(()), dtype or spec.dtype)
        converted = self.cast(value, dtype or spec.dtype)
        return self.reshape(converted, []) if spec.rank else converted

    def reshape(self, tensor: NodeInput, shape: Sequence[int]) -> str:
        return self.node("Reshape", tensor, self.ints(shape))

    def with_axes(self, type: str, tensor: NodeInput, axes: Sequence[int], **attrs: Any) -> str:
        """A node whose axes were an attribute and later became an input; empty is absent."""
        is_input = self.opset >= (13 if type in ("Squeeze", "Unsqueeze", "ReduceSum") else 18)
        if is_input:
            return self.node(type, tensor, self.ints(axes) if axes else None, **attrs)
        return self.node(type, tensor, axes=list(axes) or None, **attrs)

    def transpose(self, tensor: NodeInput, order: Sequence[int]) -> NodeInput:
        """Write a Transpose. A constant is transposed as it is written, and needs no node."""
        if list(order) == sorted(order):
            return tensor
        constant = self.constant_of(tensor) if isinstance(tensor, SSAValue) else None
        if constant is None:
            return self.node("Transpose", tensor, perm=list(order))
        spec, read, blob = constant.spec, constant.array, constant.blob
        if not isinstance(blob, RepeatedBlob):
            blob = ComputedBlob(lambda: read().transpose(order), spec.nbytes)
        shape = [spec.static_shape[axis] for axis in order]
        return self._constant_name(ge.Const.of_blob(spec.with_shape(shape), blob))
