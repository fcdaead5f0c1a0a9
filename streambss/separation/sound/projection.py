"""Independent vector analysis from second moments: the paper's linear case, a matrix for each bin.

Bins run along the last axis. `unmixing` W is (K, M, bins) for K outputs of M microphones, y = W x.
"""

import numba
import numpy as np


def projected(unmixing: np.ndarray, weighted: list[np.ndarray], covariance: np.ndarray) -> np.ndarray:
    """One sweep of iterative projection: w_k ∝ V_k⁻¹ a_k, with V_k = Σ x xᴴ / output k's variance.

    Output k so keeps its own direction a_k, and takes in least of what sounds while it is quiet.
    """
    unmixing = unmixing.copy()
    for k, moments in enumerate(weighted):
        direction = np.ascontiguousarray(mixing(unmixing, covariance)[:, k : k + 1])
        row = solve(moments, direction)[:, 0].conj()
        unmixing[k] = row / np.sqrt((row.real**2 + row.imag**2).sum(axis=0))
    return unmixing


def strongest(unmixing: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A single output, turned towards each bin's principal component."""
    row = product(product(unmixing, covariance), covariance)
    return row / np.linalg.norm(row, axis=1)


def mixing(unmixing: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A (M, K, bins) = C Wᴴ (W C Wᴴ)⁻¹. With spare microphones, what is left is uncorrelated with y."""
    cross = product(unmixing, covariance)
    return adjoint(solve(product(cross, adjoint(unmixing)), cross))


def as_heard(unmixing: np.ndarray, covariance: np.ndarray, microphone: int) -> np.ndarray:
    """Rescaled so that each output sounds as it does at that microphone."""
    return unmixing * mixing(unmixing, covariance)[microphone, :, None]


def rest_of(heard: np.ndarray, microphone: int) -> np.ndarray:
    """(1, M, bins): what outputs, as heard at that microphone, leave of it."""
    rest = -heard.sum(axis=0, keepdims=True)
    rest[0, microphone] += 1
    return rest


def with_echoes(
    heard: np.ndarray, shares: list[np.ndarray], covariance: np.ndarray, microphone: int
) -> np.ndarray:
    """Hands what the outputs leave of that microphone, mostly late echo, to those whose it is.

    Each output gains the linear estimate of that rest times its share m_k, from `shares` Σ m_k x xᴴ.
    """
    rest = rest_of(heard, microphone)
    wanted = np.concatenate([product(rest, share) for share in shares])
    return heard + adjoint(solve(covariance, adjoint(wanted)))


def powers(unmixing: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(K, bins): the diagonal of W C Wᴴ."""
    return (product(unmixing, covariance) * unmixing.conj()).sum(axis=1).real.clip(1e-300)


def adjoint(matrices: np.ndarray) -> np.ndarray:
    return np.conjugate(matrices.swapaxes(0, 1), order="C")


@numba.njit(cache=True, fastmath={"contract"})
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = np.zeros((len(a), b.shape[1], a.shape[2]), np.complex128)
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                for f in range(a.shape[2]):
                    result[i, j, f] += a[i, k, f] * b[k, j, f]
    return result


@numba.njit(cache=True, fastmath={"contract"}, error_model="numpy")
def solve(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Gauss-Jordan, which needs no pivoting for positive definite matrices, so that all bins go in step."""
    size, bins = len(matrices), matrices.shape[2]
    both = np.concatenate((matrices, sides), axis=1)
    inverse = np.empty(bins)
    for k in range(size):
        for f in range(bins):
            inverse[f] = 1 / max(both[k, k, f].real, 1e-13 * matrices[k, k, f].real, 1e-300)
        for j in range(k + 1, both.shape[1]):
            for f in range(bins):
                both[k, j, f] *= inverse[f]
            for i in range(size):
                if i != k:
                    for f in range(bins):
                        both[i, j, f] -= both[i, k, f] * both[k, j, f]
    return both[:, size:].copy()
