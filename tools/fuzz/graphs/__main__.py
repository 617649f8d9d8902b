"""Run random graphs in every way that ge-mlir has, and save those that go wrong, shrunk."""

import argparse
import sys
from pathlib import Path

from ge_mlir.testing.graphs.case import Case

from tools.fuzz.graphs import campaign
from tools.fuzz.graphs.models import Model
from tools.fuzz.graphs.routes import FAULT, MODEL_ROUTES, ROUTES, verdict_of


def replay(path):
    cls, names = (Model, MODEL_ROUTES) if path.suffix == ".onnxtxt" else (Case, ROUTES)
    case = cls.load(path)
    verdicts = {name: verdict_of(name, case) for name in names}
    for name, (kind, reason) in verdicts.items():
        print(f"{name:16}{kind} {reason}")
    return any(verdict.kind == FAULT for verdict in verdicts.values())


def main():
    parser = argparse.ArgumentParser(prog="tools.fuzz.graphs", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="how many graphs")
    parser.add_argument("--seed", type=int, default=0, help="that of the first graph")
    parser.add_argument("-o", type=Path, default=Path("build/fuzz"), help="where faults are saved")
    parser.add_argument(
        "--routes", nargs="+", choices=ROUTES | MODEL_ROUTES, help="run every graph by these"
    )
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check a saved graph or model")
    arguments = parser.parse_args()
    if arguments.replay:
        return replay(arguments.replay)
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    return campaign.run(seeds, arguments.o, arguments.routes) > 0


if __name__ == "__main__":
    sys.exit(main())
