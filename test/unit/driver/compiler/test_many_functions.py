"""The work of compiling grows as the number of functions does."""

import cProfile
import pstats

import numpy as np
import pytest

import ge_mlir

T = "tensor<1xf32>"


def function(name, callees):
    calls = "".join(
        f"%v{i + 1} = func.call @f{callee}(%v{i}) : ({T}) -> {T}\n"
        for i, callee in enumerate(callees)
    )
    end = f"%y = ge.Sin(%v{len(callees)}) : ({T}) -> {T}\nfunc.return %y : {T}"
    return f"func.func {name}(%v0: {T}) -> {T} {{\n{calls}{end}\n}}\n"


def module_text(count, is_chain):
    """It takes the sine `count` + 1 times."""
    inner = (function(f"private @f{i}", [i - 1] if is_chain and i else []) for i in range(count))
    return "".join(inner) + function("@main", [count - 1] if is_chain else range(count))


@pytest.mark.parametrize("is_chain", [False, True])
def test_python_calls_are_linear_in_the_functions(is_chain):
    def work(count):
        with cProfile.Profile() as profile:
            ge_mlir.compile(ge_mlir.parse(module_text(count, is_chain)), stage="fusion")
        return pstats.Stats(profile).total_calls

    program = ge_mlir.compile(ge_mlir.parse(module_text(2, is_chain)), jobs=1).require_program()
    np.testing.assert_allclose(program.run([[1.0]])[0], np.sin(np.sin(np.sin(1))), rtol=1e-5)
    assert work(120) < 4.2 * work(30)
