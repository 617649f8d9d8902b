"""Conversions between xDSL's tensor types and `Spec`."""

from __future__ import annotations

from functools import lru_cache

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Shape, Spec, check_limits
from ge_mlir.tensors.size_text import parse_size
from ge_mlir.tensors.symbolic import Dim, unknown_size

UNTYPED = UnrankedTensorType(builtin.NoneType())
"""The type of a result that `GeOp.untyped` built, until shapes are inferred."""


@irdl_attr_definition
class SizesAttr(Data[Shape]):
    """`tensor<?x?xf32, #ge.sizes<"batch", "2*n">>`: the formula of each dynamic dimension."""

    name = "ge.sizes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        def parse_one() -> Dim:
            start = parser.pos
            try:
                return parse_size(parser.parse_str_literal())
            except GeError as error:
                parser.raise_error(error.message, start)

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_one))

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_list(map(repr, self.data), printer.print_string_literal)


def _scalar_type(dtype: DType) -> Attribute:
    if dtype.is_unsigned:
        return builtin.IntegerType(dtype.bits, builtin.Signedness.UNSIGNED)
    if dtype.is_integer:
        return builtin.IntegerType(dtype.bits)
    return getattr(builtin, dtype.mlir_name)


ELEMENT_TYPES = {dtype: _scalar_type(dtype) for dtype in DType}
_DTYPES = {type: dtype for dtype, type in ELEMENT_TYPES.items()}
_CACHED = "_ge_layout"


def dtype_of(element_type: Attribute) -> DType | None:
    return _DTYPES.get(element_type)


def _layout(type: Attribute) -> Spec | None:
    """`type` as a spec in which a dynamic dimension without a formula is DYNAMIC_INDEX."""
    # Kept on the attribute: hashing a type for a table costs as much as converting it.
    if (cached := type.__dict__.get(_CACHED)) is not None:
        return cached
    if not isinstance(type, TensorType | UnrankedTensorType):
        return None
    if (dtype := dtype_of(type.element_type)) is None:
        return None
    spec = Spec(dtype, type.get_shape() if isinstance(type, TensorType) else None)
    if isinstance(type, TensorType) and isinstance(type.encoding, SizesAttr):
        shape, formulas = type.get_shape(), list(type.encoding.data)
        if len(formulas) != shape.count(DYNAMIC_INDEX):
            return None
        spec = spec.with_shape(formulas.pop(0) if dim == DYNAMIC_INDEX else dim for dim in shape)
    type.__dict__[_CACHED] = spec
    return spec


def is_modelled(type: Attribute) -> bool:
    """Whether `type` is a tensor of an element type that ops compute on."""
    return _layout(type) is not None


def spec_of_type(type: Attribute) -> Spec:
    """The spec of a tensor type, with a new symbol for each dimension that it leaves open."""
    spec = _layout(type)
    if spec is None:
        if isinstance(type, TensorType) and dtype_of(type.element_type):
            raise GeError(f"expected a formula for each dynamic dimension, found {type}")
        raise GeError(f"expected a tensor of booleans, integers or floats, found {type}")
    if spec.shape is None or DYNAMIC_INDEX not in spec.shape:
        return spec
    return spec.with_shape(unknown_size() if dim == DYNAMIC_INDEX else dim for dim in spec.shape)


def type_of_spec(spec: Spec) -> Attribute:
    if spec.shape is None or spec.is_sized:
        return _tensor_type(spec.dtype, spec.shape)
    dims = tuple(dim if isinstance(dim, int) else DYNAMIC_INDEX for dim in spec.shape)
    return _tensor_type(spec.dtype, dims)


@lru_cache(maxsize=4096)
def _tensor_type(dtype: DType, shape: Shape | None) -> Attribute:
    if shape is None:
        return UnrankedTensorType(ELEMENT_TYPES[dtype])
    check_limits(shape)
    dims = [dim if isinstance(dim, int) else DYNAMIC_INDEX for dim in shape]
    if formulas := tuple(dim for dim in shape if not isinstance(dim, int)):
        return TensorType(ELEMENT_TYPES[dtype], dims, SizesAttr(formulas))
    return TensorType(ELEMENT_TYPES[dtype], dims)
