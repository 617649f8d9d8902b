"""`torch.compile(backend="ge_mlir")`."""

import ctypes
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ge_mlir
from ge_mlir.dynamo import watching

from helpers.open_nets import assert_compiled_once
from helpers.torch_cases import assert_same, eager, tensors

(X,) = tensors("3x80")


@pytest.fixture(autouse=True)
def fresh_start():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(model, dynamic=None, **options):
    """The compiled model, and a list that gains each compilation's result."""
    results = []
    options |= {"on_compile": results.append, "jobs": 1}
    return torch.compile(model, backend="ge_mlir", dynamic=dynamic, options=options), results


def agree(ours, theirs, *inputs):
    assert_same(eager(ours, inputs), eager(theirs, inputs))


def network():
    """Its convolution makes its weights worth packing."""
    layers = nn.Linear(80, 80), nn.BatchNorm1d(80), nn.Unflatten(1, (1, 80)), nn.Conv1d(1, 1, 1)
    return nn.Sequential(*layers, nn.Flatten()).eval()


def mapped(model, folder):
    torch.save(model.state_dict(), folder / "weights.pt")
    model.load_state_dict(torch.load(folder / "weights.pt", mmap=True), assign=True)


def foreign(model, folder):
    model[0].weight.data = torch.from_numpy(model[0].weight.detach().numpy().copy())


CHANGES = {
    "in place": lambda m: m[0].weight.mul_(2),
    "one element through data": lambda m: m[0].weight.data[7, 9].add_(50),
    "through numpy": lambda m: m[0].weight.detach().numpy().__setitem__((7, 9), 50),
    "new data": lambda m: setattr(m[0].weight, "data", torch.randn(80, 80)),
    "new parameter": lambda m: setattr(m[0], "weight", nn.Parameter(torch.randn(80, 80))),
    "state dict": lambda m: m.load_state_dict(network().state_dict()),
    "buffer": lambda m: m[1].running_mean.data.add_(1),
}


@pytest.mark.parametrize(
    "house", [lambda *_: None, mapped, foreign], ids=["own", "mapped", "foreign"]
)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_weights_are_packed_once_and_a_change_is_seen(change, house, tmp_path):
    house(model := network(), tmp_path)
    ours, results = compiled(model)
    for _ in range(3):
        agree(ours, model, X)
    assert len(results) == 1 and len(results[0].program.inputs) == 1
    before = eager(model, [X])
    with torch.no_grad():
        change(model)
    assert not np.allclose(before, eager(model, [X]))
    for _ in range(2):
        agree(ours, model, X)
    assert len(results) == 2


@pytest.mark.parametrize("start", [0, 1])
def test_a_change_of_any_byte_is_seen(start):
    weights = [torch.zeros(size, dtype=torch.uint8)[start:] for size in (0, 10, 50_003)]
    arrays = [np.from_dlpack(weight) for weight in weights]
    watch = watching.Watch(weights, cache=True)
    for index, place in [(1, 8), *((2, place) for place in (0, 2, 3, 4099, 49_151, 49_154, -1))]:
        arrays[index][place] = 128
        assert watch.changed() == [index]
        arrays[index][place] = 0
        assert watch.changed() == []


def test_changes_that_keep_a_plain_sum_are_seen():
    weight = torch.randn(100, 128)
    watch, original = watching.Watch([weight], cache=True), weight.clone()
    for changed in (-original, original.flip(0), original.flip(1)):
        ctypes.memmove(weight.data_ptr(), changed.data_ptr(), weight.nbytes)
        assert watch.changed(threads=2) == [0]


def test_a_write_through_an_earlier_view_is_seen():
    ours, _ = compiled(model := nn.Sequential(nn.Linear(80, 128)))
    view = np.from_dlpack(model[0].weight.detach())
    agree(ours, model, X)
    view[5, 7] = 9
    agree(ours, model, X)


@pytest.mark.parametrize("offset", [0, 1])
def test_the_weights_of_small_products_are_read_where_they_lie(offset):
    models, results = [nn.Sequential(nn.Linear(80, 300), nn.LayerNorm(300)) for _ in range(2)], []
    memory = torch.frombuffer(bytearray(96_004), dtype=torch.float32, offset=offset, count=24_000)
    models[0][0].weight.data = memory.view(300, 80).normal_()
    options = {"on_compile": results.append}
    for model in models * 2:
        agree(torch.compile(model, backend="ge_mlir", options=options), model, X)
        model[0].weight.data[4] += 1
    assert [len(result.program.inputs) for result in results] == [5]


def test_an_embedding_is_read_where_it_lies():
    ours, results = compiled(model := nn.Sequential(nn.Embedding(5, 3)))
    for _ in range(2):
        agree(ours, model, torch.tensor([1, 4]))
        model[0].weight.data[4] += 1
    assert len(results) == 1


def test_frozen_weights_are_not_watched():
    options = {"freeze": True, "jobs": 1}
    for model in (network(), network()):
        agree(ours := torch.compile(model, backend="ge_mlir", options=options), model, X)
    before = eager(model, [X])
    model[0].weight.data.mul_(2)
    assert_same(eager(ours, [X]), before)
    agree(torch.compile(model, backend="ge_mlir", options={"jobs": 1}), model, X)


def test_freeze_is_true_or_false():
    with pytest.raises(Exception, match="expected True or False for the option 'freeze'"):
        compiled(lambda x: x + 1, freeze="no")[0](X)


def test_a_weight_that_keeps_changing_becomes_an_input():
    ours, results = compiled(model := network())
    for _ in range(6):
        agree(ours, model, X)
        model[0].weight.data.mul_(1.1)
    assert [len(result.program.inputs) for result in results] == [1, 1, 2]


def test_modules_of_one_class_keep_their_own_weights():
    models, results = [network(), network()], []
    options = {"on_compile": results.append}
    for model in models * 2:
        agree(torch.compile(model, backend="ge_mlir", options=options), model, X)
    assert len(results) == 2


def test_modules_of_one_class_may_all_get_new_weights_at_once():
    models = [nn.Sequential(nn.Linear(80, 4)) for _ in range(3)]
    pairs = [(torch.compile(model, backend="ge_mlir"), model) for model in models]
    for _ in range(2):
        for ours, model in pairs:
            agree(ours, model, X)
        for model in models:
            model[0].weight.data = torch.randn(4, 80)


def test_dynamic_shapes_share_one_compile():
    ours, results = compiled(model := network(), dynamic=True)
    for rows in (2, 5, 7):
        agree(ours, model, torch.randn(rows, 80))
    (result,) = results
    assert_compiled_once(result.program)


def test_an_op_that_needs_static_shapes_gets_them():
    def function(x, n):
        return x.chunk(2)[0] * n + x.diagonal().sum(), x.shape[0] + n

    ours, _ = compiled(function, dynamic=True)
    with pytest.warns(UserWarning, match="(?s)compiled for each shape.*diagonal"):
        agree(ours, function, torch.randn(4, 3), 3)
    for rows, n in ((6, 3), (6, 5)):
        agree(ours, function, torch.randn(rows, 3), n)


def test_pieces_of_a_dynamic_axis_share_one_compile():
    def function(x):
        return [piece * 2 for piece in (*x.chunk(2, -1), *x.split(5))]

    ours, results = compiled(function, dynamic=True)
    for shape in ((7, 12), (8, 9), (9, 15)):
        agree(ours, function, torch.randn(shape))
    (result,) = results
    assert_compiled_once(result.program)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        x[0].mul_(2)
        return x.sum() + self.calls


def test_changed_inputs_and_buffers_are_written_back():
    (ours, results), x = compiled(model := Counting()), torch.ones(2, 2)
    assert [ours(x).item(), ours(x).item()] == [7, 12]
    assert x.tolist() == [[4, 4], [1, 1]] and model.calls == 2 and len(results) == 1


def test_results_have_torchs_strides_and_aliases():
    def function(x):
        y = x.t() + 1
        return y, y[2:, 1], x[1:], x.view(3, 4, 4, 5).contiguous(memory_format=torch.channels_last)

    found, expected = compiled(function)[0](X), function(X)
    assert [y.stride() for y in found] == [y.stride() for y in expected]
    assert all(map(torch.equal, found, expected))
    assert torch._C._is_alias_of(found[0], found[1]) and torch._C._is_alias_of(found[2], X)


def test_tensors_cross_without_copies(monkeypatch):
    seen, run = [], ge_mlir.Program.run

    def spy(program, inputs, threads, seed):
        seen.extend([*inputs, *(outputs := run(program, inputs, threads))])
        return outputs

    monkeypatch.setattr(ge_mlir.Program, "run", spy)
    for x in (X, X.t()):
        y = compiled(lambda x: x * 2)[0](x)
        assert [array.ctypes.data for array in seen[-2:]] == [X.data_ptr(), y.data_ptr()]


def test_graph_breaks_and_strided_inputs():
    def function(x):
        y = x.sin()
        return (y * 2 if y.sum().item() > 0 else y - 1).t().reshape(-1)

    ours, _ = compiled(function)
    for x in (X.abs(), -X.abs(), X.t()[::2], X[:1].expand(3, 80), X[:0]):
        agree(ours, function, x)


def test_inference_mode():
    with torch.inference_mode():
        ours, _ = compiled(model := network())
        agree(ours, model, X)
        model[0].weight[1, 2] = 9
        agree(ours, model, X)


def test_forward_works_with_gradients_on_and_backward_says_why_not():
    ours, _ = compiled(model := network())
    y = ours(X)
    assert torch.allclose(y, model(X), atol=1e-5)
    with pytest.raises(ge_mlir.GeError, match="for inference, and computes no gradients"):
        y.sum().backward()


def test_an_assertion_is_kept():
    def function(x):
        torch._assert_async(x.sum() > 0, "not positive")
        return x + 1

    ours, _ = compiled(function)
    agree(ours, function, X.abs())
    with pytest.raises(RuntimeError, match="not positive"):
        ours(-X.abs())


def test_an_assertion_is_kept_in_a_graph_of_views():
    def function(x):
        torch._assert_async(x[0, 0], "is zero")
        return x[1]

    ours, _ = compiled(function)
    agree(ours, function, X)
    with pytest.raises(RuntimeError, match="is zero"):
        ours(X * 0)


@pytest.mark.parametrize("size", [3, 10])
def test_as_strided_counts_from_the_start_of_the_storage(size):
    def function(x):
        return x.as_strided((size,), (1,), 4) * 2, x[1:].as_strided((2,), (2,)) * 2

    ours, storage = compiled(function)[0], torch.arange(20.0)
    for start in (4, 0, 3, 5) if size == 3 else (4, 3):
        x = storage[start : start + 10]
        if start <= 4 <= start + 10 - size:
            assert all(map(torch.equal, ours(x), function(x)))
        else:
            with warnings.catch_warnings(action="ignore"):  # beyond its operand, it is torch's
                assert all(map(torch.equal, ours(x), function(x)))


def test_interpolate_keeps_dynamic_shapes_and_leaves_torch_as_it_was():
    def function(x):
        return F.interpolate(x, scale_factor=1.1), F.interpolate(x, None, 1.5, "bilinear")

    kernels = dict(torch.ops.aten.upsample_nearest2d.vec.py_kernels)
    ours, results = compiled(function, dynamic=True)
    for rows in (12, 20):
        agree(ours, function, torch.randn(1, 2, rows, 5))
    assert len(results) == 1 and torch.ops.aten.upsample_nearest2d.vec.py_kernels == kernels


def test_steps_by_numpy_are_reported():
    def function(x):
        return F.conv2d(x, x[:, :, :2])

    with pytest.warns(UserWarning, match="run by NumPy: .*Conv2D"):
        agree(compiled(function, dynamic=True)[0], function, torch.randn(2, 3, 5, 4))


def test_an_unknown_option():
    with pytest.raises(Exception, match="no option 'dumpdir'; did you mean 'dump_dir'"):
        compiled(lambda x: x + 1, dumpdir="x")[0](X)


def test_ge_passes_run_and_cat_arrives_as_concat_v2(monkeypatch, tmp_path):
    from ge_mlir.cann import load_plugins

    example = Path(__file__).parents[3] / "examples" / "move_relu_before_concat.py"
    monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", str(example))

    def function(x, y):
        return torch.cat([x, y]).relu()

    try:
        agree(compiled(function, dump_dir=tmp_path)[0], function, X, -X)
    finally:
        load_plugins([])
    first, second, *_ = sorted(tmp_path.glob("graph_*/passes/*.mlir"))
    assert "ge.ConcatV2" in first.read_text() and "Relu" in second.name
    assert [path.read_text().count("ge.Relu") for path in (first, second)] == [1, 2]


def test_ges_matmul_and_add_sample_fires_on_mm(monkeypatch, tmp_path):
    from ge_mlir.cann import load_plugins

    sample = Path(__file__).parents[1] / "cann/samples/matmul_add.py"
    monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", str(sample))

    def function(a, b):
        return torch.mm(a, b.t()) + a[:, :1] * b[:, 0]

    try:
        agree(compiled(function, dump_dir=tmp_path)[0], function, *torch.randn(2, 3, 3))
    finally:
        load_plugins([])
    (after,) = tmp_path.glob("graph_*/passes/*MatMulAdd*.mlir")
    assert "ge.GEMM" in after.read_text()


def test_floats_that_change_between_calls():
    def function(x, factor):
        return x * factor / x.shape[1] ** 0.5

    ours, _ = compiled(function)
    for columns, factor in ((3, 0.5), (4, 0.25), (5, 3.0)):
        agree(ours, function, torch.randn(2, columns), factor)


def test_inputs_that_share_memory():
    def function(a, b):
        a.add_(1)
        return a + b

    x, y = torch.ones(2, 4), torch.ones(2, 4)
    found, expected = compiled(function)[0](x[:, :3], x[:, 1:]), function(y[:, :3], y[:, 1:])
    assert torch.equal(found, expected) and torch.equal(x, y)


def test_a_gradient_inside_the_graph():
    function = torch.func.grad(lambda x: (x.sin() * x).sum())
    assert torch.allclose(compiled(function)[0](X), function(X), atol=1e-5)


def test_no_gradient_passes_a_changed_input():
    weight = torch.ones(3, requires_grad=True)
    compiled(lambda x: x.mul_(3))[0](y := weight * 2)
    assert y.tolist() == [6, 6, 6]
    with pytest.raises(ge_mlir.GeError, match="computes no gradients"):
        y.sum().backward()


def test_gradients_being_on_stores_no_activations():
    ours, results = compiled(nn.Sequential(network(), nn.LayerNorm(80), nn.Linear(80, 2)))
    assert ours(X).requires_grad
    assert (len(results[0].program.inputs), len(results[0].program.outputs)) == (1, 1)
