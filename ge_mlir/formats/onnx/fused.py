"""The float nodes that onnxruntime's optimiser fuses, and leaves in the files that it saves."""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.building.arrays import arange, full, matmul, moveaxis, take, total
from ge_mlir.building.values import Tracer, equal, op, where
from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import by_tracing
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.windows import convolution_attributes, convolution_class, unshifted
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

rules = OnnxRules()

_ACTIVATIONS: dict[str, tuple[type[ge.GeOp], tuple[str, ...]]] = {
    "Relu": (ge.Relu, ()),
    "Tanh": (ge.Tanh, ()),
    "Sigmoid": (ge.Sigmoid, ()),
    "HardSwish": (ge.HardSwish, ()),
    "Softplus": (ge.Softplus, ()),
    "Softsign": (ge.Softsign, ()),
    "LeakyRelu": (ge.LeakyRelu, ("negative_slope",)),
    "HardSigmoid": (ge.HardSigmoid, ("alpha", "beta")),
    "Elu": (ge.Elu, ("alpha",)),
    "ThresholdedRelu": (ge.ThresholdedRelu, ("alpha",)),
}


def _vendors(*types: str) -> list[str]:
    return [f"{VENDOR_DOMAIN}.{type}" for type in types]


def _activated(x: Tracer, name: str, parameters: Sequence[float]) -> Tracer:
    if name == "Clip":
        require(len(parameters) == 2, "2 parameters for Clip", len(parameters))
        return op(ge.ClipByValue, x, *map(x.constant, parameters))
    if not name:
        return x
    modelled(name in _ACTIVATIONS)
    cls, names = _ACTIVATIONS[name]
    modelled(len(parameters) >= len(names))
    return op(cls, x, **dict(zip(names, parameters, strict=False)))


@rules.imports(*_vendors("Gelu", "BiasGelu", "FastGelu"))
@by_tracing
def _gelu(node: OnnxNode, x: Tracer, bias: Tracer | None = None) -> Tracer:
    form = "tanh" if node.type == "FastGelu" else "none"
    return op(ge.GeluV2, x if bias is None else x + bias, approximate=form)


@rules.imports(*_vendors("QuickGelu"))
@by_tracing
def _quick_gelu(node: OnnxNode, x: Tracer) -> Tracer:
    return op(ge.Swish, x, scale=node.attr("alpha", 1.702))


@rules.imports(*_vendors("FusedMatMul", "TransposeMatMul"))
@by_tracing
def _fused_matmul(node: OnnxNode, a: Tracer, b: Tracer) -> Tracer:
    def arranged(x: Tracer, name: str) -> Tracer:
        x = moveaxis(x, 0, -2) if node.attr(f"transBatch{name}", 0) else x
        return moveaxis(x, -1, -2) if node.attr(f"trans{name}", 0) and x.rank > 1 else x

    y, alpha = matmul(arranged(a, "A"), arranged(b, "B")), node.attr("alpha", 1.0)
    return y if alpha == 1 else y * alpha


@rules.imports(*_vendors("FusedGemm"))
@by_tracing
def _fused_gemm(node: OnnxNode, a: Tracer, b: Tracer, c: Tracer | None = None) -> Tracer:
    flags = {"transpose_x1": node.attr("transA", 0), "transpose_x2": node.attr("transB", 0)}
    y, beta = op(ge.MatMulV2, a, b, **flags) * node.attr("alpha", 1.0), node.attr("beta", 1.0)
    given = (node.optional_attr(f"activation_{name}", float) for name in ("alpha", "beta"))
    y = y if c is None or not beta else y + c * beta
    return _activated(y, node.attr("activation", ""), [x for x in given if x is not None])


@rules.imports(*_vendors("FusedConv"))
@by_tracing
def _fused_convolution(
    node: OnnxNode, x: Tracer, w: Tracer, b: Tracer | None = None, z: Tracer | None = None
) -> Tracer:
    attributes = convolution_attributes(node, x.spec, w.spec)
    y = op(convolution_class(attributes), x, w, b, **attributes)
    unshifted(y.ssa)
    settings = node.attr("activation", ""), node.attr("activation_params", [])
    return _activated(y if z is None else y + z, *settings)


@rules.imports(*_vendors("EmbedLayerNormalization"))
@by_tracing
def _embed_and_normalize(
    node: OnnxNode,
    input_ids: Tracer,
    segment_ids: Tracer | None,
    word_embedding: Tracer,
    position_embedding: Tracer,
    segment_embedding: Tracer | None,
    gamma: Tracer,
    beta: Tracer,
    mask: Tracer | None = None,
    position_ids: Tracer | None = None,
) -> list[Tracer]:
    def rows(table: Tracer, ids: Tracer) -> Tracer:  # a negative id is out of range too
        return take(table, where(ids < 0, 2**31 - 1, ids))

    input_ids.spec.dims(2, "input_ids")
    node.ignore("mask_index_type")
    is_paired = (segment_ids is None) == (segment_embedding is None)
    require(is_paired, "'segment_ids' and 'segment_embedding', or neither", "one")
    positions = arange(input_ids, input_ids.size(1)) if position_ids is None else position_ids
    summed = rows(word_embedding, input_ids) + rows(position_embedding, positions)
    if segment_ids is not None and segment_embedding is not None:
        summed += rows(segment_embedding, segment_ids)
    settings = {
        "begin_norm_axis": -1,
        "begin_params_axis": -1,
        "epsilon": node.attr("epsilon", 1e-12),
    }
    counts = full(input_ids, input_ids.shape[:1], 0) if mask is None else total(equal(mask, 1), 1)
    return [op(ge.LayerNorm, summed, gamma, beta, **settings), counts.to(DType.I32), summed]
