"""Developers' tools. Run each from the checkout's root: `python -m tools.benchmarks.runtime`."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "test"))  # for the tests' `helpers`
