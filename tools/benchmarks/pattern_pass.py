"""Shows that a GE pattern pass takes time linear in the graph's size.

python -m tools.benchmarks.pattern_pass [--sizes 1250 2500 5000 10000]
"""

import argparse
import time

import ge_mlir
from ge_mlir import cann

with cann.ge_alias():
    from ge.es import GraphBuilder
    from ge.es.all import GEMM, Abs, AddN, MatMul, Neg, Relu
    from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass


class MatMulAdd(PatternFusionPass):
    @pattern
    def matmul_add(self, inputs):
        return MatMul(inputs[0], inputs[1]) + inputs[2]

    def replacement(self, inputs):
        return GEMM(*inputs[:3], 1.0, 1.0)


class Siblings(PatternFusionPass):
    @pattern
    def relu_and_abs(self, inputs):
        return Relu(inputs[0]), Abs(inputs[0])

    def replacement(self, inputs):
        size = Neg(inputs[0]) * inputs[0]
        return size, Neg(size)


def _module(cls, outputs_of):
    register_fusion_pass(name=cls.__name__, stage=PassStage.BEFORE_INFER_SHAPE)(cls)
    builder = GraphBuilder()
    return cann.to_module(
        builder.build_and_reset(outputs_of(builder.create_input(0, shape=[4, 4])))
    )


def chain(nodes):
    """Every node is in a match, and every match reads one shared tensor."""

    def outputs_of(weights):
        x = weights
        for _ in range(nodes // 2):
            x = MatMul(x, weights) + weights
        return [x]

    return _module(MatMulAdd, outputs_of)


def star(nodes):
    """Matches of two outputs, all between one input and one very wide node."""

    def outputs_of(x):
        return [AddN([op(x) for _ in range(nodes // 2) for op in (Relu, Abs)], N=nodes // 2 * 2)]

    return _module(Siblings, outputs_of)


CASES = {"chain": chain, "star": star}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1250, 2500, 5000, 10000])
    sizes = parser.parse_args().sizes
    print("| Graph | Nodes | Rewrites | CPU seconds | µs per node |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        for size in sizes:
            cann.load_plugins([])
            module, stages = case(size), cann.RunGePasses()
            start = time.process_time()
            ge_mlir.run_passes(module, [stages])
            seconds = time.process_time() - start
            rewrites = sum(count.effects for count in stages.counts.values())
            print(f"| {name} | {size} | {rewrites} | {seconds:.2f} | {seconds / size * 1e6:.0f} |")


if __name__ == "__main__":
    main()
