"""Swaps each ConcatV2 whose first consumer is a Relu, whatever its other consumers."""

from ge.es import GraphBuilder
from ge.es.math import ConcatV2
from ge.es.nn import Relu
from ge.graph import Graph
from ge.passes import (
    FusionBasePass,
    PassContext,
    PassStage,
    SubgraphBoundary,
    SubgraphInput,
    SubgraphOutput,
    SubgraphRewriter,
    register_fusion_pass,
)


@register_fusion_pass(name="MoveRelu", stage=PassStage.BEFORE_INFER_SHAPE)
class MoveRelu(FusionBasePass):
    def run(self, graph: Graph, context: PassContext) -> bool:
        print("MoveRelu starts")
        for concat in graph.get_direct_nodes():
            if concat.type != "ConcatV2" or concat.get_outputs_size() != 1:
                continue
            consumers = concat.get_out_data_nodes_and_port_indexes(0)
            if not consumers or consumers[0][0].type != "Relu":
                continue
            size = concat.get_inputs_size()
            builder = GraphBuilder("replacement")
            relus = [Relu(builder.create_input(index)) for index in range(size - 1)]
            joined = ConcatV2(relus, builder.create_input(size - 1), N=size - 1)
            boundary = SubgraphBoundary()
            for index in range(size):
                slot = SubgraphInput()
                assert slot.add_input(concat, index) == 0
                assert boundary.add_input(index, slot) == 0
            output = SubgraphOutput()
            assert output.set_output(consumers[0][0], 0) == 0
            assert boundary.add_output(0, output) == 0
            try:
                SubgraphRewriter.replace(
                    boundary, builder.build_and_reset([joined]), context=context
                )
            except RuntimeError:
                return False
            print("MoveRelu succeeded")
        return True
