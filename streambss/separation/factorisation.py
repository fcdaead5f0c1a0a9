"""Step 7's measurements: does the density of the sources' motion factorise, and is σ the whole state?

The paper tests (σ, dσ/dt). Acceleration is added here. With states drawn as in its experiment, two
sources blended half and half give a dependence of 0.07 without it and 0.5 with it.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from streambss.moments.sampling import thinned
from streambss.moments.store import Stretches
from streambss.separation.linear import regress, standardised, whitener
from streambss.separation.polynomials import products, ranks

TEST_DEGREE = 2
MISFIT_DEGREE = 3  # two maps share their chance correlations, so comparing them can afford more terms
SURFACE_DEGREE = 6
SHIFTS = np.linspace(0.15, 0.85, 16)  # of the rows tested
MOST_ROWS = 4000


class Dependence(NamedTuple):
    excess: float  # over what chance gives; about 0 for independent sources
    chance: float  # the same sum with one source shifted in time
    error: float  # its standard deviation from shift to shift


def dependence(sigma: Stretches, lag: int) -> Dependence:
    """The summed squared correlations between two sources' polynomials, for the worst pair.

    A time shift keeps each source's own dynamics and breaks any tie between them.
    """
    results = []
    for a, b in combinations([_white_polynomials(path) for path in _paths(sigma, lag)], 2):
        by_chance = [_shared(a, np.roll(b, int(shift * b.shape[1]), axis=1)) for shift in SHIFTS]
        chance = float(np.mean(by_chance))
        results.append(Dependence(_shared(a, b) - chance, chance, float(np.std(by_chance))))
    return max(results)


def distinctness(sigma: Stretches, lag: int) -> float:
    """How much dependence grows when two sources are blended again, for the least distinct pair.

    Gaussian sources with the same dynamics stay independent under any rotation, so nothing blind
    can tell which rotation is the true one.
    """

    def shared(a: np.ndarray, b: np.ndarray) -> float:
        return _shared(_white_polynomials(a), _white_polynomials(b))

    normal = [ndtri(0.5 + 0.4999 * ranks(path.ravel())).reshape(path.shape) for path in _paths(sigma, lag)]
    return min(shared(a + b, a - b) - shared(a, b) for a, b in combinations(normal, 2))


def persistence(sigma: Stretches, rows: int) -> np.ndarray:
    """Each coordinate's lowest autocorrelation up to `rows` apart: near 0 if it is only noise."""
    pairs = (sigma.values[sigma.stencils(2, lag, MOST_ROWS)] for lag in range(1, rows + 1))
    return np.min([(standardised(a) * standardised(b)).mean(axis=0) for a, b in pairs], axis=0)


def smoothness(sigma: Stretches, lag: int) -> np.ndarray:
    """Each coordinate's correlation between successive steps: −0.5 for noise, 0 for a random walk."""
    earlier, later = np.diff(_paths(sigma, lag), axis=1).transpose(1, 2, 0)
    return (standardised(earlier) * standardised(later)).mean(axis=0)


def residuals(features: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """What no smooth function of σ explains of the features, scaled so that all of them sum to 1."""
    centred = features.clip(*np.quantile(thinned(features, 1000), [0.005, 0.995], axis=0))  # against spikes
    centred -= centred.mean(axis=0)
    centred /= np.sqrt(np.vdot(centred, centred) / len(centred)) + 1e-300
    # Half rank and half value: the first resolves crowded states, the second rare ones.
    spread = sigma.T - sigma.T.min(axis=1, keepdims=True)
    position = ranks(sigma.T) / 2 + spread / (spread.max(axis=1, keepdims=True) + 1e-300) - 0.5
    design = products(position, SURFACE_DEGREE).T
    return centred - design @ regress(design, centred)


def misfit(features: np.ndarray, sigma: Stretches, lag: int) -> float:
    """How badly a map separates these rows, for comparing maps: lower is better.

    Dependence alone would favour a map of pure noise, so noise and lost detail count too.
    """
    sources = [_white_polynomials(path, MISFIT_DEGREE) for path in _paths(sigma, lag)]
    shared = sum(_shared(a, b) for a, b in combinations(sources, 2))
    lost = (residuals(thinned(features, 1500), thinned(sigma.values, 1500)) ** 2).sum(axis=1).mean()
    return float(shared + 2 * lost + (1 - persistence(sigma, 1)).sum())


def _paths(sigma: Stretches, lag: int) -> np.ndarray:
    """Each source at three instants `lag` apart: (N, 3, stencils)."""
    return sigma.values.T.take(sigma.stencils(3, lag, MOST_ROWS), axis=1)


def _white_polynomials(path: np.ndarray, degree: int = TEST_DEGREE) -> np.ndarray:
    """Orthonormal polynomials of the ranks of one source's state, velocity and acceleration."""
    first, middle, last = path
    terms = products(ranks(np.stack([middle, last - first, first + last - 2 * middle])), degree)[1:]
    terms -= terms.mean(axis=1, keepdims=True)
    return whitener(terms @ terms.T, ridge=1e-6) @ terms


def _shared(a: np.ndarray, b: np.ndarray) -> float:
    return float(((a @ b.T) ** 2).sum())
