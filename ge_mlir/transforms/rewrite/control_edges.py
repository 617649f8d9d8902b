"""Keeping GE's control edges while passes that know nothing of them remove nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from xdsl.ir import Block, Operation, OpResult

from ge_mlir.dialects.ge.fields import STRINGS
from ge_mlir.dialects.ge.location import node_name, set_node_name

AFTER = "ge.after"
"""On a node: the names of the nodes that it has control edges from."""


def names_before(op: Operation) -> tuple[str, ...]:
    return (STRINGS.decode(op.attributes[AFTER]) if AFTER in op.attributes else None) or ()


def has_control_edges(root: Operation) -> bool:
    return any(AFTER in op.attributes for op in root.walk())


@contextmanager
def keeping_control_edges(root: Operation) -> Iterator[None]:
    """Afterwards, hand each removed node's edges to what replaced it, or else join across it."""
    blocks = {op.parent: None for op in root.walk() if AFTER in op.attributes}
    orders = [_Order(block) for block in blocks if block is not None]
    yield
    for order in orders:
        order.restore()


class _Order:
    """The edges of one block, as they were before a pass."""

    def __init__(self, block: Block) -> None:
        ops = list(block.ops)
        named = {name: op for op in ops if (name := node_name(op))}
        self._results = {op: tuple(op.results) for op in ops}
        self._edges = [(named[n], op) for op in ops for n in names_before(op) if n in named]
        self._inputs = {op: [n for n in names_before(op) if n not in named] for op in ops}
        """The sources that are inputs of the graph, and so no ops."""
        data = [(x.op, op) for op in ops for x in op.operands if isinstance(x, OpResult)]
        self._before: dict[Operation, list[Operation]] = defaultdict(list)
        self._after: dict[Operation, list[Operation]] = defaultdict(list)
        for source, target in (*self._edges, *data):
            self._before[target].append(source)
            self._after[source].append(target)

    def _heir(self, op: Operation) -> Operation | None:
        """The op itself, or the one that has taken over its result."""
        owners = (op, *(result.op for result in self._results.get(op, ())))
        return next((owner for owner in owners if owner.parent is not None), None)

    def _nearest(
        self, start: Operation, neighbours: Mapping[Operation, Sequence[Operation]]
    ) -> Iterator[Operation]:
        pending, seen = [start], {start}
        for op in pending:
            if (heir := self._heir(op)) is not None:
                yield heir
            else:
                pending += [each for each in neighbours[op] if each not in seen]
                seen.update(neighbours[op])

    def restore(self) -> None:
        sources: dict[Operation, dict[Operation, None]] = defaultdict(dict)
        for source, target in self._edges:
            for heir in self._nearest(target, self._after):
                sources[heir].update(dict.fromkeys(self._nearest(source, self._before)))
        blocks = {each.parent for each in map(self._heir, self._results) if each is not None}
        ops = [op for block in blocks if block is not None for op in block.ops]
        position = {op: index for index, op in enumerate(ops)}
        taken = {node_name(op) for op in ops}
        for op in ops:
            earlier = [
                s for s in sources[op] if s.parent is op.parent and position[s] < position[op]
            ]
            for source in (each for each in earlier if not node_name(each)):
                name = f"{source.name.removeprefix('ge.')}_{position[source]}"
                while name in taken:
                    name += "_"
                set_node_name(source, name)
            names = [*self._inputs.get(op, ()), *(node_name(source) for source in earlier)]
            if names:
                op.attributes[AFTER] = STRINGS.encode(names)
            elif op in self._results or names_before(op):
                op.attributes.pop(AFTER, None)
