"""The tensor-core ops of upstream's `nvgpu` dialect, in upstream's syntax. xDSL lacks them.

All 32 threads of a warp run each op together, and each holds a *fragment* of the matrices.
"""

from __future__ import annotations

from xdsl.dialects.builtin import (
    I32,
    ArrayAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    VectorType,
)
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)


@irdl_op_definition
class LoadMatrix(IRDLOperation):
    """Loads `numTiles` matrices of 8 x 8 from shared memory.

    Thread `8 * i + r` gives the index of row `r` of matrix `i`. Thread `t` gets, of each matrix or
    of its transpose, the elements `2 * (t % 4)` and the next of row `t // 4`.
    """

    name = "nvgpu.ldmatrix"

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    numTiles = prop_def(IntegerAttr[I32])
    transpose = prop_def(BoolAttr)
    result = result_def(VectorType)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$memref `[` $indices `]` attr-dict `:` type($memref) `->` type($result)"


@irdl_op_definition
class MatrixProduct(IRDLOperation):
    """`a @ b + c`, for matrices whose rows, columns and depth are `mmaShape`."""

    name = "nvgpu.mma.sync"

    a = operand_def(VectorType)
    b = operand_def(VectorType)
    c = operand_def(VectorType)
    mmaShape = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(VectorType)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "`(` $a `,` $b `,` $c `)` attr-dict `:` "
        "`(` type($a) `,` type($b) `,` type($c) `)` `->` type($result)"
    )


NVGPU = Dialect("nvgpu", [LoadMatrix, MatrixProduct])
