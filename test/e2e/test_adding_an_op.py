"""The edits of docs/adding-an-op.md, made in a copy of the checkout, give ops that work."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/adding-an-op.md").read_text("utf-8")
EDIT = re.compile(r"^```(?:py|mlir)\n\S+ ([\w/.]+)(?:, in (\w+))?\n(.*?)^```", re.M | re.S)
OPS = re.findall(r'name = "ge\.(\w+)"', PAGE)

KERNELS_AGREE = """
import sys, numpy as np, ge_mlir
from ge_mlir.testing.graphs.generate import OPS
from helpers import op_cases, oracle
from helpers.target_features import runnable

x = np.float32([[-3, -1, 0.2], [0, 1.6, 4]])
for name in sys.argv[1:]:
    assert op_cases.OPS[name] in OPS
    (module,) = op_cases.forms(name)
    for target in ("cpu", "ptx"):
        result = ge_mlir.compile(module, cache=False, **runnable(target))
        assert not result.fallbacks
        oracle.assert_agree(result.require_program().run([x]), ge_mlir.evaluate(module, [x]), 1e-5)
"""


def make_edits(checkout):
    for file, table, code in EDIT.findall(PAGE):
        text = (checkout / file).read_text("utf-8")
        if table:
            end = text.index("\n}\n", text.index(f"\n{table}:")) + 1
            text = text[:end] + code + text[end:]
        else:
            text += f"\n\n{code}"
        (checkout / file).write_text(text, "utf-8")


def test_the_ops_of_the_page_work(tmp_path):
    for folder in ("ge_mlir", "dialects", "tools", "test/helpers", "test/unit/dialects"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    make_edits(tmp_path)
    search = os.pathsep.join([str(tmp_path), str(tmp_path / "test")])
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": search}, "check": True}
    tests = ["test/unit/dialects/test_every_op.py", "-k", " or ".join(OPS)]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], **options)
    subprocess.run([sys.executable, "-c", KERNELS_AGREE, *OPS], **options)
