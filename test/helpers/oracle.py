"""The independent oracle of results: onnxruntime with every optimisation off."""

import os

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def session(model):
    """`model` is a path or a ModelProto."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model, inputs):
    return session(model).run(None, inputs)


def assert_agree(found, expected, tolerance=1e-4):
    """Same shapes, types, integers, NaNs and infinities; floats within a share of the largest."""
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest)
