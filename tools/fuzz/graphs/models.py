"""Random ONNX models, for what a graph of `ge` ops cannot hold. onnxruntime says what is right.

They have ops that we do not know, shapes that are declared wrongly or only share a name, counters
of loops, branches that cannot run, and 16-bit formulas of several ops.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from ge_mlir.testing.graphs.maker import Maker

from helpers import oracle

_HEADER = '<ir_version: 10, opset_import: ["" : 19, "com.microsoft" : 1]>'
_CONSTANTS = """int64 zero = {0}, int64 one = {1}, int64 three = {3}, bool go = {1},
    int64[1] last = {-1}, int64[2] front = {0, 1}, float[11] eleven = {1,2,3,4,5,6,7,8,9,10,11}"""

HAZARDS = []
"""Each takes a `Maker` and gives nodes from `$x`, a matrix of floats, to `$y`, which is another,
and to `$z`, a vector of floats; and then what to declare. Every other name starts with `$` too."""


def hazard(function):
    HAZARDS.append(function)
    return function


@dataclass(eq=False)
class Model:
    text: str
    feed: dict

    @cached_property
    def proto(self):
        return onnx.parser.parse_model(self.text)

    @cached_property
    def expected(self):
        return oracle.run(self.proto, self.feed)

    @property
    def has_foreign_ops(self):
        return any(node.domain for node in self.proto.graph.node)

    @property
    def breaks_its_names(self):
        """Whether two dimensions of one name are given different sizes."""
        pairs = {
            (dim.dim_param, size)
            for value in self.proto.graph.input
            for dim, size in zip(
                value.type.tensor_type.shape.dim, self.feed[value.name].shape, strict=True
            )
            if dim.dim_param
        }
        return len(dict(pairs)) < len(pairs)

    def save(self, stem):
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".onnxtxt").write_text(self.text)
        np.savez(stem.with_suffix(".npz"), **self.feed)

    @staticmethod
    def load(path):
        with np.load(path.with_suffix(".npz")) as stored:
            return Model(path.read_text(), dict(stored))


def generate_model(seed):
    """The first model of this seed that onnxruntime runs. Some trip its own shape inference."""
    g = Maker(np.random.default_rng([seed, 1]))
    while True:
        model = _draw(g)
        with suppress(InvalidArgument, Fail):
            if model.expected:
                return model


def _draw(g):
    """A chain of one or two hazards, each of which also has an output of its own."""
    shape = g.number(1, 4), g.pick([2, 3, 5, 10])
    other = [size + g.chance(0.2) for size in shape]
    feed = {
        "v0": g.rng.standard_normal(shape, np.float32),
        "other": g.rng.standard_normal(other, np.float32),
        "no": np.array(False),
    }
    dims = g.pick(["n, m", "n, m", "?, ?", None])
    first, second = (dims or ", ".join(map(str, sizes)) for sizes in (shape, other))
    count, nodes, declared = g.number(1, 2), [], [_CONSTANTS]
    for step in range(count):
        body, *entries = (
            part.replace("$x", f"v{step}").replace("$y", f"v{step + 1}").replace("$", f"s{step}_")
            for part in g.pick(HAZARDS)(g)
        )
        nodes.append(body)
        declared += entries
    outputs = [f"float[?, ?] v{count}", *(f"float[?] s{step}_z" for step in range(count))]
    inputs = f"float[{first}] v0, float[{second}] other, bool no"
    lines = [_HEADER, f"g ({inputs}) => ({', '.join(outputs)})", f"<{', '.join(declared)}> {{"]
    return Model("\n".join([*lines, *nodes, "}\n"]), feed)


def _measured(name):
    return f"$shape = Shape({name}) $z = Cast<to = 1>($shape)"


@hazard
def _unknown_op(g):
    type = g.pick(["Gelu", "FastGelu", "QuickGelu"])
    stale = g.pick(["float", "float[7]", "float[1, 1]", "float[n, n]", "float[2, 3, 4]", "float[]"])
    return f"$e = com.microsoft.{type}($x) $y = Neg($e) {_measured('$e')}", f"{stale} $e"


@hazard
def _stale_sizes(g):
    stale = g.pick(["float[1, 1]", "float[m, n]", "float[9, ?]"])
    return f"$t = Transpose($x) $y = Tanh($t) {_measured('$t')}", f"{stale} $t"


@hazard
def _two_inputs(g):
    join = g.pick(["Sub", "Concat<axis = 0>", "Max"])
    sizes = f"$a = Shape($x) $b = Shape(other) $c = {join}($a, $b)"
    return (f"{sizes} $z = Cast<to = 1>($c) $y = Relu($x)",)


@hazard
def _loop_counter(g):
    copy = g.pick(["Identity($i)", "Add($i, zero)", "Mul($i, one)", "Cast<to = 7>($i)", "Neg($i)"])
    body = "(int64 $i, bool $c, float[?, ?] $v) => (bool $d, float[?, ?] $w, int64 $o)"
    return (
        f"""$y, $all = Loop(three, go, $x)<body = $body {body}
            {{ $d = Identity($c) $w = Sin($v) $o = {copy} }}>
        $z = Cast<to = 1>($all)""",
    )


@hazard
def _untaken_branch(g):
    failing = g.pick(["Add($r, eleven)", "Reshape($r, $sizes)", "MatMul($r, $column)"])
    return (
        f"""$y = If(no)<
            then_branch = $then () => (float[?, ?] $a) {{
                $s = Shape($x) $j = Abs($s) $r = Reshape($x, $j)
                $column = Unsqueeze(eleven, last) $sizes = Shape($column) $a = {failing} }},
            else_branch = $else () => (float[?, ?] $b) {{ $b = Abs($x) }}>
        {_measured("$y")}""",
    )


@hazard
def _resize(g):
    scales = ", ".join(str(g.pick([1, 1.05, 1.2, 1.3, 2])) for _ in range(2))
    scales = g.pick([scales, "1, 0.7", "1, 0.9"]) if g.chance(0.5) else scales
    mode = g.pick(["linear", "cubic"])
    return (
        f"""$twice = Concat<axis = 1>($x, $x) $source = {g.pick(["Identity($x)", "Neg($twice)"])}
        $y = Resize<mode = "{mode}">($source, , $k) {_measured("$y")}""",
        f"float[2] $k = {{{scales}}}",
    )


@hazard
def _spelt_in_halves(g):
    size = g.pick(["$q = Mul($h, $h) $m = ReduceMean($q, last)", "$m = ReduceSumSquare($h, last)"])
    return (
        f"""$t = Cos($x) $large = Mul($t, $k) $whole = Round($large) $h = Cast<to = 10>($whole)
        {size} $root = Sqrt($m) $unit = Div($h, $root) $wide = Cast<to = 1>($unit)
        $z = Reshape($wide, last) $y = Identity($x)""",
        f"float $k = {{{g.pick([100, 400, 2000])}}}",
    )
