"""The ways to run a graph. Each must give what the reference evaluator gives."""

import re
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from onnx import checker, defs

import ge_mlir
from ge_mlir.analysis.rounding import is_float
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.formats.onnx.exporter import export_model
from ge_mlir.support import reporting
from ge_mlir.tensors.compare import compare
from ge_mlir.testing.graphs import sizes
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.undefined import is_sound

from helpers import air_rules
from helpers.guard_pages import compile_apart, run_guarded
from helpers.linalg import as_linalg
from helpers.native import EMULATED, LEVELS
from tools.fuzz.graphs import peers
from tools.fuzz.graphs.excuses import (
    crashes_onnxruntime,
    departure,
    departure_in_readers,
    has_nan,
    is_inexpressible,
    leaves_float16,
)
from tools.fuzz.graphs.rounding import rounding_explains

AGREED, EXCUSED, FAULT = "agreed", "excused", "fault"
_LAST_OPSET_OF_ONNXRUNTIME = 26
_SIZES, _MOST_TRIALS = 4, 12
_NO_KERNEL = ("NOT_IMPLEMENTED", "data type is not supported", "Type Error")


class Verdict(NamedTuple):
    kind: str
    reason: str = ""


_LACKS_A_KERNEL = Verdict(EXCUSED, "onnxruntime has no kernel for a type")


class Excused(Exception):
    """The route cannot run this graph, for a reason that is no fault of ours."""


def _mismatch(outputs, expected):
    pairs = zip(outputs, expected, strict=True)
    return next(filter(None, (compare(*pair).mismatch for pair in pairs)), None)


def _verdict(case, outputs):
    mismatch = _mismatch(outputs, case.expected)
    if mismatch is None:
        return Verdict(AGREED)
    if rounding_explains(case, outputs):
        return Verdict(EXCUSED, "the graph magnifies rounding")
    return Verdict(FAULT, mismatch)


def _same_bits(firsts, seconds):
    return all(a.tobytes() == b.tobytes() for a, b in zip(firsts, seconds, strict=True))


def _refusal(module):
    """The error with which the export of `module` is refused, if it is."""
    try:
        lacking_types = export_model(module).warnings
    except ge_mlir.GeError as error:
        if "cannot be written as ONNX" not in error.message:
            raise
        return error
    return next((ge_mlir.GeError(each.message, each.location) for each in lacking_types), None)


def _exportable(case):
    """If ONNX shows that the graph's own opset lacks something, the graph at one that has it."""
    if (refusal := _refusal(case.module)) is None:
        return case
    del (module := case.module.clone()).attributes["onnx.opset"]
    if final := _refusal(module):
        named = (op for op in module.walk() if f"'{op.name}'" in final.message)
        if any(is_inexpressible(op, final.message) for op in named):
            raise Excused("ONNX has no form for an op")
        raise final
    model = ge_mlir.to_onnx(module)
    if not _needs_more_than(model, ge.onnx_opset(case.module)):
        raise refusal
    if (opset := model.opset_import[0].version) > _LAST_OPSET_OF_ONNXRUNTIME:
        raise Excused("onnxruntime does not read the opset that an op needs")
    module.attributes["onnx.opset"] = INT.encode(opset)
    return Case(module, case.inputs)


def _needs_more_than(model, opset):
    """Whether, at this opset, ONNX's checker refuses the model or its text for a node differs."""
    (older := peers.copied(model)).opset_import[0].version = opset
    if not peers.is_valid(older):
        return True

    def text(node, version):
        schema = defs.get_schema(node.op_type, version)
        return schema.doc, [attribute.description for attribute in schema.attributes.values()]

    own = model.opset_import[0].version
    return any(text(node, opset) != text(node, own) for node in model.graph.node)


def _onnxruntime_verdict(case):
    model = ge_mlir.to_onnx(case.module)
    try:
        outputs = peers.in_onnxruntime(model)(case.inputs)
    except Exception as error:  # onnxruntime's errors have no base class of their own
        if "Type Error" in str(error):
            # A valid model gets this too, when onnxruntime decomposes an op that it lacks.
            checker.check_model(model, full_check=True)
        if any(words in str(error) for words in _NO_KERNEL):
            return _LACKS_A_KERNEL
        return Verdict(FAULT, f"onnxruntime: {error}")
    return _verdict(case, outputs)


def _is_outvoted(case):
    """Whether ONNX's own evaluator, with float64 for float32, gives what onnxruntime gives."""
    model = ge_mlir.to_onnx(case.module)
    if any(node.op_type == "MaxPool" for node in model.graph.node) and has_nan(None, *case.inputs):
        return False  # that evaluator pads with NaN, and then drops every NaN
    with suppress(Exception):  # one of the two has no result
        precise = peers.in_wider_floats(peers.in_reference, "f", "d", model, case.inputs)
        return _mismatch(precise, peers.in_onnxruntime(model)(case.inputs)) is None
    return False


def _is_seconded(case):
    """Whether the same nodes give our result one by one, in float32, or in ONNX's evaluator."""
    model = ge_mlir.to_onnx(case.module)
    for run in (
        peers.node_by_node,
        partial(peers.in_wider_floats, peers.in_onnxruntime, "e", "f"),
        lambda model, arrays: peers.in_reference(model)(arrays),
    ):
        with suppress(Exception):
            if _verdict(case, run(model, case.inputs)).kind != FAULT:
                return True
    return False


def _confirmed(reason, case):
    """The reason, if peers bear it out for a graph of one op. It says if none sides with us."""
    if _is_outvoted(case):
        return None
    if _is_seconded(case):
        return reason
    # Whatever onnxruntime makes of NaNs and infinities, it must agree with us without them.
    tame = [np.where(np.isfinite(x), x, np.ones_like(x)) if is_float(x) else x for x in case.inputs]
    tamed = Case(case.module, tame)
    is_plain = not any(departure(op, operands) for op, operands, _ in tamed.steps)
    if is_plain and _onnxruntime_verdict(tamed).kind == FAULT:
        return None
    return f"{reason} (no peer gives our result)"


@lru_cache(maxsize=1)
def by_onnxruntime(case):
    """A difference is excused only if each op that shows it has a known, confirmed cause."""
    if crashes_onnxruntime(case):
        return Verdict(EXCUSED, "onnxruntime may crash on these operands")
    verdict = _onnxruntime_verdict(case := _exportable(case))
    if verdict.kind != FAULT:
        return verdict
    reasons = []
    for op, operands, _ in case.steps:
        read = [result for result in op.results if result.first_use]  # they decide its export
        if _onnxruntime_verdict(alone := case.part([op], read or op.results)).kind == FAULT:
            reason = departure(op, operands)
            reasons.append(reason and _confirmed(reason, alone))
    if not reasons:
        suspects = filter(None, (departure_in_readers(*step) for step in case.steps))
        reasons = [reason for reason in suspects if _is_seconded(case)]
    return Verdict(EXCUSED, f"onnxruntime {reasons[0]}") if reasons and all(reasons) else verdict


def _optimized(case):
    module = case.module.clone()
    ge_mlir.optimize(module)
    return Case(module, case.inputs)


def by_optimized_export(case):
    """Our evaluator checks the passes even where onnxruntime cannot."""
    optimized = _optimized(case)
    if optimized.module.is_structurally_equivalent(case.module):
        return by_onnxruntime(case)
    verdict = _verdict(case, optimized.expected)
    if verdict.kind != AGREED:
        return verdict
    if (original := _exportable(case)) is not case:
        optimized = _optimized(original)
    # It may not need a later opset than the graph that it came from, so a refusal here is a fault.
    before, after = (ge_mlir.to_onnx(each.module) for each in (original, optimized))
    if peers.is_valid(before) and not peers.is_valid(after):
        return Verdict(FAULT, "optimising made a valid model invalid")
    verdict = by_onnxruntime(optimized)
    if verdict == _LACKS_A_KERNEL and by_onnxruntime(case).kind == AGREED:
        return Verdict(FAULT, "onnxruntime ran the model before it was optimised")
    return verdict


def by_air(case):
    """The file breaks none of GE's rules, and reads back as modelled ops that give the same."""
    with TemporaryDirectory() as folder, reporting.Reporter(lambda _: None).active():
        try:
            ge_mlir.save(case.module, path := Path(folder, "graph.air"))
        except ge_mlir.GeError as error:
            if "cannot write AIR" in error.message or "no storage type" in error.message:
                raise Excused(f"GE lacks an op: {error.message.partition(',')[0]}") from None
            raise
        if broken := air_rules.problems(path):
            return Verdict(FAULT, broken[0])
        verdict = _verdict(case, ge_mlir.evaluate(ge_mlir.load(path), case.inputs))
    if verdict.kind == FAULT and any(leaves_float16(*step) for step in case.steps):
        return Verdict(EXCUSED, "GE rounds to float16 after each op, and ONNX's runtime does not")
    return verdict


def by_reimport(case):
    """What comes back with a node that we cannot evaluate is run by onnxruntime instead."""
    model = ge_mlir.to_onnx(_exportable(case).module)
    module = ge_mlir.load(model)
    if not any(isinstance(op, ge.Opaque) for op in module.walk()):
        return _verdict(case, ge_mlir.evaluate(module, case.inputs))
    try:
        expected = peers.in_onnxruntime(model)(case.inputs)
    except Exception:
        raise Excused("onnxruntime cannot run a node that passes through") from None
    mismatch = _mismatch(peers.in_onnxruntime(ge_mlir.to_onnx(module))(case.inputs), expected)
    return Verdict(FAULT, mismatch) if mismatch else Verdict(AGREED)


def by_text(case):
    is_generic = len(case.inputs) % 2 == 0
    text = ge_mlir.to_mlir(case.module, generic=is_generic)
    if "#ge.weight" in text:  # it names bytes that only a file beside it can hold
        with TemporaryDirectory() as folder:
            ge_mlir.save(case.module, path := Path(folder, "graph.mlir"))
            outputs = ge_mlir.evaluate(ge_mlir.load(path), case.inputs)
    elif ge_mlir.to_mlir(parsed := ge_mlir.parse(text), generic=is_generic) == text:
        if parsed.is_structurally_equivalent(case.module):  # NumPy's last bit can vary by itself
            return Verdict(AGREED)
        outputs = ge_mlir.evaluate(parsed, case.inputs)
    else:
        return Verdict(FAULT, "the text changes when it is read and printed")
    is_same = _same_bits(outputs, case.expected)
    return Verdict(AGREED) if is_same else Verdict(FAULT, "the parsed text gives other bits")


def by_native_code(target, case):
    result = ge_mlir.compile(case.module, target=target, jobs=1, cache=False)
    program, inputs = result.require_program(), [x.copy() for x in case.inputs]
    outputs = program.run(inputs, threads=1)
    if not _same_bits(inputs, case.inputs):
        return Verdict(FAULT, "the program wrote to its inputs")
    if not _same_bits(program.run(inputs, threads=2), outputs):
        return Verdict(FAULT, "a second run, on two threads, gives other bits")
    return _verdict(case, outputs)


def _in_fixed_shapes(case):
    shapes = {name: x.shape for name, x in case.feed.items()}
    result = ge_mlir.compile(case.module, input_shapes=shapes, jobs=1, cache=False)
    return result.require_program().run(case.inputs, threads=1)


def _verdict_at_size(program, case):
    """None if the graph has no defined result for these inputs."""
    try:
        is_defined = case.expected is not None and is_sound(case)
    except ge_mlir.GeError:
        with suppress(ge_mlir.GeError):
            # A fault in what no output needs may be missed, but not by this program alone.
            outputs = run_guarded(program, case.inputs)
            for other in (_in_fixed_shapes, lambda case: _optimized(case).expected):
                with suppress(ge_mlir.GeError):
                    other(case)
                    return None
            if all(y.size for y in outputs):
                return Verdict(FAULT, "it runs on sizes that do not fit")
        return None
    results = (
        pair for op, _, arrays in case.steps for pair in zip(op.results, arrays, strict=True)
    )
    if not is_defined or any(ge.spec_of(y).rank not in (None, x.ndim) for y, x in results):
        return None
    outputs = run_guarded(program, case.inputs)
    if not _same_bits(run_guarded(program, case.inputs, 2, at_end=False), outputs):
        return Verdict(FAULT, "a second run, on two threads, gives other bits")
    if (verdict := _verdict(case, outputs)).kind != AGREED:
        return verdict
    if mismatch := _mismatch(outputs, fixed := _in_fixed_shapes(case)):
        verdict = _verdict(case, fixed)
        return (
            Verdict(FAULT, f"the code for this shape: {mismatch}")
            if verdict.kind == FAULT
            else verdict
        )
    peer = verdict_of("onnxruntime", case)
    return peer if peer.kind == FAULT else verdict


def by_one_compile(target, case):
    """The graph with open sizes, compiled once, and run at several sizes between guard pages."""
    rng = sizes.random_for(case)
    case = sizes.opened(case, rng)
    with reporting.Reporter(lambda _: None).active():
        program = compile_apart(case.module, target=target)
    if program.compiles_when_run:
        raise Excused("a rank depends on the sizes, so each shape is compiled")
    verdicts = []
    for trial in chain([case], (sizes.resized(case, rng) for _ in range(_MOST_TRIALS))):
        shapes = trial and [x.shape for x in trial.inputs]
        try:
            verdict = trial and _verdict_at_size(program, trial)
        except ge_mlir.GeError as error:
            verdict = Verdict(FAULT, str(error))
        if verdict and verdict.kind == FAULT:
            return Verdict(FAULT, f"at {shapes}: {verdict.reason}")
        verdicts += [verdict] * bool(verdict)
        if len(verdicts) == _SIZES:
            break
    if program._by_shapes or program._has_evaluated:
        return Verdict(AGREED, "at some size by the slower way")
    return max(verdicts, default=Verdict(EXCUSED, "no size has a result"))


def by_linalg(case, *, opens=False):
    """Converted, and lowered by mlir-opt. With open sizes, it is run at several."""
    rng = sizes.random_for(case)
    case = sizes.opened(case, rng) if opens else case
    try:
        run = as_linalg(case.module)
    except ge_mlir.GeError as error:
        if "cannot be converted to linalg" not in error.message:
            raise
        raise Excused(re.sub(r"need .*", "need more", error.message)) from None
    verdicts = []
    for trial in filter(None, [case, *(sizes.resized(case, rng) for _ in range(6 * opens))]):
        with suppress(ge_mlir.GeError):
            is_full = trial is case or all(x.size for x in trial.inputs)
            if is_full and trial.expected is not None and is_sound(trial):
                verdicts.append(_verdict(trial, run(trial.inputs)))
    return max(verdicts, default=Verdict(EXCUSED, "no size has a result"))


def _model_verdict(model, outputs):
    mismatch = _mismatch(outputs, model.expected)
    return Verdict(FAULT, mismatch) if mismatch else Verdict(AGREED)


def by_optimized_model(model):
    """Nothing is excused: the optimiser takes every model that onnxruntime runs."""
    ge_mlir.optimize(module := ge_mlir.load(model.proto))
    optimized = ge_mlir.to_onnx(module)
    if peers.is_valid(model.proto) and not peers.is_valid(optimized):
        return Verdict(FAULT, "optimising made a valid model invalid")
    return _model_verdict(model, peers.in_onnxruntime(optimized)(model.feed.values()))


def by_running_model(run, model):
    """A refusal is excused only by what the model's own text and inputs show."""
    try:
        return _model_verdict(model, run(ge_mlir.load(model.proto), model.feed))
    except ge_mlir.GeError:
        if model.has_foreign_ops:
            raise Excused("ONNX does not define an op") from None
        if model.breaks_its_names:
            raise Excused("dimensions of one name differ") from None
        raise


def _natively(module, feed):
    return ge_mlir.compile(module, jobs=1, cache=False).require_program().run(feed)


MODEL_ROUTES = {
    "model-optimized": by_optimized_model,
    "model-evaluated": partial(by_running_model, ge_mlir.evaluate),
    "model-native": partial(by_running_model, _natively),
}
ROUTES = {
    "onnxruntime": by_onnxruntime,
    "optimized": by_optimized_export,
    "reimport": by_reimport,
    "text": by_text,
    "air": by_air,
    "linalg": by_linalg,
    "linalg-sizes": partial(by_linalg, opens=True),
    "native": partial(by_native_code, "cpu"),
    "generic": partial(by_native_code, "cpu:generic"),
    **{name: partial(by_native_code, target) for name, target in LEVELS.items()},
    "ptx": partial(by_native_code, EMULATED),
    "sizes": partial(by_one_compile, "cpu"),
    **{f"sizes-{name}": partial(by_one_compile, target) for name, target in LEVELS.items()},
}


def routes_of(seed):
    """Some graphs are compiled a second time: for the GPU, or as for another processor.

    Some seeds have an ONNX model besides their graph.
    """
    extras = {1: "ptx", 9: "generic", 17: "ptx", 25: "avx512", 33: "ptx", 41: "neon", 45: "avx2"}
    extra = extras.get(seed % 49)
    models = MODEL_ROUTES if seed % 4 == 2 else ()
    opened = {3: "sizes-avx512", 7: "sizes-neon"}.get(seed % 28, "sizes" if seed % 2 else None)
    others = filter(None, ["air" if seed % 3 else "reimport", extra, opened])
    return ["onnxruntime", "optimized", "text", "native", *others, *models]


def verdict_of(name, case):
    try:
        return (ROUTES | MODEL_ROUTES)[name](case)
    except Excused as excuse:
        return Verdict(EXCUSED, str(excuse))
    except Exception as error:
        return Verdict(FAULT, f"{type(error).__name__}: {error}")
