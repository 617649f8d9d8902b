"""The command line of `ge-atc`, in all the spellings that atc takes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

from ge_mlir.cli.common import add_verify_option, new_parser
from ge_mlir.cli.plugins import add_plugin_option
from ge_mlir.support.errors import suggestion

FRAMEWORKS = {"0": "Caffe", "1": "AIR", "3": "TensorFlow", "5": "ONNX"}

HINTS = """
    ac_parallel_enable aicore_num core_type enable_single_stream h2d_overlapped_with_compute
    multi_stream_parallel_mode static_model_ops_lower_limit tiling_schedule_optimize
    topo_sorting_mode virtual_type atomic_clean_policy buffer_optimize disable_reuse_memory
    enable_attr_compression external_weight allow_hf32 deterministic deterministic_level
    enable_small_channel is_weight_clip jit_compile op_select_implmode optypelist_for_implmode
    sparsity mdl_bank_path op_bank_path op_compiler_cache_dir op_compiler_cache_mode debug_dir
    op_debug_level quant_dumpable status_check oo_level oo_constant_folding oo_dead_code_elimination
""".split()  # noqa: SIM905
"""The flags that steer only the vendor's compiler or the chip."""

PRECISIONS = {
    "precision_mode": (
        *("must_keep_origin_dtype", "force_fp16", "force_fp32", "cube_fp16in_fp32out"),
        *("allow_mix_precision", "allow_mix_precision_fp16", "allow_mix_precision_bf16"),
        *("allow_fp32_to_fp16", "allow_fp32_to_bf16"),
    ),
    "precision_mode_v2": (
        *("origin", "fp16", "cube_fp16in_fp32out", "mixed_float16", "mixed_bfloat16"),
        *("mixed_hif8", "cube_hif8"),
    ),
}
"""The first of each keeps the model's types, as ge-atc always does."""

_REQUIRED = {
    "0": ("model", "output"),
    "1": ("om", "json"),
    "3": ("model",),
    "5": ("om", "json"),
    "6": ("om",),
}
_WITHOUT_VALUE = ("-h", "--help", "--version", "--strict", "--verify-numerics")


def _parser() -> argparse.ArgumentParser:
    parser = new_parser(
        "ge-atc",
        "Compile a model for this machine, with the flags of GE's atc and the Python passes in "
        "ASCEND_GE_PY_PASS_PATH. Flags that steer only the vendor's compiler are accepted too.",
    )
    add = parser.add_argument
    add("--model", metavar="FILE")
    add("--framework", metavar="1|5", help="1 for AIR, 5 for ONNX; a PyTorch model needs none")
    add("--output", metavar="NAME", help="writes NAME.gem")
    add("--input_shape", metavar="'a:1,3,8,8;b:4'")
    add("--input_format", metavar="NCHW", help="labels the axes of the inputs, and moves no data")
    add("--dynamic_batch_size", metavar="1,2,4", help="the values of a -1 on axis 0")
    add("--dynamic_image_size", metavar="'416,416;832,832'", help="the heights and widths")
    add("--dynamic_dims", metavar="'20,1;40,2'", help="the values of every -1 of --input_shape")
    add("--out_nodes", metavar="'n:0;m:1'", help="the node outputs that the model is to give")
    add("--output_type", metavar="FP16|'n:0:FP16'", help="the type of all outputs, or of these")
    add("--input_fp16_nodes", metavar="'a;b'", help="the inputs to take as float16")
    add("--insert_op_conf", metavar="FILE", help="puts static AIPP in front of inputs")
    add("--soc_version", help="passes can read it; the code is for the host whatever it says")
    add("--fusion_switch_file", metavar="FILE.json", help="switches passes on and off")
    add("--optimization_switch", metavar="'A:on;B:off'", help="the same, and overrides the file")
    add(
        "--log",
        choices=["debug", "info", "warning", "error", "null"],
        default="null",
        help="debug and info say why a pattern did not match; error hides warnings",
    )
    add("--export_compile_stat", choices=[*"012"], default="1", help="0: no fusion_result.json")
    add(
        "--mode",
        choices=list(_REQUIRED),
        default="0",
        help="0 compiles; 1 writes a program or a model as JSON, and 5 a dump; 3 only checks the "
        "model; 6 describes a program",
    )
    add("--om", metavar="FILE", help="the input of the modes 1, 5 and 6")
    add("--index", type=int, metavar="N", help="which program of a bundle they describe, from 0")
    add("--json", metavar="FILE", help="the output of the modes 1 and 5")
    add("--check_report", metavar="FILE", help="where mode 3 writes; by default check_result.json")
    add_verify_option(parser)
    add_plugin_option(parser)
    for flag in (*HINTS, "weight"):
        add(f"--{flag}", help=argparse.SUPPRESS)
    for flag, modes in PRECISIONS.items():
        add(f"--{flag}", choices=modes, help=argparse.SUPPRESS)
    return parser


def _canonical(argv: Sequence[str], parser: argparse.ArgumentParser) -> Iterator[str]:
    """Each flag as `--name=value`. atc takes one dash or two, `-` for `_`, and a prefix."""
    flags = {flag.lstrip("-").replace("-", "_"): flag for flag in parser._option_string_actions}
    words = list(argv)[::-1]
    while words:
        word = words.pop()
        spelt, equals, value = word.partition("=")
        name = spelt.removeprefix("-").removeprefix("-").replace("-", "_")
        found = [name] if name in flags else [each for each in flags if each.startswith(name)]
        if not word.startswith("-"):
            parser.error(f"cannot honour '{word}': it belongs to no flag")
        if len(found) != 1:
            hint = suggestion(f"--{name}", flags.values())
            parser.error(f"cannot honour {spelt}: it is not a flag that ge-atc knows{hint}")
        flag = flags[found[0]]
        if not equals and flag not in _WITHOUT_VALUE:
            is_bare = not words or (
                words[-1].startswith("-") and words[-1].lstrip("-")[:1].isalpha()
            )
            if is_bare and found[0] not in HINTS:
                parser.error(f"argument {flag}: expected a value")
            equals, value = "=", "true" if is_bare else words.pop()
        yield flag + equals + value


def parse(argv: Sequence[str]) -> argparse.Namespace:
    from ge_mlir.formats import is_torch

    parser = _parser()
    options = parser.parse_args(list(_canonical(argv, parser)))
    missing = [flag for flag in _REQUIRED[options.mode] if getattr(options, flag) is None]
    if options.model and is_torch(options.model):
        options.framework = "torch"
    elif options.framework is None and options.mode in "03":
        missing.append("framework")
    elif options.framework not in (None, "1", "5"):
        name = FRAMEWORKS.get(options.framework, "unknown")
        reason = "use 1 (AIR) or 5 (ONNX)"
        parser.error(f"cannot honour --framework={options.framework} ({name}): {reason}")
    if missing:
        parser.error(
            f"the following arguments are required: {', '.join(f'--{f}' for f in missing)}"
        )
    if options.weight:
        parser.error(f"cannot honour --weight={options.weight}: Caffe models are not read")
    if options.precision_mode and options.precision_mode_v2:
        parser.error("give either --precision_mode or --precision_mode_v2")
    if options.mode == "0" and not options.output.rpartition("/")[2]:
        parser.error(f"argument --output: expected a name, found '{options.output}'")
    return options


def flags_without_effect(options: argparse.Namespace) -> list[str]:
    lowered = [f for f, modes in PRECISIONS.items() if getattr(options, f) not in (None, modes[0])]
    return [*(flag for flag in HINTS if getattr(options, flag) is not None), *lowered]
