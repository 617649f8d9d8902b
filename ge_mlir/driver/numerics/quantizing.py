"""The pass that quantises weights, and reports what that saves and what it costs."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.analysis.tracing import Unknown
from ge_mlir.dialects.ge.block_weights import check_block_size
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.signature import entry_function, input_names, output_names
from ge_mlir.driver.numerics.trials import first_trial
from ge_mlir.support import reporting
from ge_mlir.support.errors import counted, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.compare import compare
from ge_mlir.tensors.samples import read_input_files
from ge_mlir.transforms.optimize.quantize_weights import QuantizeMatrix
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.patterns import apply_patterns

_LARGEST_BLOCK = 256
"""onnxruntime has no kernel for a larger one."""
_MOST_LISTED_OUTPUTS = 5


@dataclass(frozen=True)
class QuantizeWeights(GePass):
    """Round the weights of matmuls to blocks of 4 or 8 bits, and report the change in results."""

    name = "quantize-weights"
    is_lossy = True

    bits: int = 4
    block: int = 32
    accuracy_level: int = 0
    """4 lets a runtime round the activations to 8 bits too, which is faster."""
    inputs: tuple[str, ...] = ()
    """Files of inputs to measure the change on, as `--input` takes them."""

    def __post_init__(self) -> None:
        require(self.bits in (4, 8), "'bits' to be 4 or 8", self.bits)
        check_block_size(self.block, "block")
        require(self.block <= _LARGEST_BLOCK, f"'block' to be at most {_LARGEST_BLOCK}", self.block)
        is_level = self.accuracy_level in range(5)
        require(is_level, "'accuracy-level' to be from 0 to 4", self.accuracy_level)

    def run(self, module: ModuleOp) -> bool:
        function, where = entry_function(module), location_of(module)
        names = input_names(function)
        trial = first_trial(function, read_input_files(self.inputs, names), makes_up=False)
        pattern = QuantizeMatrix(self.bits, self.block, self.accuracy_level)
        has_changed = apply_patterns(module, [pattern])
        count, left = len(pattern.sizes), len(pattern.left)
        others = f"; {left} stayed as floats, and --remarks says why" * bool(left)
        if not has_changed:
            reporting.warn(f"no matmul has weights to quantise{others}", where)
            return False
        before, after = map(sum, zip(*pattern.sizes, strict=True))
        reporting.note(
            f"quantised the weights of {counted(count, 'matmul')} to {self.bits} bits, from "
            f"{_size(before)} to {_size(after)}, which saves {_size(before - after)}{others}",
            where,
        )
        changes = zip(trial.outputs(function), trial.last.outputs, strict=True)
        source = "these inputs" if self.inputs else "made-up inputs"
        lines = [
            f"on {source}, the output '{name}' {_change(*pair)}"
            for name, pair in zip(output_names(function), changes, strict=True)
        ]
        for line in lines[:_MOST_LISTED_OUTPUTS]:
            reporting.note(line, where)
        if hidden := len(lines[_MOST_LISTED_OUTPUTS:]):
            reporting.note(f"{counted(hidden, 'further output')} not listed", where)
        return True


def _size(count: int) -> str:
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count} bytes"


def _change(new: Array | Unknown, old: Array | Unknown) -> str:
    if isinstance(old, Unknown) or isinstance(new, Unknown):
        return f"is not measured: {next(x for x in (old, new) if isinstance(x, Unknown)).reason}"
    if new.shape != old.shape:
        return f"changes its shape from {list(old.shape)} to {list(new.shape)}"
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(old.astype(np.float64))
        ours, theirs = (x.astype(np.float64)[is_finite] for x in (new, old))
        distance = np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1)
    return (
        f"changes by {distance:.2%} of its norm, and an element by at most "
        f"{compare(new, old).error:.2%} of the largest"
    )
