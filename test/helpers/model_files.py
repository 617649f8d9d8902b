"""A folder with one good model in every format, the commands to give it to, and ways to edit it."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

import ge_mlir
from ge_mlir.cli import atc, compile, mine, opt, run

from helpers.commands import caller

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 12345\n"
HEADER = '<ir_version: 8, opset_import: ["" : 17, "l" : 1]>\n'
FORMATS = ("m.mlir", "m.onnx", "m.onnxtxt", "m.air", "ge_proto_m.txt", "m.gem")
COMMANDS = {
    "opt": (opt, "out.mlir", lambda model, out: [model, "--optimize", "--quiet", "-o", out]),
    "compile": (compile, "out.gem", lambda model, out: [model, "--quiet", "-j1", "-o", out]),
    "run": (run, "out.npz", lambda model, out: [model, "-o", out]),
    "mine": (mine, "out.json", lambda model, out: ["--models", model, "-j1", "--output-json", out]),
    "atc": (
        atc,
        "out.gem",
        lambda model, out: [
            *("--model", model, "--output", out, "--export_compile_stat=0"),
            f"--framework={1 if model.lower().endswith(('.air', '.txt')) else 5}",
        ],
    ),
}


def good_model():
    nodes = [
        helper.make_node("Add", ["a:0", "123"], ["/layer1/conv.0"], name="/layer1/Add"),
        helper.make_node("Sigmoid", ["/layer1/conv.0"], ["中间"], name="7"),
        helper.make_node("Neg", ["中间"], ["/layer1/conv:0"], name="a:1"),
        helper.make_node("Relu", ["/layer1/conv:0"], ["输出"], name="激活"),
    ]
    ends = [[helper.make_tensor_value_info(name, 1, [2, 200])] for name in ("a:0", "输出")]
    weight = numpy_helper.from_array(np.arange(400, dtype=np.float32).reshape(2, 200), "123")
    graph = helper.make_graph(nodes, "g", *ends, [weight])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.fixture(scope="module")
def good_files(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("good")):
        module = ge_mlir.load(good_model())
        for name in ("m.onnx", "m.onnxtxt", "m.mlir", "m.air", "ge_proto_m.txt"):
            ge_mlir.save(module, name)
        ge_mlir.compile(module, jobs=1).require_program().save("m.gem")
        onnx.save(good_model(), "split.onnx", save_as_external_data=True, location="split.data")
    return folder


@pytest.fixture(autouse=True)
def among_good_files(good_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(good_files, tmp_path / "a folder"))


def call(capsys, command, model, output=None):
    module, default, arguments = COMMANDS[command]
    return caller(capsys, module)(*arguments(model, output or default))


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def commands_for(model):
    if model.endswith(".gem"):
        return ["run"]
    return [command for command in COMMANDS if command != "atc" or not model.endswith(".mlir")]


def write(name, data):
    return lambda: Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())


def edit(name, change):
    return lambda: Path(name).write_bytes(change(Path(name).read_bytes()))


def halve(name):
    return edit(name, lambda data: data[: len(data) // 2])


def graph(text):
    return lambda: onnx.save(parser.parse_model(HEADER + text), "m.onnx")


def function(type, body):
    text = f"func.func @main(%x: T) -> T {{\n{body}\nreturn %y : T\n}}"
    return write("m.mlir", text.replace(" T", f" {type}").replace("(T", f"({type}"))
