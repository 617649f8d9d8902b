"""Ops on no elements give their results without NumPy's errors and warnings."""

import numpy as np
import pytest

from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType

pytestmark = pytest.mark.filterwarnings("error")


def run(cls, *arrays, **attributes):
    return cls(*map(ge.Const, arrays), **attributes).run(arrays)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize(
    ("pads", "shape"), [([0, 0, -1, 2], (0, 2)), ([1, -1, 0, 1], (0, 2)), ([0, 0, 1, 1], (0, 3))]
)
def test_padding_that_leaves_nothing(mode, pads, shape):
    (y,) = run(ge.PadV3, np.ones((0, 1), np.float32), np.array(pads), mode=mode)
    assert (y.shape, DType.from_numpy(y.dtype)) == (shape, DType.F32)


def test_the_statistics_of_nothing_are_nan():
    x, two = np.ones((1, 2, 0), np.float32), np.ones(2, np.float32)
    none, first = x[0, 0], {"data_format": "NCHW"}
    for _, mean, variance in (
        run(ge.InstanceNorm, x, two, two, num_results=3, **first),
        run(ge.BatchNorm, x, two, two, two, two, num_results=3, **first),
        run(ge.LayerNorm, x, none, none, num_results=3, begin_norm_axis=-1, begin_params_axis=-1),
    ):
        assert mean.size == variance.size == 2 and np.isnan([mean, variance]).all()
    (pooled,) = run(ge.AdaptiveAvgPool2d, x, output_size=[1, 1])
    assert np.isnan(pooled).all() and pooled.size == 1
