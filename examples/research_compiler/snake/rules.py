"""What the ops of `snake` mean, so that ge-mlir can check and compile them as they are."""

import numpy as np

from ge_mlir.passes import element_formula, kernel, reference, shape_rule
from snake.dialect import Activate, Envelope


@element_formula(Activate)
def activate(op, x):
    frequency = op.frequency.value.data
    return x + np.sin(frequency * x) ** 2 / frequency


@reference(Activate)
def activate_by_cosine(op, x):
    """Without it, the formula would be the reference. Another way to the result checks more."""
    frequency = op.frequency.value.data
    return x + (1 - np.cos(2 * frequency * x.astype(np.float64))) / (2 * frequency)


@shape_rule(Envelope)
def envelope_shape(op, x):
    rows, samples = x.dims(2, "x")
    return x.with_shape((rows, samples // op.hop.value.data))


@reference(Envelope)
def envelope(op, x):
    level, levels, hop = np.zeros(len(x)), np.zeros_like(x), op.hop.value.data
    for sample in range(x.shape[1]):
        levels[:, sample] = level = np.maximum(abs(x[:, sample]), level * op.decay.value.data)
    return levels[:, hop - 1 :: hop]


@kernel(Envelope)
def envelope_kernel(op, code, x, y):
    hop, decay = op.hop.value.data, op.decay.value.data

    def follow(row):
        def over_a_hop(step, level):
            for offset in range(hop):  # Python's own loop unrolls
                level = np.maximum(abs(x[row, step * hop + offset]), level * decay)
            y[row, step] = level
            return level

        code.fold(y.shape[1], over_a_hop, x.dtype.type(0))

    for (row,) in code.parallel(y.shape[:1]):
        follow(row)
