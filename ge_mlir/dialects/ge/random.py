"""Random numbers. Every run draws anew, so these ops are never folded or merged."""

from __future__ import annotations

from xdsl.irdl import traits_def

from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.fields import DTYPE, FLOAT, INTS, attr, operand, result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import COMPUTED_TYPES, DType
from ge_mlir.tensors.shapes import Spec

_FLOAT_CODES = tuple(dtype.ge_code for dtype in COMPUTED_TYPES if dtype.is_float)


class Random(GeOp):
    """Independent draws, in the shape of the operand or else in that of the attribute `shape`."""

    extension = True
    traits = traits_def()

    y = result()
    dtype = attr(DTYPE, DType.F32.ge_code, choices=_FLOAT_CODES)

    @property
    def is_pure(self) -> bool:
        return False

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        raise NotImplementedError

    def infer(self, x: Spec | None = None) -> Spec:
        if x is not None:
            return Spec(DType.of_ge_code(self.dtype), x.shape)
        shape = self.prototype.attrs["shape"].read(self)
        require(min(shape, default=0) >= 0, "'shape' to hold no negative size", list(shape))
        return Spec(DType.of_ge_code(self.dtype), shape)

    def evaluate(self, x: Array | None = None) -> Array:
        shape = self.infer().static_shape if x is None else x.shape
        return self.draw(np.random.default_rng(), shape)


class _Uniform(Random):
    low = attr(FLOAT, 0.0)
    high = attr(FLOAT, 1.0)

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.low + (self.high - self.low) * generator.random(shape)


class _Normal(Random):
    mean = attr(FLOAT, 0.0)
    scale = attr(FLOAT, 1.0)

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.mean + self.scale * generator.standard_normal(shape)


class RandomUniform(_Uniform):
    """Draws from the uniform distribution between `low` and `high`."""

    name = "ge.RandomUniform"

    shape = attr(INTS)


class RandomUniformLike(_Uniform):
    """RandomUniform in the shape of x."""

    name = "ge.RandomUniformLike"

    x = operand()


class RandomNormal(_Normal):
    """Draws from the normal distribution whose standard deviation is `scale`."""

    name = "ge.RandomNormal"

    shape = attr(INTS)


class RandomNormalLike(_Normal):
    """RandomNormal in the shape of x."""

    name = "ge.RandomNormalLike"

    x = operand()
