"""Time many architectures, and transformers' `generate`, through torch.compile beside eager torch.

The backend has its default options. The two ways to run a model take turns.
"""

import argparse
import time
import warnings
from statistics import geometric_mean

import torch
import transformers
from torch.utils._pytree import tree_leaves

from tools.benchmarks.runtime import take_turns
from tools.models.architectures import NAMES, build

DECODERS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2")


def error_of(found, expected):
    """The largest error of any output, as a share of that output's largest element."""
    pairs = zip(tree_leaves(found), tree_leaves(expected), strict=True)
    return max(
        float((ours - theirs).abs().max() / theirs.abs().max().clamp(min=1e-30))
        for ours, theirs in pairs
        if isinstance(theirs, torch.Tensor)
    )


def forward(name, options):
    model, args, kwargs = build(name)
    compiled = torch.compile(model, backend="ge_mlir", options=options)
    return lambda: model(*args, **kwargs), lambda: compiled(*args, **kwargs)


def generating(name, options):
    """32 greedy tokens after a prompt of 32."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    eager, prompt = model.forward, torch.randint(1000, 20000, (1, 32))
    settings = {"max_new_tokens": 32, "min_new_tokens": 32, "do_sample": False, "pad_token_id": 0}

    def generate(step):
        model.forward = step
        return model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings)

    compiled = torch.compile(eager, backend="ge_mlir", options=options)
    return lambda: generate(eager), lambda: generate(compiled)


def row(name, arguments):
    """Print a model's figures, and give its ratio for each number of threads."""
    torch.compiler.reset()
    results, ratios, cells = [], [], []
    runs = (generating if "/" in name else forward)(name, {"on_compile": results.append})
    for threads in arguments.threads:
        torch.set_num_threads(threads)
        if not ratios:
            start, found = time.perf_counter(), runs[1]()
            first, error = time.perf_counter() - start, error_of(found, runs[0]())
            graphs = len(results)
        eager, ours = take_turns(runs, arguments.seconds)
        ratios.append(ours / eager)
        cells.append(f"{eager:.4g} | {ours / eager:.2f} |")
    fallbacks = "; ".join(sorted({each for result in results for each in result.fallbacks}))
    print(f"| {name} |", *cells, f"{first:.1f} | {graphs} | {error:.0e} | {fallbacks or 'none'} |")
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*NAMES, *DECODERS])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="per model and thread count")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    columns = (f"eager at {threads}, ms | ratio |" for threads in arguments.threads)
    print("| Model |", *columns, "first call, s | graphs | error | fallbacks |")
    print("|---" * (5 + 2 * len(arguments.threads)) + "|")
    ratios = {name: row(name, arguments) for name in arguments.names}
    plain = list(zip(*(each for name, each in ratios.items() if "/" not in name), strict=True))
    for label, summary in (("geometric mean", geometric_mean), ("largest", max)):
        print(f"| {label} |", *(f"| {summary(column):.2f} |" for column in plain), "| | | |")


if __name__ == "__main__":
    main()
