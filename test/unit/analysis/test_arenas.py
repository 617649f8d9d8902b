import itertools
import random

from ge_mlir.analysis.arenas import plan_arena, plan_dynamic_arena
from ge_mlir.tensors.symbolic import roughly, value_at, variable

N, M = variable("n"), variable("m")


def lifetimes(rng):
    return {first: (first, first + rng.randrange(6)) for first in range(40)}


def assert_apart(spans, sizes, offsets, total):
    assert all(offsets[x] + sizes[x] <= total for x in spans)
    for a, b in itertools.combinations(spans, 2):
        if spans[b][0] <= spans[a][1] and sizes[a] and sizes[b]:
            assert offsets[a] + sizes[a] <= offsets[b] or offsets[b] + sizes[b] <= offsets[a]


def test_tensors_that_live_together_never_overlap():
    for rng in map(random.Random, range(50)):
        spans = lifetimes(rng)
        sizes = {x: rng.choice([0, 64, 128, 1024, 5056]) for x in spans}
        offsets, total = plan_arena(spans, sizes)
        assert all(offset % 64 == 0 for offset in offsets.values())
        assert_apart(spans, sizes, offsets, total)


def test_nor_do_they_at_sizes_far_from_the_typical_ones():
    for rng in map(random.Random, range(10)):
        spans, named = lifetimes(rng), {}
        sizes = {x: rng.choice([64, N, 3 * M, N * M, (N + 1) // 2]) for x in spans}

        def name(offset, named=named):
            return variable(named.setdefault(offset, f"at{len(named)}"))

        offsets, total = plan_dynamic_arena(spans, sizes, roughly, name)
        for n, m in (0, 5), (1, 1), (1000, 2), (2, 1000):
            values = {"n": n, "m": m}
            for formula, key in named.items():
                values[key] = value_at(formula, values)
            known = ({x: value_at(d, values) for x, d in each.items()} for each in (sizes, offsets))
            assert_apart(spans, *known, value_at(total, values))


def test_a_chain_needs_two_buffers():
    spans = {n: (n, n + 1) for n in range(30)}
    assert plan_arena(spans, dict.fromkeys(spans, 640))[1] == 2 * 640
    assert plan_dynamic_arena(spans, dict.fromkeys(spans, N), roughly, lambda x: x)[1] == 2 * N
