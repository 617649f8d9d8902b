"""Keeping one copy of weights that are stored twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from hashlib import sha256

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.analysis.constants import readable_constant
from ge_mlir.dialects import ge
from ge_mlir.support import reporting
from ge_mlir.tensors.weights import Blob, FileBlob
from ge_mlir.transforms.rewrite.derived import DerivedBlob
from ge_mlir.transforms.rewrite.editing import replace_and_erase
from ge_mlir.transforms.rewrite.passes import GePass

_SAMPLE_BYTES = 512


@dataclass(frozen=True)
class MergeWeights(GePass):
    """Merge constants of one type that hold the same bytes."""

    name = "merge-weights"

    def run(self, module: ModuleOp) -> bool:
        constants = [op for op in module.walk() if isinstance(op, ge.Const)]
        groups = [[constant for constant in constants if readable_constant(constant.y)]]
        # Each test costs more than the last, and sees only the constants that still look alike.
        groups = _split(groups, lambda constant: (constant.parent, constant.y.type))
        groups = _split(groups, lambda constant: _sample(constant.blob))
        groups = _split(groups, lambda constant: _digest(constant.blob))
        repeats = {repeat.y: first.y for first, *others in groups for repeat in others}
        reporting.count("constants merged", replace_and_erase(repeats))
        return bool(repeats)


def _split(
    groups: Iterable[list[ge.Const]], key: Callable[[ge.Const], Hashable]
) -> list[list[ge.Const]]:
    """Split each group by `key`, and keep the parts that have more than one constant."""
    parts: dict[Hashable, list[ge.Const]] = defaultdict(list)
    for number, group in enumerate(groups):
        for constant in group:
            parts[number, key(constant)].append(constant)
    return [part for part in parts.values() if len(part) > 1]


def _sample(blob: Blob) -> Hashable:
    """A cheap key: bytes from the start, middle and end of the blob, or of its sources."""
    if isinstance(blob, DerivedBlob):
        return tuple(map(_sample, blob.sources))
    size = min(blob.size, _SAMPLE_BYTES)
    starts = sorted({0, (blob.size - size) // 2, blob.size - size})
    if isinstance(blob, FileBlob):
        return tuple(blob.file.blob(blob.offset + at, size).read().tobytes() for at in starts)
    data = blob.read()
    return tuple(data[at : at + size].tobytes() for at in starts)


def _digest(blob: Blob) -> bytes:
    digest = sha256()
    for chunk in blob.chunks():
        digest.update(chunk)
    return digest.digest()
