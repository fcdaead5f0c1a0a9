"""The likelihood of a map of sounds.

In each patch of a block's spectrum, each source is Gaussian with a variance of its own. With those
variances at their maximum-likelihood values, the sources' cost in nats a sample is

    Σ_patches weight Σ_i ½ log mean(σ̂_i²).

The variances are local second moments of velocity, band by band. A leak or a distortion fills a source's
quiet patches, and so raises the cost.
"""

from collections.abc import Iterator

import numpy as np

from streambss.core.numerics.linear import joint_rotation
from streambss.methods.common.likelihood.bent import Likelihood, VolumeCells
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis
from streambss.methods.common.likelihood.patches import PATCH, Patches, spectra

FLOOR = 1e-7  # added to every variance, so that a source in digital silence has a finite cost
STRIDE = 3  # the Hessian is only a preconditioner, so one spectral coefficient in this many will do
BLOCKS_AT_ONCE = 4  # few enough to stay in the processor's cache


class PatchLikelihood(Likelihood):
    kappa, tolerance = 3e-3, 0.01

    def __init__(self, patches: Patches, basis: MultiquadricBasis, bending: np.ndarray) -> None:
        super().__init__(VolumeCells(patches.points, patches.masses), basis, bending)
        self._patch_weights = patches.weights[patches.weights > 0]
        self._terms = self._used_spectra(patches)

    def rotation(self) -> np.ndarray:
        """Linear starting weights, by approximate joint diagonalisation of the patches' covariances."""
        n = self._points.shape[1]
        patches = (self._root[:n, :n] @ self._terms[:n]).reshape(n, -1, PATCH).swapaxes(0, 1)
        covariances = patches @ patches.mT
        covariances *= (self._patch_weights**0.5 / np.trace(covariances, axis1=1, axis2=2))[:, None, None]
        return joint_rotation(covariances) @ self._root[:n]

    def _used_spectra(self, patches: Patches) -> np.ndarray:
        """(size, coefficients): each combination's spectrum, in the patches of nonzero weight."""
        (count, length, n), size = patches.blocks.shape, self._basis.size
        used, done = np.empty((size, len(self._patch_weights), PATCH), np.float32), 0
        for first in range(0, count, BLOCKS_AT_ONCE):
            part = slice(first, first + BLOCKS_AT_ONCE)
            values = self._combine @ self._basis.values(patches.blocks[part].reshape(-1, n)).T
            whole = spectra(values.astype(np.float32).reshape(size, -1, length)).reshape(size, -1, PATCH)
            kept = whole.compress(patches.weights[part].ravel() > 0, axis=1)
            used[:, done : done + kept.shape[1]] = kept
            done += kept.shape[1]
        return used.reshape(size, -1)

    def _source_costs(self, sigma: np.ndarray) -> tuple[float, np.ndarray]:
        variances = _variances(sigma)
        scales = (self._patch_weights / PATCH / variances).astype(np.float32)
        slopes = sigma.reshape(*variances.shape, PATCH) * scales[..., None]
        return (np.log(variances) @ self._patch_weights).sum() / 2, slopes.reshape(sigma.shape)

    def _whitened_terms(self, sigma: np.ndarray) -> Iterator[np.ndarray]:
        for variance in _variances(sigma):
            scales = np.sqrt(STRIDE * self._patch_weights / PATCH / variance).astype(np.float32)
            yield self._terms[:, ::STRIDE] * np.repeat(scales, PATCH)[::STRIDE]


def _variances(sigma: np.ndarray) -> np.ndarray:
    """(n, patches), from each source's coefficients."""
    patches = sigma.reshape(len(sigma), -1, PATCH)
    return np.einsum("ipk,ipk->ip", patches, patches).astype(float) / PATCH + FLOOR
