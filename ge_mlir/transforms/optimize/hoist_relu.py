"""Moving Relu above concatenation."""

from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of, node_name
from ge_mlir.transforms.rewrite.editing import replace_uses
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import missed, replace


class MoveReluBeforeConcat(RewritePattern):
    """relu(concat(a, b)) -> concat(relu(a), relu(b)), so each Relu can fuse into its producer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, concat: ge.ConcatLike, rewriter: PatternRewriter) -> None:
        readers = [use.operation for use in concat.y.uses][::-1]
        relus = [reader for reader in readers if isinstance(reader, ge.Relu)]
        if not relus:
            return None
        if other := next((reader for reader in readers if not isinstance(reader, ge.Relu)), None):
            name, line = node_name(other), location_of(other).line
            where = f" '{name}'" if name else f" on line {line}" if line else ""
            return missed(
                concat,
                "Relu is not moved before this concat: "
                f"its result is also read without a Relu, by '{other.name}'{where}",
            )
        first, *repeats = relus
        distinct = dict.fromkeys(concat.inputs)
        hoisted = {x: _relu_of(x) for x in distinct if not isinstance(x.owner, ge.Relu)}
        joined = concat.clone()
        joined.set_inputs([hoisted[x].y if x in hoisted else x for x in concat.inputs])
        value = first.y
        replace(rewriter, first, [*hoisted.values(), joined], before=concat)
        for reader in replace_uses({r.y: value for r in repeats if r.y.type == value.type}):
            rewriter.notify_op_modified(reader)
        for relu in repeats:
            replace(rewriter, relu, results=[value])
        return None


def _relu_of(x: SSAValue) -> ge.Relu:
    relu = ge.Relu.typed([x.type], x)
    relu.y.name_hint = x.name_hint and f"{x.name_hint}_relu"
    return relu


@dataclass(frozen=True)
class MoveReluBeforeConcatPass(PatternPass):
    """Turn relu(concat(x...)) into concat(relu(x)...) where every reader is a Relu."""

    name = "move-relu-before-concat"

    def patterns(self) -> list[RewritePattern]:
        return [MoveReluBeforeConcat()]
