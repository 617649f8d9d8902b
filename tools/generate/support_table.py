"""Write docs/reference/support.md from the dialect, the formats' rules and the back ends.
It needs the `test` extra. With --check, only compare."""

import textwrap
from collections import defaultdict

import ge_mlir
from ge_mlir.dialects import ge
from ge_mlir.driver.compiler.target_check import check_target
from ge_mlir.formats.onnx.rules import OTHERWISE
from ge_mlir.formats.onnx.table import RULES
from ge_mlir.tensors.dtypes import COMPUTED_TYPES

from helpers import op_cases
from helpers.target_features import FEATURES
from tools import ROOT
from tools.generate.command import write_or_check

PAGE = ROOT / "docs" / "reference" / "support.md"
TARGETS = {"CPU": "cpu", "PTX": "ptx"}
COLUMNS = ("ONNX import", "ONNX export", "torch", "NumPy", *TARGETS)
NONE, TICK, PARTLY = "\N{EN DASH}", "✓", "†"
FAMILIES = {
    "all": op_cases.DTYPES,
    "numbers": [dtype for dtype in op_cases.DTYPES if dtype.is_float or dtype.is_integer],
    "floats": [dtype for dtype in op_cases.DTYPES if dtype.is_float],
    "ints": [dtype for dtype in op_cases.DTYPES if dtype.is_integer],
}

_SCRIPTED = """
def f(x):
    while x.abs().sum() < 20:
        x = x * 2 if x.sum() > 0 else x * 3
    return x
"""

TEXT = """\
# What is supported where

`make generate` writes this page. The tests fail if it is stale, and
they run every tick on it. It says nothing of Ascend chips, on which nothing here has run. For this
page, PTX kernels are run by the emulator, and launched through a mock of NVIDIA's driver;
[The PTX target](ptx.md#what-has-run-on-a-gpu) says what has run on a GPU.

To ask about one model, use [`ge-opt --check-target`](ge-opt.md#checking-a-target).

## Features

Each tick is a small model that is compiled and checked.

{features}

## Ops

Each cell lists the element types in which an example of the op passes. The dialect also has
{untried}, which this page does not cover.

| Column | A tick means | Checked against |
|---|---|---|
| ONNX import | Reading ONNX yields this op. | onnxruntime |
| ONNX export | It is written as valid ONNX of opset {opset} (Cumprod: 26). | ONNX's checker |
| torch | Importing from PyTorch yields this op. | Eager PyTorch |
| NumPy | `ge_mlir.evaluate` computes it. | onnxruntime, on the export |
| CPU, PTX | It has a kernel, is decomposed into ops that do, or costs nothing to run. | NumPy |

- GE has several ops for one thing, and an importer yields only one of them: a dash under ONNX
  import or torch need not be a gap. The types there are those that the importer's tests reach.
- A dash under CPU or PTX means that the op runs by NumPy. {partly} means that
  [some form of it](#forms-that-run-by-numpy) does.
- Where onnxruntime lacks an op in some type, it runs the same numbers in a wider one, or else
  ONNX's own reference does. Random ops are checked here only by their shapes and types.
- An op that is not listed passes from ONNX to ONNX as it came, and cannot be evaluated or compiled.

{families}

{ops}

## Forms that run by NumPy

On every target, an op runs by NumPy if it has a tensor that is always empty, or an axis that is
not a constant. For PTX, so does one whose shape depends on the data. So do these forms, among the
[examples](../../dialects/ge/ops.md) of the ops marked {partly}:

{forms}

## ONNX ops that are read

{importers}

Any other that ONNX defines by a function is read as a Composite; see [ONNX](onnx.md).
"""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(dtypes):
    left, words = set(dtypes), []
    for word, family in FAMILIES.items():
        if left >= set(family):
            left -= set(family)
            words.append(word)
    words += [str(dtype) for dtype in op_cases.DTYPES if dtype in left]
    return f"{TICK} {', '.join(words)}" if words else NONE


def ticks():
    """What the page says as it stands: by op and column, the element types."""
    words = FAMILIES | {str(dtype): [dtype] for dtype in op_cases.DTYPES}
    section = PAGE.read_text("utf-8").partition("| Op | ONNX import")[2].partition("\n\n")[0]
    rows = [[text.strip() for text in line.split("|")[1:-1]] for line in section.splitlines()[2:]]
    return {
        name: {
            column: {
                dtype
                for word in text.strip(NONE + TICK + PARTLY).replace(",", " ").split()
                for dtype in words[word]
            }
            for column, text in zip(COLUMNS, cells, strict=True)
        }
        for name, *cells in rows
    }


def _torch_modules():
    import torch

    from helpers import torch_cases

    yield from (case.imported() for case in torch_cases.CASES.values())
    # No traced case has control flow, so this one is checked here.
    scripted = torch.jit.CompilationUnit(_SCRIPTED).f
    inputs = [(torch.tensor([1.0, 2.0]),), (torch.tensor([-1.0, -2.0]),)]
    torch_cases.check(module := ge_mlir.from_torch(scripted, inputs[0]), scripted, *inputs)
    yield module


def _native_types(cases, target):
    problems = check_target(op_cases.side_by_side(cases), target).problems
    slow = {problem.location.node.partition("_")[0] for problem in problems}
    return [dtype for dtype in cases if str(dtype) not in slow]


def _support():
    found = defaultdict(set)
    imported = [ge_mlir.load(model) for model in op_cases.onnx_cases()]
    for name, op in op_cases.OPS.items():
        cases = op_cases.cases(name)
        valid = {d: case for d, case in cases.items() if not check_target(case, "onnx").problems}
        found[name, "ONNX export"] |= valid.keys()
        imported += [ge_mlir.load(ge_mlir.to_onnx(case)) for case in valid.values()]
        if op.evaluate is not ge.GeOp.evaluate:
            found[name, "NumPy"] |= cases.keys()
        for column, target in TARGETS.items():
            found[name, column].update(_native_types(cases, target))
    for column, modules in (("ONNX import", imported), ("torch", _torch_modules())):
        for module in modules:
            for name, dtype in op_cases.typed_ops(module):
                found[name, column].add(dtype)
    return found


def _slow_forms(name):
    """By target, why some of the op's examples run by NumPy."""
    reasons = defaultdict(dict)
    graph = op_cases.side_by_side(dict(enumerate(op_cases.forms(name))))
    for column, target in TARGETS.items():
        for problem in check_target(graph, target).problems:
            if problem.message.startswith(f"'ge.{name}'"):
                reasons[problem.message.partition("NumPy")[2].partition(": ")[2]][column] = None
    return reasons


def read_types():
    return {type for type in RULES.importers if not type.endswith(OTHERWISE)}


def page():
    support, ops, forms = _support(), [], []
    for name in sorted(op_cases.OPS, key=str.lower):
        cells = {column: cell(support[name, column]) for column in COLUMNS}
        reasons = _slow_forms(name) if any(support[name, column] for column in TARGETS) else {}
        for column in {column for columns in reasons.values() for column in columns}:
            cells[column] += f" {PARTLY}"
        forms += [[name, ", ".join(columns), reason] for reason, columns in reasons.items()]
        ops.append([name, *cells.values()])
    features = [
        [probe.__doc__, *(TICK if probe(target) else NONE for target in TARGETS.values())]
        for probe in FEATURES
    ]
    families = [[word, ", ".join(map(str, dtypes))] for word, dtypes in FAMILIES.items()]
    return TEXT.format(
        opset=op_cases.OPSET,
        partly=PARTLY,
        untried=", ".join(str(dtype) for dtype in COMPUTED_TYPES if dtype not in op_cases.DTYPES),
        features=table(["Feature", *TARGETS], features),
        families=table(["Word", "Element types"], families),
        ops=table(["Op", *COLUMNS], ops),
        forms=table(["Op", "Targets", "Because"], forms),
        importers=textwrap.fill(", ".join(sorted(read_types(), key=str.lower)) + ".", 100),
    )


if __name__ == "__main__":
    write_or_check(__doc__, PAGE, page)
