"""Building constants from other constants, within limits on file growth and memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ge_mlir.dialects import ge
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.weights import Blob, ComputedBlob
from ge_mlir.transforms.rewrite.editing import only_reader

MAX_GROWTH = 16 << 10
"""By default, the bytes of constants that one rewrite may add beyond those that it frees."""

NO_LIMIT = -1

_MAX_COMPUTED_BYTES = 256 << 20
_MAX_EAGER_BYTES = 16 << 10
_MAX_INLINE_BYTES = 4 << 10
_MAX_LAZY_STEPS = 16


@dataclass(frozen=True, eq=False)
class DerivedBlob(ComputedBlob):
    """Weights that are computed from `sources` at each read, in `steps` computations in all."""

    sources: tuple[Blob, ...]
    steps: int


def excess(size: int, sources: Sequence[ge.Const], max_growth: int) -> str | None:
    """The reason not to replace `sources` by `size` bytes of constants, or None."""
    if max_growth < 0:
        return None
    growth = size - sum(c.blob.size for c in set(sources) if only_reader(c.y))
    return f"it would add {growth} bytes of constants" if growth > max_growth else None


def too_large(size: int, sources: Sequence[ge.Const], max_growth: int) -> str | None:
    """Like `excess`, but also refuses to compute on weights too large to hold in memory."""
    largest = max([size, *(constant.blob.size for constant in sources)])
    if max_growth >= 0 and largest > max(_MAX_COMPUTED_BYTES, max_growth):
        return f"it would hold {largest} bytes of weights in memory at once"
    # Even with no limit, a vast Fill or Tile is left to its kernel, which may never run.
    added = size - 2 * sum(constant.blob.size for constant in sources)
    if max_growth < 0 and added > _MAX_COMPUTED_BYTES:
        return f"it would make {size} bytes of weights from far fewer"
    return excess(size, sources, max_growth)


def derive(spec: Spec, sources: Sequence[ge.Const], compute: Callable[..., Array]) -> ge.Const:
    """Build the constant `compute(*arrays of sources)`. `compute` must not fail.

    A large one is computed whenever it is read, so it takes no memory in between.
    """
    blobs = tuple(constant.blob for constant in sources)
    run = partial(_run, compute, spec, [constant.spec for constant in sources], blobs)
    steps = 1 + sum(blob.steps for blob in blobs if isinstance(blob, DerivedBlob))
    if is_small(spec, sources) or steps > _MAX_LAZY_STEPS:
        return constant_like(run(), sources)
    return ge.Const.of_blob(spec, DerivedBlob(run, spec.nbytes, blobs, steps))


def is_small(spec: Spec, sources: Sequence[ge.Const]) -> bool:
    """Whether a derived constant is small enough to compute now, and not at each read."""
    return spec.nbytes <= _MAX_EAGER_BYTES or _stays_inline(spec.nbytes, sources)


def constant_like(array: Array, sources: Sequence[ge.Const]) -> ge.Const:
    """Build a constant of `array`, printed inline if its `sources` were and it stays small."""
    return ge.Const(array, inline=_stays_inline(array.nbytes, sources))


def _stays_inline(size: int, sources: Sequence[ge.Const]) -> bool:
    if not all(constant.is_inline for constant in sources):
        return False
    return size <= max(_MAX_INLINE_BYTES, sum(constant.blob.size for constant in sources))


def _run(
    compute: Callable[..., Array], result: Spec, specs: Sequence[Spec], blobs: Sequence[Blob]
) -> Array:
    arrays = [blob.array(spec) for spec, blob in zip(specs, blobs, strict=True)]
    with np.errstate(all="ignore"):
        return np.asarray(compute(*arrays)).astype(result.dtype.numpy, copy=False)
