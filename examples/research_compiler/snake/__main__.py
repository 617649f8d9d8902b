"""python -m snake FILE [--pass NAME]... [--run X.npy [--own-policies]]"""

import argparse
import sys

import numpy as np

import ge_mlir
from ge_mlir.passes import Optimize
from snake import policies, rules  # noqa: F401
from snake.dialect import SNAKE
from snake.passes import LowerSnake, SinkActivations

OWN_PASSES = {each.name: each for each in (SinkActivations(), LowerSnake())}
PIPELINE = [SinkActivations(), Optimize(goal="compile")]
POLICIES = {"fusion": policies.products_alone, "tile": policies.tallest_tile}


def main() -> None:
    parser = argparse.ArgumentParser("snake", usage=__doc__)
    parser.add_argument("file")
    parser.add_argument(
        "--pass", dest="passes", action="append", default=[], help="ours or ge-opt's"
    )
    parser.add_argument("--run", metavar="X.npy", help="compile, and run on this input")
    parser.add_argument("--own-policies", action="store_true", help="for fusion and for tiles")
    options = parser.parse_args()

    module = ge_mlir.load(options.file, dialects=[SNAKE])
    ge_mlir.run_passes(module, [OWN_PASSES.get(name, name) for name in options.passes])
    if options.run is None:
        return print(ge_mlir.to_mlir(module))
    chosen = POLICIES if options.own_policies else {}
    result = ge_mlir.compile(module, passes=PIPELINE, verify_numerics=True, **chosen)
    print("kernels:", *(group.title for group in result.groups), sep="\n  ")
    (y,) = result.require_program().run(inputs := [np.load(options.run)])
    np.testing.assert_allclose(y, ge_mlir.evaluate(module, inputs)[0], rtol=1e-5, atol=1e-6)
    return print("result:", *(f"{value:.4f}" for value in y.flat))


if __name__ == "__main__":
    try:
        main()
    except ge_mlir.GeError as error:
        sys.exit(str(error))
