"""A program's large constants as recipes, so that a bundle need not carry them.

The compiler transposes weights, joins them side by side and folds scales into them. So each large
constant is a matrix whose columns are those of some of the network's weights, times a factor.
"""

import numpy as np

LARGEST_KEPT = 16_384
"""In elements."""


def matrices_of(network):
    """Each large weight as a kernel may read it: as it is, or with its outputs as the columns."""
    found = {}
    for name, tensor in network.state_dict().items():
        if tensor.ndim > 1 and tensor.numel() > LARGEST_KEPT:
            array = tensor.numpy()
            found[name] = array.reshape(-1, array.shape[-1])
            found[f"{name}.T"] = np.moveaxis(array, 1, -1).reshape(len(array), -1).T
    return found


def recipe_for(constant, matrices):
    """The names of the matrices and the factor of each column, or None if there are none."""
    for rows in {len(matrix) for matrix in matrices.values() if constant.size % len(matrix) == 0}:
        rest, names, factors = constant.reshape(rows, -1), [], []
        while rest.size and (match := _first_match(rest, matrices)):
            names.append(match[0])
            factors.append(match[1])
            rest = rest[:, len(match[1]) :]
        if not rest.size:
            return names, np.concatenate(factors)
    return None


def _first_match(columns, matrices):
    tolerance = 8 * np.finfo(columns.dtype).eps
    for name, matrix in matrices.items():
        if len(matrix) == len(columns) and matrix.shape[1] <= columns.shape[1]:
            # One column rules out nearly all, and cheaply.
            for width in (1, matrix.shape[1]):
                theirs, ours = (x[:, :width].astype(np.float64) for x in (matrix, columns))
                factors = (ours * theirs).sum(0) / (theirs * theirs).sum(0)
                if not abs(ours - theirs * factors).max() <= tolerance * abs(ours).max():
                    break
            else:
                return name, factors.astype(np.float32)
    return None


def constant_from(names, factors, matrices):
    joined = np.concatenate([matrices[name] for name in names], axis=1)
    return np.ascontiguousarray((joined * factors).astype(joined.dtype))
