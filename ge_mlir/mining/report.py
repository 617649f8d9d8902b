"""What mining found, as text. `paths` names the models, in the order in which they were mined."""

from __future__ import annotations

import json
from collections.abc import Sequence
from textwrap import wrap
from typing import Any

from ge_mlir.driver.batch.output_names import model_name
from ge_mlir.mining.miner import Mined
from ge_mlir.support.characters import UNSHOWABLE
from ge_mlir.support.errors import counted

_NAMES_SHOWN = 3
_TEXT_WIDTH = 72


def split_points_text(mined: Mined, paths: Sequence[str]) -> str:
    lines = zip(paths, mined.split_points, strict=True)
    return "".join(f"{path} {','.join(map(str, points))}\n" for path, points in lines)


def json_text(mined: Mined, paths: Sequence[str]) -> str:
    """The result as JSON, keyed by path as GraphNet's is, with each model's patterns."""
    held: list[dict[int, dict[str, Any]]] = [{} for _ in paths]
    for rank, pattern in enumerate(mined.patterns, 1):
        facts = {
            "id": rank,
            "ops": pattern.ops,
            "occurrences": len(pattern.occurrences),
            "models": len(pattern.models),
        }
        for model, start, end in pattern.occurrences:
            held[model].setdefault(rank, facts | {"ranges": []})["ranges"].append((start, end))
    entries = {
        path: {
            "model_name": model_name(path),
            "split_positions": mined.split_points[model],
            "total_length": mined.lengths[model],
            "subgraph_ranges": mined.segments(model),
            "patterns": list(held[model].values()),
        }
        for model, path in enumerate(paths)
    }
    lines = (f"\n  {json.dumps(path)}: {json.dumps(entry)}" for path, entry in entries.items())
    return f"{{{','.join(lines)}\n}}\n"


def table(mined: Mined, paths: Sequence[str], rows: int) -> str:
    total = sum(mined.lengths)
    corpus = f"{counted(total, 'op')} of {counted(len(paths), 'model')}"
    if not mined.patterns:
        return f"nothing repeats in the {corpus}"
    lines = [f"{'#':>4} {'ops':>4} {'times':>6} {'models':>6} {'share':>6}  pattern"]
    for rank, pattern in enumerate(mined.patterns[:rows], 1):
        models = pattern.models
        head = (
            f"{rank:4} {len(pattern.ops):4} {len(pattern.occurrences):6} {len(models):6} "
            f"{pattern.covered_ops / total:6.1%}  "
        )
        holders = ", ".join(model_name(paths[model]) for model in models[:_NAMES_SHOWN])
        more = f" and {len(models) - _NAMES_SHOWN} more" if len(models) > _NAMES_SHOWN else ""
        first, *rest = *_wrapped(" ".join(pattern.ops)), *_wrapped(f"in {holders}{more}")
        lines += [head + first, *(" " * len(head) + line for line in rest)]
    if len(mined.patterns) > rows:
        lines.append(f"and {len(mined.patterns) - rows} more; --top N shows them")
    covered = sum(pattern.covered_ops for pattern in mined.patterns)
    lines.append(
        f"{covered / total:.1%} of the {corpus} are in {counted(len(mined.patterns), 'pattern')}; "
        f"with each distinct segment once, {mined.distinct_ops()} remain"
    )
    return "\n".join(lines)


def _wrapped(text: str) -> list[str]:
    printable = UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)
    return wrap(printable, _TEXT_WIDTH, break_long_words=False, break_on_hyphens=False) or [""]
