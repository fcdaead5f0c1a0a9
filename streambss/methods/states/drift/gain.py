"""Tell a turn of the gain knob from another mixture: one factor brings the features back to their surface."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from streambss.core.numerics.sampling import spread_indices, subsampled
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.drift.change import SPAN_ROWS, distances

SEARCHED = np.linspace(-0.7, 0.7, 29)  # around the first guess, in the logarithm of the gain
MOST_OUTLIERS = 0.1


class GainChange(NamedTuple):
    rows: int  # the newest
    log_gain: float  # that undoes it


def amplified(features: np.ndarray, log_gain: float, is_spectrum: bool) -> np.ndarray:
    return features + 2 * log_gain if is_spectrum else features * np.exp(log_gain)


def gain_change(
    features: np.ndarray, outliers: int, units: np.ndarray, sigma: SmoothMap, is_spectrum: bool
) -> GainChange | None:
    """For `features` of which about the newest `outliers` are off the surface of the rest."""
    if (known := len(features) - outliers - SPAN_ROWS) < 2 * SPAN_ROWS:
        return None
    older, newer = (
        features[spread_indices(known, 1000)],
        subsampled(features[-max(outliers - SPAN_ROWS, 100) :], 200),
    )

    def away(rows: np.ndarray, log_gain: float) -> np.ndarray:
        return distances(older, amplified(rows, log_gain, is_spectrum), units, sigma)

    def distance(log_gain: float) -> float:
        return float(np.mean(np.log(away(newer, log_gain) + 1e-9)))

    if np.median(away(newer, 0)) <= 1:
        return None
    sizes = [
        rows.mean() / 2 if is_spectrum else np.log(np.abs(rows / units).mean() + 1e-300)
        for rows in (older, newer)
    ]
    near, step = min(sizes[0] - sizes[1] + SEARCHED, key=distance), SEARCHED[1] - SEARCHED[0]
    log_gain = float(minimize_scalar(distance, bounds=(near - step, near + step), options={"xatol": 1e-5}).x)
    if np.mean(away(newer, log_gain) > 1) > MOST_OUTLIERS:
        return None
    is_better = away(features[known:], log_gain) < away(features[known:], 0)
    return GainChange(1 + int(np.cumsum(is_better[::-1] - 0.5).argmax()), log_gain)
