"""`InferenceSession`, which takes the place of onnxruntime's."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from ge_mlir.driver.programs import load_program
from ge_mlir.runtime.executable import Port
from ge_mlir.runtime.gem import is_gem
from ge_mlir.serving import options
from ge_mlir.serving.program_cache import compiled
from ge_mlir.support.errors import GeError, require, suggestion
from ge_mlir.support.files import PathArg
from ge_mlir.support.lazy import Array

_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A dynamic size is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]

    @staticmethod
    def of(port: Port) -> NodeArg:
        type = port.spec.dtype.numpy.name.replace("_", "")
        dims = port.spec.shape or ()
        shape = [n if isinstance(n, int) else None if "?" in str(n) else str(n) for n in dims]
        return NodeArg(port.name, f"tensor({_TYPE_NAMES.get(type, type)})", shape)


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class InferenceSession:
    """A model with onnxruntime's interface, from a path or from bytes, of a model or of a `.gem`.

    A model is compiled when the session is made, unless the cache has its program.
    """

    def __init__(
        self,
        path_or_bytes: PathArg | bytes,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **others: Any,
    ) -> None:
        for name in sorted(others.keys() - {"disabled_optimizers", "enable_fallback"}):
            raise GeError(f"the argument '{name}' is not supported by ge_mlir")
        options.check_options(sess_options)
        options.check_providers(providers, provider_options)
        self._options = options.SessionOptions() if sess_options is None else sess_options
        self._threads = max(self._options.intra_op_num_threads, 0) or None
        is_source = isinstance(path_or_bytes, str | os.PathLike | bytes)
        require(is_source, "a path or bytes", type(path_or_bytes).__name__)
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes)
        is_program = (
            is_gem(source) if isinstance(source, bytes) else source.suffix.lower() == ".gem"
        )
        self.program = load_program(source) if is_program else compiled(source)
        """The `Program` that it runs."""
        self._outputs = {port.name: number for number, port in enumerate(self.program.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Array]:
        """These outputs, or all for None, from the inputs by name."""
        options.check_options(run_options)
        require(not isinstance(output_names, str), "a list of output names", repr(output_names))
        for name in output_names or ():
            if name not in self._outputs:
                raise GeError(f"there is no output '{name}'{suggestion(name, self._outputs)}")
        outputs = self.program.run(input_feed, self._threads)
        return [outputs[self._outputs[name]] for name in output_names] if output_names else outputs

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return [NodeArg.of(x) for x in self.program.inputs if x.name not in self.program.defaults]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [NodeArg.of(x) for x in self.program.inputs if x.name in self.program.defaults]

    def get_outputs(self) -> list[NodeArg]:
        return [*map(NodeArg.of, self.program.outputs)]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self.program.metadata)

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return options.get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {options.CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Any = None
    ) -> None:
        options.check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def __getstate__(self) -> dict[str, Any]:
        """onnxruntime's own options cannot be pickled."""
        return vars(self) | {"_options": options.SessionOptions(self._threads or 0)}

    def __getattr__(self, name: str) -> NoReturn:
        options.refuse(self, name)
