"""A graph with its sizes opened up, and inputs of other sizes for it."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import fields, signature
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.shapes import unknown_shape
from ge_mlir.tensors.symbolic import unknown_size
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.maker import MAX_ELEMENTS, SIZES

_NEW_SIZES = (0, 0, 1, 1, *SIZES, 11, 13, 15, 24, 25, 31, 47, 70)


def random_for(case: Case) -> np.random.Generator:
    """Seeded by the inputs' shapes, so that a saved case replays, and a shrunk one is alike."""
    return np.random.default_rng(zlib.crc32(repr([x.shape for x in case.inputs]).encode()))


def opened(case: Case, rng: np.random.Generator) -> Case:
    """The graph with most dimensions of its inputs dynamic. Equal ones may share a name."""
    module = case.module.clone()
    function, names = signature.entry_function(module), []
    share, named = rng.choice([0.5, 0.8, 1]), rng.choice([0, 0.5, 1, 1])
    for argument, array in zip(function.args, case.inputs, strict=True):
        is_small = array.dtype.kind in "iu" and array.size < 9  # it may be a shape, or bounds
        shape = [
            unknown_size() if rng.random() < share and not is_small else n for n in array.shape
        ]
        set_type(argument, type_of_spec(ge.spec_of(argument).with_shape(shape)))
        names.append([f"n{n}" if rng.random() < named else "" for n in array.shape])
    for op in function.body.walk():
        arguments = (x for region in op.regions for x in region.block.args)
        for value in () if isinstance(op, ge.Const) else (*op.results, *arguments):
            spec = ge.spec_of(value)
            set_type(
                value, type_of_spec(spec.with_shape(spec.shape and unknown_shape(len(spec.shape))))
            )
    function.update_function_type()
    attrs = [{signature.DIMS: fields.STRINGS.encode(each)} for each in names]
    function.arg_attrs = signature.packed_attrs(attrs)
    return Case(module, case.inputs)


def resized(case: Case, rng: np.random.Generator) -> Case | None:
    """Other inputs, on which the graph may or may not be valid. Equal sizes mostly stay equal."""
    specs = signature.input_specs(signature.entry_function(case.module))
    axes = [
        [*zip(spec.shape or (), x.shape, strict=True)]
        for spec, x in zip(specs, case.inputs, strict=True)
    ]
    dynamic = [pair for pairs in axes for pair in pairs if not isinstance(pair[0], int)]
    by_size = {size: int(rng.choice(_NEW_SIZES)) for _, size in dynamic if rng.random() < 0.5}
    by_dim = {
        dim: int(rng.choice([1, 1, 2, size + 1])) for dim, size in dynamic if rng.random() < 0.08
    }
    shapes = [
        [n if isinstance(dim, int) else by_dim.get(dim, by_size.get(n, n)) for dim, n in pairs]
        for pairs in axes
    ]
    return with_shapes(case, shapes, rng)


def with_shapes(
    case: Case, shapes: Sequence[Sequence[int]], rng: np.random.Generator
) -> Case | None:
    """The case on inputs of these shapes, with elements drawn from its own; None if too large."""
    inputs = []
    for shape, array in zip(shapes, case.inputs, strict=True):
        if np.prod(shape) > 3 * MAX_ELEMENTS:
            return None
        values = array.ravel() if array.size else np.ones(1, array.dtype)
        inputs.append(
            array if array.shape == tuple(shape) else rng.choice(values, shape).astype(array.dtype)
        )
    return Case(case.module, inputs)
