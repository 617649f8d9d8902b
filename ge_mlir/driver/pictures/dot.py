"""Pictures in Graphviz's DOT, and in SVG by way of its `dot`."""

from __future__ import annotations

import html
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ge_mlir.driver.pictures.picture import COLOURS, PORT, Box, Picture, drawn_functions, picture_of
from ge_mlir.support.characters import UNSHOWABLE
from ge_mlir.support.errors import GeError, Location, errors_in
from ge_mlir.support.files import PathArg, file_errors, write_text

_LONGEST_LINE = 80
_LONG_ARROWS = 6000
_EFFORT = 2e7
_LONGEST_ARROWS = 500_000
_STYLE = (
    'graph [fontname="Helvetica", fontsize=10, fontcolor="#475569", ranksep=0.28, nodesep=0.3,'
    ' style="rounded,filled", color="#cbd5e1", fillcolor="#f8fafc", labeljust=l]',
    'node [fontname="Helvetica", fontsize=9, fontcolor="#0f172a", shape=box,'
    ' style="rounded,filled", margin="0.14,0.05", height=0.3]',
    'edge [fontname="Helvetica", fontsize=8, color="#64748b", arrowsize=0.6]',
)


def is_picture(path: PathArg) -> bool:
    return Path(path).suffix.lower() in (".dot", ".svg")


def graphviz_for(path: PathArg) -> str | None:
    """The program that writing `path` needs, if it needs one."""
    if Path(path).suffix.lower() != ".svg":
        return None
    if (program := shutil.which("dot")) is None:
        message = "an .svg needs Graphviz's 'dot' on PATH; install Graphviz, or write a .dot file"
        raise GeError(message, Location.of_file(path))
    return program


def save_picture(module: ModuleOp, path: PathArg) -> None:
    with errors_in(path):
        if not (graphs := drawn_functions(module)):
            raise GeError("expected a graph to draw, found none")
        text, program = to_dot(graphs), graphviz_for(path)
        if program and (length := _arrow_length(picture_of(graphs))) > _LONGEST_ARROWS:
            raise GeError(
                f"too large for Graphviz: the arrows pass {length} layers in all, and the limit is "
                f"{_LONGEST_ARROWS}; write a .dot file"
            )
        write_text(path, _to_svg(text, program) if program else text)


def _arrow_length(picture: Picture) -> int:
    """The layers that all arrows pass in total, which decides the time and memory of `dot`."""
    layers = [0] * len(picture.boxes)
    for source, target, _ in picture.arrows:
        layers[target] = max(layers[target], layers[source] + 1)
    # A box goes down to its first reader, unless that lengthens more arrows than it shortens.
    readers: dict[int, list[int]] = defaultdict(list)
    for source, target, _ in picture.arrows:
        readers[source].append(target)
    sources = Counter(target for _, target, _ in picture.arrows)
    for box in sorted(readers, reverse=True):
        if sources[box] <= len(readers[box]):
            layers[box] = min(layers[reader] for reader in readers[box]) - 1
    return sum(abs(layers[target] - layers[source]) for source, target, _ in picture.arrows)


def _to_svg(text: str, program: str) -> str:
    with file_errors(program, "run Graphviz"):
        done = subprocess.run([program, "-Tsvg"], input=text.encode(), capture_output=True)
    if done.returncode or not done.stdout:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise GeError(f"Graphviz failed: {reason or f'exit status {done.returncode}'}")
    return done.stdout.decode(errors="replace")


def to_dot(graphs: Sequence[FuncOp]) -> str:
    """The DOT text: ops with shapes, constants inside their readers, and groups as clusters."""
    picture = picture_of(graphs)
    lines = list(_STYLE)
    if (length := _arrow_length(picture)) > _LONG_ARROWS:
        # `dot` would polish the places for minutes, and may not finish curves between rough ones.
        rounds = min(2, _EFFORT / length / len(picture.boxes))
        lines.append(f"graph [nslimit={rounds:.4f}, mclimit=0.2, splines=line]")
    opened: tuple[int, ...] = ()
    for number, box in enumerate(picture.boxes):
        lines += _change_frames(opened, box.frames, picture.frames)
        opened = box.frames
        fill, outline = COLOURS[box.kind]
        shape = ', style="rounded,filled,dashed"' if box.kind == PORT else ""
        style = f'fillcolor="{fill}", color="{outline}"{shape}'
        lines.append(f"{'  ' * len(opened)}n{number} [label=<{_label(box)}>, {style}]")
    lines += _change_frames(opened, (), picture.frames)
    for source, target, label in picture.arrows:
        lines.append(f"n{source} -> n{target}" + (f' [label=" {label}"]' if label else ""))
    name = graphs[0].sym_name.data if len(graphs) == 1 else "module"
    plain = name if name.isascii() and name.isidentifier() else "graph"
    return "\n  ".join([f'digraph "{plain[:_LONGEST_LINE]}" {{', *lines]) + "\n}\n"


def _change_frames(old: Sequence[int], new: Sequence[int], titles: list[str]) -> Iterator[str]:
    shared = len({*old} & {*new})
    for depth in reversed(range(shared, len(old))):
        yield f"{'  ' * depth}}}"
    for depth, frame in enumerate(new[shared:], shared):
        yield f"{'  ' * depth}subgraph cluster_{frame} {{ label=<{_text(titles[frame])}>"


def _label(box: Box) -> str:
    lines = [f'<font point-size="11"><b>{_text(box.title)}</b></font>']
    lines += [
        f'<font color="#64748b">{_text(line)}</font>' for line in (box.name, *box.constants) if line
    ]
    return "<br/>".join([*lines, *map(_text, box.types)])


def _text(text: str) -> str:
    """Escape text for an HTML-like label, keeping only the two ends of a long one."""
    if len(text) > _LONGEST_LINE:
        text = f"{text[: _LONGEST_LINE // 4]}…{text[-_LONGEST_LINE * 3 // 4 + 1 :]}"
    shown = UNSHOWABLE.sub(" ", text)
    # Graphviz expands \N and its like even here, and refuses an element with no text.
    return html.escape(shown.replace("\\", "\\\\")) or " "
