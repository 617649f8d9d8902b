"""Pickling and deep-copying a module as its text. As objects, its ops nest too deeply."""

from __future__ import annotations

import copyreg
import pickle
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Attribute, Operation, ParametrizedAttribute

from ge_mlir.formats.mlir.parser import new_context, parse_with
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.formats.mlir.versions import versioned
from ge_mlir.tensors.weights import Blob


def _nested(attribute: Attribute) -> Iterator[Attribute]:
    yield attribute
    parts: Any = attribute.parameters if isinstance(attribute, ParametrizedAttribute) else ()
    parts = attribute.data if isinstance(attribute, ArrayAttr) else parts
    for part in attribute.data.values() if isinstance(attribute, DictionaryAttr) else parts:
        yield from _nested(part)


def _own_classes(module: ModuleOp) -> list[type]:
    """The ops and attributes of dialects that are neither ours nor xDSL's."""
    classes: set[type] = set()
    for op in module.walk():
        arguments = (x.type for region in op.regions for block in region.blocks for x in block.args)
        held = *op.result_types, *arguments, *op.attributes.values(), *op.properties.values()
        classes |= {type(op), *(type(each) for attribute in held for each in _nested(attribute))}
    known = {*new_context().registered_dialect_names, "builtin"}
    own = (cls for cls in classes if not cls.__module__.startswith("xdsl."))
    return [cls for cls in own if cls.name.partition(".")[0] not in known]  # type: ignore[attr-defined]


def _reduced(module: ModuleOp) -> tuple[Any, ...]:
    numbers: dict[Blob, int] = {}
    with versioned(module):
        text = print_mlir(
            module,
            debuginfo=True,
            place_weight=lambda blob: ("pickle", numbers.setdefault(blob, len(numbers))),
        )
    return _restored, (text, list(numbers), _own_classes(module))


def _restored(text: str, weights: Sequence[Blob], classes: Sequence[Any]) -> ModuleOp:
    context = new_context(allow_unregistered=True)
    for cls in classes:
        (context.load_op if issubclass(cls, Operation) else context.load_attr_or_type)(cls)
    return parse_with(text, "<pickle>", lambda _, number, size: weights[number], context)


copyreg.pickle(ModuleOp, _reduced)
# Dask and its like take a dataclass apart, and would follow the links between ops for ever.
ModuleOp.__dataclass_fields__ = {}
ModuleOp.__dask_tokenize__ = lambda module: sha256(pickle.dumps(module)).hexdigest()  # type: ignore[attr-defined]
