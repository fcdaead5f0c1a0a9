"""Monotonic warps of single coordinates, which condition a fit without changing the sources."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from streambss.core.numerics.linear import standardised
from streambss.core.numerics.polynomials import squash
from streambss.core.numerics.sampling import subsampled
from streambss.methods.states.features.segments import Segments

MOST_ROWS = 12_000
SPEED_BINS = 40
SPEED_RANGE = (0.1, 0.7)  # of the fastest: a slower bin may be noise, and a quicker one is even enough


def speed_normalised(points: Segments, lag: int) -> np.ndarray:
    """Each coordinate warped so that it moves about equally fast everywhere, as eq. 7 has it.

    Slow functions go flat at the ends of their range, which hides from the fit what happens there.
    """
    columns, pairs = [], points.stencils(2, lag, MOST_ROWS)
    for values in points.values.T:
        before, after = values[pairs]
        counts, edges = np.histogram((before + after) / 2, SPEED_BINS, (values.min(), values.max()))
        travelled = np.histogram((before + after) / 2, edges, weights=np.abs(after - before))[0]
        travelled, counts = gaussian_filter1d(np.stack([travelled, counts]), 1.5)
        speeds = travelled / (counts + 1e-9)
        stretch = 1 / (speeds / (speeds.max() + 1e-300)).clip(*SPEED_RANGE)
        columns.append(np.interp(values, edges, np.r_[0, stretch.cumsum()]))
    return soft_clipped(np.column_stack(columns))


def soft_clipped(points: np.ndarray) -> np.ndarray:
    """Each coordinate standardised with its tails drawn in, so that no rare excursion sets its scale."""
    low, high = np.quantile(subsampled(points, 2000), [0.01, 0.99], axis=0)
    scaled = (points - low) / (high - low + 1e-12)
    inside = scaled.clip(0, 1)
    return standardised(inside + squash(5 * (scaled - inside))[0] / 5)
