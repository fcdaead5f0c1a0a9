"""Keep each source's name, direction and scale from one model to the next."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.separation.linear import nearest_turn, regress, standardised, whitened, whitener
from streambss.separation.polynomials import products, squash
from streambss.separation.sources import Sources, axes_of

SHARES = (0.7, 0.3)  # of the loadings and of the trajectory, in the likeness of two sources
SAME_SOURCE = 0.6  # the least likeness by which a source is known again when the others change
SAME_MAP = 0.97  # below this correlation the old map was too poor for its scale to be worth keeping
OUTGROWN = 6.0  # standard deviations: a state that goes this far is near the map's limit
CLOSE_MAP = 0.99  # above this the two maps differ mostly by chance, so a blend beats either
OLD_SHARE = 0.35  # in that blend; it also carries what was learnt from rows no longer stored
KNOTS = np.linspace(0.005, 0.995, 24)
WARP_DEGREE = 3


class Portrait(NamedTuple):
    """What sources are known again by."""

    sigma: np.ndarray  # (rows, N), at the same rows for all that are compared
    sources: Sources
    loadings: np.ndarray  # (N, width): how the features varied with σ, when it was fitted


class Counterpart(NamedTuple):
    source: int
    turn: np.ndarray  # (d, d): brings its coordinates to the old directions


def loadings_of(sigma: np.ndarray, features: np.ndarray) -> np.ndarray:
    return standardised(sigma).T @ (features - features.mean(axis=0)) / len(sigma)


def counterparts(new: Portrait, old: Portrait, units: np.ndarray) -> dict[int, Counterpart]:
    """For each old source that survives, in order, the new one that it is.

    Loadings count most. Once a source has joined or left, the old map is off its surface, and may
    follow the newcomer better than the source that it was made for.
    """

    def signatures(portrait: Portrait) -> list[np.ndarray]:
        parts = (portrait.loadings / units, standardised(portrait.sigma).T)
        return [
            np.hstack(
                [
                    share**0.5 * part[own] / np.linalg.norm(part[own])
                    for part, share in zip(parts, SHARES, strict=True)
                ]
            )
            for own in axes_of(portrait.sources)
        ]

    before, after = signatures(old), signatures(new)
    likeness = np.array(
        [[np.linalg.norm(b @ a.T, "nuc") if len(a) == len(b) else -9 for b in after] for a in before]
    )
    least = 0 if sorted(new.sources) == sorted(old.sources) else SAME_SOURCE
    return {
        int(was): Counterpart(int(now), nearest_turn(after[now] @ before[was].T))
        for was, now in zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        if likeness[was, now] >= least
    }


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
