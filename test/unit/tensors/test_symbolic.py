"""Formulas of sizes, judged by Python's own arithmetic on the same random expressions."""

import itertools
import random

import pytest

from ge_mlir import GeError
from ge_mlir.tensors.size_text import parse_size, size_name
from ge_mlir.tensors.symbolic import at_least, larger, smaller, value_at, variable

from helpers.formulas import random_formula, values_of


def test_simplifying_keeps_the_value_and_printing_keeps_the_formula():
    rng = random.Random(0)
    for formula, compute in (random_formula(rng, 3) for _ in range(400)):
        assert parse_size(repr(formula)) == formula
        for point, value in [*values_of(compute)][::5]:
            assert value_at(formula, point) == value, (formula, point)


def test_what_is_proved_is_true():
    rng = random.Random(1)
    pairs = itertools.permutations([random_formula(rng, 2) for _ in range(60)], 2)
    proved = [lambda at, f=f, g=g: f(at) >= g(at) for (a, f), (b, g) in pairs if at_least(a, b)]
    assert len(proved) > 300
    assert all(holds for claim in proved for _, holds in values_of(claim))


def test_sizes_reached_in_different_ways_are_equal():
    h, w = variable("h"), variable("w")
    assert ((h + 1) // 2 + 1) // 2 == (h + 3) // 4
    assert (h + 1) * (w + 2) * 6 // (2 * w + 4) == 3 * h + 3
    assert (smaller(h // 2, h), larger(h + w, w)) == (h // 2, h + w)
    assert not at_least(h, w)
    assert not at_least(variable("_v"), 0)


@pytest.mark.parametrize("text", ["", "n / 2", "n.x", "exit()", "1.5", "True", "min(n)", "(" * 999])
def test_text_that_is_no_formula(text):
    with pytest.raises(GeError, match="expected a size made of names"):
        parse_size(text)


@pytest.mark.parametrize("wanted", ["batch size", "2*n", "min", "if", "_n", "", "批", '"); x'])
def test_any_name_of_a_dimension_becomes_a_variable(wanted):
    first = size_name(wanted, ())
    second = size_name(wanted, [first])
    assert first != second
    for name in (first, second):
        assert parse_size(name) == variable(name)
        assert at_least(variable(name), 0)
