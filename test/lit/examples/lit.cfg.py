"""Makes the tests in examples/ part of this suite."""

from pathlib import Path

root = Path(__file__).resolve().parents[3]
globals()["lit_config"].load_config(globals()["config"], str(root / "examples" / "lit.cfg"))
