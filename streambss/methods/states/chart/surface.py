"""How much of the features a set of coordinates explains: is σ the whole state?"""

from typing import NamedTuple

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.polynomials import degree_within, products, ranks
from streambss.core.numerics.sampling import subsampled
from streambss.methods.states.features.segments import Segments

MOST_DEGREE = 6  # and twice that for a lone coordinate
MOST_TERMS = 210  # degree 4 in six dimensions
ROWS_PER_TERM = 7
MOST_PAIRS = 2000
MOST_TEST_ERROR = 0.25  # of the features' variance
FAINTEST, FAINT = 1e-6, 0.1  # a principal component's variance, over the first one's


class Unexplained(NamedTuple):
    """Shares of the features' variance."""

    unexplained: float
    hidden: float  # the part of that which persists: motion, not noise


def missed(features: np.ndarray, sigma: Segments, noise_rows: int) -> Unexplained:
    pairs = sigma.stencils(2, noise_rows, MOST_PAIRS).ravel()
    before, after = np.split(residuals(features[pairs], sigma.values[pairs]), 2)
    return Unexplained(
        float(np.vdot(before, before) / len(before)), float(np.vdot(before, after) / len(before))
    )


def generalises(features: np.ndarray, sigma: np.ndarray) -> bool:
    """Whether the last quarter lies on the surface of the rest. Few rows of anything lie on some surface."""
    known = 3 * len(features) // 4
    return bool(
        np.median((residuals(features, sigma, slice(known))[known:] ** 2).sum(axis=1)) < MOST_TEST_ERROR
    )


def lacks_a_direction(features: np.ndarray, sigma: Segments, noise_rows: int) -> bool:
    """Whether the first N + 1 principal components, made equally large, move in a way that σ misses.

    Sensors that are nearly alike leave a whole dimension with a tiny share of the variance.
    """
    count = sigma.values.shape[1] + 1
    if features.shape[1] < count:
        return False
    variances, axes = np.linalg.eigh(np.cov(_clipped(subsampled(features, MOST_PAIRS)).T))
    if not FAINTEST < variances[-count] / variances[-1] < FAINT:
        return False
    white = features @ (axes[:, -count:] / np.sqrt(variances[-count:]))
    return missed(white, sigma, noise_rows).hidden > 0.5 / count


def residuals(features: np.ndarray, sigma: np.ndarray, fitted: slice = slice(None)) -> np.ndarray:
    """What no smooth function of σ explains of the features, scaled so that all of them sum to 1.

    The function is learnt from the `fitted` rows.
    """
    centred = _clipped(features)
    centred -= centred[fitted].mean(axis=0)
    centred /= np.sqrt(np.vdot(centred[fitted], centred[fitted]) / len(centred[fitted])) + 1e-300
    design = smooth_functions(sigma, min(MOST_TERMS, len(centred[fitted]) // ROWS_PER_TERM))
    return centred - design @ regress(design[fitted], centred[fitted])


def smooth_functions(sigma: np.ndarray, most: int = MOST_TERMS) -> np.ndarray:
    """Polynomials of σ (rows, terms), with the constant first."""
    # Half rank and half value: the first resolves crowded states, the second rare ones.
    above = sigma.T - sigma.T.min(axis=1, keepdims=True)
    position = ranks(sigma.T) / 2 + above / (above.max(axis=1, keepdims=True) + 1e-300) - 0.5
    return products(position, degree_within(len(position), most, MOST_DEGREE * (1 + (len(position) == 1)))).T


def _clipped(features: np.ndarray) -> np.ndarray:
    """Against spikes. The limits lie well outside ordinary values, so that a flat surface stays flat."""
    low, high = np.quantile(subsampled(features, 1000), [0.005, 0.995], axis=0)
    return features.clip(low - (high - low) / 2, high + (high - low) / 2)
