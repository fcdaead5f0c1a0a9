"""Whitening, ridge regression and joint diagonalisation."""

from itertools import combinations

import numpy as np

from streambss.core.kernels import kernel


def whitener(covariance: np.ndarray, ridge: float = 1e-9) -> np.ndarray:
    """W with W C Wᵀ = 1, for one covariance or a stack. `ridge` is relative to the top eigenvalue."""
    variances, axes = np.linalg.eigh(covariance)
    floor = ridge * variances[..., -1:] + 1e-300
    return (axes / np.sqrt(np.maximum(variances, 0) + floor)[..., None, :]).mT


def standardised(columns: np.ndarray) -> np.ndarray:
    """Zero mean and unit variance; a constant column becomes zero."""
    centred = np.ascontiguousarray(columns.T)
    centred = centred - centred.mean(axis=-1, keepdims=True)
    spreads = centred.std(axis=-1, keepdims=True)
    # Centring a constant leaves the mean's rounding error, which must not be scaled up.
    return (centred / np.where(spreads > 1e-6 * np.abs(centred[..., :1]), spreads, np.inf)).T


def whitened(columns: np.ndarray) -> np.ndarray:
    """Zero mean and unit covariance."""
    centred = columns - columns.mean(axis=0)
    return centred @ whitener(centred.T @ centred / len(centred)).T


def regress(design: np.ndarray, targets: np.ndarray, ridge: float = 1e-9) -> np.ndarray:
    """Coefficients (design columns, target columns). `ridge` is relative to the Gram matrix's trace."""
    gram = design.T @ design
    return np.linalg.solve(gram + ridge * np.trace(gram) * np.eye(len(gram)), design.T @ targets)


def nearest_orthonormal(matrix: np.ndarray) -> np.ndarray:
    """The closest matrix with orthonormal columns: the orthogonal Procrustes solution."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def joint_rotation(matrices: np.ndarray, sweeps: int = 4) -> np.ndarray:
    """The rotation R (..., N, N) that makes all R A Rᵀ of `matrices` (..., K, N, N) most diagonal.

    Joint diagonalisation as in JADE: Jacobi sweeps, with Cardoso and Souloumiac's closed form for each angle.
    """
    size = matrices.shape[-1]
    rotation = np.eye(size)
    for i, j in list(combinations(range(size), 2)) * (sweeps if size > 2 else 1):
        spread, skew = matrices[..., i, i] - matrices[..., j, j], 2 * matrices[..., i, j]
        angle = np.arctan2(2 * (spread * skew).sum(-1), (spread**2 - skew**2).sum(-1)) / 4
        givens = plane_rotation(size, i, j, angle)
        matrices = givens[..., None, :, :] @ matrices @ givens.mT[..., None, :, :]
        rotation = givens @ rotation
    return rotation


def plane_rotation(size: int, i: int, j: int, angle: np.ndarray) -> np.ndarray:
    """Givens rotations by `angle` in the plane of axes i and j: (*angle.shape, size, size)."""
    givens = np.tile(np.eye(size), (*angle.shape, 1, 1))
    givens[..., i, i] = givens[..., j, j] = np.cos(angle)
    givens[..., i, j], givens[..., j, i] = np.sin(angle), -np.sin(angle)
    return givens


@kernel(fastmath={"reassoc", "contract"})
def projected(rows: np.ndarray, offset: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(rows − offset) @ matrix.T. Unlike with BLAS, each row's result is the same to the bit in any block."""
    result, centred = np.empty((len(rows), len(matrix))), np.empty(len(offset))
    for row in range(len(rows)):
        for i in range(len(offset)):
            centred[i] = rows[row, i] - offset[i]
        for k in range(len(matrix)):
            total = 0.0
            for i in range(len(offset)):
                total += matrix[k, i] * centred[i]
            result[row, k] = total
    return result
