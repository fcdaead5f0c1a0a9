"""Keep each source's scale continuous from one model to the next."""

import numpy as np

from streambss.core.numerics.linear import nearest_orthonormal, regress, standardised, whitened, whitener
from streambss.core.numerics.polynomials import products, squash

SAME_MAP = 0.97  # below this correlation the old map was too poor for its scale to be worth keeping
OUTGROWN = 6.0  # standard deviations; if 1% of the states pass this they near the map's clamp, so rescale
CLOSE_MAP = 0.99  # above this correlation the maps differ mostly by chance, so their average beats either
OLD_SHARE = 0.35  # the old map's weight in that average, which also retains what older rows taught it
KNOTS = np.linspace(0.005, 0.995, 24)  # quantiles, for the piecewise-linear warp of one coordinate
WARP_DEGREE = 3  # of the polynomial warp of several coordinates


def matched_to_previous(aligned: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Warp one source's new coordinates to match `old`, its previous ones at the same rows.

    `aligned` is already rotated to the old directions, and is returned as it is if the old scale is poor.
    """
    matched = quantile_matched(aligned, old) if old.shape[1] == 1 else _polynomial_matched(aligned, old)
    correlation = (standardised(matched) * standardised(old)).mean(axis=0).min()
    if correlation > SAME_MAP and np.mean(np.abs(old) > OUTGROWN) < 0.01:
        return matched + OLD_SHARE * (correlation > CLOSE_MAP) * (old - matched)
    return aligned


def quantile_matched(columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Warp each column monotonically to its target's distribution. Regression would shrink its variance."""
    result = columns.copy()
    for values, target in zip(result.T, targets.T, strict=True):
        rising = np.sort(values)
        quantiles = rising[(KNOTS * len(rising)).astype(int)]
        # Average knots spaced by rank and by value, to resolve both densely visited states and rare ones.
        knots = (quantiles + np.linspace(quantiles[0], quantiles[-1], len(KNOTS))) / 2
        values += np.interp(values, knots, np.interp(knots, rising, np.sort(target)) - knots)
    return result


def _polynomial_matched(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A polynomial regression of `target` on `points`, rescaled to restore the target's covariance."""
    design = products(2 * squash(points.T / 3)[0], WARP_DEGREE).T
    white = whitener(np.cov(target.T, bias=True))
    white_target = (target - target.mean(axis=0)) @ white.T
    fitted = whitened(design @ regress(design, white_target, 1e-6))
    fitted @= nearest_orthonormal(fitted.T @ white_target)
    return fitted @ np.linalg.pinv(white).T + target.mean(axis=0)
