"""Compile models' linalg with IREE, run it, and compare the results with onnxruntime's.

IREE is large, so it lives in an environment of its own: give the folder of its commands.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

import ge_mlir

from tools.benchmarks.compile_time import IREE_OPTIONS
from tools.benchmarks.runtime import make_feed
from tools.benchmarks.served import unoptimised

MODELS = ("rand_squeezenet", "resnet50", "rand_shufflenet", "minilm", "minilm:static")
LENGTHS = (128, 37)
TOLERANCE = 1e-4


def run_by_iree(tools, program, feed, count):
    folder = program.parent
    words = [f"--module={program}", "--function=main", "--device=local-task"]
    for number, array in enumerate(feed.values()):
        np.save(path := folder / f"input{number}.npy", array)
        words.append(f"--input=@{path}")
    outputs = [folder / f"output{number}.npy" for number in range(count)]
    words += [f"--output=@{path}" for path in outputs]
    subprocess.run([tools / "iree-run-module", *words], check=True, stdout=subprocess.DEVNULL)
    return [*map(np.load, outputs)]


def check(tools, path, is_static, folder):
    """The seconds to convert and to compile, and the largest error over the largest output."""
    peer = unoptimised(onnx.load(path))
    feeds = [make_feed(peer, length) for length in LENGTHS[: 1 if is_static else None]]
    start = time.perf_counter()
    module = ge_mlir.load(path, {n: x.shape for n, x in feeds[0].items()} if is_static else None)
    ge_mlir.run_passes(module, "optimize,convert-ge-to-linalg")
    ge_mlir.save(module, text := folder / "model.mlir")
    middle, program = time.perf_counter(), folder / "model.vmfb"
    subprocess.run([tools / "iree-compile", text, "-o", program, *IREE_OPTIONS], check=True)
    end, errors = time.perf_counter(), []
    for feed in feeds:
        expected = peer.run(None, feed)
        for ours, theirs in zip(
            run_by_iree(tools, program, feed, len(expected)), expected, strict=True
        ):
            assert ours.shape == theirs.shape, (ours.shape, theirs.shape)
            errors.append(np.abs(np.float64(ours) - theirs).max() / np.abs(theirs).max())
    return middle - start, end - middle, np.max(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder of iree-compile")
    parser.add_argument("folder", type=Path, help="that of the models")
    parser.add_argument("names", nargs="*", default=MODELS, help="NAME, or NAME:static")
    options, errors = parser.parse_args(), []
    print("| Model | convert, s | IREE's compile, s | error |", "|---" * 4 + "|", sep="\n")
    for name in options.names:
        path = options.folder / f"{name.removesuffix(':static')}.onnx"
        with tempfile.TemporaryDirectory() as folder:
            *times, error = check(options.tools, path, name.endswith(":static"), Path(folder))
        print(f"| {name} | {times[0]:.1f} | {times[1]:.0f} | {error:.0e} |", flush=True)
        errors.append(error)
    return int(not np.max(errors) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
