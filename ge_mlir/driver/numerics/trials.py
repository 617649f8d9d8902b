"""Choosing inputs on which a graph runs, and which tell a wrong rewrite from a right one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ge_mlir.analysis.quantized import rounding_slack, rounds_to_codes
from ge_mlir.analysis.tracing import Distortion, RunRecord, Tracer, Unknown, sample_bytes
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.signature import declared_spec, input_attrs, input_defaults, input_names
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.driver.numerics.indices import lookups
from ge_mlir.driver.numerics.stand_ins import StandIns, token
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.inputs import Inputs, bind_inputs, check_input_names
from ge_mlir.tensors.samples import sample_inputs
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import Dim

_SMALL_MODEL_BYTES = 16 << 20
"""A model with no more weights than this is worth more trials."""

_MOST_SINGLE_ONES = 4
"""How many dynamic dimensions get a trial in which they alone are 1, and so may broadcast."""

_RANGED = ("ranged", "varied")

_MAX_INPUT_BYTES = 1 << 30

_FALLBACK_SIZES = (3, 1, 32, 224)
"""For graphs that refuse small unequal sizes: unnamed ones may have to agree, or fit a window."""


@dataclass
class Trial:
    """One set of inputs, and the record of the function's last run on them."""

    inputs: dict[str, Array]
    names: list[str]
    """Of all the function's inputs, at the start."""
    max_bytes: int
    stand_ins: StandIns | None
    is_cheap: bool
    """Whether the function is small enough to be run many times."""
    last: RunRecord = field(default_factory=RunRecord)
    slack: list[float] = field(default_factory=list)
    """For each output, the error that quantising alone can cause. Empty if there is none."""

    @staticmethod
    def of(function: FuncOp, inputs: dict[str, Array], *, makes_up: bool = True) -> Trial:
        """With `makes_up`, an op that has no reference is given made-up results."""
        weights = sum(op.blob.size for op in function.walk() if isinstance(op, ge.Const))
        stand_ins, is_cheap = StandIns() if makes_up else None, weights <= _SMALL_MODEL_BYTES
        trial = Trial(inputs, input_names(function), sample_bytes(function), stand_ins, is_cheap)
        trial.last = trial.run(function)
        return trial

    def measured(self, function: FuncOp) -> Trial:
        """The same trial, with its `slack`."""
        if not rounds_to_codes(function):
            return self
        slack = rounding_slack(partial(self.outputs, function), self.last.outputs)
        return replace(self, slack=slack)

    def tracer(self, distortion: Distortion | None = None, **options: Any) -> Tracer:
        stand_in = self.stand_ins.for_one_run() if self.stand_ins else None
        return Tracer(stand_in=stand_in, distortion=distortion, **options)

    def run(self, function: FuncOp) -> RunRecord:
        return self._trace(function, self.tracer(max_bytes=self.max_bytes))

    def outputs(
        self, function: FuncOp, distortion: Distortion | None = None
    ) -> list[Array | Unknown]:
        return self._trace(function, self.tracer(distortion)).outputs

    def arrays(self, function: FuncOp, wanted: Collection[SSAValue]) -> dict[SSAValue, Array]:
        """The whole of each of these values, if it can be computed."""
        return self._trace(function, self.tracer(wanted=wanted)).whole

    def _trace(self, function: FuncOp, tracer: Tracer) -> RunRecord:
        # A pass may rename the inputs, or drop those that nothing reads.
        names = self.names if len(function.args) == len(self.names) else input_names(function)
        arguments = [
            self.inputs[name]
            if name in self.inputs
            else Unknown(f"no value can be made up for the input '{name}'", location_of(function))
            for name in names
        ]
        return tracer.trace(function, arguments)

    @property
    def flaws(self) -> int:
        """How many outputs fail or are all NaN on these inputs, and so check nothing."""
        outputs = self.last.outputs
        return sum(x.is_failure if isinstance(x, Unknown) else is_all_nan(x) for x in outputs)


def is_all_nan(array: Array) -> bool:
    return bool(array.size and (array != array).all())


def first_trial(function: FuncOp, given: Inputs = (), *, makes_up: bool = True) -> Trial:
    """The given inputs, with seeded values for the rest."""
    return _best_trial(function, _InputMaker(function, given), makes_up)[0]


def _best_trial(
    function: FuncOp, maker: _InputMaker, makes_up: bool = True
) -> tuple[Trial, int | None, str]:
    """The trial in which the fewest outputs fail, and the size and style that made it."""
    tried = []
    for size, style in maker.recipes():
        tried.append((Trial.of(function, maker.make(size, style), makes_up=makes_up), size, style))
        if not tried[-1][0].flaws:
            break
    return min(tried, key=lambda row: row[0].flaws)


def choose_trials(function: FuncOp, given: Inputs = ()) -> list[Trial]:
    """`first_trial`, and unless inputs are given, others that the function runs on as well."""
    maker = _InputMaker(function, given)
    best, size, style = _best_trial(function, maker)
    others = []
    if not len(given):
        if best.is_cheap or best.last.branches:
            others.append(maker.make(size, "varied"))
        dims = maker.dynamic_dims()
        alone = [[dim] for dim in dims[:_MOST_SINGLE_ONES]] if best.is_cheap and dims[1:] else []
        others += [maker.make(size, style, ones) for ones in filter(None, [dims, *alone])]
    trials = [best, *(Trial.of(function, inputs) for inputs in others)]
    if not best.is_cheap and trials[1:] and trials[-1].flaws > best.flaws and dims[1:]:
        trials[-1] = Trial.of(function, maker.make(size, style, dims[:1]))  # often the batch
    return [trial.measured(function) for trial in trials if trial.flaws <= best.flaws]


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
        self._tokens = {name: token(n) for n, name in enumerate(names) if name not in specs}
        self._ranges = {
            names[argument.index]: min(lengths.values())
            for argument, lengths in lookups(function).items()
        }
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
        ranged = ["ranged"] if self._ranges.keys() & self._open.keys() else []
        return ((size, style) for style, size in product((*ranged, *styles), sizes))

    def dynamic_dims(self) -> list[Dim]:
        dims = (dim for spec in self._open.values() for dim in spec.shape or ())
        return list(dict.fromkeys(d for d in dims if not (isinstance(d, int) or d in self._sizes)))

    def make(self, size: int | None, style: str, ones: Sequence[Dim] = ()) -> dict[str, Array]:
        sizes = self._sizes | dict.fromkeys(ones, 1)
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
        for name in (name for name in arrays if name in self._ranges and style in _RANGED):
            arrays[name] = _indices(arrays[name], self._ranges[name], generator)
        return self._tokens | self._defaults | arrays | self._given


def _fits(spec: Spec, sizes: Mapping[Dim, int]) -> bool:
    shape = [dim if isinstance(dim, int) else sizes.get(dim, 7) for dim in spec.shape or ()]
    return spec.with_shape(shape).nbytes <= _MAX_INPUT_BYTES


def _indices(like: Array, length: int, generator: np.random.Generator) -> Array:
    """Indices from all of an axis, its two ends among them. A negative one stays negative."""
    length = min(length, np.iinfo(like.dtype).max)
    indices = np.asarray(generator.integers(0, length, like.shape))
    if like.size > 2:
        indices.flat[0], indices.flat[-1] = 0, length - 1
    return np.where(like < -5, indices - length, indices).astype(like.dtype)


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
