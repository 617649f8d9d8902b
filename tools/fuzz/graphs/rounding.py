"""Telling a wrong result from one that rounding explains.

Floor, a cancelling sum or a division by almost nothing can turn the last bit of one value into any
difference at all. So the graph is evaluated again with noise in the last bits of what is inexact,
and an element may be as far off as that moves it. Every other element keeps the usual tolerance.
The ops of those runs are onnxruntime's or ONNX's, so that no fault of ours can widen the allowance.
"""

from functools import lru_cache

import ml_dtypes
import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import FusionKind
from ge_mlir.dialects.ge.regions import run_block
from ge_mlir.tensors.compare import TOLERANCES
from ge_mlir.tensors.dtypes import DType

from tools.fuzz.graphs.peers import peer_of

TRIALS = 24
ULPS = 2
_MOVES = (FusionKind.VIEW, FusionKind.INJECTIVE)
SUMS = (FusionKind.REDUCTION, FusionKind.CONTRACTION)
_CHOOSING = (ge.Maximum, ge.Minimum, ge.ClipByValue, ge.Relu, ge.Relu6, ge.MaxPoolLike)
_CHOOSING += (ge.ReduceMax, ge.ReduceMin, ge.TopKV2, ge.Sign)
_WITH_TAILS = (ge.Sigmoid, ge.GeluLike, ge.FastGelu, ge.Swish, ge.Mish, ge.Softplus)
_NORMS = (ge.LayerNormLike, ge.GroupNormLike)
_STEPPED = (ge.Floor, ge.Ceil, ge.Round, ge.ThresholdedRelu, ge.Hardmax, ge.FloorMod, ge.Mod)
_EXACT = (ge.Const, ge.Neg, ge.Abs, ge.Cast, ge.Select, ge.SelectV2, ge.MaskedFill, ge.FillLike)
_EXACT += (
    ge.Fill,
    ge.OneHot,
    ge.OnnxOneHot,
    ge.ArgExtreme,
    ge.ConcatLike,
    ge.SplitLike,
    ge.Pack,
    ge.NonZero,
)


def is_float(array):
    return DType.from_numpy(array.dtype).is_float


def _shaken(rng, array):
    if not is_float(array):
        return array
    noise = rng.uniform(-ULPS, ULPS, array.shape) * float(ml_dtypes.finfo(array.dtype).eps)
    return np.asarray(np.asarray(array, np.float64) * (1 + noise)).astype(array.dtype)


def _shaken_alike(rng, array):
    """Equal elements stay equal, so that a norm of a constant row gains no allowance."""
    values, places = np.unique(np.asarray(array, np.float64), return_inverse=True)
    return _shaken(rng, values.astype(array.dtype))[places].reshape(array.shape)


def _tail_shaken(rng, x, y):
    """Runtimes compute 1 + tanh(x) and the like, whose error is relative to the 1."""
    wide, eps = np.asarray(y, np.float64), np.finfo("d" if y.itemsize == 8 else "f").eps
    error = ULPS * eps * np.nan_to_num(abs(np.asarray(x, np.float64)), posinf=0)
    noise = rng.uniform(-1, 1, y.shape) * error
    return np.where((abs(wide) < error) & rng.choice([False, True]), 0, wide + noise).astype(
        y.dtype
    )


def _either_zero(rng, array):
    """ONNX does not say whether max(0, -0), or a sum of -0, is 0 or -0."""
    if not is_float(array):
        return array
    return np.where((array == 0) & (rng.random(array.shape) < 0.5), -array, array)


def _with_noise(rng, op, run, operands):
    if isinstance(op, _CHOOSING):
        return [_either_zero(rng, y) for y in run(operands)]
    if isinstance(op, _EXACT + _STEPPED) or op.kind in _MOVES:
        return run(operands)
    if isinstance(op, ge.FloorDiv):
        return run([_shaken(rng, operands[0]), operands[1]])
    if isinstance(op, _WITH_TAILS):
        return [_shaken(rng, _tail_shaken(rng, *operands, *run(operands)))]
    if isinstance(op, ge.LogSoftmaxV2):  # likewise the logarithm of 1 and a little
        (y,) = run([_shaken(rng, *operands)])
        return [_shaken(rng, _tail_shaken(rng, np.ones(y.shape), y))]
    if op.kind in SUMS or op.regions or isinstance(op, ge.Variadic | ge.Cumulative):
        shake = _shaken_alike if isinstance(op, _NORMS) else _shaken
        results = run([shake(rng, x) if is_float(x) else x for x in operands])
        return [_either_zero(rng, _shaken(rng, y)) for y in results]
    return [_shaken(rng, y) for y in run(operands)]


@lru_cache(maxsize=1)
def _spreads(case):
    """How far noise moves each element of each output. It stops at an op that has no peer."""
    rng, spreads = np.random.default_rng(0), [np.zeros(y.shape) for y in case.expected]
    peers = {
        op: peer_of(op, operands, results) or (lambda _, results=results: results)
        for op, operands, results in case.steps
    }

    def outputs(is_noisy):
        def run(op, operands):
            if isinstance(op, ge.Const):
                return [op.array()]
            return _with_noise(rng, op, peers[op], operands) if is_noisy else peers[op](operands)

        return run_block(case.block, case.inputs, run)

    quiet = None
    for _ in range(TRIALS):
        try:
            quiet, noisy = quiet or outputs(False), outputs(True)
        except Exception:  # the noise made a divisor 0, or an index too large
            continue
        for index, (y, plain) in enumerate(zip(noisy, quiet, strict=True)):
            fits = y.shape == plain.shape == spreads[index].shape
            spreads[index] = np.maximum(spreads[index], _gaps(y, plain) if fits else np.inf)
    return spreads


def _gaps(found, expected):
    ours, theirs = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    is_same = (found == expected) | (np.isnan(ours) & np.isnan(theirs))
    if not is_float(expected):
        return np.where(is_same, 0, np.inf)
    return np.where(is_same, 0, np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf))


def rounding_explains(case, outputs):
    for found, expected, spread in zip(outputs, case.expected, _spreads(case), strict=True):
        if (found.shape, found.dtype) != (expected.shape, expected.dtype):
            return False
        wide = np.asarray(expected, np.float64)
        largest = abs(wide[np.isfinite(wide)]).max(initial=0)
        allowed = TOLERANCES.get(DType.from_numpy(expected.dtype), 0) * largest + 2 * spread
        if (_gaps(found, expected) > allowed).any():
            return False
    return True
