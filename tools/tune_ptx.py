#!/usr/bin/env python3
"""Time many tiles for the products of check_gpu's models, to judge the estimate that chooses one.

tune_ptx.py prepare kernels.xz      compiles the candidates, and needs no GPU
tune_ptx.py measure kernels.xz times.json      needs a GPU, ptxas and NumPy
tune_ptx.py report times.json       compares today's choices with the best that were timed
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


def ranked(text, arch):
    """All the tilings that the compiler considers for a group, its own choice first."""
    from ge_mlir.backends.ptx import tiling

    found = []

    def choose(*problems):
        if len(problems) == 1:
            every, cost = tiling.tilings(*problems), tiling.cycles
        else:
            every, cost = tiling.attention_tilings(*problems), tiling.attention_cycles
        found.extend(sorted(every, key=lambda each: cost(*problems, each)))
        return found[0]

    lowered(text, arch, choose)
    return found


def candidates(text, arch, count):
    """The best by the estimate, and a sample of the next best."""
    from ge_mlir.backends.interface import KernelInterface
    from ge_mlir.backends.targets import find_backend

    every, kernels = ranked(text, arch), []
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


def report(options):
    totals = {}
    for group in json.loads(options.times.read_text()):
        times = {kernel["tiling"]: kernel["microseconds"] for kernel in group["kernels"]}
        chosen = next(
            times[key] for key in map(repr, ranked(group["text"], options.arch)) if key in times
        )
        total = totals.setdefault(group["model"], np.zeros(2))
        total += group["count"] * np.array([chosen, min(times.values())]) / 1e3
    for model, (chosen, best) in totals.items():
        print(f"{model}: {chosen:.3f} ms as chosen among those timed, {best:.3f} ms at best")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--arch", default="sm_90")
    commands = parser.add_subparsers(required=True)
    for function, files in (
        (prepare, ["kernels"]),
        (measure, ["kernels", "times"]),
        (report, ["times"]),
    ):
        command = commands.add_parser(function.__name__)
        command.set_defaults(function=function)
        for name in files:
            command.add_argument(name, type=Path)
    command = commands.choices["prepare"]
    command.add_argument("--models", nargs="+", default=["resnet50", "bert", "vit"])
    command.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    command.add_argument("--dtypes", nargs="+", default=["float32"])
    command.add_argument("--count", type=int, default=36, help="candidates for each group")
    options = parser.parse_args()
    options.function(options)


if __name__ == "__main__":
    main()
