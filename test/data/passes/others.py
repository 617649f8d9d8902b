"""Decompositions, passes that edit the graph themselves, and one of xDSL's. All are right."""

from ge.es import GraphBuilder
from ge.es import all as es
from ge.passes import (
    DecomposePass,
    FusionBasePass,
    PassStage,
    SubgraphBoundary,
    SubgraphInput,
    SubgraphOutput,
    SubgraphRewriter,
    register_decompose_pass,
    register_fusion_pass,
)
from xdsl.pattern_rewriter import RewritePattern, op_type_rewrite_pattern

from ge_mlir.dialects import ge
from ge_mlir.passes import replace

STAGE = PassStage.AFTER_INFER_SHAPE


def sources(node):
    ports = range(node.get_inputs_size())
    return [node.get_in_data_nodes_and_port_indexes(port) for port in ports]


def are_distinct(node):
    return len({(each.name, port) for each, port in sources(node)}) == node.get_inputs_size()


@register_decompose_pass(name="SplitGroups", stage=STAGE, op_types=["Conv2D"])
class SplitGroups(DecomposePass):
    def meet_requirements(self, node):
        is_plain = node.get_inputs_size() == 2 and are_distinct(node)
        return node.get_attr("groups") > 1 and node.get_attr("data_format") == "NCHW" and is_plain

    def replacement(self, node):
        builder, count = GraphBuilder("groups"), node.get_attr("groups")
        x, weights = builder.create_inputs(2)
        window = {name: node.get_attr(name) for name in ("strides", "pads", "dilations")}
        xs = es.Split(1, x, count, num_split=count)
        filters = es.Split(0, weights, count, num_split=count)
        pairs = zip(xs, filters, strict=True)
        parts = [es.Conv2D(*pair, data_format="NCHW", **window) for pair in pairs]
        return builder.build_and_reset([es.ConcatD(parts, concat_dim=1, N=count)])


@register_decompose_pass(name="SpellSoftmax", stage=STAGE, op_types=["SoftmaxV2"])
class SpellSoftmax(DecomposePass):
    def meet_requirements(self, node):
        return not node.get_attr("half_to_float") and node.get_attr("axes")

    def replacement(self, node):
        builder, axes = GraphBuilder("softmax"), node.get_attr("axes")
        x = builder.create_input(0)
        powers = es.Exp(x - es.ReduceMax(x, axes, keep_dims=True))
        return builder.build_and_reset([powers / es.ReduceSum(powers, axes, keep_dims=True)])


@register_decompose_pass(name="SubByNeg", stage=STAGE, op_types=["Sub"])
class SubByNeg(DecomposePass):
    def replacement(self, node):
        builder = GraphBuilder("difference")
        inputs = builder.create_inputs(2 if are_distinct(node) else 1)
        return builder.build_and_reset([inputs[0] + es.Neg(inputs[-1])])


@register_fusion_pass(name="DropDoubleNeg", stage=STAGE)
class DropDoubleNeg(FusionBasePass):
    def run(self, graph, context):
        removed = set()
        for outer in graph.get_direct_nodes():
            if outer.name in removed or outer.type != "Neg":
                continue
            ((inner, _),) = sources(outer)
            if inner.type != "Neg":
                continue
            ((origin, port),) = sources(inner)
            for reader, place in outer.get_out_data_nodes_and_port_indexes(0):
                graph.remove_edge(outer, 0, reader, place)
                graph.add_data_edge(origin, port, reader, place)
            graph.remove_node(outer)
            if not inner.get_out_data_nodes_and_port_indexes(0):
                graph.remove_node(inner)
            removed |= {outer.name, inner.name}


@register_fusion_pass(name="ActivateBeforePool", stage=STAGE)
class ActivateBeforePool(FusionBasePass):
    """A function that never falls may change places with a maximum."""

    def run(self, graph, context):
        for activation in graph.get_direct_nodes():
            if activation.type not in ("Relu", "Sigmoid", "Tanh"):
                continue
            ((pool, _),) = sources(activation)
            if pool.type == "MaxPool" and len(pool.get_out_data_nodes_and_port_indexes(0)) == 1:
                builder, boundary = GraphBuilder("swapped"), SubgraphBoundary()
                boundary.add_input(0, SubgraphInput([(pool, 0)]))
                boundary.add_output(0, SubgraphOutput(activation, 0))
                names = "ksize", "strides", "padding", "data_format"
                y = getattr(es, activation.type)(builder.create_input(0))
                y = es.MaxPool(y, **{name: pool.get_attr(name) for name in names})
                SubgraphRewriter.replace(boundary, builder.build_and_reset([y]), context=context)


class MergeScales(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Muls, rewriter):
        inner = op.x.owner
        if isinstance(inner, ge.Muls) and ge.spec_of(op.y).dtype.is_float:
            replace(rewriter, op, ge.Muls(inner.x, value=inner.value * op.value))
