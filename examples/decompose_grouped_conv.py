"""A grouped convolution -> one convolution for each group, between Split and Concat."""

from ge.es import GraphBuilder
from ge.es.math import Concat, Split
from ge.es.nn import Conv2D
from ge.graph import Format
from ge.passes import DecomposePass, PassStage, infer_shape, register_decompose_pass


@register_decompose_pass(
    name="DecomposeGroupedConv", stage=PassStage.AFTER_INFER_SHAPE, op_types=["Conv2D"]
)
class DecomposeGroupedConv(DecomposePass):
    def meet_requirements(self, node):
        is_nchw = all(node.get_input_desc(port).format == Format.FORMAT_NCHW for port in (0, 1))
        has_own_pads = not node.has_attr("auto_pad") or node.get_attr("auto_pad") == "NOTSET"
        return node.get_attr("groups") > 1 and is_nchw and has_own_pads

    def replacement(self, node):
        groups = node.get_attr("groups")
        builder = GraphBuilder("split_conv")
        x, *weights = builder.create_inputs(node.get_inputs_size())  # the filter, and any bias
        pieces = [Split(1, x, groups, num_split=groups)]
        pieces += [Split(0, weight, groups, num_split=groups) for weight in weights]
        window = {name: node.get_attr(name) for name in ("strides", "pads", "dilations")}
        convs = [
            Conv2D(*group, **window, data_format="NCHW") for group in zip(*pieces, strict=True)
        ]
        graph = builder.build_and_reset([Concat(1, convs, N=groups)])
        infer_shape(graph, node)  # GE has inferred its shapes by this stage, and will not again
        return graph
