"""ONNX's own node tests."""

from collections import Counter

import onnx_node_tests
import pytest


@pytest.fixture(scope="module")
def cases():
    return onnx_node_tests.cases()


def outcomes(cases, run):
    results = {case.name: run(case) for case in cases}
    faults = {name: r for name, r in results.items() if r[0] in onnx_node_tests.FAULTS}
    assert faults == {}
    return Counter(outcome for outcome, _ in results.values())


def test_evaluate_is_right_or_refuses(cases):
    assert outcomes(cases, onnx_node_tests.evaluation)["passed"] >= 1700


def test_what_onnxruntime_passes_survives_optimisation(cases):
    assert outcomes(cases, onnx_node_tests.round_trip)["kept"] >= 1550
