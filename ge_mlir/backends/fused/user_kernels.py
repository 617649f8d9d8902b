"""What a user's kernel is written with: loops, and tensors whose accesses are checked."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import Index, Indices
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, fold
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.rules.movement import checked_position
from ge_mlir.backends.fused.scalars import Scalar, as_index, as_value
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.foreign import users_code
from ge_mlir.support.errors import GeError, counted, require


def _bound(size: Any) -> Index:
    if not isinstance(index := as_index(size), Index):
        raise GeError(
            "expected a loop's bounds to be numbers, or to follow from sizes and counters"
        )
    return index


class Code:
    """Builds a kernel's loops. The body of each runs once in Python, to write its code."""

    def __init__(self, elements: Elements) -> None:
        self._elements, self._builder = elements, elements.builder
        self._has_work = self._is_in_work = False
        self._leftovers: dict[str, Any] = {}
        """The variables that finished loops have set, which later ones may set again."""

    def _turn(self, counters: Any, caller: FrameType) -> Iterator[Any]:
        """Run a body. It runs once, so a variable that it sets anew would miss the other turns."""
        before = dict(caller.f_locals)
        yield counters
        changed = {
            n: x for n, x in caller.f_locals.items() if n not in before or before[n] is not x
        }
        for name in sorted(changed.keys() & before.keys()):
            if name not in self._leftovers or self._leftovers[name] is not before[name]:
                raise GeError(
                    f"'{name}' is set both before a loop and in it; carry it with code.fold, "
                    "or use another name"
                )
        self._leftovers |= changed

    def parallel(self, shape: Sequence[Any]) -> Iterator[tuple[Scalar, ...]]:
        """The outermost loop, over the positions in `shape`. Threads take them in any order."""
        require(
            not self._has_work and not self._builder.level, "one outermost parallel loop", "another"
        )
        self._has_work = self._is_in_work = True
        for indices in self._elements.kernel.frame.each([_bound(n).constant for n in shape]):
            counters = tuple(Scalar.of_index(self._builder, index) for index in indices)
            yield from self._turn(counters, sys._getframe(1))
        self._is_in_work = False

    def loop(self, stop: Any) -> Iterator[Scalar]:
        """The loop over `range(stop)`, in order."""
        for index in self._builder.loop(_bound(stop)):
            yield from self._turn(Scalar.of_index(self._builder, index), sys._getframe(1))

    def fold(self, stop: Any, step: Callable[..., Any], *initial: Any) -> Any:
        """Carry values through `step(i, *values)` for i in `range(stop)`, and give the last."""
        builder = self._builder
        types = [x.dtype if isinstance(x, Scalar) else np.asarray(x).dtype for x in initial]

        def values(given: Sequence[Any]) -> list[Val]:
            require(
                len(given) == len(types), f"{counted(len(types), 'value')} from a step", len(given)
            )
            for x, type in zip(given, types, strict=True):
                own = x.dtype if isinstance(x, Scalar) else np.asarray(x).dtype
                keeps_kind = np.can_cast(own, type, "same_kind") or {own.kind, type.kind} <= {*"iu"}
                require(keeps_kind, f"a step to give {type}, as its initial value is", own)
            return [as_value(x, builder, type) for x, type in zip(given, types, strict=True)]

        def turn(index: Index, now: list[Val]) -> list[Val]:
            new = step(Scalar.of_index(builder, index), *map(Scalar, now))
            return values(new if isinstance(new, tuple | list) else [new])

        last = [*map(Scalar, fold(builder, _bound(stop), values(initial), turn))]
        return last[0] if len(last) == 1 else tuple(last)


class Buffer:
    """A tensor of a kernel. An index that is out of range when it runs is an error of that run."""

    def __init__(self, code: Code, value: SSAValue, *, is_result: bool = False) -> None:
        self._code, self._elements, self._value, self._is_result = (
            code,
            code._elements,
            value,
            is_result,
        )
        self.dtype = np.dtype(computed_as(ge.spec_of(value).dtype).numpy)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(
            size if isinstance(size, int) else Scalar.of_index(self._code._builder, Index.of(size))
            for size in ge.dims_of(self._value)
        )

    def _place(self, key: Any) -> Indices:
        given, sizes, builder = (
            key if isinstance(key, tuple) else (key,),
            ge.dims_of(self._value),
            self._code._builder,
        )
        require(self._code._is_in_work, "each access to be inside the parallel loop", "one outside")
        require(
            len(given) == len(sizes),
            f"an index for each axis of {ge.spec_of(self._value)}",
            len(given),
        )
        place = []
        for x, size in zip(given, sizes, strict=True):
            require(
                isinstance(x, int | np.integer) or getattr(x, "dtype", np.dtype(bool)).kind in "iu",
                "an integer as an index",
                x.dtype if isinstance(x, Scalar) else repr(x),
            )
            is_safe = (index := as_index(x)) is not None and index.is_within(size)
            place.append(
                index
                if index and is_safe
                else checked_position(self._elements, as_value(x, builder, np.int64), size)
            )
        return tuple(place)

    def __getitem__(self, key: Any) -> Scalar:
        place, elements = self._place(key), self._elements
        return Scalar(
            elements.kernel.result[place] if self._is_result else elements.read(self._value, place)
        )

    def __setitem__(self, key: Any, element: Any) -> None:
        require(self._is_result, "a kernel to write only its output", "a write to an input")
        self._elements.kernel.result[self._place(key)] = as_value(
            element, self._code._builder, self.dtype
        )


def lower_user_kernel(elements: Elements, op: ge.Foreign) -> None:
    code, write = Code(elements), op.meaning.kernel
    assert write is not None
    with users_code(f"the kernel of '{op.op}'"):
        inputs = [Buffer(code, x) for x in op.operands]
        write(op.original(), code, *inputs, Buffer(code, op.results[0], is_result=True))
    is_whole = code._has_work and not code._is_in_work and not elements.builder.level
    require(is_whole, "a kernel to have a parallel loop, and to leave no loop early", "otherwise")
