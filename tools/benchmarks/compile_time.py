"""Time the compiler: start-up beside xdsl-opt, a wide concat, cold compiles, and two workers.

A cold compile is timed beside IREE's import and compile, and beside that of a dynamic export.
"""

import argparse
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import median

import ge_mlir
from ge_mlir.transforms.optimize.hoist_relu import MoveReluBeforeConcatPass

from tools import ROOT

SCRIPTS = Path(sysconfig.get_path("scripts"))
EXAMPLE = ROOT / "examples/relu_concat.mlir"
IREE_OPTIONS = (
    *("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"),
    *("--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"),
    "--iree-llvmcpu-stack-allocation-limit=131072",
)
NO_GE = "func.func @main(%x: f32) -> f32 {\n  func.return %x : f32\n}\n"


def process(command, *arguments):
    def run():
        start = time.perf_counter()
        subprocess.run([SCRIPTS / command, *map(str, arguments)], check=True, capture_output=True)
        return time.perf_counter() - start

    return run


def in_turns(runs, repeats):
    """Each function gives seconds; the median of each."""
    return [
        median(column)
        for column in zip(*([run() for run in runs] for _ in range(repeats)), strict=True)
    ]


def hoisting(width):
    part, whole = "tensor<1xf32>", f"tensor<{width}xf32>"
    names = [f"%x{n}" for n in range(width)]
    text = f"""func.func @main({", ".join(f"{name}: {part}" for name in names)}) -> {whole} {{
        %c = ge.ConcatD({", ".join(names)}) {{concat_dim = 0}}
            : ({", ".join([part] * width)}) -> {whole}
        %y = ge.Relu(%c) : ({whole}) -> {whole}
        return %y : {whole} }}"""

    def run():
        module, start = ge_mlir.parse(text), time.perf_counter()
        assert MoveReluBeforeConcatPass().run(module)
        return time.perf_counter() - start

    return run


def after_fusion(model, jobs):
    def run():
        seconds = ge_mlir.compile(ge_mlir.load(model), jobs=jobs, cache=False).seconds
        return sum(seconds[stage] for stage in ("kernels", "instructions", "program"))

    return run


def by_iree(tools, model, folder):
    """IREE's quickest options that compile both models. BERT needs the larger stack."""
    imported = folder / "iree.mlir"
    steps = (
        process(tools / "iree-import-onnx", model, "-o", imported),
        process(tools / "iree-compile", imported, "-o", folder / "iree.vmfb", *IREE_OPTIONS),
    )
    return lambda: sum(step() for step in steps)


def cold_compiles(model, folder, options):
    def compile(path, *flags):
        return process("ge-compile", path, "-o", folder / "out.gem", *flags)

    compile(model)()
    runs = {"cold": compile(model, "--no-cache"), "with the kernel cache": compile(model)}
    if (dynamic := model.with_stem(f"{model.stem}_dynamic")).exists():
        runs["dynamic and cold"] = compile(dynamic, "--no-cache")
    if options.iree:
        runs["IREE"] = by_iree(options.iree.absolute(), model, folder)
    times = dict(zip(runs, in_turns(runs.values(), options.repeats), strict=True))
    cells = [f"{seconds:.2f} s {name}" for name, seconds in times.items()]
    if "dynamic and cold" in times:
        cells.append(f"dynamic over static {times['dynamic and cold'] / times['cold']:.2f}")
    if options.iree:
        cells.append(f"ours over IREE's {times['cold'] / times['IREE']:.3f}")
    print(f"ge-compile {model.stem}: {', '.join(cells)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as written by tools/models/make.py")
    parser.add_argument("names", nargs="*", default=["resnet50", "bert"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--iree", type=Path, metavar="BIN", help="the folder of IREE's commands")
    parser.add_argument("--models-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for model in options.names:
            cold_compiles(options.folder / f"{model}.onnx", folder, options)
        if options.models_only:
            return
        (folder / "plain.mlir").write_text(NO_GE)
        starts = (
            process("ge-opt", EXAMPLE, "--move-relu-before-concat"),
            process("xdsl-opt", folder / "plain.mlir"),
        )
        ours, theirs = in_turns(starts, 5 * options.repeats)
        print(f"ge-opt {ours:.3f} s, xdsl-opt {theirs:.3f} s: {ours / theirs:.2f}x")
        narrow, wide = in_turns([hoisting(1000), hoisting(10_000)], options.repeats)
        print(
            f"hoisting over 1,000 inputs {narrow:.3f} s, over 10,000 {wide:.3f} s: "
            f"{wide / narrow:.1f}x"
        )
    densenet = options.folder / "rand_densenet121.onnx"
    one, two = in_turns([after_fusion(densenet, 1), after_fusion(densenet, 2)], options.repeats)
    print(f"DenseNet-121 after fusion: -j 1 {one:.2f} s, -j 2 {two:.2f} s: {one / two:.2f}x faster")


if __name__ == "__main__":
    main()
