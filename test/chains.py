"""Small models as MLIR text, for the tests of commands that take many."""

from pathlib import Path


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
