import numpy as np
from native import Net

import ge_mlir


def test_a_float16_chain_is_rounded_once_but_overflows_and_steps_on_its_stored_bits():
    net = Net()
    a, b = np.float16([1024, 60000, 1]), np.float16([0.25, 60000, -1e-4])
    x, y = net.input(value=a), net.input(value=b)
    total = net.op("Add", x, y)
    outputs = net.op("Sub", total, x), net.op("Floor", total), net.op("Equal", total, x)
    difference, floor, is_equal = ge_mlir.evaluate(ge_mlir.load(net.model(*outputs)), net.feed)
    assert type(difference) is np.ndarray and difference.dtype == np.float16
    np.testing.assert_allclose(difference, [0.25, np.inf, -1e-4], rtol=2e-3)
    np.testing.assert_array_equal(floor, [1024, np.inf, 1])
    np.testing.assert_array_equal(is_equal, [True, False, True])
