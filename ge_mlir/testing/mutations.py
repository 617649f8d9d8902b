"""Small edits of a sketch, each of which varies one thing that a pass may have overlooked."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import fields
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import DType
from ge_mlir.testing.building import Drawer
from ge_mlir.testing.graphs.generate import OPS
from ge_mlir.testing.graphs.maker import MAX_ELEMENTS, fits
from ge_mlir.testing.graphs.recipes import recipe_of
from ge_mlir.testing.sketch import Leaf, Node, Result, Sketch, Source, array_of
from ge_mlir.testing.structure import other_integers

Mutation: TypeAlias = Callable[[Drawer, Sketch], None]

_WEIGHTS: dict[Mutation, tuple[float, float]] = {}
"""How often each is drawn: where the ops are a pattern's, and where they are open."""

_SPECIAL = (0, 0, 1, 1, -1, 2, 0.5, -0.5, 3, 6, -2.5, 0.1, 1e-3, 20)
_AROUND = (ge.Relu, ge.Neg, ge.Abs, ge.Tanh, ge.Identity, ge.Add, ge.Mul, ge.Transpose, ge.Reshape)
_MOST_NODES = 40


def _mutation(in_patterns: float, elsewhere: float) -> Callable[[Mutation], Mutation]:
    def register(function: Mutation) -> Mutation:
        _WEIGHTS[function] = in_patterns, elsewhere
        return function

    return register


def mutate(g: Drawer, sketch: Sketch, *, has_pattern: bool) -> None:
    """Make one edit. Raises `Unfit` if the one that is drawn has nothing to work on."""
    weights = np.array([each[not has_pattern] for each in _WEIGHTS.values()])
    list(_WEIGHTS)[g.rng.choice(len(weights), p=weights / weights.sum())](g, sketch)


def _structural(sketch: Sketch) -> dict[Leaf, Node]:
    return {
        leaf: node
        for node in sketch.nodes
        for port, sources, index in node.operands()
        if port.structural and isinstance(leaf := sources[index], Leaf)
    }


def data_leaves(sketch: Sketch) -> list[tuple[Leaf, Array]]:
    structural = _structural(sketch)
    held = ((x, x.array) for x in sketch.leaves if x not in structural and x.array is not None)
    return [(x, array) for x, array in held if not DType.from_numpy(array.dtype).is_storage]


def _pin(leaf: Leaf, array: Array) -> None:
    leaf.array, leaf.is_pinned = np.asarray(array), True


def _open_nodes(sketch: Sketch) -> list[Node]:
    return [node for node in sketch.nodes if node.ports is not None and not node.is_fixed]


# Attributes and constants


@_mutation(14, 10)
def _change_attribute(g: Drawer, sketch: Sketch) -> None:
    node, name = g.pick(
        (node, name)
        for node in _open_nodes(sketch)
        for name, field in node.cls.prototype.attrs.items()
        if g.taste.varies(node.cls, name) and len(field.choices) != 1
    )
    field = node.cls.prototype.attrs[name]
    old = node.attributes.get(name, field.default)
    twins = [n.attributes[name] for n in sketch.nodes if n is not node and name in n.attributes]
    new = g.pick(twins) if twins and g.chance(0.25) else _other_value(g, sketch, node, field, old)
    fits(repr(new) != repr(old))
    node.attributes[name] = new
    node.pinned.add(name)


def _other_value(g: Drawer, sketch: Sketch, node: Node, field: fields.Attr[Any], old: Any) -> Any:
    if field.choices:
        return g.pick(choice for choice in field.choices if choice != old)
    if field.kind is fields.BOOL:
        return not old
    if field.kind in (fields.DTYPE, fields.TYPE):
        return g.pick([DType.F32, DType.I8, DType.U8, DType.BOOL, *g.taste.dtypes]).ge_code
    if field.kind is fields.FLOAT:
        if field.name.startswith("eps"):
            return g.pick(
                [1e-12, 1e-6, 1e-5, 1e-3, 0.1, *(n for n in g.taste.hints.numbers if 0 < n < 1)]
            )
        return float(_number(g))
    if field.kind is fields.STRING:
        return g.pick(g.taste.hints.words)
    fits(field.kind in (fields.INT, fields.INTS))
    array = other_integers(g, sketch, node, np.array(0 if old is None else old, np.int64))
    return (
        int(array.flat[0])
        if field.kind is fields.INT and array.size
        else tuple(array.ravel().tolist())
    )


def _number(g: Drawer) -> float:
    named = g.taste.hints.numbers
    number = g.pick(named) if named and g.chance(0.5) else g.pick(_SPECIAL)
    return g.pick([1 / number, number / 2, number * 2]) if number and g.chance(0.25) else number


@_mutation(12, 10)
def _change_structure(g: Drawer, sketch: Sketch) -> None:
    """Another permutation, axis or shape."""
    leaf, node = g.pick(_structural(sketch).items())
    assert leaf.array is not None
    if leaf.array.dtype.kind == "i" and g.chance(0.8):
        dtype = g.pick([np.int32, np.int64]) if g.chance(0.1) else leaf.array.dtype
        _pin(leaf, other_integers(g, sketch, node, leaf.array).astype(dtype))
    else:
        leaf.array = None


@_mutation(18, 10)
def _change_elements(g: Drawer, sketch: Sketch) -> None:
    leaves = data_leaves(sketch)
    constants = [pair for pair in leaves if pair[0].is_constant]
    leaf, old = g.pick(constants if constants and g.chance(0.9) else leaves)
    fits(old.size)
    new = np.array(old, np.float64)
    match g.pick(["fill", "fill", "fill", "one", "one", "scale", "draw", "sign", "list", "copy"]):
        case "fill":
            new[...] = _number(g)
        case "one":
            place = g.number(min(1, old.size - 1), old.size - 1)
            new.flat[place] = _number(g) if g.chance(0.6) else new.flat[place] + 1
        case "scale":
            new = np.asarray(new * g.pick([0.5, 2, 10, 100, 0.1]))
        case "draw":
            new = g.values(old.shape, DType.from_numpy(old.dtype)).astype(np.float64)
        case "sign":
            new = np.asarray(g.pick([-new, abs(new), -abs(new)]))
        case "list":
            new = np.array(g.pick(g.taste.hints.lists), np.float64)
            new = np.resize(new, old.shape) if new.size == old.size or g.chance(0.5) else new
        case _:
            new = np.resize(g.pick(leaves)[1], old.shape).astype(np.float64)
    converted = new.astype(old.dtype)
    fits(np.allclose(converted.astype(np.float64), new, rtol=0.02, atol=0))
    _pin(leaf, converted)


@_mutation(3, 2)
def _make_constants_extreme(g: Drawer, sketch: Sketch) -> None:
    """All become large, or all small, and often float16, in which their product is out of range."""
    constants = [(x, array) for x, array in data_leaves(sketch) if x.is_constant]
    fits(len(constants) > 1 and all(array.dtype.kind == "f" for _, array in constants))
    number = g.pick([300, 300, 1e-4])
    for leaf, array in data_leaves(sketch):
        if array.dtype.kind == "f":
            new = np.full_like(array, number) if leaf.is_constant else array / (16 * number)
            _pin(leaf, np.asarray(new, array.dtype))
    if g.chance(0.7):
        retype(sketch, DType.F32, DType.F16)


@_mutation(5, 5)
def _change_constness(g: Drawer, sketch: Sketch) -> None:
    leaves = [leaf for leaf, _ in data_leaves(sketch)] if g.chance(0.85) else sketch.leaves
    leaf = g.pick(leaves)
    leaf.is_constant = not leaf.is_constant


@_mutation(8, 6)
def _draw_node_again(g: Drawer, sketch: Sketch) -> None:
    g.pick(_open_nodes(sketch)).loyalty = g.pick([0, 0.5, 0.8])


# Shapes and types


def _reshaped(g: Drawer, leaf: Leaf, array: Array, shape: Sequence[int]) -> Array:
    """A constant repeats its elements, so that one which a guard has accepted may still be."""
    fits(np.prod(shape, dtype=float) <= max(MAX_ELEMENTS, array.size) and array.size)
    dtype, is_splat = DType.from_numpy(array.dtype), (array == array.flat[0]).all()
    if dtype.is_float and not (leaf.is_constant and is_splat):
        drawn = g.values(shape, dtype)
        return np.asarray(abs(drawn)) if array.size > 1 and (array >= 0).all() else drawn
    return np.resize(array, shape)


@_mutation(14, 10)
def _change_shape(g: Drawer, sketch: Sketch) -> None:
    """One leaf gains or loses an axis, broadcasts, or takes the shape of another value."""
    leaf, array = g.pick(data_leaves(sketch))
    shape = list(array.shape)
    others = [x for node in sketch.nodes for x in (*node.arrays, *map(array_of, node.sources))]
    other = list(g.pick(x.shape for x in others if x is not None))
    match g.pick(
        ["axis", "axis", "more", "more", "fewer", "other", "narrower", "vector", "turned"]
    ):
        case "axis":
            axis = g.axis(len(shape))
            shape[axis] = g.pick([1, 1, g.size(), shape[axis] + 1, *other[-2:]])
        case "more":
            shape.insert(g.pick([0, 0, g.number(0, len(shape))]), g.pick([1, g.size()]))
        case "fewer":
            axis = g.pick([0, g.number(0, len(shape) - 1)])
            del shape[axis : None if g.chance(0.2) else axis + 1]
        case "other":
            shape = [*[g.pick([1, 2])] * g.chance(0.3), *other]
        case "narrower":
            shape = g.narrower(other)
        case "vector":
            axis = g.number(0, len(other) - 1)
            ones = g.pick([0, len(other) - 1 - axis, len(other) - 1 - axis])
            shape = [*[1] * g.pick([0, 0, axis]), other[axis], *[1] * ones]
        case _:
            shape = [*shape[:-2], *shape[:-3:-1]]
    fits(tuple(shape) != array.shape and len(shape) <= 6)
    _pin(leaf, _reshaped(g, leaf, array, shape))


def resize(
    g: Drawer, sketch: Sketch, sizes: dict[int, int], share: float = 1, crops: int = 0
) -> None:
    """Give the leaves other sizes, each axis with the chance `share`. Shapes in constants follow.

    With `crops` of 1 or -1, a leaf keeps its first or its last elements.
    """
    for leaf, array in data_leaves(sketch):
        shape = [sizes[n] if n in sizes and g.chance(share) else n for n in array.shape]
        if tuple(shape) != array.shape:
            kept = tuple(slice(n) if crops > 0 else slice(-n, None) for n in shape)
            leaf.array = array[kept] if crops else _reshaped(g, leaf, array, shape)
    for node in sketch.nodes:
        for name in node.attributes.keys() & {"groups", "num_groups"}:
            node.attributes[name] = sizes.get(node.attributes[name], node.attributes[name])
    for leaf, node in _structural(sketch).items():
        holds_sizes = issubclass(node.cls, ge.Reshape | ge.Expand | ge.Fill | ge.LayerNormV4)
        if holds_sizes and leaf.array is not None:
            numbers = [
                sizes.get(n, n) if g.chance(share) else n for n in leaf.array.ravel().tolist()
            ]
            leaf.array = np.reshape(numbers, leaf.array.shape).astype(leaf.array.dtype)


@_mutation(12, 8)
def _change_size(g: Drawer, sketch: Sketch) -> None:
    """Sizes become 1, equal to others, or unequal."""
    present = [n for _, array in data_leaves(sketch) for n in array.shape]
    named = g.taste.hints.integers(2, 1024)
    old, new = g.pick(present), g.pick([1, g.number(2, 9), g.number(2, 9), g.pick(present)])
    new = old * g.number(2, 3) if g.chance(0.2) else new
    new = g.pick(named) * g.pick([1, 1, 2]) + g.chance(0.15) if named and g.chance(0.35) else new
    fits(new != old)
    resize(g, sketch, {old: new}, g.pick([1, 1, 0.5]))


def equalize(g: Drawer, sketch: Sketch) -> None:
    """Make all sizes one, since then most ops fit together whatever their attributes."""
    sizes = {n for _, array in data_leaves(sketch) for n in array.shape} - {1}
    resize(g, sketch, dict.fromkeys(sizes, g.pick([2, 2, 3])))


@_mutation(6, 4)
def _add_batch(g: Drawer, sketch: Sketch) -> None:
    """The largest inputs gain a first axis, and the axes that ops name move along."""
    inputs = [(leaf, array) for leaf, array in data_leaves(sketch) if not leaf.is_constant]
    rank, size = max((array.ndim for _, array in inputs), default=9), g.pick([1, 2, 2, 3])
    fits(rank < 5)
    for leaf, array in data_leaves(sketch):
        if array.ndim == rank and (rank > 1 or not leaf.is_constant) and g.chance(0.9):
            leaf.array = _reshaped(g, leaf, array, [size, *array.shape])

    def moved(name: str, old: Array) -> Array:
        if name in ("perm", "shape"):
            return np.append(0, old + 1) if name == "perm" else np.append(size, old)
        return old + (old >= 0) if re.search(r"(^|_)(ax[ie]s|dim|dimension)$", name) else old

    for node in _open_nodes(sketch):
        for port, sources, index in node.operands():
            if port.structural and isinstance(x := sources[index], Leaf) and x.array is not None:
                x.array = np.asarray(moved(port.name, x.array), x.array.dtype)
        for name, field in node.cls.prototype.attrs.items():
            if name in node.attributes and field.kind in (fields.INT, fields.INTS):
                node.attributes[name] = moved(name, np.array(node.attributes[name], int)).tolist()


def retype(sketch: Sketch, old: DType, new: DType) -> None:
    for leaf, array in data_leaves(sketch):
        if DType.from_numpy(array.dtype) is old:
            wide = array.astype(np.float64)
            if old.is_float and not new.is_float and (wide != wide.round()).any():
                wide = np.ceil(abs(wide) * 3) * np.sign(wide)
            leaf.array = np.asarray(abs(wide) if new.is_unsigned else wide).astype(new.numpy)


@_mutation(6, 5)
def _change_type(g: Drawer, sketch: Sketch) -> None:
    old = DType.from_numpy(g.pick(data_leaves(sketch))[1].dtype)
    retype(sketch, old, g.pick(each for each in (DType.F32, *g.taste.dtypes) if each is not old))


@_mutation(10, 5)
def _follow_hint(g: Drawer, sketch: Sketch) -> None:
    """A size or a type that the pass names, and that chance alone would seldom give."""
    _, array = g.pick(data_leaves(sketch))
    hint: Any = g.pick([*g.taste.hints.integers(4, 1024), *g.taste.hints.dtypes()])
    if isinstance(hint, DType):
        fits(hint is not (old := DType.from_numpy(array.dtype)))
        retype(sketch, old, hint)
    else:
        resize(g, sketch, {g.pick(size for size in array.shape if size != hint): hint})


@_mutation(7, 6)
def _hide_sizes(g: Drawer, sketch: Sketch) -> None:
    inputs = [(x, array) for x, array in data_leaves(sketch) if not x.is_constant and array.ndim]
    leaf, array = g.pick(inputs)
    axis, way = g.pick([0, g.number(0, array.ndim - 1)]), g.pick(["one", "equal", "equal", "all"])
    for each, held in inputs if way != "one" else [(leaf, array)]:
        hidden = [*[False] * held.ndim, *each.dynamic][len(each.dynamic) :]
        each.dynamic = tuple(
            is_hidden or way == "all" or (n == array.shape[axis] and (way == "equal" or i == axis))
            for i, (n, is_hidden) in enumerate(zip(held.shape, hidden, strict=True))
        )


# Edges and ops


def _earlier(sketch: Sketch, node: Node) -> list[Source]:
    before = sketch.nodes[: sketch.nodes.index(node)]
    results = [Result(each, n) for each in before for n in range(len(each.arrays))]
    return [*(leaf for leaf, _ in data_leaves(sketch)), *results]


@_mutation(4, 5)
def share_value(g: Drawer, sketch: Sketch) -> None:
    """One value in two places."""
    node = g.pick(_open_nodes(sketch))
    _, sources, index = g.pick(each for each in node.operands() if not each[0].structural)
    old = array_of(sources[index])
    others = [x for x in _earlier(sketch, node) if x != sources[index]]
    alike = [x for x in others if old is not None and getattr(array_of(x), "shape", 0) == old.shape]
    new = g.pick(alike if alike and g.chance(0.8) else others)
    if isinstance(sources[index], Leaf) and isinstance(new, Leaf):
        sketch.replace(sources[index], new)
    else:
        sources[index] = new


def _any_op(g: Drawer) -> Any:
    return g.pick(g.taste.ops if g.taste.ops and g.chance(0.6) else _AROUND)


@_mutation(3, 8)
def _add_reader(g: Drawer, sketch: Sketch) -> None:
    """A value also becomes an output, or is read by another op, before its readers or after."""
    node = g.pick(sketch.nodes)
    source: Source = Result(node, 0)
    if node.results and len(node.cls.prototype.outputs) > 1 and g.chance(0.6):
        source = Result(node, g.number(0, len(node.cls.prototype.outputs) - 1))
        node.results = max(node.results, source.number + 1)
    elif g.chance(0.25):
        source = g.pick(sketch.leaves)
    elif len(node.arrays) > 1:
        source = Result(node, g.number(0, len(node.arrays) - 1))
    if g.chance(0.6):
        place = g.pick([sketch.nodes.index(node) + 1, len(sketch.nodes)])
        sketch.nodes.insert(place, reader := Node(_any_op(g), None, feeds=[source]))
        source = Result(reader)
    fits(source not in sketch.outputs and len(sketch.nodes) < _MOST_NODES)
    sketch.outputs.insert(g.number(0, len(sketch.outputs)), source)


@_mutation(4, 8)
def _insert_op(g: Drawer, sketch: Sketch) -> None:
    """An op on the way from a leaf, or from a result."""
    fits(len(sketch.nodes) < _MOST_NODES)
    node = g.pick(sketch.nodes)
    leaves = [leaf for leaf, _ in data_leaves(sketch)]
    source = g.pick([*leaves, *sketch.outputs, Result(node)])
    place = 0 if isinstance(source, Leaf) else sketch.nodes.index(source.node) + 1
    sketch.nodes.insert(place, new := Node(_any_op(g), None, feeds=[source]))
    sketch.replace(source, Result(new), after=new)


@_mutation(1, 3)
def _feed_from_second_output(g: Drawer, sketch: Sketch) -> None:
    _from_second_output(sketch, g.pick(x for x, _ in data_leaves(sketch) if not x.is_constant))


def _from_second_output(sketch: Sketch, leaf: Leaf) -> Node:
    array = np.asarray(leaf.array)
    fits(array.ndim and len(sketch.nodes) < _MOST_NODES)
    both = Leaf(np.concatenate([np.flip(np.roll(array, 1)) * 2, array]).astype(array.dtype), False)
    sketch.nodes.insert(0, halves := Node(ge.SplitD, [[both]], {"split_dim": 0, "num_split": 2}))
    sketch.replace(leaf, Result(halves, 1), after=halves)
    return halves


@_mutation(1, 4)
def _compute_shape(g: Drawer, sketch: Sketch) -> None:
    """A constant shape becomes that of a further input, whose sizes are all dynamic."""
    node = g.pick(n for n in _open_nodes(sketch) if issubclass(n.cls, ge.Reshape | ge.Expand))
    assert node.ports is not None
    sizes = np.shape(node.arrays[0])
    if node.cls is ge.Reshape and (not sizes or g.chance(0.4)):  # the same rank, and other sizes
        sizes = g.size() + 1, g.size()
        node.ports[0] = [Leaf(g.values(sizes[::-1], DType.F32), False)]
    model = Leaf(g.values(sizes, DType.F32), False, (True,) * len(sizes))
    sketch.nodes.insert(0, shape := Node(ge.Shape, [[model]], {"dtype": DType.I64.ge_code}))
    node.ports[1] = [Result(shape)]
    for leaf, array in data_leaves(sketch) if g.chance(0.7) else ():
        leaf.dynamic = (not leaf.is_constant,) * array.ndim


@_mutation(3, 4)
def _repeat(g: Drawer, sketch: Sketch) -> None:
    """The whole graph again, beside itself or on its own result, and a little different."""
    fits(2 * len(sketch.nodes) <= _MOST_NODES and all(n.ports is not None for n in sketch.nodes))
    inputs = [leaf for leaf, _ in data_leaves(sketch) if not leaf.is_constant]
    copies: dict[Any, Any] = {x: Leaf(x.array, x.is_constant, x.dynamic) for x in sketch.leaves}
    is_chained = g.chance(0.6)
    first = g.pick(inputs[:2])
    copies[first] = sketch.outputs[0] if is_chained else first
    originals = list(sketch.nodes)
    if not is_chained and g.chance(0.5):  # the two read the halves of one Split
        halves = _from_second_output(sketch, first)
        copies |= {halves: halves}

    def copied(x: Source) -> Source:
        if isinstance(x, Leaf):
            return copies[x]
        return Result(copies[x.node], x.number if x.node in originals else 0)

    for node in originals:
        ports = [[*map(copied, sources)] for sources in node.ports or ()]
        copies[node] = Node(
            node.cls, ports, dict(node.attributes), node.results, template=node.template
        )
        copies[node].loyalty = g.pick([1, 1, 0.7])
        sketch.nodes.append(copies[node])
    sketch.outputs = [*sketch.outputs[is_chained and g.chance(0.7) :], *map(copied, sketch.outputs)]


@_mutation(0.3, 7)
def _swap_op(g: Drawer, sketch: Sketch) -> None:
    """An op becomes a relative, one that the pass names, or itself with other operands."""
    node = g.pick(_open_nodes(sketch))
    kin = [cls for cls in OPS if recipe_of(cls) is recipe_of(node.cls)] or [node.cls]
    kin = [cls for cls in kin if not (g.taste.is_for_ge and cls.extension)] or [node.cls]
    cls = g.pick([node.cls, node.cls, g.pick(kin), _any_op(g)])
    feeds = [s[i] for port, s, i in node.operands() if not port.structural]
    node.feeds = [x for index, x in enumerate(feeds) if not index or isinstance(x, Result)]
    if cls is not node.cls:
        node.attributes, node.template, node.results = {}, None, None
    node.cls, node.ports, node.loyalty = cls, None, g.pick([1, 1, 0.5])


@_mutation(0.5, 4)
def _swap_operands(g: Drawer, sketch: Sketch) -> None:
    places = [each[1:] for each in g.pick(_open_nodes(sketch)).operands() if not each[0].structural]
    fits(len(places) > 1)
    (a, i), (b, j) = (places[n] for n in g.rng.permutation(len(places))[:2])
    a[i], b[j] = b[j], a[i]


@_mutation(0, 1.5)
def _leave_unread(g: Drawer, sketch: Sketch) -> None:
    fits(g.taste.has_unread_ops)
    sketch.nodes.append(
        Node(_any_op(g), None, feeds=[Result(g.pick(sketch.nodes))], is_unread=True)
    )


@_mutation(0.5, 3)
def _remove_op(g: Drawer, sketch: Sketch) -> None:
    fits(len(sketch.nodes) > 1)
    node = g.pick(_open_nodes(sketch))
    sketch.replace(
        Result(node), g.pick(s[i] for port, s, i in node.operands() if not port.structural)
    )
