"""Estimate how many steps ago the mixture changed."""

import numpy as np

from streambss.core.numerics.sampling import spread_indices
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.chart.surface import MOST_PAIRS, residuals
from streambss.methods.states.moments.motion_scales import RESTING_SPEED

CHECK_STEPS = 250  # a change is located to the nearest span of this many rows
LONGEST_REST_STEPS = 6000  # a source that stands still for this long is taken to have left


def distances(known: np.ndarray, others: np.ndarray, units: np.ndarray, sigma: SmoothMap) -> np.ndarray:
    """Squared distances of `others` from the surface fitted to the `known` rows.

    They are relative to the known rows' own scatter about it, so a value above 1 is an outlier.
    """
    rows = np.vstack([known, others])
    squared = (residuals(rows / units, sigma(rows), slice(len(known))) ** 2).sum(axis=1)
    return squared[len(known) :] / (0.02 + 3 * np.quantile(squared[: len(known)], 0.75))


def steps_off_surface(features: np.ndarray, units: np.ndarray, sigma: SmoothMap, known: int) -> int:
    """For how many of the newest rows the features have lain off the surface of the first `known`."""
    older, newer = spread_indices(known, MOST_PAIRS), _spans(len(features) - known, 50)
    if not len(newer) or known < 4 * CHECK_STEPS:
        return 0
    outliers = distances(features[older], features[newer.ravel()], units, sigma) > 1
    return _newest_run(outliers.reshape(newer.shape).mean(axis=1) > 0.5)


def steps_at_rest(features: np.ndarray, sigma: SmoothMap, lag: int) -> int:
    """For how many of the newest rows some coordinate has stood still; 0 if under `LONGEST_REST_STEPS`."""
    if len(features) < LONGEST_REST_STEPS:
        return 0
    rows = _spans(len(features) - lag, 10)
    steps = sigma(features[rows.ravel()]) - sigma(features[rows.ravel() - lag])
    speeds = np.abs(steps).reshape(*rows.shape, -1).mean(axis=1)
    longest = max(map(_newest_run, (speeds < RESTING_SPEED * np.quantile(speeds, 0.9, axis=0)).T))
    return longest if longest >= LONGEST_REST_STEPS else 0


def _spans(rows: int, picks: int) -> np.ndarray:
    """Negative indices (spans, picks) of a few rows from each whole span of the newest `rows`."""
    return -1 - spread_indices(CHECK_STEPS, picks) - CHECK_STEPS * np.arange(rows // CHECK_STEPS)[:, None]


def _newest_run(flagged: np.ndarray) -> int:
    """The length in rows of the latest run of mostly flagged spans, by a CUSUM change-point estimate.

    Spans come newest first. The result is 0 unless one of the newest two is flagged.
    """
    return CHECK_STEPS * int(np.argmax(np.r_[0, np.cumsum(flagged - 0.6)])) if flagged[:2].any() else 0
