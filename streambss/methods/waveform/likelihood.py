"""The likelihood of a map of sounds.

In each patch of a block's spectrum, each source is Gaussian with a variance of its own. With those
variances at their maximum-likelihood values, the sources' cost in nats a sample is

    Σ_patches weight Σ_i ½ log mean(σ̂_i²).

The variances are local second moments of velocity, band by band. A leak or a distortion fills a source's
quiet patches, and so raises the cost.
"""

from collections.abc import Iterator

import numpy as np

from streambss.core.kernels import kernel
from streambss.core.numerics.linear import joint_rotation
from streambss.methods.common.likelihood.bent import Likelihood, VolumeCells
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis
from streambss.methods.common.likelihood.patches import PATCH, Patches, spectra

FLOOR = 1e-7  # added to every variance, so that a source in digital silence has a finite cost
STRIDE = 4  # the Hessian is only a preconditioner, so one spectral coefficient in this many will do
BLOCKS_AT_ONCE = 4  # few enough to stay in the processor's cache
TILE = 32  # patches that are processed at once, also to stay in the cache


class PatchLikelihood(Likelihood):
    kappa, tolerance = 3e-3, 0.01

    def __init__(self, patches: Patches, basis: MultiquadricBasis, bending: np.ndarray) -> None:
        super().__init__(VolumeCells(patches.points, patches.masses), basis, bending)
        weights = patches.weights[patches.weights > 0]
        self._patch_weights = np.pad(weights, (0, -len(weights) % TILE))
        self._tiles = self._used_spectra(patches)
        self._some = self._tiles[..., ::STRIDE].transpose(1, 0, 2).reshape(basis.size, -1)

    def rotation(self) -> np.ndarray:
        """Linear starting weights, by approximate joint diagonalisation of the patches' covariances."""
        n = self._points.shape[1]
        white = (self._root[:n, :n] @ self._tiles[:, :n]).reshape(-1, n, TILE, PATCH)
        patches = white.swapaxes(1, 2).reshape(-1, n, PATCH)
        covariances = patches @ patches.mT
        powers = np.trace(covariances, axis1=1, axis2=2) + 1e-300
        return (
            joint_rotation(covariances * (self._patch_weights**0.5 / powers)[:, None, None]) @ self._root[:n]
        )

    def _used_spectra(self, patches: Patches) -> np.ndarray:
        """(tiles, size, TILE · PATCH): each combination's spectrum, in the patches of nonzero weight."""
        (count, length, n), size = patches.blocks.shape, self._basis.size
        used, done = np.zeros((len(self._patch_weights) // TILE, size, TILE, PATCH), np.float32), 0
        for first in range(0, count, BLOCKS_AT_ONCE):
            part = slice(first, first + BLOCKS_AT_ONCE)
            values = self._combine @ self._basis.values(patches.blocks[part].reshape(-1, n)).T
            whole = spectra(values.astype(np.float32).reshape(size, -1, length)).reshape(size, -1, PATCH)
            kept = whole.compress(patches.weights[part].ravel() > 0, axis=1)
            tiles, places = np.divmod(np.arange(done, done := done + kept.shape[1]), TILE)
            used[tiles, :, places] = kept.swapaxes(0, 1)
        return used.reshape(len(used), size, -1)

    def _source_costs(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        variances, slope = patch_variances(weights, self._tiles, self._patch_weights)
        return (np.log(variances) @ self._patch_weights).sum() / 2, slope

    def _whitened_terms(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        for variance in patch_variances(weights, self._tiles, self._patch_weights)[0]:
            scales = np.sqrt(STRIDE * self._patch_weights / PATCH / variance).astype(np.float32)
            yield self._some * np.repeat(scales, PATCH // STRIDE)


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def patch_variances(
    weights: np.ndarray, tiles: np.ndarray, patch_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each source's variance in each patch, and the gradient of the sources' cost by the `weights`.

    The spectra are larger than the processor's cache, so both come from one pass over them.
    """
    variances, slope = np.empty((len(weights), len(patch_weights))), np.zeros(weights.shape)
    for tile in range(len(tiles)):
        sigma = np.dot(weights, tiles[tile])
        for i in range(len(weights)):
            for place in range(TILE):
                patch, power = tile * TILE + place, 0.0
                for k in range(PATCH):
                    power += sigma[i, place * PATCH + k] ** 2
                variances[i, patch] = power / PATCH + FLOOR
                scale = patch_weights[patch] / PATCH / variances[i, patch]
                for k in range(PATCH):
                    sigma[i, place * PATCH + k] *= scale
        slope += np.dot(sigma, tiles[tile].T)
    return variances, slope
