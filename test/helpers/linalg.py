"""Judging converted graphs by upstream's own tools, which lower them to loops and run them."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import ge_mlir
from ge_mlir.backends.linalg.tensors import held_as
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.runtime.codegen import CodeGenerator
from ge_mlir.runtime.host import host_triple, llvm
from ge_mlir.transforms.rewrite.editing import clone_module

MLIR_OPT, TRANSLATE = (shutil.which(f"mlir-{name}-22") for name in ("opt", "translate"))
needs_mlir = pytest.mark.skipif(not (MLIR_OPT and shutil.which("cc")), reason="needs mlir-opt")
DIALECTS = {"builtin", "func", "tensor", "linalg", "arith", "math", "scf"}
_TO_LLVM = [
    "--llvm-request-c-wrappers",
    "--convert-tensor-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--memref-expand",
    "--arith-expand=include-bf16",
    "--convert-scf-to-cf",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def converted(module, options=""):
    ge_mlir.run_passes(module := clone_module(module), f"convert-ge-to-linalg{{{options}}}")
    return module


def upstream(text, *flags, tool=MLIR_OPT):
    done = subprocess.run([tool, *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def _descriptor(array):
    strides = [stride // array.itemsize for stride in array.strides]
    return np.int64([array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides])


class Library:
    """The functions of a converted module, as mlir-opt lowers them."""

    def __init__(self, text):
        source = upstream(upstream(text, *_TO_LLVM), "--mlir-to-llvmir", tool=TRANSLATE)
        llvm()
        folder = Path(MLIR_OPT).resolve().parents[1] / "lib"
        with tempfile.TemporaryDirectory() as work:
            code, library = Path(work, "f.o"), Path(work, "f.so")
            code.write_bytes(CodeGenerator(host_triple(), "generic").object_code(source))
            copying = next(folder.glob("libmlir_c_runner_utils.so*"))
            flags = "-shared", f"-Wl,-rpath,{folder}", "-lm"
            subprocess.run(["cc", code, copying, *flags, "-o", library], check=True)
            self._library = ctypes.CDLL(library)

    def run(self, function, inputs):
        """`function` is the one that was converted, which knows its element types."""
        arrays = [np.array(x, order="C") for x in inputs]
        descriptors = [*map(_descriptor, arrays)]
        specs = [ge.spec_of(y) for y in function.body.block.last_op.operands]
        results = np.zeros(sum(3 + 2 * spec.rank for spec in specs), np.int64)
        pointers = [ctypes.c_void_p(x.ctypes.data) for x in (results, *descriptors)]
        self._library[f"_mlir_ciface_{function.sym_name.data}"](*pointers)
        outputs, words = [], iter(results.tolist())
        for spec in specs:
            _, data, offset, *shape = [next(words) for _ in range(3 + 2 * spec.rank)]
            shape, held = shape[: spec.rank], np.dtype(held_as(spec.dtype).numpy)
            size = int(np.prod(shape)) * held.itemsize
            content = ctypes.string_at(data + offset * held.itemsize, size) if size else b""
            array = np.frombuffer(content, held).reshape(shape)
            array = array.view(np.uint8) & 1 if held.kind == "b" else array
            own = spec.dtype.numpy
            outputs.append(array.view(own) if spec.dtype.is_float else array.astype(own))
        return outputs


def as_linalg(module):
    """A function from the inputs, in order, to the outputs."""
    new = converted(module)
    assert {op.name.partition(".")[0] for op in new.walk()} <= DIALECTS
    library = Library(ge_mlir.to_mlir(new))
    return lambda inputs: library.run(entry_function(module), inputs)
