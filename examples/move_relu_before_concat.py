"""relu(concat(a, b)) -> concat(relu(a), relu(b)), so that each Relu can fuse into its producer.

GE's matcher takes no op with a dynamic port, so this pass finds the pairs itself, and builds a
boundary for each. It handles every spelling of concatenation.
"""

from ge.es import GraphBuilder, math
from ge.es.nn import Relu
from ge.passes import (
    FusionBasePass,
    PassStage,
    SubgraphBoundary,
    SubgraphInput,
    SubgraphOutput,
    SubgraphRewriter,
    register_fusion_pass,
)

NAME = "PythonMoveReluBeforeConcatPass"


@register_fusion_pass(name=NAME, stage=PassStage.BEFORE_INFER_SHAPE)
class MoveReluBeforeConcat(FusionBasePass):
    def run(self, graph, context):
        print(NAME)
        # Last first: a Relu that has moved above one concat may then move above the next.
        for concat in reversed(graph.get_direct_nodes()):
            if concat.type not in ("Concat", "ConcatV2", "ConcatD", "ConcatV2D"):
                continue
            readers = [node for node, _ in concat.get_out_data_nodes_and_port_indexes(0)]
            if readers and all(reader.type == "Relu" for reader in readers):
                ports = sources_of(concat)
                SubgraphRewriter.replace(
                    boundary_of(concat, ports, readers),
                    replacement_for(concat, ports, len(readers)),
                    context=context,
                )
                print(f"Replacement of {NAME} succeeded")


def sources_of(concat):
    """For each distinct tensor that the concat reads, the ports that read it."""
    ports = {}
    for port in range(concat.get_inputs_size()):
        producer, index = concat.get_in_data_nodes_and_port_indexes(port)
        ports.setdefault((producer.name, index), []).append(port)
    return list(ports.values())


def boundary_of(concat, ports, relus):
    boundary = SubgraphBoundary()
    for index, group in enumerate(ports):
        boundary.add_input(index, SubgraphInput([(concat, port) for port in group]))
    for index, relu in enumerate(relus):
        boundary.add_output(index, SubgraphOutput(relu, 0))
    return boundary


def replacement_for(concat, ports, output_count):
    builder = GraphBuilder("relu_before_concat")
    count = concat.get_inputs_size()
    axis_port = {"Concat": 0, "ConcatV2": count - 1}.get(concat.type)
    tensors, axis = {}, None
    for index, group in enumerate(ports):
        tensor = builder.create_input(index)
        if axis_port in group:
            axis = tensor
        if data_ports := [port for port in group if port != axis_port]:
            producer, _ = concat.get_in_data_nodes_and_port_indexes(group[0])
            tensors |= dict.fromkeys(
                data_ports, tensor if producer.type == "Relu" else Relu(tensor)
            )
    x = [tensors[port] for port in sorted(tensors)]
    concatenate = getattr(math, concat.type)
    if axis is None:
        joined = concatenate(x, concat_dim=concat.get_attr("concat_dim"), N=len(x))
    else:
        joined = concatenate(x=x, concat_dim=axis, N=len(x))
    return builder.build_and_reset([joined] * output_count)
