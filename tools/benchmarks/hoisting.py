"""Time conv-concat-relu graphs, compiled with and without Relu hoisting."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ge_mlir
from ge_mlir.transforms.optimize.pipeline import Optimize

from tools.benchmarks.runtime import take_turns


def blocks(channels, side, branches, depth):
    """`depth` times over: parallel 1x1 convolutions, joined and then rectified."""
    rng, nodes, weights, x = np.random.default_rng(0), [], [], "x"
    shape = (channels // branches, channels, 1, 1)
    for block in range(depth):
        names = [f"conv{block}_{branch}" for branch in range(branches)]
        for name in names:
            weight = rng.standard_normal(shape, np.float32) * np.float32(
                (2 / np.prod(shape[1:])) ** 0.5
            )
            weights.append(numpy_helper.from_array(weight, f"{name}_w"))
            nodes.append(helper.make_node("Conv", [x, f"{name}_w"], [name]))
        x = f"relu{block}"
        nodes.append(helper.make_node("Concat", names, [f"cat{block}"], axis=1))
        nodes.append(helper.make_node("Relu", [f"cat{block}"], [x]))
    ports = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, channels, side, side])
        for n in ("x", x)
    ]
    return helper.make_model(helper.make_graph(nodes, "blocks", ports[:1], ports[1:], weights))


def main():
    print("| Channels | Image | Branches | ms, hoisted | ms, not hoisted | Time saved |")
    print("|---" * 6 + "|")
    for channels, side, branches in ((32, 112, 2), (64, 56, 4), (128, 28, 2), (256, 14, 4)):
        module = ge_mlir.load(blocks(channels, side, branches, 8))
        feed = [np.random.default_rng(1).standard_normal((1, channels, side, side), np.float32)]
        programs = [
            ge_mlir.compile(module, passes=[Optimize(disable, "compile")]).require_program()
            for disable in ((), ("hoisting",))
        ]
        on, off = take_turns([lambda p=p, feed=feed: p.run(feed, 1) for p in programs], 2)
        print(
            f"| {channels} | {side}x{side} | {branches} | {on:.2f} | {off:.2f} | "
            f"{1 - on / off:.0%} |"
        )


if __name__ == "__main__":
    main()
