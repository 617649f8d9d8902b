"""From what a user names to the passes under test, each with the words that name it again."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from ge_mlir.cann.command_line import passes_by_name
from ge_mlir.cann.passes import get_registered_passes
from ge_mlir.cann.plugins import load_plugins, plugin_of, xdsl_plugins
from ge_mlir.driver.pipeline.registry import PLUGIN_PASSES, parse_pipeline
from ge_mlir.support.errors import GeError, Location, suggestion
from ge_mlir.testing.subjects import GeSubject, Subject

DEFAULT_OPTIONS = {"ge.socVersion": "Ascend910B3"}
"""atc always has this option, so a pass may rely on it."""


class Named(NamedTuple):
    subject: Subject
    arguments: Sequence[str | Path]
    """For `ge-test`."""


def is_path(target: Any) -> bool:
    """Whether it names files of passes. Any other text is a pipeline."""
    if isinstance(target, str):
        return target.endswith(".py") or os.path.exists(target) or "/" in target.partition("{")[0]  # noqa: PTH110
    return isinstance(target, os.PathLike)


def named_passes(
    targets: Sequence[Any], plugins: Sequence[Any], only: Sequence[str], options: Mapping[str, str]
) -> list[Named]:
    """`plugins` are loaded for their ops and for the pipelines, and are not themselves tested."""
    files, loaded = [Path(t) for t in targets if is_path(t)], [*map(Path, plugins)]
    others = [target for target in targets if not is_path(target)]
    if files or loaded:
        load_plugins([*loaded, *files])
    common: list[str | Path] = [word for path in loaded for word in ("--load-pass-plugin", path)]
    common += [f"--option={key}={value}" for key, value in options.items()]
    options = DEFAULT_OPTIONS | dict(options)
    if others:
        found = [_named(target, files, options) for target in others]
    else:
        found = [Named(each, [*files, f"--only={each.name}"]) for each in _of_files(files, options)]
    names = [each.subject.name for each in found]
    for name in set(only) - set(names):
        raise GeError(f"there is no pass '{name}' to test{suggestion(name, names)}")
    if not found:
        raise GeError(
            "it registers no pass, and defines none of xDSL's", Location.of_file(files[0])
        )
    return [Named(s, [*words, *common]) for s, words in found if not only or s.name in only]


def _of_files(files: Sequence[Path], options: Mapping[str, str]) -> Iterator[Subject]:
    subjects: list[Subject] = [GeSubject.of(each, options) for each in get_registered_passes()]
    subjects += [
        Subject(name, [plugin.guarded()], [plugin.source])
        for name, plugin in xdsl_plugins().items()
        if plugin.stands_alone
    ]
    homes = [file.resolve() for file in files]
    for subject in subjects:
        if any(map(Path(inspect.getfile(subject.classes[0])).resolve().is_relative_to, homes)):
            yield subject


def _named(target: Any, files: Sequence[Path], options: Mapping[str, str]) -> Named:
    if isinstance(target, str):
        return Named(_of_pipeline(target, options), [*files, f"--pass-pipeline={target}"])
    cls = target if isinstance(target, type) else type(target)
    subject: Subject
    if descriptor := vars(cls).get("__ge_pass_descriptor__"):
        subject = GeSubject.of(descriptor, options)
    elif isinstance(target, ModulePass):
        subject = Subject(target.name, [target], [cls])
    elif issubclass(cls, ModulePass | RewritePattern) and (plugin := plugin_of(cls)):
        subject = Subject(plugin.cls.name, [plugin.guarded()], [cls])
    else:
        expected = "a path, a pipeline, a registered pass of GE's, a ModulePass or a RewritePattern"
        raise TypeError(f"expected {expected}, found {target!r}")
    if subject.files:
        return Named(subject, [Path(subject.files[0]), f"--only={subject.name}"])
    return Named(subject, [f"--pass-pipeline={subject.passes[0].spec() if subject.passes else ''}"])


def _of_pipeline(text: str, options: Mapping[str, str]) -> Subject:
    for descriptor in get_registered_passes():
        if descriptor.pass_name == text:
            return GeSubject.of(descriptor, options)
    PLUGIN_PASSES.clear()
    PLUGIN_PASSES.update(passes_by_name())
    plugins, passes, classes = xdsl_plugins(), [], []
    for pass_ in parse_pipeline(text):
        if getattr(pass_, "is_lossy", False):
            raise GeError(f"'{pass_.name}' is meant to change results, so it cannot be tested")
        plugin = plugins.get(pass_.name)
        passes.append(plugin.guarded(lambda pass_=pass_: pass_) if plugin else pass_)  # type: ignore[misc]
        classes.append(plugin.source if plugin else type(pass_))
    return Subject(text, passes, classes)
