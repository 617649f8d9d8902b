"""Measure ge-mine on op names: the quality of its segments, its time, and how that scales.

Each line of the corpus is a model's name, a tab, and its op names between spaces.
"""

import argparse
import random
import subprocess
import sysconfig
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median

from ge_mlir.mining.miner import mine
from ge_mlir.mining.trace import OpTrace

GE_MINE = Path(sysconfig.get_path("scripts")) / "ge-mine"


def tenfold(models):
    """Ten times the corpus, in three ways."""
    rng, names = random.Random(0), sorted({op for ops in models for op in ops})

    def mutated(ops):
        return [rng.choice(names) if rng.random() < 0.01 else op for op in ops]

    return {
        "copies": models * 10,
        "copies with other op names": [
            [f"{op}{copy}" for op in ops] for copy in range(10) for ops in models
        ],
        "copies with 1% of ops changed": [mutated(ops) for ops in models * 10],
    }


def measure(models, options):
    """The seconds of the whole command and of mining alone, and the command's segments."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(index)) for index in range(len(models))]
        for path, ops in zip(paths, models, strict=True):
            path.mkdir()
            (path / "op_names.txt").write_text("\n".join(ops))
        listed, points = Path(folder, "list"), Path(folder, "points")
        listed.write_text("\n".join(map(str, paths)))
        command = [GE_MINE, "--model-dirs-file", listed, "--output-split-points", points, "--quiet"]
        command += [f"--window={options.window}", f"--min-ops={options.min_ops}"]
        traces = [OpTrace.of_names(ops) for ops in models]
        whole = seconds(lambda: subprocess.run(command, check=True), options.repeats)
        alone = seconds(lambda: mine(traces, options.window, options.min_ops), options.repeats)
        segments = Counter()
        for ops, line in zip(models, points.read_text().splitlines(), strict=True):
            cuts = [int(cut) for cut in line.rpartition(" ")[2].split(",") if cut]
            segments.update(tuple(ops[a:b]) for a, b in pairwise([0, *cuts, len(ops)]))
    return whole, alone, segments


def seconds(run, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--window", type=int, default=16)
    parser.add_argument("--min-ops", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-seconds", type=float, help="another miner's time, taken apart")
    options = parser.parse_args()
    lines = options.corpus.read_text().splitlines()
    models = [line.partition("\t")[2].split() for line in lines if line.strip()]
    total = sum(map(len, models))
    whole, alone, segments = measure(models, options)
    repeated = sum(len(s) * n for s, n in segments.items() if n > 1 and len(s) >= options.min_ops)
    print(f"{len(models)} models, {total} ops, {segments.total()} segments")
    print(f"ops in the {len(segments)} distinct segments: {sum(map(len, segments))}")
    print(f"mean segment length: {total / segments.total():.2f}")
    print(f"ops in repeated segments of {options.min_ops} or more: {repeated / total:.1%}")
    print(f"ge-mine {whole:.2f} s, mining alone {alone:.2f} s")
    if options.peer_seconds:
        print(f"ge-mine over the peer, which was not run: {whole / options.peer_seconds:.2f}")
    for name, larger in tenfold(models).items():
        large_whole, large_alone, _ = measure(larger, options)
        ratios = f"ge-mine {large_whole / whole:.1f}x, mining alone {large_alone / alone:.1f}x"
        print(f"ten {name}: {ratios}", flush=True)


if __name__ == "__main__":
    main()
