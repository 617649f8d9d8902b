"""A sample of ONNX's own node tests. `make check-onnx` runs them all."""

import re
from collections import Counter
from functools import partial

import pytest

from tools.checks import onnx_node_tests


@pytest.fixture(scope="module")
def cases():
    """Without those that spell out an op's function, which its own case runs too."""
    return [case for case in onnx_node_tests.cases() if "_expanded" not in case.name]


# These ask more of the last digits of small elements than we promise; see docs/reference/onnx.md.
ROUNDED = re.compile(
    r"test_(attention_4d_causal_fp16|dft_inverse|geglu|logsoftmax_small_log_probability)"
)


def outcomes(cases, run):
    results = {case.name: run(case) for case in cases}
    faults = {
        name: (outcome, reason)
        for name, (outcome, reason) in results.items()
        if outcome in onnx_node_tests.FAULTS or (outcome == "rounded" and not ROUNDED.match(name))
    }
    assert faults == {}
    return Counter(outcome for outcome, _ in results.values())


def test_evaluate_is_right_or_refuses(cases):
    counts = outcomes(cases, onnx_node_tests.evaluation)
    assert counts["passed"] + counts["rounded"] >= 1400


def test_native_code_is_right_or_refuses(cases):
    counts = outcomes(cases[::3], partial(onnx_node_tests.evaluation, run=onnx_node_tests.natively))
    assert counts["passed"] + counts["rounded"] >= 460


def test_what_onnxruntime_passes_survives_optimisation(cases):
    assert outcomes(cases[1::2], onnx_node_tests.round_trip)["kept"] >= 560
