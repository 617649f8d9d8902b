"""Runs the examples as the tests under test/lit are run."""

from pathlib import Path

config = globals()["config"]
config.name = "ge-examples"
globals()["lit_config"].load_config(config, Path(__file__).parents[3] / "test/lit/lit.cfg.py")
