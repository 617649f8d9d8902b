"""`ge-atc`: the command line of GE's `atc` and `pyatc`, compiling for the host."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ge_mlir.cli.common import new_parser, run_command, show
from ge_mlir.cli.plugins import add_plugin_option
from ge_mlir.support.errors import GeError, errors_in, suggestion
from ge_mlir.support.files import make_folder, plugin_paths
from ge_mlir.support.reporting import Reporter

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_FRAMEWORKS = {"0": "Caffe", "1": "AIR", "3": "TensorFlow", "5": "ONNX"}
_KEEPS_TYPES = "the model is computed in its own element types"
_ANY_SHAPE = "leave the size as -1 in --input_shape, and the program takes any"
_LIMITED = {
    "mode": (("0",), "ge-atc only compiles; ge-opt converts and prints models"),
    "input_format": (("NCHW", "ND", "NCDHW"), "inputs keep the layout that the model gives them"),
    "output_type": ((), "outputs keep the element type that the model gives them"),
    "out_nodes": ((), "the outputs are those of the model"),
    "precision_mode": (("must_keep_origin_dtype",), _KEEPS_TYPES),
    "precision_mode_v2": (("origin",), _KEEPS_TYPES),
    "dynamic_batch_size": ((), _ANY_SHAPE),
    "dynamic_image_size": ((), _ANY_SHAPE),
    "dynamic_dims": ((), _ANY_SHAPE),
    "oo_level": (("O3",), "there is one level of optimisation"),
    "insert_op_conf": ((), "AIPP needs Ascend hardware"),
    "weight": ((), "Caffe models are not read"),
}
"""Flags of atc that we cannot honour: the values that change nothing, and why not others."""


def _parser() -> argparse.ArgumentParser:
    parser = new_parser(
        "ge-atc",
        "Compile a model for this machine, with the flags of GE's atc and the Python passes in "
        "ASCEND_GE_PY_PASS_PATH.",
    )
    add = parser.add_argument
    add("--model", required=True, metavar="FILE")
    add("--framework", metavar="1|5", help="1 for AIR, 5 for ONNX; a PyTorch model needs none")
    add("--output", required=True, metavar="NAME", help="writes NAME.gem")
    add("--input_shape", default="", metavar="'a:1,3,8,8;b:4'")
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
    add_plugin_option(parser)
    for flag in _LIMITED:
        add(f"--{flag}", help=argparse.SUPPRESS)
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    options, unknown = parser.parse_known_args(argv)
    for argument in unknown[:1]:
        flag = argument.partition("=")[0]
        hint = suggestion(flag, parser._option_string_actions)
        parser.error(f"cannot honour {flag}: it is not a flag that ge-atc knows{hint}")
    for flag, (harmless, reason) in _LIMITED.items():
        if (value := getattr(options, flag)) not in (None, *harmless):
            parser.error(f"cannot honour --{flag}={value}: {reason}")
    if not options.output.rpartition("/")[2]:
        parser.error(f"argument --output: expected a name, found '{options.output}'")
    from ge_mlir.formats import is_torch

    if is_torch(options.model):
        options.framework = "torch"
    elif options.framework is None:
        parser.error("the following arguments are required: --framework")
    elif options.framework not in ("1", "5"):
        name = _FRAMEWORKS.get(options.framework, "unknown")
        parser.error(
            f"cannot honour --framework={options.framework} ({name}): use 1 (AIR) or 5 (ONNX)"
        )
    return options


def main(argv: Sequence[str] | None = None) -> int:
    def body() -> int:
        options = _parse(sys.argv[1:] if argv is None else argv)
        is_quiet = options.log == "error"
        reporter = Reporter(
            lambda diagnostic: None if is_quiet else show(diagnostic, "ge-atc"),
            wants_remarks=options.log in ("debug", "info"),
        )
        with reporter.active():
            _compile(options)
        return 0

    return run_command("ge-atc", body)


def _compile(options: argparse.Namespace) -> None:
    from ge_mlir.cann import building, load_plugins
    from ge_mlir.cann.passes import get_registered_passes
    from ge_mlir.cann.plugins import xdsl_plugins

    load_plugins(plugin_paths(options.load_pass_plugin))
    settings = {
        "ge.socVersion": options.soc_version,
        "input_shape": options.input_shape,
        building.SWITCH_FILE: options.fusion_switch_file,
        building.SWITCHES: options.optimization_switch,
    }
    stages = building.stages_for({key: value for key, value in settings.items() if value})
    registered = [each.pass_name for each in get_registered_passes()]
    stages.switches.refuse_typos([*registered, *xdsl_plugins()])
    shapes = building.parse_input_shapes(options.input_shape)
    with errors_in(options.model):
        program = building.build(_read(options.model, options.framework, shapes), stages)
    output = Path(options.output + ("" if options.output.lower().endswith(".gem") else ".gem"))
    make_folder(output.parent)
    if options.export_compile_stat != "0":
        building.write_fusion_result({(0, 0): stages.counts})
    with errors_in(options.model):
        program.save(output)  # last, so that no failure follows it
    print(f"ATC run success: wrote {output}, which ge-run runs on this machine")


def _read(path: str, framework: str, shapes: dict[str, list[int]]) -> ModuleOp:
    """Read the model. `framework` decides between AIR and ONNX, whatever the extension."""
    from ge_mlir.analysis.verifier import verify
    from ge_mlir.cann.building import set_named_shapes
    from ge_mlir.dialects.ge.signature import entry_function
    from ge_mlir.graph_view.custom import adopt_custom_ops
    from ge_mlir.graph_view.finalize import finalize
    from ge_mlir.graph_view.net import Net

    wanted = {".air": "1", ".onnx": "5"}.get(Path(path).suffix.lower(), framework)
    if wanted != framework:
        raise GeError(f"expected --framework={wanted} for an {_FRAMEWORKS[wanted]} model")
    if framework == "torch":
        from ge_mlir.formats import read_model

        module = read_model(path, input_shapes=shapes)
    elif framework == "1":
        from ge_mlir.formats.air.reading import read_air

        module = read_air(path)
    else:
        from ge_mlir.formats.onnx.reading import read_onnx

        module = adopt_custom_ops(read_onnx(path, concat_d=True))
    verify(module)
    if shapes:
        net = Net.of_function(entry_function(module))
        set_named_shapes(net, shapes)
        finalize(net)
    return module


if __name__ == "__main__":
    sys.exit(main())
