"""Finding the user's line of Python in what torch records of a node's origin."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from ge_mlir.support.errors import Location

_TRACED_FRAME = re.compile(r"^(.+)\((\d+)\): \S+$", re.MULTILINE)
_PYTHON_FRAME = re.compile(r'^ *File "(.+)", line (\d+)', re.MULTILINE)
_UNDERLINE = re.compile(r"^( *)~+ <--- HERE", re.MULTILINE)
_IN_TORCH = re.compile(r"(site|dist)-packages[/\\]torch[/\\]|^code/__torch__")


def is_in_torch(place: Location) -> bool:
    return bool(_IN_TORCH.search(place.file))


def _first_of_user(frames: Iterable[tuple[str, str]]) -> Location:
    places = [Location(file, int(line), 1) for file, line in frames]
    return next((p for p in places if not is_in_torch(p)), places[0] if places else Location())


@lru_cache(maxsize=1024)
def of_source_range(text: str) -> Location:
    """The user's line in a trace's stack, innermost first, or a script's underlined expression."""
    if (underline := _UNDERLINE.search(text)) and (frame := _PYTHON_FRAME.search(text)):
        return Location(frame[1], int(frame[2]), len(underline[1]) + 1)
    return _first_of_user(_TRACED_FRAME.findall(text))


@lru_cache(maxsize=1024)
def of_stack_trace(text: str) -> Location:
    """The user's line in an FX node's stack, which is as Python prints it, innermost last."""
    return _first_of_user(reversed(_PYTHON_FRAME.findall(text)))
