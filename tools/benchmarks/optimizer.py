"""Compare `ge-opt --optimize` with onnxscript's optimiser: nodes left, time and peak memory.

    python -m tools.benchmarks.optimizer MODEL_FOLDER [NAME ...] [--repeats N] [--check]

Each figure is for a whole fresh process that imports, loads, optimises and saves one model.
Needs `pip install onnxscript`, and onnxruntime for `--check`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

ONNXSCRIPT = """
import logging, os, sys, onnx_ir, onnxscript.optimizer
logging.disable(logging.WARNING)
model = onnx_ir.load(sys.argv[1])
onnxscript.optimizer.optimize(model)
onnx_ir.save(model, sys.argv[2], external_data=os.path.basename(sys.argv[2]) + ".data")
"""

# A child starts with its parent's peak memory, so this process never loads a model itself.
INSPECT = """
import json, os, sys, numpy as np, onnx
source, target, check = sys.argv[1:]

def count(nodes):
    graphs = [g for n in nodes for a in n.attribute for g in (a.g, *a.graphs)]
    return len(nodes) + sum(count(graph.node) for graph in graphs)

def outputs(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session, rng, feed = ort.InferenceSession(path, options), np.random.default_rng(0), {}
    for x in session.get_inputs():
        shape = [n if isinstance(n, int) else 2 + 7 * axis for axis, n in enumerate(x.shape)]
        dtype = np.dtype("float32" if x.type == "tensor(float)" else x.type[len("tensor(") : -1])
        values = rng.standard_normal(shape) if dtype.kind == "f" else rng.random(shape) < 0.8
        feed[x.name] = np.asarray(values, dtype)
    return [np.asarray(y, float) for y in session.run(None, feed)]

model = onnx.load(target, load_external_data=False)
nodes = count(model.graph.node) + sum(count(function.node) for function in model.functions)
pairs = zip(outputs(target), outputs(source)) if check else ()
error = max((abs(a - b).max() / (abs(b).max() or 1) for a, b in pairs), default=None)
print(json.dumps([nodes, error]))
"""


class Result(NamedTuple):
    nodes: int
    seconds: float
    peak_mib: float
    file_mib: float
    error: float | None

    def __str__(self) -> str:
        return f"{self.nodes}; {self.seconds:.2f}; {self.peak_mib:.0f}; {self.file_mib:.0f}"


def run_process(command: list[str]) -> tuple[float, float]:
    """Its wall time in seconds, and its peak resident memory in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"error: this command failed: {' '.join(command)}")
    return seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def measure(arguments: list[str], model: Path, repeats: int, check: bool) -> Result:
    """The fastest of `repeats` runs of Python with these arguments and then an output file."""
    runs = []
    for repeat in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            target = f"{folder}/out.onnx"
            runs.append(run_process([sys.executable, *arguments, target]))
            if repeat == 0:
                size = sum(path.stat().st_size for path in Path(folder).iterdir())
                inspect = [sys.executable, "-c", INSPECT, str(model), target, "yes" * check]
                nodes, error = json.loads(subprocess.check_output(inspect))
    return Result(nodes, *min(runs), size / (1 << 20), error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a folder of .onnx files")
    parser.add_argument("names", nargs="*", help="the models to use; by default, all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--check", action="store_true", help="compare our results in onnxruntime")
    options = parser.parse_args()
    models = [options.folder / f"{name}.onnx" for name in options.names]
    models = models or sorted(options.folder.glob("*.onnx"))
    if not models or options.repeats < 1 or not all(path.is_file() for path in models):
        parser.error(f"expected these .onnx files in {options.folder}, and 1 or more repeats")

    print("Each cell: nodes left; seconds; peak MiB; output MiB.\n")
    print("| model | ge-opt | onnxscript | error |\n|---|---|---|---|")
    pairs = []
    for model in models:
        command = ["-m", "ge_mlir.cli.opt", str(model), "--optimize", "--quiet", "-o"]
        ours = measure(command, model, options.repeats, options.check)
        theirs = measure(["-c", ONNXSCRIPT, str(model)], model, options.repeats, check=False)
        error = "-" if ours.error is None else f"{ours.error:.1e}"
        print(f"| {model.stem} | {ours} | {theirs} | {error} |", flush=True)
        pairs.append((ours, theirs))
    print("\nge-opt / onnxscript, geometric mean:")
    for field in ("nodes", "seconds", "peak_mib"):
        ratios = [getattr(ours, field) / getattr(theirs, field) for ours, theirs in pairs]
        print(f"  {field:9} {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
