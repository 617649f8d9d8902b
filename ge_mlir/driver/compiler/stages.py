"""The staged compiler: passes, fusion, a task per distinct group, instructions, and a program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from ge_mlir.analysis.calls import callees
from ge_mlir.analysis.groups import is_anchor, is_sized, is_static
from ge_mlir.analysis.interpreter import run_function
from ge_mlir.analysis.sizes import first_unbound, has_open_sizes, is_bound_function
from ge_mlir.analysis.verifier import verify
from ge_mlir.backends.emit.interface import is_kernel
from ge_mlir.backends.targets import find_backend
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.foreign import MEANINGS
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.opaque import holds_onnx_nodes
from ge_mlir.dialects.ge.types import spec_of_type
from ge_mlir.driver.compilation import CompilationContext, CompilationResult, CompilationStage
from ge_mlir.driver.compiler.dumps import StageDumps, instruction_text
from ge_mlir.driver.compiler.instructions import ProgramBuilder
from ge_mlir.driver.compiler.kernels import (
    GroupKernels,
    program_kernels,
    take_kernels,
)
from ge_mlir.driver.compiler.linking import Constants, flatten_steps, stored_graph
from ge_mlir.driver.compiler.refusals import refuse_opaque_ops
from ge_mlir.driver.compiler.stage_passes import FuseByPolicy, port_errors
from ge_mlir.driver.jobs.scheduling import Scheduler
from ge_mlir.driver.pictures.report.outcome import Outcome
from ge_mlir.driver.pipeline.instruments import DumpIR, Timing, UserPasses
from ge_mlir.driver.pipeline.runner import run_pipeline
from ge_mlir.runtime.executable import Executable, Port, StatePair
from ge_mlir.runtime.program import Program
from ge_mlir.support import reporting
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import Diagnostic, Location, memory_errors, suggestion
from ge_mlir.support.files import read_text
from ge_mlir.support.lazy import Array
from ge_mlir.transforms.optimize.cleanup import DeadCodeElimination
from ge_mlir.transforms.optimize.infer_shapes import set_input_shapes
from ge_mlir.transforms.optimize.inline import inline_into
from ge_mlir.transforms.optimize.pipeline import Optimize
from ge_mlir.transforms.prepare.flatten_control import FlattenControlFlow
from ge_mlir.transforms.prepare.pipeline import PrepareForKernels, PrepareWeights, SettleShapes
from ge_mlir.transforms.prepare.seeding import DrawFromSeed
from ge_mlir.transforms.prepare.state import declare_state
from ge_mlir.transforms.rewrite.adopting import AdoptForeignOps
from ge_mlir.transforms.rewrite.editing import clone_module, erase
from ge_mlir.transforms.sizing.binding import BindSizes
from ge_mlir.transforms.sizing.in_place import UpdateStateInPlace


def compile(
    module: ModuleOp, context: CompilationContext | None = None, **options: Any
) -> CompilationResult:
    """Compile a copy of `module`. Keywords set the fields of `CompilationContext`.

    A graph that is not valid raises a `GeError`. A group that fails does not: see `result.ok`.
    """
    if not isinstance(module, ModuleOp):
        raise TypeError(
            f"expected a module, as ge_mlir.load returns, found {type(module).__name__}"
        )
    known = [field.name for field in fields(CompilationContext)]
    for name in options.keys() - known:
        raise TypeError(f"compile() has no option '{name}'{suggestion(name, known)}")
    context = replace(context or CompilationContext(), **options)
    with Outcome(None if context.dump_dir is None else Path(context.dump_dir)).watching():
        verify(module)
        return _compile(module, context, Constants())


def _compile(
    module: ModuleOp, context: CompilationContext, constants: Constants
) -> CompilationResult:
    with memory_errors(), rare_collections(), closing(Scheduler(context)) as scheduler:
        return _Compilation(clone_module(module), context, scheduler, constants).run()


def _repeated_passes(context: CompilationContext) -> list[ModulePass] | None:
    """The passes to run again for each new shape: the optimiser, but not the plug-ins around it."""
    if context.passes is None:
        return None
    unwrapped = (getattr(pass_, "builtin", pass_) for pass_ in context.passes)
    return [pass_ for pass_ in unwrapped if isinstance(pass_, Optimize)]


def _metadata(module: ModuleOp) -> dict[str, Any]:
    if ge.onnx_opset(module) is None:
        return {}
    from ge_mlir.formats.onnx.metadata import model_metadata

    return model_metadata(module)


def _obstacle(function: FuncOp) -> Diagnostic | None:
    """A warning of what has kept one program from serving every shape, if anything has."""
    ending = "so the model is compiled for each shape that it is run on"
    for name, argument in zip(signature.input_names(function), function.args, strict=True):
        if not is_sized(argument):
            message = f"the rank of the input '{name}' is not known, {ending}"
            return Diagnostic("warning", message, location_of(function))
    if (op := first_unbound(function.body.block)) is None:
        return None
    message = f"the shape that '{op.name}' gives has no formula, {ending}"
    return Diagnostic("warning", message, location_of(op))


class GraphRunner:
    """Evaluates a program's NumPy steps, and compiles its graph for new input shapes."""

    def __init__(self, module: ModuleOp, context: CompilationContext) -> None:
        self._module = module
        passes = _repeated_passes(context)
        self._context = replace(
            context,
            passes=passes,
            dump_dir=None,
            kernels=None,
            executor=None,
            progress=None,
            state={},
            verify_numerics=False,
        )
        self._constants = Constants()
        self._functions = {each.sym_name.data: each for each in signature.functions(module)}

    def evaluate(
        self, function: str, arguments: Sequence[Array], sizes: Mapping[str, int]
    ) -> Sequence[Array]:
        return run_function(self._functions[function], arguments, sizes)

    def specialize(self, shapes: dict[str, tuple[int, ...]]) -> Program:
        context = replace(self._context, input_shapes=shapes)
        return _compile(self._module, context, self._constants).require_program()


class _Compilation:
    def __init__(
        self,
        module: ModuleOp,
        context: CompilationContext,
        scheduler: Scheduler,
        constants: Constants,
    ) -> None:
        self.module = module
        self.context = context
        self.scheduler = scheduler
        self.constants = constants
        self.backend = find_backend(context.target, context.arch, emulate=context.emulate)
        self.timing, self.user_passes = Timing(), UserPasses()
        self.result = CompilationResult(context, module, seconds=self.timing.seconds)
        self.edited = {
            index: (str(path), read_text(path)) for index, path in (context.kernels or {}).items()
        }
        self.graph = module
        """What the program keeps. With bound sizes, it is a copy from before any was assumed."""
        self.dumps: StageDumps | None = None
        self.pass_dumps: list[DumpIR] = []

    def run(self) -> CompilationResult:
        try:
            self.run_stages()
        except BaseException as error:
            with suppress(Exception):  # the first error is the one to tell
                self.report(reporting.failure_of(error))
            raise
        self.report()
        return self.result

    def report(self, error: Diagnostic | None = None) -> None:
        if self.dumps:
            self.pass_dumps[0].report(self.module, self.result, self.dumps.stages, error)

    def run_stages(self) -> None:
        context, module = self.context, self.module
        if programs := [op for op in module.ops if isinstance(op, ge.Program)]:
            self.resume(programs[0])
            return
        function = signature.entry_function(module, context.entry)
        entry = function.sym_name.data
        if context.input_shapes:
            set_input_shapes(module, context.input_shapes, entry)
        if context.dump_dir is not None:
            self.pass_dumps = [DumpIR(Path(context.dump_dir))]
            self.dumps = StageDumps(self.pass_dumps[0].files, (context.kernels or {}).values())
        has_code = self.backend.takes_sizes or all(map(is_static, function.args))
        if has_code and context.last_stage.includes(CompilationStage.LOWERING):
            kinds = {(op.name, *op.operand_types) for op in module.walk() if is_anchor(op)}
            self.scheduler.expect(len(kinds))
        with self.timing.measure("passes"):
            self.optimize(function)
            if any(isinstance(op, ge.Random) for op in module.walk()):
                self.run_passes(SettleShapes(), DrawFromSeed(entry))
            function = signature.entry_function(module, entry)
            if context.state is not None:
                declare_state(function, context.state)
            obstacle = self.prepare(function)
        function = signature.entry_function(self.module, entry)
        self.backend = self.backend.for_graph(function)
        if obstacle is None:
            self.compile_groups(function)
        else:
            self.defer(function, obstacle)

    def run_passes(self, *passes: ModulePass) -> None:
        run_pipeline(self.module, passes, self.pass_dumps)

    def optimize(self, function: FuncOp) -> None:
        for dumps in self.pass_dumps:
            dumps.dump(self.module, "input")
        if self.is_fused or is_bound_function(function):
            return  # a dump of a later stage
        given = self.context.passes
        if all(type(pass_) is Optimize for pass_ in given or ()):  # a user's pass sees every call
            self.absorb_callees(function)
        passes = [Optimize(goal="compile")] if given is None else given
        if self.context.verify_numerics:
            from ge_mlir.driver.numerics.check import VerifyNumerics

            tell = self.pass_dumps[0].add_finding if self.pass_dumps else None
            checker = VerifyNumerics(self.module, needs_evidence=True, on_finding=tell)
            run_pipeline(self.module, passes, [checker, *self.pass_dumps])
            reporting.note(str(checker.report), Location())
        else:
            run_pipeline(self.module, passes, [self.user_passes, *self.pass_dumps])
        if MEANINGS and any(op.name in MEANINGS for op in self.module.walk()):
            self.run_passes(AdoptForeignOps())
        if holds_onnx_nodes(self.module):
            from ge_mlir.formats.onnx.resolving import ResolveOpaque

            self.run_passes(
                ResolveOpaque(),
                *_repeated_passes(self.context) or [Optimize(goal="compile")] * (given is None),
            )

    @property
    def is_fused(self) -> bool:
        return any(isinstance(op, ge.FusionGroup) for op in self.module.walk())

    def prepare(self, function: FuncOp) -> Diagnostic | None:
        """Ready the graph for fusion, or say why it must be compiled for each shape instead."""
        is_dynamic = not all(map(is_sized, function.args))
        if is_dynamic and not self.backend.takes_sizes:
            self.run_passes(FlattenControlFlow())
            return Diagnostic("remark", f"the target '{self.context.target}' needs static shapes")
        if self.is_fused:
            return Diagnostic("remark", "it is fused already") if is_dynamic else None
        has_state = bool(signature.state_pairs(function))
        if not is_bound_function(function):
            self.run_passes(SettleShapes())
            if self.backend.takes_sizes and (has_open_sizes(function) or has_state):
                self.erase_other_graphs(function)
                # Now, so that the program and the graph that it keeps have the same weights.
                self.run_passes(PrepareWeights(narrows=has_state), DeadCodeElimination())
                self.graph = clone_module(self.module)
                self.run_passes(BindSizes())
                if is_dynamic and (obstacle := _obstacle(function)):
                    self.module = self.result.module = self.graph
                    return obstacle
        self.run_passes(PrepareForKernels(settles_shapes=False))
        if has_state and self.backend.takes_sizes:
            self.run_passes(UpdateStateInPlace())
        return None

    def absorb_callees(self, function: FuncOp) -> None:
        """Inline the calls now, or passes would inline into each callee too, which is quadratic."""
        if callees(function):
            inline_into(function)
            self.erase_other_graphs(function)

    def erase_other_graphs(self, function: FuncOp) -> None:
        for other in signature.functions(self.module):
            if other is not function and not is_kernel(other):
                erase(other)

    def defer(self, function: FuncOp, obstacle: Diagnostic) -> None:
        """Make a program that holds only the graph, and compiles for the shapes of each call."""
        refuse_opaque_ops(function)
        for error in port_errors(function):
            raise error
        if obstacle.severity == "warning":
            reporting.warn(obstacle.message, obstacle.location)
        if self.context.last_stage is not CompilationStage.PROGRAM or self.dumps or self.edited:
            message = (
                "an input has a dynamic shape, so the stages after the passes wait for the first "
                "run; --input-shape runs them now"
            )
            reporting.warn(message, location_of(function))
        if self.context.last_stage is CompilationStage.PROGRAM:
            graph = cache(partial(stored_graph, self.module, function.sym_name.data))
            self.finish(self.executable(function, graph=graph))

    def compile_groups(self, function: FuncOp) -> None:
        stage, measure = self.context.last_stage, self.timing.measure
        with measure("fusion"):
            self.erase_other_graphs(function)
            self.run_passes(FuseByPolicy(self.context.target, self.context.fusion))
            kernels = GroupKernels(
                function,
                self.backend,
                stage,
                self.edited,
                take_kernels(self.module),
                keeps_text=bool(self.dumps),
                tile=self.context.tile,
            )
            self.result.groups = kernels.results
            if self.dumps:
                self.dumps.fusion(function, kernels.groups, kernels.results)
        with measure("kernels"):
            kernels.compile(self.scheduler, self.dumps, self.context.progress)
        if not self.result.ok or not stage.includes(CompilationStage.INSTRUCTIONS):
            return
        with measure("instructions"):
            built = ProgramBuilder(function, kernels.interfaces)
            for group, result in zip(kernels.groups, kernels.results, strict=True):
                result.stage = CompilationStage.INSTRUCTIONS
                result._instruction = partial(instruction_text, built.launches[group])
                if self.dumps:
                    self.dumps.texts(result, {"instruction.mlir": result.instruction or ""})
            if self.dumps:
                self.dumps.program([built.program, *built.functions], kernels.lowered_texts())
        if stage is CompilationStage.PROGRAM:
            self.graph.body.block.add_ops(built.functions)
            self.link(built.program, kernels.objects(), function.sym_name.data)

    def resume(self, program: ge.Program) -> None:
        if self.context.dump_dir is not None or self.edited:
            message = "no stage is left to dump, and kernels are edited in the program's own text"
            reporting.warn(message, location_of(program))
        self.result.groups, objects = program_kernels(
            self.module, program, self.backend, self.scheduler
        )
        if self.result.ok and self.context.last_stage is CompilationStage.PROGRAM:
            self.module.body.block.detach_op(program)
            self.link(program, objects, None)

    def link(self, program: ge.Program, objects: Sequence[bytes], entry: str | None) -> None:
        with self.timing.measure("program"):
            functions = {
                function.sym_name.data: function for function in signature.functions(self.graph)
            }
            steps, blobs = flatten_steps(program, functions)
            interface = FuncOp(
                program.sym_name.data,
                program.function_type,
                arg_attrs=program.arg_attrs,
                res_attrs=program.res_attrs,
            )
            shapes = [spec_of_type(type).shape for type in program.function_type.inputs]
            executable = self.executable(
                interface if self.graph is self.module else functions[entry or ""],
                graph=cache(partial(stored_graph, self.graph, entry, blobs)),
                interface=interface,
                input_shapes=shapes if program.is_dynamic else None,
                keeps_open_graph=self.graph is not self.module,
                steps=steps,
                objects=[*self.backend.support_code(), *objects],
                constants=self.constants.load(blobs, self.scheduler.jobs),
                arena_bytes=program.arena_size.value.data,
            )
            self.finish(executable)

    def executable(
        self, function: FuncOp, interface: FuncOp | None = None, **parts: Any
    ) -> Executable:
        """`interface` has the ports as the kernels see them, if there are kernels."""
        attrs = signature.output_attrs(interface or function)
        outputs = map(
            signature.declared_spec,
            function.function_type.outputs,
            signature.output_attrs(function),
        )
        passes = _repeated_passes(self.context)
        return Executable(
            inputs=list(
                map(Port, signature.input_names(function), signature.input_specs(function))
            ),
            outputs=list(map(Port, signature.output_names(function), outputs)),
            defaults=signature.input_defaults(function),
            state=[
                StatePair(
                    input,
                    output,
                    signature.leading_axis(attrs[output]),
                    signature.EMPTY_KEEPS in attrs[output],
                )
                for input, output in signature.state_pairs(interface or function).items()
            ],
            target=self.backend.name,
            triple=self.backend.triple,
            features=self.backend.features,
            passes=None if passes is None else ",".join(str(p.spec()) for p in passes),
            unchecked_passes=list(self.user_passes.names),
            metadata=_metadata(self.module),
            **parts,
        )

    def finish(self, executable: Executable) -> None:
        self.result.program = Program(executable, GraphRunner(self.graph, self.context))
