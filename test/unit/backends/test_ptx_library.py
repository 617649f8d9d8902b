"""The functions that stand in for libdevice, run by the emulator and checked by the C library."""

import math

import numpy as np
import pytest

import ge_mlir

EDGES = [0, 1, 2, 3, 0.5, 0.35, 6, 20, 1e9, 709.7, 710.4, 745, 5e-324, 1e-310, 1.7e308, math.inf]


def emulate(op, *arrays):
    def type_of(dtype):
        return f"tensor<{arrays[0].size}x{dtype.kind}{8 * dtype.itemsize}>"

    types, result = [type_of(x.dtype) for x in arrays], type_of(arrays[0].dtype)
    names = [f"%x{number}" for number in range(len(arrays))]
    module = ge_mlir.parse(f"""
        func.func @main({", ".join(map("{}: {}".format, names, types))}) -> {result} {{
          %y = ge.{op}({", ".join(names)}) : ({", ".join(types)}) -> {result}
          func.return %y : {result}
        }}""")
    program = ge_mlir.compile(module, target="ptx", emulate=True).require_program()
    assert program.fallbacks == []
    return program.run(arrays)[0]


def assert_close(found, expected, units):
    """To so many units in the last place, with the same NaNs, infinities and signs of zero."""
    limits = np.finfo(found.dtype)
    expected = expected.astype(found.dtype)
    np.testing.assert_allclose(found, expected, units * limits.eps, limits.smallest_subnormal)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found)[is_number], np.signbit(expected)[is_number])


def arguments(dtype):
    rng = np.random.default_rng(0)
    sizes = np.concatenate(
        [
            [*EDGES, math.nan],
            np.arange(1, 200) * math.pi / 4,
            rng.uniform(0, 8, 3000),
            1 + np.outer([-1, 1], np.geomspace(1e-16, 0.1, 100)).ravel(),
            2 ** rng.uniform(-60, 60, 2000),
            2 ** rng.uniform(-1074, 1023, 3000),
        ]
    )
    return np.concatenate([sizes, -sizes]).astype(dtype)


ONLY_OURS = {
    **{"Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Sinh": np.sinh, "Cosh": np.cosh},
    **{"Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan},
    **{"Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh},
}
OURS_FOR_DOUBLES = {
    **{"Exp": np.exp, "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p, "Tanh": np.tanh},
    "Erf": np.vectorize(math.erf),
}


@np.errstate(all="ignore")
@pytest.mark.parametrize(
    ("op", "dtype"),
    [*((op, "f4") for op in ONLY_OURS), *((op, "f8") for op in ONLY_OURS | OURS_FOR_DOUBLES)],
)
def test_a_function_is_good_to_rounding_everywhere(op, dtype):
    x = arguments(dtype)
    expected = (ONLY_OURS | OURS_FOR_DOUBLES)[op](x.astype(np.float64))
    assert_close(emulate(op, x), expected, 1 if dtype == "f4" else 4)


def test_the_double_that_is_nearest_to_a_quarter_turn():
    """The expected value is mpmath's, at 3,000 bits."""
    found = emulate("Cos", np.array([6381956970095103 * 2.0**797]))
    assert_close(found, np.array([-4.6871659242546276111e-19]), 1)


def pairs(dtype):
    rng, edges = np.random.default_rng(1), np.array([*EDGES, math.nan])
    x, y = (a.ravel() for a in np.meshgrid(*[np.concatenate([edges, -edges])] * 2))
    wide = arguments(np.float64)
    x = np.concatenate([x, wide, wide, 1 + rng.uniform(-1e-3, 1e-3, 500)])
    others = rng.permutation(wide), rng.uniform(-9, 9, wide.size), rng.uniform(-7e5, 7e5, 500)
    return x.astype(dtype), np.concatenate([y, *others]).astype(dtype)


@np.errstate(all="ignore")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_powers_have_the_special_cases_of_c(dtype):
    x, y = pairs(dtype)
    assert_close(emulate("Pow", x, y), np.power(x.astype("f8"), y.astype("f8")), 8)


def test_a_power_that_is_an_integer_is_exact():
    """An integer base with a real exponent is truncated, so a last bit too low would lose 1."""
    cases = [(b, n, b**n) for b in range(-300, 301) for n in range(54) if abs(b) ** n < 2**53]
    cases += [(b * b, 0.5, b) for b in range(2000)] + [(b**4, 0.75, b**3) for b in range(2000)]
    bases, exponents, powers = zip(*cases, strict=True)
    found = emulate("Pow", np.array(bases, np.float64), np.array(exponents, np.float64))
    assert found.tolist() == [*powers]


@np.errstate(all="ignore")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_remainder_is_exact(dtype):
    x, y = pairs(dtype)
    found, expected = emulate("Mod", x, y), np.fmod(x, y)
    np.testing.assert_array_equal(found, expected)
    assert_close(found, expected, 0)
