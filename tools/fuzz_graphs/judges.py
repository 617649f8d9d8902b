"""The ways to run a graph. Each must give what the reference evaluator gives."""

import warnings
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import judge
import numpy as np
from native import EMULATED, LEVELS
from onnx import TensorProto, checker, helper

import ge_mlir
from fuzz_graphs.case import Case
from fuzz_graphs.excuses import crashes_onnxruntime, departure, departure_in_readers
from fuzz_graphs.rounding import rounding_explains
from ge_mlir.backends.cpu.target import find_target
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.support.compare import compare

AGREED, EXCUSED, FAULT = "agreed", "excused", "fault"
LACKS_TYPE = "ONNX's op lacks the type, as the export warns"
_LAST_OPSET_OF_ONNXRUNTIME = 26
_NO_KERNEL = ("NOT_IMPLEMENTED", "data type is not supported", "Type Error")

judge.onnxruntime.set_default_logger_severity(4)


class Verdict(NamedTuple):
    kind: str
    reason: str = ""


class Excused(Exception):
    """The judge cannot run this graph, for a reason that is no fault of ours."""


def _verdict(case, outputs):
    pairs = zip(outputs, case.expected, strict=True)
    mismatch = next(filter(None, (compare(*pair).mismatch for pair in pairs)), None)
    if mismatch is None:
        return Verdict(AGREED)
    if rounding_explains(case, outputs):
        return Verdict(EXCUSED, "the graph magnifies rounding")
    return Verdict(FAULT, mismatch)


def _same_bits(firsts, seconds):
    return all(a.tobytes() == b.tobytes() for a, b in zip(firsts, seconds, strict=True))


def _exported(module):
    try:
        return ge_mlir.to_onnx(module)
    except ge_mlir.GeError as error:
        if "cannot be written as ONNX" in error.message:
            raise Excused("the export is refused with a reason") from None
        raise


def _exportable(case):
    """If the graph's own opset lacks something, the same graph at the first that has it all."""
    try:
        _exported(case.module)
    except Excused:
        del (module := case.module.clone()).attributes["onnx.opset"]
        if (opset := _exported(module).opset_import[0].version) > _LAST_OPSET_OF_ONNXRUNTIME:
            raise
        module.attributes["onnx.opset"] = INT.encode(opset)
        return Case(module, case.inputs)
    return case


def _lacks_a_type(module):
    with warnings.catch_warnings(record=True, action="always") as caught:
        _exported(module)
    return any("does not allow" in str(warning.message) for warning in caught)


def _without_bfloat16_ends(model):
    """onnxruntime's Python interface has no bfloat16, so it goes in and out as float32."""
    graph, nodes = model.graph, list(model.graph.node)
    for values in (graph.input, graph.output):
        for value in values:
            if value.type.tensor_type.elem_type == TensorProto.BFLOAT16:
                inner, outer = value.name, f"{value.name} as float32, {len(nodes)}"
                value.name, value.type.tensor_type.elem_type = outer, TensorProto.FLOAT
                if values is graph.input:
                    nodes.insert(
                        0, helper.make_node("Cast", [outer], [inner], to=TensorProto.BFLOAT16)
                    )
                else:
                    nodes.append(helper.make_node("Cast", [inner], [outer], to=TensorProto.FLOAT))
    del graph.node[:]
    graph.node.extend(nodes)


def _onnxruntime_verdict(case):
    module = case.module
    model = _exported(module)
    _without_bfloat16_ends(model)
    arrays = (x.astype(np.float32) if x.dtype.name == "bfloat16" else x for x in case.inputs)
    try:
        outputs = judge.run(
            model, dict(zip((v.name for v in model.graph.input), arrays, strict=True))
        )
    except Exception as error:  # onnxruntime's errors have no base class of their own
        if "Type Error" in str(error):
            if _lacks_a_type(module):
                return Verdict(EXCUSED, LACKS_TYPE)
            # A valid model gets this too, when onnxruntime spells an op that it lacks with others.
            checker.check_model(_exported(module), full_check=True)
        if any(words in str(error) for words in _NO_KERNEL):
            return Verdict(EXCUSED, "onnxruntime has no kernel for a type")
        return Verdict(FAULT, f"onnxruntime: {error}")
    pairs = zip(outputs, case.expected, strict=True)
    return _verdict(
        case, [y.astype(e.dtype) if e.dtype.name == "bfloat16" else y for y, e in pairs]
    )


@lru_cache(maxsize=1)
def by_onnxruntime(case):
    """A difference is excused only if single ops show one too, and each has a known cause."""
    if crashes_onnxruntime(case):
        return Verdict(EXCUSED, "onnxruntime may crash on an empty operand")
    verdict = _onnxruntime_verdict(case := _exportable(case))
    if verdict.kind != FAULT:
        return verdict
    reasons = []
    for op, operands, results in case.steps:
        if _onnxruntime_verdict(case.part([op], op.results)).kind == FAULT:
            reasons.append(departure(op, operands))
        elif reason := departure_in_readers(op, operands, results):
            reasons.append(reason)
    return Verdict(EXCUSED, f"onnxruntime {reasons[0]}") if reasons and all(reasons) else verdict


def _optimized(case):
    module = case.module.clone()
    ge_mlir.optimize(module)
    return module


def by_optimized_export(case):
    """Our evaluator judges the passes even where onnxruntime cannot."""
    module = _optimized(case)
    if module.is_structurally_equivalent(case.module):
        return by_onnxruntime(case)
    optimized = Case(module, case.inputs)
    verdict = _verdict(case, optimized.expected)
    if verdict.kind != AGREED:
        return verdict
    verdict = by_onnxruntime(optimized)
    if verdict.reason == LACKS_TYPE and not _lacks_a_type(_exportable(case).module):
        return Verdict(FAULT, "optimising made a valid model invalid")
    return verdict


def by_reimport(case):
    module = ge_mlir.load(_exported(_exportable(case).module))
    if any(op.name == "ge.Opaque" for op in module.walk()):
        raise Excused("a node passes through unmodelled")
    return _verdict(case, ge_mlir.evaluate(module, case.inputs))


def by_text(case):
    is_generic = len(case.inputs) % 2 == 0
    text = ge_mlir.to_mlir(case.module, generic=is_generic)
    if "#ge.weight" in text:  # it names bytes that only a file beside it can hold
        with TemporaryDirectory() as folder:
            ge_mlir.save(case.module, path := Path(folder, "graph.mlir"))
            outputs = ge_mlir.evaluate(ge_mlir.load(path), case.inputs)
    elif ge_mlir.to_mlir(parsed := ge_mlir.parse(text), generic=is_generic) == text:
        outputs = ge_mlir.evaluate(parsed, case.inputs)
    else:
        return Verdict(FAULT, "the text changes when it is read and printed")
    is_same = _same_bits(outputs, case.expected)
    return Verdict(AGREED) if is_same else Verdict(FAULT, "the parsed text gives other bits")


def _native_verdict(case, target):
    result = ge_mlir.compile(case.module, target=target, jobs=1, cache=False)
    program, inputs = result.require_program(), [x.copy() for x in case.inputs]
    outputs = program.run(inputs, threads=1)
    if not _same_bits(inputs, case.inputs):
        return Verdict(FAULT, "the program wrote to its inputs")
    if not _same_bits(program.run(inputs, threads=2), outputs):
        return Verdict(FAULT, "a second run, on two threads, gives other bits")
    return _verdict(case, outputs)


def by_native_code(target, case):
    """Winograd's transform rounds relative to a whole tile, which the noise does not imitate."""
    verdict = _native_verdict(case, target)
    if verdict.kind != FAULT or target == EMULATED:
        return verdict
    direct = replace(find_target(target) if isinstance(target, str) else target, winograd=False)
    convolutions = [
        case.part([op], op.results) for op in case.block.ops if isinstance(op, ge.ConvLike)
    ]
    if (
        convolutions
        and all(_native_verdict(alone, target).kind == AGREED for alone in convolutions)
        and _native_verdict(case, direct).kind != FAULT
    ):
        return Verdict(EXCUSED, "the graph magnifies Winograd's rounding")
    return verdict


JUDGES = {
    "onnxruntime": by_onnxruntime,
    "optimized": by_optimized_export,
    "reimport": by_reimport,
    "text": by_text,
    "native": partial(by_native_code, "cpu"),
    "generic": partial(by_native_code, "cpu:generic"),
    **{name: partial(by_native_code, target) for name, target in LEVELS.items()},
    "ptx": partial(by_native_code, EMULATED),
}


def judges_of(seed):
    """Some graphs are compiled a second time: for the GPU, or as for another processor."""
    extras = {1: "ptx", 9: "generic", 17: "ptx", 25: "avx512", 33: "ptx", 41: "neon", 45: "avx2"}
    extra = extras.get(seed % 49)
    reimport = "reimport" if seed % 3 == 0 else None
    return ["onnxruntime", "optimized", "text", "native", *filter(None, [reimport, extra])]


def verdict_of(name, case):
    try:
        return JUDGES[name](case)
    except Excused as excuse:
        return Verdict(EXCUSED, str(excuse))
    except Exception as error:
        return Verdict(FAULT, f"{type(error).__name__}: {error}")
