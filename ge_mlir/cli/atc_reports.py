"""The modes of `ge-atc` that describe a model or a program, and compile nothing."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ge_mlir.support.errors import GeError, Location, counted, errors_in
from ge_mlir.support.files import make_folder, write_text

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


def _write(path: str, source: str, contents: Any) -> None:
    if Path(path).exists() and Path(path).samefile(source):
        raise GeError("the JSON would replace the file that it describes", Location.of_file(path))
    make_folder(Path(path).parent)
    write_text(path, json.dumps(contents, indent=2, ensure_ascii=False) + "\n")


def _program_path(path: str) -> str:
    """A script that has had `ge-atc` write NAME.gem goes on to name NAME.om."""
    own = Path(path).with_suffix(".gem") if Path(path).suffix.lower() == ".om" else None
    return str(own) if own and own.exists() and not Path(path).exists() else path


def _program_json(path: str, index: int | None) -> dict[str, Any]:
    from ge_mlir.runtime.gem import read_gem

    with errors_in(path):
        program = read_gem(path, maps=True, index=index)
    return {
        "target": program.target,
        "triple": program.triple,
        "features": list(program.features),
        "inputs": [{"name": name, "type": str(spec)} for name, spec in program.inputs],
        "outputs": [{"name": name, "type": str(spec)} for name, spec in program.outputs],
        "weight_bytes": sum(constant.nbytes for constant in program.constants),
        "code_bytes": sum(map(len, program.objects)),
        "arena_bytes": program.arena_bytes,
        "steps": [{"kind": step.kind, "symbol": step.symbol} for step in program.steps or ()],
    }


def program_summary(path: str, index: int | None) -> str:
    facts = _program_json(_program_path(path), index)
    lines = [f"target: {facts['target']}, {facts['triple']}, {' '.join(facts['features'])}"]
    for side in ("input", "output"):
        lines += [f"{side} {port['name']}: {port['type']}" for port in facts[f"{side}s"]]
    lines += [f"{part}: {facts[f'{part}_bytes']} bytes" for part in ("weight", "code", "arena")]
    return "\n".join([*lines, f"steps: {len(facts['steps'])}"])


def write_json(options: argparse.Namespace) -> None:
    """Write a program, a source model or a dump as JSON."""
    from google.protobuf.json_format import MessageToDict

    from ge_mlir.formats.air.reading import read_model_def
    from ge_mlir.formats.onnx.reading import read_whole_proto

    path = options.om
    if options.mode == "1" and options.framework is None:
        contents = _program_json(path := _program_path(path), options.index)
    else:
        read = (
            read_whole_proto if (options.mode, options.framework) == ("1", "5") else read_model_def
        )
        with errors_in(path):
            contents = MessageToDict(read(path), preserving_proto_field_name=True)
    _write(options.json, path, contents)
    print(f"ATC run success: wrote {options.json}")


def write_check_report(module: ModuleOp, options: argparse.Namespace) -> None:
    """List whether each node is modelled. In mode 3, one that is not fails the command."""
    from ge_mlir.dialects import ge
    from ge_mlir.dialects.ge.location import location_of
    from ge_mlir.graph_view.ports import node_type

    nodes = [op for op in module.walk() if isinstance(op, ge.GeOp) and not isinstance(op, ge.Const)]
    failed = [op for op in nodes if isinstance(op, ge.Opaque) and (op.results or not op.pure)]
    results = dict.fromkeys(nodes, "success") | dict.fromkeys(failed, "failed")
    report = {
        "name": Path(options.model).name,
        "result": "failed" if failed else "success",
        "total": len(nodes),
        "pass": len(nodes) - len(failed),
        "fail": len(failed),
        "op": [
            {"name": location_of(op).node, "type": node_type(op), "result": result}
            for op, result in results.items()
        ],
    }
    _write(path := options.check_report or "check_result.json", options.model, report)
    if options.mode == "3" and failed:
        found = f"{counted(len(failed), 'node')} of the model cannot be compiled; {path} lists them"
        raise GeError(f"'{failed[0].full_type}' is not modelled: {found}", location_of(failed[0]))
    if options.mode == "3":
        print(f"ATC run success: wrote {path}")
