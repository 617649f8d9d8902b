"""Check the ptx target on whole models, without a GPU.

NVIDIA's ptxas must assemble every kernel, and under emulation the model must agree with
unoptimised onnxruntime to 1e-4 of its largest output. tools/models/make.py makes such models.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ge_mlir

from tools.checks.cuda_wheels import PTXAS

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

TOLERANCE = 1e-4
TOKENS = 128


class Resources(NamedTuple):
    """What one kernel takes."""

    registers: int
    spilled_bytes: int
    shared_bytes: int


def assemble(kernels, arch="sm_80"):
    """The resources of each PTX text, by one call of ptxas. What it refuses raises."""
    headers, _, bodies = zip(*(text.partition(".address_size 64") for text in kernels), strict=True)
    (header,) = set(headers)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.ptx")
        path.write_text("".join([header, ".address_size 64", *bodies]))
        command = [PTXAS, "-v", "--warning-as-error", "-arch", arch, "-o", f"{path}.cubin", path]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"ptxas refuses a kernel:\n{done.stderr}")
    patterns = r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes smem"
    reports = done.stderr.split("Compiling entry function")[1:]
    if len(reports) != len(bodies):
        raise RuntimeError(f"ptxas assembled {len(reports)} of {len(bodies)} kernels")
    return [
        Resources(*(int((re.search(pattern, report) or [0, 0])[1]) for pattern in patterns))
        for report in reports
    ]


def kernels_of(result):
    """The PTX of each distinct kernel."""
    return list({g.kernel: g.object_code.decode() for g in result.groups if g.kernel}.values())


def made_up_inputs(session):
    """Seeded. Of dynamic axes, the first gets the size 1 and any other is taken for tokens."""
    rng, feed = np.random.default_rng(0), {}
    for input in session.get_inputs():
        sizes = [1, *[TOKENS] * len(input.shape)]
        shape = [d if isinstance(d, int) else n for d, n in zip(input.shape, sizes, strict=False)]
        if input.type == "tensor(float)":
            feed[input.name] = rng.standard_normal(shape, np.float32)
        elif "mask" in input.name:
            feed[input.name] = np.broadcast_to(np.arange(shape[-1]) < 0.8 * shape[-1], shape) * 1
        else:
            feed[input.name] = rng.integers(0, 2000 if "input_ids" in input.name else 2, shape)
    return feed


def check(path, arch):
    """A row of the table, and whether all is well."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(str(path), options)
    feed = made_up_inputs(session)
    module = ge_mlir.load(path, {name: value.shape for name, value in feed.items()})
    result = ge_mlir.compile(module, target="ptx", arch=arch, cache=False)
    result.require_program()
    resources = assemble(kernels_of(result), arch)
    emulator = ge_mlir.compile(module, target="ptx", arch=arch, emulate=True, cache=False)
    start = time.perf_counter()
    found = emulator.require_program().run(feed)
    seconds = time.perf_counter() - start
    pairs = zip(found, session.run(None, feed), strict=True)
    error = np.max([abs(ours - theirs).max() / abs(theirs).max() for ours, theirs in pairs])
    most = map(max, zip(*resources, strict=True))
    counts = len(result.groups), len(resources), len(result.fallbacks), *most
    row = path.stem, *counts, f"{error:.1e}", f"{seconds:.1f} s"
    return row, error <= TOLERANCE and not result.fallbacks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="ONNX files")
    parser.add_argument("--arch", default="sm_80")
    arguments = parser.parse_args()
    if PTXAS is None:
        parser.error("ptxas is neither installed by pip nor on the PATH")
    titles = "Model, Groups, Kernels assembled, NumPy steps, Most registers, Most spilled bytes"
    titles = [*titles.split(", "), "Most shared bytes", "Error", "Emulation"]
    print("|", " | ".join(titles), "|\n|" + "---|" * len(titles))
    failed = []
    for path in arguments.models:
        row, is_right = check(path, arguments.arch)
        print("|", " | ".join(map(str, row)), "|", flush=True)
        failed += [] if is_right else [path.stem]
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
