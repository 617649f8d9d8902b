import random
from itertools import pairwise

import pytest

from ge_mlir.mining.miner import mine
from ge_mlir.mining.trace import WEIGHT, ComputeOp, OpTrace
from ge_mlir.mining.wiring import side_inputs


def names(*models):
    return [OpTrace.of_names(model) for model in models]


def graph(*ops):
    """Each op is its name and its operands. Tensor 0 is the input, and op i gives i + 1."""
    steps = (ComputeOp(name, "", tuple(reads), (i + 1,)) for i, (name, *reads) in enumerate(ops))
    return OpTrace(tuple(steps), (len(ops),))


def residual(*blocks):
    """A stem, then for each block so many convolutions, a sum and an activation, then a head."""
    ops = [("stem", 0, WEIGHT), ("pool", 1)]
    for depth in blocks:
        entry = len(ops)
        for _ in range(depth):
            ops.append(("conv", len(ops), WEIGHT))
        ops.append(("add", len(ops), entry))
        ops.append(("relu", len(ops)))
    return graph(*ops, ("mean", len(ops)), ("linear", len(ops) + 1, WEIGHT))


def spelt(mined):
    return {"".join(pattern.ops): len(pattern.occurrences) for pattern in mined.patterns}


def test_no_repeat_is_a_result():
    mined = mine(names("abcdef", "g", ""))
    assert (mined.patterns, mined.split_points) == ([], [[], [], []])
    assert [mined.segments(model) for model in range(3)] == [[(0, 6)], [(0, 1)], []]
    assert mine([]).patterns == []


def test_patterns_are_shared_by_models_and_never_span_two():
    mined = mine(names("xabc", "abcy", "a", "bc"), min_ops=3)
    assert spelt(mined) == {"abc": 2}
    assert mined.split_points == [[1], [3], [], []]


@pytest.mark.parametrize("times", [2, 3, 40])
def test_a_run_many_times_over_is_one_short_pattern(times):
    assert spelt(mine(names("abc" * times))) == {"abc": times}


def test_overlapping_occurrences_are_no_repeat():
    assert mine(names("ababa"), min_ops=3).patterns == []


def test_the_window_bounds_a_pattern_and_may_be_huge():
    twins = names("abcdefgh", "abcdefgh")
    assert spelt(mine(twins, window=4, min_ops=4)) == {"abcd": 2, "efgh": 2}
    assert spelt(mine(twins, window=10**9)) == {"abcdefgh": 2}


@pytest.mark.parametrize(
    "other",
    [
        graph(("f", 0), ("sub", 0, 1)),
        graph(("f", 0), ("sub", 1, 1)),
        graph(("f", 0), ("sub", 1, 9)),
        graph(("f", 0), ("sub", 1, WEIGHT)),
        OpTrace(graph(("f", 0), ("sub", 1, 0)).steps, (1, 2)),
        OpTrace.of_names(["f", "sub"]),
    ],
    ids=["swapped", "inner", "second input", "weight", "more outputs", "unknown"],
)
def test_equal_names_with_other_wiring_are_no_repeat(other):
    model = graph(("f", 0), ("sub", 1, 0))
    assert spelt(mine([model, model])) == {"fsub": 2}
    assert mine([model, other]).patterns == []


@pytest.mark.parametrize("copies", [1, 150])
@pytest.mark.parametrize("window", [5, 10, 64])
def test_blocks_stay_apart_whatever_the_window_and_the_corpus(window, copies):
    mined = mine([residual(2, 2, 3, 2), residual(3, 2, 2, 2, 3)] * copies, window)
    assert mined.split_points[:2] == [[2, 6, 10, 15, 19], [2, 7, 11, 15, 19, 24]]


def test_blocks_that_always_go_together_are_two_patterns():
    assert mine([residual(*[2, 3] * 3)], window=64).split_points == [[2, 6, 11, 15, 20, 24, 29]]


def test_a_block_longer_than_the_window_is_cut_inside():
    mined = mine([residual(12, 12)], window=5)
    assert sum(pattern.covered_ops for pattern in mined.patterns) >= 20


def test_a_tensor_that_every_block_reads_does_not_join_them_into_one():
    mask = 99
    blocks = [[("add", start, mask), ("relu", start + 1)] for start in (0, 2, 4)]
    model = graph(*(op for block in blocks for op in block))
    assert side_inputs(model) == {mask}
    assert mine([model]).split_points == [[2, 4]]
    assert side_inputs(graph(("conv", 0), ("conv", 1), ("conv", 0), ("add", 2, 3))) == set()


def random_graph(rng):
    ops = []
    for _ in range(rng.randint(0, 40)):
        last = len(ops)
        reads = [last, *rng.choice([[], [], [WEIGHT], [max(0, last - rng.randint(0, 3))]])]
        ops.append((rng.choice("ab"), *reads))
    return graph(*ops)


def canonical(trace, start, end):
    numbers = {WEIGHT: WEIGHT}
    later = {tensor for step in trace.steps[end:] for tensor in step.operands}
    later.update(trace.outputs or ())
    return [
        (
            step.name,
            [numbers.setdefault(tensor, len(numbers)) for tensor in step.operands + step.results],
            [tensor in later for tensor in step.results],
        )
        for step in trace.steps[start:end]
    ]


def crossing(trace, place):
    before = {t for step in trace.steps[:place] for t in step.operands + step.results}
    after = {t for step in trace.steps[place:] for t in step.operands} | {*trace.outputs}
    return max(1, len(before & after - {WEIGHT} - side_inputs(trace)))


@pytest.mark.parametrize("seed", range(60))
def test_random_models_against_the_definitions(seed):
    rng = random.Random(seed)
    traces = [random_graph(rng) for _ in range(3)]
    traces += names(*("".join(rng.choices("abc", k=30)) for _ in range(2)))
    min_ops = rng.randint(1, 3)
    window = min_ops + rng.randint(0, 5)
    mined = mine(traces, window, min_ops)
    assert mined == mine(traces, window, min_ops)
    forms = []
    for pattern in mined.patterns:
        assert min_ops <= len(pattern.ops) <= window and len(pattern.occurrences) > 1
        first, *others = (canonical(traces[m], start, end) for m, start, end in pattern.occurrences)
        assert all(other == first for other in others) and first not in forms
        forms.append(first)
        assert all(place[1:] in mined.segments(place.model) for place in pattern.occurrences)
    for trace, points in zip(traces[:3], mined.split_points, strict=False):
        assert all(a < b for a, b in pairwise([0, *points, len(trace.steps) or 1]))
        widths = [crossing(trace, place) for place in range(len(trace.steps) + 1)]
        span = min(window, len(widths))
        for point in points:
            starts = range(max(0, point - span + 1), min(point, len(widths) - span) + 1)
            assert any(min(widths[at : at + span]) == widths[point] for at in starts)
