"""Lists, tuples and dicts inside one another, as a model takes and gives its tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any


def _items(nest: Any) -> list[Any]:
    return list(nest.values() if isinstance(nest, dict) else nest)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in _items(value):
            yield from leaves(item)
    else:
        yield value


def named_leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The leaves, under names such as `state.0`."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_leaves(f"{name}.{key}", item)
    else:
        yield name, value


def containers(value: Any) -> Iterator[Any]:
    """The lists, tuples and dicts in a nest, outermost first."""
    if isinstance(value, list | tuple | dict):
        yield value
        for item in _items(value):
            yield from containers(item)


def refilled(nest: Any, items: list[Any]) -> Any:
    """A container of the same kind, and with the same keys."""
    if isinstance(nest, dict):
        return type(nest)(zip(nest, items, strict=True))
    return getattr(nest, "_make", type(nest))(items)


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """Apply `function` to each leaf. An unchanged list stays the same object, as it is mutable."""
    if not isinstance(nest, list | tuple | dict):
        return function(nest)
    items = _items(nest)
    new = [map_leaves(function, item) for item in items]
    if all(a is b for a, b in zip(items, new, strict=True)):
        return nest
    return refilled(nest, new)
