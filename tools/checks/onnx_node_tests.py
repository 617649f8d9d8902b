"""Run ONNX's own node tests, and print how many pass.

Each case is evaluated or compiled, and must give the expected result or raise a `GeError`.
A result that misses the case's own tolerance and meets ours is counted apart, as rounded. Each case
that onnxruntime passes must still pass there after it is loaded, optimised and saved.
"""

import argparse
import os
import sys
import warnings
from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper

import ge_mlir
from ge_mlir import formats
from ge_mlir.dialects import ge
from ge_mlir.tensors.compare import compare

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

FAULTS = ("wrong", "crashed", "broken", "grew")

BFLOAT16_RTOL = 2**-6
"""The one way in which ONNX's own runner departs from a case's tolerances."""


def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases()
    # A case has the opset of its op's last change. Not and a few others predate all that we read.
    for opset in (opset for case in found for opset in case.model.opset_import):
        if not opset.domain:
            opset.version = max(opset.version, 7)
    return found


def _arrays(values):
    arrays = [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]
    return [np.asarray(array) if np.isscalar(array) else array for array in arrays]


def _is_tensor_case(case):
    graph = case.model.graph
    return all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output))


def _pairs(case, run):
    """Each output that `run` gives, with the expected one."""
    names = [value.name for value in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        found = run(dict(zip(names, _arrays(inputs), strict=False)))
        yield from zip(found, map(np.asarray, _arrays(outputs)), strict=True)


def _matches(case, ours, theirs):
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if theirs.dtype.kind in "biuOU":
        return np.array_equal(ours, theirs)
    rtol = max(case.rtol, BFLOAT16_RTOL) if theirs.dtype.name == "bfloat16" else case.rtol
    wide = theirs.dtype if issubclass(theirs.dtype.type, np.inexact) else np.float32
    return np.allclose(ours.astype(wide), theirs.astype(wide), rtol, case.atol, True)


def _passes_in_onnxruntime(case, model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        pairs = _pairs(case, lambda feeds: session.run(None, feeds))
        return all(_matches(case, *pair) for pair in pairs)
    except Exception:  # onnxruntime raises types of its own for all that it cannot do
        return False


def node_count(graph):
    inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return len(graph.node) + sum(map(node_count, inner))


def natively(module, feeds):
    if any(isinstance(op, ge.Random) for op in module.walk()):
        raise ge_mlir.GeError("a random op has no one right result")
    return ge_mlir.compile(module, jobs=1).require_program().run(feeds)


def evaluation(case, run=ge_mlir.evaluate):
    """One of passed, rounded, refused, wrong and crashed, and the reason."""
    try:
        module = formats.read_model(case.model)
        pairs = list(_pairs(case, lambda feeds: run(module, feeds)))
    except ge_mlir.GeError as error:
        return "refused", str(error)
    except Exception as error:
        return "crashed", repr(error)
    if all(_matches(case, *pair) for pair in pairs):
        return "passed", ""
    mismatch = next(filter(None, (compare(*pair).mismatch for pair in pairs)), None)
    return ("wrong", mismatch) if mismatch else ("rounded", "")


def round_trip(case, optimise=True):
    """One of kept, unchecked (onnxruntime fails the original), broken and grew, and the reason."""
    try:
        module = formats.read_model(case.model)
        ge_mlir.verify(module)
        plain = formats.to_onnx(module)
        if optimise:
            ge_mlir.optimize(module)
        model = formats.to_onnx(module)
        onnx.checker.check_model(model)
    except Exception as error:
        return "broken", repr(error)
    if node_count(plain.graph) > node_count(case.model.graph):
        return "grew", f"{node_count(case.model.graph)} nodes became {node_count(plain.graph)}"
    if not _is_tensor_case(case) or not _passes_in_onnxruntime(case, case.model):
        return "unchecked", ""
    return "kept" if _passes_in_onnxruntime(case, model) else "broken", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only the cases whose names contain this")
    parser.add_argument("--no-optimize", action="store_true", help="only load and save")
    parser.add_argument("--refusals", action="store_true", help="also list each refusal")
    parser.add_argument("--compile", action="store_true", help="run native code, not evaluate")
    arguments = parser.parse_args()
    run = natively if arguments.compile else ge_mlir.evaluate
    evaluated, saved = Counter(), Counter()
    for case in (case for case in cases() if arguments.k in case.name):
        outcomes = evaluation(case, run), round_trip(case, not arguments.no_optimize)
        for counts, (outcome, reason) in zip((evaluated, saved), outcomes, strict=True):
            counts[outcome] += 1
            if outcome in (*FAULTS, "rounded") or (outcome == "refused" and arguments.refusals):
                print(f"{case.name}: {outcome} {reason}")
    print(f"{evaluated.total()} cases")
    print(f"{run.__name__}:", ", ".join(f"{n} {outcome}" for outcome, n in evaluated.most_common()))
    print("round trip:", ", ".join(f"{n} {outcome}" for outcome, n in saved.most_common()))
    return any(evaluated[fault] or saved[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
