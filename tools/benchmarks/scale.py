"""How time and memory grow with a model's size, and whether anything leaks.

Each size runs in a process of its own. Times are CPU seconds, the least of the repeats; memory is
the peak resident size, less what the process held before. A missed bound gives exit status 1.
"""

import argparse
import ctypes
import gc
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import ge_mlir

ROW, SQUARE = "tensor<4x16xf32>", "tensor<16x16xf32>"
STEPS = ("parse", "optimise", "fuse", "print")


def layers(count):
    """Residual blocks of ten ops, of which the optimiser removes some and fusion joins the rest."""
    lines, unary, binary = [], f"({ROW}) -> {ROW}", f"({ROW}, {ROW}) -> {ROW}"
    for i in range(count // 10):
        lines += [
            f"%w{i} = ge.Const dense<{i + 2}.0> : {SQUARE}",
            f"%k{i} = ge.Const dense<1.0> : tensor<f32>",
            f"%m{i} = ge.MatMulV2(%x{i}, %w{i}) : ({ROW}, {SQUARE}) -> {ROW}",
            f"%s{i} = ge.Mul(%m{i}, %k{i}) : ({ROW}, tensor<f32>) -> {ROW}",
            f"%i{i} = ge.Identity(%s{i}) : {unary}",
            f"%a{i} = ge.Tanh(%i{i}) : {unary}",
            f"%b{i} = ge.Tanh(%i{i}) : {unary}",
            f"%p{i} = ge.Mul(%a{i}, %b{i}) : {binary}",
            f"%r{i} = ge.Add(%p{i}, %x{i}) : {binary}",
            f"%x{i + 1} = ge.SoftmaxV2(%r{i}) : {unary}",
        ]
    body = "\n".join([*lines, f"func.return %x{count // 10} : {ROW}"])
    return f"func.func @main(%x0: {ROW}) -> {ROW} {{\n{body}\n}}"


def concat(count):
    """A Relu of a concat, each input of which has a producer for the Relu to move to."""
    whole, inputs = f"tensor<{4 * count}x16xf32>", range(count)
    names, types = ", ".join(f"%t{i}" for i in inputs), ", ".join([ROW] * count)
    lines = [
        f"func.func @main({', '.join(f'%x{i}: {ROW}' for i in inputs)}) -> {whole} {{",
        *(f"%t{i} = ge.Tanh(%x{i}) : ({ROW}) -> {ROW}" for i in inputs),
        "%axis = ge.Const dense<0> : tensor<i32>",
        f"%c = ge.ConcatV2({names}, %axis) : ({types}, tensor<i32>) -> {whole}",
        f"%y = ge.Relu(%c) : ({whole}) -> {whole}",
        f"func.return %y : {whole}\n}}",
    ]
    return "\n".join(lines)


def status_mib(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def steps(text):
    marks = [time.process_time()]
    module = ge_mlir.parse(text)
    marks.append(time.process_time())
    ge_mlir.optimize(module, goal="compile")
    marks.append(time.process_time())
    ge_mlir.run_passes(module, "fuse-groups")
    marks.append(time.process_time())
    printed = ge_mlir.to_mlir(module)
    seconds = np.diff([*marks, time.process_time()]).tolist()
    # A pass that gave up on a large graph would look linear.
    assert "ge.Identity" not in printed and printed.count("ge.Relu") != 1
    assert printed.count("ge.fusion_group") >= printed.count("ge.Tanh") > 0
    return seconds


def measure_growth(kind, count):
    make = {"layers": layers, "concat": concat}[kind]
    steps(make(10))
    text, before = make(int(count)), status_mib("VmRSS")
    return [*steps(text), status_mib("VmHWM") - before]


def measure_large(source, target):
    from ge_mlir.cli.opt import main

    assert main([source, "--optimize", "--quiet", "-o", target]) == 0
    assert "ge.Mul" not in ge_mlir.to_mlir(ge_mlir.load(target))
    return status_mib("VmHWM")


def allocated_kib():
    """What malloc has handed out. The resident size also holds what it keeps for later."""

    class Counts(ctypes.Structure):
        _fields_ = (("fields", ctypes.c_size_t * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Counts
    fields = mallinfo().fields
    return (fields[4] + fields[7]) // 1024


def measure_cycles(path, count):
    """What the process holds after a tenth of the cycles, after half, and after all."""
    held, count = [], int(count)
    for cycle in range(1, count + 1):
        rows = 1 + cycle % 5
        folder, feed = Path(path).parent, [np.ones((rows, 64), np.float32)]
        cache = cycle % 2 == 0 and folder / "cache"
        result = ge_mlir.compile(ge_mlir.load(path, {"x": (rows, 64)}), cache=cache)
        result.require_program().run(feed)
        result.program.save(folder / "small.gem")
        ge_mlir.load_program(folder / "small.gem").run(feed)
        if cycle in (count // 10, count // 2, count):
            del result
            gc.collect()
            maps = len(Path("/proc/self/maps").read_text().splitlines())
            files = len(list(Path("/proc/self/fd").iterdir()))
            held.append(
                [
                    cycle,
                    round(status_mib("VmRSS"), 1),
                    allocated_kib(),
                    sys.getallocatedblocks(),
                    maps,
                    files,
                    threading.active_count(),
                ]
            )
    return held


def in_new_process(function, *arguments):
    command = [
        sys.executable,
        "-m",
        __spec__.name,
        "--inner",
        function.__name__,
        *map(str, arguments),
    ]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def write_network(path, width, depth):
    """Dense layers, each with a scale for the optimiser to fold into its weights."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    nodes, weights, generator = [], [], np.random.default_rng(0)
    with (data := path.with_suffix(".data")).open("wb") as file:
        for i in range(depth):
            weight = TensorProto(name=f"w{i}", dims=[width, width], data_type=TensorProto.FLOAT)
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {
                "location": data.name,
                "offset": file.tell(),
                "length": 4 * width**2,
            }.items():
                weight.external_data.add(key=key, value=str(value))
            generator.random((width, width), np.float32).tofile(file)
            weights += [
                weight,
                numpy_helper.from_array(generator.random(width, np.float32), f"s{i}"),
            ]
            nodes += [
                helper.make_node("MatMul", [f"x{i}" if i else "x", f"w{i}"], [f"m{i}"]),
                helper.make_node("Mul", [f"m{i}", f"s{i}"], [f"p{i}"]),
                helper.make_node("Tanh", [f"p{i}"], [f"x{i + 1}"]),
            ]
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", width])]
        for name in ("x", f"x{depth}")
    ]
    graph = helper.make_graph(nodes, "dense", *ports, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)
    return data.stat().st_size / 2**20


def report_growth(options, _):
    ratios = []
    print(
        "| Graph | size |",
        *(f"{step}, s |" for step in STEPS),
        "all, s | MiB |\n" + "|---" * 8 + "|",
    )
    for kind, small in (("layers", 10_000), ("concat", 1_000)):
        rows = []
        for count in (small, 10 * small):
            runs = [in_new_process(measure_growth, kind, count) for _ in range(options.repeats)]
            *seconds, memory = np.min(runs, axis=0)
            rows.append(np.array([*seconds, sum(seconds), memory]))
            print(f"| {kind} | {count:,} |", *(f"{x:.2f} |" for x in rows[-1]), flush=True)
        print(f"| {kind} | ratio |", *(f"{x:.1f} |" for x in rows[1] / rows[0]))
        ratios += [*(rows[1] / rows[0])]
    return max(ratios) <= 13


def report_large(_, folder):
    size = write_network(folder / "large.onnx", 4096, 36)
    peak = in_new_process(measure_large, folder / "large.onnx", folder / "out.onnx")
    print(f"Optimising {size:.0f} MiB takes {peak:.0f} MiB, which is {peak / size:.2f} of it.")
    return peak < size / 4


def report_cycles(options, folder):
    write_network(folder / "small.onnx", 64, 2)
    print("| Cycles | resident MiB | malloc KiB | Python blocks | mappings | files | threads |")
    print("|---" * 7 + "|")
    rows = in_new_process(measure_cycles, folder / "small.onnx", options.cycles)
    for row in rows:
        print("|", *(f"{x:,} |" for x in row))
    cycles, _, kib, blocks, *handles = np.subtract(rows[-1], rows[-2])
    return kib * 1024 < 32 * cycles and blocks < cycles / 2 and not any(handles)


def main():
    if sys.argv[1:2] == ["--inner"]:
        return print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    reports = {"growth": report_growth, "large": report_large, "cycles": report_cycles}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(reports), help=", ".join(reports))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cycles", type=int, default=1000)
    options = parser.parse_args()
    missed = []
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            missed += [] if reports[part](options, Path(folder)) else [part]
        print()
    return f"missed: {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    sys.exit(main())
