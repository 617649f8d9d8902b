"""Writing the bundle: a zip file of programs, their checks, and the code that runs them."""

import json
import subprocess
import sys
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

import ge_mlir
from ge_mlir.runtime.executable import StoredGraph
from ge_mlir.runtime.gem import read_gem, write_gem
from ge_mlir.support.files import atomic_write

from tools import ROOT
from tools.checks.gpu import recipes, run

CASE_FILES = "kernels", "control_flow", "ptx"
MAIN = """import os, subprocess, sys, tempfile, zipfile

with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(sys.argv[0]) as bundle:
    bundle.extractall(folder)
    paths = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", "tools.checks.gpu.run", folder, *sys.argv[1:]]
    sys.exit(subprocess.call(command, env=os.environ | {"PYTHONPATH": paths}))
"""


def record_cases(folder, arch):
    """Run the tests of the target under emulation, and keep what they compile."""
    folder.mkdir()
    tests = [ROOT / f"test/e2e/test_{name}.py" for name in CASE_FILES]
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "-k", "ptx", *tests]
    command += [
        "-p",
        "tools.checks.gpu.recording",
        f"--record-to={folder}",
        f"--record-arch={arch}",
    ]
    if subprocess.call(command, cwd=ROOT):
        sys.exit("check-gpu: the kernel cases fail under emulation")


def write_model(folder, model, arch):
    """The program without its large constants, and the recipes that make those again."""
    import torch

    from tools.checks.gpu.networks import seeded_inputs, seeded_network

    network = seeded_network(model.name, model.dtype)
    inputs = tuple(map(torch.from_numpy, seeded_inputs(model.name, model.batch, model.dtype)))
    module = ge_mlir.from_torch(torch.export.export(network, inputs))
    result = ge_mlir.compile(module, target="ptx", arch=arch)
    if result.fallbacks:
        sys.exit(f"check-gpu: {model.stem} has steps that run by NumPy: {result.fallbacks}")
    result.require_program().save(path := folder / f"{model.stem}.gem")
    executable, matrices = read_gem(path), recipes.matrices_of(network)
    constants, found = list(executable.constants), {}
    for number, constant in enumerate(constants):
        is_large = constant.size > recipes.LARGEST_KEPT * np.dtype(model.dtype).itemsize
        if is_large and (recipe := recipes.recipe_for(constant.view(model.dtype), matrices)):
            found[number] = recipe[0]
            constants[number] = recipe[1]
    write_gem(
        replace(executable, constants=constants, graph=lambda: StoredGraph("", [], None)), path
    )
    path.with_suffix(".json").write_text(json.dumps(found))


def leave_out_largest_cases(folder, room):
    """Delete cases until the folder's files, compressed, take at most `room` bytes."""
    sizes = {file: len(zlib.compress(file.read_bytes(), 1)) for file in folder.glob("*/*")}
    cases = [
        [case.with_suffix(suffix) for suffix in (".gem", ".npz", ".json")]
        for case in folder.glob("cases/*.gem")
    ]
    cases.sort(key=lambda files: sum(map(sizes.get, files)))
    while cases and sum(sizes.values()) > room:
        for file in cases.pop():
            file.unlink()
            del sizes[file]
        print(f"too large for the bundle: {file.stem}")


def write_bundle(path, arch, options, room=None):
    """`room` limits the bytes of its programs and data; the code comes on top."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not options.no_cases:
            record_cases(folder / "cases", arch)
        (folder / "models").mkdir()
        for model in run.chosen_models(options):
            print(f"compiling {model.stem}", flush=True)
            write_model(folder / "models", model, arch)
        if room:
            leave_out_largest_cases(folder, room)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
            bundle.writestr("__main__.py", MAIN)
            held = {key: getattr(options, key) for key in ("models", "batches", "dtypes")}
            bundle.writestr("options.json", json.dumps(held))
            for package in (Path(ge_mlir.__file__).parent, ROOT / "tools"):
                for source in sorted(package.rglob("*.py")):
                    bundle.write(source, source.relative_to(package.parent))
            for data in sorted(folder.glob("*/*")):
                bundle.write(data, data.relative_to(folder))
    print(f"wrote {path}, for {arch} and later: {path.stat().st_size / 1e6:.1f} MB")
