"""The enums of `ge.graph`."""

from enum import IntEnum

from ge_mlir.graph_view.enums import DataType, Format

__all__ = ["DataType", "Format", "Placement"]


class Placement(IntEnum):
    """Where a tensor is kept. Here it is only a label: all memory is the host's."""

    PLACEMENT_HOST = 0
    PLACEMENT_DEVICE = 1
