"""Time compiled models beside onnxruntime, and compare the peak memory of a process of each.

The peer is onnxruntime with all its optimisations, on the model as onnxscript optimises it. The two
take turns, so that a busy machine slows both. tools/models/make.py makes the models.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

import ge_mlir

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

MODELS = (
    "resnet50", "rand_vgg19", "rand_densenet121", "rand_inception_v2", "rand_squeezenet",
    "rand_shufflenet", "bert", "distilgpt2", "vit", "minilm",
)  # fmt: skip

OUR_PROCESS = """
import sys, numpy, ge_mlir
program, feed = ge_mlir.load_program(sys.argv[1]), dict(numpy.load(sys.argv[2]))
for _ in range(3): program.run(feed)
"""
PEER_PROCESS = """
import sys, numpy, onnxruntime
session, feed = onnxruntime.InferenceSession(sys.argv[1]), dict(numpy.load(sys.argv[2]))
for _ in range(3): session.run(None, feed)
"""
REPORT_PEAK = "print(next(s.split()[1] for s in open('/proc/self/status') if 'VmHWM' in s))"


def optimised_for_peer(model, folder):
    import onnx_ir
    import onnxscript.optimizer

    logging.disable(logging.WARNING)
    loaded = onnx_ir.load(model)
    onnxscript.optimizer.optimize(loaded)
    onnx_ir.save(loaded, folder / "peer.onnx", external_data="peer.onnx.data")
    return folder / "peer.onnx"


def open_session(path, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def make_feed(session, tokens, seed=0):
    """Dynamic dimensions are a batch of 1, and then `tokens`."""
    rng, feed = np.random.default_rng(seed), {}
    for port in session.get_inputs():
        shape = [
            n if isinstance(n, int) else tokens if axis else 1 for axis, n in enumerate(port.shape)
        ]
        if "float" in port.type:
            feed[port.name] = rng.standard_normal(shape, np.float32)
        else:
            is_words = port.name == "input_ids"
            feed[port.name] = (
                rng.integers(1000, 20000, shape) if is_words else np.ones(shape, np.int64)
            )
    return feed


def take_turns(runs, seconds, turns=5):
    """The median milliseconds of each function."""
    times = [[] for _ in runs]
    for _ in range(turns):
        for run, own in zip(runs, times, strict=True):
            time.sleep(0.15)  # onnxruntime's threads spin for a while after a run
            run()
            end = time.perf_counter() + seconds / turns / len(runs)
            while True:
                start = time.perf_counter()
                run()
                own.append(time.perf_counter() - start)
                if start + own[-1] > end:
                    break
    return [median(own) * 1e3 for own in times]


def peak_mib(script, *arguments):
    command = [sys.executable, "-c", script + REPORT_PEAK, *map(str, arguments)]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) / 1024


def measure(model, folder, options):
    """Pairs of our figure and the peer's, and our error as a share of the largest output."""
    peer = optimised_for_peer(model, folder)
    session = open_session(peer, 1)
    feed = make_feed(session, options.tokens)
    expected = session.run(None, feed)
    result = ge_mlir.compile(ge_mlir.load(model, {name: x.shape for name, x in feed.items()}))
    for label in result.fallbacks:
        print(f"{model.stem}: {label} runs by NumPy", file=sys.stderr)
    result.require_program().save(folder / "ours.gem")
    del result
    program = ge_mlir.load_program(folder / "ours.gem")
    error = max(
        abs(y - z).max() / abs(z).max() for y, z in zip(program.run(feed), expected, strict=True)
    )
    pairs = []
    for threads in options.threads:
        session = open_session(peer, threads)
        runs = (lambda n=threads: program.run(feed, n), lambda s=session: s.run(None, feed))
        pairs.append(take_turns(runs, options.seconds))
    if not options.no_memory:
        np.savez(folder / "feed.npz", **feed)
        ours = peak_mib(OUR_PROCESS, folder / "ours.gem", folder / "feed.npz")
        pairs.append((ours, peak_mib(PEER_PROCESS, peer, folder / "feed.npz")))
    return pairs, error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=4, help="per model and thread count")
    parser.add_argument("--no-memory", action="store_true")
    options = parser.parse_args()
    kinds = [f"ms, {n} thread{'s' * (n > 1)}" for n in options.threads] + ["MiB"] * (
        not options.no_memory
    )
    print("| Model |", *(f"{kind} | onnxruntime | ratio |" for kind in kinds), "error |")
    print("|---" * (2 + 3 * len(kinds)) + "|")
    ratios = []
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            pairs, error = measure(options.folder / f"{name}.onnx", Path(folder), options)
        ratios.append([ours / theirs for ours, theirs in pairs])
        cells = (f"{ours:.4g} | {theirs:.4g} | {ours / theirs:.2f} |" for ours, theirs in pairs)
        print(f"| {name} |", *cells, f"{error:.0e} |", flush=True)
    print(
        "| geometric mean |",
        *(f"| | {geometric_mean(column):.2f} |" for column in zip(*ratios, strict=True)),
        "|",
    )


if __name__ == "__main__":
    main()
