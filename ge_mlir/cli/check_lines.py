"""Writing the RUN and CHECK lines of a lit test from what `ge-opt` prints."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

from ge_mlir.support.errors import GeError, Location

_RUN = re.compile(
    r"^[ \t]*// RUN:[ \t]*ge-opt[ \t](.*)\|[ \t]*(filecheck)[ \t]+%s[ \t]*$", re.M | re.I
)
_CHECK = re.compile(
    r"^[ \t]*//[ \t]*CHECK(-(LABEL|NEXT|SAME|NOT|DAG|EMPTY|COUNT-\d+))?:.*\n?", re.M
)
_FUNCTION = re.compile(r'^([ \t]*)func\.func (?:\w+ )?(@"[^"\n]*"|@[\w$.-]+)', re.M)
_WEIGHT = re.compile(r"#ge\.weight<(?:\"[^\"]*\"|[^>])*>")
_PLACE = re.compile(r'"[^"]*":\d+:\d+')
_TOKEN = re.compile(
    rf'{_WEIGHT.pattern}|{_PLACE.pattern}|"(?:[^"\\]|\\.)*"|%[\w$.-]+|\[\[+|\{{\{{+|\[$'
)
_SPECIAL = re.compile(r"\[\[+|\{\{+")


def flags_of_test(text: str, name: str) -> list[str]:
    """The words between `ge-opt` and the pipe on a test's RUN line, without the file."""
    if (line := _RUN.search(text)) is None or "|" in line[1]:
        message = "expected passes to run, or the line '// RUN: ge-opt %s ... | filecheck %s'"
        raise GeError(message, Location(name))
    try:
        return [word.replace("%%", "%") for word in shlex.split(line[1]) if word != "%s"]
    except ValueError as error:
        raise GeError(f"cannot read the RUN line: {error}", Location(name)) from None


def with_run_line(text: str, flags: Sequence[str]) -> str:
    line = f"// RUN: ge-opt %s {shlex.join(flags).replace('%', '%%')} |"
    if not _RUN.search(text):
        return f"{line} filecheck %s\n\n{text}"
    return _RUN.sub(lambda old: f"{line} {old[2]} %s", text, 1)


def with_checks(source: str, output: str) -> str:
    """`source`, with new CHECK lines for each function of `output` above the one of its name."""
    source, position, pieces = _CHECK.sub("", source), 0, []
    starts = [*_FUNCTION.finditer(output)]
    if not starts:
        raise GeError(
            "expected the output to have a function, in its usual form, to write checks for"
        )
    places = {each[2]: each for each in reversed([*_FUNCTION.finditer(source)])}
    for start in starts:
        end = re.compile(rf"^{start[1]}(?=\S)(\}}.*)?", re.M).search(output, start.end())
        lines = output[start.start() : end.end() if end else None].strip().splitlines()
        lines = lines if lines[0].endswith(("{", "(", ",")) else lines[:1]  # a declaration
        # Checks must come in the order of the output, so a new function's go with the next one's.
        place = places.get(start[2])
        pieces.append(source[position : (position := max(position, place.start() if place else 0))])
        pieces += [f"{place[1] if place else ''}// {x}\n" for x in _checks(start[0].strip(), lines)]
    return "".join(pieces) + source[position:]


def _checks(label: str, lines: Sequence[str]) -> Iterator[str]:
    """The names of values are captured, so that the test does not depend on them."""
    names: dict[str, str] = {}
    counts: dict[str, int] = {}

    def literal(text: str) -> str:
        return _SPECIAL.sub(
            lambda x: "{{" + f"[{x[0][0]}]".replace("[[]", "\\[") * len(x[0]) + "}}", text
        )

    def pattern(token: re.Match[str]) -> str:
        if _WEIGHT.fullmatch(word := token[0]):
            return "#ge.weight<{{.*}}>"
        if _PLACE.fullmatch(word):  # writing the checks moves every line
            return "{{.*}}"
        if not word.startswith("%"):
            return literal(word)
        after = token.string[token.end() :]
        defines = re.match(r"(:\d+)?(, %[\w$.-]+(:\d+)?)* = |: ", after)
        if word in names and not defines:
            return f"%[[{names[word]}]]"
        stem = re.sub(r"^(?=\d)", "V", re.sub(r"\W", "_", word[1:], flags=re.A).upper())
        counts[stem] = counts.get(stem, 0) + 1
        names[word] = f"{stem}_v{counts[stem]}" if counts[stem] > 1 else stem
        return f"%[[{names[word]}:[^ ,:)]+]]"

    yield f"CHECK-LABEL: {literal(label)}("
    first, *others = (line.strip() for line in lines)
    for kind, line in (("SAME", first[len(label) + 1 :]), *(("NEXT", x) for x in others if x)):
        if line:
            yield f"CHECK-{kind}: {_TOKEN.sub(pattern, line)}"
