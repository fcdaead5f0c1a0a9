"""The likelihood of a bent map of sensors: the paper's test for separability, as a cost.

Each source is seen at a few instants, which amounts to its state, its velocity and their
changes. Up to a constant, the sources' mutual information in that space is, for each instant,

    Σ_i entropy(σ_i at the instants) / instants  −  <log det ∂σ/∂x>.

The entropy is that of a linear prediction of each instant from those before, with a kernel density estimate
for each prediction error. So it suits any spectrum and any shape of density.
"""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d

from streambss.methods.common.likelihood.bent import Likelihood, VolumeCells
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis

OFFSETS = np.array([0, 1, 2, 3, 5, 8])  # of the instants, in lags; the wider ones serve the slower sources
INSTANTS = len(OFFSETS)
FLOOR = 4e-4  # white noise of this share of a source's variance is assumed, so that no cost is infinite
# The density estimates' bins, range and kernel width, in the arcsinh of a standardised error.
BINS_PER_UNIT, REACH, BANDWIDTH = 32, 4, 0.05

# The state and its successive differences. Unlike the instants, these keep their precision as float32.
_DIFFERENCES = np.array([np.diff(np.eye(INSTANTS), order, axis=0)[0] for order in range(INSTANTS)])
_NOISE = FLOOR * _DIFFERENCES @ _DIFFERENCES.T
_BINS = 2 * REACH * BINS_PER_UNIT + 1
_SMOOTHING = gaussian_filter1d(np.eye(_BINS), BANDWIDTH * BINS_PER_UNIT)


class MotionLikelihood(Likelihood):
    kappa, tolerance = 5e-3, 0.003

    def __init__(
        self, paths: np.ndarray, cells: VolumeCells, basis: MultiquadricBasis, bending: np.ndarray
    ) -> None:
        """`paths` (INSTANTS, stencils, n) are whitened measurements."""
        super().__init__(cells, basis, bending)
        values = basis.values(paths.reshape(-1, paths.shape[2])).reshape(INSTANTS, -1)
        differences = (_DIFFERENCES @ values).reshape(INSTANTS, -1, basis.size)
        differences -= differences.mean(axis=1, keepdims=True)
        self._terms = (self._combine @ differences.reshape(-1, basis.size).T).astype(np.float32)

    def _source_costs(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        costs, slopes = zip(*map(path_entropy, self._motions(weights)), strict=True)
        by_weights = [self._terms @ (slope.ravel() / INSTANTS).astype(np.float32) for slope in slopes]
        return sum(costs) / INSTANTS, np.array(by_weights)

    def _motions(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        return ((row @ self._terms).reshape(INSTANTS, -1).astype(float) for row in weights)

    def _whitened_terms(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        some = self._terms.reshape(len(self._terms), INSTANTS, -1)[..., ::3]
        for motion in self._motions(weights):
            to_errors = _to_errors(motion) / np.sqrt(some[0].size)
            yield (to_errors.astype(np.float32) @ some).reshape(len(some), -1)


def path_entropy(motion: np.ndarray) -> tuple[float, np.ndarray]:
    """The entropy of centred `motion` (INSTANTS, stencils), and its gradient."""
    to_errors, count = _to_errors(motion), motion.shape[1]
    errors = to_errors @ motion
    entropies, scores = _entropies(errors)
    # The errors depend on the motion through the Cholesky factor too.
    lower = np.tril(scores @ errors.T / count)
    through_factor = to_errors.T @ (np.eye(INSTANTS) - lower - np.tril(lower, -1).T) @ to_errors
    through_factor[0, 0] += np.vdot(through_factor, _NOISE)
    slope = (to_errors.T @ scores + through_factor @ motion) / count
    return float(entropies.sum() - np.log(np.diag(to_errors)).sum()), slope


def _to_errors(motion: np.ndarray) -> np.ndarray:
    """The triangular matrix that gives standardised prediction errors."""
    covariance = motion @ motion.T / motion.shape[1]
    return np.linalg.inv(np.linalg.cholesky(covariance + (covariance[0, 0] + 1e-30) * _NOISE))


def _entropies(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's entropy, and its score at each sample. The arcsinh widens the kernels in the tails."""
    places = ((np.arcsinh(errors) + REACH) * BINS_PER_UNIT).clip(0, _BINS - 1.01)
    places += _BINS * np.arange(len(errors))[:, None]
    low, size = places.astype(int), _BINS * len(errors)
    upper = np.bincount(low.ravel(), (places - low).ravel(), size)
    counts = np.bincount(low.ravel(), minlength=size) - upper + np.roll(upper, 1)
    shares = counts.reshape(-1, _BINS) @ _SMOOTHING / errors.shape[1] + 1e-9
    log_losses, stretch = -np.log(shares * BINS_PER_UNIT), 1 + errors * errors
    slopes = np.diff((log_losses @ _SMOOTHING).ravel()) * BINS_PER_UNIT
    entropies = np.vecdot(shares, log_losses) + np.log(stretch).mean(axis=1) / 2
    return entropies, slopes[low] / np.sqrt(stretch) + errors / stretch
