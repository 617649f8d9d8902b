"""Index arithmetic, against Python's own on every value."""

from math import prod

from hypothesis import given, settings
from hypothesis import strategies as st

from ge_mlir.backends.emit import indexing
from ge_mlir.backends.emit.indexing import Index, delinearize, lane_index, linearize, probe

STEPS = st.one_of(
    st.tuples(st.sampled_from(["+", "*"]), st.integers(-9, 9)),
    st.tuples(st.sampled_from(["//", "%", "clamp"]), st.integers(1, 24)),
    st.tuples(st.sampled_from(["+i", "+lane"]), st.sampled_from([1, 2, 4, 8, 12, -3])),
)


def applied(steps, i, lane):
    x = i
    for verb, n in steps:
        if verb == "clamp":
            x = x.clamp(0, n) if isinstance(x, Index) else min(max(x, 0), n)
        else:
            x = eval({"+i": "x + i * n", "+lane": "x + lane * n"}.get(verb, f"x {verb} n"))
    return x


def value_of(index, i):
    def of_atom(atom):
        if isinstance(atom, indexing.IndexVariable):
            return i
        inner = value_of(atom.index, i)
        if isinstance(atom, indexing.Clamp):
            return min(max(inner, atom.low), atom.high)
        assert inner >= 0, "kernels divide unsigned"
        return divmod(inner, atom.divisor)[isinstance(atom, indexing.Remainder)]

    return index.constant + sum(of_atom(atom) * n for atom, n in index.terms.items())


@given(st.lists(STEPS, max_size=7))
@settings(max_examples=500, derandomize=True, deadline=None, database=None)
def test_simplifying_keeps_every_value_and_its_range(steps):
    index = applied(steps, probe(11), lane_index(4))
    for lane in range(4):
        for i in range(11):
            expected = applied(steps, i, lane)
            assert value_of(index.at_lane(lane), i) == expected
            assert index.low <= expected <= index.high


def test_a_reshape_of_a_dense_tensor_costs_nothing():
    shape = (3, 1, 5, 16)
    flat = probe(prod(shape) // 8) * 8 + lane_index(8)
    assert linearize(delinearize(flat, shape), shape) == flat
    assert delinearize(flat, shape)[-1].is_contiguous
