"""Pairing the inputs and outputs that a session keeps from one call to the next."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.types import is_modelled, spec_of_type
from ge_mlir.support.errors import GeError, suggestion
from ge_mlir.tensors.inputs import check_input_names
from ge_mlir.transforms.rewrite.shaping import uncopied

_PARTNERS = (
    (r"(.*)past_key_values?(.*)", r"\1present\2"),
    (r"(.*)past(.*)", r"\1present\2"),
    (r".*(cache|state).*", r"new_\g<0>"),
    (r".*(cache|state).*", r"next_\g<0>"),
    (r"(.*(?:cache|state).*?)(_in)?", r"\1_out"),
    (r"(state|h|c)0?", r"\1n"),
)
"""How the usual exporters name an input, and the output that is its next value."""


def declare_state(function: FuncOp, state: str | Mapping[str, str]) -> None:
    """Mark each output that is the next value of an input. `state` is "auto", or names both."""
    inputs, outputs = signature.input_names(function), signature.output_names(function)
    where, attrs = location_of(function), signature.output_attrs(function)
    pairs = dict(_by_usual_names(inputs, outputs) if isinstance(state, str) else state.items())
    if isinstance(state, str) and not pairs:
        raise GeError(
            "found no input and output with the usual names for state, such as "
            "'past_key_values.0.key' and 'present.0.key'; name each pair",
            where,
        )
    check_input_names(pairs, inputs)
    for entries in attrs:
        entries.pop(signature.STATE, None)
        entries.pop(signature.EMPTY_KEEPS, None)
    for input, output in pairs.items():
        if output not in outputs:
            raise GeError(f"there is no output '{output}'{suggestion(str(output), outputs)}", where)
        entries = attrs[index := outputs.index(output)]
        if signature.STATE in entries:
            raise GeError(
                f"expected the output '{output}' to be one input's state, found two", where
            )
        past, present = function.args[inputs.index(input)], signature.returned(function)[index]
        types = past.type, present.type
        old, new = (spec_of_type(type) if is_modelled(type) else None for type in types)
        if old is None or new is None or old.rank is None or not old.agrees_with(new):
            raise GeError(
                f"expected the output '{output}' to fit the input '{input}', {types[0]}, with a "
                f"known rank, found {types[1]}",
                where,
            )
        entries[signature.STATE] = StringAttr(input)
        if _is_written_once(past, present):
            entries[signature.EMPTY_KEEPS] = UnitAttr()
    function.res_attrs = signature.packed_attrs(attrs)


def _is_written_once(past: SSAValue, present: SSAValue) -> bool:
    """Whether this is like a merged decoder's cache of its encoder's keys.

    One branch computes it without the old value. The other reads that, and gives an empty constant.
    """
    if not isinstance(op := (present := uncopied(present)).owner, ge.If):
        return False
    ports = [n for n, x in enumerate(op.operands[1:]) if uncopied(x) is past]
    roles = set()
    for region in op.regions:
        given = ge.constant_of(uncopied(yielded(region)[op.results.index(present)]))
        is_empty = given is not None and given.spec.size == 0
        roles.add((any(region.block.args[n].first_use for n in ports), is_empty))
    return roles == {(False, False), (True, True)}


def _by_usual_names(inputs: list[str], outputs: list[str]) -> Iterator[tuple[str, str]]:
    lowered = {name.lower(): name for name in outputs}
    for name in inputs:
        matches = ((re.fullmatch(form, name.lower()), partner) for form, partner in _PARTNERS)
        partners = (match.expand(partner) for match, partner in matches if match)
        if found := next(filter(None, map(lowered.get, partners)), None):
            yield name, found
