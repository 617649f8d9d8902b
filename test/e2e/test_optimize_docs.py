"""The pages on optimising say what the product does."""

import re
from pathlib import Path

from ge_mlir import transforms
from ge_mlir.cli import opt_options

DOCS = Path(__file__).parents[2] / "docs"


def test_the_example_pass_runs(capsys):
    (source,) = re.findall(r"```python\n(.*?)```", (DOCS / "ge-opt.md").read_text(), re.DOTALL)
    exec(compile(source, "ge-opt.md", "exec", dont_inherit=True), {"__name__": "builtins"})
    printed = capsys.readouterr().out
    assert "1 output kept through 1 change" in printed
    assert "%y = ge.Square(%x)" in printed


def test_every_pass_is_described():
    page = (DOCS / "optimizing.md").read_text()
    assert [name for name in transforms.PASSES if not re.search(f"`(--)?{name}`", page)] == []


def test_every_switch_is_described():
    page = (DOCS / "ge-opt.md").read_text()
    assert [flag for flag in opt_options._SWITCHES if f"`{flag}`" not in page] == []
