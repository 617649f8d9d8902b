"""Telling a wrong result from one that rounding explains.

Floor, a cancelling sum or a division by almost nothing can turn the last bit of one value into any
difference at all. So a graph is evaluated again: in float64, and with noise in the last bits of
what is inexact. An element may be as far off as that moves it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import Operation

from ge_mlir.analysis.tracing import Distortion, Runner, Unknown
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import FusionKind, only_moves
from ge_mlir.dialects.ge.foreign import as_ours
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.compare import TOLERANCES
from ge_mlir.tensors.dtypes import DType

SUMS = (FusionKind.REDUCTION, FusionKind.CONTRACTION)
_CHOOSING: tuple[type, ...] = (
    *(ge.Maximum, ge.Minimum, ge.ClipByValue, ge.Relu, ge.Relu6, ge.MaxPoolLike),
    *(ge.ReduceMax, ge.ReduceMin, ge.TopKV2, ge.Sign),
)
_WITH_TAILS = (ge.Sigmoid, ge.GeluLike, ge.FastGelu, ge.Swish, ge.Mish, ge.Softplus)
_NORMS = (ge.LayerNormLike, ge.GroupNormLike)
_EXACT: tuple[type, ...] = (
    *(ge.Floor, ge.Ceil, ge.Round, ge.ThresholdedRelu, ge.Hardmax, ge.FloorMod, ge.Mod),
    *(ge.Const, ge.Neg, ge.Abs, ge.Cast, ge.Select, ge.SelectV2, ge.MaskedFill, ge.FillLike),
    *(ge.Fill, ge.OneHot, ge.OnnxOneHot, ge.ArgExtreme, ge.ConcatLike, ge.SplitLike, ge.Pack),
    ge.NonZero,
)
_EPSILONS = {DType.F16: 2.0**-10, DType.BF16: 2.0**-7, DType.F32: 2.0**-23, DType.F64: 2.0**-52}
_TRIALS = 8
_MARGIN = 4
"""A few draws of noise may all be small, so an element is allowed this many times their spread."""

Evaluation: TypeAlias = Callable[[Distortion | None], Sequence[Array | Unknown]]
"""Gives the outputs of one graph on one set of inputs."""


def is_float(array: Array) -> bool:
    return DType.from_numpy(array.dtype) in _EPSILONS


def epsilon(array: Array) -> float:
    return _EPSILONS.get(DType.from_numpy(array.dtype), 0)


def gaps(found: Array, expected: Array) -> Array:
    """How far apart each pair of elements is. Integers and NaNs are equal, or infinitely far."""
    ours, theirs = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    is_same = (found == expected) | (np.isnan(ours) & np.isnan(theirs))
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf)
    return np.where(is_same, 0, apart if is_float(expected) else np.inf)


@dataclass(frozen=True)
class Noise:
    """Runs an op as another runtime might, which rounds otherwise."""

    generator: np.random.Generator
    ulps: float = 2
    shakes_operands: bool = False
    """Whether every inexact op may cancel inside, as one that a pass has fused can."""
    least_epsilon: float = 0

    def __call__(self, op: Operation, run: Runner, operands: Sequence[Array]) -> Sequence[Array]:
        if isinstance(op, _CHOOSING):
            return [self._either_zero(y) for y in run(operands)]
        if isinstance(op, _EXACT) or only_moves(op):
            return run(operands)
        if isinstance(op, ge.FloorDiv):
            return run([self._shaken(operands[0]), operands[1]])
        if isinstance(op, _WITH_TAILS):
            return [self._shaken(self._tail_shaken(operands[0], run(operands)[0]))]
        if isinstance(op, ge.LogSoftmaxV2):  # likewise the logarithm of 1 and a little
            (y,) = run([self._shaken(operands[0])])
            return [self._shaken(self._tail_shaken(np.ones(y.shape), y))]
        is_sum = getattr(op, "kind", None) in SUMS or isinstance(op, ge.Variadic | ge.Cumulative)
        if is_sum or op.regions or (self.shakes_operands and _gives_floats(op)):
            shake = self._shaken_alike if isinstance(op, _NORMS) else self._shaken
            results = run([shake(x) if is_float(x) else x for x in operands])
            return [self._either_zero(self._shaken(y)) for y in results]
        return [self._shaken(y) for y in run(operands)]

    def _shaken(self, array: Array) -> Array:
        if not is_float(array):
            return array
        unit = max(epsilon(array), self.least_epsilon)
        noise = self.generator.uniform(-self.ulps, self.ulps, array.shape) * unit
        return np.asarray(np.asarray(array, np.float64) * (1 + noise)).astype(array.dtype)

    def _shaken_alike(self, array: Array) -> Array:
        """Equal elements stay equal, so that a norm of a constant row gains no allowance."""
        values, places = np.unique(np.asarray(array, np.float64), return_inverse=True)
        return self._shaken(values.astype(array.dtype))[places].reshape(array.shape)

    def _tail_shaken(self, x: Array, y: Array) -> Array:
        """Runtimes compute 1 + tanh(x) and the like, whose error is relative to the 1."""
        wide, unit = (
            np.asarray(y, np.float64),
            _EPSILONS[DType.F64 if y.itemsize == 8 else DType.F32],
        )
        error = self.ulps * unit * np.nan_to_num(abs(np.asarray(x, np.float64)), posinf=0)
        noise = self.generator.uniform(-1, 1, y.shape) * error
        vanishes = (abs(wide) < error) & self.generator.choice([False, True])
        return np.where(vanishes, 0, wide + noise).astype(y.dtype)

    def _either_zero(self, array: Array) -> Array:
        """ONNX does not say whether max(0, -0), or a sum of -0, is 0 or -0."""
        if not is_float(array):
            return array
        return np.where((array == 0) & (self.generator.random(array.shape) < 0.5), -array, array)


def _gives_floats(op: Operation) -> bool:
    return any(is_modelled(y.type) and ge.spec_of(y).dtype.is_float for y in op.results)


def _widened(array: Array) -> Array:
    return np.asarray(array, np.float64) if is_float(array) else array


def in_float64(op: Operation, run: Runner, operands: Sequence[Array]) -> Sequence[Array]:
    """Run an op without its rounding. A Cast still rounds, since that is what it is for."""
    if (ours := as_ours(op)) and not (op.regions or isinstance(op, ge.Opaque)):
        with suppress(GeError):
            return [*map(_widened, ours.run([*map(_widened, operands)]))]
    stored = [
        x.astype(ge.spec_of(value).dtype.numpy) if is_float(x) else x
        for value, x in zip(op.operands, operands, strict=True)
    ]
    return [*map(_widened, run(stored))]


def suspects(found: Array, expected: Array, floor: float = 0) -> Array:
    """Which elements differ by more than `floor`, and by much for the output or for themselves."""
    tolerance = TOLERANCES.get(DType.from_numpy(expected.dtype), 0)
    return _beyond(gaps(found, expected), expected, tolerance, floor)


def _beyond(apart: Array, expected: Array, tolerance: float, floor: Array | float) -> Array:
    sizes = np.nan_to_num(abs(np.asarray(expected, np.float64)), posinf=0)
    allowed = np.minimum(tolerance * sizes.max(initial=0), min(100 * tolerance, 0.25) * sizes)
    return np.asarray((apart > allowed + floor) & (apart > 0))


class Judge:
    """Decides whether two graphs differ by more than rounding, on one set of inputs."""

    def __init__(self, old: Evaluation, new: Evaluation, trials: int = _TRIALS) -> None:
        self._sides, self._trials = (old, new), trials
        self._wide: list[Sequence[Array | Unknown]] = []
        self._noisy: list[list[Sequence[Array | Unknown]]] = []

    def difference(
        self, output: int, found: Array, expected: Array, floor: float = 0
    ) -> str | None:
        """Describe an element of an output that is wrong, by its own scale or that of all."""
        if not (wrong := suspects(found, expected, floor)).any():
            return None
        tolerance, apart = (
            TOLERANCES.get(DType.from_numpy(expected.dtype), 0),
            gaps(found, expected),
        )
        with np.errstate(all="ignore"):
            self._wide = self._wide or [side(in_float64) for side in self._sides]
            old, new = (outputs[output] for outputs in self._wide)
            if _has_shape(old, found) and _has_shape(new, found):
                assert not isinstance(old, Unknown) and not isinstance(new, Unknown)
                wrong &= _beyond(gaps(new, old), old, tolerance, floor)
            spreads = [np.zeros(found.shape), np.zeros(found.shape)]
            for trial in range(self._trials):
                if not wrong.any():
                    return None
                for side, quiet in enumerate((expected, found)):
                    noisy = self._with_noise(trial)[side][output]
                    if not isinstance(noisy, Unknown):
                        moved = gaps(noisy, quiet) if noisy.shape == quiet.shape else np.inf
                        spreads[side] = np.maximum(spreads[side], moved)
                wrong &= _beyond(apart, expected, tolerance, floor + _MARGIN * sum(spreads))
        if not wrong.any():
            return None
        worst = np.unravel_index(np.argmax(np.where(wrong, apart, -1)), apart.shape)
        place = f"at {[int(index) for index in worst]}: " if worst else ""
        return f"{place}expected {expected[worst]!s}, found {found[worst]!s}"

    def _with_noise(self, trial: int) -> list[Sequence[Array | Unknown]]:
        if trial == len(self._noisy):
            # Attributes have 32 bits, so a rewrite in float64 may be no more exact than that.
            generator, least = np.random.default_rng(trial), _EPSILONS[DType.F32]
            noise = Noise(generator, shakes_operands=True, least_epsilon=least)
            self._noisy.append([side(noise) for side in self._sides])
        return self._noisy[trial]


def _has_shape(array: Array | Unknown, like: Array) -> bool:
    return not isinstance(array, Unknown) and array.shape == like.shape
