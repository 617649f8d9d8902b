"""Splits a grouped Conv2D. It expects no bias."""

from ge.es import GraphBuilder
from ge.es.math import Concat, Split
from ge.es.nn import Conv2D
from ge.graph import DataType, Format, TensorDesc
from ge.passes import (
    DecomposePass,
    PassStage,
    create_replacement,
    infer_shape,
    register_decompose_pass,
)


def describe(conv):
    node = conv._get_node_snapshot()
    desc = TensorDesc(shape=[], format=Format.FORMAT_NCHW, data_type=DataType.DT_FLOAT)
    desc.set_origin_format(Format.FORMAT_NCHW)
    node.update_input_desc(0, desc)
    node.update_input_desc(1, desc)
    node.update_output_desc(0, desc)
    return node


@register_decompose_pass(name="GroupedConv", stage=PassStage.AFTER_INFER_SHAPE, op_types=["Conv2D"])
class GroupedConv(DecomposePass):
    def meet_requirements(self, node):
        return node.get_attr("groups") != 1 and node.get_attr("data_format") == "NCHW"

    def replacement(self, node):
        groups = node.get_attr("groups")
        builder = GraphBuilder("replacement")
        x, weights = builder.create_inputs(2)
        xs, filters = (
            Split(1, x, groups, num_split=groups),
            Split(0, weights, groups, num_split=groups),
        )
        window = {name: node.get_attr(name) for name in ("strides", "pads", "dilations")}
        convs = [
            Conv2D(xs[i], filters[i], None, None, **window, groups=1, data_format="NCHW")
            for i in range(groups)
        ]
        nodes = [describe(conv) for conv in convs]
        graph = builder.build_and_reset([Concat(1, convs, N=groups)])
        infer_shape(graph, node)
        print("each group gives", nodes[0].get_output_desc(0).shape)
        return create_replacement(graph)
