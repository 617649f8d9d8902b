"""`ge-opt`: read a model, run passes on it, and write the result."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ge_mlir import formats
from ge_mlir.analysis.verifier import verification_errors
from ge_mlir.cli import plugins
from ge_mlir.cli.check_lines import flags_of_test, with_checks, with_run_line
from ge_mlir.cli.common import print_bytes, run_command, show
from ge_mlir.cli.expectations import expects_remarks, unmet_expectations
from ge_mlir.cli.opt_options import describe_passes, parse_options
from ge_mlir.dialects.ge.signature import entry_function, input_names
from ge_mlir.driver.pictures.report.outcome import Outcome
from ge_mlir.driver.pictures.summary import OpCounts, summary_table
from ge_mlir.driver.pipeline.debugging import ALL, CrashReproducer, PrintIR, reproducer_in
from ge_mlir.driver.pipeline.instruments import DumpIR, Statistics, Timing
from ge_mlir.driver.pipeline.registry import parse_pipeline
from ge_mlir.driver.pipeline.runner import Instrument, run_pipeline
from ge_mlir.formats.mlir.parser import new_context, parse_mlir
from ge_mlir.formats.mlir.printer import print_mlir, save_mlir
from ge_mlir.support.errors import Diagnostic, GeError, errors_in
from ge_mlir.support.files import read_text, read_text_stream, write_text
from ge_mlir.support.reporting import Reporter, StrictFailure
from ge_mlir.transforms.optimize.infer_shapes import set_input_shapes
from ge_mlir.transforms.rewrite.entry import keep_entry

if TYPE_CHECKING:
    from ge_mlir.driver.numerics.check import VerifyNumerics

_SEPARATOR = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
_MOST_ERRORS = 20
_Saver = Callable[[ModuleOp, str], None]


def main(argv: Sequence[str] | None = None) -> int:
    def body() -> int:
        options, passes = parse_options(words := [*(sys.argv[1:] if argv is None else argv)])
        if options.update_checks:
            return _update_checks(options.file, words, has_passes=bool(passes))
        if options.list_passes:
            print(describe_passes())
            return 0
        return _Tool(options, passes).run()

    return run_command("ge-opt", body)


def _update_checks(path: str, words: Sequence[str], *, has_passes: bool) -> int:
    """Rewrite a test. Passes replace the flags of its RUN line, and other flags join them."""
    given = [x for x in words if x != path and x.lstrip("-") not in ("update-checks", "quiet")]
    text = read_text(path)
    flags = [] if has_passes or (given and "RUN:" not in text) else flags_of_test(text, path)
    if not set(given) <= set(flags):
        text = with_run_line(text, flags := flags + given)
    tool = _Tool(*parse_options([path, *flags]))
    outputs, starts = tool.outputs(), [0]
    if tool.has_failed:
        return 1
    starts += [x.end() for x in _SEPARATOR.finditer(text) if tool.options.split_input_file]
    parts = zip(starts, [*starts[1:], None], outputs, strict=True)
    with errors_in(path):
        text = "".join(with_checks(text[a:b], x) if x else text[a:b] for a, b, x in parts)
    write_text(path, text.replace("\n", "\r\n") if b"\r\n" in Path(path).read_bytes() else text)
    return 0


class _Tool:
    def __init__(self, options: argparse.Namespace, passes: list[ModulePass]) -> None:
        self.options = options
        self.passes = passes
        self.name: str = "<stdin>" if options.file == "-" else options.file
        self.context = new_context(allow_unregistered=options.allow_unregistered_dialect)
        self.style: dict[str, Any] = {
            "generic": options.mlir_print_op_generic,
            "debuginfo": options.mlir_print_debuginfo,
        }
        self.timing = Timing()
        self.statistics = Statistics()
        self.sources: dict[str, str] = {}
        self.dumps: DumpIR | None = None
        self.has_failed = False
        self.first_error: Diagnostic | None = None
        """Even one that `--verify-diagnostics` expects."""
        self.wants_summary = bool(passes) and options.output != "-" and not options.quiet
        self.before: OpCounts | None = None

    def run(self) -> int:
        with Outcome(self.options.dump_dir, self.name).watching() as outcome:
            self._run()
        if self.first_error:
            outcome.fail(self.first_error)
        return int(self.has_failed)

    def _run(self) -> None:
        options = self.options
        save = self._saver()
        modules = [self._process(read, text) for read, text in self._inputs()]
        blamed = self.name if options.output == "-" else options.output
        with self.timing.measure("Output"), errors_in(blamed):
            # A failed run leaves an existing file as it was.
            if options.writes and (options.output == "-" or not self.has_failed):
                self._write([module for module in modules if module is not None], save)
        if self.before and not self.has_failed and len(modules) == 1 and modules[0] is not None:
            after = self._op_counts(modules[0], options.output)
            print(summary_table(self.before, after), file=sys.stderr)
        if options.mlir_pass_statistics:
            print(self.statistics.report(), file=sys.stderr)
        if options.mlir_timing:
            print(self.timing.report(), file=sys.stderr)

    def outputs(self) -> list[str | None]:
        """What would be printed for each part of the input."""
        modules = [self._process(read, text) for read, text in self._inputs()]
        return [print_mlir(module, **self.style) if module else None for module in modules]

    def _inputs(self) -> list[tuple[Callable[[], ModuleOp], str]]:
        """For each part of the input, a function that reads it, and its text."""
        path = self.options.file
        if not formats.is_mlir(path):
            read = partial(
                formats.read_model,
                path,
                concat_d=self.options.concat_d,
                input_shapes=dict(self.options.input_shape),
                entry=self.options.entry,
            )
            return [(read, "")]
        is_piped = path == "-"
        text = (
            read_text_stream(sys.stdin.buffer, self.name, "MLIR")
            if is_piped
            else read_text(path, "MLIR")
        )
        self.sources[self.name] = text
        if self.options.run_reproducer:
            pipeline, verifies = reproducer_in(text, self.name)
            self.options.verify_numerics |= verifies
            with errors_in(self.name):
                self.passes = parse_pipeline(pipeline)
        parts, lines = [], 0
        for part in _SEPARATOR.split(text) if self.options.split_input_file else [text]:
            parts.append("\n" * lines + part)  # so that lines count from the top of the file
            lines += part.count("\n")
        file = None if is_piped else Path(path)
        parse = partial(parse_mlir, name=self.name, file=file, context=self.context)
        return [(partial(parse, part), part) for part in parts]

    def _process(self, read: Callable[[], ModuleOp], text: str) -> ModuleOp | None:
        is_checking = self.options.verify_diagnostics
        found: list[Diagnostic] = []
        wants_remarks = self.options.remarks or (is_checking and expects_remarks(text))
        reporter = Reporter(found.append if is_checking else self._show, wants_remarks)
        module = None
        with reporter.active():
            try:
                with errors_in(self.name):
                    module = self._transform(read, reporter)
            except (GeError, StrictFailure) as error:
                reporter.report(error.diagnostic)
            finally:
                if self.dumps:
                    self.dumps.report(module)
        self._note_errors(found)
        if self.options.strict:
            found = [StrictFailure(d).diagnostic if d.severity == "warning" else d for d in found]
        for diagnostic in unmet_expectations(text, self.name, found) if is_checking else ():
            self._show(diagnostic)
        return module

    def _transform(self, read: Callable[[], ModuleOp], reporter: Reporter) -> ModuleOp | None:
        options = self.options
        with self.timing.measure("Parser"):
            module = read()
            errors = list(
                islice(
                    verification_errors(module),
                    None if options.verify_diagnostics else _MOST_ERRORS,
                )
            )
        for error in errors:
            reporter.report(error.diagnostic)
        if errors:
            return None
        if options.entry:
            keep_entry(module, options.entry)
        if options.input_shape:
            set_input_shapes(module, dict(options.input_shape))
        if self.wants_summary:
            self.before = self._op_counts(module, options.file)
        if options.dump_dir is not None:
            self.dumps = self.dumps or DumpIR(options.dump_dir)
            self.dumps.dump(module, "input")
        checkers = [self._checker(module)] if options.verify_numerics else []
        self._run_passes(module, checkers)
        for checker in () if options.quiet else checkers:
            print(checker.report, file=sys.stderr)
        for target in options.check_target:
            self._check(module, target, reporter)
        return module

    def _run_passes(self, module: ModuleOp, checkers: Sequence[Instrument]) -> None:
        options, dumps = self.options, [self.dumps] if self.dumps else []
        instruments = [self._printer(), *checkers, *dumps, self.statistics, self.timing]
        with ExitStack() as stack:
            if path := options.mlir_pass_pipeline_crash_reproducer:
                is_local = options.mlir_pass_pipeline_local_reproducer
                reproducer = CrashReproducer(
                    path, is_local=is_local, verifies_numerics=bool(checkers)
                )
                stack.enter_context(reproducer.watching(module, self.passes))
                instruments.insert(0, reproducer)
            run_pipeline(module, plugins.scheduled(self.passes), instruments, self.context)

    def _printer(self) -> PrintIR:
        options, only_changes = self.options, self.options.mlir_print_ir_after_change
        before = [*chain(*options.mlir_print_ir_before), *[ALL] * options.mlir_print_ir_before_all]
        after = [*chain(*options.mlir_print_ir_after), *[ALL] * options.mlir_print_ir_after_all]
        after = after or [ALL] * only_changes
        text_of = partial(print_mlir, **self.style, for_reading=True)
        return PrintIR(before, after, text_of, only_changes, options.mlir_print_ir_after_failure)

    def _check(self, module: ModuleOp, target: str, reporter: Reporter) -> None:
        from ge_mlir.driver.compiler.target_check import check_target

        with self.timing.measure(f"Check of {target}"), Reporter(reporter.report).active():
            report = check_target(module, target)
        for problem in report.causes:
            reporter.handler(problem)  # even if an earlier target had the same
        is_taken = self.options.writes and self.options.output == "-"
        print(report, file=sys.stderr if is_taken else sys.stdout, flush=True)

    def _op_counts(self, module: ModuleOp, path: str) -> OpCounts:
        """Count the ops for the summary. From ONNX to ONNX, count the file's own nodes."""
        counts, ends = OpCounts.of(module), (self.options.file, self.options.output)
        is_readable = all(map(formats.is_onnx, ends)) and Path(path).is_file()
        return counts.with_nodes_of(path) if is_readable else counts

    def _checker(self, module: ModuleOp) -> VerifyNumerics:
        from ge_mlir.driver.numerics.check import VerifyNumerics
        from ge_mlir.tensors.samples import read_input_files

        files = self.options.inputs
        names = input_names(entry_function(module)) if files else []
        inputs = read_input_files(files, names)
        tell = self.dumps.add_finding if self.dumps else None
        return VerifyNumerics(module, inputs, needs_evidence=True, on_finding=tell)

    def _note_errors(self, diagnostics: Sequence[Diagnostic]) -> None:
        errors = (each for each in diagnostics if each.severity == "error")
        self.first_error = self.first_error or next(errors, None)

    def _show(self, diagnostic: Diagnostic) -> None:
        self._note_errors([diagnostic])
        self.has_failed |= diagnostic.severity == "error"
        if diagnostic.severity != "note" or not self.options.quiet:
            show(diagnostic, "ge-opt", self.sources)

    def _saver(self) -> _Saver | None:
        """The function that writes the output file; None if the output is MLIR."""
        if (path := self.options.output) == "-":
            return None
        from ge_mlir.driver.pictures import dot

        if dot.is_picture(path):
            dot.graphviz_for(path)  # its absence should not wait for the passes
            return dot.save_picture
        if not formats.is_mlir(path):
            return formats.write_model
        formats.warn_of_misspelt_extension(path)
        return None

    def _write(self, modules: list[ModuleOp], save: _Saver | None) -> None:
        path = self.options.output
        if save is not None:
            if len(modules) != 1:
                raise GeError(f"expected one module to write to '{path}', found {len(modules)}")
            save(modules[0], path)
        elif path != "-" and len(modules) == 1:
            save_mlir(modules[0], path, **self.style)
        else:
            style: dict[str, Any] = self.style | {
                "for_reading": path == "-" and sys.stdout.isatty()
            }
            text = "\n// -----\n".join(print_mlir(module, **style) for module in modules)
            if path == "-":
                print_bytes(text.encode())
            else:
                write_text(path, text)


if __name__ == "__main__":
    sys.exit(main())
