"""Time speech models, a detector and a streaming model beside onnxruntime, and compare results.

Results are judged by onnxruntime with its optimisations off. Kokoro's waveform is chaotic, so its
parts, its length and its loudness are compared. tools/models/make_served.py makes the
models.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import ge_mlir
from ge_mlir import formats

from tools.benchmarks.runtime import onnxruntime, open_session, take_turns
from tools.models.make_served import BUILDERS

PHONEMES, CHUNKS = 40, 100


def feed_of(name):
    random = np.random.default_rng(0)
    if name == "piper":
        ids, scales = random.integers(1, 100, (1, PHONEMES)), np.float32([0, 1, 0])
        return {"input": ids, "input_lengths": np.int64([PHONEMES]), "scales": scales}
    if name.startswith("kokoro"):
        ids, style = random.integers(43, 140, (1, PHONEMES)), random.normal(0, 0.1, (1, 256))
        return {"input_ids": ids, "style": np.float32(style), "speed": np.float32([1])}
    if name == "detector":
        return {"image": random.standard_normal((1, 3, 416, 416), np.float32)}
    sound = random.normal(0, 0.1, (CHUNKS, 1, 576)) + np.sin(np.arange(576) / 9)
    return {"input": np.float32(sound), "sr": np.array(16000)}


def theirs(session, feed):
    if "sr" not in feed:
        return session.run(None, feed)
    state, results = np.zeros((2, 1, 128), np.float32), []
    for chunk in feed["input"]:
        y, state = session.run(None, feed | {"input": chunk, "state": state})
        results.append(y)
    return [np.stack(results)]


def ours(program, feed, threads=None):
    if "sr" not in feed:
        return program.run(feed, threads)
    session = program.session()
    return [np.stack([session.run(feed | {"input": x}, threads)[0] for x in feed["input"]])]


def unoptimised(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def error_of(found, expected):
    if [y.shape for y in found] != [y.shape for y in expected]:
        return "other shapes"
    pairs = zip(found, expected, strict=True)
    return f"{max(np.abs(a - b).max() / np.abs(b).max() for a, b in pairs):.0e}"


def agreement(path, program, feed):
    model = onnx.load(path)
    found, expected = ours(program, feed), theirs(unoptimised(model), feed)
    if not path.stem.startswith("kokoro"):
        return error_of(found, expected)
    length, loudness = (f(found[0]) / f(expected[0]) for f in (np.size, np.std))
    return f"{inner_errors(model, feed)}; length {length:.2f}, loudness {loudness:.2f}"


def inner_errors(model, feed):
    """The error of the LSTMs' results, and of the waveform if both sides get the same spectrum."""
    graph = model.graph
    lstms = [node.output[0] for node in graph.node if node.op_type.endswith("LSTM")]
    (stft,) = (node for node in graph.node if node.op_type == "STFT")
    for name in (*lstms, stft.output[0]):
        graph.output.append(onnx.helper.make_tensor_value_info(name, 1, None))
    *expected, spectrum = unoptimised(model).run(None, feed)
    graph.input.append(onnx.helper.make_tensor_value_info(stft.output[0], 1, spectrum.shape))
    feed = feed | {graph.output.pop().name: spectrum}
    graph.node.remove(stft)
    try:
        found = ge_mlir.compile(formats.read_model(model)).require_program().run(feed)
    except ge_mlir.GeError:  # a quantised model's durations may round otherwise
        return "other durations"
    lstm, waveform = (error_of(found[part], expected[part]) for part in (np.s_[1:], np.s_[:1]))
    return f"LSTMs {lstm}, waveform from the same spectrum {waveform}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(BUILDERS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=3, help="per model and thread count")
    options = parser.parse_args()
    columns = (f"onnxruntime at {threads}, ms | ratio |" for threads in options.threads)
    print("| Model |", *columns, "compile, s | NumPy steps | error |")
    print("|---" * (4 + 2 * len(options.threads)) + "|")
    for name in options.names:
        path, feed, start = options.folder / f"{name}.onnx", feed_of(name), time.perf_counter()
        state = {"state": "stateN"} if "sr" in feed else None
        program = ge_mlir.compile(ge_mlir.load(path), state=state).require_program()
        seconds, cells = time.perf_counter() - start, []
        for threads in options.threads:
            session = open_session(path, threads)
            runs = partial(ours, program, feed, threads), partial(theirs, session, feed)
            own, peer = take_turns(runs, options.seconds, 3)
            cells.append(f"{peer:.4g} | {own / peer:.2f} |")
        error = agreement(path, program, feed)
        print(f"| {name} |", *cells, f"{seconds:.0f} | {len(program.fallbacks)} | {error} |")


if __name__ == "__main__":
    main()
