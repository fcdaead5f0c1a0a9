"""Keep each source's scale continuous from one model to the next."""

import numpy as np

from streambss.core.numerics.linear import nearest_orthonormal, regress, standardised, whitened, whitener
from streambss.core.numerics.polynomials import products, squash
from streambss.methods.states.chart.basis import WARP_KNOTS

SAME_MAP = 0.97  # below this correlation the old map was too poor for its scale to be worth keeping
# The old scale is dropped if 1% of the states exceed this many standard deviations, since they then approach
# the map's clamp.
RESCALE_BEYOND = 6.0
KNOTS = np.linspace(0.005, 0.995, 24)  # quantiles, for the piecewise-linear warp of one coordinate
WARP_DEGREE = 3  # of the polynomial warp of several coordinates


def matched_to_previous(aligned: np.ndarray, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One source's new coordinates, and `SmoothMap.warps` for them, that together match `old`.

    `old` is its previous coordinates at the same rows, and `aligned` is already rotated to their directions.
    A single coordinate is left as it is and given a warp, because the fit is best in its own scale.
    Nothing is matched if the old scale is poor.
    """
    identity = np.tile(WARP_KNOTS, (old.shape[1], 1))
    if old.shape[1] == 1:
        sigma, warps = aligned, quantile_warp(aligned[:, 0], old[:, 0])[None]
        matched = np.interp(aligned, WARP_KNOTS, warps[0])
    else:
        sigma = matched = _polynomial_matched(aligned, old)
        warps = identity
    correlation = (standardised(matched) * standardised(old)).mean(axis=0).min()
    if correlation > SAME_MAP and np.mean(np.abs(old) > RESCALE_BEYOND) < 0.01:
        return sigma, warps
    return aligned, identity


def quantile_warp(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """At the `WARP_KNOTS`, the rising warp that gives `values` the distribution of `target`.

    Regression would shrink their variance.
    """
    rising = np.sort(values)
    quantiles = rising[(KNOTS * len(rising)).astype(int)]
    # Average knots spaced by rank and by value, to resolve both densely visited states and rare ones.
    knots = (quantiles + np.linspace(quantiles[0], quantiles[-1], len(KNOTS))) / 2
    return WARP_KNOTS + np.interp(WARP_KNOTS, knots, np.interp(knots, rising, np.sort(target)) - knots)


def _polynomial_matched(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A polynomial regression of `target` on `points`, rescaled to restore the target's covariance."""
    design = products(2 * squash(points.T / 3)[0], WARP_DEGREE).T
    white = whitener(np.cov(target.T, bias=True))
    white_target = (target - target.mean(axis=0)) @ white.T
    fitted = whitened(design @ regress(design, white_target, 1e-6))
    fitted @= nearest_orthonormal(fitted.T @ white_target)
    return fitted @ np.linalg.pinv(white).T + target.mean(axis=0)
