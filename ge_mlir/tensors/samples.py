"""Inputs to try a graph on: seeded ones, or the user's from files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import open_binary
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import Dim


def sample_inputs(
    specs: Sequence[Spec], seed: int = 0, sizes: Mapping[Dim, int] | None = None
) -> list[Array]:
    """Seeded inputs: normal floats, and integers of 0 or 1, which serve as indices and as masks.

    A dynamic dimension that `sizes` does not give gets a small size of its own, from 2 up.
    """
    generator = np.random.default_rng(seed)
    chosen = dict(sizes or {})
    arrays = []
    for spec in specs:
        if spec.shape is None:
            raise GeError(f"cannot make up a value for an input of unknown rank, {spec}")
        shape = [
            dim if isinstance(dim, int) else chosen.setdefault(dim, 2 + len(chosen) % 6)
            for dim in spec.shape
        ]
        array: Array
        if spec.dtype.is_float:
            array = generator.standard_normal(shape, np.float32)
        else:
            array = np.asarray(generator.integers(0, 2, shape))
            array.reshape(-1)[:1] = 1  # a mask of all zeros would hide everything behind it
        arrays.append(np.asarray(array).astype(spec.dtype.numpy))
    return arrays


def read_input_files(arguments: Iterable[str], names: Sequence[str]) -> dict[str, Array]:
    """Arrays by name from `NAME=FILE.npy` or `FILE.npz`; a lone input needs no name."""
    arrays: dict[str, Array] = {}
    for argument in arguments:
        name = max((n for n in names if argument.startswith(f"{n}=")), key=len, default=None)
        if name is None and "=" in argument and not Path(argument).exists():
            name = argument.partition("=")[0]
        path = argument if name is None else argument[len(name) + 1 :]
        loaded = _read_arrays(path)
        if not isinstance(loaded, dict):
            if name is None and len(names) != 1:
                raise GeError(f"expected NAME={path}, with one of the inputs {', '.join(names)}")
            loaded = {name or names[0]: loaded}
        elif name is not None:
            if name not in loaded and len(loaded) != 1:
                raise GeError(f"there is no array '{name}' in it", Location.of_file(path))
            loaded = {name: loaded[name if name in loaded else next(iter(loaded))]}
        for repeated in arrays.keys() & loaded.keys():
            raise GeError(f"the input '{repeated}' is given twice")
        arrays |= loaded
    return arrays


def _read_arrays(path: str) -> Array | dict[str, Array]:
    with open_binary(path, "a .npy or .npz file") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            with loaded:
                return {name: np.asarray(loaded[name]) for name in loaded.files}
        except MemoryError:
            raise
        except Exception:  # the readers of ZIP, zlib and the header each have errors of their own
            message = "expected a whole .npy or .npz file of numbers, as numpy.save writes it"
            raise GeError(message, Location.of_file(path)) from None
