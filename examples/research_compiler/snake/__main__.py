"""python -m snake FILE [--pass NAME]... [--run X.npy]"""

import argparse
import sys

import numpy as np

import ge_mlir
from ge_mlir.passes import Optimize
from snake.dialect import SNAKE
from snake.passes import LowerSnake, SinkActivations

OWN_PASSES = {each.name: each for each in (SinkActivations(), LowerSnake())}
PIPELINE = [*OWN_PASSES.values(), Optimize(goal="compile")]


def main() -> None:
    parser = argparse.ArgumentParser("snake", usage=__doc__)
    parser.add_argument("file")
    parser.add_argument(
        "--pass", dest="passes", action="append", default=[], help="ours or ge-opt's"
    )
    parser.add_argument("--run", metavar="X.npy", help="compile, and run on this input")
    options = parser.parse_args()

    module = ge_mlir.load(options.file, dialects=[SNAKE])
    ge_mlir.run_passes(module, [OWN_PASSES.get(name, name) for name in options.passes])
    if options.run is None:
        return print(ge_mlir.to_mlir(module))
    result = ge_mlir.compile(module, passes=PIPELINE)
    print("kernels:", *(group.title for group in result.groups), sep="\n  ")
    (y,) = result.require_program().run([np.load(options.run)])
    return print("result:", *(f"{value:.4f}" for value in y.flat))


if __name__ == "__main__":
    try:
        main()
    except ge_mlir.GeError as error:
        sys.exit(str(error))
