"""`ge-atc`: the command line of GE's `atc` and `pyatc`, compiling for the host."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ge_mlir.cli import atc_flags, atc_reports
from ge_mlir.cli.common import run_command, show
from ge_mlir.cli.plugins import load_headers
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, errors_in
from ge_mlir.support.files import make_folder, plugin_paths
from ge_mlir.support.reporting import Reporter

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ge_mlir.cann.model_options import ModelOptions


def main(argv: Sequence[str] | None = None) -> int:
    def body() -> int:
        options = atc_flags.parse(sys.argv[1:] if argv is None else argv)
        is_quiet = options.log == "error" and not options.strict
        reporter = Reporter(
            lambda diagnostic: None if is_quiet else show(diagnostic, "ge-atc"),
            wants_remarks=options.log in ("debug", "info"),
        )
        with reporter.active():
            _say_what_has_no_effect(options)
            if options.mode in "03":
                _compile(options)
            elif options.mode == "6":
                print(atc_reports.program_summary(options.om, options.index))
            else:
                atc_reports.write_json(options)
        return 0

    return run_command("ge-atc", body)


def _say_what_has_no_effect(options: argparse.Namespace) -> None:
    if flags := atc_flags.flags_without_effect(options):
        listed = ", ".join(f"--{flag}" for flag in flags)
        types = "; the model is computed in its own types" * (flags[-1] in atc_flags.PRECISIONS)
        verb = (
            "has no effect here: it steers"
            if len(flags) == 1
            else "have no effect here: they steer"
        )
        reporting.note(f"{listed} {verb} only the vendor's compiler{types}", Location())


def _compile(options: argparse.Namespace) -> None:
    from ge_mlir.cann import building, load_plugins
    from ge_mlir.cann.model_options import OPTION_NAMES, ModelOptions
    from ge_mlir.cann.passes import get_registered_passes
    from ge_mlir.cann.plugins import xdsl_plugins
    from ge_mlir.cann.stage_dumps import wants_dumps

    load_headers(options.op_protos)
    load_plugins(plugin_paths(options.load_pass_plugin))
    settings = {key: getattr(options, flag) for flag, key in OPTION_NAMES.items()} | {
        "ge.socVersion": options.soc_version,
        building.SWITCH_FILE: options.fusion_switch_file,
        building.SWITCHES: options.optimization_switch,
    }
    settings = {key: value for key, value in settings.items() if value}
    stages, model = building.stages_for(settings), ModelOptions.of(settings)
    passes = [*(each.pass_name for each in get_registered_passes()), *xdsl_plugins()]
    stages.switches.refuse_typos(passes)
    with errors_in(options.model):
        module = _read(options.model, options.framework, model)
        edges = model.apply(module)
        if options.mode == "3" or options.check_report:
            atc_reports.write_check_report(module, options)
        if options.mode == "3":
            return
        if passes or wants_dumps():  # or else nothing looks, and the plain ops compile better
            _convert(module, options.framework)
        program = building.build(module, stages, edges, verify_numerics=options.verify_numerics)
    output = Path(options.output + ("" if options.output.lower().endswith(".gem") else ".gem"))
    make_folder(output.parent)
    if options.export_compile_stat != "0":
        building.write_fusion_result({(0, 0): stages.counts})
    with errors_in(options.model):
        program.save(output)  # last, so that no failure follows it
    print(f"ATC run success: wrote {output}, which ge-run runs on this machine")


def _read(path: str, framework: str, model: ModelOptions) -> ModuleOp:
    """Read the model. `framework` decides between AIR and ONNX, whatever the extension."""
    from ge_mlir.analysis.verifier import verify
    from ge_mlir.dialects.ge.signature import entry_function
    from ge_mlir.graph_view.finalize import finalize
    from ge_mlir.graph_view.net import Net

    wanted = {".air": "1", ".onnx": "5"}.get(Path(path).suffix.lower(), framework)
    if wanted != framework:
        raise GeError(f"expected --framework={wanted} for an {atc_flags.FRAMEWORKS[wanted]} model")
    if framework == "torch":
        from ge_mlir.formats import read_model

        module = read_model(path, input_shapes=model.shapes)
    elif framework == "1":
        from ge_mlir.formats.air.reading import read_air

        module = read_air(path)
    else:
        from ge_mlir.formats.onnx.reading import read_onnx
        from ge_mlir.graph_view.custom import adopt_custom_ops
        from ge_mlir.transforms.legalize.like_atc import parse_like_atc

        module = adopt_custom_ops(read_onnx(path, concat_d=True))
    verify(module)
    if framework == "5":
        parse_like_atc(module)
    if model.shapes:
        net = Net.of_function(entry_function(module))
        model.set_shapes(net)
        finalize(net)
    return module


def _convert(module: ModuleOp, framework: str) -> None:
    """Give the model the ops that GE's own front end would."""
    from ge_mlir.transforms.legalize.like_atc import convert_like_atc
    from ge_mlir.transforms.legalize.like_torchair import ImportLikeTorchair

    if framework == "5":
        convert_like_atc(module)
    elif framework == "torch":
        ImportLikeTorchair().run(module)


if __name__ == "__main__":
    sys.exit(main())
