"""What a chart is made of: bumps laid over the features' surface, and warps of its coordinates."""

import numpy as np
import scipy.linalg
from scipy.ndimage import gaussian_filter1d

from streambss.moments.sampling import thinned
from streambss.moments.store import Stretches
from streambss.separation.basis import Basis
from streambss.separation.linear import DegenerateError, standardised
from streambss.separation.polynomials import squash

COMPONENTS = 16
BUMPS_PER_DIMENSION, ROWS_PER_BUMP = 80, 40
MORE_BUMPS_PER_DIMENSION, ROWS_PER_MORE_BUMP = 120, 60  # beyond two dimensions, once there are the rows
MOST_BUMPS = 600
BUMP_WIDTH = 2.2  # in spacings between neighbouring centres
SPARSE_BUMP_WIDTH = 1.7  # from three dimensions up, where the centres are far apart
MOST_ROWS = 12_000
SPEED_BINS = 40
EVENED_SPEEDS = (0.1, 0.7)  # of the fastest: a slower bin may be noise, and a quicker one is even enough
LEAST_SPREAD = 0.4  # of the first component's, for each of the first N
WHITENING = 0.15  # the power of a component's variance that it is divided by; 0.5 would whiten


def without_outliers(features: Stretches, units: np.ndarray) -> Stretches:
    """Leave out bangs and spikes, which would otherwise claim the principal components."""
    offsets = (features.values - np.median(thinned(features.values, 2000), axis=0)) / units
    squared = np.einsum("ij,ij->i", offsets, offsets)
    return features.where(squared <= 4**2 * np.quantile(thinned(squared, 2000), 0.95))


def robust_units(features: np.ndarray) -> np.ndarray:
    """Each measurement's spread; infinite if it is constant, which leaves it out."""
    low, high = np.quantile(thinned(features, 2000), [0.02, 0.98], axis=0)
    return np.where(high > low, high - low, np.inf)


def lay_basis(features: Stretches, units: np.ndarray, dimensions: int) -> Basis:
    """Bumps spread over the visited part of the surface."""
    rows = thinned(features.values, 3500)
    origin = rows.mean(axis=0)
    projection = _principal_axes(features, rows, units, dimensions)
    bumps = min(BUMPS_PER_DIMENSION * dimensions, len(features) // ROWS_PER_BUMP)
    if dimensions > 2:
        bumps = max(
            bumps, min(MORE_BUMPS_PER_DIMENSION * dimensions, len(features) // ROWS_PER_MORE_BUMP, MOST_BUMPS)
        )
    centres = _spread_centres((rows - origin) @ projection, bumps)
    spacing = np.median(np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1])
    if not spacing > 0:
        raise DegenerateError("the measurements take only a few distinct values")
    width = (BUMP_WIDTH if dimensions < 3 else SPARSE_BUMP_WIDTH) * spacing
    return Basis(origin, np.ascontiguousarray(projection / width), (centres / width).T.copy())


def _principal_axes(features: Stretches, rows: np.ndarray, units: np.ndarray, dimensions: int) -> np.ndarray:
    """(width, components). Distance is measured against the noise, so clean directions count most."""
    first, middle, last = features.values[features.stencils(3, 1, 4000)]
    jitter = (first + last - 2 * middle) / units
    noise = jitter.T @ jitter
    noise += (0.1 * np.trace(noise) / len(noise) + 1e-12) * np.eye(len(noise))
    variances, axes = scipy.linalg.eigh(np.atleast_2d(np.cov((rows / units).T)), noise)
    kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:COMPONENTS]
    # Partly whitened: a weak source gets its share of the bumps.
    spreads = (variances[kept] / variances[-1]) ** (0.5 - WHITENING)
    spreads[:dimensions] = np.maximum(
        spreads[:dimensions], np.minimum(10 * spreads[:dimensions], LEAST_SPREAD)
    )
    return axes[:, kept] * spreads / np.sqrt(variances[kept]) / units[:, None]


def _spread_centres(points: np.ndarray, count: int, passes: int = 3) -> np.ndarray:
    """Farthest-point picks, so that rare states are covered, then a few k-means passes."""
    lengths = (points**2).sum(axis=1)
    picks, nearest = [0], np.full(len(points), np.inf)
    for _ in range(count - 1):
        nearest = np.minimum(nearest, lengths - points @ (2 * points[picks[-1]]) + lengths[picks[-1]])
        picks.append(int(nearest.argmax()))
    centres = points[picks]
    for _ in range(passes):
        owner = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        members = np.bincount(owner, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(owner, column, count) for column in points.T])
        centres = np.where(members > 0, sums / np.maximum(members, 1), centres)
    return centres


def evened(points: Stretches, lag: int) -> np.ndarray:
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
        stretch = 1 / (speeds / (speeds.max() + 1e-300)).clip(*EVENED_SPEEDS)
        columns.append(np.interp(values, edges, np.r_[0, stretch.cumsum()]))
    return tamed(np.column_stack(columns))


def tamed(points: np.ndarray) -> np.ndarray:
    """Each coordinate standardised with its tails drawn in, so that no rare excursion sets its scale."""
    low, high = np.quantile(thinned(points, 2000), [0.01, 0.99], axis=0)
    scaled = (points - low) / (high - low + 1e-12)
    inside = scaled.clip(0, 1)
    return standardised(inside + squash(5 * (scaled - inside))[0] / 5)
