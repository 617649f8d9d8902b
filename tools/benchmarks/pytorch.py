"""Time PyTorch models, traced and through torch.compile, beside eager torch and Inductor.

`compiled` is torch.compile's default, which checks the weights; `frozen` has the option freeze.
The four ways to run a model take turns, so that a busy machine slows all. A first call is timed in
a process of its own, with empty caches. The weights come from Hugging Face.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from statistics import geometric_mean

import torch
import transformers

import ge_mlir

from tools.benchmarks.runtime import take_turns
from tools.models.make import TORCH_MODELS, load_torch


def first_call(name, backend):
    """Seconds, in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"GE_MLIR_CACHE_DIR": folder, "TORCHINDUCTOR_CACHE_DIR": folder, "TMPDIR": folder}
        command = [sys.executable, "-m", __spec__.name, name, "--time-first-call", backend]
        environment = os.environ | caches | {"TORCHINDUCTOR_FREEZING": "1"}
        return float(
            subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
        )


def time_first_call(name, backend):
    model, inputs = load_torch(name)
    start = time.perf_counter()
    torch.compile(model, backend=backend, fullgraph=True)(*inputs.values())
    return time.perf_counter() - start


def measure(name, options):
    """Milliseconds for eager, traced, compiled and frozen, by threads; and the largest error."""
    model, named = load_torch(name)
    inputs, results = tuple(named.values()), []
    results.append(ge_mlir.compile(ge_mlir.from_torch(torch.jit.trace(model, inputs), inputs)))
    program, feed = results[0].require_program(), [x.numpy() for x in inputs]
    torch.compiler.reset()
    compiled, frozen = (
        torch.compile(
            model,
            backend="ge_mlir",
            fullgraph=True,
            options={"on_compile": results.append, "freeze": freeze},
        )
        for freeze in (False, True)
    )
    runs = (
        lambda: model(*inputs),
        lambda: torch.from_numpy(program.run(feed, torch.get_num_threads())[0]),
        lambda: compiled(*inputs),
        lambda: frozen(*inputs),
    )
    expected, *found = (run() for run in runs)
    error = max(float((y - expected).abs().max() / expected.abs().max()) for y in found)
    times = []
    for threads in options.threads:
        torch.set_num_threads(threads)
        times.append(take_turns(runs, options.seconds))
    return times, error, sum(len(result.fallbacks) for result in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TORCH_MODELS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=6, help="per model and thread count")
    parser.add_argument("--no-first-call", action="store_true")
    parser.add_argument("--time-first-call", metavar="BACKEND", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    if options.time_first_call:
        return print(time_first_call(options.names[0], options.time_first_call))
    routes = "traced | ratio | compiled | ratio | frozen | ratio"
    print(f"| Model | threads | eager, ms | {routes} | error | by NumPy |")
    print("|---" * 11 + "|")
    ratios = []
    for name in options.names:
        times, error, fallbacks = measure(name, options)
        for threads, (eager, *ours) in zip(options.threads, times, strict=True):
            ratios.append([each / eager for each in ours])
            cells = (f"{each:.4g} | {each / eager:.2f} |" for each in ours)
            print(
                f"| {name} | {threads} | {eager:.4g} |",
                *cells,
                f"{error:.0e} | {fallbacks} |",
                flush=True,
            )
    means = (f"| {geometric_mean(column):.2f} |" for column in zip(*ratios, strict=True))
    print("| geometric mean | | |", *means, "| |")
    if not options.no_first_call:
        print("\n| Model | first call, s | Inductor | ratio |\n|---|---|---|---|")
        for name in options.names:
            ours, theirs = first_call(name, "ge_mlir"), first_call(name, "inductor")
            print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)
    return None


if __name__ == "__main__":
    main()
