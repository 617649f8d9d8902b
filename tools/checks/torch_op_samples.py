"""Checks the torch importer on torch's own samples of its ops (OpInfo), against eager torch.

    python -m tools.checks.torch_op_samples [--route trace|export] [--native]
        [--samples N] [NAME ...]

A sample is right, refused with an error, or wrong; a traceback counts as wrong. Needs `expecttest`.
"""

import argparse
import sys
import traceback
import warnings
from collections import Counter
from itertools import islice

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import ge_mlir

from helpers.torch_cases import Calling, arrays

# Their results are not defined by their inputs.
UNDEFINED = ("empty", "new_empty", "resize", "rand")


def as_function(op, sample):
    leaves, structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [index for index, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        first, args, kwargs = pytree.tree_unflatten(
            [given.get(index, leaf) for index, leaf in enumerate(leaves)], structure
        )
        return tuple(pytree.tree_leaves(op(first, *args, **kwargs)))

    return function, tuple(leaves[index].contiguous() for index in places)


def difference(found, expected):
    if len(found) != len(expected):
        return f"{len(found)} results for {len(expected)}"
    for ours, theirs in zip(found, expected, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return f"{ours.dtype}{ours.shape} for {theirs.dtype}{theirs.shape}"
        largest = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
        tolerance = 1e-4 * largest + 1e-6 if theirs.dtype.kind == "f" else 0
        if not np.allclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True):
            return f"{ours.ravel()[:6]} for {theirs.ravel()[:6]}"
    return None


def outcome(op, sample, options):
    try:
        function, inputs = as_function(op, sample)
        expected = arrays(function(*(x.clone() for x in inputs)))
        feed, examples = arrays(inputs), tuple(x.clone() for x in inputs)
        if options.route == "trace":
            source = torch.jit.trace(function, examples, check_trace=False)
            expected = arrays(source(*(x.clone() for x in inputs)))
        else:
            source = torch.export.export(Calling(function), examples)
    except Exception:
        return "not captured by torch", ""
    try:
        module = ge_mlir.from_torch(source)
        if options.native:
            found = ge_mlir.compile(module, jobs=1).require_program().run(feed)
        else:
            found = ge_mlir.evaluate(module, feed)
    except ge_mlir.GeError as error:
        return "refused", error.message.splitlines()[-1].split(", at ")[0].strip()
    except Exception:
        return "wrong", traceback.format_exc(limit=-2)
    text = difference(found, expected)
    return ("wrong", text) if text else ("right", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--route", choices=("trace", "export"), default="trace")
    parser.add_argument("--native", action="store_true", help="compile, and do not just evaluate")
    parser.add_argument("--samples", type=int, default=30, help="the most for one op and type")
    parser.add_argument("--refusals", action="store_true", help="list them too")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    totals = Counter()
    for op in op_db:
        if op.name.startswith(UNDEFINED) or (options.names and op.name not in options.names):
            continue
        seen = Counter()
        for dtype in (torch.float32, torch.int64, torch.bool):
            has_ties = "sort" in op.name and dtype is not torch.float32
            if has_ties or not op.supports_dtype(dtype, "cpu"):
                continue
            torch.manual_seed(0)
            for sample in islice(op.sample_inputs("cpu", dtype), options.samples):
                verdict, text = outcome(op, sample, options)
                totals[verdict] += 1
                seen[verdict] += 1
                is_shown = verdict == "wrong" or (verdict == "refused" and options.refusals)
                if is_shown and seen[verdict] <= (2 if verdict == "wrong" else 1):
                    shown = f" {sample.summary()[:300]}" if verdict == "wrong" else ""
                    print(f"{verdict}: {op.full_name} {dtype}: {text}{shown}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in totals.most_common()))
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
