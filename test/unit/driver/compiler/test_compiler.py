import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from xdsl.passes import ModulePass

import ge_mlir
from ge_mlir import CompilationContext, CompilationStage, CompilationStatus, GeError
from ge_mlir.dialects import ge
from ge_mlir.driver.jobs.fingerprint import source_digest
from ge_mlir.driver.jobs.workers import WorkerDiedError, WorkerPool

from helpers.native import Net, titles

CNN = Path(__file__).parents[3] / "lit/driver/Inputs/cnn.mlir"
X = np.random.default_rng(0).standard_normal((1, 8, 6, 6), np.float32)


@pytest.fixture
def cnn():
    return ge_mlir.load(CNN)


def test_the_module_is_left_alone_and_equal_groups_share_a_kernel(cnn):
    before = ge_mlir.to_mlir(cnn)
    result = ge_mlir.compile(cnn)
    assert ge_mlir.to_mlir(cnn) == before
    assert (result.ok, result.message, result.status) == (True, "", CompilationStatus.SUCCESS)
    assert titles(result)[1:3] == ["Conv2D + Relu"] * 2
    assert result.groups[1].kernel == result.groups[2].kernel


@pytest.mark.parametrize("stage", list(CompilationStage))
def test_each_stage_has_its_artefacts(cnn, stage):
    result = ge_mlir.compile(cnn, CompilationContext(stage=stage.value))
    group = result.groups[1]
    made = [
        group.lowered_function,
        group.source_code and group.assembly and group.object_code,
        group.instruction,
        result.program,
    ]
    assert result.ok and group.status is CompilationStatus.SUCCESS
    assert [each is not None for each in made] == [
        stage.includes(s) for s in list(CompilationStage)[1:]
    ]
    if result.program is None:
        with pytest.raises(GeError, match=f"compiling stopped after {stage.value}"):
            result.require_program()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stage": "linking"}, "expected one of the stages fusion, lowering"),
        ({"jobs": 0}, "expected at least 1 job, found 0"),
        ({"entry": "mian"}, "expected a function @mian, found @main; did you mean"),
        ({"kernels": {9: CNN}}, "expected the number of one of 5 groups, found 9"),
    ],
)
def test_wrong_options(cnn, options, message):
    with pytest.raises(GeError, match=message):
        ge_mlir.compile(cnn, **options)


def test_wrong_calls(cnn):
    with pytest.raises(TypeError, match="no option 'job'; did you mean 'jobs'"):
        ge_mlir.compile(cnn, job=2)
    with pytest.raises(TypeError, match="expected a module"):
        ge_mlir.compile(str(CNN))


def test_a_dynamic_input_for_a_gpu_defers_the_later_stages():
    module = ge_mlir.parse(
        "func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }"
    )
    with pytest.warns(UserWarning, match="--input-shape runs them now"):
        assert ge_mlir.compile(module, stage="fusion", target="ptx").groups == []


def test_an_op_of_another_dialect_fails_its_group():
    module = ge_mlir.parse("""func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
        %0 = ge.Relu(%x) : (tensor<2xf32>) -> tensor<2xf32>
        %1 = arith.addf %0, %0 : tensor<2xf32>
        return %1 : tensor<2xf32> }""")
    result = ge_mlir.compile(module)
    assert [group.status.value for group in result.groups] == ["success", "lowering failed"]
    assert "<string>:3:9: error: fusion_group_1" in result.message
    assert "not an op of the ge dialect" in result.message


class Sabotaged(WorkerPool):
    def submit(self, function, task):
        is_doomed = task.symbol.startswith("conv")
        return super().submit(os.abort) if is_doomed else super().submit(function, task)


def test_a_dead_worker_fails_only_its_groups(cnn, tmp_path):
    with Sabotaged(1, os.getpid) as pool:
        result = ge_mlir.compile(cnn, executor=pool, dump_dir=tmp_path)
    failed = [
        group.name for group in result.groups if group.status is not CompilationStatus.SUCCESS
    ]
    assert failed == ["fusion_group_1", "fusion_group_2"]
    assert (result.ok, result.status, result.program) == (
        False,
        CompilationStatus.WORKER_FAILED,
        None,
    )
    assert (
        "fusion_group_1 (Conv2D + Relu): worker failed: the worker process was killed by signal 6"
        in result.message
    )
    assert (tmp_path / "fusion_group_1/group.mlir").exists()
    assert (tmp_path / "fusion_group_4/assembly.s").exists()
    with pytest.raises(GeError, match=r"and 1 more"):
        result.require_program()


def test_the_pool_passes_on_results_exceptions_and_last_words():
    with WorkerPool(2, os.getpid) as pool:
        assert pool.submit(print, "noise").result() is None
        with pytest.raises(ValueError, match="invalid literal"):
            pool.submit(int, "x").result()
        with pytest.raises(WorkerDiedError, match="exited with status 1: farewell"):
            pool.submit(sys.exit, "farewell").result()
        assert list(pool.map(abs, range(-3, 0))) == [3, 2, 1]


def test_any_executor_gives_the_same_code(cnn):
    with ThreadPoolExecutor(2) as threads:
        results = [ge_mlir.compile(cnn, cache=False, executor=each) for each in (None, threads)]
    assert len({tuple(group.object_code for group in result.groups) for result in results}) == 1


def test_a_script_needs_no_main_guard(tmp_path):
    net = Net()
    (tmp_path / "m.onnx").write_bytes(
        net.model(*(net.op("Relu", net.input([n])) for n in range(1, 20))).SerializeToString()
    )
    (tmp_path / "script.py").write_text(
        "import ge_mlir, threading\n"
        "def work(): print(ge_mlir.compile(ge_mlir.load('m.onnx'), jobs=2, cache=False).ok)\n"
        "print('started')\n"
        "threading.Thread(target=work).start()\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("started\nTrue\n", "")


def cached(module, folder, **options):
    return [group.is_cached for group in ge_mlir.compile(module, cache=folder, **options).groups]


def test_the_cache_is_keyed_by_target_and_survives_damage(cnn, tmp_path):
    assert not any(cached(cnn, tmp_path))
    assert all(cached(cnn, tmp_path))
    entries = sorted(tmp_path.iterdir())
    entries[0].write_bytes(entries[1].read_bytes())
    entries[1].write_bytes(entries[1].read_bytes()[:-1])
    for entry in entries[2:]:
        entry.write_bytes(b"")
    assert not any(cached(cnn, tmp_path))
    assert not any(cached(cnn, tmp_path, target="cpu:neon"))
    np.testing.assert_allclose(
        ge_mlir.compile(cnn, cache=tmp_path).program.run([X])[0].sum(), 1, rtol=1e-6
    )


def test_the_cache_is_bounded_and_never_in_the_way(cnn, tmp_path, monkeypatch):
    monkeypatch.setenv("GE_MLIR_CACHE_BYTES", "5000")
    (tmp_path / "notes.txt").write_text("mine")
    cached(cnn, tmp_path)
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("*.kernel")) <= 5000
    assert not any(cached(cnn, tmp_path / "notes.txt"))


@pytest.fixture
def adder(tmp_path):
    net = Net()
    module = ge_mlir.load(net.model(net.op("Add", net.input([8]), net.input([8]))))
    ge_mlir.compile(module, dump_dir=tmp_path)
    path = tmp_path / "fusion_group_0/lowered_function.mlir"

    def edited(old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        return ge_mlir.compile(module, kernels={0: path}, dump_dir=tmp_path)

    return edited


def test_an_edited_kernel_is_used(adder):
    np.testing.assert_array_equal(
        adder("arith.addf", "arith.subf").program.run([[5] * 8, [3] * 8]), [[2] * 8]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "arith.addf",
            "arith.add",
            r"lowered_function.mlir:\d+:\d+: error: .*lowering failed: unknown op",
        ),
        ("ge.work_items", "ge.items", "expected one function with 'ge.work_items', found 0"),
        (
            "func.return",
            "%m = memref.alloc() : memref<1xf32>\n func.return",
            "codegen failed: 'memref.alloc' op cannot be part of a kernel",
        ),
        (
            "func.return",
            "%h = arith.constant 1.0 : bf16\n %g = arith.negf %h : bf16\n func.return",
            "expected integers, f16, f32, f64",
        ),
        (
            "func.return",
            '%p = llvm.call_intrinsic "llvm.a b"() : () -> i32\n func.return',
            "expected an intrinsic of LLVM that has a result, found 'llvm.a b'",
        ),
        (
            "memref<8xf32>",
            "memref<9xf32>",
            "expected operand 0 as memref<8xf32>, found memref<9xf32>",
        ),
        (
            "ge.operand = 1",
            "ge.operand = 2",
            "expected one of the group's 2 operands, found operand 2",
        ),
        ("ge.result = 0", "ge.operand = 0", "expected a kernel that writes 1 result, found 0"),
        (
            "ge.operand = 1",
            'ge.packing = ["reshape 8"], ge.operand = 1',
            "operand 1 is not a constant",
        ),
    ],
)
def test_a_wrongly_edited_kernel_is_refused(adder, old, new, message):
    with pytest.raises(GeError, match=message):
        adder(old, new).require_program()


def test_an_op_that_a_pass_builds_and_discards_keeps_nothing_alive():
    class Careless(ModulePass):
        name = "careless"

        def apply(self, context, module):
            (exp,) = [op for op in module.walk() if isinstance(op, ge.Exp)]
            ge.Relu(exp.y)

    module = ge_mlir.parse("""
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %unused = ge.Exp(%x) : (tensor<4xf32>) -> tensor<4xf32>
          %y = ge.Neg(%x) : (tensor<4xf32>) -> tensor<4xf32>
          func.return %y : tensor<4xf32>
        }""")
    result = ge_mlir.compile(module, passes=[Careless()], stage="fusion")
    assert [group.title for group in result.groups] == ["Neg"]


@pytest.mark.parametrize(
    "name", ["fusion_group_0/lowered_function.mlir", "program.mlir", "passes/00_input.mlir"]
)
def test_a_new_dump_keeps_what_was_edited(name, tmp_path):
    net = Net()
    module = ge_mlir.load(net.model(net.op("Add", net.input([200]), net.random([200]))))
    ge_mlir.compile(module, dump_dir=tmp_path)
    text = (path := tmp_path / name).read_text()
    for folder in ("edited", "edited1"):
        ge_mlir.compile(module, dump_dir=tmp_path)
        assert not (tmp_path / folder).exists()
        path.write_text(f"{text}// {folder}\n")
        with pytest.warns(UserWarning, match=f"was edited, and is now '.*/{folder}/{name}'"):
            ge_mlir.compile(module, dump_dir=tmp_path)
    for folder in ("edited", "edited1"):
        assert (tmp_path / folder / name).read_text() == f"{text}// {folder}\n"
        ge_mlir.load(tmp_path / folder / name)  # it has its weights
    assert path.read_text() == text


def test_a_dump_without_checksums_is_kept_whole_with_one_warning(tmp_path):
    net = Net()
    module = ge_mlir.load(net.model(net.op("Add", net.input([200]), net.random([200]))))
    ge_mlir.compile(module, dump_dir=tmp_path)
    (tmp_path / ".checksums").unlink()
    texts = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("*.mlir")}
    with pytest.warns(UserWarning, match="no checksum may hold edits") as caught:
        ge_mlir.compile(module, dump_dir=tmp_path)
    assert len(caught) == 1
    assert {name: (tmp_path / "edited" / name).read_text() for name in texts} == texts


def test_a_copy_within_a_dump_keeps_its_weights(tmp_path):
    def adding(number):
        net = Net()
        return ge_mlir.load(
            net.model(net.op("Add", net.input([200]), np.arange(200, dtype="f") * number))
        )

    ge_mlir.compile(adding(2), dump_dir=tmp_path)
    group = tmp_path / "fusion_group_0"
    (group / "mine.mlir").write_text((group / "group.mlir").read_text())
    with pytest.warns(UserWarning, match="edited/fusion_group_0/mine.mlir"):
        ge_mlir.compile(adding(3), dump_dir=tmp_path)
    mine = ge_mlir.load(tmp_path / "edited/fusion_group_0/mine.mlir")
    assert ge_mlir.evaluate(mine, [np.zeros(200, "f")])[0][1] == 2


def test_a_kernel_that_was_given_to_one_dump_is_kept_by_the_next(adder, tmp_path):
    module = adder("arith.addf", "arith.subf").module
    with pytest.warns(UserWarning, match="was edited"):
        ge_mlir.compile(module, dump_dir=tmp_path)
    assert "arith.subf" in (tmp_path / "edited/fusion_group_0/lowered_function.mlir").read_text()


def test_the_key_of_the_cache_covers_every_file_and_its_name(tmp_path):
    digests = []
    for name in ("runtime/abi.py", "formats/mlir/parser.py", "backends/table.json"):
        (tmp_path / name).parent.mkdir(parents=True)
        for text in ("", "1"):
            (tmp_path / name).write_text(text)
            digests.append(source_digest.__wrapped__(tmp_path))
    assert len(set(digests)) == 6
    (tmp_path / "runtime/__pycache__").mkdir()
    (tmp_path / "runtime/__pycache__/abi.pyc").write_text("1")
    assert source_digest.__wrapped__(tmp_path) == digests[-1]
