"""Ops that move, join, cut and index elements."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.dialects.ge.window import permutation
from ge_mlir.formats.onnx import passthrough
from ge_mlir.formats.onnx.metadata import came_from_onnx
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.node_writer import NodeInput
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import Unmodelled, modelled
from ge_mlir.formats.onnx.tensors import CODES, opaque_type, proto_of_spec
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import GeError, require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import normal_axes, normal_axis

rules = OnnxRules()

rules.same("GatherElements", ge.GatherElements, axis=("dim", 0))
rules.same("GatherND", ge.GatherNd, batch_dims=("batch_dims", 0))
rules.same("OneHot", ge.OnnxOneHot, axis=("axis", -1))
rules.same("ScatterElements", ge.ScatterElements, axis=("axis", 0), reduction=("reduction", "none"))
rules.same("ScatterND", ge.TensorScatterUpdate, reduction=("reduction", "none"))
rules.same("Trilu", ge.Trilu, upper=("upper", 1))
rules.importers["Scatter"] = rules.importers["ScatterElements"]


@rules.imports("OneHot")
def _import_one_hot(node: OnnxNode, x: SSAValue, depth: SSAValue, values: SSAValue) -> SSAValue:
    modelled(node.opset >= 11)  # before, a negative index did not count from the end
    return node.build(ge.OnnxOneHot, x, depth, values, axis=node.attr("axis", -1))


@rules.exports(ge.OneHot)
def _export_one_hot(w: Writer, op: ge.OneHot) -> str:
    def first(value: SSAValue) -> NodeInput:
        is_scalar = w.spec(value).rank == 0
        return value if is_scalar else w.node("Gather", w.reshape(value, [-1]), w.ints(0))

    depth = w.node("Cast", first(op.depth), to=CODES[DType.I64])
    later = -op.axis - 1 if op.axis < 0 else w.rank(op.x) - op.axis
    positions = w.reshape(w.node("Range", w.ints(0), depth, w.ints(1)), [-1, *[1] * later])
    index = w.with_axes("Unsqueeze", w.cast(op.x, DType.I64), [op.axis])
    is_hot = w.node("Equal", index, positions)
    return w.node("Where", is_hot, first(op.on_value), first(op.off_value))


@rules.imports("NonZero")
def _import_non_zero(node: OnnxNode, x: SSAValue) -> SSAValue:
    return node.build(ge.NonZero, x, transpose=True)


@rules.exports(ge.NonZero)
def _export_non_zero(w: Writer, op: ge.NonZero) -> NodeInput:
    y, dtype = w.node("NonZero", op.x), w.spec(op.y).dtype
    rows = y if op.transpose else w.transpose(y, [1, 0])
    return rows if dtype is DType.I64 else w.node("Cast", rows, to=CODES[dtype])


def _known_axis(axis: int | None) -> int:
    if axis is None:
        raise GeError("expected the axis to be a constant, found a computed value")
    return axis


@rules.exports(ge.Trilu)
def _export_trilu(w: Writer, op: ge.Trilu) -> str:
    return w.node("Trilu", op.x, op.k and w.cast(op.k, DType.I64), upper=op.upper)


@rules.imports("DepthToSpace", "SpaceToDepth")
def _import_blocks(node: OnnxNode, x: SSAValue) -> SSAValue:
    size, mode = node.attr("blocksize", 0), node.attr("mode", "DCR")
    return node.build(getattr(ge, node.type), x, block_size=size, mode=mode, data_format="NCHW")


@rules.exports(ge.BlockShuffle)
def _export_blocks(w: Writer, op: ge.BlockShuffle) -> NodeInput:
    mode = None if op.mode == "DCR" else op.mode
    w.needs(28 if mode and isinstance(op, ge.SpaceToDepth) else 0, "the mode CRD")
    x = w.transpose(op.x, permutation(op.data_format, "NCHW"))
    y = w.node(op.name.removeprefix("ge."), x, blocksize=op.block_size, mode=mode)
    return w.transpose(y, permutation("NCHW", op.data_format))


@rules.imports("Transpose")
def _import_transpose(node: OnnxNode, x: SSAValue) -> SSAValue:
    order = node.attr("perm", ()) or range(node.rank(x))[::-1]
    return node.build(ge.Transpose, x, node.ints(order, DType.I32))


@rules.exports(ge.TransposeLike)
def _export_transpose(w: Writer, op: ge.TransposeLike) -> NodeInput:
    order = op.permutation
    if order is None:
        given = w.known(op.operands[1], "perm")
        order = normal_axes(given, len(given))
    return w.node("Transpose", op.operands[0], perm=order) if order else op.operands[0]


# Joining


@rules.imports("Concat")
def _import_concat(node: OnnxNode, first: SSAValue, *others: SSAValue) -> SSAValue:
    inputs, axis = node.present(first, *others), node.attr("axis", int)
    if not node.scope.model.concat_d:
        return node.build(ge.ConcatV2, inputs, node.ints(axis, DType.I32), N=len(inputs))
    if not others:
        return node.build(ge.Identity, first)
    return node.build(ge.ConcatD, inputs, concat_dim=axis, N=len(inputs))


@rules.exports(ge.ConcatLike)
def _export_concat(w: Writer, op: ge.ConcatLike) -> str:
    return w.node("Concat", *op.inputs, axis=w.axis(_known_axis(op.axis), op.y))


@rules.exports(ge.Pack)
def _export_pack(w: Writer, op: ge.Pack) -> str:
    axis = w.axis(op.axis, op.y)
    return w.node("Concat", *(w.with_axes("Unsqueeze", x, [axis]) for x in op.x), axis=axis)


# Splitting


@rules.imports("Split")
def _import_split(node: OnnxNode, x: SSAValue, sizes: SSAValue | None = None) -> Sequence[SSAValue]:
    count, axis = len(node.proto.output), node.ints(node.attr("axis", 0), DType.I32)
    if given := node.attr("split", ()):
        sizes = node.ints(given)
    if sizes is not None:
        return node.build_all(ge.SplitV, count, x, sizes, axis, num_split=count)
    may_be_uneven = "num_outputs" in node.unread
    modelled(node.attr("num_outputs", count) == count)
    shape = node.spec(x).shape
    length = shape[normal_axis(node.known(axis)[0], len(shape))] if shape else None
    is_even = not may_be_uneven or (isinstance(length, int) and length % count == 0)
    return node.build_all(ge.Split, count, axis, x, num_split=count, uneven=not is_even)


def _may_have_a_rest(w: Writer, op: ge.SplitV) -> bool:
    """Whether a size may be -1, which ONNX does not have."""
    sizes = w.spec(op.size_splits).ints
    return not came_from_onnx(op) if sizes is None else -1 in sizes


@rules.exports(ge.SplitLike)
def _export_split(w: Writer, op: ge.SplitLike) -> Sequence[NodeInput | None]:
    x, count, sizes = op.source, op.count, op.sizes
    axis = w.axis(_known_axis(op.split_axis), x)
    is_uneven = isinstance(op, ge.Split) and op.uneven
    if not isinstance(op, ge.SplitV | ge.SplitVD) and (w.opset >= 18 or not is_uneven):
        pieces = w.nodes("Split", count, x, axis=axis, num_outputs=count if w.opset >= 18 else None)
    elif sizes is not None and w.opset < 13:
        pieces = w.nodes("Split", count, x, axis=axis, split=sizes)
    elif sizes is not None:
        pieces = w.nodes("Split", count, x, w.ints(sizes), axis=axis)
    elif isinstance(op, ge.SplitV) and not _may_have_a_rest(w, op):
        w.needs(13, "sizes that are computed")
        pieces = w.nodes("Split", count, x, w.vector(op.size_splits), axis=axis)
    else:
        require(not is_uneven, "opset 18 or later for uneven pieces of an unknown size", w.opset)
        w.needs(13, "a piece of unknown size")
        given = w.ints(op.size_splits) if isinstance(op, ge.SplitVD) else w.vector(op.operands[1])
        length = w.node("Gather", w.node("Shape", x), w.ints(axis))
        others = w.node("Add", w.node("ReduceSum", given), w.ints(1))
        rest = w.node("Sub", length, others)
        filled = w.node("Where", w.node("Equal", given, w.ints(-1)), rest, given)
        pieces = w.nodes("Split", count, x, filled, axis=axis)
    if not op.drops_axis:
        return pieces
    pairs = zip(pieces, op.y, strict=True)
    return [w.with_axes("Squeeze", piece, [axis]) if w.wants(y) else None for piece, y in pairs]


@rules.imports("SplitToSequence")
def _import_split_to_sequence(
    node: OnnxNode, x: SSAValue, split: SSAValue | None = None
) -> Sequence[SSAValue | None]:
    """Import it as an opaque op, which is dropped if every reader is a SequenceAt that we model."""
    spec, axis, keeps = node.spec(x), node.attr("axis", 0), keeps_split_axis(node, split)
    item = proto_of_spec(spec.with_shape(None))
    type = opaque_type(pb.TypeProto(sequence_type=pb.TypeProto.Sequence(elem_type=item)))
    results = passthrough.opaque(node, [x, split] if split else [x], [type], pure=True)
    node.scope.model.sequences[node.ops[-1].results[0]] = (x, split, axis, keeps)
    return results


@rules.imports("SequenceAt")
def _import_sequence_at(node: OnnxNode, sequence: SSAValue, position: SSAValue) -> SSAValue:
    modelled(sequence in node.scope.model.sequences)
    index = node.known(position)[0]
    pieces = node.scope.memo.get(sequence) or static_pieces(
        node, *node.scope.model.sequences[sequence]
    )
    modelled(-len(pieces) <= index < len(pieces))
    node.scope.memo[sequence] = pieces
    return pieces[index]


def keeps_split_axis(node: OnnxNode, split: SSAValue | None) -> bool:
    """onnxruntime also drops it for a scalar `split` of 1, and torch's export relies on that."""
    if (keeps := node.attr("keepdims", 1)) or split is None:
        return bool(keeps)
    return node.rank(split) != 0 or node.known(split)[0] != 1


def static_pieces(
    node: OnnxNode, x: SSAValue, split: SSAValue | None, axis: int, keeps_axis: int
) -> Sequence[SSAValue]:
    if split is not None and node.rank(split) == 1:
        sizes = list(node.known(split))
    else:
        length = node.spec(x).dims(node.rank(x), "input")[normal_axis(axis, node.rank(x))]
        size = 1 if split is None else node.known(split)[0]
        if not isinstance(length, int) or min(length, size) <= 0 or length > size << 16:
            raise Unmodelled
        sizes = [min(size, length - start) for start in range(0, length, size)]
    count = len(sizes)
    if not keeps_axis:
        return node.build_all(ge.Unpack, count, x, num=count, axis=axis)
    operands = x, node.ints(sizes), node.ints(axis, DType.I32)
    return node.build_all(ge.SplitV, count, *operands, num_split=count)


# Slicing


@rules.imports("Slice")
def _import_slice(node: OnnxNode, x: SSAValue, *bounds: SSAValue | None) -> SSAValue:
    if node.opset < 10:
        axes = node.attr("axes", ())
        starts, ends = node.ints(node.attr("starts", tuple)), node.ints(node.attr("ends", tuple))
        bounds = starts, ends, node.ints(axes) if axes else None
    return node.build(ge.StridedSliceV2, x, *bounds)


@rules.exports(ge.SliceLike)
def _export_slice(w: Writer, op: ge.SliceLike) -> NodeInput:
    x, *bounds = op.by_port(op.operands)
    if isinstance(op, ge.StridedSlice):
        bounds.insert(2, None)
    if isinstance(op, ge.Slice):
        starts, sizes = map(w.vector, bounds)
        if not all(map(w.constant_of, bounds)):
            w.needs(10, "bounds that are computed")
            is_rest = w.node("Equal", sizes, w.ints(-1))
            ends = w.node("Where", is_rest, w.ints(END), w.node("Add", starts, sizes))
            return w.node("Slice", x, starts, ends)
    elif w.opset >= 10 and not any(field.read(op) for field in op.prototype.attrs.values()):
        is_uniform = len({w.spec(bound).dtype for bound in bounds if bound}) == 1
        return w.node("Slice", x, *(b if is_uniform else b and w.vector(b) for b in bounds))
    elif (
        isinstance(op, ge.StridedSliceV2)
        and op.strides is None
        and op.ranges is None
        and w.opset < 10
    ):
        starts_, ends_, axes = (b and w.known(b, "each bound") for b in bounds[:3])
        return w.node("Slice", x, starts=starts_, ends=ends_, axes=axes)
    return _export_cuts(w, op)


def _export_cuts(w: Writer, op: ge.SliceLike) -> NodeInput:
    for bound in op.operands[1:]:
        w.known(bound, "each bound")
    cuts = op.cuts(w.rank(op.x), *op.by_port([w.spec(v) for v in op.operands])[1:]) or ()
    real = list(filter(None, cuts))
    rows = [(c.start, c.stop, axis, c.step) for axis, c in enumerate(real) if c != ge.Cut()]
    y: NodeInput = op.x
    if rows:
        starts, ends, axes, steps = zip(*rows, strict=True)
        if w.opset >= 10:
            y = w.node("Slice", y, *map(w.ints, (starts, ends, axes, steps)))
        else:
            w.needs(0 if set(steps) == {1} else 10, "a stride")
            y = w.node("Slice", y, starts=starts, ends=ends, axes=axes)
    if dropped := [axis for axis, cut in enumerate(real) if cut.drops_axis]:
        y = w.with_axes("Squeeze", y, dropped)
    kept = [cut for cut in cuts if not (cut and cut.drops_axis)]
    added = [axis for axis, cut in enumerate(kept) if cut is None]
    return w.with_axes("Unsqueeze", y, added) if added else y


# Padding


@rules.imports("Pad")
def _import_pad(
    node: OnnxNode,
    x: SSAValue,
    pads: SSAValue | None = None,
    fill: SSAValue | None = None,
    axes: SSAValue | None = None,
) -> SSAValue:
    if node.opset < 11:
        pads = node.ints(node.attr("pads", tuple))
        if "value" in node.unread:
            fill = node.constant(node.attr("value", 0.0), node.spec(x).dtype)
    if axes is not None and pads is not None:
        rank, amounts = node.rank(x), node.known(pads)
        chosen = normal_axes(node.known(axes), rank)
        require(len(amounts) == 2 * len(chosen), "two paddings per axis", list(amounts))
        places = dict(zip([*chosen, *(axis + rank for axis in chosen)], amounts, strict=True))
        pads = node.ints([places.get(index, 0) for index in range(2 * rank)])
    mode = node.attr("mode", "constant")
    modelled(fill is None or node.spec(fill).size != 0)
    return node.build(ge.PadV3, x, pads, fill, mode=mode, paddings_contiguous=False)


@rules.exports(ge.PadLike)
def _export_pad(w: Writer, op: ge.PadLike) -> str:
    mode, amounts = None if op.pad_mode == "constant" else op.pad_mode, op.amounts
    w.needs(19 if mode == "wrap" else 0, "the mode 'wrap'")
    flat = None if amounts is None else [pair[end] for end in (0, 1) for pair in amounts]
    if w.opset < 11:
        constant = w.constant_of(op.fill)
        w.needs(11 if flat is None or (op.fill and not constant) else 0, "computed padding")
        value = constant and float(constant.array().item())
        return w.node("Pad", op.x, pads=flat, mode=mode, value=value)
    pads = w.vector(op.paddings) if flat is None else w.ints(flat)
    if flat is None and op.is_paired:
        pads = w.reshape(w.transpose(w.reshape(pads, [-1, 2]), [1, 0]), [-1])
    return w.node("Pad", op.x, pads, op.fill, mode=mode)


# Indexing


@rules.imports("Gather")
def _import_gather(node: OnnxNode, x: SSAValue, indices: SSAValue) -> SSAValue:
    axis = node.ints(node.attr("axis", 0), DType.I32)
    return node.build(ge.GatherV2, x, indices, axis, negative_index_support=True)


@rules.exports(ge.GatherLike)
def _export_gather(w: Writer, op: ge.GatherLike) -> NodeInput:
    axis, batch = _known_axis(op.gather_axis), op.batch
    if not batch:
        return w.node("Gather", op.x, op.indices, axis=w.axis(axis, op.x) or None)
    w.needs(12, "'batch_dims'")
    rank, axis, width = w.rank(op.x), axis % w.rank(op.x), w.rank(op.indices) - batch
    x = w.transpose(op.x, [*range(batch), axis, *range(batch, axis), *range(axis + 1, rank)])
    indices = w.with_axes("Unsqueeze", w.cast(op.indices, DType.I64), [-1])
    y, end = w.node("GatherND", x, indices, batch_dims=batch), axis + width
    order = [*range(batch), *range(batch + width, end), *range(batch, batch + width)]
    return w.transpose(y, [*order, *range(end, rank - 1 + width)])


def _wide(w: Writer, indices: SSAValue) -> NodeInput:
    return indices if w.opset >= 29 else w.cast(indices, DType.I64)


@rules.exports(ge.GatherNd)
def _export_gather_nd(w: Writer, op: ge.GatherNd) -> str:
    return w.node("GatherND", op.x, _wide(w, op.indices), batch_dims=op.batch_dims or None)


@rules.exports(ge.ScatterElements, ge.TensorScatterUpdate)
def _export_scatter(w: Writer, op: ge.ScatterLike) -> str:
    w.needs(
        {"none": 9, "add": 16, "mul": 16}.get(op.reduction, 18), f"scattering by {op.reduction}"
    )
    reduction = None if op.reduction == "none" else op.reduction
    if not isinstance(op, ge.ScatterElements):
        return w.node("ScatterND", op.data, _wide(w, op.indices), op.updates, reduction=reduction)
    type = "ScatterElements" if w.opset >= 11 else "Scatter"
    return w.node(type, *op.operands, axis=op.axis, reduction=reduction)
