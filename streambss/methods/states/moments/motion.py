"""State, velocity and acceleration from stored rows, and how far they stand out from noise."""

import numpy as np

from streambss.core.kernels import kernel
from streambss.core.numerics.linear import standardised
from streambss.methods.states.features.segments import Segments

Lag = int | np.ndarray  # one for all coordinates, or one for each

MOST_STENCILS = 4000
RESOLVED = 0.6  # a coordinate whose `persistence` is below this is treated as noise


def paths_of(sigma: Segments, lag: Lag) -> np.ndarray:
    """Each coordinate at three instants `lag` apart: (N, 3, stencils)."""
    stencils = sigma.stencils(3, int(np.max(lag)), MOST_STENCILS)
    if not np.ndim(lag):
        return sigma.values.T.take(stencils, axis=1)
    offsets = np.multiply.outer(lag, [[-1], [0], [1]])
    return np.array(
        [own[stencils[1] + around] for own, around in zip(sigma.values.T.copy(), offsets, strict=True)]
    )


def motion_of(paths: np.ndarray) -> np.ndarray:
    """State, velocity and acceleration (N, 3, stencils), by central differences of `paths_of`."""
    return np.array([[0, 1, 0], [-1, 0, 1], [1, -2, 1.0]]) @ paths


@kernel()
def combine_rows(
    values: np.ndarray, stencils: np.ndarray, weights: tuple[float, float, float], out: np.ndarray
) -> np.ndarray:
    """Fill `out` with the weighted sum of each stencil's three rows of `values`, and return it."""
    for t in range(stencils.shape[1]):
        a, b, c, row = values[stencils[0, t]], values[stencils[1, t]], values[stencils[2, t]], out[t]
        for k in range(len(row)):
            row[k] = weights[0] * a[k] + weights[2] * c[k] + weights[1] * b[k]
    return out


def persistence(sigma: Segments, rows: int) -> np.ndarray:
    """Each coordinate's lowest autocorrelation over lags 1 to `rows`: near 0 if it is only noise."""
    pairs = (sigma.values[sigma.stencils(2, lag, MOST_STENCILS)] for lag in range(1, rows + 1))
    return np.min([(standardised(a) * standardised(b)).mean(axis=0) for a, b in pairs], axis=0)


def smoothness(sigma: Segments, lag: int) -> np.ndarray:
    """Each coordinate's correlation between successive steps: −0.5 for noise, 0 for a random walk."""
    earlier, later = np.diff(paths_of(sigma, lag), axis=1).transpose(1, 2, 0)
    return (standardised(earlier) * standardised(later)).mean(axis=0)
