"""`ge.ge_global`: starting and stopping."""

from __future__ import annotations

from itertools import count
from typing import ClassVar

from ge_mlir.cann.building import checked_options, write_fusion_result
from ge_mlir.cann.error import driver_call
from ge_mlir.cann.passes.bootstrap import load_pass_plugins
from ge_mlir.cann.passes.context import FusionCounts

__all__ = ["GeApi"]


class GeApi:
    _options: ClassVar[dict[str, str]] = {}
    _counts: ClassVar[dict[tuple[int, int], FusionCounts]] = {}
    _offline_counts: ClassVar[list[FusionCounts]] = []

    @classmethod
    def ge_initialize(cls, config: dict[str, str]) -> int:
        """Load the passes of `ASCEND_GE_PY_PASS_PATH`, and keep `config` for every session."""
        options = checked_options(config, "config")
        if not options:
            raise TypeError("expected 'config' to hold at least one option")
        cls._start(options, "GEInitialize")
        return 0

    @classmethod
    def _start(cls, options: dict[str, str], api_name: str) -> None:
        with driver_call(api_name):
            load_pass_plugins()
        GeApi._options = options

    @classmethod
    def ge_finalize(cls) -> int:
        """Write `fusion_result.json`, if any pass has matched."""
        # A model that was built offline is listed under session 0, by an id that is free there.
        free = (key for id in count() if (key := (0, id)) not in cls._counts)
        every = cls._counts | dict(zip(free, cls._offline_counts, strict=False))
        counts = {key: passes for key, passes in every.items() if passes}
        GeApi._options, GeApi._counts, GeApi._offline_counts = {}, {}, []
        if counts:
            with driver_call("GEFinalize"):
                write_fusion_result(counts)
        return 0
