"""Keep each source's name, direction and scale from one model to the next."""

import numpy as np

from streambss.separation.frames import closest_relabelling
from streambss.separation.linear import standardised

SAME_MAP = 0.97  # below this correlation the old map was too poor for its scale to be worth keeping
OUTGROWN = 6.0  # standard deviations: a state that goes this far is near the map's limit
CLOSE_MAP = 0.99  # above this the two maps differ mostly by chance, so a blend beats either
OLD_SHARE = 0.35  # in that blend; it also carries what was learnt from rows no longer stored
KNOTS = np.linspace(0.005, 0.995, 24)


def relabelling(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """P such that `new @ P.T` has the order and directions of `old`; both are (rows, N)."""
    return closest_relabelling(standardised(new).T @ standardised(old))


def continued(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """`new`, reordered, reflected and smoothly warped to follow on from `old` at the same rows."""
    result = standardised(new) @ relabelling(new, old).T
    for column, before in zip(result.T, old.T, strict=True):
        matched = _quantile_matched(column, before)
        likeness = np.mean(standardised(matched) * standardised(before))
        if likeness > SAME_MAP and np.mean(np.abs(before) > OUTGROWN) < 0.01:
            column[:] = matched + OLD_SHARE * (likeness > CLOSE_MAP) * (before - matched)
    return result


def _quantile_matched(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A rising warp of `values` with the distribution of `target`. Regression would shrink it."""
    rising = np.sort(values)
    quantiles = rising[(KNOTS * len(rising)).astype(int)]
    # Half by rank and half by value, for crowded states and for rare ones.
    knots = (quantiles + np.linspace(quantiles[0], quantiles[-1], len(KNOTS))) / 2
    offsets = np.interp(knots, rising, np.sort(target)) - knots
    return values + np.interp(values, knots, offsets)
