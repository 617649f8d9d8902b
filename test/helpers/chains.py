"""Small models, for the tests of commands that take many."""

from pathlib import Path

import numpy as np
import onnx

from helpers.onnx_models import parse


def write_chain(path, ops, size=8):
    """`ops` names unary ops, between spaces. Each `SoftmaxV2` starts another kernel."""
    type = f"tensor<4x{size}xf32>"
    lines = [
        f"  %x{index + 1} = ge.{op}(%x{index}) : ({type}) -> {type}"
        for index, op in enumerate(ops.split())
    ]
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    body = "\n".join([*lines, f"  func.return %x{len(lines)} : {type}"])
    path.write_text(f"func.func @main(%x0: {type}) -> {type} {{\n{body}\n}}\n")
    return path


def write_adder(path, addends):
    """An ONNX model that adds these two numbers, which lie beside it in `w.bin`."""
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(addends), "w"))
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path
