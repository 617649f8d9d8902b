"""How evenly a model's work items divide among 1 to 64 threads, measured on one core.

Each launch is cut into equal ranges of items, as the launcher cuts it, and each range is timed by
itself. A launch lasts as long as its slowest range. The balance is the mean range's time over the
slowest's; the efficiency is the time of the uncut launches over that of all threads, so it also
counts work that threads repeat. Neither counts shared memory bandwidth, or waiting at a barrier.
"""

import argparse
import ctypes
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

import ge_mlir

from tools.benchmarks.dynamic import make_feed

MODELS = ("resnet50", "rand_densenet121", "bert", "minilm", "bert_dynamic", "resnet50_dynamic")
THREADS = (1, 2, 3, 4, 8, 16, 32, 64)
KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)


def run_items(kernel, table, scratch, begin, end):
    kernel(table, begin, end, scratch)


def launches(program):
    """Each launch of the last run, as a function of a range of items, and its number of items."""
    (workspace,) = program._machine._idle
    routines, words = workspace._routines, workspace._words
    for index in range(len(program._machine.steps)):
        address, slot, items = (
            words[routines.rows + routines.table.place_of(index, field)]
            for field in ("kernel", "first_slot", "work_items")
        )
        if address:
            table, scratch = words[routines.own_address] + 8 * slot, workspace._scratch.ctypes.data
            yield partial(run_items, KERNEL(address), table, scratch), items


def seconds(launch, begin, end, repeats):
    times = [0.0]
    for _ in range(repeats if begin < end else 0):
        start = time.perf_counter()
        launch(begin, end)
        times.append(time.perf_counter() - start)
    return min(times[1:], default=0.0)


def measure(program, feed, threads, repeats):
    """For each thread count, the sum over launches of the slowest range's time, and of all."""
    outputs = program.run(feed, threads=1)
    slowest, total = np.zeros(len(threads)), np.zeros(len(threads))
    for launch, items in launches(program):
        for column, count in enumerate(threads):
            ends = [items * thread // count for thread in range(count + 1)]
            times = [seconds(launch, *pair, repeats) for pair in pairwise(ends)]
            slowest[column] += max(times)
            total[column] += sum(times)
    del outputs
    return slowest, total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as written by tools/models/make.py")
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Balance; efficiency |", *(f"{count} threads |" for count in THREADS[1:]))
    print("|---" * len(THREADS) + "|")
    for name in options.names:
        program = ge_mlir.compile(ge_mlir.load(options.folder / f"{name}.onnx")).require_program()
        shape = (1, 3, 224, 224) if program.inputs[0].spec.rank == 4 else (1, 128)
        feed = make_feed(program, shape, np.random.default_rng(0))
        slowest, total = measure(program, feed, THREADS, options.repeats)
        spent = slowest * THREADS
        cells = (
            f"{a:.2f}; {b:.2f} |" for a, b in zip(total / spent, total[0] / spent, strict=True)
        )
        print(f"| {name} |", *list(cells)[1:], flush=True)


if __name__ == "__main__":
    main()
