import codecs
import textwrap

import pytest

from ge_mlir.mining.miner import mine
from ge_mlir.mining.samples import read_op_names, read_sample
from ge_mlir.mining.trace import WEIGHT, MatchLevel
from ge_mlir.support.errors import GeError

W = "L_self_parameters_weight_"


@pytest.fixture
def read(tmp_path):
    def read(body, match=MatchLevel.OPS, shape=None):
        head = f"class GraphModule:\n    def forward(self, s0: torch.SymInt, x, {W}):\n"
        (tmp_path / "model.py").write_text(head + textwrap.indent(textwrap.dedent(body), " " * 8))
        (tmp_path / "weight_meta.py").write_text(f"class M:\n  name = {W!r}\n  shape = {shape}\n")
        return read_sample(tmp_path, match)

    return read


def test_ops_are_named_as_graphnet_names_them(read):
    trace = read(f"""
        w = {W}; {W} = None
        a = torch._C._nn.linear(
            x, w, None
        ); x = w = None
        b = a.view(s0, -1)
        r = torch.arange(4, device=device(type="cpu"), dtype=torch.int64)
        c = b[(slice(None, s0, None), -1, Ellipsis)]
        c += r; d = c; c = None
        d[0] = -inf; setitem = d
        e = d.T
        f = 1 - e
        g = torch.ops.aten._local_scalar_dense.default(f)
        torch._check(g >= 0)
        h = ~f
        return (h,)
    """)
    assert " ".join(step.name for step in trace.steps) == (
        "linear Tensor.view arange getitem iadd setitem getattr sub _local_scalar_dense ge _check "
        "invert"
    )
    assert [step.operands for step in trace.steps[:2]] == [(0, WEIGHT), (1, WEIGHT)]
    assert trace.outputs == trace.steps[-1].results


@pytest.mark.parametrize("change", ["b = a.add_(1)", "b = relu(a, inplace=True)", "a[0] = 1"])
def test_a_later_reader_reads_what_an_op_made_in_place(read, change):
    _, changed, reader = read(f"a = x + 1\nalias = a\n{change}\nreturn torch.exp(alias)").steps
    assert reader.operands == changed.results


@pytest.mark.parametrize(
    ("stride", "shape", "repeats"),
    [(1, [4], [True, True, True]), (1, [8], [True, True, False]), (2, [4], [True, False, False])],
)
def test_each_level_of_matching(read, stride, shape, repeats):
    body = f"return relu(conv2d(x, {W}, stride={{}}))"
    pairs = (
        [read(body.format(1), m, [4]), read(body.format(stride), m, shape)] for m in MatchLevel
    )
    assert [bool(mine(pair).patterns) for pair in pairs] == repeats


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("1 - a", "2 - a", True),
        ("1 - a", "a - 1", False),
        ("2 / a", "a / 2", False),
        ("where(x, 0, a)", "where(x, a, 0)", False),
        ("clamp(x, min=a)", "clamp(x, max=a)", False),
        ("clamp(x, min=a)", "clamp(x, max=6, min=a)", True),
        ("x[:, a]", "x[a, :]", False),
    ],
)
def test_where_a_tensor_stands_among_literals_is_wiring(read, first, second, is_same):
    pair = [read(f"a = exp(x)\nreturn {text}") for text in (first, second)]
    assert bool(mine(pair).patterns) == is_same


def test_what_fx_prints_oddly(read):
    trace = read("""
        a = _operator_abs(x)
        b = -2 ** a
        c = math_sqrt(s0)
        d = _operator_is_(b, None)
        e = torchvision.ops.roi_align(b, mode=Mode.NEAREST, dtype=float)
        return -e ** 2
    """)
    assert " ".join(step.name for step in trace.steps) == "abs pow sqrt is_ roi_align pow neg"
    assert trace.steps[4].operands == trace.steps[1].results


def test_nothing_is_executed(tmp_path):
    effect = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (tmp_path / "model.py").write_text(f"{effect}\ndef forward(self, x):\n  {effect}\n  return x")
    (tmp_path / "weight_meta.py").write_text(f"class M:\n  name = 'x'\n  shape = {effect}")
    assert [step.name for step in read_sample(tmp_path, MatchLevel.SHAPES).steps] == ["open"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def forward(x):\n  y = = 1", "model.py:2:7: error: expected Python: invalid syntax"),
        ("x = 1\0", "model.py:1:6: error: expected text, found a NUL character"),
        ("", "expected one 'forward' of a class GraphModule, found 0"),
        ("def forward(x):\n  if x: pass", "model.py:2:3: error: expected straight-line code"),
        ("def forward(x):\n  y = x if x else x", "as torch.fx prints it, found 'ifexp'"),
        ("class Net:\n  def forward(self, x): pass", "of a class GraphModule, found 0"),
        ("def forward(x):\n  y = z + 1", "model.py:2:7: error: 'z' is not defined"),
        ("def forward(x):\n  y = z.relu()", "'z' is not defined"),
        ("def forward(x):\n  y = -x; x = None\n  z = -x", "3:8: error: 'x' is read after it was"),
        ("def forward(x):\n  del x\n  return x", "'x' is read after it was released"),
        ("def forward(x):\n  x.y = 1", "found 'attribute'"),
        (f"def forward(x):\n  y = x{'+x' * 900}", "an expression is nested too deeply"),
        (f"def forward(x):\n  y = {'-' * 20_000}x", "expected Python: it is nested too deeply"),
    ],
    ids=range(13),
)
def test_what_is_no_sample_is_refused(tmp_path, text, message):
    (tmp_path / "model.py").write_text(text)
    with pytest.raises(GeError) as raised:
        read_sample(tmp_path, MatchLevel.OPS)
    assert message in str(raised.value)


def test_op_names_as_people_save_them(tmp_path):
    path = tmp_path / "op_names.txt"
    path.write_bytes(codecs.BOM_UTF8 + "# ops\r\nconv2d \r\n\r\n卷积".encode())
    assert [step.name for step in read_op_names(path).steps] == ["conv2d", "卷积"]
    path.write_text("\n")
    with pytest.raises(GeError, match="expected one op name a line, found none"):
        read_op_names(path)
