"""Turning a sketch into a graph. Whatever is open, or does not fit, is drawn by its op's recipe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.convolution import filter_layout_of
from ge_mlir.dialects.ge.fields import REQUIRED, Arity
from ge_mlir.dialects.ge.foreign import proxy_for
from ge_mlir.dialects.ge.types import is_modelled, type_of_spec
from ge_mlir.driver.numerics.changes import ancestors
from ge_mlir.graph_view.ports import proto_of
from ge_mlir.graph_view.unmodelled import check_node
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import unknown_size
from ge_mlir.testing.graphs.case import Case, Step, module_of, results_of
from ge_mlir.testing.graphs.maker import MAX_ELEMENTS, Maker, Tensor, Unfit, fits
from ge_mlir.testing.graphs.recipes import apply
from ge_mlir.testing.hints import Hints
from ge_mlir.testing.reshaping import followed, merged
from ge_mlir.testing.sketch import Leaf, Node, Result, Sketch, Source, array_of

_ATTEMPTS = 12
_SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6, 8)
_USUAL_TYPES = (DType.F16, DType.F16, DType.I32, DType.I32, DType.I64)
_COUNTS = ("N",)
"""Attributes that only repeat the number of operands."""


@dataclass
class Taste:
    """What the graphs for one pass are drawn from."""

    hints: Hints = field(default_factory=Hints)
    is_for_ge: bool = False
    """Whether they may hold only what GE has."""
    has_unread_ops: bool = False
    """Whether ops may be dead. A pattern driver erases those, which would pass for a rewrite."""

    @cached_property
    def ops(self) -> list[Any]:
        """Those that the pass names, and that a sketch can hold."""
        plain = (cls for cls in self.hints.ops() if not cls.prototype.bodies)
        return [cls for cls in plain if not (self.is_for_ge and cls.extension)]

    def varies(self, cls: Any, name: str) -> bool:
        is_ours = self.is_for_ge and cls.prototype.attrs[name].extension
        return name not in _COUNTS and (
            not is_ours or (name in ("auto_pad",) and name in self.hints.words)
        )

    @property
    def dtypes(self) -> list[DType]:
        """The types besides float32. GE's Python API makes no tensor of bfloat16 or float64."""
        others = () if self.is_for_ge else (DType.BF16, DType.F64)
        return [*_USUAL_TYPES, *others, *self.hints.dtypes()]


class Drawer(Maker):
    """Draws plain, small tensors of a few sizes, which therefore often fit together."""

    def __init__(self, rng: np.random.Generator, taste: Taste) -> None:
        super().__init__(rng)
        self.taste = taste
        self.has_specials = self.has_empties = self.is_dynamic = False
        self.dtype = DType.F32 if self.chance(0.7) else self.pick(taste.dtypes)
        named = taste.hints.integers(2, 16)
        count = self.pick([1, 2, 2, 3, 3, 6])
        self.sizes = [
            self.pick(named if named and self.chance(0.15) else _SIZES) for _ in range(count)
        ]
        ranks = [len(each) for each in taste.hints.integer_lists() if len(each) <= 6]
        self.rank = self.pick(
            ranks if ranks and self.chance(0.4) else [0, 1, 2, 2, 2, 3, 3, 4, 4, 5]
        )

    def size(self) -> int:
        return self.pick(self.sizes)

    def shape(self, rank: int) -> list[int]:
        shape = [self.size() for _ in range(rank)]
        while np.prod(shape) > 1500:
            shape[self.number(0, rank - 1)] = 2
        return shape

    def awkward(self, array: Array) -> Array:
        return array

    def any_dtype(self, family: DTypes = DTypes.ANY) -> DType:
        preferred = (self.dtype, DType.F32, *self.taste.dtypes, *DType)
        return next(dtype for dtype in preferred if dtype in family.members)


class _Proposal(Exception):
    def __init__(self, ports: list[list[Tensor]], attributes: dict[str, Any]) -> None:
        self.ports, self.attributes = ports, attributes


class _Proposer(Drawer):
    """Follows an op's recipe up to the point where it would build the op."""

    def __init__(self, builder: Builder, cls: Any, given: Sequence[Array], kept: Mapping[str, Any]):
        vars(self).update(vars(builder), pool=[], inputs=[])
        self._cls, self._given, self._kept = cls, given, kept

    def propose(self) -> _Proposal:
        try:
            apply(self, self._cls)
        except _Proposal as proposal:
            return proposal
        raise Unfit

    def some(self, family: DTypes = DTypes.ANY, least: int = 0, most: int = 5) -> Tensor:
        suited = [x for x in self._given if DType.from_numpy(x.dtype) in family.members]
        if suited and self.chance(0.85):
            array = suited[0] if self.chance(0.7) else self.pick(suited)
            if least <= array.ndim <= max(most, 6 * (most == 5)):
                return self.input(array)
        rank = self.rank if least <= self.rank <= most else self.number(least, min(most, least + 2))
        dtype = DType.from_numpy(suited[0].dtype) if suited else self.any_dtype(family)
        return self.given(self.values(self.shape(rank), dtype), 0.04)

    def choice(self, cls: Any, name: str) -> Any:
        return self._kept[name] if name in self._kept else super().choice(cls, name)

    def filter_layout(self, cls: Any, layout: str) -> str:
        if "filter_format" in self._kept or self.taste.is_for_ge:
            return filter_layout_of(layout, self._kept.get("filter_format"))
        return super().filter_layout(cls, layout)

    # A proposed tensor is in no graph, so its `value` only says whether it is a constant.

    def input(self, array: Array) -> Tensor:
        return Tensor(False, array)  # type: ignore[arg-type]

    def const(self, value: Any, dtype: DType | None = None) -> Tensor:
        return Tensor(True, np.asarray(value, dtype and dtype.numpy))  # type: ignore[arg-type]

    def results(self, cls: Any, *operands: Any, **attributes: Any) -> list[Tensor]:
        listed = [
            [] if x is None else x if isinstance(x, list) else [x]
            for x in map(self._operand, operands)
        ]
        if cls is self._cls:
            listed += [[] for _ in cls.prototype.inputs[len(listed) :]]
            attributes.pop("num_results", None)
            raise _Proposal(listed, attributes)
        scratch = Maker(self.rng)
        constants = [[scratch.const(x.array) for x in port] for port in listed]
        return [
            self.input(y.array)
            for y in scratch.results(cls, *_by_port(cls, constants), **attributes)
        ]


def _by_port(cls: Any, ports: Sequence[Sequence[Tensor]]) -> list[Any]:
    pairs = zip(cls.prototype.inputs, ports, strict=False)
    return [list(xs) if port.arity is Arity.MANY else next(iter(xs), None) for port, xs in pairs]


class Builder(Drawer):
    """Builds one sketch."""

    def __init__(self, rng: np.random.Generator, taste: Taste, sketch: Sketch) -> None:
        super().__init__(rng, taste)
        self._sketch = sketch
        self._built: dict[Source, Tensor] = {}
        self._steps: list[Step] = []
        arrays = [
            leaf.array
            for leaf in sketch.leaves
            if leaf.array is not None and leaf.is_constant is False
        ]
        arrays += [array for node in sketch.nodes for array in node.arrays]
        self.most_elements = max([MAX_ELEMENTS, *(array.size for array in arrays)])
        if known := [n for array in arrays for n in array.shape if n <= 64]:
            self.sizes = [*known[:12], *self.sizes[:3]]
            self.dtype, self.rank = DType.from_numpy(arrays[0].dtype), arrays[0].ndim

    def build(self, *, is_exact: bool = False) -> Case:
        """Raises `Unfit` if a node cannot be made to fit, or with `is_exact`, does not as it is."""
        for node in self._sketch.nodes:
            self._add(node, is_exact)
        fits(all(isinstance(x, Leaf) or x in self._built for x in self._sketch.outputs))
        results = [self._tensor(x).value for x in self._sketch.outputs]
        unread = [Result(node) for node in self._sketch.nodes if node.is_unread]
        live = ancestors([*results, *(self._tensor(y).value for y in unread)])
        for op in reversed(list(self.block.ops)):
            if live.isdisjoint(op.results):
                op.detach()
                op.erase(safe_erase=False)
        inputs = [
            x for argument, x in zip(self.block.args, self.inputs, strict=True) if argument in live
        ]
        for argument in [each for each in self.block.args if each not in live]:
            self.block.erase_arg(argument, safe_erase=False)
        for number, argument in enumerate(self.block.args):
            argument.name_hint = f"x{number}"
        case = Case(module_of(self.block, results, self._sketch.opset), inputs)
        case.steps = [step for step in self._steps if step.op.parent is not None]
        return case

    def _tensor(self, source: Source) -> Tensor:
        if source not in self._built:
            fits(isinstance(source, Leaf) and source.array is not None)
            assert isinstance(source, Leaf) and source.array is not None
            self._built[source] = self._leaf(source, source.array, False)
        return self._built[source]

    def _leaf(self, leaf: Leaf, array: Array, is_constant: bool) -> Tensor:
        if is_constant if leaf.is_constant is None else leaf.is_constant:
            self.block.add_op(op := ge.Const(array))
            return Tensor(op.y, array)
        hidden = [*[False] * array.ndim, *leaf.dynamic][len(leaf.dynamic) :]
        dims = [
            unknown_size() if hides else n for n, hides in zip(array.shape, hidden, strict=True)
        ]
        self.inputs.append(array)
        type = type_of_spec(Spec(DType.from_numpy(array.dtype), tuple(dims)))
        return Tensor(self.block.insert_arg(type, len(self.block.args)), array)

    def _add(self, node: Node, is_exact: bool) -> None:
        fits(all(x in self._built for x in (*node.sources, *node.feeds) if isinstance(x, Result)))
        is_whole = node.ports is not None and all(
            x in self._built or (isinstance(x, Leaf) and x.array is not None) for x in node.sources
        )
        for attempt in range(
            0 if is_whole and node.loyalty == 1 else 1, 1 if is_exact else _ATTEMPTS
        ):
            before = dict(self._built)
            with suppress(Unfit):
                if attempt:
                    ports, attributes = self._drawn(
                        node, node.loyalty * (1 - max(attempt - 4, 0) / 7)
                    )
                else:
                    ports = [[*map(self._tensor, sources)] for sources in node.ports or ()]
                    attributes = node.attributes
                results = self._op(node, ports, attributes)
                self._built.update((Result(node, n), y) for n, y in enumerate(results))
                operands = [x.array for port in ports for x in port]
                self._steps.append(Step(self.block.last_op, operands, [y.array for y in results]))
                return
            self._built = before
        raise Unfit

    def _op(
        self, node: Node, ports: list[list[Tensor]], attributes: Mapping[str, Any]
    ) -> list[Tensor]:
        try:
            if node.is_fixed:
                return self._copy(node, [x for port in ports for x in port])
            given = node.cls.prototype.stated | attributes
            for name in given.keys() & _COUNTS:
                given[name] = max(map(len, ports))
            if node.cls.prototype.outputs[-1].arity is Arity.OPTIONAL:
                given["num_results"] = node.results
            results = self.results(node.cls, *_by_port(node.cls, ports), **given)
        except Exception:  # an attribute that was changed blindly may be any nonsense
            raise Unfit from None
        fits(all(y.array.size for y in results) or any(not x.size for x in node.arrays))
        return results

    def _copy(self, node: Node, operands: Sequence[Tensor]) -> list[Tensor]:
        """An op with regions needs the types that it had. An unmodelled one keeps its first's."""
        template, values = node.template, [x.value for x in operands]
        op = template.clone(dict(zip(template.operands, values, strict=True)))
        op.operands = values
        if op.operand_types != template.operand_types and (proxy := proxy_for(op)):
            specs = [*map(ge.spec_of, values)]
            # Without a rule, a result that had the first operand's type is taken to keep it.
            is_known = isinstance(proxy, ge.ForeignMap) or proxy.by_shape_rule(specs)
            fits(is_known or {*template.result_types} == {*template.operand_types[:1]})
            for y, spec in zip(op.results, proxy.infer_results(specs), strict=True):
                set_type(y, type_of_spec(spec) if is_known else values[0].type)
            op.verify_()
        elif op.operand_types != template.operand_types or not all(
            map(is_modelled, op.result_types)
        ):
            fits(isinstance(op, ge.Opaque) and values)
            for y, array in zip(op.results, node.arrays, strict=False):
                fits(y.type == template.operand_types[0] or array is None)
            op = op.typed([values[0].type] * len(op.results), values, **op.properties)
            op.attributes = dict(template.attributes)
        if isinstance(op, ge.Opaque) and (proto := proto_of(op)):
            check_node(op, proto)
        arrays = results_of(op, [x.array for x in operands])
        self.block.add_op(op)
        return [*map(Tensor, op.results, arrays)]

    # Drawing what is open

    def _drawn(self, node: Node, loyalty: float) -> tuple[list[list[Tensor]], dict[str, Any]]:
        kept = self._kept_attributes(node, loyalty)
        known = [
            self._built[x].array if x in self._built else x.array  # type: ignore[union-attr]
            for x in (*(s[i] for port, s, i in node.operands() if not port.structural), *node.feeds)
            if x in self._built or (isinstance(x, Leaf) and (x.is_pinned or x.is_constant is False))
        ]
        arrays = [x for x in known if x is not None]
        if (
            node.cls is ge.Reshape
            and self.chance(0.75 * loyalty)
            and (ports := self._reshape(node))
        ):
            return ports, {}
        if node.is_fixed:
            fits(node.cls in (ge.Opaque, ge.Foreign))
            x = _Proposer(self, None, arrays, {}).some(DTypes.FLOAT, 1)
            proposal = _Proposal(
                [[Tensor(x.value, self.values(x.shape, x.dtype)) for _ in node.sources]], {}
            )
        else:
            proposal = _Proposer(self, node.cls, arrays, kept).propose()
        drawn = {k: v for k, v in proposal.attributes.items() if self.taste.varies(node.cls, k)}
        wanted = self._wiring(node, proposal) if node.ports is None else node.ports
        pairs = []
        for sources, offered in zip(wanted, proposal.ports, strict=True):
            fits(offered or all(x in self._built for x in sources))
            pairs.append(
                [(x, offered[i % len(offered)] if offered else None) for i, x in enumerate(sources)]
            )
        fit = _Fit(
            [(self._built[x], y) for port in pairs for x, y in port if y and x in self._built]
        )
        ports = [
            [self._fitted(x, y, port.structural, fit, loyalty) for x, y in listed]
            for port, listed in zip(node.cls.prototype.inputs, pairs, strict=True)
        ]
        attributes = {name: value for name, value in (drawn | kept).items() if value is not None}
        return ports, attributes | self._layout_of_producer(node, ports)

    def _reshape(self, node: Node) -> list[list[Tensor]] | None:
        """Operands for a Reshape that splits and merges the axes which it did before."""
        x, target = node.sources if node.ports else (None, None)
        if not isinstance(target, Leaf) or target.array is None or target in self._built:
            return None
        assert x is not None
        sizes, before = target.array.ravel().tolist(), array_of(x)
        if isinstance(x, Leaf) and x not in self._built and before is None:
            fits(min(sizes, default=0) > 0 and np.prod(sizes, dtype=float) <= MAX_ELEMENTS)
            array = self.values(
                merged(self, sizes) if self.chance(0.7) else sizes[::-1], self.dtype
            )
            self._built[x] = self._leaf(x, array, False)
        elif target.is_pinned or before is None or not node.arrays:
            return None
        else:
            sizes = followed(self, before.shape, node.arrays[0].shape, self._tensor(x).shape)
        array = np.array(sizes, target.array.dtype)
        self._built[target] = self._leaf(target, array, True)
        return [[self._built[x]], [self._built[target]]]

    def _kept_attributes(self, node: Node, loyalty: float) -> dict[str, Any]:
        is_new = node.template is None
        return {
            name: node.attributes.get(name, field.default)
            for name, field in node.cls.prototype.attrs.items()
            if name in node.attributes or not (field.default is REQUIRED or is_new)
            if name in node.pinned or not self.taste.varies(node.cls, name) or self.chance(loyalty)
        }

    def _layout_of_producer(self, node: Node, ports: Sequence[Sequence[Tensor]]) -> dict[str, str]:
        """In GE, an op that has no `data_format` of its own takes the layout of its input."""
        field = node.cls.prototype.attrs.get("data_format")
        if field is None or self.taste.varies(node.cls, "data_format"):
            return {}
        layout = getattr(ports[0][0].value.owner, "data_format", "")
        return {"data_format": layout} if layout in field.choices else {}

    def _wiring(self, node: Node, proposal: _Proposal) -> list[list[Source]]:
        """New leaves for all that is proposed, but for the places that the node's feeds take."""
        ports: list[list[Source]] = [[Leaf() for _ in offered] for offered in proposal.ports]
        pairs = zip(node.cls.prototype.inputs, ports, strict=True)
        free = [(xs, i) for port, xs in pairs if not port.structural for i in range(len(xs))]
        for feed in node.feeds[: len(free)]:
            sources, index = free.pop(0 if self.chance(0.7) else self.number(0, len(free) - 1))
            sources[index] = feed
        return ports

    def _fitted(
        self, source: Source, offered: Tensor | None, is_structural: bool, fit: _Fit, loyalty: float
    ) -> Tensor:
        if source not in self._built:
            assert isinstance(source, Leaf) and offered is not None
            array = offered.array if is_structural else fit.applied(offered.array)
            own = source.array
            if own is not None and (source.is_pinned or self.chance(loyalty)):
                array = own if source.is_pinned or is_structural else self._like(own, array, source)
            self._built[source] = self._leaf(source, array, bool(offered.value))
        return self._built[source]

    def _like(self, own: Array, offered: Array, leaf: Leaf) -> Array:
        """A leaf's own elements, in the type that is offered, and in its own shape or that one."""
        converted = own.astype(offered.dtype)
        if offered.dtype.kind in "biu" and not np.array_equal(converted, own):
            return offered
        if own.shape == offered.shape or self.chance(0.6 if leaf.is_constant else 0.3):
            return converted
        return np.resize(converted, offered.shape) if leaf.is_constant and own.size else offered


class _Fit:
    """The change of sizes and types that makes proposed operands into those that are given."""

    def __init__(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
        self._dtypes = {offered.array.dtype: given.array.dtype for given, offered in pairs}
        self._sizes = {
            old: new
            for given, offered in pairs[::-1]
            for new, old in zip(given.shape[::-1], offered.shape[::-1], strict=False)
            if old != 1
        }

    def applied(self, array: Array) -> Array:
        shape = [self._sizes.get(size, size) for size in array.shape]
        fits(np.prod(shape) <= max(MAX_ELEMENTS, array.size))
        return np.resize(array, shape).astype(self._dtypes.get(array.dtype, array.dtype))
