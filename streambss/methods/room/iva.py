"""Auxiliary-function independent vector analysis (AuxIVA): the paper's linear case, a matrix for each bin.

Bins run along the last axis. `unmixing` W is (K, M, bins) for K outputs of M microphones, y = W x.
`covariance` C is Σ x xᴴ.
"""

import numpy as np

from streambss.methods.room.algebra import adjoint, product, solve


def iterative_projection(
    unmixing: np.ndarray, weighted: list[np.ndarray], covariance: np.ndarray
) -> np.ndarray:
    """One sweep: w_k ∝ V_k⁻¹ a_k, with V_k = Σ x xᴴ / output k's variance, given as `weighted[k]`.

    Output k thus passes its own steering vector a_k, and suppresses whatever is loud while it is quiet.
    """
    unmixing = unmixing.copy()
    for k, moments in enumerate(weighted):
        direction = np.ascontiguousarray(mixing(unmixing, covariance)[:, k : k + 1])
        row = solve(moments, direction)[:, 0].conj()
        unmixing[k] = row / np.sqrt((row.real**2 + row.imag**2).sum(axis=0))
    return unmixing


def power_iteration(unmixing: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Two steps of power iteration, which move a single output towards each bin's principal component."""
    row = product(product(unmixing, covariance), covariance)
    return row / np.linalg.norm(row, axis=1)


def mixing(unmixing: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The steering vectors A (M, K, bins) = C Wᴴ (W C Wᴴ)⁻¹.

    This is W⁻¹ if K = M. With more microphones than outputs, the residual x − A y is uncorrelated with y.
    """
    cross = product(unmixing, covariance)
    return adjoint(solve(product(cross, adjoint(unmixing)), cross))


def projected_back(unmixing: np.ndarray, covariance: np.ndarray, microphone: int) -> np.ndarray:
    """Projection back: rescale W in each bin so that each output sounds as it does at that microphone."""
    return unmixing * mixing(unmixing, covariance)[microphone, :, None]


def residual_of(scaled: np.ndarray, microphone: int) -> np.ndarray:
    """(1, M, bins): the filter for that microphone minus all outputs. `scaled` is W after projection back."""
    residual = -scaled.sum(axis=0, keepdims=True)
    residual[0, microphone] += 1
    return residual


def with_echoes(
    scaled: np.ndarray, shares: list[np.ndarray], covariance: np.ndarray, microphone: int
) -> np.ndarray:
    """Share out the residual at that microphone, which is mostly late echo, among the outputs.

    `scaled` is W after projection back. Each output gains the least-squares linear estimate of m_k times the
    residual, where m_k is its share of the power and `shares[k]` is Σ m_k x xᴴ.
    """
    residual = residual_of(scaled, microphone)
    wanted = np.concatenate([product(residual, share) for share in shares])
    return scaled + adjoint(solve(covariance, adjoint(wanted)))


def powers(unmixing: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(K, bins): the diagonal of W C Wᴴ."""
    return (product(unmixing, covariance) * unmixing.conj()).sum(axis=1).real.clip(1e-300)
