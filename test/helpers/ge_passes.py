"""What the tests of GE's pass API share."""

import os
from dataclasses import dataclass

import numpy as np
import onnx.parser
import pytest

import ge_mlir
from ge_mlir import cann
from ge_mlir.support.reporting import Reporter


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch, tmp_path):
    """No passes are registered, and files land in a folder of the test's own."""
    for name in list(os.environ):
        if name.startswith(("ASCEND_", "DUMP_G", "NPU_COLLECT_PATH", "GE_MLIR_OP_PROTOS")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GE_MLIR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    cann.load_plugins([])
    yield
    cann.ge_global.GeApi.ge_finalize()
    cann.load_op_protos()
    cann.load_plugins([])


@dataclass
class Outcome:
    module: object
    counts: dict
    diagnostics: list

    @property
    def types(self):
        return node_types(self.module)

    def said(self, severity):
        return [each.message for each in self.diagnostics if each.severity == severity]


def node_types(module):
    return [node.type for node in cann.from_module(module).get_direct_nodes()]


def run(subject, **options):
    """Run the registered passes on a module or a copy of a Graph."""
    module = cann.to_module(subject) if isinstance(subject, cann.graph.Graph) else subject
    stages, diagnostics = cann.RunGePasses(), []
    with Reporter(diagnostics.append, wants_remarks=True).active():
        ge_mlir.run_passes(module, [stages], **options)
    counts = {name: (count.matches, count.effects) for name, count in stages.counts.items()}
    return Outcome(module, counts, diagnostics)


def build(function, *shapes, **options):
    """The graph of what `function` returns for inputs of these shapes."""
    builder = cann.es.GraphBuilder("test")
    inputs = [builder.create_input(i, shape=shape, **options) for i, shape in enumerate(shapes)]
    outputs = function(*inputs)
    return builder.build_and_reset(
        list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    )


def onnx_model(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17, "my" : 1]> {text}')


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]
