"""ONNX's own node tests."""

import re
from collections import Counter
from functools import partial

import pytest

from tools.checks import onnx_node_tests


@pytest.fixture(scope="module")
def cases():
    return onnx_node_tests.cases()


# These ask more of the last digits of small elements than we promise; see docs/reference/onnx.md.
ROUNDED = re.compile(r"test_(attention_4d_causal_fp16|geglu|logsoftmax_small_log_probability)")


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
    assert counts["passed"] + counts["rounded"] >= 1700


def test_native_code_is_right_or_refuses(cases):
    # An Attention node is compiled as its definition, which is what its expanded twin holds.
    cases = [case for case in cases if not re.match(r"test_attention.*_expanded", case.name)]
    counts = outcomes(cases, partial(onnx_node_tests.evaluation, run=onnx_node_tests.natively))
    assert counts["passed"] + counts["rounded"] >= 1550


def test_what_onnxruntime_passes_survives_optimisation(cases):
    assert outcomes(cases, onnx_node_tests.round_trip)["kept"] >= 1550
