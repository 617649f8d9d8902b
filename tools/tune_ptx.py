#!/usr/bin/env python3
"""Time many tiles for the products of check_gpu's models, to judge the estimate that chooses one.

tune_ptx.py prepare kernels.xz      compiles the candidates, and needs no GPU
tune_ptx.py measure kernels.xz times.json      needs a GPU, ptxas and NumPy
tune_ptx.py fit times.json...      gives the costs that explain the times best
"""

import argparse
import json
import lzma
import random
import re
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np

from ge_mlir.runtime.host import usable_cores

POOL_BYTES = 1 << 30
"""Weights come from ever new places in this much memory, since a model's are not in the cache."""
LAUNCHES = 12
LAUNCH_CYCLES = 4000


def product_groups(models, arch):
    """The text of each distinct group with a tiled product, and how often each model has it."""
    import torch
    from check_gpu.networks import seeded_inputs, seeded_network

    import ge_mlir
    from ge_mlir.analysis.groups import groups_in
    from ge_mlir.dialects.ge.signature import entry_function
    from ge_mlir.driver.tasks import task_text

    found = {}
    for name, batch, dtype in models:
        inputs = tuple(map(torch.from_numpy, seeded_inputs(name, batch, dtype)))
        module = ge_mlir.from_torch(torch.export.export(seeded_network(name, dtype), inputs))
        fused = ge_mlir.compile(module, target="ptx", arch=arch, stage="fusion").module
        for group in groups_in(entry_function(fused, None).body.block):
            text = task_text(group)
            found.setdefault(text, {"model": f"{name}-{batch}-{dtype}", "count": 0})["count"] += 1
    return found


def lowered(text, arch, choose):
    """The group, and its kernel with the tiling that `choose` makes of the problems."""
    import ge_mlir
    from ge_mlir.backends.ptx import tiling
    from ge_mlir.backends.targets import find_backend

    (function,) = ge_mlir.parse(text).ops
    group = function.body.block.first_op
    with mock.patch.multiple(tiling, choose=choose, choose_attention=choose):
        return group, find_backend("ptx", arch).lower(group, "kernel")


def considered(text, arch):
    """Each tiling that the compiler considers for a group, with the work that it would do."""
    from ge_mlir.backends.ptx import tiling

    found = {}

    def choose(*problems):
        if len(problems) == 1:
            every, work_of = tiling.tilings(*problems), tiling.work_of
        else:
            every, work_of = tiling.attention_tilings(*problems), tiling.attention_work
        found.update((each, work_of(*problems, each)) for each in every)
        return next(iter(found))

    lowered(text, arch, choose)
    return found


def candidates(text, arch, count):
    """The best by the estimate, and a sample of the next best."""
    from ge_mlir.backends.interface import KernelInterface
    from ge_mlir.backends.ptx.estimate import cycles
    from ge_mlir.backends.targets import find_backend

    works, kernels = considered(text, arch), []
    every = sorted(works, key=lambda each: cycles(works[each]))
    rest = every[count // 3 : 5 * count]
    for each in every[: count // 3] + random.Random(text).sample(
        rest, min(2 * count // 3, len(rest))
    ):
        group, kernel = lowered(text, arch, lambda *_, each=each: each)
        interface = KernelInterface.of(kernel)
        buffers = [
            (
                argument.workspace
                or (
                    "weight"
                    if not argument.is_result and argument.index in (group.constants or ())
                    else "tensor"
                ),
                memref.type.element_count() * memref.type.element_type.size,
            )
            for argument, memref in zip(interface.arguments, kernel.args, strict=False)
        ]
        ptx = find_backend("ptx", arch).generate(kernel).decode()
        sizes = interface.work_items, interface.block_size
        kernels.append({"tiling": repr(each), "ptx": ptx, "sizes": sizes, "buffers": buffers})
    return kernels


def prepare(options):
    models = product(options.models, options.batches, options.dtypes)
    groups = product_groups(list(models), options.arch)
    with ProcessPoolExecutor(usable_cores()) as pool, lzma.open(options.kernels, "wt") as file:
        futures = [pool.submit(candidates, text, options.arch, options.count) for text in groups]
        for (text, facts), future in zip(groups.items(), futures, strict=True):
            if kernels := future.result():
                print(json.dumps(facts | {"text": text, "kernels": kernels}), file=file)


def assembled(ptx, arch):
    """The machine code, and the registers that it takes."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.ptx").write_text(ptx)
        command = ["ptxas", "-v", "-arch", arch, "k.ptx", "-o", "k.cubin"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        return Path(folder, "k.cubin").read_bytes(), int(re.search(r"Used (\d+)", done.stderr)[1])


def measure(options):
    from ge_mlir.runtime.cuda.gpu import DeviceMemory, LoadedKernel, open_gpu
    from ge_mlir.runtime.cuda.stream import CommandGraph, KernelCall, Stream

    with lzma.open(options.kernels, "rt") as file:
        gpu, groups = open_gpu(), list(map(json.loads, file))
    kernels = [kernel for group in groups for kernel in group["kernels"]]
    with gpu.current(), ThreadPoolExecutor(max(usable_cores() - 1, 1)) as pool:
        stream = Stream(gpu)
        weights, tensors, zeros = (DeviceMemory(gpu, POOL_BYTES, "tuning") for _ in range(3))
        stream.clear(zeros.address, POOL_BYTES)
        # Small and finite, whether they are read as f32 or as f16.
        noise = np.random.default_rng(0).uniform(-0.1, 0.1, POOL_BYTES // 32).astype(np.float16)
        for memory, part in product((weights, tensors), range(16)):
            stream.upload(memory.address + part * noise.nbytes, noise)
        next_weight = 0

        def call(function, kernel):
            nonlocal next_weight
            addresses, next_tensor = [], 0
            for kind, size in kernel["buffers"]:
                size += -size % 256
                if kind == "weight":
                    next_weight *= next_weight + size <= POOL_BYTES
                    addresses.append(weights.address + next_weight)
                    next_weight += size
                elif kind == "counters":
                    addresses.append(zeros.address + 256)
                else:
                    addresses.append(tensors.address + next_tensor)
                    next_tensor += size
            assert next_tensor <= POOL_BYTES
            return KernelCall(function, *kernel["sizes"], [*addresses, zeros.address])

        codes = pool.map(lambda k: assembled(k.pop("ptx"), f"sm_{gpu.capability}"), kernels)
        for kernel, (code, kernel["registers"]) in zip(kernels, codes, strict=True):
            loaded, seconds = LoadedKernel(gpu, code, "kernel"), []
            for _ in range(3):
                calls = [call(loaded.function, kernel) for _ in range(LAUNCHES)]
                graph = CommandGraph(gpu, calls, is_timed=False)
                start = time.perf_counter()
                stream.replay(graph)
                stream.wait()
                seconds.append(time.perf_counter() - start)
            kernel["microseconds"] = 1e6 * min(seconds) / LAUNCHES
    options.times.write_text(json.dumps(groups))


def timed_groups(options):
    """For each group: its model, its count there, and the work and time of each candidate."""
    for group in (each for path in options.times for each in json.loads(path.read_text())):
        works = {repr(each): work for each, work in considered(group["text"], options.arch).items()}
        kernels = [kernel for kernel in group["kernels"] if kernel["tiling"] in works]
        times = np.array([kernel["microseconds"] for kernel in kernels])
        yield group["model"], group["count"], [works[k["tiling"]] for k in kernels], times


def fitted(groups, start):
    """Damped least squares on the logarithms. Only ratios within a group matter, and fast ones."""
    from ge_mlir.backends.ptx.estimate import Costs, cycles

    def errors(logarithms):
        costs, parts = Costs(*map(float, np.exp(logarithms))), []
        for *_, works, times in groups:
            estimates = np.array([cycles(work, costs) + LAUNCH_CYCLES for work in works])
            gaps, weights = np.log(estimates / times), (times.min() / times) ** 2
            parts.append(weights * (gaps - np.average(gaps, weights=weights**2)))
        return np.concatenate([*parts, 0.1 * (logarithms - np.log(start))])

    now, damping = np.log(start), 1.0
    for _ in range(25):
        here = errors(now)
        slopes = np.stack([(errors(now + step) - here) / 1e-4 for step in 1e-4 * np.eye(len(now))])
        trial = now - np.linalg.solve(slopes @ slopes.T + damping * np.eye(len(now)), slopes @ here)
        is_better = np.linalg.norm(errors(trial)) < np.linalg.norm(here)
        now, damping = (trial, damping / 3) if is_better else (now, damping * 5)
    return Costs(*(float(f"{cost:.3g}") for cost in np.exp(now)))


def fit(options):
    from ge_mlir.backends.ptx.estimate import COSTS, cycles

    groups, totals = list(timed_groups(options)), {}
    costs = fitted(groups, COSTS)
    for model, count, works, times in groups:
        chosen = [np.argmin([cycles(work, each) for work in works]) for each in (COSTS, costs)]
        totals[model] = totals.get(model, 0) + count * times[[*chosen, times.argmin()]] / 1e3
    print("Milliseconds in products: by today's costs, by the fitted ones, and at best.")
    for model, total in totals.items():
        print(f"{model:24}", *(f"{each:8.3f}" for each in total))
    print(costs)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--arch", default="sm_90")
    commands = parser.add_subparsers(required=True)
    for function, files in (
        (prepare, ["kernels"]),
        (measure, ["kernels", "times"]),
        (fit, []),
    ):
        command = commands.add_parser(function.__name__)
        command.set_defaults(function=function)
        for name in files:
            command.add_argument(name, type=Path)
    commands.choices["fit"].add_argument("times", type=Path, nargs="+")
    command = commands.choices["prepare"]
    command.add_argument("--models", nargs="+", default=["resnet50", "bert", "vit"])
    command.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    command.add_argument("--dtypes", nargs="+", default=["float32"])
    command.add_argument("--count", type=int, default=36, help="candidates for each group")
    options = parser.parse_args()
    options.function(options)


if __name__ == "__main__":
    main()
