"""Time onnxruntime, with all its optimisations, on each model before and after `--optimize`.

The two files take turns, on one thread. `nodes` counts what onnxruntime runs in the end.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnx

import ge_mlir

from tools.benchmarks import served
from tools.benchmarks.runtime import make_feed, onnxruntime, take_turns


def opened(path, folder):
    """A session, and the types of the nodes that it runs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.optimized_model_filepath = str(folder / "final.onnx")
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "final.data"
    )
    session = onnxruntime.InferenceSession(path, options)
    graph = onnx.load(folder / "final.onnx", load_external_data=False).graph
    return session, [node.op_type for node in graph.node]


def feed_of(name, session):
    if name in served.BUILDERS:
        return served.feed_of(name)
    if not any("past" in port.name for port in session.get_inputs()):
        return make_feed(session, 128)
    feed = make_feed(session, 1)
    for port in (port for port in session.get_inputs() if "past" in port.name):
        _, heads, _, width = port.shape
        feed[port.name] = np.zeros((1, heads, 63, width if isinstance(width, int) else 64), "f")
    return feed | {"attention_mask": np.ones((1, 64), np.int64)}


def measure(path, folder, seconds):
    ge_mlir.optimize(module := ge_mlir.load(path))
    ge_mlir.save(module, folder / "optimised.onnx")
    sessions, nodes = zip(
        *(opened(p, folder) for p in (path, folder / "optimised.onnx")), strict=True
    )
    feed = feed_of(path.stem, sessions[0])
    runs = [partial(served.theirs, session, feed) for session in sessions]
    return *take_turns(runs, seconds, 4), nodes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all in the folder")
    parser.add_argument("--seconds", type=float, default=3, help="per model")
    options, ratios = parser.parse_args(), []
    print(
        "| Model | before, ms | after | ratio | nodes before | after |", "|---" * 6 + "|", sep="\n"
    )
    for name in options.names or sorted(path.stem for path in options.folder.glob("*.onnx")):
        with tempfile.TemporaryDirectory() as folder:
            path = options.folder / f"{name}.onnx"
            before, after, nodes = measure(path, Path(folder), options.seconds)
        ratios.append(after / before)
        counts = " | ".join(str(len(each)) for each in nodes)
        print(f"| {name} | {before:.4g} | {after:.4g} | {ratios[-1]:.2f} | {counts} |", flush=True)
    print(f"| geometric mean | | | {geometric_mean(ratios):.2f} | | |")


if __name__ == "__main__":
    main()
