"""Random numbers. Every run draws anew, so these ops are never folded or merged."""

from __future__ import annotations

from xdsl.irdl import traits_def

from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.fields import DTYPE, FLOAT, INT, INTS, TYPE, attr, operand, result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec, sizes_in

PRECISION = {DType.F16: 11, DType.BF16: 8, DType.F32: 24, DType.F64: 53}
_FLOAT_CODES = tuple(dtype.ge_code for dtype in PRECISION)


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

    def evaluate(self, *operands: Array) -> Array:
        shape = self.infer(*map(Spec.of_array, operands)).static_shape
        return self.draw(np.random.default_rng(), shape)


class _Standard(Random):
    """GE's own draws, which have no parameters. The seeds of its generator have no effect here."""

    extension = False

    shape = operand(DTypes.INDEX, structural=True)
    dtype = attr(TYPE, choices=_FLOAT_CODES)
    seed = attr(INT, 0)
    seed2 = attr(INT, 0)

    def infer(self, shape: Spec) -> Spec:  # type: ignore[override]
        return Spec(DType.of_ge_code(self.dtype), sizes_in(shape, "shape"))


class RandomUniform(_Standard):
    """Draws from the uniform distribution on [0, 1). The seeds have no effect here."""

    name = "ge.RandomUniform"

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        # Multiples of what the type can tell from 1, so that none is rounded up to it.
        steps = 2 ** PRECISION[DType.of_ge_code(self.dtype)]
        return generator.integers(steps, size=shape) / steps


class RandomStandardNormal(_Standard):
    """Draws from the normal distribution of mean 0 and variance 1, as RandomUniform does."""

    name = "ge.RandomStandardNormal"

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return generator.standard_normal(shape)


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


class OnnxRandomUniform(_Uniform):
    """Draws from the uniform distribution between `low` and `high`."""

    name = "ge.OnnxRandomUniform"

    shape = attr(INTS)


class RandomUniformLike(_Uniform):
    """OnnxRandomUniform in the shape of x."""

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
