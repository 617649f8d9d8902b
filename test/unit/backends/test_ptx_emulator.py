"""GPU kernels written by hand: what the emulator runs, what it catches, and what is refused."""

import numpy as np
import pytest

import ge_mlir

MODEL = """
func.func @main(%x: tensor<128xf32>) -> tensor<128xf32> {
  %y = ge.Neg(%x) : (tensor<128xf32>) -> tensor<128xf32>
  func.return %y : tensor<128xf32>
}"""
KERNEL = """
!global = memref<128xf32>
!bytes = memref<?xi8, #gpu.address_space<workgroup>>
!tile = memref<64xf32, #gpu.address_space<workgroup>>
func.func @k(%in: !global {ge.operand = 0}, %out: !global {ge.result = 0}, %status: memref<1xi32>)
    attributes {gpu.known_grid_size = array<i32: 2, 1, 1>,
                gpu.known_block_size = array<i32: 64, 1, 1>, ge.scratch_bytes = 256} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %one = arith.constant 1 : i32
  %warp = arith.constant 32 : i32
  %thread = gpu.thread_id x
  %block = gpu.block_id x
  %threads = gpu.block_dim x
  %first = arith.muli %block, %threads : index
  %at = arith.addi %first, %thread : index
  %after = arith.addi %thread, %c1 : index
  %next = arith.remui %after, %threads : index
  %bytes = gpu.dynamic_shared_memory : !bytes
  %tile = memref.view %bytes[%c0][] : !bytes to !tile
  %x = memref.load %in[%at] : !global
  BODY
  memref.store %y, %out[%at] : !global
  func.return
}"""
X = np.arange(128, dtype=np.float32)
BLOCKS = X.reshape(2, 64)

WRITE = "memref.store %x, %tile[%thread] : !tile\n"
READ_NEXT = "%y = memref.load %tile[%next] : !tile\n"
ROTATE_THRICE = """
  %y, %other = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x, %b = %x) -> (f32, f32) {
    memref.store %a, %tile[%thread] : !tile
    gpu.barrier
    %moved = memref.load %tile[%next] : !tile
    gpu.barrier // before the next turn writes
    scf.yield %b, %moved : f32, f32
  }"""
ONLY_THE_FIRST_BLOCK = f"""
  %is_first = arith.cmpi eq, %block, %c0 : index
  %y = scf.if %is_first -> (f32) {{
    {WRITE} gpu.barrier
    %moved = memref.load %tile[%next] : !tile
    scf.yield %moved : f32
  }} else {{
    scf.yield %x : f32
  }}"""
SHUFFLE = "%y, %valid = gpu.shuffle xor %x, %one, %warp : f32\n"
SIZES = """
  %blocks = gpu.grid_dim x
  %height = gpu.block_dim y
  %z = gpu.thread_id z
  %some = arith.addi %blocks, %height : index
  %sum = arith.addi %some, %z : index
  %number = arith.index_cast %sum : index to i32
  %y = arith.sitofp %number : i32 to f32"""

VIEWS = """
  %same = memref.view %bytes[%c0][] : !bytes to !tile
  %c128 = arith.constant 128 : index
  %upper = memref.view %bytes[%c128][] : !bytes to memref<32xf32, #gpu.address_space<workgroup>>
  %octets = memref.view %bytes[%c0][] : !bytes to memref<256xi8, #gpu.address_space<workgroup>>
  %is_first = arith.cmpi eq, %block, %c0 : index
  %chosen = arith.select %is_first, %tile, %same : !tile
"""
READ_UPPER = "%y = memref.load %upper[%c0] : memref<32xf32, #gpu.address_space<workgroup>>\n"
READ_OCTET = "%o = memref.load %octets[%c3] : memref<256xi8, #gpu.address_space<workgroup>>\n"
PLAIN = "%y = arith.negf %x : f32"


@pytest.fixture
def compile_kernel(tmp_path):
    def compile(body, old="", new="", target="ptx:emulate"):
        assert old in KERNEL
        (tmp_path / "k.mlir").write_text(KERNEL.replace("BODY", body).replace(old, new))
        kernels = {0: tmp_path / "k.mlir"}
        return ge_mlir.compile(ge_mlir.parse(MODEL), target=target, kernels=kernels)

    return compile


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{WRITE} gpu.barrier\n {READ_NEXT}", np.roll(BLOCKS, -1, 1)),
        (ROTATE_THRICE, np.roll(BLOCKS, -1, 1)),
        (ROTATE_THRICE.replace("%y, %other", "%other, %y"), np.roll(BLOCKS, -2, 1)),
        (ONLY_THE_FIRST_BLOCK, [np.roll(BLOCKS[0], -1), BLOCKS[1]]),
        (SHUFFLE, X.reshape(-1, 2)[:, ::-1]),
        (SIZES, np.full(128, 3)),
        (f"{VIEWS} {WRITE} gpu.barrier\n {READ_UPPER}", np.repeat(BLOCKS[:, 32], 64)),
        (
            f"{VIEWS} {WRITE} gpu.barrier\n {READ_OCTET} {READ_NEXT.replace('%tile', '%chosen')}",
            np.roll(BLOCKS, -1, 1),
        ),
    ],
    ids=["barrier", "loop", "loop's second value", "branch", "shuffle", "sizes", "view", "choice"],
)
def test_threads_see_each_other_as_on_a_gpu(compile_kernel, body, expected):
    (found,) = compile_kernel(body).require_program().run([X])
    np.testing.assert_array_equal(found, np.ravel(expected))


VECTOR = "%v = vector.load %tile[%c1] : !tile, vector<4xf32>\n %y = arith.negf %x : f32"


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (f"{WRITE} %y = memref.load %tile[%c0] : !tile", "race for shared memory"),
        (f"memref.store %x, %tile[%c0] : !tile\n {SHUFFLE}", "race for shared memory"),
        # In these two the loops over the threads happen to come in the right order.
        (ROTATE_THRICE.replace("gpu.barrier //", "//"), "race for shared memory"),
        (WRITE + SHUFFLE.replace("%y", "%z") + READ_NEXT, "race for shared memory"),
        (READ_NEXT, "reads shared memory that none has written"),
        (f"{WRITE} gpu.barrier\n {READ_NEXT}".replace("%next", "%after"), "outside a buffer"),
        (
            "%i = arith.subi %at, %c1 : index\n %y = memref.load %in[%i] : !global",
            "outside a buffer",
        ),
        (f"{WRITE} gpu.barrier\n {VECTOR}", "not aligned to its size"),
    ],
    ids=["read", "write", "loop", "shuffle", "unwritten", "shared", "global", "vector"],
)
def test_a_fault_that_a_gpu_might_hide_is_caught(compile_kernel, body, fault):
    program = compile_kernel(body).require_program()
    with pytest.raises(ge_mlir.GeError, match=rf"{fault}.* in fusion_group_0 \(Neg\)"):
        program.run([X])


@pytest.mark.parametrize(
    "read",
    [READ_NEXT.replace("%tile", view) for view in ("%same", "%chosen")]
    + [READ_UPPER, READ_OCTET + PLAIN],
    ids=["second view", "choice", "offset", "other type"],
)
def test_a_race_is_caught_through_any_view(compile_kernel, read):
    body = f"{VIEWS} {WRITE} gpu.barrier\n {read}\n BARRIER {WRITE}"
    compile_kernel(body.replace("BARRIER", "gpu.barrier\n")).require_program().run([X])
    with pytest.raises(ge_mlir.GeError, match="race for shared memory"):
        compile_kernel(body.replace("BARRIER", "")).require_program().run([X])


def test_a_chosen_view_keeps_its_own_place(compile_kernel):
    body = f"""
      %c256 = arith.constant 256 : index
      %second = memref.view %bytes[%c256][] : !bytes to !tile
      %is_any = arith.cmpi ult, %block, %c3 : index
      %chosen = arith.select %is_any, FIRST, OTHER : !tile
      {WRITE} gpu.barrier
      {READ_NEXT.replace("%tile", "%chosen")}"""

    def run(first, other):
        text = body.replace("FIRST", first).replace("OTHER", other)
        return compile_kernel(text, "bytes = 256", "bytes = 512").require_program().run([X])[0]

    np.testing.assert_array_equal(run("%tile", "%second"), np.roll(BLOCKS, -1, 1).ravel())
    with pytest.raises(ge_mlir.GeError, match="none has written"):
        run("%second", "%tile")


IF_LOADED = ONLY_THE_FIRST_BLOCK.replace(
    "%is_first = arith.cmpi eq, %block, %c0 : index",
    "%head = memref.load %in[%c0] : !global\n %is_first = arith.cmpf oeq, %head, %head : f32",
)
CARRIED = """
  %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%n = %c1) -> (index) {
    scf.for %j = %c0 to %n step %c1 { gpu.barrier }
    scf.yield %thread : index
  }
"""
CARRIED_MEMREF = """
  %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%m = %tile) -> (!tile) {
    gpu.barrier
    scf.yield %m : !tile
  }
"""
CHOICE = """
  %is_first = arith.cmpi eq, %thread, %c0 : index
  %either = arith.select %is_first, %in, %out : !global"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (IF_LOADED, "'scf.if' op holds a barrier or a shuffle, so it may depend on no thread id"),
        (CARRIED_MEMREF + PLAIN, "'scf.for' op may not choose a memref"),
        (f"{CHOICE}\n {PLAIN}", "may not choose a memref"),
        (f"%v = vector.load %status[%c0] : memref<1xi32>, vector<2xi32>\n {PLAIN}", "2 or more"),
    ],
)
def test_what_only_the_emulator_refuses(compile_kernel, body, message):
    assert message in compile_kernel(body).message
    assert compile_kernel(body, target="ptx").ok


@pytest.mark.parametrize("target", ["ptx", "ptx:emulate"])
@pytest.mark.parametrize(
    ("body", "old", "new", "message"),
    [
        ("%y = math.sin %x : f32", "", "", "'math.sin' op has no instruction in PTX"),
        (SHUFFLE.replace("xor", "up"), "", "", "expected an xor of an i32 or f32"),
        (ONLY_THE_FIRST_BLOCK.replace("%block", "%thread"), "", "", "'scf.if' op holds a barrier"),
        (IF_LOADED.replace("%in[%c0]", "%in[%at]"), "", "", "may depend on no thread id"),
        (ROTATE_THRICE.replace("to %c3", "to %thread"), "", "", "may depend on no thread id"),
        (CARRIED + PLAIN, "", "", "'scf.for' op holds a barrier, so"),
        (SHUFFLE, "i32: 64", "i32: 48", "in whole warps of 32"),
        (f"%m = memref.alloca() : memref<2xf32>\n {PLAIN}", "", "", "cannot be part of a kernel"),
        (VECTOR.replace("4x", "3x"), "", "", "expected 1, 2 or 4 lanes in shared memory"),
        (PLAIN, "i32: 64", "i32: 2048", "expected at most 1024 threads in a block, found 2048"),
        (PLAIN, "i32: 2, 1", "i32: 2, 2", "expected 'gpu.known_grid_size' to be array<i32: N, 1"),
        (PLAIN, "= 256", "= 50000", "expected at most 49152 bytes of shared memory"),
        (PLAIN, "= 256", "= 128", "within the 128 bytes of shared memory, found 0 to 256"),
        (PLAIN, "= 256", "= 256, ge.index_bits = 16", "expected 'ge.index_bits' to be 32"),
        (PLAIN, "%bytes[%c0]", "%bytes[%thread]", "expected a static view of shared memory"),
        (PLAIN, "<workgroup>", "<private>", "expected a memref in workgroup memory"),
        (PLAIN, "memref<1xi32>", "i32", "expected the type (memrefs..., memref<1xi32>) -> ()"),
    ],
)
def test_what_ptx_cannot_hold_is_refused(compile_kernel, target, body, old, new, message):
    result = compile_kernel(body, old, new, target)
    assert message in result.message and "k.mlir:" in result.message


def test_a_kernel_for_the_other_target_is_refused(compile_kernel, tmp_path):
    assert (
        "is a GPU kernel; compile it with --target ptx"
        in compile_kernel(PLAIN, target="cpu").message
    )
    module = ge_mlir.parse(MODEL)
    (tmp_path / "cpu.mlir").write_text(ge_mlir.compile(module).groups[0].lowered_function)
    result = ge_mlir.compile(module, target="ptx", kernels={0: tmp_path / "cpu.mlir"})
    assert "is a CPU kernel; compile it with --target cpu" in result.message


def test_a_buffer_of_unknown_size_cannot_be_checked(compile_kernel):
    assert "expected a memref of static size" in compile_kernel(PLAIN, "<128x", "<?x").message


def test_every_symbol_is_one_that_ptx_can_spell(tmp_path):
    module = ge_mlir.parse("""
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %y = ge.fusion_group(%x) ({
          ^bb0(%a: tensor<4xf32>):
            ge.yield %a : tensor<4xf32>
          }) : (tensor<4xf32>) -> tensor<4xf32>
          func.return %y : tensor<4xf32>
        }""")
    (group,) = ge_mlir.compile(module, target="ptx", dump_dir=tmp_path).groups
    assert f".entry {group.kernel}(" in group.assembly and group.kernel.startswith("copy_")
    renamed = (tmp_path / "program.mlir").read_text().replace(group.kernel, "a.b")
    result = ge_mlir.compile(ge_mlir.parse(renamed), target="ptx")
    assert "expected a name that PTX can spell, found 'a.b'" in result.message


def test_two_files_with_one_kernel_are_one_task(tmp_path):
    module = ge_mlir.parse("""
        func.func @main(%a: tensor<128xf32>, %b: tensor<128xf32>)
            -> (tensor<128xf32>, tensor<128xf32>) {
          %x = ge.Neg(%a) : (tensor<128xf32>) -> tensor<128xf32>
          %y = ge.Neg(%b) : (tensor<128xf32>) -> tensor<128xf32>
          func.return %x, %y : tensor<128xf32>, tensor<128xf32>
        }""")
    files, totals = {n: tmp_path / f"{n}.mlir" for n in range(2)}, []
    for file in files.values():
        file.write_text(KERNEL.replace("BODY", PLAIN))
    result = ge_mlir.compile(
        module, target="ptx:emulate", kernels=files, progress=lambda _, total: totals.append(total)
    )
    np.testing.assert_array_equal(result.require_program().run([X, -X]), [-X, X])
    assert totals == [1]
