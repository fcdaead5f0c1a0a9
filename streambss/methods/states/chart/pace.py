"""The time scales of the motion, in rows, so that nothing depends on the sample rate.

Both are read from the correlation between successive steps of a given length. Noise makes it
negative for short steps, smooth motion brings it near 1, and it falls again as the motion turns.
"""

from typing import NamedTuple

import numpy as np

from streambss.methods.states.features.segments import Segments

LAGS = np.unique(np.geomspace(1, 128, 20).round().astype(int))
SMOOTH = 0.6  # a correlation above which a step is mostly motion
ROUGH = 0.2  # and a peak below which there is no smooth motion at all
CLEAR = 0.85  # of the peak: where the motion has begun to turn


class Pace(NamedTuple):
    velocity_lag: int  # the shortest step that is mostly motion rather than noise
    turning_lag: int  # the step over which the velocity has begun to change


def measure_pace(trajectory: Segments) -> Pace:
    """The pace of the quickest, or noisiest, coordinate."""
    heights: list[float] = []
    for lag in LAGS:
        stencils = trajectory.stencils(3, lag, 2000)
        if stencils.shape[1] < 300:
            break
        first, middle, last = trajectory.values.T.take(stencils, axis=1).transpose(1, 0, 2)
        # From mean absolute steps, which a few jumps do not sway.
        growth = np.abs(last - first).mean(axis=1) / (np.abs(middle - first).mean(axis=1) + 1e-300)
        heights.append(float(growth.min() ** 2 / 2 - 1))
        if heights[-1] < CLEAR * max(heights) and max(heights) > ROUGH:
            break
    if not heights or max(heights) <= ROUGH:
        return Pace(1, 2)  # a random walk, or noise
    clear = np.array(heights) >= min(SMOOTH, CLEAR * max(heights))
    return Pace(int(LAGS[clear.argmax()]), max(2, int(LAGS[len(heights) - 1])))
