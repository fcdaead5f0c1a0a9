"""Step 7's measurements: does the density of the sources' motion factorise (eq. 19)?

The paper tests (σ, dσ/dt). Acceleration is added here. With states drawn as in its experiment, two
sources mixed in equal parts give a dependence of 0.07 without it and 0.5 with it.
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
from streambss.methods.states.moments.motion import Lag, motion_of, paths_of, persistence

TEST_DEGREE = 2  # of the polynomials in ranked state, velocity and acceleration
MISFIT_DEGREE = 3  # higher, because chance correlations largely cancel when two maps are compared
SHIFTS = np.linspace(0.15, 0.85, 16)  # circular time shifts for the null distribution, as shares of the rows
MOST_ROWS = 4000
MOST_FOR_PRODUCTS = 6  # with more coordinates, only pairs are tested
PARTNERS = 2  # in that case, each coordinate is tested against only this many others
COVERAGE_BINS = 5  # quantile bins per coordinate, for `unvisited`


class Dependence(NamedTuple):
    excess: float  # summed squared correlations, less `chance`; about 0 for independent sources
    chance: float  # the mean of that sum with one source shifted in time
    error: float  # its standard deviation from shift to shift


def dependence(sigma: Segments, sources: Sources, lag: Lag) -> Dependence:
    """The strongest dependence between sources. Each side of a test is one coordinate or a product of two.

    The products find dependence that no pair of coordinates shows. Taking the worst of equally large
    tests, rather than their sum, lets one threshold serve any number of dimensions.
    """
    motions, owner = _ranked_motions(sigma, lag), owners(sources)
    singles = [(_polynomials(motion), {owner[k]}) for k, motion in enumerate(motions)]
    doubles = [
        (_white((motions[i][:, None] * motions[j]).reshape(-1, motions.shape[2])), {owner[i], owner[j]})
        for i, j in combinations(range(len(owner)), 2)
        if len(owner) > 2
    ]
    disjoint = [(a, b) for (a, of_a), (b, of_b) in combinations(singles + doubles, 2) if not of_a & of_b]
    strongest = sorted(disjoint, key=lambda pair: -_squared_correlations(*pair))[: 2 * len(owner)]
    return max((_beyond_chance(a, b) for a, b in strongest), default=Dependence(0.0, 0.0, 0.0))


def pairwise_dependence(
    points: Segments, lag: Lag, sources: Sources | None = None
) -> dict[tuple[int, int], Dependence]:
    """The dependence of each pair of coordinates.

    Of many coordinates, only each one's most correlated pairs are listed: overall, and with other `sources`.
    """
    functions = [_polynomials(motion).astype(np.float32) for motion in _ranked_motions(points, lag)]
    size, pairs = len(functions), set(combinations(range(len(functions)), 2))
    if size > MOST_FOR_PRODUCTS:
        every = np.vstack(functions)
        shared = ((every @ every.T) ** 2).reshape(size, len(functions[0]), size, -1).sum(axis=(1, 3))
        groupings = (np.array(owners(own)) for own in {sources or (1,) * size, (1,) * size})
        partners = np.hstack([np.argsort(-shared * (own[:, None] != own))[:, :PARTNERS] for own in groupings])
        pairs = {(min(i, j), max(i, j)) for i, own in enumerate(partners.tolist()) for j in own if i != j}
    return {(i, j): _beyond_chance(functions[i], functions[j]) for i, j in sorted(pairs)}


def dependence_on_others(points: Segments, own: np.ndarray, others: np.ndarray, lag: int) -> np.ndarray:
    """For each `own` column, a lower bound on its greatest dependence on the `others`. Both are masks."""
    tested = np.r_[np.flatnonzero(own), subsampled(np.flatnonzero(others), 8)]
    functions = list(map(_polynomials, _ranked_motions(points.with_values(points.values[:, tested]), lag)))
    found = ((_beyond_chance(a, b) for b in functions[own.sum() :]) for a in functions[: own.sum()])
    return np.array([max((pair.excess - 2 * pair.error for pair in row), default=np.inf) for row in found])


def distinctness(sigma: Segments, sources: Sources, lag: Lag) -> float:
    """How much dependence grows when two sources are remixed by a 45° rotation, for the least distinct pair.

    Gaussian sources with the same dynamics stay independent under any rotation, so no blind method
    can tell which rotation is the true one.
    """

    def shared(a: np.ndarray, b: np.ndarray) -> float:
        return _squared_correlations(*(_polynomials(ranks(motion_of(path))) for path in (a, b)))

    paths = [ndtri(0.5 + 0.4999 * ranks(path.ravel())).reshape(path.shape) for path in paths_of(sigma, lag)]
    pairs = [(paths[i], paths[j]) for i, j in cross_pairs(sources)]
    return min((shared(a + b, a - b) - shared(a, b) for a, b in pairs), default=0.0)


def unvisited(sigma: np.ndarray, sources: Sources) -> float:
    """The share of two sources' combinations of states that never occur, for the worst pair."""
    bins = ((ranks(subsampled(sigma, MOST_ROWS).T) + 1) * 0.4999 * COVERAGE_BINS).astype(int)
    visited = [len(np.unique(bins[i] * COVERAGE_BINS + bins[j])) for i, j in cross_pairs(sources)]
    return 1 - min(visited, default=COVERAGE_BINS**2) / COVERAGE_BINS**2


def misfit(features: np.ndarray, sigma: Segments, sources: Sources, lag: Lag) -> float:
    """How badly a map separates these rows, for comparing maps: lower is better.

    Dependence alone would favour a map of pure noise, so noisy σ and unexplained features are penalised too.
    """
    functions = [_polynomials(motion, MISFIT_DEGREE) for motion in _ranked_motions(sigma, lag)]
    shared = sum(_squared_correlations(functions[i], functions[j]) for i, j in cross_pairs(sources))
    missed = (residuals(subsampled(features, 1500), subsampled(sigma.values, 1500)) ** 2).sum(axis=1).mean()
    return float(shared + 2 * missed + (1 - persistence(sigma, 1)).sum())


def _ranked_motions(sigma: Segments, lag: Lag) -> np.ndarray:
    return ranks(motion_of(paths_of(sigma, lag)))


def _polynomials(motion: np.ndarray, degree: int = TEST_DEGREE) -> np.ndarray:
    return _white(products(motion, degree)[1:])


def _white(terms: np.ndarray) -> np.ndarray:
    """Orthonormal functions with the span of `terms` less their means."""
    terms -= terms.mean(axis=1, keepdims=True)
    return whitener(terms @ terms.T, ridge=1e-6) @ terms


def _squared_correlations(a: np.ndarray, b: np.ndarray) -> float:
    """The summed squared correlations between two sets of orthonormal functions."""
    return float(((a @ b.T) ** 2).sum())


def _beyond_chance(a: np.ndarray, b: np.ndarray) -> Dependence:
    """Compare with time-shift surrogates, which keep each side's dynamics but break any dependence."""
    count, a, twice = b.shape[1], a.astype(np.float32), np.tile(b.astype(np.float32), 2)
    by_chance = [
        _squared_correlations(a, twice[:, start : start + count]) for start in (SHIFTS * count).astype(int)
    ]
    chance = float(np.mean(by_chance))
    return Dependence(_squared_correlations(a, twice[:, :count]) - chance, chance, float(np.std(by_chance)))
