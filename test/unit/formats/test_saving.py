"""Saves that are killed, links, and weights that other models need."""

import itertools
import os
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ge_mlir
from ge_mlir import GeError
from ge_mlir.cli import opt
from ge_mlir.formats.onnx import reading

from helpers import oracle
from helpers.commands import caller
from helpers.forking import in_child
from helpers.onnx_models import parse

X = np.ones((1, 32), np.float32)
SIDES = {"m.onnx": "m.onnx.data", "m.mlir": "m.mlir.weights"}
both_formats = pytest.mark.parametrize("name", SIDES)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def module(weight, scale=1):
    """It gives 32 * weight * scale. The scale is in the graph, and the weight in the side file."""
    text = (
        "g (float[1,32] x) => (float[1,32] y) <float s = {%d}> { h = MatMul(x, w) y = Mul(h, s) }"
    )
    model = parse(text % scale)
    model.graph.initializer.append(numpy_helper.from_array(np.full((32, 32), weight, "f"), "w"))
    Path("source").mkdir()
    onnx.save(model, "source/s.onnx", save_as_external_data=True, location="s.data")
    loaded = ge_mlir.load("source/s.onnx")
    shutil.rmtree("source")
    return loaded


def result(name):
    (y,) = ge_mlir.evaluate(ge_mlir.load(name), [X])
    return y[0, 0] / 32


def listing(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def save_with_fault(saved, name, step, fault):
    """`fault` is called before or after one of the calls that change the folder."""
    steps = itertools.count()

    def watched(call):
        def run(*arguments, **keywords):
            if next(steps) == step:
                fault()
            call(*arguments, **keywords)
            if next(steps) == step:
                fault()

        return run

    with pytest.MonkeyPatch.context() as patch:
        for call in ("replace", "unlink", "chmod"):
            patch.setattr(os, call, watched(getattr(os, call)))
        ge_mlir.save(saved, name)


@both_formats
def test_a_kill_at_any_step_leaves_the_old_model_or_the_new(name):
    old, new, seen = module(2, 3), module(5, 7), []

    def kill():
        os.kill(os.getpid(), signal.SIGKILL)

    for step in itertools.count():
        ge_mlir.save(old, name)
        assert [n for n in listing() if not n.endswith(".part")] == [name, SIDES[name]]
        status = in_child(lambda: save_with_fault(new, name, step, kill))  # noqa: B023
        seen.append(result(name))
        if name == "m.onnx":
            onnx.checker.check_model(name)
            assert oracle.run(Path(name), {"x": X})[0][0, 0] == 32 * seen[-1]
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert seen == sorted(seen) and set(seen) == {6, 35} and len(seen) > 8


@both_formats
def test_ctrl_c_between_the_renames_waits_for_the_last(name, monkeypatch):
    ge_mlir.save(module(2, 3), name)
    new, replace = module(5, 7), os.replace

    def interrupted(source, destination):
        replace(source, destination)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ge_mlir.save(new, name)
    assert listing() == [name, SIDES[name]] and result(name) == 35


def test_two_saves_take_turns(monkeypatch):
    ge_mlir.save(module(1), "m.onnx")
    modules, replace, order = [module(2, 3), module(5, 7)], os.replace, []

    def slowly(source, destination):
        order.append(Path(destination).suffix)
        replace(source, destination)
        Path("m.onnx").read_bytes()  # lets the other thread run

    monkeypatch.setattr(os, "replace", slowly)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(ge_mlir.save, modules, ["m.onnx"] * 2))
    assert order == [".interim", ".onnx", ".data", ".onnx"] * 2 and result("m.onnx") in (6, 35)


def test_a_model_that_is_replaced_while_it_is_read(monkeypatch):
    ge_mlir.save(module(2, 3), "m.onnx")
    new, import_model = module(5, 7), reading.import_model
    monkeypatch.setattr(
        reading, "import_model", lambda *given: ge_mlir.save(new, "m.onnx") or import_model(*given)
    )
    with pytest.raises(GeError, match="was replaced while it was read"):
        ge_mlir.load("m.onnx")


def cache(name):
    """Two revisions of one model, laid out as Hugging Face does."""
    ge_mlir.save(module(2, 3), name)
    Path("blobs").mkdir()
    for number, file in enumerate((name, SIDES[name])):
        Path(file).rename(f"blobs/{number}").chmod(0o444)
        for revision in ("a", "b"):
            Path("snapshots", revision, "onnx").mkdir(parents=True, exist_ok=True)
            Path("snapshots", revision, "onnx", file).symlink_to(f"../../../blobs/{number}")
    return (Path("snapshots", revision, "onnx", name) for revision in ("a", "b"))


@both_formats
def test_a_save_in_a_cache_leaves_the_other_revisions(name):
    first, second = cache(name)
    assert result(first) == result(second) == 6
    ge_mlir.save(module(5, 7), first)
    assert (result(first), result(second)) == (35, 6) and listing("blobs") == ["0", "1"]
    assert not any(path.is_symlink() for path in first.parent.iterdir())


@both_formats
def test_a_revision_whose_model_alone_was_replaced(name):
    first, _ = cache(name)
    first.unlink()
    shutil.copy("blobs/0", first)
    assert result(first) == 6


@pytest.mark.parametrize("name", ["m.onnxtxt", "m.air", "m.dot"])
@pytest.mark.parametrize("dangles", [False, True])
def test_no_output_is_written_through_a_link(name, dangles):
    Path("precious").write_text("kept")
    Path(name).symlink_to("nothing" if dangles else "precious")
    ge_mlir.save(module(1), name)
    assert listing() == [name, "precious"] and Path("precious").read_text() == "kept"
    assert not Path(name).is_symlink()


def test_a_link_to_a_descriptor_is_written_through():
    with Path("printed").open("w") as file:
        Path("stdout").symlink_to(f"/dev/fd/{file.fileno()}")
        ge_mlir.save(module(1), "stdout")
    assert Path("stdout").is_symlink() and "ge.Mul" in Path("printed").read_text()


@both_formats
@pytest.mark.parametrize("place", ["inner/w", "../w", "../other/blobs/w"])
def test_weights_are_read_through_a_link_only_within_the_folder(name, place):
    (target := Path("model", place)).resolve().parent.mkdir(parents=True, exist_ok=True)
    Path("model").mkdir(exist_ok=True)
    ge_mlir.save(module(2), path := Path("model", name))
    Path("model", SIDES[name]).rename(target)
    Path("model", SIDES[name]).symlink_to(place)
    if place.startswith("inner"):
        assert result(path) == 2
    else:
        with pytest.raises(GeError, match=r"is a link to '.*/w', which is outside the model's"):
            ge_mlir.load(path)


def test_a_linked_folder_is_a_link_too():
    Path("model").mkdir()
    ge_mlir.save(module(2), "m.mlir")
    Path("model/up").symlink_to("..")
    Path("model/m.mlir").write_text(Path("m.mlir").read_text().replace('"m.mlir', '"up/m.mlir'))
    with pytest.raises(GeError, match="which is outside the model's folder"):
        ge_mlir.load("model/m.mlir")
    assert result("model/up/m.mlir") == 2


@both_formats
@pytest.mark.parametrize("is_linked", [False, True])
def test_the_weights_of_a_renamed_model_are_not_replaced(name, is_linked):
    ge_mlir.save(module(2), name)
    old, new = Path(name).rename(f"old.{name}"), module(5)
    if is_linked:
        Path(name).symlink_to(old)
    assert result(name if is_linked else old) == 2
    with pytest.raises(GeError, match=f"would replace '{SIDES[name]}', which holds those of"):
        ge_mlir.save(new, name)
    with pytest.raises(GeError, match="this output holds the model's weights"):
        ge_mlir.save(new, SIDES[name])
    assert result(old) == 2
    ge_mlir.save(ge_mlir.load(old), old)  # it then has weights of its own
    ge_mlir.save(new, name)
    assert (result(old), result(name)) == (2, 5)


def test_text_from_a_pipe_may_replace_only_the_model_that_it_could_be():
    ge_mlir.save(module(2), "m.mlir")
    ge_mlir.save(ge_mlir.parse(Path("m.mlir").read_text()), "m.mlir")
    piped = ge_mlir.parse(Path("m.mlir").rename("old.mlir").read_text())
    with pytest.raises(GeError, match="which holds those of another model"):
        ge_mlir.save(piped, "m.mlir")


def test_a_dump_spares_the_weights_of_a_copied_stage(capsys):
    ge_mlir.save(module(2), "m.onnx")
    assert caller(capsys, opt)("m.onnx", "--dump-dir", "d")[0] == 0
    shutil.copy("d/passes/00_input.mlir", "d/passes/mine.mlir")
    status, _, errors = caller(capsys, opt)("d/passes/mine.mlir", "--dump-dir", "d")
    assert status == 1 and "a dump would replace this file, which holds the weights of" in errors
    assert result("d/passes/mine.mlir") == 2


def many_files(count):
    nodes = [helper.make_node("Add", [f"h{i}", f"w{i}"], [f"h{i + 1}"]) for i in range(count)]
    ends = [[helper.make_tensor_value_info(name, 1, [300])] for name in ("h0", f"h{count}")]
    weights = [numpy_helper.from_array(np.full(300, i, "f"), f"w{i}") for i in range(count)]
    model = helper.make_model(helper.make_graph(nodes, "g", *ends, weights))
    onnx.save(model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    return lambda loaded: ge_mlir.evaluate(loaded, [np.zeros(300, "f")])[0][0] == sum(range(count))


def test_more_files_of_weights_than_descriptors():
    is_right = many_files(1200)

    def check():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        loaded = ge_mlir.load("m.onnx")
        assert is_right(loaded)
        ge_mlir.save(loaded, "m.onnx")
        ge_mlir.save(module(1), "w1198")  # no model names it any more
        assert all(map(is_right, [ge_mlir.load("m.onnx"), loaded]))
        Path(shutil.copy("w0", "copy")).replace("w1199")
        with pytest.raises(GeError, match="has changed since the model was loaded"):
            is_right(loaded)

    assert in_child(check) == 0


def test_more_models_than_descriptors():
    ge_mlir.save(module(2), "m.onnx")

    def check():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        loaded = [ge_mlir.load("m.onnx") for _ in range(100)]
        assert [ge_mlir.evaluate(each, [X])[0][0, 0] for each in loaded] == [64] * 100

    assert in_child(check) == 0


def test_threads_and_a_forked_child_read_weights_at_once():
    is_right = many_files(40)
    ge_mlir.save(ge_mlir.load("m.onnx"), "one.onnx")
    loaded = ge_mlir.load("one.onnx")

    def check(_=None):
        assert all(is_right(loaded) for _ in range(20))

    with ThreadPoolExecutor(2) as pool:
        checks = pool.map(check, range(2))
        assert in_child(check) == 0
        list(checks)


@pytest.mark.parametrize(("type", "size"), [("INT4", 2049), ("UINT2", 1025), ("FLOAT8E5M2", 4097)])
def test_a_weight_with_no_length_ends_where_its_elements_do(type, size):
    data = bytearray(i % 100 for i in range(5000))
    data[6 + size] = 3  # the spare bits of the last byte are 0
    Path("shared").write_bytes(data)
    text = "g () => (float[4097] y) <float s = {0.5}> { y = DequantizeLinear(w, s) }"
    model, code = parse(text, 25, 13), getattr(onnx.TensorProto, type)
    weight = model.graph.initializer.add(name="w", data_type=code, dims=[4097], data_location=1)
    weight.external_data.add(key="location", value="shared")
    weight.external_data.add(key="offset", value="7")
    Path("m.onnx").write_bytes(model.SerializeToString())
    ge_mlir.save(ge_mlir.load("m.onnx"), "out.onnx")
    assert Path("out.onnx.data").read_bytes() == data[7 : 7 + size]
    oracle.assert_agree(oracle.run(Path("out.onnx"), {}), oracle.run(Path("m.onnx"), {}))
    weight.data_type = 99
    Path("m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(GeError, match="expected a length for 'w'"):
        ge_mlir.load("m.onnx")


@both_formats
def test_a_loaded_model_that_is_renamed_keeps_its_weights(name):
    ge_mlir.save(module(2), name)
    ge_mlir.load(name)
    Path(name).rename(backup := f"backup.{name}")
    with pytest.raises(GeError, match=f"holds those of '.*{backup}'"):
        ge_mlir.save(module(3), name)
    assert result(backup) == 2
