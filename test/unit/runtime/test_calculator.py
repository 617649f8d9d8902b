"""The launcher's calculator and its twin in Python, judged by Python's own arithmetic."""

import random

import numpy as np
import pytest

import ge_mlir
from ge_mlir.runtime import calculator
from ge_mlir.tensors.symbolic import variable

from helpers.formulas import random_formula, values_of
from helpers.onnx_models import parse


@pytest.fixture(scope="module", params=["native", "python"])
def calculate(request):
    """A function of a formula and a point, which gives the routine's status and the value."""
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    program = ge_mlir.compile(ge_mlir.load(model)).require_program()
    program.run([np.ones(1, np.float32)])

    def call(formula, point):
        routine = calculator.Routine(words := calculator.Words())
        result = routine.value(formula, {name: words.reserve([n]) for name, n in point.items()})
        routine.finish()
        memory, code = np.array(words.initial, np.int64), np.array(words.code, np.int64)
        is_native = request.param == "native"
        run = program._machine.calculate if is_native else calculator.calculate_in_python
        return run(memory.ctypes.data, code.ctypes.data, None), memory[result]

    return call


def test_random_formulas(calculate):
    rng = random.Random(2)
    for formula, compute in (random_formula(rng, 3) for _ in range(200)):
        for point, value in [*values_of(compute)][::7]:
            assert calculate(formula, point) == (0, value), (formula, point)


def test_overflow_is_reported_and_no_division_traps(calculate):
    a, b = variable("_a"), variable("_b")
    for formula, x, y in [(a * b, 2**32, 2**31), (a + b, 2**62, 2**62), (a // b, -(2**63), -1)]:
        assert calculate(formula, {"_a": x, "_b": y})[0] == calculator.OVERFLOW
    assert calculate(a // b, {"_a": 5, "_b": 0}) == (0, 5)


def test_a_number_beyond_64_bits():
    with pytest.raises(ge_mlir.GeError, match="expected sizes that fit in 64 bits"):
        calculator.Words().constant(2**63)


def test_a_variable_that_nothing_defines():
    with pytest.raises(ge_mlir.GeError, match="uses the size 'n', which nothing defines"):
        calculator.Routine(calculator.Words()).value(variable("n"), {})
