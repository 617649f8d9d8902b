"""A stand-in for NVIDIA's driver, so that the launcher is tested with no GPU. See libcuda.c."""

import ctypes
import gc
import os
import pickle
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from ge_mlir.runtime.cuda import driver, gpu
from ge_mlir.runtime.jit import Library

from tools import ROOT
from tools.checks import cuda_wheels

COMPILER = shutil.which("cc")
IS_AVAILABLE = bool(COMPILER and cuda_wheels.INCLUDE)
_INTS = ("capability", "version", "device_count", "newest_ptx")


_STARTUP = """
import atexit, os, pathlib, pickle, sys, threading, weakref
from helpers import stand_in
cuda = stand_in.StandIn("libcuda.so.1")
weakref.finalize(cuda, int)  # so that finalizers stop working only after the check
@atexit.register
def check():
    if threading.active_count() == 1:
        vars(sys.modules["__main__"]).clear()
        stand_in.forget_driver()
        cuda.library.check_all_is_freed()
    if cuda["complaints"]:
        print(cuda["complaints"].decode(), flush=True)
        os._exit(70)
for kernel in pickle.loads(pathlib.Path(__file__).with_name("kernels").read_bytes()):
    cuda.register(*kernel)
"""


def compile_c(*arguments, source=None):
    command = [COMPILER, "-std=gnu11", "-Wall", "-Werror", f"-I{cuda_wheels.INCLUDE}", *arguments]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@cache
def library_bytes():
    with TemporaryDirectory() as folder:
        source = Path(__file__).with_name("libcuda.c")
        compile_c("-shared", "-fPIC", "-pthread", source, "-o", f"{folder}/library")
        return Path(folder, "library").read_bytes()


class StandIn:
    """One copy of the library, whose variables are items."""

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.registered, self._code = [], []

    def _variable(self, name):
        texts = {"complaints": ctypes.c_char * 4096, "crashing_kernel": ctypes.c_char * 256}
        type = texts.get(name, ctypes.c_int if name in _INTS else ctypes.c_long)
        return type.in_dll(self.library, name)

    def __getitem__(self, name):
        return self._variable(name).value

    def __setitem__(self, name, value):
        self._variable(name).value = value

    def register(self, name, code, grid, sizes, alignments):
        self.registered.append((name, code, grid, sizes, alignments))
        self._code.append(Library([code], [name]))
        longs = ctypes.c_long * len(sizes)
        self.library.register_kernel(
            name.encode(),
            ctypes.c_void_p(self._code[-1].address(name)),
            *map(ctypes.c_long, (grid, len(sizes))),
            longs(*sizes),
            longs(*alignments),
        )

    def for_other_processes(self, folder):
        """The environment in which a new Python finds a stand-in that knows these kernels."""
        folder.mkdir()
        (folder / "libcuda.so.1").write_bytes(library_bytes())
        (folder / "kernels").write_bytes(pickle.dumps(self.registered))
        (folder / "sitecustomize.py").write_text(_STARTUP)
        paths = [folder, ROOT / "test", ROOT]
        return {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": os.pathsep.join(map(str, paths))}

    def learn(self, arch, kernel):
        """Register a lowered kernel, with the size and alignment of each buffer."""
        from ge_mlir.backends.emit.interface import KernelInterface
        from ge_mlir.backends.targets import find_backend

        alignments = [memref.type.element_type.size for memref in kernel.args]
        sizes = [m.type.element_type.size * m.type.element_count() for m in kernel.args]
        code = find_backend("ptx", arch, emulate=True).generate(kernel)
        interface = KernelInterface.of(kernel)
        self.register(interface.name, code, interface.work_items, sizes, alignments)


def forget_driver():
    driver.load_driver.cache_clear()
    gpu._opened.cache_clear()
    gc.collect()


@contextmanager
def installed():
    """Make a new stand-in the driver. It runs the kernels that this process then compiles."""
    from ge_mlir.backends.ptx.backend import PtxBackend
    from ge_mlir.driver.jobs import scheduling

    def generate(backend, kernel, listings=None, original=PtxBackend.generate):
        ptx = original(backend, kernel, listings)
        if type(backend) is PtxBackend:
            stand_in.learn(backend.arch, kernel)
        return ptx

    with TemporaryDirectory() as folder:
        (path := Path(folder, driver.LIBRARY)).write_bytes(library_bytes())
        stand_in = StandIn(path)
        with (
            mock.patch.object(driver, "LIBRARY", str(path)),
            mock.patch.object(PtxBackend, "generate", generate),
            mock.patch.object(scheduling, "usable_cores", lambda: 1),
            mock.patch.dict("os.environ", GE_MLIR_CACHE_DIR=f"{folder}/cache"),
        ):
            forget_driver()
            try:
                yield stand_in
            finally:
                forget_driver()
    assert stand_in["complaints"].decode() == ""
