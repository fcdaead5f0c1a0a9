"""Independent vector analysis (IVA): in each bin, the matrix that unmixes what prediction leaves.

Matrices are stacked over the bins. The unmixing W is (bins, microphones, outputs), with y = xᵀ W.
"""

import numpy as np

from streambss.methods.room.prediction import Prediction

SWEEPS = 2


def principal_axes(covariance: np.ndarray) -> np.ndarray:
    """Its eigenvectors as columns, the strongest first."""
    return np.linalg.eigh(covariance)[1][..., ::-1]


def steering_vectors(unmixing: np.ndarray, spanning: np.ndarray) -> np.ndarray:
    """A, with Wᴴ A = 1 and columns in the span of `spanning`: the conjugates of each output's gains.

    With spare microphones, many A would do. `spanning` says where the sources lie.
    """
    return spanning @ np.linalg.inv(_adjoint(unmixing) @ spanning)


def iterative_projection(unmixing: np.ndarray, covariances: np.ndarray, spanning: np.ndarray) -> np.ndarray:
    """Ono's update, w_k ← S_k⁻¹ a_k, for each output in turn."""
    unmixing, inverses = unmixing.astype(complex), np.linalg.inv(covariances[: unmixing.shape[2]])
    for _ in range(SWEEPS):
        for k, inverse in enumerate(inverses):
            column = np.einsum("fmn,fn->fm", inverse, steering_vectors(unmixing, spanning)[..., k])
            unmixing[..., k] = column / np.linalg.norm(column, axis=1, keepdims=True)
    return unmixing


def convolutive_filters(unmixing: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Each output's filter over x̄: (outputs, bins, x̄).

    One matrix cannot cancel a source whose early echo spills out of its window. So each output also
    gives up what the other outputs' later windows predict of it. That leaves the determinant as it is.
    """
    _, microphones, outputs = unmixing.shape
    size = prediction.residuals.shape[2]
    heads = np.pad(unmixing.transpose(2, 0, 1), [(0, 0), (0, 0), (0, size - microphones)])
    filters = np.array([prediction.filter(k, head) for k, head in enumerate(heads)])
    for k in range(outputs if size > microphones and outputs > 1 else 0):
        others, shifts = np.delete(filters, k, axis=0), range(microphones, size, microphones)
        advanced = np.concatenate([others[..., -size - shift : -shift] for shift in shifts]).transpose(
            1, 2, 0
        )
        projected = _adjoint(advanced) @ prediction.residuals[k]
        shares = np.linalg.solve(projected @ advanced, projected @ heads[k][..., None])
        filters[k] = prediction.filter(k, heads[k] - (advanced @ shares)[..., 0])
    return filters.astype(np.complex64)


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().mT
