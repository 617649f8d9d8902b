"""`ge.passes`: writing and registering passes."""

from ge_mlir.cann.passes.base import DecomposePass, FusionBasePass, PassStage, PatternFusionPass
from ge_mlir.cann.passes.boundary import SubgraphBoundary, SubgraphInput, SubgraphOutput
from ge_mlir.cann.passes.context import PassContext
from ge_mlir.cann.passes.fuse_inspector import FuseCheckResult, can_fuse, report_fuse
from ge_mlir.cann.passes.match_result import MatchResult
from ge_mlir.cann.passes.matcher_config import PatternMatcherConfig, PatternMatcherConfigBuilder
from ge_mlir.cann.passes.pattern import NodeIo, Pattern, create_pattern, pattern
from ge_mlir.cann.passes.registry import (
    clear_registered_passes,
    get_registered_pass_by_descriptor_key,
    get_registered_pass_dicts,
    get_registered_passes,
    register_decompose_pass,
    register_fusion_pass,
)
from ge_mlir.cann.passes.replacement import SubgraphRewriter, create_replacement, infer_shape

__all__ = [
    "DecomposePass",
    "FuseCheckResult",
    "FusionBasePass",
    "MatchResult",
    "NodeIo",
    "PassContext",
    "PassStage",
    "Pattern",
    "PatternFusionPass",
    "PatternMatcherConfig",
    "PatternMatcherConfigBuilder",
    "SubgraphBoundary",
    "SubgraphInput",
    "SubgraphOutput",
    "SubgraphRewriter",
    "can_fuse",
    "clear_registered_passes",
    "create_pattern",
    "create_replacement",
    "get_registered_pass_by_descriptor_key",
    "get_registered_pass_dicts",
    "get_registered_passes",
    "infer_shape",
    "pattern",
    "register_decompose_pass",
    "register_fusion_pass",
    "report_fuse",
]
