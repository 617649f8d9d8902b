"""A pytest plug-in that keeps each program that the tests emulate, compiled for a GPU.

With it go the inputs, and the outputs that the test held it to: onnxruntime's where it compared
with those, and otherwise the emulator's own, which its other assertions accepted.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import ge_mlir
from ge_mlir.tensors.inputs import bind_inputs

_EMULATOR_TOLERANCE = 1e-5


def pytest_addoption(parser):
    parser.addoption("--record-to", type=Path)
    parser.addoption("--record-arch")


class Recorder:
    def __init__(self, arch):
        self.arch, self.compile = arch, ge_mlir.compile
        self.programs = []
        """Pairs of a program for the GPU and its runs."""

    def recording_compile(self, module, **options):
        result = self.compile(module, **options)
        emulated = result.program if options.get("target") == "ptx:emulate" else None
        if emulated and all(port.spec.is_static for port in emulated.inputs):
            for_gpu = self.compile(module, **options | {"target": f"ptx:{self.arch}"})
            self.programs.append((for_gpu.require_program(), runs := []))
            emulated.run = self._recording(emulated, runs)
        return result

    @staticmethod
    def _recording(program, runs):
        run, (names, specs) = program.run, zip(*program.inputs, strict=True)

        def recording_run(inputs=(), threads=None):
            arrays = [x.copy() for x in bind_inputs(inputs, names, specs, program.defaults)]
            entry = {"inputs": arrays, "outputs": [], "tolerance": _EMULATOR_TOLERANCE}
            if threads is None or threads == 1:  # any other is a repeat
                runs.append(entry)
            try:
                entry["outputs"] = run(inputs, threads)
            except ge_mlir.GeError as error:
                entry["error"] = error.message
                raise
            return entry["outputs"]

        return recording_run

    def compared(self, found, expected, tolerance):
        for entry in (entry for _, runs in self.programs for entry in runs):
            if entry["outputs"] is found:
                entry |= {"outputs": expected, "tolerance": tolerance}

    def save(self, stem):
        for number, (program, runs) in enumerate(self.programs):
            arrays = {
                f"{role}_{run}_{index}": array.view(f"u{array.itemsize}")
                for run, entry in enumerate(runs)
                for role in ("inputs", "outputs")
                for index, array in enumerate(entry.pop(role))
            }
            if runs:
                program.save(f"{stem}.{number}.gem")
                np.savez_compressed(f"{stem}.{number}.npz", **arrays)
                Path(f"{stem}.{number}.json").write_text(json.dumps(runs))


@pytest.fixture(autouse=True)
def record(request, monkeypatch):
    from helpers import oracle

    recorder, assert_agree = Recorder(request.config.option.record_arch), oracle.assert_agree

    def recording_assert(found, expected, tolerance=1e-4):
        assert_agree(found, expected, tolerance)
        recorder.compared(found, expected, tolerance)

    monkeypatch.setattr(ge_mlir, "compile", recorder.recording_compile, raising=False)
    monkeypatch.setattr(oracle, "assert_agree", recording_assert)
    yield
    name = re.sub(r"\W+", "-", request.node.name.removeprefix("test_")).strip("-")
    recorder.save(request.config.option.record_to / name)
