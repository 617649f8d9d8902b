"""ONNX's tensors and types."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from pathlib import Path

from xdsl.ir import Attribute

from ge_mlir.dialects.ge.opaque import OpaqueType
from ge_mlir.formats.onnx.proto import from_text, pb, to_text
from ge_mlir.formats.onnx.wire import OWN_FILE
from ge_mlir.support.dependents import note_model
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.file_kinds import refuse_lfs_pointer
from ge_mlir.support.lazy import np
from ge_mlir.support.links import weights_path
from ge_mlir.tensors.bits import packed_bits, unpacked_bits
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec, ceil_div
from ge_mlir.tensors.symbolic import Dim, named_size, unknown_size
from ge_mlir.tensors.weights import Blob, ComputedBlob, WeightFile

DTYPES = {
    1: DType.F32,
    2: DType.U8,
    3: DType.I8,
    4: DType.U16,
    5: DType.I16,
    6: DType.I32,
    7: DType.I64,
    9: DType.BOOL,
    10: DType.F16,
    11: DType.F64,
    12: DType.U32,
    13: DType.U64,
    16: DType.BF16,
    17: DType.F8E4M3,
    19: DType.F8E5M2,
    21: DType.U4,
    22: DType.I4,
    23: DType.F4E2M1,
    25: DType.U2,
    26: DType.I2,
}
CODES = {dtype: code for code, dtype in DTYPES.items()}

_BITS = {
    **{code: dtype.bits for code, dtype in DTYPES.items()},
    **dict.fromkeys((27, 28), 6),  # 6-bit floats
    **dict.fromkeys((18, 20, 24), 8),  # other 8-bit floats
    14: 64,  # complex numbers
    15: 128,
}
"""Of one element in raw data, where those of less than a byte are packed."""

_FIELDS = {
    DType.F32: "float_data",
    DType.F64: "double_data",
    DType.I64: "int64_data",
    DType.U32: "uint64_data",
    DType.U64: "uint64_data",
}


class TensorReader:
    """Finds the bytes of one model's tensors, and reads none that lie in a file."""

    def __init__(self, model: Path | None, own_file: WeightFile | None = None) -> None:
        self._model = model
        self._files = {} if own_file is None else {OWN_FILE: own_file}

    @property
    def has_side_files(self) -> bool:
        return any(name != OWN_FILE for name in self._files)

    def read(self, tensor: pb.TensorProto) -> tuple[Spec, Blob]:
        """Find the data of a tensor whose element type is modelled."""
        name, shape = tensor.name, tuple(tensor.dims)
        require(min(shape, default=0) >= 0, f"no negative size in the tensor '{name}'", [*shape])
        spec = Spec(DTYPES[tensor.data_type], shape)
        blob = self.raw(tensor)
        if blob is None:
            values = getattr(tensor, _FIELDS.get(spec.dtype, "int32_data"))
            if spec.dtype.is_float and spec.dtype.size > 2:
                array = np.array(values, spec.dtype.numpy)
            else:  # 16-bit floats are stored as their bits
                wide = np.array(values, "u8" if spec.dtype is DType.U64 else "i8")
                array = wide.astype(f"u{spec.dtype.size}")
            blob = ComputedBlob.holding(array)
        bits, count = spec.dtype.bits, prod(shape)
        size, read = ceil_div(count * bits, 8), blob.read
        require(blob.size == size, f"{size} bytes for '{name}', {spec}", blob.size)
        if bits < 8:
            blob = ComputedBlob(lambda: unpacked_bits(read(), bits)[:count], count)
        return spec, blob

    def raw(self, tensor: pb.TensorProto) -> Blob | None:
        """The tensor's bytes, unless it lists its elements."""
        if tensor.data_location != pb.TensorProto.EXTERNAL:
            data = tensor.raw_data
            return ComputedBlob.holding(np.frombuffer(data, np.uint8)) if data else None
        entries = {entry.key: entry.value for entry in tensor.external_data}
        file = self._open(entries.get("location", ""), tensor.name)
        try:
            offset, length = (int(entries.get(key, 0)) for key in ("offset", "length"))
        except ValueError:
            raise GeError(
                f"expected a numeric offset and length for '{tensor.name}', found {entries}"
            ) from None
        # The length is optional, and other tensors may follow in the file.
        if tensor.data_type not in _BITS:
            require(length, f"a length for '{tensor.name}', as its type has no size", "none")
            return file.blob(offset, length)
        size = ceil_div(prod(tensor.dims) * _BITS[tensor.data_type], 8)
        require(length in (0, size), f"{size} bytes for '{tensor.name}'", length)
        return file.blob(offset, size)

    def embed(self, tensor: pb.TensorProto) -> None:
        """Bring external data into the message."""
        if tensor.data_location == pb.TensorProto.EXTERNAL and (blob := self.raw(tensor)):
            drop_data(tensor)
            tensor.raw_data = blob.read().tobytes()

    def _open(self, name: str, tensor: str) -> WeightFile:
        if name not in self._files:
            require(name, f"a location for the external data of '{tensor}'", "none")
            if self._model is None:
                raise GeError(
                    f"the weights of '{tensor}' are in the file '{name}', and a ModelProto "
                    "has no folder; load the model by its path"
                )
            path = weights_path(self._model, name)
            if not path.is_file():
                raise GeError(f"the weights file '{name}' is missing: expected it at '{path}'")
            self._files[name] = WeightFile(path, len(self._files))
            note_model(self._model, path)
            refuse_lfs_pointer(self._files[name].head(), f"weights in '{name}'")
        return self._files[name]


def raw_data_of(spec: Spec, blob: Blob) -> Blob:
    """A tensor's bytes as ONNX stores them, with elements of under 8 bits packed."""
    if (bits := spec.dtype.bits) >= 8:
        return blob
    return ComputedBlob(lambda: packed_bits(blob.read(), bits), ceil_div(blob.size * bits, 8))


def drop_data(tensor: pb.TensorProto) -> None:
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def tensors_in(attribute: pb.AttributeProto) -> Iterator[pb.TensorProto]:
    """Every tensor in the attribute, those of its graphs included."""
    graphs = [attribute.g, *attribute.graphs] if attribute.HasField("g") else attribute.graphs
    yield from (attribute.t, *attribute.tensors)
    sparse = [attribute.sparse_tensor, *attribute.sparse_tensors]
    for graph in graphs:
        yield from graph.initializer
        sparse += graph.sparse_initializer
        for node in graph.node:
            for inner in node.attribute:
                yield from tensors_in(inner)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def spec_of_proto(type: pb.TypeProto) -> Spec | None:
    """The spec of an ONNX type; None unless it is a tensor of a type that is modelled."""
    tensor = type.tensor_type
    if tensor.elem_type not in DTYPES:
        return None
    shape = tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Spec(DTYPES[tensor.elem_type], shape)


def _dim(dim: pb.TensorShapeProto.Dimension) -> Dim:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return named_size(dim.dim_param) if is_dim_name(dim.dim_param) else unknown_size()


def is_dim_name(name: str) -> bool:
    """Whether this really names a dimension: some exporters call every unknown size "?"."""
    return name not in ("", "?", "*", "-1", "None")


def proto_of_spec(spec: Spec) -> pb.TypeProto:
    type = pb.TypeProto()
    type.tensor_type.elem_type = CODES[spec.dtype]
    if spec.shape is not None:
        type.tensor_type.shape.SetInParent()
        for dim in spec.shape:
            type.tensor_type.shape.dim.add(dim_value=dim if isinstance(dim, int) else None)
    return type


def opaque_type(type: pb.TypeProto) -> Attribute:
    return OpaqueType(to_text(type))


def proto_of_opaque(type: OpaqueType) -> pb.TypeProto:
    if type.data.startswith("DT_"):
        raise GeError(f"ONNX has no form here for GE's element type {type.data}")
    return from_text(type.data, pb.TypeProto())
