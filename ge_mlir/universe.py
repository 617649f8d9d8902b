"""The entry point by which stock `xdsl-opt` finds the `ge` dialect and its passes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe

from ge_mlir.driver.pipeline.registry import OUR_PASSES

__all__ = ["UNIVERSE"]


@cache
def _dialect() -> Dialect:
    from xdsl.parser import AttrParser

    from ge_mlir.dialects.ge import GE
    from ge_mlir.dialects.ge.dense import parse_dense

    # In the generic form, xDSL reads an op's attributes before the op can have a say, and turns
    # -inf into 4.29e9. So its dense parser hands over to ours, inside `ge` ops only.
    stock = AttrParser._parse_builtin_dense_attr

    def parse(parser: AttrParser) -> Any:
        is_ours = parser._parser_state.dialect_stack[-1:] == ["ge"]
        return parse_dense(parser) if is_ours else stock(parser)

    AttrParser._parse_builtin_dense_attr = parse  # type: ignore[method-assign, assignment]
    return GE


def _prefixed(name: str) -> Callable[[], type[ModulePass]]:
    """A loader of our pass as `ge-<name>`: a name that xDSL has too would stop `xdsl-opt`."""

    @cache
    def load() -> type[ModulePass]:
        cls = OUR_PASSES[name]()
        members = {"name": f"ge-{name}", "__doc__": cls.__doc__, "__module__": cls.__module__}
        return type(cls.__name__, (cls,), members)

    return load


UNIVERSE = Universe(
    all_dialects={"ge": _dialect}, all_passes={f"ge-{name}": _prefixed(name) for name in OUR_PASSES}
)
