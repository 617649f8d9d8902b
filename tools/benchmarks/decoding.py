"""Time language models as they generate, beside onnxruntime, and compare memory and accuracy.

The peer runs each form of a model with the same precision, and the faster counts. Where a form has
GroupQueryAttention, its past and present are bound to one buffer. The limit is the rate at which
the memory can deliver the weights and the cache that a token reads. tools/models/make_decoders.py
makes the models.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import ge_mlir
from ge_mlir.backends.cpu.backend import CpuBackend
from ge_mlir.backends.cpu.frame import RangeFrame
from ge_mlir.backends.cpu.peak import KERNEL
from ge_mlir.backends.cpu.target import find_target
from ge_mlir.backends.emit.indexing import lane_index
from ge_mlir.backends.emit.values import constant, fold
from ge_mlir.runtime.jit import Library
from ge_mlir.support.threads import in_threads
from ge_mlir.tensors.dtypes import DType

from tools.benchmarks.generating import Ours, Peer
from tools.benchmarks.runtime import peak_mib

FORMS = {
    "smollm2": ("smollm2", "smollm2_fused"),
    "smollm2_fused": ("smollm2", "smollm2_fused"),
    "smollm2_q8": ("smollm2_q8",),
    "smollm2_q4": ("smollm2_q4", "smollm2_fused_q4"),
    "smollm2_fused_q4": ("smollm2_q4", "smollm2_fused_q4"),
}
"""For each model, the files that the peer may run."""
FLOAT_MODEL = "smollm2"
TOKENS_IN_A_TURN = 8

PROCESS = """
import sys
import numpy as np
from tools.benchmarks import generating
run = generating.{}(sys.argv[1], 1, total := int(sys.argv[3]), int(sys.argv[4]))
ids = np.arange(1000, 1000 + total)[None]
for stop in range(int(sys.argv[2]), total + 1):
    run(ids[:, :stop])
"""


def generate(runners, ids, prompt):
    """For each runner: the seconds of the prompt, the median of a token, and all the logits."""
    first, later, logits = [], [[] for _ in runners], [[] for _ in runners]

    def timed(number, stop):
        start = time.perf_counter()
        logits[number].append(runners[number](ids[:, :stop])[:, -1].copy())
        return time.perf_counter() - start

    for number, runner in enumerate(runners):
        runner.reset()
        time.sleep(0.15)  # onnxruntime's threads spin for a while after a run
        first.append(timed(number, prompt))
    for turn in range(prompt, ids.shape[1], TOKENS_IN_A_TURN):
        for number in range(len(runners)):
            time.sleep(0.15 * (runners[number].threads > 1))
            stops = range(turn + 1, min(turn + TOKENS_IN_A_TURN, ids.shape[1]) + 1)
            later[number] += [timed(number, stop) for stop in stops]
    return first, list(map(median, later)), list(map(np.concatenate, logits))


def bandwidth(size, threads):
    """The bytes a second at which these threads read as much memory, in eight streams each."""
    target, frame, length = find_target("cpu"), RangeFrame(), size // threads // 512 * 16
    data, total = frame.scratch(DType.I32, [8, length]), constant(frame.builder, 0, DType.I32)

    def add(line, sums):
        return [sum((data[n, line * 16 + lane_index(16)] for n in range(8)), *sums)]

    for _ in frame.work(()):
        (data[0, lane_index(16)],) = fold(frame.builder, length // 16, [total.splat(16)], add)
    library = Library([CpuBackend(target).generate(frame.finish("read"))], ["read"])
    read, seconds = KERNEL(library.address("read")), []
    parts = [np.ones(8 * length, np.int32) for _ in range(threads)]
    for _ in range(15):
        start = time.perf_counter()
        in_threads(threads, [partial(read, None, 0, 1, part.ctypes.data) for part in parts])
        seconds.append(time.perf_counter() - start)
    return size / median(seconds)


def bytes_of_a_token(session):
    """The cache, and the weights of the products as the program stores them."""
    executable = session._executable
    products = (step for step in executable.steps if "MatMul" in step.title)
    numbers = {at.number for step in products for at in step.pointers if at.space == "constant"}
    arrays = *session.state.values(), *(executable.constants[number] for number in numbers)
    return sum(array.nbytes for array in arrays)


def distance(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def measure(name, gem, ids, exact, options):
    """Print a row of speeds for each number of threads, and give the row of the other figures."""
    path, prompt, total = options.folder / f"{name}.onnx", options.prompt, ids.shape[1]
    start = time.perf_counter()
    result = ge_mlir.compile(ge_mlir.load(path), state="auto", cache=False)
    result.require_program().save(gem)
    compile_seconds, fallbacks = time.perf_counter() - start, len(result.fallbacks)
    del result
    forms = [options.folder / f"{form}.onnx" for form in FORMS.get(name, [name])]
    for threads in options.threads:
        runners = [
            Ours(gem, threads),
            *(Peer(form, threads, total, options.width) for form in forms),
        ]
        prompts = [
            generate(runners, ids[:, : prompt + 1], prompt)[0] for _ in range(options.prompts)
        ]
        first, later, logits = generate(runners, ids, prompt)
        ours, *peers = np.min([*prompts, first], 0)
        size = bytes_of_a_token(runners[0].session)
        share = size / later[0] / bandwidth(size, threads)
        cells = (
            f"{prompt / ours:.0f} | {prompt / min(peers):.0f} | {min(peers) / ours:.2f}",
            f"{1 / later[0]:.1f} | {1 / min(later[1:]):.1f} | {min(later[1:]) / later[0]:.2f}",
        )
        print(f"| {name} | {threads} | {' | '.join(cells)} | {share:.0%} |", flush=True)
    own = logits[1 + forms.index(path)]

    def peak(runner, file):
        return peak_mib(PROCESS.format(runner), file, prompt, total, options.width)

    cells = (
        f"{compile_seconds:.1f} | {fallbacks}",
        f"{peak('Ours', gem):.0f} | {min(peak('Peer', form) for form in forms):.0f}",
        f"{abs(logits[0] - own).max() / abs(own).max():.0e}",
        f"{distance(logits[0], exact):.2%} | {distance(own, exact):.2%}",
    )
    return f"| {name} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(FORMS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--prompt", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=96, help="how many follow the prompt")
    parser.add_argument("--prompts", type=int, default=4, help="extra runs of the prompt")
    parser.add_argument("--exact", default=FLOAT_MODEL, help="the float model to measure from")
    parser.add_argument("--width", type=int, default=64, help="of a head, if a file omits it")
    options = parser.parse_args()
    ids = np.random.default_rng(0).integers(1000, 20000, (1, options.prompt + options.tokens))
    reference = Peer(options.folder / f"{options.exact}.onnx", 2, ids.shape[1], options.width)
    (exact,) = generate([reference], ids, options.prompt)[2]
    del reference
    speeds = "prompt, tokens/s | onnxruntime | ratio | later tokens/s | onnxruntime | ratio"
    print(f"| Model | threads | {speeds} | of the limit |", "|---" * 9 + "|", sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(name, Path(folder, "m.gem"), ids, exact, options) for name in options.names]
    headings = "compile, s | NumPy steps | MiB | onnxruntime | error | distance | onnxruntime"
    print(f"\n| Model | {headings} |", "|---" * 8 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
