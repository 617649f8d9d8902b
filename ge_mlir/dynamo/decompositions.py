"""Our own decompositions, for recurrent layers and so that `interpolate` is as in eager torch.

AOTAutograd decomposes the latter into indexing, always by the scale. Some eager kernels ignore the
scale of an axis whose length is kept or doubled. `rules/resizing.py` does so for the other routes.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._decomp.decompositions import upsample_compute_output_size

from ge_mlir.dynamo import recurrent
from ge_mlir.formats.torch.rules.resizing import LARGEST_SMALL_IMAGE, UPSAMPLING_OPS

_KEYS = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)


def _ignores_scale(mode: str, x: Any, sizes: Any, axis: int) -> Any:
    length, size = x.shape[2 + axis], sizes[axis]
    if mode == "linear":
        return size == length
    if x.ndim == 3 or (size != length and size != 2 * length):
        return False
    layout = torch.channels_last if x.ndim == 4 else torch.channels_last_3d
    is_small = x.ndim == 4 and sum(sizes) <= LARGEST_SMALL_IMAGE
    return is_small or (x.is_contiguous(memory_format=layout) and x.shape[1] > 3)


def _decomposed(op: Any, mode: str, x: Any, output_size: Any, *arguments: Any) -> Any:
    """Decompose the `vec` overload, which `interpolate` calls, by way of the default one."""
    *align_corners, factors = arguments
    sizes = upsample_compute_output_size(x.size(), output_size, factors)
    scales = [
        None if scale and scale % 1 and _ignores_scale(mode, x, sizes, axis) else scale
        for axis, scale in enumerate(factors or [None] * len(sizes))
    ]
    return decomposition_table[op](x, sizes, *align_corners, *scales)


def _replacements() -> Iterator[tuple[Any, Any]]:
    for mode in ("nearest", "linear"):
        for packet in (getattr(torch.ops.aten, name) for name in UPSAMPLING_OPS[mode].split()):
            yield packet.vec, partial(_decomposed, packet.default, mode)
    for kind in recurrent.KINDS:
        op = getattr(torch.ops.aten, kind).input
        yield op, partial(recurrent.as_one_op, kind, decomposition_table[op])


@contextmanager
def our_decompositions() -> Iterator[None]:
    """Swap them in. Dynamo compiles one graph at a time, and eager calls ignore them."""
    saved = {}
    try:
        for op, decompose in _replacements():
            saved[op] = dict(op.py_kernels)
            op.py_kernels |= dict.fromkeys(_KEYS, decompose)
            op._dispatch_cache.clear()
        yield
    finally:
        for op, kernels in saved.items():
            op.py_kernels = kernels
            op._dispatch_cache.clear()
