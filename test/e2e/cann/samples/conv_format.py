"""Says that a convolution is NHWC, and deletes the two Transposes after it."""

from collections import deque

from ge.graph.types import DataType
from ge.passes import FusionBasePass, PassStage, register_fusion_pass
from ge.passes.fuse_inspector import can_fuse, report_fuse


def perm_of(transpose):
    constant, _ = transpose.get_in_data_nodes_and_port_indexes(1)
    if constant.type not in ("Const", "Constant"):
        return None
    tensor = constant.get_attr("value")
    return tensor.data if tensor.data_type in (DataType.DT_INT32, DataType.DT_INT64) else None


def consumers_of(node):
    ports = range(node.get_outputs_size())
    return [each for port in ports for each, _ in node.get_out_data_nodes_and_port_indexes(port)]


def bypass(graph, transpose, context):
    source, port = transpose.get_in_data_nodes_and_port_indexes(0)
    perm, perm_port = transpose.get_in_data_nodes_and_port_indexes(1)
    check = can_fuse([transpose, perm])
    if not check.ok:
        context.set_error_message(check.reason)
        return False
    report_fuse([transpose, perm], [], context)
    graph.remove_edge(source, port, transpose, 0)
    graph.remove_edge(perm, perm_port, transpose, 1)
    for consumer, index in transpose.get_out_data_nodes_and_port_indexes(0):
        graph.remove_edge(transpose, 0, consumer, index)
        graph.add_data_edge(source, port, consumer, index)
    graph.remove_node(transpose)
    graph.remove_node(perm)
    return True


@register_fusion_pass(name="ConvFormat", stage=PassStage.BEFORE_INFER_SHAPE)
class ConvFormat(FusionBasePass):
    def run(self, graph, context):
        convs = []
        for node in graph.get_all_nodes():
            try:
                if node.get_attr("data_format") == "NCHW" and node.type in ("Conv2D", "Conv2DV2"):
                    convs.append(node)
            except RuntimeError:
                continue
        for conv in convs:
            conv.set_attr("data_format", "NHWC")
            print("data_format is now", conv.get_attr("data_format"))
            wanted, queue = [[0, 2, 3, 1], [0, 3, 1, 2]], deque([conv])
            while queue and wanted:
                node = queue.popleft()
                queue.extend(consumers_of(node))
                if node.type == "Transpose" and perm_of(node) == wanted[0]:
                    wanted.pop(0)
                    if not bypass(graph, node, context):
                        return False
        return True
