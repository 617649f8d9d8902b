"""Time quantised models beside onnxruntime and OpenVINO, and compare memory and accuracy.

All three take turns. A model's distance is the L2 norm of its difference from the float model, over
the norm of that. onnxruntime's is taken where it does not saturate. tools/models/make_quantized.py
makes the models. Install OpenVINO with --no-deps, which leaves out its telemetry.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnx
import openvino

import ge_mlir

from tools.benchmarks.runtime import (
    OUR_PROCESS,
    PEER_PROCESS,
    make_feed,
    open_session,
    peak_mib,
    take_turns,
)
from tools.checks.saturation import without_saturation
from tools.models.make_quantized import FLOAT_MODELS

MODELS = ("resnet50_int8", "bert_int8", "minilm_int8")
ACCURACY_FEEDS = 4


def in_openvino(path, feed, threads):
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feed.items()})
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return lambda: request.infer(feed)


def distances(path, program, tokens):
    """From the float model: ours, and onnxruntime's."""
    exact = open_session(path.with_stem(FLOAT_MODELS[path.stem]), 1)
    peer = open_session(without_saturation(onnx.load(path)).SerializeToString(), 1)
    feeds = [make_feed(peer, tokens, seed) for seed in range(ACCURACY_FEEDS)]
    truth = np.stack([exact.run(None, feed)[0] for feed in feeds])
    return [
        np.linalg.norm(np.stack([run(feed)[0] for feed in feeds]) - truth) / np.linalg.norm(truth)
        for run in (program.run, lambda feed: peer.run(None, feed))
    ]


def optimised_ratios(path, feed, folder, seconds):
    """What --optimize does to the file's size, and to its time in onnxruntime."""
    ge_mlir.optimize(module := ge_mlir.load(path))
    ge_mlir.save(module, optimised := folder / "optimised.onnx")
    sessions = open_session(optimised, 1), open_session(path, 1)
    after, before = take_turns([lambda s=s: s.run(None, feed) for s in sessions], seconds, 20)
    return optimised.stat().st_size / path.stat().st_size, after / before


def measure(path, folder, options):
    """Print a row of times for each number of threads; give their ratios, and the other figures."""
    feed = make_feed(open_session(path, 1), options.tokens)
    shapes = None if options.dynamic else {name: x.shape for name, x in feed.items()}
    result = ge_mlir.compile(ge_mlir.load(path, shapes), target=options.target)
    result.require_program().save(folder / "ours.gem")
    program, ratios = ge_mlir.load_program(folder / "ours.gem"), []
    for threads in options.threads:
        session = open_session(path, threads)
        runs = [lambda n=threads: program.run(feed, n), lambda s=session: s.run(None, feed)]
        ours, *peers = take_turns([*runs, in_openvino(path, feed, threads)], options.seconds, 10)
        ratios.append(ours / min(peers))
        times = " | ".join(f"{each:.1f}" for each in (ours, *peers))
        print(f"| {path.stem} | {threads} | {times} | {ratios[-1]:.2f} |", flush=True)
    np.savez(folder / "feed.npz", **feed)
    processes = (OUR_PROCESS, folder / "ours.gem"), (PEER_PROCESS, path)
    cells = [
        *(f"{peak_mib(*process, folder / 'feed.npz'):.0f}" for process in processes),
        *(f"{each:.2%}" for each in distances(path, program, options.tokens)),
        str(len(result.fallbacks)),
        *(f"{each:.2f}" for each in optimised_ratios(path, feed, folder, options.seconds / 2)),
    ]
    return ratios, f"| {path.stem} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=9, help="per model and thread count")
    parser.add_argument("--target", default="cpu", help="cpu:avx2 times the path without VNNI")
    parser.add_argument("--dynamic", action="store_true", help="compile for every shape")
    options = parser.parse_args()
    print(
        "| Model | threads | ms | onnxruntime | OpenVINO | over the faster |",
        "|---" * 6 + "|",
        sep="\n",
    )
    ratios, rows = [], []
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            own, row = measure(options.folder / f"{name}.onnx", Path(folder), options)
        ratios += own
        rows.append(row)
    print(f"| geometric mean | | | | | {geometric_mean(ratios):.2f} |\n")
    headings = "MiB | onnxruntime | distance | onnxruntime | NumPy steps"
    print(
        f"| Model | {headings} | optimised: size | time in onnxruntime |",
        "|---" * 8 + "|",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()
