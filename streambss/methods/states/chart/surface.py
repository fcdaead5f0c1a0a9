"""How much of the features a set of coordinates explains, to test whether σ is the whole state."""

from typing import NamedTuple

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.polynomials import (
    MOST_SMOOTH_TERMS,
    smooth_functions,
)
from streambss.core.numerics.sampling import subsampled
from streambss.methods.states.features.segments import Segments

ROWS_PER_TERM = 7
MOST_PAIRS = 2000
MOST_TEST_ERROR = 0.25  # on held-out rows, as a share of the features' variance
# `lacks_a_direction` examines a principal component whose variance, relative to the first's, is in this
# range.
FAINTEST, FAINT = 1e-6, 0.1


class Unexplained(NamedTuple):
    """Shares of the features' variance."""

    unexplained: float
    hidden: float  # the part of `unexplained` that is autocorrelated, and so is motion rather than noise


def unexplained_by(features: np.ndarray, sigma: Segments, noise_steps: int) -> Unexplained:
    """What σ leaves unexplained. Residuals that still correlate `noise_steps` apart are hidden motion."""
    pairs = sigma.stencils(2, noise_steps, MOST_PAIRS).ravel()
    before, after = np.split(residuals(features[pairs], sigma.values[pairs]), 2)
    return Unexplained(
        float(np.vdot(before, before) / len(before)), float(np.vdot(before, after) / len(before))
    )


def generalises(features: np.ndarray, sigma: np.ndarray) -> bool:
    """Whether the last quarter of the rows lies on the surface fitted to the rest.

    Rows are held out because some surface fits any small set of rows.
    """
    known = 3 * len(features) // 4
    return bool(
        np.median((residuals(features, sigma, slice(known))[known:] ** 2).sum(axis=1)) < MOST_TEST_ERROR
    )


def lacks_a_direction(features: np.ndarray, sigma: Segments, noise_steps: int) -> bool:
    """Whether the first N + 1 principal components, once whitened, have motion that σ misses.

    Nearly identical sensors leave a whole dimension with a tiny share of the variance, which `unexplained_by`
    alone would overlook.
    """
    count = sigma.values.shape[1] + 1
    if features.shape[1] < count:
        return False
    variances, axes = np.linalg.eigh(np.cov(_clipped(subsampled(features, MOST_PAIRS)).T))
    if not FAINTEST < variances[-count] / variances[-1] < FAINT:
        return False
    white = features @ (axes[:, -count:] / np.sqrt(variances[-count:]))
    return unexplained_by(white, sigma, noise_steps).hidden > 0.5 / count


def residuals(features: np.ndarray, sigma: np.ndarray, fitted: slice = slice(None)) -> np.ndarray:
    """The residuals of a polynomial regression of the features on σ, fitted to the `fitted` rows.

    The features are first scaled to a total variance of 1.
    """
    centred = _clipped(features)
    centred -= centred[fitted].mean(axis=0)
    centred /= np.sqrt(np.vdot(centred[fitted], centred[fitted]) / len(centred[fitted])) + 1e-300
    design = smooth_functions(sigma, min(MOST_SMOOTH_TERMS, len(centred[fitted]) // ROWS_PER_TERM))
    return centred - design @ regress(design[fitted], centred[fitted])


def _clipped(features: np.ndarray) -> np.ndarray:
    """Clip spikes. The limits lie well outside ordinary values, so that a flat surface stays flat."""
    low, high = np.quantile(subsampled(features, 1000), [0.005, 0.995], axis=0)
    return features.clip(low - (high - low) / 2, high + (high - low) / 2)
