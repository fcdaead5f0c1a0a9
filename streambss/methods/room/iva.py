"""Independent vector analysis from second moments: the paper's linear case, a matrix for each bin.

Bins run along the last axis. `unmixing` W is (K, M, bins) for K outputs of M microphones, y = W x.
"""

import numpy as np

from streambss.methods.room.algebra import adjoint, product, solve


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
