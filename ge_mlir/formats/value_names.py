"""The real names of intermediate tensors, such as `/layer1/conv.0`, which no SSA value can have.

One attribute of the module maps each value's nearest SSA name to the real one. Rewrites hand SSA
names on with the values, so a real name returns to the tensor that it named.
"""

from __future__ import annotations

import json
from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.location import hint_name
from ge_mlir.formats.packed import packed, unpacked

VALUE_NAMES = "onnx.value_names"
"""On the module: a JSON object, compressed, in base 64."""


class ValueNames:
    def __init__(self) -> None:
        self._by_hint: dict[str, str] = {}

    def give(self, value: SSAValue, name: str) -> None:
        """Name the value so that it can be told from one with any other real name."""
        hint_name(value, name)
        hint = value.name_hint or f"v.{len(self._by_hint)}"
        while self._by_hint.setdefault(hint, name) != name:
            hint = f"{hint}.{len(self._by_hint)}"
        if hint != value.name_hint:
            value.name_hint = hint

    def store(self, module: ModuleOp, is_wanted: Callable[[str, str], bool]) -> None:
        """Save on the module the names that `is_wanted` accepts, by SSA name and real name."""
        if table := {hint: name for hint, name in self._by_hint.items() if is_wanted(hint, name)}:
            module.attributes[VALUE_NAMES] = packed(json.dumps(table).encode())


def stored_value_names(module: ModuleOp) -> dict[str, str]:
    """The real names, by SSA name."""
    return unpacked(module, VALUE_NAMES, _read_table) if VALUE_NAMES in module.attributes else {}


def _read_table(data: bytes) -> dict[str, str]:
    return {str(hint): str(name) for hint, name in dict(json.loads(data)).items()}
