import itertools
import random

from xdsl.ir import Block

from ge_mlir.analysis.storage import plan_arena
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec


def tensors(sizes):
    return Block(arg_types=[type_of_spec(Spec(DType.U8, (size,))) for size in sizes]).args


def test_tensors_that_live_together_never_overlap():
    for seed in range(50):
        rng = random.Random(seed)
        sizes = [rng.choice([0, 1, 64, 100, 1000, 5000]) for _ in range(40)]
        values = dict(zip(tensors(sizes), sizes, strict=True))
        spans = {value: (first, first + rng.randrange(6)) for first, value in enumerate(values)}
        offsets, total = plan_arena(spans)
        assert all(
            offsets[v] % 64 == 0 and offsets[v] + size <= total for v, size in values.items()
        )
        for a, b in itertools.combinations(values, 2):
            if spans[b][0] <= spans[a][1] and values[a] and values[b]:
                assert offsets[a] + values[a] <= offsets[b] or offsets[b] + values[b] <= offsets[a]


def test_a_chain_needs_two_buffers():
    assert plan_arena({x: (n, n + 1) for n, x in enumerate(tensors([640] * 30))})[1] == 2 * 640
