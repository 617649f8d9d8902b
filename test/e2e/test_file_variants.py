"""Files as people have them give the same result as clean ones."""

import codecs
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.cli import atc, mine, opt, run
from ge_mlir.support.errors import GeError
from ge_mlir.support.files import read_text

from helpers.commands import caller
from helpers.model_files import (
    FORMATS,
    HEADER,
    LFS,
    call,
    commands_for,
    edit,
    good_model,
)
from helpers.model_files import among_good_files as among_good_files
from helpers.model_files import good_files as good_files

SAVED_AS = {
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "UTF-16 without BOM": lambda text: f"\n\n{text}".encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "joined": lambda text: f"\ufeff\n\ufeff{text}".encode(),
    "tabs and CR": lambda text: f"\n{text}\n".replace("  ", "\t").replace("\n", "\r").encode(),
}


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(
    ("model", "comment"), [("m.mlir", "//"), ("m.onnxtxt", "#"), ("ge_proto_m.txt", "#")]
)
def test_a_model_as_people_save_it(capsys, model, comment, encode):
    name = f"模 型{Path(model).suffix.upper()}"
    Path(name).write_bytes(encode(f'{comment} 注释 "\n{Path(model).read_text()}'))
    expected = caller(capsys, opt)(model)
    assert caller(capsys, opt)(name) == expected and expected[0] == 0
    if encode is SAVED_AS["PowerShell"]:
        assert [call(capsys, each, name)[0] for each in commands_for(model)].count(0) >= 4


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
def test_a_list_as_people_save_it(capsys, encode):
    shutil.copy("m.onnx", "模 型.ONNX")
    Path("the list.TXT").write_bytes(encode("# 模型\n  模 型.ONNX  \n\nm.mlir  # 注释\n"))
    expected = caller(capsys, mine)("-j1", "--models", "模 型.ONNX", "m.mlir")
    assert caller(capsys, mine)("-j1", "--model-dirs-file", "the list.TXT") == expected
    assert expected[0] == 0


PLUGIN = """
from ge_mlir.cann.passes import FusionBasePass, PassStage, register_fusion_pass

@register_fusion_pass(name="TalkativePass", stage=PassStage.BEFORE_INFER_SHAPE)
class Talkative(FusionBasePass):
    def run(self, graph, context):
        print("it ran")
        return 0
"""


def switches(name):
    return f'\n{{"Switch": {{"UBFusion": {{"开关": "on"}}, "GraphFusion": {{"{name}": "off"}}}}}}\n'


@pytest.fixture
def switched(capsys):
    from ge_mlir.cann.passes import clear_registered_passes

    def switched(data):
        Path("开 关.JSON").write_bytes(data)
        flags = ["--fusion_switch_file", "开 关.JSON", "--load-pass-plugin", "talk.py"]
        return caller(capsys, atc)("--model=m.onnx", "--framework=5", "--output=o", *flags)

    Path("talk.py").write_text(PLUGIN)
    yield switched
    clear_registered_passes()


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
def test_a_switch_file_as_people_save_it(switched, encode):
    status, _, errors = switched(encode(switches("TalkativePass")))
    assert (status, errors) == (0, "")


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (switches("TalkativPass"), 1, "names no pass; did you mean 'TalkativePass'?"),
        (switches("TalkativeV2Pass"), 0, "warning: the switch 'TalkativeV2Pass' names no pass"),
        (switches("All"), 1, "names no pass; did you mean 'ALL'?"),
        (f"// 注释{switches('TalkativePass')}", 0, "has a comment, so none of it applies"),
        ("", 1, "关.JSON: error: expected a switch file, found an empty file"),
        (LFS.decode(), 1, "found a Git LFS pointer"),
        (switches("A")[:-12], 1, "关.JSON:2:"),
        (f"```json\n{switches('A')}```", 1, "关.JSON:1:1: error: cannot read the JSON"),
        ("[" * 99_999, 1, "关.JSON: error: the input is nested too deeply"),
    ],
    ids=range(9),
)
def test_a_bad_switch_file(switched, text, status, words):
    found, _, errors = switched(text.encode())
    assert found == status and words in errors and ("it ran" in errors) == (status == 0)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, names of files are Unicode")
@pytest.mark.parametrize("suffix", [".mlir", ".onnx"])
def test_a_file_that_is_named_in_gbk(capsys, suffix):
    name = os.fsdecode("模型".encode("gbk")) + suffix
    assert caller(capsys, opt)("split.onnx", "-o", name)[0] == 0
    assert caller(capsys, opt)(name, "--mlir-print-debuginfo")[0] == 0
    assert caller(capsys, run)(name) == caller(capsys, run)("m.gem")


def names_in(path):
    graph = onnx.load(path).graph
    ends = [value.name for value in (*graph.input, *graph.initializer, *graph.output)]
    return ends, [node.name for node in graph.node], [node.output[0] for node in graph.node]


@pytest.mark.parametrize("model", FORMATS[:-1])
def test_names_survive_every_format(capsys, model):
    assert caller(capsys, opt)(model, "--optimize", "-o", "back.onnx")[0] == 0
    onnx.save(good_model(), "original.onnx")
    assert names_in("back.onnx") == names_in("original.onnx")


def test_names_survive_compiling(capsys):
    np.savez("in.npz", **{"a:0": np.zeros((2, 200), np.float32)})
    assert caller(capsys, run)("m.gem", "--input", "in.npz", "-o", "out.npz")[0] == 0
    assert np.load("out.npz").files == ["输出"]


def test_an_inner_name_yields_to_an_input_that_has_taken_it(capsys):
    edit("m.mlir", lambda data: data.replace(b'"a:0"', b'"/layer1/conv.0"'))()
    assert caller(capsys, opt)("m.mlir", "-o", "back.onnx")[0] == 0
    onnx.checker.check_model("back.onnx", full_check=True)


def test_onnx_text_may_leave_chinese_names_unquoted():
    Path("m.onnxtxt").write_text(f"{HEADER}图 (float 输入) => (float y_二) {{ y_二 = Neg(输入) }}")
    assert ge_mlir.evaluate(ge_mlir.load("m.onnxtxt"), {"输入": 2.0}) == [-2]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"\nab\xd7\xa2\xca\xcd", "t:2:4: error: expected UTF-8 text, found the byte 0xCA"),
        (codecs.BOM_UTF8 + b"ab\xe9\n", "t:1:3: error: expected UTF-8 text, found the byte 0xE9"),
        ("\nab".encode("utf-16") + b"\0\xdcc\0", "t:2:3: error: expected UTF-16 text"),
        ("ab".encode("utf-32")[:-1], "t:1:2: error: expected UTF-32 text, .* cut short"),
    ],
)
def test_a_byte_that_is_not_text_is_refused_at_its_place(data, words):
    Path("t").write_bytes(data)
    with pytest.raises(GeError, match=words):
        read_text("t")
