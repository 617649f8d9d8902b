"""Identities applied to random graphs, in all three kinds of pass, against plain NumPy."""

import numpy as np
import pytest

import ge_mlir
from ge_mlir import cann

from helpers.ge_passes import arrays, build, run

with cann.ge_alias():
    from ge import passes
    from ge.es import all as es

STAGE = passes.PassStage.BEFORE_INFER_SHAPE
OPS = [
    (es.Neg, np.negative),
    (es.Abs, np.abs),
    (es.Tanh, np.tanh),
    (es.Relu, lambda x: np.maximum(x, 0)),
    (es.Add, np.add),
    (es.Sub, np.subtract),
]


class Identities(passes.PatternFusionPass):
    @passes.pattern
    def double_neg(self, inputs):
        return es.Neg(es.Neg(inputs[0]))

    @passes.pattern
    def add_neg(self, inputs):
        return inputs[0] + es.Neg(inputs[1])

    @passes.pattern
    def siblings(self, inputs):
        return es.Relu(inputs[0]), es.Abs(inputs[0])

    @passes.pattern
    def strangers(self, inputs):
        return es.Tanh(inputs[0]), es.Neg(inputs[1])

    @passes.pattern
    def inner_is_an_output(self, inputs):
        size = es.Abs(inputs[0])
        return es.Relu(size), size

    def replacement(self, inputs, match_result):
        x = inputs[0]
        match match_result.get_pattern_graph_name().removeprefix("Identities_"):
            case "double_neg_pattern":
                return x
            case "add_neg_pattern":
                return x - inputs[1]
            case "siblings_pattern":
                positive = es.Maximum(x, 0.0)
                return positive, positive * 2.0 - x
            case "strangers_pattern":
                return es.Sigmoid(x * 2.0) * 2.0 - 1.0, inputs[1] * -1.0
        return [es.Maximum(x, 0.0 - x)] * 2


class SubToAdd(passes.DecomposePass):
    def meet_requirements(self, node):
        first, second = (node.get_in_data_nodes_and_port_indexes(i)[0].name for i in (0, 1))
        return first != second

    def replacement(self, node):
        return build(lambda a, b: a + es.Neg(b), None, None)


class Commute(passes.FusionBasePass):
    def run(self, graph, context):
        for add in (node for node in graph.get_direct_nodes() if node.type == "Add"):
            sources = [add.get_in_data_nodes_and_port_indexes(port) for port in (0, 1)]
            for port, source in enumerate(sources):
                graph.remove_edge(*source, add, port)
            for port, source in enumerate(reversed(sources)):
                graph.add_data_edge(*source, add, port)


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(seed):
    rng, values = np.random.default_rng(seed), arrays(3, 3)
    inputs, picked = list(values), [*rng.integers(42, size=4), 41]

    def graph(*tensors):
        tensors = list(tensors)
        for _ in range(40):
            kind = rng.integers(len(OPS))
            picks = rng.integers(max(len(tensors) - 5, 0), len(tensors), size=1 + (kind >= 4))
            tensors.append(OPS[kind][0](*(tensors[index] for index in picks)))
            values.append(OPS[kind][1](*(values[index] for index in picks)))
        return [tensors[index] for index in picked]

    passes.register_fusion_pass(name="A", stage=STAGE)(Identities)
    passes.register_decompose_pass(name="B", stage=STAGE, op_types=["Sub"])(SubToAdd)
    passes.register_fusion_pass(name="C", stage=STAGE)(Commute)
    passes.register_fusion_pass(name="D", stage=STAGE)(Identities)
    outcome = run(build(graph, [3], [3]))
    assert any(effects for _, effects in outcome.counts.values())
    expected = [values[index] for index in picked]
    np.testing.assert_allclose(ge_mlir.evaluate(outcome.module, inputs), expected, atol=1e-4)
