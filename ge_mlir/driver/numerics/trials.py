"""Choosing inputs on which a graph runs, and which tell a wrong rewrite from a right one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

from xdsl.dialects.func import FuncOp

from ge_mlir.analysis.quantized import rounding_slack, rounds_to_codes
from ge_mlir.analysis.tracing import RunRecord, Unknown, sample_bytes, trace
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.signature import declared_spec, input_attrs, input_defaults, input_names
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.inputs import Inputs, bind_inputs, check_input_names
from ge_mlir.tensors.samples import sample_inputs
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import Dim

_SMALL_MODEL_BYTES = 16 << 20
"""A model with no more weights than this is worth a second trial."""

_MAX_INPUT_BYTES = 1 << 30

_FALLBACK_SIZES = (3, 1, 32, 224)
"""For graphs that refuse small unequal sizes: unnamed ones may have to agree, or fit a window."""


@dataclass
class Trial:
    """One set of inputs, and the record of the function's last run on them."""

    inputs: dict[str, Array]
    max_bytes: int
    last: RunRecord
    slack: list[float] = field(default_factory=list)
    """For each output, the error that quantising alone can cause. Empty if there is none."""

    @staticmethod
    def of(function: FuncOp, inputs: dict[str, Array]) -> Trial:
        trial = Trial(inputs, sample_bytes(function), RunRecord())
        trial.last = trial.run(function, input_names(function))
        return trial

    def measured(self, function: FuncOp) -> Trial:
        """The same trial, with its `slack`."""
        if not rounds_to_codes(function):
            return self
        names, outputs = input_names(function), self.last.outputs
        return replace(
            self, slack=rounding_slack(lambda: self.run(function, names).outputs, outputs)
        )

    def run(self, function: FuncOp, names: list[str]) -> RunRecord:
        place = location_of(function)
        arguments = [
            self.inputs[name]
            if name in self.inputs
            else Unknown(f"no value can be made up for the input '{name}'", place)
            for name in names
        ]
        return trace(function, arguments, self.max_bytes)

    @property
    def flaws(self) -> int:
        """How many outputs fail or are all NaN on these inputs, and so check nothing."""
        outputs = self.last.outputs
        return sum(x.is_failure if isinstance(x, Unknown) else is_all_nan(x) for x in outputs)


def is_all_nan(array: Array) -> bool:
    return bool(array.size and (array != array).all())


def first_trial(function: FuncOp, given: Inputs = ()) -> Trial:
    """The given inputs, with seeded values for the rest."""
    return _best_trial(function, _InputMaker(function, given))[0]


def _best_trial(function: FuncOp, maker: _InputMaker) -> tuple[Trial, int | None]:
    """The trial in which the fewest outputs fail, and its size for dynamic dimensions."""
    tried = []
    for size, style in maker.recipes():
        tried.append((Trial.of(function, maker.make(size, style)), size))
        if not tried[-1][0].flaws:
            break
    return min(tried, key=lambda pair: pair[0].flaws)


def choose_trials(function: FuncOp, given: Inputs = ()) -> list[Trial]:
    """`first_trial`, and a second set of inputs too, where that is cheap."""
    maker = _InputMaker(function, given)
    best, size = _best_trial(function, maker)
    best = best.measured(function)
    weights = sum(op.blob.size for op in function.walk() if isinstance(op, ge.Const))
    if given or weights > _SMALL_MODEL_BYTES:
        return [best]
    second = Trial.of(function, maker.make(size, "varied"))
    return [best, second.measured(function)] if second.flaws <= best.flaws else [best]


class _InputMaker:
    def __init__(self, function: FuncOp, given: Inputs) -> None:
        names = input_names(function)
        specs = {
            name: declared_spec(argument.type, attrs)
            for name, argument, attrs in zip(
                names, function.args, input_attrs(function), strict=True
            )
            if is_modelled(argument.type)
        }
        self._defaults = input_defaults(function)
        bound = list(specs)
        if isinstance(given, Mapping) or not len(given):
            check_input_names(dict(given), bound)
            bound = [name for name in bound if name in given]
        arrays = bind_inputs(given, bound, [specs[name] for name in bound], self._defaults)
        self._given = dict(zip(bound, arrays, strict=True))
        self._sizes: dict[Dim, int] = {
            dim: size
            for name, array in (self._defaults | self._given).items()
            if name in specs
            for dim, size in zip(specs[name].shape or (), array.shape, strict=False)
            if not isinstance(dim, int)
        }
        self._open = {
            name: spec.with_shape((2, 3)) if spec.shape is None else spec
            for name, spec in specs.items()
            if name not in self._given and name not in self._defaults
        }

    def recipes(self) -> Iterator[tuple[int | None, str]]:
        """Sizes for dynamic dimensions and styles of values, the most telling first."""
        is_static = all(spec.is_static for spec in self._open.values())
        sizes = (None, *(() if is_static else _FALLBACK_SIZES))
        styles = ("plain", "positive") if self._open else ("plain",)
        return ((size, style) for style, size in product(styles, sizes))

    def make(self, size: int | None, style: str) -> dict[str, Array]:
        sizes = dict(self._sizes)
        for spec in self._open.values() if size else ():
            for axis, dim in enumerate(spec.shape or ()):
                sizes.setdefault(dim, size if size and (axis or size < 10) else 1)
        specs = {name: spec for name, spec in self._open.items() if _fits(spec, sizes)}
        seed = int(style == "varied")
        arrays = dict(zip(specs, sample_inputs(list(specs.values()), seed, sizes), strict=True))
        generator = np.random.default_rng(seed)
        if style == "positive":
            arrays = {name: _positive(array) for name, array in arrays.items()}
        elif style == "varied":
            arrays = {name: _varied(array, generator) for name, array in arrays.items()}
            floats = {name: a for name, a in self._defaults.items() if a.dtype.kind == "f"}
            arrays |= {name: np.asarray(array * 1.5) for name, array in floats.items()}
        return self._defaults | arrays | self._given


def _fits(spec: Spec, sizes: Mapping[Dim, int]) -> bool:
    shape = [dim if isinstance(dim, int) else sizes.get(dim, 7) for dim in spec.shape or ()]
    return spec.with_shape(shape).nbytes <= _MAX_INPUT_BYTES


def _positive(array: Array) -> Array:
    """The array made positive, for graphs that take logarithms or divide by their inputs."""
    return np.ones_like(array) if array.dtype.kind in "biu" else np.asarray(abs(array))


def _varied(array: Array, generator: np.random.Generator) -> Array:
    """The array with other values, to reach the other branch, negative integers and clipping."""
    if array.dtype.kind == "b":
        return np.asarray(~array)
    if array.dtype.kind in "iu":
        choices = (2, 3, 5, 7) if array.dtype.kind == "u" else (-7, -2, -1, 2, 3, 5)
        return np.asarray(generator.choice(choices, array.shape)).astype(array.dtype)
    return np.asarray(array * 4).astype(array.dtype)
