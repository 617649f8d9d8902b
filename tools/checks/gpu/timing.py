"""One model on the GPU beside torch. Each has a process, so that all can be compiled at once."""

import json
import statistics
import time
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import torch

import ge_mlir
from ge_mlir.runtime.gem import read_gem, write_gem

from tools.checks.gpu import recipes
from tools.checks.gpu.cases import error_of
from tools.checks.gpu.networks import seeded_inputs, seeded_network

COMPILE_MODES = {"torch.compile": "default", "with CUDA graphs": "reduce-overhead"}
_ROUNDS, _SECONDS_PER_ROUND, _WARM_UP_RUNS = 3, 0.2, 3
_state = {}


def rebuilt_program(path, network):
    """The bundle's program with its weights made again, by way of a whole `.gem` file."""
    executable, matrices = read_gem(path), recipes.matrices_of(network)
    constants = list(executable.constants)
    for number, names in json.loads(path.with_suffix(".json").read_text()).items():
        factors = constants[int(number)].view(np.float32)
        constants[int(number)] = recipes.constant_from(names, factors, matrices)
    write_gem(replace(executable, constants=constants), whole := path.with_suffix(".whole.gem"))
    return ge_mlir.load_program(whole)


def _from_host(function, inputs):
    """As `Program.run` does it: from NumPy arrays to a NumPy array."""
    with torch.no_grad():
        return function(*(torch.from_numpy(x).cuda() for x in inputs)).cpu().numpy()


def _on_device(function, tensors):
    with torch.no_grad():
        function(*tensors)
    torch.cuda.synchronize()


def load(folder, model, with_compile):
    """Make every contender ready. Gives our error against eager torch, and our first run's time."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.set_num_threads(2)
    network = seeded_network(model.name, model.dtype)
    inputs = seeded_inputs(model.name, model.batch, model.dtype)
    program = rebuilt_program(folder / f"{model.stem}.gem", network)
    network = network.cuda()
    runs = {
        "ge-mlir": lambda: program.run(inputs)[0],
        "eager": partial(_from_host, network, inputs),
        "eager, no copies": partial(_on_device, network, [torch.tensor(x).cuda() for x in inputs]),
    }
    for title, mode in COMPILE_MODES.items() if with_compile else ():
        runs[title] = partial(_from_host, torch.compile(network, mode=mode), inputs)
    start = time.perf_counter()
    first = runs["ge-mlir"]()
    seconds = time.perf_counter() - start
    for title, run in list(runs.items()):
        try:
            for _ in range(_WARM_UP_RUNS):
                run()
        except Exception as error:  # Inductor needs a C compiler and Triton, which may be missing
            if title not in COMPILE_MODES:
                raise
            print(f"{model.stem}: {title} failed: {str(error).splitlines()[0]}", flush=True)
            del runs[title]
    _state.update(runs=runs, profile=partial(program.profile, inputs))
    expected = runs["eager"]()
    return max(error_of(found, expected) for found in (first, runs["ge-mlir"]())), seconds


def measure():
    """The median milliseconds of each contender. They take turns, so that drift hits all alike."""
    times = {title: [] for title in _state["runs"]}
    for title, run in list(_state["runs"].items()) * _ROUNDS:
        end = time.perf_counter() + _SECONDS_PER_ROUND
        while (start := time.perf_counter()) < end:
            run()
            times[title].append(time.perf_counter() - start)
    return {title: 1e3 * statistics.median(each) for title, each in times.items()}


def profile():
    """Lines for the kinds of group that take our time."""
    seconds, counts = Counter(), Counter()
    for group in _state["profile"]():
        seconds[group.title, group.flops] += group.seconds
        counts[group.title, group.flops] += 1
    lines = []
    for (title, flops), total in seconds.most_common():
        count = counts[title, flops]
        speed = f"{count * flops / total / 1e12:6.1f} TFLOP/s"
        lines.append(f"{total * 1e3:9.3f} ms {count:3} x {speed}  {title[:80]}")
    return [*lines, f"{seconds.total() * 1e3:9.3f} ms in all"]
