"""Random formulas of sizes, each with a function that computes it on plain integers."""

import contextlib
import itertools
import operator

from ge_mlir.tensors.symbolic import FUNCTIONS, variable

POINTS = [
    {"a": a, "b": b, "_c": c}
    for a, b, c in itertools.product((0, 1, 2, 7, 64), (0, 1, 5), (-9, -1, 0, 3))
]
_OPERATIONS = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul)),
    (FUNCTIONS["//"], operator.floordiv),
    (FUNCTIONS["min"], min),
    (FUNCTIONS["max"], max),
]


def values_of(compute):
    """The value at each point where nothing is divided by 0."""
    for point in POINTS:
        with contextlib.suppress(ZeroDivisionError):
            yield point, compute(point)


def random_formula(rng, depth):
    if not depth:
        leaf = rng.choice([*POINTS[0], *POINTS[0], -2, 1, 2, 3, 4])
        return variable(leaf) if leaf in POINTS[0] else leaf, lambda point: point.get(leaf, leaf)
    (a, f), (b, g) = (random_formula(rng, rng.choice([0, depth - 1])) for _ in range(2))
    symbolic, plain = rng.choice(_OPERATIONS)
    return symbolic(a, b), lambda point: plain(f(point), g(point))
