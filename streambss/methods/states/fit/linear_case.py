"""The linear case (eqs. 15-18 and 23-28): is there a constant matrix that separates the sources?

The paper asks whether each source's gradients stay in one subspace U. That holds exactly when U x is
a function of the source's σ alone, which can be tested without differentiating noisy data.
"""

import numpy as np

from streambss.core.numerics.linear import nearest_orthonormal, regress, whitener
from streambss.core.numerics.polynomials import smooth_functions
from streambss.core.numerics.sampling import subsampled
from streambss.core.results import LinearSources
from streambss.core.sources import Sources, axes_of
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.verdict.factorisation import dependence

MOST_ROWS = 12_000
PASSES = 20  # of subspace iteration
MOST_LEAK = 0.05  # linear sources exist if `LinearSources.leak` is below this
MOST_DEPENDENCE = 0.04  # linear sources must also have a dependence below this


def linear_sources(features: Segments, sigma: np.ndarray, sources: Sources, lag: int) -> LinearSources:
    unmixing, offset = best_unmixing(features.values, sigma, sources)
    separated = (features.values - offset) @ unmixing.T
    linear, states = subsampled(separated, MOST_ROWS), subsampled(sigma, MOST_ROWS)
    everything = smooth_functions(linear)
    leak = max(
        _unexplained_share(states[:, own], smooth_functions(linear[:, own]))
        - _unexplained_share(states[:, own], everything)
        for own in axes_of(sources)
    )
    found = dependence(features.with_values(separated), sources, lag)
    if leak < MOST_LEAK and found.excess < MOST_DEPENDENCE:
        return LinearSources(True, unmixing, offset, leak, found.excess)
    return LinearSources(False, None, None, leak, found.excess)


def best_unmixing(features: np.ndarray, sigma: np.ndarray, sources: Sources) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and offset whose ŝ comes closest to being a function of each source's σ alone."""
    rows, states = subsampled(features, MOST_ROWS), subsampled(sigma, MOST_ROWS)
    offset, spread = rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), np.inf)
    to_white = whitener(np.cov(((rows - offset) / spread).T)) / spread
    white = (rows - offset) @ to_white.T
    return np.vstack([_subspace(white, states[:, own]) for own in axes_of(sources)]) @ to_white, offset


def _subspace(white: np.ndarray, own: np.ndarray) -> np.ndarray:
    """U (d, measurements): the orthonormal directions that functions of `own` explain best.

    Subspace iteration starts from the linear regression on `own`. That favours directions which are
    one-to-one with σ, and gives them σ's signs.
    """
    functions = smooth_functions(own)
    explained = white.T @ functions @ regress(functions, white)
    directions = white.T @ (own - own.mean(axis=0))
    for _ in range(PASSES):
        directions = nearest_orthonormal(explained @ directions)
    return directions.T


def _unexplained_share(values: np.ndarray, design: np.ndarray) -> float:
    return float((values - design @ regress(design, values)).var(axis=0).sum() / values.var(axis=0).sum())
