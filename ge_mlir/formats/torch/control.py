"""Branches and loops whose course is decided at run time, as `ge.If` and `ge.While`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block, Region

from ge_mlir.building.builder import RegionScope
from ge_mlir.building.values import Number, Operand, Tracer, folded, lifted
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.calls import UNKNOWN, is_unknown
from ge_mlir.formats.torch.checks import check
from ge_mlir.formats.torch.memory import ComplexTensor, Heap, MutableTensor, Storage
from ge_mlir.formats.torch.moves import filled
from ge_mlir.formats.torch.nests import leaves, map_leaves, refilled
from ge_mlir.formats.torch.table import Absent
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import unknown_size

UNSET = Absent("a variable that has no value")
"""What a path gives for a variable that is never read after it, as when it has returned."""

LoopBody = Callable[[list[Any]], tuple[Operand, list[Any]]]
"""From a loop's variables, whether it goes on and their next values."""


class ModelRaises(GeError):
    """The model's own `raise`, on the path that is being imported."""


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, Number | str) and repr(a) == repr(b))


def _describe(memory: Heap, value: Any) -> str:
    if isinstance(value, MutableTensor):
        return str(memory.read(value).spec)
    if isinstance(value, ComplexTensor):
        return "a complex tensor"
    if isinstance(value, dict):
        return f"a dict of the keys {list(value)}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return "a number" if isinstance(value, Tracer | Number) else repr(value)


def _zipped(memory: Heap, a: Any, b: Any, merge: Callable[[Any, Any], Any]) -> Any:
    """Merge two nests of one structure, applying `merge` to each pair of leaves that differ."""
    if _is_same(a, b):
        return a
    model = b if a is UNSET else a
    if isinstance(model, list | tuple | dict):
        keys = list(model) if isinstance(model, dict) else range(len(model))
        a, b = (dict.fromkeys(keys, UNSET) if each is UNSET else each for each in (a, b))
        if all(isinstance(x, list | tuple | dict) and len(x) == len(keys) for x in (a, b)) and (
            not isinstance(model, dict) or list(a) == list(b)
        ):
            return refilled(model, [_zipped(memory, a[key], b[key], merge) for key in keys])
    elif UNSET in (a, b):
        return merge(a, b) if isinstance(model, MutableTensor | Tracer | Number) else model
    elif any(
        isinstance(a, kind) and isinstance(b, kind) for kind in (MutableTensor, Tracer | Number)
    ):
        return merge(a, b)
    raise GeError(
        f"a variable is {_describe(memory, a)} or {_describe(memory, b)}, depending on the data; "
        "only tensors and numbers may differ"
    )


def _placeholder(memory: Heap, spec: Spec) -> Tracer:
    sizes = [size if isinstance(size, int) else 0 for size in spec.shape or ()]
    return filled(lifted(memory.builder, 0).to(spec.dtype), sizes)


def _check_type(a: Spec, b: Spec) -> None:
    if a.dtype is not b.dtype:
        raise GeError(f"a variable is {a} or {b}, depending on the data; cast one with .to()")


def _end(
    memory: Heap, frame: RegionScope, values: Sequence[Tracer], *, carries_captured: bool
) -> None:
    builder = memory.builder
    results = [builder.local(value.ssa) for value in values]
    kept = [builder.block.args[index] for index in frame.captured.values()]
    builder.add(ge.Yield(*results, *(kept if carries_captured else ())))


@dataclass
class _Arm:
    block: Block
    outputs: Any = None
    changes: dict[Storage, Tracer] = field(default_factory=dict)
    yields: list[Tracer] = field(default_factory=list)


@contextmanager
def _resumed(memory: Heap, frame: RegionScope, arm: _Arm) -> Iterator[None]:
    """Go back to the end of a branch's arm, with the storages as it left them."""
    with memory.builder.inside(frame, arm.block), memory.trial():
        for storage, value in arm.changes.items():
            memory.assign(storage, value)
        yield


def branch(
    memory: Heap, condition: Tracer, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """Import both arms as a `ge.If`, with their in-place changes, and return its results."""
    builder, place = memory.builder, memory.builder.place
    frame = RegionScope([Block(), Block()])
    arms = list(map(_Arm, frame.blocks))
    for arm, run, other in zip(arms, (then, otherwise), (otherwise, then), strict=True):
        try:
            with builder.inside(frame, arm.block), memory.trial() as arm.changes:
                arm.outputs = run()
        except ModelRaises as raised:
            builder.place = raised.location
            holds = condition.to(DType.BOOL)
            check(builder, ~holds if run is then else holds, raised.message)
            return other()
    builder.place = place
    if is_unknown([arm.outputs for arm in arms]):
        return UNKNOWN
    pairs: list[tuple[Any, Any]] = []

    def note(a: Any, b: Any) -> Any:
        given = b if a is UNSET else a
        if UNSET in (a, b) and isinstance(given, Number):
            return given
        pairs.append((a, b))
        return _Slot(len(pairs) - 1)

    nest = _zipped(memory, arms[0].outputs, arms[1].outputs, note)
    changed = list(dict.fromkeys(storage for arm in arms for storage in arm.changes))
    read: list[list[Tracer | None]] = []
    for side, arm in enumerate(arms):
        with _resumed(memory, frame, arm):
            own = [None if p[side] is UNSET else memory.contents(p[side]) for p in pairs]
            read.append([*own, *(storage.value for storage in changed)])
    for arm, own, others in zip(arms, read, read[::-1], strict=True):
        with builder.inside(frame, arm.block):
            arm.yields = [
                _placeholder(memory, other.spec) if value is None else value  # type: ignore[union-attr]
                for value, other in zip(own, others, strict=True)
            ]
            _end(memory, frame, arm.yields, carries_captured=False)
    specs = []
    for a, b in zip(arms[0].yields, arms[1].yields, strict=True):
        _check_type(a.spec, b.spec)
        specs.append(a.spec.either(b.spec))
    operands = builder.local(condition.ssa), list(map(builder.local, frame.captured))
    op = ge.If.untyped(*operands, *map(Region, frame.blocks), num_results=len(specs))
    builder.add(op)
    builder.set_specs(op, specs)
    for storage, result in zip(changed, op.results[len(pairs) :], strict=True):
        memory.assign(storage, Tracer(builder, result))

    def filled_in(leaf: Any) -> Any:
        if not isinstance(leaf, _Slot):
            return leaf
        tensors = [x for x in pairs[leaf.number] if isinstance(x, MutableTensor)]
        value = Tracer(builder, op.results[leaf.number], is_number=not tensors)
        if not tensors:
            return value
        result = memory.new(value, origins=[o for x in tensors for o in x.storage.origins])
        result.strides = tensors[0].strides if tensors[0].strides == tensors[-1].strides else None
        result.strides = result.strides if value.spec.is_static else None
        return result

    return map_leaves(filled_in, nest)


@dataclass(frozen=True)
class _Slot:
    number: int


@dataclass
class _Variable:
    """A tensor or a number that a loop's iterations replace."""

    initial: Tracer
    is_tensor: bool
    shape: list[Any]
    """With None for a size that changes."""
    origins: frozenset[int]
    token: int
    """An origin for the variables that may end an iteration as the same tensor as this one."""


class _LoopImporter:
    """Imports a loop's body again and again, until the set of what it changes stops growing."""

    def __init__(self, memory: Heap, state: list[Any], step: LoopBody) -> None:
        self.memory, self.builder, self.step = memory, memory.builder, step
        self.start, self.place = memory.now(), memory.builder.place
        self.nest: Any = state
        """The variables, with a `_Slot` for each that changes."""
        self.variables: list[_Variable] = []
        self.changed: dict[Storage, None] = {}
        self.written: set[int] = set()
        self.initials = {x: memory.read(x) for x in leaves(state) if isinstance(x, MutableTensor)}

    def build(self, goes_on: Operand) -> Any:
        while (frame := self._try_body()) is None:
            pass
        if frame is UNKNOWN:
            return UNKNOWN
        builder, (test, body) = self.builder, frame.blocks
        test.add_op(ge.Yield(test.args[0]))
        initials = [lifted(builder, goes_on).to(DType.BOOL), *(v.initial for v in self.variables)]
        operands = [x.ssa for x in (*initials, *(storage.value for storage in self.changed))]
        inputs = list(map(builder.local, [*operands, *frame.captured]))
        op = ge.While.untyped(inputs, Region(test), Region(body), num_results=len(inputs))
        builder.add(op)
        specs = [Spec(DType.BOOL, ()), *map(_spec_of, self.variables)]
        builder.set_specs(op, [*specs, *(_plain(builder.spec(x)) for x in inputs[len(specs) :])])
        for storage, result in zip(self.changed, op.results[len(specs) :], strict=False):
            self.memory.assign(storage, Tracer(builder, result))
        return self._filled(self._bound(op.results[1:]))

    def _bound(self, values: Sequence[Any]) -> list[Any]:
        return [
            self.memory.new(Tracer(self.builder, value), origins=variable.origins)
            if variable.is_tensor
            else Tracer(self.builder, value, is_number=True)
            for variable, value in zip(self.variables, values, strict=False)
        ]

    def _filled(self, bound: Sequence[Any]) -> list[Any]:
        return list(map_leaves(lambda x: bound[x.number] if isinstance(x, _Slot) else x, self.nest))

    def _try_body(self) -> Any:
        """The finished regions, or None if this pass has learnt something new."""
        memory, builder = self.memory, self.builder
        frame = RegionScope([Block(), Block()])
        builder.argument(frame, Spec(DType.BOOL, ()))
        bound = self._bound([builder.argument(frame, _spec_of(v)) for v in self.variables])
        began = memory.now()
        with builder.inside(frame, frame.blocks[1]), memory.trial() as changes:
            for storage in self.changed:
                argument = builder.argument(frame, _plain(storage.value.spec))
                memory.assign(storage, Tracer(builder, argument))
            before = self._filled(bound)
            goes_on, after = self.step(list(before))
            builder.place = self.place
            if is_unknown([goes_on, after]):
                return UNKNOWN
            pairs = self._differences(before, after)
            following = {id(a): b for a, b in pairs if b is not UNSET}
            news = [(a, b) for a, b in pairs if b is not UNSET and not any(a is x for x in bound)]
            specs = [memory.contents(b).spec for _, b in news]
            if not news:
                ends = [following.get(id(x), x) for x in bound]
                values = [memory.contents(x) for x in ends]
                for storage in self.changed:
                    memory.check(storage)
                flag = lifted(builder, goes_on).to(DType.BOOL)
                stored = (storage.value for storage in self.changed)
                _end(memory, frame, [flag, *values, *stored], carries_captured=True)
        if news:
            self._add_variables(before, after, bound, specs)
            return None
        own = {x.storage for x in bound if isinstance(x, MutableTensor)}
        has_learnt = [
            self._learn_writes([storage for storage in changes if storage not in own], began),
            *map(self._learn_shape, self.variables, values),
            self._learn_aliases(ends),
        ]
        return None if any(has_learnt) else frame

    def _differences(self, before: Any, after: Any) -> list[tuple[Any, Any]]:
        pairs: list[tuple[Any, Any]] = []
        _zipped(self.memory, before, after, lambda a, b: pairs.append((a, b)))
        return pairs

    def _add_variables(self, before: Any, after: Any, bound: list[Any], specs: list[Spec]) -> None:
        found = iter(specs)

        def slot(a: Any, b: Any) -> Any:
            if b is UNSET or any(a is x for x in bound):
                return a
            spec = next(found)
            if a is UNSET:
                initial = _placeholder(self.memory, spec)
            else:
                initial = (
                    self.initials[a] if isinstance(a, MutableTensor) else lifted(self.builder, a)
                )
            origins = a.storage.origins if isinstance(a, MutableTensor) else frozenset()
            token = self.memory.now()
            self.variables.append(
                _Variable(
                    initial, isinstance(b, MutableTensor), [*initial.dims], origins | {token}, token
                )
            )
            return _Slot(len(self.variables) - 1)

        slots = {id(x): _Slot(number) for number, x in enumerate(bound)}
        self.nest = map_leaves(
            lambda x: slots.get(id(x), x), _zipped(self.memory, before, after, slot)
        )
        # What this pass wrote to such a variable, it wrote to the tensor that the loop starts with.
        self.memory.forget_writes(self.start)
        self.changed.clear()
        self.written.clear()

    def _learn_writes(self, storages: Sequence[Storage], began: int) -> bool:
        """Record the body's writes; say if any is new, as reads before it must be checked again."""
        known = len(self.changed) + len(self.written)
        self.changed.update(dict.fromkeys(storages))
        self.written |= {
            origin for origin in self.memory.written_since(began) if origin < self.start
        }
        return len(self.changed) + len(self.written) > known

    def _learn_shape(self, variable: _Variable, value: Tracer) -> bool:
        _check_type(variable.initial.spec, value.spec)
        if value.rank != len(variable.shape):
            raise GeError(f"a variable of the loop is {variable.initial.spec}, then {value.spec}")
        shape = [a if a == b else None for a, b in zip(variable.shape, value.dims, strict=True)]
        has_changed, variable.shape = shape != variable.shape, shape
        return has_changed

    def _learn_aliases(self, ends: Sequence[Any]) -> bool:
        known = [variable.origins for variable in self.variables]
        tensors = [
            (v, x.storage.origins) for v, x in zip(self.variables, ends, strict=True) if v.is_tensor
        ]
        for variable, origins in tensors:
            outer = {origin for origin in origins if origin < self.start}
            variable.origins |= outer | {
                other.token for other, theirs in tensors if origins & theirs
            }
        return known != [variable.origins for variable in self.variables]


def _plain(spec: Spec) -> Spec:
    return spec.with_shape(spec.shape)


def _spec_of(variable: _Variable) -> Spec:
    sizes = (unknown_size() if size is None else size for size in variable.shape)
    return variable.initial.spec.with_shape(sizes)


def loop(memory: Heap, goes_on: Operand, state: list[Any], step: LoopBody) -> Any:
    """Import a loop that starts if `goes_on` and repeats `step`; return its final variables."""
    if folded(goes_on) is False:
        return state
    try:
        return _LoopImporter(memory, state, step).build(goes_on)
    except ModelRaises as raised:  # in every iteration, so there must be none
        if not isinstance(goes_on := folded(goes_on), Tracer):
            raise
        check(memory.builder, ~goes_on.to(DType.BOOL), raised.message)
        return state
