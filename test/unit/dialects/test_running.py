"""What only running an op can find, and what shape rules may claim before it runs."""

import random

import numpy as np
import pytest
from xdsl.ir import Block

import ge_mlir
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec, broadcast
from ge_mlir.tensors.symbolic import named_size, smaller

from tools.generate import op_reference

N = named_size("n")


def on(cls, arrays, **attributes):
    """The op on arguments of which only the element type is known."""
    types = [type_of_spec(Spec.of_array(array).with_shape(None)) for array in arrays]
    return cls.untyped(*Block(arg_types=types).args, **attributes)


def run(cls, *values, **attributes):
    arrays = list(map(np.asarray, values))
    return on(cls, arrays, **attributes).run(arrays)[0]


@pytest.mark.parametrize(
    ("cls", "values", "message"),
    [
        *[
            (c, ([1], [0]), "divides an integer by zero")
            for c in (ge.Div, ge.FloorDiv, ge.Mod, ge.FloorMod)
        ],
        (ge.Pow, ([0], [-1]), "divides an integer by zero"),
        (ge.GatherV2, ([1, 2], [2], 0), r"expected indices in \[-2, 1\], found 2"),
        (ge.GatherElements, ([1, 2], [-3]), "found -3"),
        (ge.GatherNd, ([[1, 2]], [[0, 2]]), "found 2"),
        (ge.ScatterElements, ([1, 2], [5], [0]), "found 5"),
        (ge.TensorScatterUpdate, ([1, 2], [[5]], [0]), "found 5"),
        (ge.Add, ([1, 2], [1, 2, 3]), "expected shapes that broadcast"),
        (ge.Range, (0.0, 1.0, 0.0), "a 'delta' other than 0"),
    ],
)
def test_bad_values_are_errors(cls, values, message):
    with pytest.raises(ge_mlir.GeError, match=f"'{cls.name}' op .*{message}"):
        run(cls, *values)


def test_a_selector_of_many_elements_is_an_error():
    text = op_reference.examples()["If"].replace("tensor<i1>", "tensor<?xi1>")
    with pytest.raises(ge_mlir.GeError, match=r"'ge\.If' op expected a condition of one element"):
        ge_mlir.evaluate(ge_mlir.parse(text), [np.ones(2, bool), np.ones(3, "f")])


def test_masks_of_a_strided_slice_mean_what_numpy_means():
    x = np.arange(60).reshape(3, 4, 5)
    masks = {"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4, "begin_mask": 8}
    found = run(ge.StridedSlice, x, [-2, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, -2], **masks)
    np.testing.assert_array_equal(found, x[-2, None, ..., :1:-2], strict=True)


def test_adaptive_windows_overlap():
    x = np.arange(5, dtype="f").reshape(1, 1, 5)
    assert run(ge.AdaptiveAvgPool2d, x, output_size=[1, 3]).ravel().tolist() == [0.5, 2, 3.5]


def test_the_logarithm_of_a_sum_near_one_keeps_its_digits():
    found = run(ge.LogSoftmaxV2, np.array([0, -30], "f"))
    np.testing.assert_allclose(found[0], -np.exp(-30), rtol=1e-5)


def test_a_capped_size_broadcasts_to_the_size():
    assert broadcast((smaller(N, 512),), (N,)) == broadcast((N,), (smaller(512, N),)) == (N,)


def value_at(dim, n):
    """A size in terms of `n`, or None if it mentions something unknown."""
    return None if "?" in repr(dim) else eval(repr(dim), {"n": n, "min": min})


def check_claims(cls, vectors, **attributes):
    """All that the rule says of vectors in terms of N must hold for every size N."""
    specs = [Spec(DType.I64, (len(vector),), tuple(vector)) for vector in vectors]
    claims = 0
    for n in range(6):
        arrays = [np.array([value_at(dim, n) for dim in vector]) for vector in vectors]
        op = on(cls, arrays, **attributes)
        try:
            (spec,), (actual,) = op.infer_results(specs), op.run(arrays)
        except ge_mlir.GeError:
            continue
        for dims, truth in ((spec.shape, actual.shape), (spec.values, actual.ravel())):
            for dim, true in zip(dims or (), truth, strict=dims is not None):
                assert value_at(dim, n) in (None, true), (vectors, n)
                claims += value_at(dim, n) is not None
    return claims


@pytest.mark.parametrize(
    "cls",
    [
        *(ge.Add, ge.Sub, ge.Mul, ge.Div, ge.FloorDiv, ge.FloorMod, ge.Maximum, ge.Minimum),
        *(ge.Equal, ge.NotEqual, ge.Less, ge.LessEqual, ge.Greater, ge.GreaterEqual, ge.Range),
    ],
)
def test_symbolic_values_hold_for_every_size(cls):
    r, dims = random.Random(0), [-3, -1, 0, 1, 2, N, N + 1, N - 2, 2 * N, -N, 3 - N]
    cases = [[[r.choice(dims)] for _ in cls.prototype.inputs] for _ in range(80)]
    assert sum(check_claims(cls, vectors) for vectors in cases) > 50


def test_symbolic_slices_hold_for_every_size():
    bounds = [0, 1, 3, -1, -2, N, N + 1, N - 1, 2**63 - 1, -(2**63) + 1]
    cuts = [(a, b, step) for a in bounds for b in bounds for step in (1, 2, -1)]
    for length in (N, N + 2, 4):
        for cut in cuts:
            claimed = ge.Cut(*cut).count(length)
            for n in range(6):
                exact = ge.Cut(*(value_at(dim, n) for dim in cut)).count(value_at(length, n))
                assert value_at(claimed, n) in (None, exact), (cut, length, n)


def test_values_that_would_wrap_around_are_not_claimed():
    assert check_claims(ge.Mul, [[2**62, 1], [4, 4]])
    assert check_claims(ge.Cast, [[300, 100 * N, 7]], dst_type=DType.U8)
