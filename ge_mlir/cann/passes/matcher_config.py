"""What the matcher compares besides types and edges."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class PatternMatcherConfig:
    _const_values: bool = False
    _ir_attrs: bool = False

    def is_enable_const_value_match(self) -> bool:
        return self._const_values

    def is_enable_ir_attr_match(self) -> bool:
        return self._ir_attrs


class PatternMatcherConfigBuilder:
    def __init__(self) -> None:
        self._config = PatternMatcherConfig()

    def enable_const_value_match(self) -> Self:
        """Constants must be equal in shape, element type and bytes."""
        self._config = replace(self._config, _const_values=True)
        return self

    def enable_ir_attr_match(self) -> Self:
        """Every attribute of the prototype must be equal, with defaults filled in."""
        self._config = replace(self._config, _ir_attrs=True)
        return self

    def build(self) -> PatternMatcherConfig:
        return self._config
