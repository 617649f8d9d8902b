"""The cost of one call on a model too small to take any time, beside onnxruntime's."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx

import ge_mlir

from tools.benchmarks.runtime import open_session, take_turns

MODEL = """<ir_version: 10, opset_import: ["": 20]>
tiny (float[{rows}, 4] a, float[{rows}, 4] b) => (float[{rows}, 4] y) {{
    sum = Add(a, b)
    y = Relu(sum)
}}"""
CALLS = 1000


def microseconds(rows, folder):
    onnx.save(onnx.parser.parse_model(MODEL.format(rows=rows)), path := folder / "tiny.onnx")
    program, session = ge_mlir.compile(ge_mlir.load(path)).require_program(), open_session(path, 1)
    feed = dict.fromkeys("ab", np.ones((2, 4), np.float32))
    runs = (
        lambda: [program.run(feed) for _ in range(CALLS)],
        lambda: [session.run(None, feed) for _ in range(CALLS)],
    )
    return take_turns(runs, 2)  # a thousand calls' milliseconds


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Shapes | µs | onnxruntime | ratio |\n|---|---|---|---|")
    for name, rows in (("static", 2), ("dynamic", "rows")):
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = microseconds(rows, Path(folder))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
