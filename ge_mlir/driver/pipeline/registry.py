"""Passes by name, ours and xDSL's, and the syntax of pipelines and pass options."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec
from xdsl.utils.hints import isa

from ge_mlir.support.errors import GeError, suggestion

PassFactory = Callable[[], type[ModulePass]]

PASS_CLASSES = {
    "canonicalize": "transforms.optimize.canonicalize.Canonicalize",
    "canonicalize-other-dialects": "transforms.optimize.canonicalize.CanonicalizeOthers",
    "collapse-casts": "transforms.optimize.collapse_casts.CollapseCasts",
    "collapse-clips": "transforms.optimize.collapse_clips.CollapseClips",
    "collapse-moves": "transforms.optimize.collapse_moves.CollapseMoves",
    "collapse-slices": "transforms.optimize.collapse_slices.CollapseSlices",
    "cse": "transforms.optimize.cleanup.CommonSubexpressionElimination",
    "dce": "transforms.optimize.cleanup.DeadCodeElimination",
    "fold-constants": "transforms.optimize.fold_constants.FoldConstants",
    "fold-pads": "transforms.optimize.fold_pads.FoldPads",
    "fold-scales": "transforms.optimize.fold_scales.FoldScales",
    "fold-shapes": "transforms.optimize.fold_shapes.FoldShapes",
    "form-gemm": "transforms.optimize.form_gemm.FormGemm",
    "hoist-before-concat": "transforms.optimize.hoist.HoistBeforeConcat",
    "infer-shapes": "transforms.optimize.infer_shapes.InferShapes",
    "inline": "transforms.optimize.canonicalize.Inline",
    "inline-branches": "transforms.optimize.inline.InlineBranches",
    "inline-callees": "transforms.optimize.inline.InlineCallees",
    "inline-calls": "transforms.optimize.inline.InlineCalls",
    "inline-composites": "transforms.optimize.inline.InlineComposites",
    "merge-weights": "transforms.optimize.merge_weights.MergeWeights",
    "move-relu-before-concat": "transforms.optimize.hoist_relu.MoveReluBeforeConcatPass",
    "optimize": "transforms.optimize.pipeline.Optimize",
    "recognize-gelu": "transforms.optimize.recognize_gelu.RecognizeGelu",
    "recognize-norms": "transforms.optimize.recognize_norms.RecognizeNorms",
    "recognize-rotary": "transforms.optimize.recognize_rotary.RecognizeRotary",
    "remove-no-ops": "transforms.optimize.no_ops.RemoveNoOps",
    "import-like-atc": "transforms.legalize.like_atc.ImportLikeAtc",
    "import-like-torchair": "transforms.legalize.like_torchair.ImportLikeTorchair",
    "legalize-for-ge": "transforms.legalize.passes.LegalizeForGe",
    "quantize-weights": "driver.numerics.quantizing.QuantizeWeights",
    "assign-layouts": "transforms.prepare.layout.AssignLayouts",
    "decompose": "transforms.prepare.decompose.Decompose",
    "draw-from-seed": "transforms.prepare.seeding.DrawFromSeed",
    "expand-ops": "transforms.prepare.expand.ExpandOps",
    "flatten-control-flow": "transforms.prepare.flatten_control.FlattenControlFlow",
    "lower-quantized": "transforms.prepare.lower_quantized.LowerQuantized",
    "merge-matmuls": "transforms.prepare.merge_matmuls.MergeMatMuls",
    "narrow-weights": "transforms.prepare.narrow_weights.NarrowWeights",
    "resolve-opaque": "formats.onnx.resolving.ResolveOpaque",
    "settle-shapes": "transforms.prepare.pipeline.SettleShapes",
    "bind-sizes": "transforms.sizing.binding.BindSizes",
    "update-state-in-place": "transforms.sizing.in_place.UpdateStateInPlace",
    "prepare-for-kernels": "transforms.prepare.pipeline.PrepareForKernels",
    "prepare-weights": "transforms.prepare.pipeline.PrepareWeights",
    "widen-halves": "transforms.prepare.widen_halves.WidenHalves",
    "fuse-groups": "driver.compiler.stage_passes.FuseGroups",
    "lower-groups": "driver.compiler.stage_passes.LowerGroups",
    "build-instructions": "driver.compiler.stage_passes.BuildInstructions",
    "adopt-foreign-ops": "transforms.rewrite.adopting.AdoptForeignOps",
    "expand-quantized": "backends.linalg.passes.ExpandQuantized",
    "require-formulas": "backends.linalg.passes.RequireFormulas",
    "emit-linalg": "backends.linalg.passes.EmitLinalg",
    "convert-ge-to-linalg": "driver.compiler.to_linalg.ConvertGeToLinalg",
    "split-at": "mining.outline.SplitAt",
    "outline-repeats": "mining.outline.OutlineRepeats",
}
"""Where each of our passes is defined, so that a command imports only those that it runs."""

_TYPE_WORDS = {
    bool: "true or false",
    int: "an integer",
    float: "a number with a point",
    str: "a word",
}
_ANCHORS = ("builtin.module", "func.func", "any")
_OPTION = re.compile(r'([\w-]+)(?:=((?:"[^"]*"|[^\s"])+))?')
_ITEM = re.compile(r'"[^"]*"|[^,]+')
_PIPELINE_TOKEN = re.compile(r'\s*(?:([\w.-]+)\s*(?:(\()|\{((?:"[^"]*"|[^}"])*)\})?|([,)]))\s*')


class UnknownPass(GeError):
    pass


def _load(place: str) -> type[ModulePass]:
    module, _, name = place.rpartition(".")
    return getattr(import_module(f"ge_mlir.{module}"), name)


OUR_PASSES: dict[str, PassFactory] = {
    name: partial(_load, place) for name, place in PASS_CLASSES.items()
}


PLUGIN_PASSES: dict[str, PassFactory] = {}
"""Those of a command's plug-ins, which the command puts here."""


@cache
def other_passes() -> dict[str, PassFactory]:
    """The passes of xDSL and its other plug-ins. One whose name we use too is `xdsl-<name>`."""
    from xdsl.universe import Universe

    return {
        f"xdsl-{name}" if name in OUR_PASSES else name: factory
        for name, factory in Universe.get_multiverse().all_passes.items()
        if not (name.startswith("ge-") and name[3:] in OUR_PASSES)
    }


def find_pass(name: str) -> type[ModulePass]:
    """The class of the pass with this name. Ours also go by their `xdsl-opt` names, as `ge-cse`."""
    factory = OUR_PASSES.get(name.removeprefix("ge-")) or PLUGIN_PASSES.get(name)
    factory = factory or other_passes().get(name) or other_passes().get(name.removeprefix("xdsl-"))
    if factory is None:
        known = [*OUR_PASSES, *PLUGIN_PASSES, *other_passes()]
        raise UnknownPass(f"unknown pass '{name}'{suggestion(name, known)}")
    return factory()


def option_names(cls: type[ModulePass]) -> list[str]:
    return [
        f.name.replace("_", "-") for f in dataclasses.fields(cls) if f.init and f.name != "name"
    ]


def make_pass(name: str, options: str = "") -> ModulePass:
    """Make a pass from its name and `key=value` options between spaces, as for `mlir-opt`.

    A value alone is for the option that the pass names in `bare_option`.
    """
    cls = find_pass(name)
    options = options.strip()
    body = options[1:-1] if options[:1] + options[-1:] == "{}" else options
    if body and "=" not in body and (bare := getattr(cls, "bare_option", None)):
        values = re.sub(r"\s*,\s*", ",", body)
        body = f"{bare}={values}"
    if _OPTION.sub("", body).strip():
        raise GeError(f"expected options of '{name}' as key=value, found '{options}'")
    parameters = {
        key: tuple(map(_option_value, _ITEM.findall(values)))
        for key, values in _OPTION.findall(body)
    }
    known = option_names(cls)
    for key in parameters:
        if key.replace("_", "-") not in known:
            listed = f"its options are {', '.join(known)}" if known else "it takes none"
            raise GeError(f"the pass '{name}' has no option '{key}': {listed}")
        if not parameters[key] and isinstance(getattr(cls, key.replace("-", "_"), None), bool):
            parameters[key] = (True,)
    try:
        return cls.from_spec(ArgSpec(cls.name, parameters))
    except ValueError as error:
        reason = _mistyped(cls, parameters) or error
        raise GeError(f"bad options '{options}' for the pass '{name}': {reason}") from None


def _mistyped(cls: type[ModulePass], parameters: Mapping[str, tuple[object, ...]]) -> str | None:
    """A plain message for an option's value of the wrong type; None if there is no such value."""
    hints = get_type_hints(cls)
    for key, values in parameters.items():
        hint = hints[key.replace("-", "_")]
        if values and not (isa(values, hint) or (len(values) == 1 and isa(values[0], hint))):
            found = ",".join(str(x).lower() if isinstance(x, bool) else str(x) for x in values)
            return f"expected '{key}' to be {_in_words(hint)}, found '{found}'"
    return None


def _in_words(hint: Any) -> str:
    parts = [part for part in get_args(hint) if part not in (..., type(None))]
    if get_origin(hint) is tuple:
        return f"a list in which each item is {_in_words(parts[0])}"
    return " or ".join(map(_in_words, parts)) or _TYPE_WORDS.get(hint, repr(hint))


def _option_value(text: str) -> bool | int | float | str:
    if text in ("true", "false"):
        return text == "true"
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text.strip('"')


def parse_pipeline(text: str) -> list[ModulePass]:
    """Read `builtin.module(func.func(a, b{x=1}))` or xDSL's `a,b{x=1}`.

    Every pass runs on the whole module, whichever anchor it is under.
    """
    passes = []
    depth = position = 0
    expects_pass = True
    while position < len(text.rstrip()):
        token = _PIPELINE_TOKEN.match(text, position)
        name, opens, options, mark = token.groups() if token else (None,) * 4
        is_misplaced = (mark == ",") if expects_pass else (mark is None)
        if token is None or is_misplaced or (mark == ")" and not depth):
            raise GeError(f"cannot read the pass pipeline from '{text[position:]}'")
        if opens and name not in _ANCHORS:
            raise GeError(f"expected passes under {' or '.join(_ANCHORS[:2])}, found '{name}'")
        if name and not opens:
            passes.append(make_pass(name, options or ""))
        depth += bool(opens) - (mark == ")")
        expects_pass, position = bool(opens) or mark == ",", token.end()
    if depth:
        raise GeError(f"expected ')' at the end of the pass pipeline '{text}'")
    return passes
