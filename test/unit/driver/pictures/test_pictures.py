"""DOT and SVG. Graphviz checks what the DOT means."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import ge_mlir
from ge_mlir.cli import opt
from ge_mlir.driver.pictures.dot import save_picture

from helpers.native import Net

EXAMPLES = sorted((Path(__file__).parents[4] / "dialects/ge/examples").glob("*.mlir"))
needs_graphviz = pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")


def named(name, tmp_path):
    net = Net()
    model = net.model(net.op("Relu", net.input([2])))
    graph, (node,) = model.graph, model.graph.node
    graph.name = graph.input[0].name = node.input[0] = node.name = name
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    return str(tmp_path / "m.onnx")


def svg_texts(path):
    root = ElementTree.parse(path).getroot()
    tags = {element.tag.partition("}")[2] for element in root.iter()}
    assert tags <= {"svg", "g", "title", "polygon", "path", "text"}
    return [element.text for element in root.iter() if element.tag.endswith("}text")]


@needs_graphviz
@pytest.mark.parametrize(
    "name",
    [
        'a" [color=red]; x -> y; "',
        "</b></font>>] <script>alert(1)</script>",
        "&amp; &lt; &#65; & ]]> <!--",
        r"\N \G \E \l \n \\ end" + "\\",
        "卷积/é{a|b}'",
    ],
)
def test_a_name_stays_text(name, tmp_path):
    assert opt.main([named(name, tmp_path), "-o", str(tmp_path / "g.svg")]) == 0
    assert svg_texts(tmp_path / "g.svg")[:5] == [name, "2xf32", "Relu", name, "2xf32"]


@needs_graphviz
@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\x01b\nc\uffffd", "a b c d"),
        ("a\u200cb\u200dc\u3000d", "a\u200cb\u200dc\u3000d"),
        ("a" * 20 + "b" * 50_000 + "c" * 59, f"{'a' * 20}…{'c' * 59}"),
    ],
    ids=["controls", "joiners", "long"],
)
def test_a_name_that_cannot_be_shown_whole(name, shown, tmp_path):
    assert opt.main([named(name, tmp_path), "-o", str(tmp_path / "g.svg")]) == 0
    assert svg_texts(tmp_path / "g.svg")[0] == shown


@needs_graphviz
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_op_has_a_box_and_no_constant_has(path, tmp_path):
    module = ge_mlir.load(path)
    save_picture(module, tmp_path / "g.dot")
    done = subprocess.run(["dot", "-Tdot_json", tmp_path / "g.dot"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    objects = json.loads(done.stdout)["objects"]
    boxes = [x for x in objects if x["name"].startswith("n") and "dashed" not in x["style"]]
    hidden = ("ge.Const", "ge.Constant", "ge.yield", "func.func", "func.return", "builtin.module")
    assert len(boxes) == sum(op.name not in hidden for op in module.walk())


@needs_graphviz
def test_a_tangle_is_not_given_to_graphviz(tmp_path):
    net = Net()
    chain = [net.input([1])]
    for _ in range(1100):
        chain.append(net.op("Neg", chain[-1]))
    module = ge_mlir.load(net.model(net.op("Concat", *chain, axis=0)))
    with pytest.raises(ge_mlir.GeError, match=r"too large for Graphviz.*write a \.dot"):
        save_picture(module, tmp_path / "g.svg")
    save_picture(module, tmp_path / "g.dot")
    assert (tmp_path / "g.dot").read_text().count(" -> ") == 2202
    assert "splines=line" in (tmp_path / "g.dot").read_text()


def test_only_svg_needs_graphviz(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    model = named("x", tmp_path)
    assert opt.main([model, "-o", str(tmp_path / "g.dot"), "--dump-dir", str(tmp_path)]) == 0
    assert (tmp_path / "g.dot").exists() and (tmp_path / "index.html").exists()
    assert opt.main([model, "-o", str(tmp_path / "g.svg")]) == 1
    assert "g.svg: error: an .svg needs Graphviz's 'dot' on PATH" in capsys.readouterr().err
    assert not (tmp_path / "g.svg").exists()


def test_a_failing_graphviz_leaves_the_old_picture(tmp_path, monkeypatch, capsys):
    (tmp_path / "dot").write_text("#!/bin/sh\necho '<svg'; echo 'out of ink' >&2; exit 3\n")
    (tmp_path / "dot").chmod(0o755)
    (tmp_path / "g.svg").write_text("old")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert opt.main([named("x", tmp_path), "-o", str(tmp_path / "g.svg")]) == 1
    assert "g.svg: error: Graphviz failed: out of ink" in capsys.readouterr().err
    assert (tmp_path / "g.svg").read_text() == "old"
