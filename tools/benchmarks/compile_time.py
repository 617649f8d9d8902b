"""Time the compiler: start-up beside xdsl-opt, a wide concat, cold compiles, and two workers."""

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as written by tools/models/make.py")
    parser.add_argument("names", nargs="*", default=["resnet50", "bert"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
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
        for model in options.names:
            command = "ge-compile", options.folder / f"{model}.onnx", "-o", folder / "out.gem"
            process(*command)()
            cold, warm = in_turns(
                [process(*command, "--no-cache"), process(*command)], options.repeats
            )
            print(f"ge-compile {model}: {cold:.2f} s cold, {warm:.2f} s with the kernel cache")
    densenet = options.folder / "rand_densenet121.onnx"
    one, two = in_turns([after_fusion(densenet, 1), after_fusion(densenet, 2)], options.repeats)
    print(f"DenseNet-121 after fusion: -j 1 {one:.2f} s, -j 2 {two:.2f} s: {one / two:.2f}x faster")


if __name__ == "__main__":
    main()
