"""ONNX's own node tests."""

from collections import Counter

import onnx_node_tests
import pytest

MISSES = ("test_attention_4d_causal_fp16", "test_attention_4d_causal_fp16_expanded")
"""Two units in the last place of float16 off, as docs/onnx.md reports."""


@pytest.fixture(scope="module")
def cases():
    return onnx_node_tests.cases()


def outcomes(cases, run, misses=()):
    results = {case.name: run(case) for case in cases}
    faults = {name: r for name, r in results.items() if r[0] in onnx_node_tests.FAULTS}
    assert {name: r for name, r in faults.items() if name not in misses or r[0] != "wrong"} == {}
    return Counter(outcome for outcome, _ in results.values())


def test_evaluate_is_right_or_refuses(cases):
    assert outcomes(cases, onnx_node_tests.evaluation, MISSES)["passed"] >= 1700


def test_what_onnxruntime_passes_survives_optimisation(cases):
    assert outcomes(cases, onnx_node_tests.round_trip)["kept"] >= 1550
