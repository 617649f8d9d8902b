"""Naming the programs of many models, which share one folder."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path


def model_name(path: str) -> str:
    """A folder's name, or a file's without its extension."""
    whole = Path(path).absolute()
    return whole.name if whole.is_dir() else whole.stem


def output_names(paths: Sequence[str]) -> list[str]:
    """A name for each model's files: its own, with as much more of its path as tells it apart."""
    choices = [_names_for(path) for path in paths]
    levels = [0] * len(paths)
    for _ in range(max(map(len, choices), default=0)):
        names = [each[level] for each, level in zip(choices, levels, strict=True)]
        takers = Counter(name.casefold() for name in names)
        for index, name in enumerate(names):
            if takers[name.casefold()] > 1:
                levels[index] = min(levels[index] + 1, len(choices[index]) - 1)
    taken: dict[str, str] = {}
    for each, level in zip(choices, levels, strict=True):
        name = each[level]
        while name.casefold() in taken:
            name += "_"
        taken[name.casefold()] = name
    return list(taken.values())


def _names_for(path: str) -> list[str]:
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    _, *folders = whole.parent.parts
    stem = model_name(path) or "model"
    names = [stem, "-".join([*folders[-1:], stem]), whole.name]
    return names + ["-".join([*folders[start:], whole.name]) for start in range(len(folders))[::-1]]
