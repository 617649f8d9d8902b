"""Running an unpacked bundle, which needs a GPU, NumPy and torch."""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from itertools import chain, product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from ge_mlir import GeError
from ge_mlir.runtime.cuda.gpu import open_gpu, version_text
from ge_mlir.runtime.host import usable_cores

from tools.checks.gpu.cases import check_cases

NAMES = "resnet50", "bert", "vit"
TOLERANCES = {"float32": 1e-4, "float16": 1e-2}
_CORES_PER_JOB = 2


class Model(NamedTuple):
    name: str
    batch: int
    dtype: str

    @property
    def stem(self):
        return "-".join(map(str, self))


def add_options(parser):
    parser.add_argument("--models", nargs="*", choices=NAMES, default=NAMES)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32], metavar="N")
    parser.add_argument("--dtypes", nargs="+", choices=TOLERANCES, default=["float32"])
    parser.add_argument("--no-cases", action="store_true", help="leave out the kernel cases")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--profile", action="store_true", help="also list where our time goes")
    parser.add_argument(
        "--jobs",
        type=int,
        default=max(usable_cores() // _CORES_PER_JOB, 1),
        help="how many models are on the GPU at once; they are timed one at a time",
    )


def arguments_for(options):
    """The command line that gives the options of `add_options` again."""
    lists = [[f"--{key}", *getattr(options, key)] for key in ("models", "batches", "dtypes")]
    flags = [key for key in ("no_cases", "no_compile", "profile") if getattr(options, key)]
    words = [*chain(*lists), *(f"--{key.replace('_', '-')}" for key in flags)]
    return [*map(str, words), f"--jobs={options.jobs}"]


def chosen_models(options):
    every = product(options.dtypes, options.batches, options.models)
    return [Model(name, batch, dtype) for dtype, batch, name in every]


def check_batch(folder, models, options):
    """Load some models side by side, and time each alone. Gives a row for each that runs."""
    from tools.checks.gpu import timing

    with ExitStack() as stack:
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in models
        ]
        loading = [
            worker.submit(timing.load, folder, model, not options.no_compile)
            for model, worker in zip(models, workers, strict=True)
        ]
        wait(loading)
        for model, worker, loaded in zip(models, workers, loading, strict=True):
            if failure := loaded.exception():
                print(f"{model.stem}: failed: {failure!r}", flush=True)
                continue
            yield model, *loaded.result(), worker.submit(timing.measure).result()
            if options.profile:
                print(model.stem, *worker.submit(timing.profile).result(), sep="\n", flush=True)


def print_table(rows):
    peers = list(dict.fromkeys(title for *_, times in rows for title in times))
    titles = ["Model", "Batch", "Type", "Error", "First run", *peers]
    print("|", " | ".join(titles), "|\n|" + "---|" * len(titles))
    for model, error, first, times in rows:
        ours = times[peers[0]]
        cells = [*map(str, model), f"{error:.1e}", f"{first:.1f} s", f"{ours:.2f} ms"]
        for theirs in map(times.get, peers[1:]):
            cells.append(f"{theirs:.2f} ms ({ours / theirs:.2f})" if theirs else "failed")
        print("|", " | ".join(cells), "|")


def check_models(folder, models, options):
    """Print the table. Gives whether every model is right."""
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"check-gpu: the models need a torch built for CUDA, found {torch.__version__}")
    rows = []
    for start in range(0, len(models), options.jobs):
        rows += check_batch(folder, models[start : start + options.jobs], options)
    print(f"torch {torch.__version__}, TF32 off. In brackets, our time over theirs.")
    print_table(rows)
    right = {model for model, error, *_ in rows if error <= TOLERANCES[model.dtype]}
    if wrong := [model.stem for model in models if model not in right]:
        print("wrong:", ", ".join(wrong))
    return not wrong


def main():
    parser = argparse.ArgumentParser(prog="python BUNDLE.zip", description=__doc__)
    parser.add_argument("folder", type=Path, help=argparse.SUPPRESS)
    add_options(parser)
    parser.set_defaults(**json.loads(Path(sys.argv[1], "options.json").read_text()))
    options = parser.parse_args()
    held = [m for m in chosen_models(options) if (options.folder / f"models/{m.stem}.gem").exists()]
    has_cases = not options.no_cases and (options.folder / "cases").exists()
    if not held and not has_cases:
        parser.error("the bundle holds none of what these options ask for")
    try:
        gpu = open_gpu()
    except GeError as error:
        return f"check-gpu: {error}"
    print(f"{gpu.name}, sm_{gpu.capability}, driver for CUDA {version_text(gpu.version)}")
    is_right = not has_cases or check_cases(options.folder / "cases")
    is_right &= not held or check_models(options.folder / "models", held, options)
    return 0 if is_right else 1


if __name__ == "__main__":
    from tools.checks.gpu import run  # workers must find `Model` under its module's name

    sys.exit(run.main())
