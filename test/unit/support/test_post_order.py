"""The topological sort that every layer shares."""

from ge_mlir.support.post_order import post_order


def test_only_a_dependency_that_comes_late_moves():
    needs = {"a": "", "b": "da", "c": "b", "d": "", "e": "c"}
    assert "".join(post_order(needs, needs.get)) == "adbce"


def test_a_cycle_is_reported_from_its_first_vertex_and_then_skipped():
    needs, cycles = {"a": "b", "b": "c", "c": "d", "d": "b"}, []
    assert "".join(post_order(needs, needs.get, cycles.append)) == "dcba"
    assert cycles == [["b", "c", "d"]]


def test_a_long_chain_needs_no_recursion():
    order = post_order([50_000], lambda n: [n - 1] if n else [])
    assert list(order) == list(range(50_001))
