"""Tell a change of input gain from a new mixture: one factor brings the features back to their surface."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from streambss.core.numerics.sampling import spread_indices, subsampled
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.drift.change import CHECK_STEPS, distances

SEARCH_GRID = np.linspace(-0.7, 0.7, 29)  # offsets from the first guess of the log gain
MOST_OUTLIERS = 0.1  # the share of rows that may still be off the surface once the gain is corrected


class GainChange(NamedTuple):
    rows: int  # how many of the newest rows came after the change
    log_gain: float  # the correction that undoes it


def amplified(features: np.ndarray, log_gain: float, is_spectrum: bool) -> np.ndarray:
    return features + 2 * log_gain if is_spectrum else features * np.exp(log_gain)


def gain_change(
    features: np.ndarray, outliers: int, units: np.ndarray, sigma: SmoothMap, is_spectrum: bool
) -> GainChange | None:
    """The change of gain, if any, that explains why about the newest `outliers` rows are off the surface."""
    if (known := len(features) - outliers - CHECK_STEPS) < 2 * CHECK_STEPS:
        return None
    older, newer = (
        features[spread_indices(known, 1000)],
        subsampled(features[-max(outliers - CHECK_STEPS, 100) :], 200),
    )

    def distances_at(rows: np.ndarray, log_gain: float) -> np.ndarray:
        return distances(older, amplified(rows, log_gain, is_spectrum), units, sigma)

    def cost(log_gain: float) -> float:
        return float(np.mean(np.log(distances_at(newer, log_gain) + 1e-9)))

    if np.median(distances_at(newer, 0)) <= 1:
        return None
    log_levels = [
        rows.mean() / 2 if is_spectrum else np.log(np.abs(rows / units).mean() + 1e-300)
        for rows in (older, newer)
    ]
    near, step = min(log_levels[0] - log_levels[1] + SEARCH_GRID, key=cost), SEARCH_GRID[1] - SEARCH_GRID[0]
    log_gain = float(minimize_scalar(cost, bounds=(near - step, near + step), options={"xatol": 1e-5}).x)
    if np.mean(distances_at(newer, log_gain) > 1) > MOST_OUTLIERS:
        return None
    is_better = distances_at(features[known:], log_gain) < distances_at(features[known:], 0)
    return GainChange(1 + int(np.cumsum(is_better[::-1] - 0.5).argmax()), log_gain)
