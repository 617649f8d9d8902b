"""Time one compile for every shape beside onnxruntime, on the same seeded requests.

No request repeats a shape, so every shape is new to both. Text has a batch of 1 to 4 and 5 to 128
tokens; images have a batch of 1 to 4, and a height and a width of 64 to 256. The peer is that of
tools/benchmarks/runtime.py. Each of the two runs a few requests in its turn.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import ge_mlir

from tools.benchmarks.runtime import (
    open_session,
    optimised_for_peer,
    peak_mib,
    take_turns,
)

MODELS = ("minilm", "bert_dynamic", "resnet50_dynamic")
TURN = 4
"""Requests in a row. onnxruntime's threads spin after the last, and then need a pause."""

FEEDS = """
import json, sys, numpy
ports, shapes = json.loads(open(sys.argv[2]).read())
def feeds():
    for shape in shapes:
        yield {name: numpy.ones(shape, dtype) for name, dtype in ports}
"""
OUR_PROCESS = f"""{FEEDS}
import ge_mlir
program = ge_mlir.load_program(sys.argv[1])
for feed in feeds(): program.run(feed)
assert not {{"xdsl", "llvmlite"}} & set(sys.modules)
"""
PEER_PROCESS = f"""{FEEDS}
import onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
for feed in feeds(): session.run(None, feed)
"""


def draw_shapes(is_image, count, seed):
    """Different shapes, at random. Text has too few for a long list, so it may then be longer."""
    if is_image:
        every = [
            (n, 3, *size)
            for n in range(1, 5)
            for size in itertools.product(range(64, 257), repeat=2)
        ]
    else:
        every = [(n, size) for n in range(1, 5) for size in range(5, max(129, count // 4 + 6))]
    return [every[index] for index in np.random.default_rng(seed).permutation(len(every))[:count]]


def make_feed(program, shape, rng):
    def array(name, spec):
        if spec.dtype.is_float:
            return rng.standard_normal(shape, np.float32)
        return rng.integers(1000, 20000, shape) if name == "input_ids" else np.ones(shape, np.int64)

    return {name: array(name, spec) for name, spec in program.inputs}


def total_seconds(ours, theirs, feeds):
    """The total time of each, and our largest error as a share of the largest output."""
    totals, error = [0.0, 0.0], 0.0
    for start in range(0, len(feeds), TURN):
        results = [[], []]
        for side, run in enumerate((ours, theirs)):
            time.sleep(0.15)
            began = time.perf_counter()
            results[side] = [run(feed) for feed in feeds[start : start + TURN]]
            totals[side] += time.perf_counter() - began
        pairs = zip(*map(itertools.chain.from_iterable, results), strict=True)
        error = max(error, *(abs(y - z).max() / abs(z).max() for y, z in pairs))
    return totals, error


def peak_of(script, model, program, shapes, folder):
    ports = [(name, str(spec.dtype.numpy)) for name, spec in program.inputs]
    (folder / "shapes.json").write_text(json.dumps([ports, shapes]))
    return peak_mib(script, model, folder / "shapes.json")


def measure(model, folder, options):
    """Pairs of our figure and its yardstick, by column; and our error."""
    peer, ours = optimised_for_peer(model, folder), folder / "ours.gem"
    result = ge_mlir.compile(ge_mlir.load(model))
    for label in result.fallbacks:
        print(f"{model.stem}: {label} runs by NumPy", file=sys.stderr)
    result.require_program().save(ours)
    del result
    program = ge_mlir.load_program(ours)
    is_image = program.inputs[0].spec.rank == 4
    shapes = draw_shapes(is_image, options.requests * len(options.threads), options.seed)
    rng, pairs, worst = np.random.default_rng(options.seed), {}, 0.0
    for turn, threads in enumerate(options.threads):
        session = open_session(peer, threads)
        feeds = [make_feed(program, s, rng) for s in shapes[turn :: len(options.threads)]]
        runs = (lambda x, n=threads: program.run(x, n), lambda x, s=session: s.run(None, x))
        pairs[f"s, {threads} thread{'s' * (threads > 1)}"], error = total_seconds(*runs, feeds)
        worst = max(worst, error)
    if not options.no_fixed:
        feed = make_feed(program, (1, 3, 224, 224) if is_image else (1, 128), rng)
        module = ge_mlir.load(model, {name: x.shape for name, x in feed.items()})
        fixed = ge_mlir.compile(module).require_program()
        runs = (lambda: program.run(feed, 1), lambda: fixed.run(feed, 1))
        pairs["ms, general beside fixed code"] = take_turns(runs, 4)
    if not options.no_memory:
        shapes = shapes[: options.requests]
        pairs["MiB"] = [
            peak_of(script, path, program, shapes, folder)
            for script, path in ((OUR_PROCESS, ours), (PEER_PROCESS, peer))
        ]
    if options.growth:
        many = sorted(
            draw_shapes(is_image, options.growth, options.seed), key=np.prod, reverse=True
        )
        pairs[f"MiB, {options.growth} shapes beside their 10 largest"] = [
            peak_of(OUR_PROCESS, ours, program, some, folder) for some in (many[::-1], many[:10])
        ]
    return pairs, worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as written by tools/models/make.py")
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--requests", type=int, default=40, help="per model and thread count")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--growth", type=int, metavar="SHAPES", help="also run this many shapes")
    parser.add_argument("--no-memory", action="store_true")
    parser.add_argument("--no-fixed", action="store_true")
    options = parser.parse_args()
    ratios = []
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            pairs, error = measure(options.folder / f"{name}.onnx", Path(folder), options)
        if not ratios:
            print("| Model |", *(f"{kind} | ratio |" for kind in pairs), "error |")
            print("|---" * (2 + 2 * len(pairs)) + "|")
        ratios.append([ours / theirs for ours, theirs in pairs.values()])
        cells = (f"{a:.4g} / {b:.4g} | {a / b:.2f} |" for a, b in pairs.values())
        print(f"| {name} |", *cells, f"{error:.0e} |", flush=True)
    means = (f"| {geometric_mean(column):.2f} |" for column in zip(*ratios, strict=True))
    print("| geometric mean |", *means, "|")


if __name__ == "__main__":
    main()
