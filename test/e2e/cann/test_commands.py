"""Plug-ins through ge-opt, ge-atc, ge-compile, ge-run and `python -m ge_mlir.cann`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir import cann
from ge_mlir.cli import atc, compile, mine, opt
from ge_mlir.cli import run as ge_run

from helpers import oracle
from helpers.commands import caller
from helpers.ge_passes import arrays, build, node_types, onnx_model, run
from tools.models import make as make_models

ROOT = Path(__file__).parents[3]
SAMPLES = Path(__file__).parent / "samples"
RELU = ROOT / "examples" / "move_relu_before_concat.py"
SUCCEEDED = "Replacement of PythonMoveReluBeforeConcatPass succeeded"
ATC = ["--model=model.onnx", "--framework", "5", "--output=out/model", "--soc_version=Ascend910B3"]


@pytest.fixture
def model(monkeypatch):
    """A model with a MatMul and an Add to fuse, a Concat to move, and passes that do both."""
    model = onnx_model("""g (float[N,3] a, float[3,2] b, float[2] c) => (float[N,5] y) {
        p = MatMul(a, b) s = Add(p, c) j = Concat<axis = 1>(s, a) y = Relu(j)
    }""")
    onnx.save(model, "model.onnx")
    paths = [SAMPLES / "matmul_add.py", SAMPLES / "move_relu.py"]
    monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", os.pathsep.join(map(str, paths)))
    return model


def check_program(path, model):
    inputs = dict(zip("abc", arrays((4, 3), (3, 2), 2), strict=True))
    oracle.assert_agree(ge_mlir.load_program(path).run(inputs), oracle.run(model, inputs))


def fusions():
    return json.loads(Path("fusion_result.json").read_text())["session_and_graph_id_0_0"]


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_the_relu_example_rewrites_shufflenet_as_the_builtin_pass_does(capsys):
    make_models.randomise_light("shufflenet", Path("shufflenet.onnx"))
    cann.load_plugins(RELU)
    outcome = run(ge_mlir.load("shufflenet.onnx"), verify_numerics=True)
    assert capsys.readouterr().err.count(SUCCEEDED) == 3
    builtin = ge_mlir.load("shufflenet.onnx")
    ge_mlir.run_passes(builtin, "move-relu-before-concat")

    def edges(module):
        return [
            (node.type, *(node.get_in_data_nodes_and_port_indexes(i)[0].type for i in ports))
            for node in cann.from_module(module).get_direct_nodes()
            for ports in [range(node.get_inputs_size())]
        ]

    assert edges(outcome.module) == edges(builtin)


def test_atc_compiles_and_reports(model):
    assert atc.main([*ATC, "--input_shape=a:4,3"]) == 0
    # As in GE, Concat has become ConcatD, which the Relu sample does not look for.
    assert fusions() == {"graph_fusion": {"MatMulAdd": {"effect_times": "1", "match_times": "1"}}}
    check_program("out/model.gem", model)


def test_atc_reads_air_and_gives_shapes_to_inputs_without_one(model):
    build(lambda x, y: x - y, None, []).save_to_air("graph.air")
    flags = ["--model=graph.air", "--framework=1", "--output=graph", "--export_compile_stat=0"]
    assert atc.main([*flags, "--input_shape=input_0:2;input_1:2"]) == 0
    x, y = arrays(2, 2)
    np.testing.assert_array_equal(ge_mlir.load_program("graph.gem").run([x, y])[0], x - y)
    assert not Path("fusion_result.json").exists()


def test_atc_switches(model):
    Path("off.json").write_text('{"Switch": {"GraphFusion": {"ALL": "off"}}}')
    assert atc.main([*ATC, "--fusion_switch_file=off.json"]) == 0
    assert fusions() == {"graph_fusion": {}}
    assert (
        atc.main([*ATC, "--fusion_switch_file=off.json", "--optimization_switch=MatMulAdd:on"]) == 0
    )
    assert list(fusions()["graph_fusion"]) == ["MatMulAdd"]
    check_program("out/model.gem", model)


def test_atc_dumps_and_logs(model, monkeypatch, capsys):
    for name, value in [
        ("DUMP_GE_GRAPH", "1"),
        ("DUMP_GRAPH_PATH", "d"),
        ("ASCEND_WORK_PATH", "w"),
    ]:
        monkeypatch.setenv(name, value)
    assert atc.main([*ATC, "--input_shape=a:4,3", "--log=info"]) == 0
    assert "input 0 of Add 'Add_1' comes from BatchMatMulV2" in capsys.readouterr().err
    (folder,) = Path("d").glob("pid_*_deviceid_0")
    assert (
        len(list(folder.glob("ge_proto_*.txt"))) == len(list(folder.glob("ge_onnx_*.pbtxt"))) == 7
    )
    (before,), (after,) = (
        folder.glob("*proto*PreRunBegin*"),
        folder.glob("*proto*BeforeInfershape*"),
    )
    assert "GEMM" not in node_types(ge_mlir.load(before))
    assert "GEMM" in node_types(ge_mlir.load(after))
    assert list(folder.glob("passes/*_MatMulAdd.mlir")) and list(
        Path("w").glob("FE/*/fusion_result.json")
    )


@pytest.mark.parametrize(
    ("flag", "status", "words"),
    [
        ("--framework=3", 2, "cannot honour --framework=3 (TensorFlow)"),
        ("--export_compile_stat=01", 2, "invalid choice: '01'"),
        ("--framework=1", 1, "expected --framework=5 for an ONNX model"),
        ("--input_shape=a", 1, "expected input shapes such as"),
        ("--input_shape=z:1", 1, "there is no input 'z'"),
        ("--input_shape=a:4,4", 1, "equal contracted sizes"),
        ("--model=absent.onnx", 1, "absent.onnx: error: cannot read"),
        ("--fusion_switch_file=absent.json", 1, "absent.json: error: cannot read"),
        ("--load-pass-plugin=absent.py", 1, "absent.py: error: there is no such file"),
    ],
)
def test_atc_refuses(model, capsys, flag, status, words):
    try:
        found = atc.main([*ATC, flag])
    except SystemExit as exit:
        found = exit.code
    assert found == status and words in capsys.readouterr().err
    assert not Path("out").exists() and not Path("fusion_result.json").exists()


def test_optimize_compile_and_run_apply_the_passes_once(model, capsys):
    assert opt.main(["model.onnx", "--optimize", "--verify-numerics", "-o", "small.onnx"]) == 0
    assert compile.main(["model.onnx", "-o", "model.gem"]) == 0
    assert ge_run.main(["model.onnx", "--input-shape", "a=4x3", "--verify"]) == 0
    assert capsys.readouterr().err.count("MoveRelu succeeded") == 3
    check_program("model.gem", model)
    inputs = dict(zip("abc", arrays((4, 3), (3, 2), 2), strict=True))
    oracle.assert_agree(oracle.run("small.onnx", inputs), oracle.run(model, inputs))


def test_a_blank_path_is_not_the_working_directory(model):
    Path("stray.py").write_text("raise SystemExit")
    assert atc.main([*ATC, "--load-pass-plugin="]) == 0
    assert opt.main(["model.onnx", "--load-pass-plugin=", "--run-ge-passes"]) == 0


def test_the_python_api_does_not_read_the_environment(model, capsys):
    ge_mlir.optimize(ge_mlir.load("model.onnx"))
    assert ge_mlir.compile(ge_mlir.load("model.onnx")).ok and not capsys.readouterr().err


def test_ge_opt_without_plug_ins_does_not_import_the_api():
    script = (
        "import sys; from ge_mlir.cli.opt import main; main(sys.argv[1:]); "
        "sys.exit('ge_mlir.cann' in sys.modules or 'google.protobuf' in sys.modules)"
    )
    assert python("-c", script, RELU.with_suffix(".mlir"), "--cse").returncode == 0


def test_a_script_runs_under_the_alias():
    Path("script.py").write_text(
        "import sys\n"
        "from ge.es import GraphBuilder\n"
        "from ge.es.custom import AddCustom\n"
        "from ge.graph import Tensor\n"
        "from ge.session import Session\n"
        "if __name__ == '__main__':\n"
        "    builder = GraphBuilder()\n"
        "    session = Session()\n"
        "    y = AddCustom(builder.create_input(0), 1.0)\n"
        "    session.add_graph(0, builder.build_and_reset([y]))\n"
        "    print(session.run_graph(0, [Tensor([float(sys.argv[1]), 0.0])])[0].data)\n"
        "    sys.exit(3)\n"
    )
    plugins = {"ASCEND_GE_PY_PASS_PATH": str(SAMPLES)}
    done = python("-m", "ge_mlir.cann", "script.py", "2", **plugins)
    assert (done.returncode, done.stdout) == (3, "[3.0, 1.0]\n"), done.stderr
    done = python("-m", "ge_mlir.cann", "script.py", "two", **plugins)
    assert (
        done.returncode == 1
        and "script.py:11:41: error: the script raised ValueError" in done.stderr
    )
    assert python("-m", "ge_mlir.cann").returncode == 2
    assert python("-c", "import ge").returncode == 1


@pytest.fixture
def transposed(monkeypatch):
    """A model on which the MatMul and Add sample is wrong."""
    model = onnx_model("""g (float[2,2] a, float[2,2] b) => (float[2,2] y) {
        t = Gemm<transB = 1>(a, b) y = Add(t, a)
    }""")
    onnx.save(model, "model.onnx")
    source = (SAMPLES / "matmul_add.py").read_text()
    Path("wrong.py").write_text(
        f"from ge.es.all import MatMulV2\n{source}".replace("MatMul(", "MatMulV2(")
    )
    monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", "wrong.py")


def test_a_program_is_not_called_verified_after_a_pass_that_was_not(transposed, capsys):
    assert atc.main(ATC) == 0
    status, output, errors = caller(capsys, ge_run)("out/model.gem", "--verify")
    assert status == 0 and "verified" not in output and "as the passes left it" in output
    assert "this does not check what MatMulAdd changed" in errors
    assert ge_run.main(["out/model.gem", "--verify", "--strict"]) == 1
    assert ge_run.main(["model.onnx", "--verify"]) == 1


@pytest.mark.parametrize(("command", "flags"), [(atc, ATC), (compile, ["model.onnx"])])
def test_the_compilers_check_the_passes(transposed, capsys, command, flags):
    status, _, errors = caller(capsys, command)(*flags, "--verify-numerics")
    assert status == 1 and "the pass 'MatMulAdd' changed the result" in errors
    assert not list(Path().rglob("*.gem"))


def test_a_program_whose_passes_were_checked_is_verified(model, capsys):
    flags = "--verify-numerics", "--output_type=FP16", "--input_fp16_nodes=a", "--strict"
    status, _, errors = caller(capsys, atc)(*ATC, "--input_shape=a:4,3", *flags)
    assert status == 0 and "verify-numerics: 'edit-edges' is not checked" in errors
    assert "verified: 1 output" in caller(capsys, ge_run)("out/model.gem", "--verify")[1]


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (opt, ["model.onnx", "-o", "out.air", "--op-protos=empty.h"]),
        (opt, ["model.onnx", "-o", "out.onx"]),
        (compile, ["model.onnx", "-o", "out.gem", "--op-protos=empty.h"]),
        (ge_run, ["model.onnx", "-o", "out.npz", "--op-protos=empty.h"]),
        (atc, [*ATC, "--optimization_switch=A:ON", "--log=error"]),
        (mine, ["--models", "model.onnx", "--input-shape=z=1", "--output-json=out.json"]),
    ],
)
def test_strict_makes_a_warning_an_error(model, capsys, command, flags):
    Path("empty.h").write_text("#pragma once")
    status, _, errors = caller(capsys, command)(*flags, "--strict")
    assert status == 1 and "error: " in errors and "warning" not in errors
    assert errors.endswith("[--strict]\n") and not list(Path().glob("out*"))
    assert caller(capsys, command)(*flags)[0] == 0


def test_strict_fails_one_model_of_a_list_and_stops_a_script(capsys):
    Path("a.mlir").write_text(
        "func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> { func.return %x : tensor<*xf32> }"
    )
    Path("b.mlir").write_text(Path("a.mlir").read_text().replace("*", "2"))
    Path("list").write_text("a.mlir\nb.mlir")
    assert compile.main(["--model-dirs-file=list", "--strict", "-j1"]) == 1
    assert [path.name for path in Path().glob("*.gem")] == ["b.gem"]
    Path("empty.h").write_text("#pragma once")
    Path("script.py").write_text("import ge\nge.load_op_protos('empty.h')")
    assert python("-m", "ge_mlir.cann", "--strict", "script.py").returncode == 1
