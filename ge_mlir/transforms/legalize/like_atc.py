"""Turning a model that was imported from ONNX into the graph that atc would make of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import scalar_of
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.generators import floats_of
from ge_mlir.dialects.ge.location import location_of, node_name, set_node_name
from ge_mlir.dialects.ge.resize import Sampling
from ge_mlir.dialects.ge.signature import functions
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.legalize import windows
from ge_mlir.transforms.legalize.legality import what_ge_lacks
from ge_mlir.transforms.legalize.passes import freeze_defaults, legalize, rewrite_by
from ge_mlir.transforms.legalize.rules import RULES, Rule
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.shaping import cast_like, ints

LAST_OPSET = 18

_IGNORED: dict[type, tuple[str, ...]] = {
    ge.MaxPoolLike: ("dilations",),
    ge.Shape: ("start", "end"),
}
_REFUSED: dict[type, tuple[str, ...]] = {
    ge.ArgExtreme: ("select_last_index",),
    ge.GatherNd: ("batch_dims",),
    ge.IsInf: ("detect_negative", "detect_positive"),
}


def _concat(op: ge.ConcatV2) -> SSAValue | None:
    if op.axis is None:
        return None
    if len(op.inputs) == 1:
        return ge.Identity(op.inputs[0]).y
    return ge.ConcatD(op.inputs, concat_dim=op.axis, N=len(op.inputs)).y


def _gemm(op: ge.GEMM) -> SSAValue | None:
    alpha, beta = scalar_of(op.alpha), scalar_of(op.beta)
    if alpha is None or not beta:
        return None
    y, c = ge.MatMulV2(op.a, op.b, transpose_x1=op.transpose_a, transpose_x2=op.transpose_b).y, op.c
    if (alpha, beta) != (1, 1):
        y, c = ge.Muls(y, value=alpha).y, ge.Muls(c, value=beta).y
    return ge.Add(y, c).y


def _split(op: ge.Split) -> Sequence[SSAValue] | None:
    """From opset 18, a Split without sizes has `num_outputs`."""
    if (
        (ge.onnx_opset(op) or 0) < 18
        or not op.sizes
        or not all(isinstance(n, int) for n in op.sizes)
    ):
        return None
    return ge.SplitV(op.x, ints(op.sizes), op.split_dim, num_split=op.num_split).results


def _clip(op: ge.ClipByValue) -> SSAValue | None:
    """The importer fills in an absent bound with the largest number of the type."""
    x, low, high = op.operands
    dtype = ge.spec_of(x).dtype
    if dtype not in (DType.F16, DType.F32, DType.F64) or (ge.onnx_opset(op) or 0) < 11:
        return None
    is_from_clip = {bound.owner.location for bound in (low, high) if ge.constant_of(bound)}  # type: ignore[union-attr]
    largest = float(np.finfo(dtype.numpy).max)
    if op.location in is_from_clip and scalar_of(high) == largest:
        return ge.Maximum(x, low).y
    is_open_below = op.location in is_from_clip and scalar_of(low) == -largest
    return ge.Minimum(x, high).y if is_open_below else None


def _layer_norm(op: ge.LayerNorm | ge.LayerNormV3) -> Sequence[SSAValue]:
    x, *parameters = (ge.Identity(operand).y for operand in op.operands)
    shape = ge.Shape(x)
    norm = ge.LayerNorm(
        x,
        *(ge.BroadcastTo(each, shape) for each in parameters),
        num_results=len(op.results),
        begin_norm_axis=op.begin_norm_axis,
        epsilon=op.epsilon,
    )
    y, *statistics = norm.results
    if statistics[1:]:
        statistics[1] = ge.Rsqrt(ge.Adds(statistics[1], value=op.epsilon)).y  # type: ignore[call-overload]
    return [y, *(ge.Cast(ge.Identity(each), dst_type=DType.F32).y for each in statistics)]


def _atc_resize(op: ge.Resize, x: SSAValue, sizes: SSAValue) -> ge.ResizeLike:
    mode = op.coordinate_transformation_mode
    if op.mode == "nearest":
        return ge.ResizeNearestNeighborV2(
            x,
            ge.Slice(sizes, ints([2]), ints([2])) if ge.spec_of(sizes).size != 2 else sizes,
            half_pixel_centers=mode in ("half_pixel", "pytorch_half_pixel"),
            align_corners=mode == "align_corners",
        )
    roi, scales = (ge.Const([], DType.F32) for _ in range(2))
    return ge.Resize(x, roi, scales, sizes, mode=op.mode, coordinate_transformation_mode=mode)


def _is_same(ours: Sequence[Sampling], theirs: Sequence[Sampling], x: SSAValue) -> bool:
    def by_axis(steps: Sequence[Sampling]) -> dict[int, list[object]]:
        return {
            axis: [positions.tolist(), weights is not None and weights.round(9).tolist()]
            for axis, positions, weights in steps
            if weights is not None or positions.tolist() != [[*range(int(shape[axis]))]]  # type: ignore[arg-type]
        }

    shape = ge.spec_of(x).shape or ()
    return by_axis(ours) == by_axis(theirs)


def _resizes_alike(op: ge.Resize) -> bool:
    """Whether atc's nodes, which know only the new sizes and two attributes, give the same."""
    before, after = ge.spec_of(op.x).shape, ge.spec_of(op.y).shape
    is_nearest, mode = op.mode == "nearest", op.coordinate_transformation_mode
    if op.axes or what_ge_lacks(op) or mode.startswith("tf_") or not (before and after):
        return False
    scales = floats_of(op.scales) or []
    is_kept = [a == b or not isinstance(b, int) for a, b in zip(before, after, strict=True)]
    if is_nearest and (len(before) != 4 or not all(is_kept[:2]) or {*scales[:2]} - {1}):
        return False
    lengths = [n if isinstance(n, int) else 0 for n in after[2 * is_nearest :]]
    if (ours := op.samplings()) is not None and all(lengths[-2:]):
        sizes = ints([n or 1 for n in lengths])
        model = _atc_resize(op, op.x, sizes.y)
        shape = [n if isinstance(n, int) else 1 for n in before]
        given = [[n or 1 for n in lengths]] if is_nearest else [[], [], [n or 1 for n in lengths]]
        theirs = model._samplings(shape, *given)
        model.erase(safe_erase=False)
        return theirs is not None and _is_same(ours, theirs, op.x)
    has_sizes = op.sizes is not None and ge.spec_of(op.sizes).size != 0
    is_whole = bool(scales) and all(scale.is_integer() for scale in scales)
    if is_nearest:
        rounds_alike = (mode, op.nearest_mode) == ("asymmetric", "floor")
        is_centred = mode.endswith("half_pixel") and op.nearest_mode.startswith("round")
        return (rounds_alike and (has_sizes or is_whole)) or (is_centred and is_whole)
    return (has_sizes or is_whole) and (op.cubic_coeff_a, op.exclude_outside) == (-0.75, 0)


def _resize(op: ge.Resize) -> SSAValue | None:
    if not _resizes_alike(op):
        return None
    x = ge.Identity(op.x).y
    if op.sizes is not None and ge.spec_of(op.sizes).size != 0:
        sizes = ge.Identity(op.sizes).y
    else:
        scales = ge.Identity(op.scales).y
        sizes = ge.Mul(cast_like(ge.Shape(x).y, scales), scales).y
    return _atc_resize(op, x, ge.Cast(sizes, dst_type=DType.I32).y).y


_RULES: dict[type, Rule] = {
    ge.AvgPool1D: windows.pool,
    ge.ClipByValue: _clip,
    ge.ConcatV2: _concat,
    ge.Div: lambda op: None if isinstance(op, ge.RealDiv) else ge.RealDiv(op.x1, op.x2).y,
    ge.GEMM: _gemm,
    ge.LayerNorm: _layer_norm,
    ge.LayerNormV3: _layer_norm,
    ge.ReduceLogSum: RULES[ge.ReduceByOperand],
    ge.Resize: _resize,
    ge.Split: _split,
}


@dataclass
class ConvertLikeAtc(RewritePattern):
    """Each op of the importer's -> the nodes of atc's plug-in. Some of those hold that op again."""

    imported: set[Operation]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if op in self.imported:
            rewrite_by(_RULES, op, rewriter)


def _name_nodes(module: ModuleOp) -> None:
    """Call each node that had no name `<type>_<number>`, as its location does."""
    last = {location_of(op).node: op for op in module.walk() if not isinstance(op, ge.Const)}
    for name, op in last.items():
        if isinstance(op, ge.GeOp) and node_name(op) is None:
            set_node_name(op, name)


def _is_alpha_without_c(op: ge.Muls) -> bool:
    readers = (use.operation for use in op.y.uses)
    is_added = any(isinstance(each, ge.Add) and each.location == op.location for each in readers)
    return isinstance(op.x.owner, ge.MatMulV2) and not is_added


def _disagreements(op: Operation) -> Iterator[str]:
    for table, verb in ((_IGNORED, "ignore"), (_REFUSED, "refuse")):
        for name in (n for cls, names in table.items() if isinstance(op, cls) for n in names):
            if name in op.properties:
                yield f"atc would {verb} the attribute '{name}' of this node"
    if isinstance(op, ge.FloorMod):
        yield "atc would ignore 'fmod', and give each remainder the sign of the dividend"
    elif isinstance(op, ge.Split) and op.uneven and len({*(op.sizes or ())}) > 1:
        yield "atc would refuse a 'num_outputs' that does not divide the axis"
    elif isinstance(op, ge.SoftmaxLike) and len(op.axes) > 1:
        yield "atc would normalise along 'axis' alone, and not along the later axes too"
    elif isinstance(op, ge.PRelu) and what_ge_lacks(op):
        yield "atc would apply the slope along axis 1"
    elif isinstance(op, ge.Muls) and _is_alpha_without_c(op):
        yield "atc would ignore the 'alpha' of a Gemm that has no C"
    elif isinstance(op, ge.Resize) and not _resizes_alike(op):
        yield "atc would resize by the new sizes, 'mode' and the coordinate mode alone"


def _warn_of_disagreements(module: ModuleOp) -> None:
    """Say, once for each cause, where atc would refuse the model or compute something else."""
    if (opset := ge.onnx_opset(module) or 0) > LAST_OPSET:
        message = (
            f"atc would refuse this model: its opset is {opset}, and atc reads up to {LAST_OPSET}"
        )
        reporting.warn(message, location_of(module))
    firsts: dict[str, Operation] = {}
    for op in module.walk():
        for message in _disagreements(op):
            firsts.setdefault(message, op)
    for message, op in firsts.items():
        reporting.warn(f"{message}; here it keeps the meaning that ONNX gives it", location_of(op))


@dataclass(frozen=True)
class ImportLikeAtc(GePass):
    """Give a model that was just imported from ONNX the nodes that atc would make of it."""

    name = "import-like-atc"

    def run(self, module: ModuleOp) -> bool:
        if ge.onnx_opset(module) is None:
            raise GeError(f"--{self.name} needs a model from ONNX", location_of(module))
        parse_like_atc(module)
        convert_like_atc(module)
        return True


def parse_like_atc(module: ModuleOp) -> None:
    """What atc's parser decides: which inputs there are, the nodes' names, and what it refuses."""
    for function in functions(module):
        freeze_defaults(function)
    _name_nodes(module)
    _warn_of_disagreements(module)


def convert_like_atc(module: ModuleOp) -> None:
    """What atc's plug-ins decide: the nodes that each op becomes."""
    legalize(module, ConvertLikeAtc(set(module.walk())))
