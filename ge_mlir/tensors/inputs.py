"""Matching the arrays that a caller gives to the inputs that a graph declares."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ge_mlir.support.errors import GeError, counted, suggestion
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec, check_limits
from ge_mlir.tensors.symbolic import Dim

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any]
"""Arrays by input name, or in order."""
InputShapes: TypeAlias = Mapping[str, Sequence[int]]


class UnknownInput(GeError):
    """An error for a name that no input has. `known` holds the names that there are."""

    known: Sequence[str] = ()


class TypedShape(tuple[int, ...]):
    """A shape that was given with an element type, as `1x128xi64` is."""

    dtype: DType

    @staticmethod
    def of(sizes: Iterable[int], dtype: DType) -> TypedShape:
        shape = TypedShape(sizes)
        shape.dtype = dtype
        return shape


def dtype_given(shape: Sequence[int]) -> DType | None:
    return shape.dtype if isinstance(shape, TypedShape) else None


def bind_inputs(
    given: Inputs,
    names: Sequence[str],
    specs: Sequence[Spec],
    defaults: Mapping[str, Array] | None = None,
) -> list[Array]:
    """One checked array per input. Those named in `defaults` may be left out."""
    defaults = defaults or {}
    if isinstance(given, np.ndarray):
        raise GeError("expected a dict of arrays by name or a list of arrays, found a bare array")
    if not isinstance(given, Mapping):
        values = list(given)
        wanted = names if len(values) == len(names) else [n for n in names if n not in defaults]
        if len(values) != len(wanted):
            expected = f"{counted(len(wanted), 'input')} ({', '.join(wanted)})"
            raise GeError(f"expected {expected}, found {len(values)}")
        given = dict(zip(wanted, values, strict=True))
    check_input_names(given, names)
    sizes = NamedSizes()
    arrays = []
    for name, spec in zip(names, specs, strict=True):
        if name not in given and name not in defaults:
            raise GeError(f"the input '{name}' is missing: expected {spec}")
        array = _as_array(given[name] if name in given else defaults[name], name, spec)
        sizes.check(name, spec, array.shape)
        arrays.append(array)
    return arrays


def check_input_names(given: Mapping[str, object], names: Sequence[str]) -> None:
    for name in given:
        if name not in names:
            known = ", ".join(f"'{known}'" for known in names) or "none"
            hint = suggestion(str(name), names)
            error = UnknownInput(f"there is no input '{name}': the inputs are {known}{hint}")
            error.known = names
            raise error


class NamedSizes(dict[Dim, int]):
    """The sizes of the named dimensions, as the inputs checked so far give them."""

    def __init__(self) -> None:
        self._origins: dict[Dim, str] = {}
        self.clashes: list[str] = []
        """Where one name has two sizes. Exporters do that, and onnxruntime allows it."""

    def check(self, name: str, spec: Spec, shape: Sequence[int]) -> None:
        """Refuse a shape that does not fit `spec`, and note its sizes."""
        check_limits(shape)
        found = Spec(dtype_given(shape) or spec.dtype, tuple(shape))
        if not spec.agrees_with(found):
            raise GeError(f"expected the input '{name}' to be {spec}, found {found}")
        for axis, (dim, size) in enumerate(zip(spec.shape or (), shape, strict=False)):
            origin = self._origins.setdefault(dim, place := f"axis {axis} of the input '{name}'")
            if self.setdefault(dim, size) != size:
                self.clashes.append(
                    f"expected {place} to have size {self[dim]}, like {origin}, which is also "
                    f"named '{dim}', found {size}"
                )


def _as_array(value: Any, name: str, spec: Spec) -> Array:
    wanted = spec.dtype.numpy
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise GeError(f"expected the input '{name}' to be an array: {error}") from None
    if array.dtype == wanted:
        return array
    if array.dtype.newbyteorder("=") == wanted:
        return array.astype(wanted)
    # Python's numbers have no width of their own, so they take the input's if they fit it.
    if not hasattr(value, "dtype") and array.dtype.kind in ("bif" if spec.dtype.is_float else "bi"):
        converted = array.astype(wanted)
        if spec.dtype.is_float or np.array_equal(converted, array):
            return converted
    raise GeError(f"expected the input '{name}' to hold {wanted}, found {array.dtype}")
