"""ONNX's `Backend` interface, by which its `BackendTest` runs a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from unittest import SkipTest

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ge_mlir.driver.api import load
from ge_mlir.driver.compiler.stages import compile
from ge_mlir.driver.compiler.target_check import check_target
from ge_mlir.runtime.program import Program
from ge_mlir.support.errors import GeError, require

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_TOLERANCES = ("rtol", "atol")
"""`BackendTest` passes its own keywords on."""


class _Incompatible(GeError, SkipTest):
    """`BackendTest` does not always ask `is_compatible` first. For this, it skips the case."""


class _Prepared(BackendRep):
    def __init__(self, program: Program) -> None:
        self._program = program
        self._results = namedtupledict("Outputs", [port.name for port in program.outputs])

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        is_listed = isinstance(inputs, Mapping | list | tuple)
        return self._results(*self._program.run(inputs if is_listed else [inputs], **options))


class _Backend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether the device is the CPU."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **_: Any) -> bool:
        """Whether the model can be compiled for the device."""
        try:
            problems = check_target(load(model), "cpu").problems
        except GeError:
            return False
        return cls.supports_device(device) and all(each.severity != "error" for each in problems)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """Compile a model. The keywords are those of `ge_mlir.compile`."""
        require(cls.supports_device(device), "the device 'CPU'", repr(device))
        own = {name: value for name, value in options.items() if name not in _TOLERANCES}
        try:
            return _Prepared(compile(load(model), **own).require_program())
        except GeError as error:
            if cls.is_compatible(model):
                raise
            raise _Incompatible(error.message, error.location) from None

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...] | None:
        """Run one node, at the keyword `opset_version` or else at the latest."""
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        feed = {name: np.asarray(x) for name, x in given.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        versions = {
            node.domain: 1,
            "": options.pop("opset_version", onnx.defs.onnx_opset_version()),
        }
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        model = helper.make_model(
            helper.make_graph([node], "node", ports, results), opset_imports=opsets
        )
        return cls.run_model(model, feed, device, **options)


supports_device, is_compatible = _Backend.supports_device, _Backend.is_compatible
prepare, run_model, run_node = _Backend.prepare, _Backend.run_model, _Backend.run_node
