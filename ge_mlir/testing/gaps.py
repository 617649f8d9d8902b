"""What a search never reached, so that nobody takes its silence on that for a proof."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from ge_mlir.graph_view.ports import op_classes
from ge_mlir.testing.coverage import function_lines
from ge_mlir.testing.search import Search
from ge_mlir.testing.traits import Plainness

_MOST_LISTED = 6


def unreached(search: Search) -> Iterator[str]:
    subject = search.subject
    for index, (name, net) in enumerate(subject.patterns):
        count = search.by_pattern[index]
        if isinstance(net, str):
            yield f"the pattern '{name}', which is invalid in GE: {net}"
        elif not count.matches:
            yield f"the pattern '{name}', since no valid graph was found for it"
        elif not count.effects:
            yield f"the replacement for the pattern '{name}', whose every match was declined"
    for type in subject.op_types:
        if type not in op_classes():
            yield f"the op {type}, which is not modelled"
    for file in subject.files:
        if lines := _unreached_lines(search, file):
            yield f"{Path(file).name}, line{'s' * (len(lines) > 1)} {_ranges(lines)}"
    plain = Plainness.SETTING, Plainness.DYNAMIC, Plainness.TYPE
    declined = sorted(
        (p, t) for t, p in search.tried.items() if p in plain and t not in search.fired
    )
    declined = [(p, t) for p, t in declined if not t.startswith("the ") or t.startswith("the data")]
    if declined and search.fired and subject.counts_matches:
        own = [_numbered(search, t) for _, t in declined if _is_of_pattern(search, t)]
        more = f"; and {len(own) - _MOST_LISTED} more" * (len(own) > _MOST_LISTED)
        yield from [f"a rewrite when {'; when '.join(own[:_MOST_LISTED])}{more}"] * bool(own)


def _is_of_pattern(search: Search, trait: str) -> bool:
    """Whether it is about the graph as a whole, or about an op that every rewritten graph has."""
    type, is_of_op, _ = trait.partition("'s ")
    return (
        not is_of_op
        or sum(f"there is a {type}" in each for each in search.right) > len(search.right) / 3
    )


def _numbered(search: Search, trait: str) -> str:
    """The trait, saying that it is about the first op of its type if there are several."""
    type = trait.partition("'s ")[0]
    has_twin = f"there is a second {type}" in search.fired
    return f"the first {trait}" if has_twin else trait


def _unreached_lines(search: Search, file: str) -> list[int]:
    """Those of the pass's own class, and of any other function that it entered."""
    lines = function_lines(file)
    reached = {line for name, line in search.lines if name == file}
    entered = {lines[line] for line in reached if line in lines}
    own = {cls.__name__ for cls in search.subject.classes}
    return sorted(
        n for n, home in lines.items() if n not in reached and (home in entered or home[0] in own)
    )


def _ranges(lines: Sequence[int]) -> str:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(lines), lambda p: p[1] - p[0]))
    return ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
