"""Looking for the graph that breaks a pass. `ge-test` is the command."""

from ge_mlir.testing.api import check_pass, search_pass
from ge_mlir.testing.report import Fault, PassReport

__all__ = ["Fault", "PassReport", "check_pass", "search_pass"]
