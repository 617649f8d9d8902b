"""Telling a wrong result from one that rounding explains, by noise in the last bits.

The ops of the noisy runs are onnxruntime's or ONNX's, so that no fault of ours can widen the
allowance. Every element that the noise does not move keeps the usual tolerance.
"""

from functools import lru_cache

import numpy as np

from ge_mlir.analysis.rounding import Noise, gaps
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import run_block
from ge_mlir.tensors.compare import TOLERANCES
from ge_mlir.tensors.dtypes import DType

from tools.fuzz.graphs.peers import peer_of

TRIALS = 24


@lru_cache(maxsize=1)
def _spreads(case):
    """How far noise moves each element of each output. It stops at an op that has no peer."""
    noise, spreads = Noise(np.random.default_rng(0)), [np.zeros(y.shape) for y in case.expected]
    peers = {
        op: peer_of(op, operands, results) or (lambda _, results=results: results)
        for op, operands, results in case.steps
    }

    def outputs(is_noisy):
        def run(op, operands):
            if isinstance(op, ge.Const):
                return [op.array()]
            return noise(op, peers[op], operands) if is_noisy else peers[op](operands)

        return run_block(case.block, case.inputs, run)

    quiet = None
    for _ in range(TRIALS):
        try:
            quiet, noisy = quiet or outputs(False), outputs(True)
        except Exception:  # the noise made a divisor 0, or an index too large
            continue
        for index, (y, plain) in enumerate(zip(noisy, quiet, strict=True)):
            fits = y.shape == plain.shape == spreads[index].shape
            spreads[index] = np.maximum(spreads[index], gaps(y, plain) if fits else np.inf)
    return spreads


def rounding_explains(case, outputs):
    for found, expected, spread in zip(outputs, case.expected, _spreads(case), strict=True):
        if (found.shape, found.dtype) != (expected.shape, expected.dtype):
            return False
        wide = np.asarray(expected, np.float64)
        largest = abs(wide[np.isfinite(wide)]).max(initial=0)
        allowed = TOLERANCES.get(DType.from_numpy(expected.dtype), 0) * largest + 2 * spread
        if (gaps(found, expected) > allowed).any():
            return False
    return True
