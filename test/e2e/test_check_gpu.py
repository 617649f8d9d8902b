"""The parts of `make check-gpu`, on the stand-in driver and with a small network."""

import argparse
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

import ge_mlir

from helpers import oracle
from helpers.native import EMULATED, Net
from tools.checks.gpu import cases, networks, prepare, recording, run, timing


def record(folder):
    """Two cases: one that onnxruntime checks, and one that must raise."""
    folder.mkdir()
    net, recorder = Net(), recording.Recorder("sm_80")
    product = net.model(net.op("MatMul", net.input([9, 20]), net.weight([20, 7])))
    program = recorder.recording_compile(ge_mlir.load(product), target=EMULATED).program
    recorder.compared(program.run(net.feed), oracle.run(product, net.feed), 1e-4)
    net = Net()
    picked = net.model(net.op("Gather", net.input([3]), net.input(value=[5])))
    with pytest.raises(ge_mlir.GeError, match="out of range"):
        recorder.recording_compile(ge_mlir.load(picked), target=EMULATED).program.run(net.feed)
    recorder.save(folder / "case")


def test_recorded_cases_pass_and_a_wrong_output_or_a_missing_error_does_not(cuda, tmp_path, capsys):
    record(folder := tmp_path / "cases")
    assert cases.check_cases(folder)
    assert capsys.readouterr().out == "Kernel cases: 2 right, 0 wrong, 0 skipped\n"
    for number, name in enumerate(("outputs_0_0", "inputs_0_1")):
        arrays = dict(np.load(folder / f"case.{number}.npz"))
        arrays[name].flat[-1] = 0
        np.savez(folder / f"case.{number}.npz", **arrays)
    assert not cases.check_cases(folder)
    printed = capsys.readouterr().out
    assert "wrong: case.0: off by" in printed and "wrong: case.1: expected the error" in printed


@pytest.mark.parametrize(
    ("found", "error"),
    [([2, np.nan, 1], 0), ([2, np.nan, 1.5], 0.25), ([2, 0, 1], np.inf), ([np.nan] * 3, np.inf)],
)
def test_an_error_is_a_share_of_the_largest_value(found, error):
    assert cases.error_of(np.float32(found), np.float32([2, np.nan, 1])) == error


class Small(torch.nn.Module):
    """The compiler folds a scale into its first weight, and joins the other two."""

    def __init__(self):
        super().__init__()
        self.first = torch.nn.Sequential(*networks.normalised_convolution(3, 144, 7, 56))
        self.left, self.right = (torch.nn.Linear(144, 144) for _ in range(2))

    def forward(self, x):
        x = self.first(x).flatten(2).transpose(1, 2)
        return self.left(x) * self.right(x)


def test_a_model_travels_without_its_weights(cuda, tmp_path, monkeypatch):
    monkeypatch.setitem(networks.NETWORKS, "small", Small)
    prepare.write_model(tmp_path, model := run.Model("small", 2, "float32"), "sm_80")
    assert not any(
        x.nbytes > 4096 for x in prepare.read_gem(tmp_path / f"{model.stem}.gem").constants
    )
    network, (x,) = networks.seeded_network("small", "float32"), networks.seeded_inputs(*model)
    program = timing.rebuilt_program(tmp_path / f"{model.stem}.gem", network)
    oracle.assert_agree(program.run([x]), [network(torch.from_numpy(x)).numpy()])


def test_the_bundle_fits_its_room_and_runs_with_numpy_alone(cuda, tmp_path, monkeypatch, capsys):
    def record_with_a_large_case(folder, _):
        record(folder)
        for suffix in ("gem", "npz", "json"):
            (folder / f"large.0.{suffix}").write_bytes(os.urandom(50_000))

    monkeypatch.setattr(prepare, "record_cases", record_with_a_large_case)
    run.add_options(parser := argparse.ArgumentParser())
    prepare.write_bundle(
        bundle := tmp_path / "b.zip", "sm_80", parser.parse_args(["--models"]), 1e5
    )
    assert "too large for the bundle: large.0" in capsys.readouterr().out
    with zipfile.ZipFile(bundle) as held:
        assert sum(e.compress_size for e in held.infolist() if e.filename[-3:] != ".py") < 1e5
    environment = os.environ | cuda.for_other_processes(tmp_path / "driver")
    for name in ("xdsl", "llvmlite", "onnx", "onnxruntime", "ml_dtypes", "pytest"):
        (tmp_path / f"driver/{name}.py").write_text("raise ModuleNotFoundError")
    done = subprocess.run(
        [sys.executable, bundle], env=environment, capture_output=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, b"") and b"2 right, 0 wrong, 0 sk" in done.stdout


def test_the_table_gives_ratios_and_survives_a_peer_that_failed(capsys):
    times = [{"ours": 1.0, "eager": 4.0, "compiled": 2.0}, {"ours": 3.0, "eager": 2.0}]
    run.print_table([(run.Model("m", 1, "float32"), 1e-6, 2, each) for each in times])
    first, second = capsys.readouterr().out.splitlines()[2:]
    assert first.endswith("| 1.00 ms | 4.00 ms (0.25) | 2.00 ms (0.50) |")
    assert second.endswith("| 3.00 ms | 2.00 ms (1.50) | failed |")
