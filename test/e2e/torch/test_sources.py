"""What `from_torch` and the commands take: objects, methods, files and printed graphs."""

import subprocess
import sys
import zipfile
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ge_mlir
from ge_mlir.cli import atc
from ge_mlir.cli import compile as ge_compile
from ge_mlir.cli import opt as ge_opt
from ge_mlir.cli import run as ge_run
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.location import location_of, node_name

from helpers.torch_cases import arrays, assert_same, eager, quietly, script, tensors, trace

X, Y, IDS = tensors("2x4 5x4 2x3l")
HEAD = "graph(%x : Float(2, 4)):"


def names(module):
    return [function.sym_name.data for function in signature.functions(module)]


def agree(module, function, *inputs, entry=None):
    assert_same(ge_mlir.evaluate(module, arrays(inputs), entry=entry), eager(function, inputs))


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 50)
        self.eval()

    def forward(self, x):
        return F.relu(self.layer(x))

    @torch.jit.export
    def encode(self, rows):
        return self.layer(rows).mean(0)

    @torch.jit.ignore
    def describe(self, x):
        return x


def test_each_exported_method_is_a_function():
    module = ge_mlir.from_torch(script(model := Coder()), X)
    assert names(module) == ["forward", "encode"]
    agree(module, model, X)
    program = ge_mlir.compile(module, entry="encode").require_program()
    assert_same(program.run({"rows": Y.numpy()}), eager(model.encode, [Y]))


def test_examples_by_method_and_by_entry():
    scripted = script(model := Coder())
    agree(
        ge_mlir.from_torch(scripted, {"forward": X, "encode": (Y[0],)}),
        model.encode,
        Y[0],
        entry="encode",
    )
    alone = ge_mlir.from_torch(scripted, {"rows": Y}, entry="encode")
    assert names(alone) == ["encode"]
    agree(alone, model.encode, Y)


def test_trace_module():
    class Plain(nn.Linear):
        def encode(self, rows):
            return self(rows).mean(0)

    model = Plain(4, 3).eval()
    traced = quietly(torch.jit.trace_module, model, {"forward": X, "encode": Y})
    module = ge_mlir.from_torch(traced)
    assert names(module) == ["forward", "encode"]
    agree(module, model.encode, Y, entry="encode")


def test_weights_are_named_shared_and_copied():
    module = ge_mlir.from_torch(script(model := Coder()), X)
    weights = [op for op in module.walk() if node_name(op) == "layer.weight"]
    assert len(weights) == 2 and weights[0].blob is weights[1].blob
    expected = eager(model, [X])
    model.layer.weight.data.zero_()
    assert_same(ge_mlir.evaluate(module, arrays(X)), expected)


@pytest.mark.parametrize(
    "capture", [script, lambda m: trace(m, X), lambda m: torch.export.export(m, (X,))]
)
def test_locations_are_the_users_lines(capture):
    module = ge_mlir.from_torch(capture(Coder()), (X,))
    places = {op.name: location_of(op) for op in signature.entry_function(module).walk()}
    for name in ("ge.Relu", "ge.MatMulV2"):
        assert (places[name].file, places[name].line) == (
            __file__,
            Coder.forward.__code__.co_firstlineno + 1,
        )


class CallsIgnored(Coder):
    def forward(self, x):
        return self.describe(x)


class CallsUnused(Coder):
    @torch.jit.unused
    def draw(self, x):
        return x

    def forward(self, x):
        return self.draw(x)


class HasBadMethod(Coder):
    @torch.jit.export
    def report(self, x):
        return self.describe(x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CallsIgnored, "calls 'describe', which is not TorchScript"),
        (CallsUnused, "@torch.jit.unused"),
    ],
)
def test_a_call_to_a_method_without_a_graph(model, message):
    with pytest.raises(ge_mlir.GeError, match=message):
        ge_mlir.from_torch(script(model()), X)


def test_a_method_that_cannot_be_imported_is_left_out_aloud():
    with pytest.warns(UserWarning, match="the method 'report' is left out.*'describe'"):
        assert names(ge_mlir.from_torch(script(HasBadMethod()), X)) == ["forward", "encode"]


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


@script
class Scale:
    def __init__(self, factor: float):
        self.factor = factor

    def apply(self, x):
        return x * self.factor


def test_lists_tuples_dicts_and_classes():
    def function(
        xs: list[torch.Tensor],
        named: dict[str, torch.Tensor],
        bias: torch.Tensor | None,
        mode: str,
    ):
        sizes = [x.size(-1) for x in xs]
        with torch.no_grad():
            total = torch.cat(xs[::-1]).sum(0) * max(sizes) / len(xs) ** 0.5
        for key, value in named.items():
            total = total + value * len(key)
        if bias is not None or mode == "other":
            total = -total
        return Pair(Scale(0.5).apply(total), total.view(sizes[:1] + [1]))  # noqa: RUF005

    inputs = [X, Y], {"shift": X[0]}, None, "plain"
    module = ge_mlir.from_torch(script(function), inputs)
    entry = signature.entry_function(module)
    assert signature.input_names(entry) == ["xs.0", "xs.1", "named.shift"]
    assert signature.output_names(entry) == ["low", "high"]
    assert_same(ge_mlir.evaluate(module, arrays(inputs[:2])), arrays(function(*inputs)))


def test_unsupported_ops_come_in_one_error():
    def function(x):
        y = x.lgamma()
        if y.sum() > 0:
            y = (y + 1).lgamma().digamma()
        return torch.stack([y, torch.poisson(x)]), torch.adaptive_max_pool1d(x, 2)[1] + 1

    with pytest.raises(ge_mlir.GeError) as caught:
        ge_mlir.from_torch(script(function), X)
    line = function.__code__.co_firstlineno
    assert caught.value.message.splitlines() == [
        "the model uses 4 unsupported ops:",
        f"  aten::lgamma: 2 calls, at {__file__}:{line + 1}, {__file__}:{line + 3}",
        f"  aten::digamma: 1 call, at {__file__}:{line + 3}",
        f"  aten::poisson: 1 call, at {__file__}:{line + 4}",
        f"  aten::add on the indices of adaptive max pooling: 1 call, at {__file__}:{line + 4}",
    ]


@pytest.mark.parametrize(
    "capture", [script, lambda m: trace(m, X), lambda m: torch.export.export(m, (X,))]
)
@pytest.mark.parametrize("layer", [nn.Dropout, lambda: nn.BatchNorm1d(4)])
def test_training_mode(layer, capture):
    with pytest.raises(ge_mlir.GeError, match=r"training mode; call \.eval\(\)"):
        ge_mlir.from_torch(capture(nn.Sequential(layer())), (X,))


def test_training_mode_that_changes_nothing_is_a_warning():
    with pytest.warns(UserWarning, match=r"training mode.*call \.eval\(\)"):
        agree(ge_mlir.from_torch(script(model := Coder().train()), X), model, X)


@pytest.mark.parametrize(
    ("examples", "options", "message"),
    [
        (None, {}, "expected example inputs for 'forward'"),
        ((X, X), {}, r"at most 1 example input \(x\) for 'forward', found 2"),
        ((), {}, "expected an example of the input 'x'"),
        ({"y": X}, {}, "there is no input 'y'"),
        (("text",), {}, "example of 'x' to be a Tensor, found str"),
        (X.to(torch.complex64), {}, "found torch.complex64"),
        (X.to_sparse(), {}, "expected a dense tensor"),
        (X[:, :3], {}, r"aten::linear: expected"),
        (X, {"entry": "encod"}, "there is no method 'encod'.*did you mean 'encode'"),
    ],
)
def test_bad_examples(examples, options, message):
    with pytest.raises(ge_mlir.GeError, match=message):
        ge_mlir.from_torch(script(Coder()), examples, **options)


def test_a_plain_module_is_refused():
    with pytest.raises(ge_mlir.GeError, match=r"found Coder; pass it through torch\.jit\.trace"):
        ge_mlir.from_torch(Coder(), X)


def saved(path, source):
    save = torch.export.save if path.suffix == ".pt2" else torch.jit.save
    with path.open("wb") as file:
        quietly(save, source, file)
    return str(path)


@pytest.mark.parametrize(
    ("name", "capture", "flags"),
    [
        ("模型 1.PT", lambda m: trace(m, X), []),
        ("scripted.pt", script, ["--input-shape", "x=2x4"]),
        ("exported.pt2", lambda m: torch.export.export(m, (X,)), []),
    ],
)
def test_files_in_the_commands(name, capture, flags, tmp_path):
    path = saved(tmp_path / name, capture(model := Coder()))
    np.save(tmp_path / "x.npy", X.numpy())
    gem, onnx, out = (str(tmp_path / each) for each in ("m.gem", "m.onnx", "y.npy"))
    assert ge_compile.main([path, "-o", gem, "-j1", *flags]) == 0
    assert ge_opt.main([path, "--optimize", "--verify-numerics", "-o", onnx, *flags]) == 0
    for source in ([gem], [onnx], [path, *flags]):
        assert ge_run.main([*source, "--input", f"x={tmp_path}/x.npy", "-o", out, "--verify"]) == 0
        assert_same([np.load(out)], eager(model, [X]))


def test_ge_run_takes_shapes_from_its_inputs(tmp_path, capsys):
    np.savez(tmp_path / "in.npz", x=Y.double().numpy())
    path = saved(tmp_path / "m.pt", script(Coder().double()))
    assert ge_run.main([path, "--input", f"{tmp_path}/in.npz"]) == 0
    assert "tensor<5x50xf64>" in capsys.readouterr().out


def test_ge_atc(tmp_path):
    path = saved(tmp_path / "m.pt", script(model := Coder()))
    flags = ["--input_shape=x:-1,4", "--export_compile_stat=0"]
    assert atc.main([f"--model={path}", f"--output={tmp_path}/m", *flags]) == 0
    assert_same(ge_mlir.load_program(tmp_path / "m.gem").run(arrays(Y)), eager(model, [Y]))


def test_a_traced_autograd_function():
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, x, factor, y):
            return x * factor - y, x.sin()

    def function(x):
        return Scaled.apply(x + 1, 3, x)

    agree(ge_mlir.from_torch(trace(function, X)), function, -X)


def test_entry_in_the_commands(tmp_path, capsys):
    path = saved(tmp_path / "m.pt", script(Coder()))
    flags = ["--entry", "encode", "--input-shape", "rows=5x4"]
    assert ge_opt.main([path, *flags]) == ge_run.main([path, *flags]) == 0
    out = capsys.readouterr().out
    assert "@encode" in out and "@forward" not in out and "output0: tensor<50xf32>" in out


def test_the_types_of_inputs(tmp_path, capsys):
    path = saved(tmp_path / "m.pt", script(model := nn.Embedding(5, 2).eval()))
    agree(ge_mlir.load(path, {"input": (2, 3)}), model, IDS)
    assert ge_opt.main([path, "--input-shape", "input=7xi32"]) == 0
    assert "tensor<7xi32>" in capsys.readouterr().out
    assert ge_opt.main([path, "--input-shape", "input=7xf16"]) == 1
    assert "expected indices that are integers" in capsys.readouterr().err


def cut_short(path):
    saved(path, trace(Coder(), X))
    path.write_bytes(path.read_bytes()[:900])


def spoilt(path):
    saved(path, trace(Coder(), X))
    path.write_bytes(path.read_bytes().replace(b"data.pkl", b"data.pkx"))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda path: torch.save(Coder().state_dict(), path),
            "holds a state dict.*torch.jit.trace",
        ),
        (
            lambda path: torch.save({}, path, _use_new_zipfile_serialization=False),
            "holds a state dict",
        ),
        (lambda path: saved(path, script(Coder())), "no shape for its input 'x'.*--input-shape x="),
        (lambda path: path.write_bytes(b""), "found an empty file"),
        (lambda path: path.write_text("version https://git-lfs.example/v1"), "Git LFS pointer"),
        (lambda path: path.write_text("<!DOCTYPE html><title>404</title>"), "found a web page"),
        (cut_short, "damaged or of another kind"),
        (spoilt, "torch cannot load the file"),
        (lambda path: None, "cannot read the file"),
    ],
)
def test_bad_files(write, message, tmp_path):
    write(path := tmp_path / "m.pt")
    with pytest.raises(ge_mlir.GeError, match=message) as caught:
        ge_mlir.load(path)
    assert caught.value.location.file == str(path)


def rewritten(path, change):
    """The same zip file, with its largest record of weights changed and a checksum to match."""
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    weights = next(name for name, data in records.items() if len(data) == 800)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in records.items():
            if (data := change(data) if name == weights else data) is not None:
                archive.writestr(name, data)


@pytest.mark.parametrize(
    "change", [lambda data: data[:100], lambda _: None], ids=["short", "missing"]
)
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.pt", "are short: expected 800 bytes"),
        ("m.pt2", "torch cannot load the file: (?!We ran)"),
    ],
)
def test_short_weights(name, message, change, tmp_path, capfd):
    source = trace(Coder(), X) if name == "m.pt" else torch.export.export(Coder(), (X,))
    rewritten(path := saved(tmp_path / name, source), change)
    with pytest.raises(ge_mlir.GeError, match=message):
        ge_mlir.load(path)
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("name", ["m.pt", "m.pt2"])
def test_one_damaged_byte_of_a_weight(name, tmp_path):
    model = Coder()
    saved(
        path := tmp_path / name,
        trace(model, X) if name == "m.pt" else torch.export.export(model, (X,)),
    )
    data = bytearray(path.read_bytes())
    data[data.index(model.layer.weight.detach().numpy().tobytes()) + 3] ^= 1
    path.write_bytes(data)
    with pytest.raises(ge_mlir.GeError, match="fails its checksum"):
        ge_mlir.load(path)


def test_an_error_at_a_line_of_python_names_the_file(tmp_path):
    with pytest.raises(
        ge_mlir.GeError, match=r"test_sources\.py:\d+:1: error: in '.*m\.pt': aten::linear"
    ):
        ge_mlir.load(saved(tmp_path / "m.pt", trace(Coder(), X)), {"x": (2, 3)})


def test_torch_files_are_not_written(tmp_path):
    with pytest.raises(ge_mlir.GeError, match="only read"):
        ge_mlir.save(ge_mlir.from_torch(trace(Coder(), X)), tmp_path / "m.pt")


def loops(x, n: int):
    for i in range(n):
        x = F.softmax(x, -1) * 1e-3 if x.sum() > i else x.view([4, 2]).t() + float("inf")
    print("done, (really) # no comment")
    return x, [x.size(0), 2]


class Weightless(nn.Module):
    def forward(self, x):
        return torch.cat([x, x * 0.25 + 3], 1).relu()


@pytest.mark.filterwarnings("ignore:.*print")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_printed_graphs(encoding, tmp_path):
    def read(graph, shapes=None):
        (path := tmp_path / "g.tsir").write_text(f"\n{graph}\n", encoding, newline="\r\n")
        return ge_mlir.load(path, shapes)

    agree(read(script(loops).inlined_graph, {"x": (2, 4)}), loops, X, 3)
    with pytest.raises(ge_mlir.GeError, match=r"not hold the function 'softmax'; .*inlined_graph"):
        read(script(loops).graph, {"x": (2, 4)})
    agree(read(trace(Weightless(), X).graph), Weightless(), X)
    agree(read(trace(nn.Sequential(Weightless()), X).inlined_graph), Weightless(), X)


def test_a_printed_graph_with_weights(tmp_path):
    for source in (trace(Coder(), X), trace(lambda x: x + Y[0], X)):
        (path := tmp_path / "g.tsir").write_text(str(source.graph))
        with pytest.raises(ge_mlir.GeError, match=r"save the module by torch\.jit\.save"):
            ge_mlir.load(path)


@pytest.mark.parametrize("constant", [1 / 3, 1000001.0])
def test_a_rounded_constant_is_refused(constant, tmp_path):
    (path := tmp_path / "g.tsir").write_text(str(trace(lambda x: x * constant, X).graph))
    with pytest.raises(ge_mlir.GeError, match=r"g\.tsir:2:1: error: .* only 6 digits of the"):
        ge_mlir.load(path)


def test_without_torch(tmp_path):
    code = (
        "import sys; import ge_mlir.cli.opt as opt; assert 'torch' not in sys.modules; "
        "sys.modules['torch'] = None; sys.exit(opt.main(['m.pt']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (
        done.returncode == 1
        and "m.pt: error: " in done.stderr
        and "pip install torch" in done.stderr
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], r"1:1: error: expected 'graph\(\.\.\.\):', found the end of the file"),
        (["def f(x):"], r"1:1: error: expected 'graph\(\.\.\.\):', found 'def f"),
        (["graph(%x : Tensor,"], "1:1: error: expected a closing bracket"),
        (["graph(x):"], "expected '%name : type', found 'x'"),
        ([HEAD], "expected the graph's results, found the end"),
        (
            [HEAD, "%a : Tensor, %b : Tensor = prim::TupleUnpack(%x)", "return (%a)"],
            "2:1: error: .*(kind cannot have|do not agree)",
        ),
        ([HEAD, "return (%y)"], "2:1: error: the value '%y' is not defined"),
        ([HEAD, "y = relu x"], "2:1: error: expected a node such as"),
        ([HEAD, "return (%x)", "more"], "3:1: error: expected the end of the file, found 'more'"),
        ([HEAD, "%y : Tensor = prim::If(%x)", "return (%y)"], "of this prim::If do not agree"),
        (
            [HEAD, "%y : int = prim::Constant[value=z]()", "return (%y)"],
            "cannot read the attributes 'value=z'",
        ),
        (
            [HEAD, "%y : Tensor = aten::relu(%x, %x, %x)", "return (%y)"],
            "aten::relu: 1 call, at .*g.tsir:2",
        ),
        (
            [
                HEAD,
                '%f : Function = prim::Constant[name="own"]()',
                "%y : Tensor = prim::CallFunction(%f, %x)",
                "return (%y)",
            ],
            "does not hold the function 'own'; print the graph's inlined_graph",
        ),
    ],
)
def test_bad_text(lines, message, tmp_path):
    (path := tmp_path / "g.tsir").write_text("\n".join(lines))
    with pytest.raises(ge_mlir.GeError, match=message):
        ge_mlir.load(path)


class Configured(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.weight = Scale(3.0), nn.Parameter(torch.ones(4))
        self.eval()

    def forward(self, x):
        y = self.scale.apply(x) + self.scale.factor
        return Pair(y, x) if self.weight.requires_grad and x.sum() > 0 else Pair(x, y)


def test_an_object_that_a_module_holds(tmp_path):
    scripted = script(model := Configured())
    for module in (
        ge_mlir.from_torch(scripted, X),
        ge_mlir.load(saved(tmp_path / "m.pt", scripted), {"x": (2, 4)}),
    ):
        agree(module, model, X.abs())
        assert signature.output_names(signature.entry_function(module)) == ["low", "high"]


class Scaling(nn.Module):
    def forward(self, x):
        return x / 255.0, x * torch.tensor(2.5, dtype=torch.float64), x[0, 0].int() * 3


@pytest.mark.filterwarnings("ignore:.*6 digits")
def test_stored_traces_promote_as_eager_torch(tmp_path):
    traced = trace(model := Scaling().eval(), pixels := IDS.to(torch.uint8))
    (tmp_path / "g.tsir").write_text(str(traced.graph))
    for path in (saved(tmp_path / "m.pt", traced), tmp_path / "g.tsir"):
        agree(ge_mlir.load(path), model, pixels)


def test_an_exported_program_has_one_entry():
    with pytest.raises(ge_mlir.GeError, match="no entry but 'main'"):
        ge_mlir.from_torch(torch.export.export(Coder(), (X,)), entry="encode")
