"""Monotonic warps of single coordinates. They improve a fit's conditioning without mixing the sources."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from streambss.core.numerics.linear import standardised
from streambss.core.numerics.polynomials import squash
from streambss.core.numerics.sampling import subsampled
from streambss.methods.states.features.segments import Segments

MOST_ROWS = 12_000
SPEED_BINS = 40
# Each bin's speed is clipped to these shares of the fastest bin's. A slower bin may be only noise, and a
# faster one needs no correction.
SPEED_RANGE = (0.2, 0.7)


def speed_normalised(points: Segments, lag: int) -> np.ndarray:
    """Warp each coordinate so that it moves about equally fast everywhere, as in eq. 7.

    Slow features flatten at the ends of their range, which would hide the motion there from the fit.
    """
    columns, pairs = [], points.stencils(2, lag, MOST_ROWS)
    for values in points.values.T:
        before, after = values[pairs]
        counts, edges = np.histogram((before + after) / 2, SPEED_BINS, (values.min(), values.max()))
        travelled = np.histogram((before + after) / 2, edges, weights=np.abs(after - before))[0]
        travelled, counts = gaussian_filter1d(np.stack([travelled, counts]), 1.5)
        speeds = travelled / (counts + 1e-9)
        warp_slope = 1 / (speeds / (speeds.max() + 1e-300)).clip(*SPEED_RANGE)
        columns.append(np.interp(values, edges, np.r_[0, warp_slope.cumsum()]))
    return soft_clipped(np.column_stack(columns))


def soft_clipped(points: np.ndarray) -> np.ndarray:
    """Compress each coordinate's tails and standardise it, so that no rare excursion sets its scale."""
    low, high = np.quantile(subsampled(points, 2000), [0.01, 0.99], axis=0)
    scaled = (points - low) / (high - low + 1e-12)
    inside = scaled.clip(0, 1)
    return standardised(inside + squash(5 * (scaled - inside))[0] / 5)
