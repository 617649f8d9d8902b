"""Two decisions that are taken in the compiler's place."""

from ge_mlir.dialects import ge
from snake.dialect import Activate


def products_alone(producer, reader, usual):
    """Keep each activation out of the product's kernel, to measure what fusing it gains."""
    return usual and not (isinstance(producer, ge.MatMulLike) and isinstance(reader, Activate))


def tallest_tile(tiles, rows, columns, depth):
    """Read the weights as seldom as the registers allow."""
    return max(tiles, key=lambda tile: tile.rows)
