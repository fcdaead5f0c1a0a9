"""Keep each source's name, direction and scale from one model to the next."""

import numpy as np

from streambss.core.numerics.linear import nearest_turn, regress, standardised, whitened, whitener
from streambss.core.numerics.polynomials import products, squash

SAME_MAP = 0.97  # below this correlation the old map was too poor for its scale to be worth keeping
OUTGROWN = 6.0  # standard deviations: a state that goes this far is near the map's limit
CLOSE_MAP = 0.99  # above this the two maps differ mostly by chance, so a blend beats either
OLD_SHARE = 0.35  # in that blend; it also carries what was learnt from rows no longer stored
KNOTS = np.linspace(0.005, 0.995, 24)
WARP_DEGREE = 3


def continued(turned: np.ndarray, old: np.ndarray) -> np.ndarray:
    """One source's new coordinates, smoothly warped to follow on from `old` at the same rows."""
    matched = quantile_matched(turned, old) if old.shape[1] == 1 else _polynomial_matched(turned, old)
    likeness = (standardised(matched) * standardised(old)).mean(axis=0).min()
    if likeness > SAME_MAP and np.mean(np.abs(old) > OUTGROWN) < 0.01:
        return matched + OLD_SHARE * (likeness > CLOSE_MAP) * (old - matched)
    return turned


def quantile_matched(columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A rising warp of each column with the distribution of its target. Regression would shrink it."""
    result = columns.copy()
    for values, target in zip(result.T, targets.T, strict=True):
        rising = np.sort(values)
        quantiles = rising[(KNOTS * len(rising)).astype(int)]
        # Half by rank and half by value, for crowded states and for rare ones.
        knots = (quantiles + np.linspace(quantiles[0], quantiles[-1], len(KNOTS))) / 2
        values += np.interp(values, knots, np.interp(knots, rising, np.sort(target)) - knots)
    return result


def _polynomial_matched(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A regression on `points`, with the target's covariance restored."""
    design = products(2 * squash(points.T / 3)[0], WARP_DEGREE).T
    white = whitener(np.cov(target.T, bias=True))
    white_target = (target - target.mean(axis=0)) @ white.T
    fitted = whitened(design @ regress(design, white_target, 1e-6))
    fitted @= nearest_turn(fitted.T @ white_target)
    return fitted @ np.linalg.pinv(white).T + target.mean(axis=0)
