"""torch's mutable tensors, on values that never change.

A tensor is a storage, or a view of another tensor. A write gives the storage a new value, by
undoing each view in turn, and the other views are computed again when they are next read. Where it
cannot be known whether two storages share memory, they share an *origin*: after a write to either,
reading the other is refused.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import count

from ge_mlir.building.builder import OpBuilder
from ge_mlir.building.values import Operand, Tracer, lifted
from ge_mlir.support.errors import GeError, Location
from ge_mlir.tensors.shapes import dense_strides

Strides = tuple[int, ...] | None
"""Those that torch's own tensor would have, if known. They decide whether a reshape copies."""


@dataclass(frozen=True)
class Alias:
    """A rule's result that is a view of its operand: how to read it, and how to write it back."""

    read: Callable[[Tracer], Tracer]
    write: Callable[[Tracer, Tracer], Tracer] | None
    """From the operand and the view's new contents, the operand's; None if that cannot be told."""
    may_copy: bool = False
    """Whether torch copies for some strides, as in `reshape`."""


SAME = Alias(lambda x: x, lambda _, new: new)


@dataclass(eq=False)
class Storage:
    value: Tracer
    born: int
    origins: frozenset[int]


class MutableTensor:
    def __init__(
        self, storage: Storage, strides: Strides, source: tuple[MutableTensor, Alias] | None = None
    ) -> None:
        self.storage = storage
        self.strides = strides
        self.source = source
        self.views: list[MutableTensor] = []
        self.cached: tuple[Tracer, Tracer] | None = None
        """For a view: a value of the storage, and its own contents then."""


@dataclass(frozen=True, eq=False)
class ComplexTensor:
    real: MutableTensor
    imag: MutableTensor
    pairs: MutableTensor | None = None
    """The tensor of which both are views, if it has just their elements."""


class Heap:
    def __init__(self, builder: OpBuilder) -> None:
        self.builder = builder
        self._clock = count()
        self._frozen: dict[int, str] = {}
        self._writes: dict[int, list[tuple[int, Storage, Location]]] = defaultdict(list)
        """By origin: when, to which storage and where, in order."""
        self._trials: list[tuple[int, dict[Storage, Tracer]]] = []
        self.start = -1
        """The time at which the function's inputs were all made."""

    def now(self) -> int:
        return next(self._clock)

    def new(
        self, value: Tracer, *, is_dense: bool = False, origins: Iterable[int] = ()
    ) -> MutableTensor:
        born, spec = self.now(), value.spec
        strides = dense_strides(spec.static_shape) if is_dense and spec.is_static else None
        return MutableTensor(Storage(value, born, frozenset([born, *origins])), strides)

    def freeze(self, tensor: MutableTensor, reason: str) -> None:
        """Refuse every write to a tensor that outlives a call."""
        self._frozen[tensor.storage.born] = reason

    def view(self, base: MutableTensor, view: Alias, strides: Strides) -> MutableTensor:
        tensor = MutableTensor(base.storage, strides, (base, view))
        base.views.append(tensor)
        self.read(tensor)
        return tensor

    def is_local(self, tensor: MutableTensor) -> bool:
        """Whether it was made in the current region, and so lives no longer than that."""
        born = tensor.storage.born
        return born not in self._frozen and born > (
            self._trials[-1][0] if self._trials else self.start
        )

    def reshape_in_place(self, tensor: MutableTensor, view: MutableTensor) -> None:
        """Make `tensor` what its `view` is. Its other views keep what it was."""
        before = copy(tensor)
        for each in tensor.views:
            each.source = each.source and (before, each.source[1])
        tensor.source, tensor.strides, tensor.cached = view.source, view.strides, view.cached
        tensor.views = []
        before.views.append(tensor)

    def read(self, tensor: MutableTensor) -> Tracer:
        self.check(tensor.storage)
        unread, current = [], tensor.storage.value
        while tensor.source is not None and not self._is_current(tensor):
            unread.append((tensor, tensor.source[1]))
            tensor = tensor.source[0]
        value = current if tensor.cached is None else tensor.cached[1]
        for tensor, view in reversed(unread):
            value = view.read(value)
            tensor.cached = current, value
        return value

    def contents(self, value: MutableTensor | Operand) -> Tracer:
        """What a tensor holds now, or a number as a `Tracer`."""
        return self.read(value) if isinstance(value, MutableTensor) else lifted(self.builder, value)

    def _is_current(self, view: MutableTensor) -> bool:
        if view.cached is None or view.cached[0] is not view.storage.value:
            return False
        return self.builder.is_visible(view.cached[1].ssa)

    def foreign_write(self, storage: Storage) -> Location | None:
        """Where a tensor that may share memory with `storage` was written, if one was."""
        for origin in storage.origins:
            for time, writer, place in reversed(self._writes.get(origin, ())):
                if time < storage.born:
                    break
                if writer is not storage:
                    return place
        return None

    def last_write(self, storage: Storage) -> Location:
        return self._writes[storage.born][-1][2]

    def check(self, storage: Storage) -> None:
        if place := self.foreign_write(storage):
            raise GeError(
                f"cannot tell whether the in-place op{_at(place)} changed this tensor: "
                "that depends on strides or on the path taken; clone() before that op"
            )

    def write(self, tensor: MutableTensor, value: Tracer) -> None:
        storage, written, new = tensor.storage, tensor, replace(value, is_number=False)
        for origin in sorted(storage.origins & self._frozen.keys()):
            raise GeError(self._frozen[origin])
        value = new
        while tensor.source is not None:
            tensor, view = tensor.source
            if view.write is None:
                raise GeError(
                    "writes through a view whose elements may overlap, such as that of expand() or "
                    "unfold(); clone() it first"
                )
            value = view.write(self.read(tensor), value)
        self.assign(storage, value)
        if written.source is not None:
            written.cached = value, new
        for origin in storage.origins:
            self._writes[origin].append((self.now(), storage, self.builder.place))

    def written_since(self, time: int) -> Iterator[int]:
        return (
            origin for origin, writes in self._writes.items() if writes and writes[-1][0] > time
        )

    def forget_writes(self, time: int) -> None:
        """Forget the writes after `time`, since the ops that made them are discarded."""
        for writes in self._writes.values():
            writes[:] = [write for write in writes if write[0] < time]

    def assign(self, storage: Storage, value: Tracer) -> None:
        if self._trials and storage.born < self._trials[-1][0]:
            self._trials[-1][1].setdefault(storage, storage.value)
        storage.value = value

    @contextmanager
    def trial(self) -> Iterator[dict[Storage, Tracer]]:
        """Undoes the block's writes to older storages, and then gives what they were set to."""
        before: dict[Storage, Tracer] = {}
        after: dict[Storage, Tracer] = {}
        self._trials.append((self.now(), before))
        try:
            yield after
        finally:
            self._trials.pop()
            for storage, value in before.items():
                after[storage], storage.value = storage.value, value


def keeps_no_state(what: str) -> str:
    return (
        f"changes {what} in place, and a graph keeps no state between calls; clone() it first, or "
        "make it an input and an output"
    )


def _at(place: Location) -> str:
    return f" at {place.file}:{place.line}" if place.line else ""
