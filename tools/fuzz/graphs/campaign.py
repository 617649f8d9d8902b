"""Checking many seeds in a worker process, which a wrong kernel may kill."""

import gc
import multiprocessing
import signal
import warnings
from collections import Counter

import numpy as np

from ge_mlir import GeError
from ge_mlir.testing.graphs.shrink import shrink

from tools.fuzz.graphs.generate import generate
from tools.fuzz.graphs.models import generate_model
from tools.fuzz.graphs.routes import FAULT, MODEL_ROUTES, Verdict, routes_of, verdict_of

SEEDS_PER_WORKER = 500
"""A worker is replaced now and then, so that a fault depends little on the graphs before it."""
PATIENCE_SECONDS = 120


def check_seed(seed, folder=None, names=None):
    """A verdict by each route. With a folder, the first fault is shrunk and saved there."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        names = names or routes_of(seed)
        try:
            case = generate(seed)
        except GeError as error:
            return {"reference": Verdict(FAULT, f"it refuses sound operands: {error}")}
        model = generate_model(seed) if MODEL_ROUTES.keys() & set(names) else None
        warnings.simplefilter("error", RuntimeWarning)  # NumPy's must not reach a user
        verdicts = {n: verdict_of(n, model if n in MODEL_ROUTES else case) for n in names}
        failed = [name for name, verdict in verdicts.items() if verdict.kind == FAULT]
        for name in failed if folder else ():
            stem = folder / f"{seed}-{name}"
            if name in MODEL_ROUTES:
                model.save(stem)
                verdicts[name] = Verdict(FAULT, f"{stem}.onnxtxt: {verdicts[name].reason}")
                continue
            small = shrink(case, lambda c, name=name: verdict_of(name, c).kind == FAULT)
            small.save(stem)
            ops = " ".join(op.name.removeprefix("ge.") for op, *_ in small.steps)
            verdicts[name] = Verdict(
                FAULT, f"{stem}.mlir ({ops}): {verdict_of(name, small).reason}"
            )
    return verdicts


def _work(seeds, folder, names, pipe):
    gc.set_threshold(50_000)
    for seed in seeds:
        signal.alarm(PATIENCE_SECONDS)
        pipe.send(check_seed(seed, folder, names))


def verdicts_by_seed(seeds, folder, names):
    context = multiprocessing.get_context("fork")
    while seeds:
        batch, (ours, theirs) = seeds[:SEEDS_PER_WORKER], context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(batch, folder, names, theirs), daemon=True)
        worker.start()
        theirs.close()
        for seed in batch:
            seeds = seeds[1:]
            try:
                yield seed, ours.recv()
            except EOFError:
                yield seed, {"worker": Verdict(FAULT, "it died or hung")}
                break
        worker.join()


def run(seeds, folder, names=None):
    """Print each fault, and then the counts. Gives the number of faults."""
    counts = Counter()
    for seed, verdicts in verdicts_by_seed(seeds, folder, names):
        for name, (kind, reason) in verdicts.items():
            counts[name, kind, "" if kind == FAULT else reason] += 1
            if kind == FAULT:
                print(f"seed {seed}, {name}: {' '.join(reason.split())}", flush=True)
    print(f"{len(seeds)} graphs")
    for (name, kind, reason), count in sorted(counts.items()):
        print(f"{name:16}{count:7} {kind}{': ' * bool(reason)}{reason}")
    return sum(count for (_, kind, _), count in counts.items() if kind == FAULT)
