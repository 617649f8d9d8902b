"""Running a program as a C library, in its own process: under a leak checker, or under qemu."""

import atexit
import shutil
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import ge_mlir
from ge_mlir.backends import targets
from ge_mlir.backends.cpu import target
from ge_mlir.runtime.abi import SEED

_RUN, _RESET, _SEED = 1, 2, 3
_CROSS = "aarch64-linux-gnu-gcc"
_QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"


class Failure(ge_mlir.GeError):
    def __init__(self, message, status=None):
        super().__init__(message)
        self.status = status


class Raw(NamedTuple):
    """A tensor as C passes it, however wrong. None stands for NULL."""

    rank: int
    shape: list | None
    data: bytes | None


@cache
def _folder():
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
    return Path(folder)


@cache
def _runner(*compiler):
    path = _folder() / "".join(compiler)
    subprocess.run(
        [*compiler, Path(__file__).with_name("runner.c"), "-ldl", "-o", path], check=True
    )
    return path


def _block(data):
    return struct.pack("q", -1 if data is None else len(data)) + (data or b"")


class CSession:
    def __init__(self, process, outputs):
        self._process, self._dtypes = process, [port.spec.dtype.numpy for port in outputs]
        if message := self._received():
            raise Failure(message.decode())

    def _send(self, *parts):
        self._process.stdin.write(
            b"".join(struct.pack("q", x) if isinstance(x, int) else x for x in parts)
        )
        self._process.stdin.flush()

    def _received(self):
        return self._process.stdout.read(*struct.unpack("q", self._process.stdout.read(8)))

    def reset(self):
        self._send(_RESET)

    def run(self, inputs, seed=None):
        self._send(*[] if seed is None else [_SEED, struct.pack("Q", seed)])
        sizes = np.int64([dtype.itemsize for dtype in self._dtypes])
        self._send(_RUN, len(inputs), len(sizes), _block(sizes.tobytes()))
        for x in inputs:
            rank, shape, data = x if isinstance(x, Raw) else (x.ndim, x.shape, x.tobytes())
            self._send(
                rank, _block(None if shape is None else np.int64(shape).tobytes()), _block(data)
            )
        if status := int.from_bytes(self._received(), "little"):
            raise Failure(self._received().decode(), status)
        pairs = [(np.frombuffer(self._received(), np.int64), self._received()) for _ in sizes]
        return [
            np.frombuffer(y, dtype).reshape(shape)
            for (shape, y), dtype in zip(pairs, self._dtypes, strict=True)
        ]


@contextmanager
def in_c(program, threads=3, *, under=()):
    """A session in a process with an empty environment. It must end without a leak."""
    if program._executable.triple.startswith("aarch64"):
        under, runner = _QEMU, _runner(_CROSS)
    else:
        runner = _runner("cc") if under else _runner("cc", "-fsanitize=address")
    with tempfile.TemporaryDirectory() as folder:
        program.save(library := Path(folder, "m.so"))
        command = [*(shutil.which(word) or word for word in under), runner, library, str(threads)]
        settings = {"ASAN_OPTIONS": "allocator_may_return_null=1"}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=settings
        ) as process:
            yield CSession(process, program.session().outputs)
        assert process.returncode == 0


def run_everything_emulated():
    """Make the target `cpu` mean NEON, and run such programs under qemu."""
    find, run = target.find_target, ge_mlir.Program._run

    def as_neon(name):
        is_plain = isinstance(name, str) and name.partition(":no-")[0] == "cpu"
        if not is_plain:
            pytest.skip("it is for another target")
        return find(name.replace("cpu", "cpu:neon", 1))

    def emulated(program, inputs, threads):
        executable = program._executable
        if not executable.triple.startswith("aarch64"):
            return run(program, inputs, threads)
        if program.fallbacks or program.compiles_when_run:
            pytest.skip("it cannot be a C library")
        arrays = program._bind(inputs)
        seed = (
            int(arrays.pop()) if executable.inputs and executable.inputs[-1].name == SEED else None
        )
        with in_c(program, threads or 2) as session:
            try:
                return [y.copy() for y in session.run(arrays, seed)]
            except Failure as failure:
                if "does not serve" in failure.message:
                    pytest.skip("Python would compile it again")
                raise

    targets._ptx_backend = lambda *_: pytest.skip("it is for another target")
    targets.find_target, ge_mlir.Program._run = as_neon, emulated
