"""Keep each source's name, direction and scale from one model to the next."""

import numpy as np

from streambss.separation.frames import closest_relabelling
from streambss.separation.linear import standardised

INERTIA = 0.8  # the old scale's share; the rest draws σ back to zero mean and unit variance
SAME_SOURCE = 0.9  # below this correlation the old scale says little about the new coordinate
KNOTS = 7


def relabelling(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """P such that `new @ P.T` has the order and directions of `old`; both are (rows, N)."""
    return closest_relabelling(standardised(new).T @ standardised(old))


def continued(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """`new`, reordered, reflected and smoothly warped to follow on from `old` at the same rows."""
    result = standardised(new) @ relabelling(new, old).T
    for column, before in zip(result.T, old.T, strict=True):
        if np.mean(column * standardised(before)) > SAME_SOURCE:
            column += INERTIA * (_quantile_matched(column, before) - column)
    return result


def _quantile_matched(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A rising warp of `values` with the distribution of `target`. Regression would shrink it."""
    rising = np.sort(values)
    knots = np.linspace(rising[len(rising) // 200], rising[-1 - len(rising) // 200], KNOTS)
    offsets = np.interp(knots, rising, np.sort(target)) - knots
    return values + np.interp(values, knots, offsets)
