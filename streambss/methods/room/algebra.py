"""Products and linear solves of small complex matrices, one for each frequency bin (the last axis)."""

import numpy as np

from streambss.core.kernels import kernel

TILE = 96  # bins processed at once, as separate real and imaginary parts, so loops vectorise and stay cached


def adjoint(matrices: np.ndarray) -> np.ndarray:
    return np.conjugate(matrices.swapaxes(0, 1), order="C")


@kernel(fastmath={"contract"})
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    rows, columns = len(a), b.shape[1]
    result = np.empty((rows, columns, a.shape[2]), np.complex128)
    left, right = np.zeros((rows, len(b), 2, TILE)), np.zeros((len(b), columns, 2, TILE))
    sums = np.empty((rows, columns, 2, TILE))
    for first in range(0, a.shape[2], TILE):
        _load(a, first, left, 0)
        _load(b, first, right, 0)
        for i in range(rows):
            for j in range(columns):
                sums[i, j] = 0
                for k in range(len(b)):
                    _add_product(sums[i, j], 1.0, left[i, k], right[k, j])
        _store(sums, 0, result, first)
    return result


@kernel(fastmath={"contract"}, error_model="numpy")
def solve(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """X with `matrices` X = `sides`, by Gaussian elimination.

    Positive definite matrices need no pivoting, so all bins take the same steps, and vectorise.
    """
    size, result = len(matrices), np.empty(sides.shape, np.complex128)
    both, least = np.zeros((size, size + sides.shape[1], 2, TILE)), np.empty((size, TILE))
    for first in range(0, matrices.shape[2], TILE):
        _load(matrices, first, both, 0)
        _load(sides, first, both, size)
        for k in range(size):
            for f in range(TILE):
                least[k, f] = max(1e-13 * both[k, k, 0, f], 1e-300)
        for k in range(size):
            for f in range(TILE):
                least[k, f] = 1 / max(both[k, k, 0, f], least[k, f])
            for j in range(k + 1, both.shape[1]):
                for part in range(2):
                    for f in range(TILE):
                        both[k, j, part, f] *= least[k, f]
                for i in range(k + 1, size):
                    _add_product(both[i, j], -1.0, both[i, k], both[k, j])
        for k in range(size - 1, 0, -1):
            for j in range(size, both.shape[1]):
                for i in range(k):
                    _add_product(both[i, j], -1.0, both[i, k], both[k, j])
        _store(both, size, result, first)
    return result


@kernel(fastmath={"contract"}, inline="always")
def _add_product(total: np.ndarray, sign: float, a: np.ndarray, b: np.ndarray) -> None:
    for f in range(TILE):
        real, imaginary = a[0, f] * b[0, f] - a[1, f] * b[1, f], a[0, f] * b[1, f] + a[1, f] * b[0, f]
        total[0, f] += sign * real
        total[1, f] += sign * imaginary


@kernel()
def _load(matrices: np.ndarray, first: int, tile: np.ndarray, column: int) -> None:
    """Copy the bins from `first` on into a tile (rows, columns, real and imaginary, bins), at `column`."""
    for i in range(matrices.shape[0]):
        for j in range(matrices.shape[1]):
            values = matrices[i, j, first : first + TILE]
            for f in range(len(values)):
                tile[i, column + j, 0, f], tile[i, column + j, 1, f] = values[f].real, values[f].imag


@kernel()
def _store(tile: np.ndarray, column: int, matrices: np.ndarray, first: int) -> None:
    for i in range(matrices.shape[0]):
        for j in range(matrices.shape[1]):
            values = matrices[i, j, first : first + TILE]
            for f in range(len(values)):
                values[f] = complex(tile[i, column + j, 0, f], tile[i, column + j, 1, f])
