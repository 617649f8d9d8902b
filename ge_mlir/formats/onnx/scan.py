"""Scan, as a Loop over the positions along each input's axis."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Region, SSAValue

from ge_mlir.building.arrays import checked, flip, moveaxis, number, reshape, take
from ge_mlir.building.regions import call, defined, finished, repeat
from ge_mlir.building.values import Tracer, equal
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.types import spec_of_type, type_of_spec
from ge_mlir.formats.onnx.graphs import import_graph
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.ordering import captured_names
from ge_mlir.formats.onnx.passthrough import defined_by, wanted_outputs
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.support.errors import counted, require
from ge_mlir.tensors.shapes import Spec, normal_axis

rules = OnnxRules()


def _by_type(spec: Spec) -> Spec:
    return spec_of_type(type_of_spec(spec))


def _body(
    node: OnnxNode, graph: pb.GraphProto, names: Sequence[str], specs: Sequence[Spec]
) -> Region:
    scope = node.scope.child(Block())
    scope.may_not_run = True
    for name, spec in zip(names, specs, strict=True):
        scope.add_argument(name, spec)
    for name in names[len(graph.input) :]:
        if ge.constant_of(value := node.scope.lookup(name)):  # an axis, say, must be known inside
            del scope.values[name]
            scope.capture(name, value)
    return scope.finish(import_graph(scope, graph))


@rules.imports("Scan")
def _import_scan(node: OnnxNode, *inputs: SSAValue | None) -> Sequence[SSAValue | None]:
    modelled(node.opset >= 9)  # before, it had a batch axis and lengths
    graph, count = node.attr("body", pb.GraphProto), node.attr("num_scan_inputs", int)
    given, outer = node.present(*inputs), captured_names(node.proto)
    require(1 <= count <= len(given), f"'num_scan_inputs' in [1, {len(given)}]", count)
    require(
        len(graph.input) == len(given),
        f"a body of {counted(len(given), 'input')}",
        len(graph.input),
    )
    carried = len(given) - count
    specs = [_by_type(node.spec(x)) for x in (*given, *map(node.scope.lookup, outer))]
    modelled(all(spec.shape is not None for spec in specs[: len(given)]))

    def listed(name: str, length: int) -> tuple[int, ...]:
        entries = node.attr(f"scan_{name}", ()) or (0,) * length
        require(len(entries) == length, f"{length} entries in 'scan_{name}'", list(entries))
        return entries

    axes, backwards = listed("input_axes", count), listed("input_directions", count)
    stacked = len(graph.output) - carried
    places, flips = listed("output_axes", stacked), listed("output_directions", stacked)
    inner = list(specs)
    for index, axis in enumerate(axes, carried):
        shape = list(specs[index].shape or ())
        del shape[normal_axis(axis, len(shape))]
        inner[index] = specs[index].with_shape(shape)
    body = _body(node, graph, [*(info.name for info in graph.input), *outer], inner)
    modelled(all(node.spec(y).shape is not None for y in yielded(body)))

    def define(*values: Tracer) -> list[Tracer]:
        state, scanned, fixed = values[:carried], values[carried : len(given)], values[len(given) :]
        length, *others = (x.size(axis) for x, axis in zip(scanned, axes, strict=True))
        trips = number(scanned[0], length)
        for other in others:
            if (holds := equal(length, other)) is not True:
                require(holds is not False, "scanned inputs of one length", f"{length} and {other}")
                trips = checked(trips, holds, "scanned inputs of one length")

        def step(turn: Tracer, *now: Tracer) -> list[Tracer]:
            rows = (
                take(x, length - 1 - turn if is_back else turn, axis)
                for x, axis, is_back in zip(scanned, axes, backwards, strict=True)
            )
            results = call(body.block, [*now, *rows, *fixed])
            # ONNX demands that the state keeps its shape.
            return [
                *(reshape(y, x.shape) for x, y in zip(now, results, strict=False)),
                *results[carried:],
            ]

        results = repeat(trips, state, step)
        rows = [reshape(y, [length, *y.shape[1:]]) for y in results[carried:]]
        rows = [flip(y, 0) if is_flipped else y for y, is_flipped in zip(rows, flips, strict=True)]
        return [*results[:carried], *map(moveaxis, rows, [0] * stacked, places)]

    block, results = defined(specs, define)
    return defined_by(node, inputs, finished(block, wanted_outputs(node, results)))
