"""Step 7's measurements: does the density of the sources' motion factorise (eq. 19)?

The paper tests (σ, dσ/dt). Acceleration is added here. With states drawn as in its experiment, two
sources blended half and half give a dependence of 0.07 without it and 0.5 with it.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from streambss.core.numerics.linear import whitener
from streambss.core.numerics.polynomials import products, ranks
from streambss.core.numerics.sampling import subsampled
from streambss.core.sources import Sources, cross_pairs, owners
from streambss.methods.states.chart.surface import residuals
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.motion import motion_of, paths_of, persistence

TEST_DEGREE = 2
MISFIT_DEGREE = 3  # two maps share their chance correlations, so comparing them can afford more terms
SHIFTS = np.linspace(0.15, 0.85, 16)  # of the rows tested
MOST_ROWS = 4000
COVERAGE_BINS = 5


class Dependence(NamedTuple):
    excess: float  # over what chance gives; about 0 for independent sources
    chance: float  # the same sum with one source shifted in time
    error: float  # its standard deviation from shift to shift


def dependence(sigma: Segments, sources: Sources, lag: int) -> Dependence:
    """The strongest tie between sources, through one coordinate or a product of two on either side.

    The products find ties that no two coordinates show. Taking the worst of equally large tests,
    rather than their sum, lets one threshold serve every dimension.
    """
    motions, owner = _ranked_motions(sigma, lag), owners(sources)
    singles = [(_polynomials(motion), {owner[k]}) for k, motion in enumerate(motions)]
    doubles = [
        (_white((motions[i][:, None] * motions[j]).reshape(-1, motions.shape[2])), {owner[i], owner[j]})
        for i, j in combinations(range(len(owner)), 2)
        if len(owner) > 2
    ]
    apart = [(a, b) for (a, of_a), (b, of_b) in combinations(singles + doubles, 2) if not of_a & of_b]
    suspects = sorted(apart, key=lambda pair: -_shared(*pair))[: 2 * len(owner)]
    return max((_beyond_chance(a, b) for a, b in suspects), default=Dependence(0.0, 0.0, 0.0))


def ties(points: Segments, lag: int) -> dict[tuple[int, int], Dependence]:
    """The dependence of every pair of coordinates."""
    functions = [_polynomials(motion) for motion in _ranked_motions(points, lag)]
    pairs = combinations(range(len(functions)), 2)
    return {(i, j): _beyond_chance(functions[i], functions[j]) for i, j in pairs}


def distinctness(sigma: Segments, sources: Sources, lag: int) -> float:
    """How much dependence grows when two sources are blended again, for the least distinct pair.

    Gaussian sources with the same dynamics stay independent under any rotation, so nothing blind
    can tell which rotation is the true one.
    """

    def shared(a: np.ndarray, b: np.ndarray) -> float:
        return _shared(*(_polynomials(ranks(motion_of(path))) for path in (a, b)))

    paths = [ndtri(0.5 + 0.4999 * ranks(path.ravel())).reshape(path.shape) for path in paths_of(sigma, lag)]
    pairs = [(paths[i], paths[j]) for i, j in cross_pairs(sources)]
    return min((shared(a + b, a - b) - shared(a, b) for a, b in pairs), default=0.0)


def unvisited(sigma: np.ndarray, sources: Sources) -> float:
    """The share of two sources' combinations of states that never occur, for the worst pair."""
    bins = ((ranks(subsampled(sigma, MOST_ROWS).T) + 1) * 0.4999 * COVERAGE_BINS).astype(int)
    visited = [len(np.unique(bins[i] * COVERAGE_BINS + bins[j])) for i, j in cross_pairs(sources)]
    return 1 - min(visited, default=COVERAGE_BINS**2) / COVERAGE_BINS**2


def misfit(features: np.ndarray, sigma: Segments, sources: Sources, lag: int) -> float:
    """How badly a map separates these rows, for comparing maps: lower is better.

    Dependence alone would favour a map of pure noise, so noise and lost detail count too.
    """
    functions = [_polynomials(motion, MISFIT_DEGREE) for motion in _ranked_motions(sigma, lag)]
    shared = sum(_shared(functions[i], functions[j]) for i, j in cross_pairs(sources))
    lost = (residuals(subsampled(features, 1500), subsampled(sigma.values, 1500)) ** 2).sum(axis=1).mean()
    return float(shared + 2 * lost + (1 - persistence(sigma, 1)).sum())


def _ranked_motions(sigma: Segments, lag: int) -> np.ndarray:
    return ranks(motion_of(paths_of(sigma, lag)))


def _polynomials(motion: np.ndarray, degree: int = TEST_DEGREE) -> np.ndarray:
    return _white(products(motion, degree)[1:])


def _white(terms: np.ndarray) -> np.ndarray:
    """Orthonormal functions with the span of `terms` less their means."""
    terms -= terms.mean(axis=1, keepdims=True)
    return whitener(terms @ terms.T, ridge=1e-6) @ terms


def _shared(a: np.ndarray, b: np.ndarray) -> float:
    """The summed squared correlations."""
    return float(((a @ b.T) ** 2).sum())


def _beyond_chance(a: np.ndarray, b: np.ndarray) -> Dependence:
    """A time shift keeps each side's own dynamics and breaks any tie between them."""
    by_chance = [_shared(a, np.roll(b, int(shift * b.shape[1]), axis=1)) for shift in SHIFTS]
    chance = float(np.mean(by_chance))
    return Dependence(_shared(a, b) - chance, chance, float(np.std(by_chance)))
