"""`ge.graph`: graphs, nodes and tensors."""

from ge_mlir.cann.graph.dumps import DumpFormat
from ge_mlir.cann.graph.graph import Graph
from ge_mlir.cann.graph.node import Node, Operator
from ge_mlir.cann.graph.tensor import Tensor
from ge_mlir.cann.graph.tensor_desc import Shape, TensorDesc
from ge_mlir.cann.graph.types import DataType, Format, Placement

__all__ = [
    "DataType",
    "DumpFormat",
    "Format",
    "Graph",
    "Node",
    "Operator",
    "Placement",
    "Shape",
    "Tensor",
    "TensorDesc",
]
