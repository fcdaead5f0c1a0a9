"""The time scales of the motion, measured in rows so that no setting depends on the sample rate.

Both come from the correlation between successive steps, as a function of the steps' length in rows. Noise
makes it negative for short steps, smooth motion brings it near 1, and it falls again once the velocity
changes within a step.
"""

from typing import NamedTuple

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.methods.states.features.segments import Segments

LAGS = np.unique(np.geomspace(1, 128, 20).round().astype(int))
SMOOTH = 0.6  # above this correlation a step is mostly motion, not noise
ROUGH = 0.2  # if the correlation peaks below this, there is no smooth motion at all
MOVED = 0.35  # `column_lags` seeks a mean change of this share of a column's mean deviation
PEAK_SHARE = 0.85  # once the correlation falls to this share of its peak, the velocity has begun to change


class TimeScales(NamedTuple):
    velocity_lag: int  # the shortest step that is mostly motion rather than noise
    turning_lag: int  # the step over which the velocity has begun to change


def measure_time_scales(trajectory: Segments) -> TimeScales:
    """The time scales of the fastest, or noisiest, coordinate."""
    correlations: list[float] = []
    for lag in LAGS:
        stencils = trajectory.stencils(3, lag, 2000)
        if stencils.shape[1] < 300:
            break
        first, middle, last = trajectory.values.T.take(stencils, axis=1).transpose(1, 0, 2)
        # A double step is √(2 + 2ρ) times as long as a single one, which gives the correlation ρ. Mean
        # absolute lengths are robust to a few jumps.
        growth = np.abs(last - first).mean(axis=1) / (np.abs(middle - first).mean(axis=1) + 1e-300)
        correlations.append(float(growth.min() ** 2 / 2 - 1))
        if correlations[-1] < PEAK_SHARE * max(correlations) and max(correlations) > ROUGH:
            break
    if not correlations or max(correlations) <= ROUGH:
        return TimeScales(1, 2)  # a random walk, or noise
    is_smooth = np.array(correlations) >= min(SMOOTH, PEAK_SHARE * max(correlations))
    return TimeScales(int(LAGS[is_smooth.argmax()]), max(2, int(LAGS[len(correlations) - 1])))


def column_lags(points: Segments, longest: int, across_gaps: bool = False) -> np.ndarray:
    """For each column, the least power of two steps in which it moves by about a third of its spread."""
    steps = Segments(points.values, np.zeros(len(points), int)) if across_gaps else points
    some = subsampled(points.values, 1000)
    enough = MOVED * np.abs(some - some.mean(axis=0)).mean(axis=0)
    lags, lag = np.ones(len(enough), int), 1
    while (
        2 * lag <= longest and (is_slow := lags == lag).any() and (pairs := steps.stencils(2, lag, 1000)).size
    ):
        lags[is_slow & (np.abs(np.subtract(*points.values[pairs])).mean(axis=0) < enough)] = lag = 2 * lag
    return lags
