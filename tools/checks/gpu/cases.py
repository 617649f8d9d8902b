"""Running the recorded kernel cases on the GPU."""

import json
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import ge_mlir
from ge_mlir.runtime.host import usable_cores

_RUNS = 3
"""The first launches each kernel by itself, and the others replay a graph."""


def error_of(found, expected):
    """As a share of the largest value. It is infinite if anything but a finite float differs."""
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return np.inf
    if expected.dtype.kind in "biu":
        return 0.0 if np.array_equal(found, expected) else np.inf
    with np.errstate(all="ignore"):
        found, expected = found.astype(np.float64), expected.astype(np.float64)
    is_finite = np.isfinite(expected)
    if not np.array_equal(found[~is_finite], expected[~is_finite], equal_nan=True):
        return np.inf
    gap = abs(found[is_finite] - expected[is_finite]).max(initial=0)
    return np.nan_to_num(gap and gap / abs(expected[is_finite]).max(), nan=np.inf, posinf=np.inf)


def _faults(program, number, entry, arrays):
    def stored(role, ports):
        return [
            arrays[f"{role}_{number}_{n}"].view(p.spec.dtype.numpy) for n, p in enumerate(ports)
        ]

    inputs, first = stored("inputs", program.inputs), None
    for _ in range(_RUNS):
        try:
            outputs = program.run(inputs)
        except ge_mlir.GeError as error:
            if error.message != entry.get("error"):
                yield error.message
            continue
        if "error" in entry:
            yield f"expected the error '{entry['error']}'"
        elif first is None:
            first = [output.tobytes() for output in outputs]
            for found, expected in zip(outputs, stored("outputs", program.outputs), strict=True):
                if (error := error_of(found, expected)) > entry["tolerance"]:
                    yield f"off by {error:.1e} of the largest value"
        elif first != [output.tobytes() for output in outputs]:
            yield "a second run gives other bits"


def check_case(path):
    """Its verdict, `right`, `wrong` or `skipped`, and the reason for either of the last."""
    runs = json.loads(path.with_suffix(".json").read_text())
    try:
        program = ge_mlir.load_program(path)
        with np.load(path.with_suffix(".npz")) as arrays:
            for number, entry in enumerate(runs):
                for fault in _faults(program, number, entry, arrays):
                    return "wrong", fault
    except ModuleNotFoundError as error:  # NumPy steps need xDSL, and bfloat16 needs ml_dtypes
        return "skipped", f"it needs {error.name}"
    return "right", ""


def _alone(path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(check_case, path).result()


def check_cases(folder):
    """Print what is not right, and a summary. Gives whether nothing is wrong."""
    paths = sorted(Path(folder).glob("*.gem"))
    with ThreadPoolExecutor(usable_cores()) as pool:
        verdicts = list(pool.map(check_case, paths))
        # A kernel that crashes the GPU fails every later call of its process.
        suspects = [n for n, (_, reason) in enumerate(verdicts) if "(CUDA_ERROR" in reason]
        for n, verdict in zip(
            suspects, pool.map(_alone, [paths[n] for n in suspects]), strict=True
        ):
            verdicts[n] = verdict
    for path, (verdict, reason) in zip(paths, verdicts, strict=True):
        if verdict != "right":
            print(f"{verdict}: {path.stem}: {reason}")
    counts = {each: [v for v, _ in verdicts].count(each) for each in ("right", "wrong", "skipped")}
    print(
        "Kernel cases:", ", ".join(f"{count} {each}" for each, count in counts.items()), flush=True
    )
    return counts["right"] > 0 and not counts["wrong"]
