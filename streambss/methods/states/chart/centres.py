"""What a chart is made of: bumps laid over the features' surface, and warps of its coordinates."""

import numpy as np
import scipy.linalg

from streambss.core.numerics.farthest_points import farthest_points
from streambss.core.numerics.sampling import subsampled
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.chart.basis import RadialBasis
from streambss.methods.states.features.segments import Segments

COMPONENTS = 16
BUMPS_PER_DIMENSION, ROWS_PER_BUMP = 80, 40
MORE_BUMPS_PER_DIMENSION, ROWS_PER_MORE_BUMP = 120, 60  # beyond two dimensions, once there are the rows
MOST_BUMPS = 600
BUMP_WIDTH = 2.2  # in spacings between neighbouring centres
SPARSE_BUMP_WIDTH = 1.7  # from three dimensions up, where the centres are far apart
LEAST_SPREAD = 0.4  # of the first component's, for each of the first N
WHITENING = 0.15  # the power of a component's variance that it is divided by; 0.5 would whiten


def fit_radial_basis(features: Segments, units: np.ndarray, dimensions: int) -> RadialBasis:
    """Bumps spread over the visited part of the surface."""
    rows = subsampled(features.values, 3500)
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
        raise DegenerateError(ReasonCode.FEW_VALUES)
    width = (BUMP_WIDTH if dimensions < 3 else SPARSE_BUMP_WIDTH) * spacing
    return RadialBasis(origin, np.ascontiguousarray(projection / width), (centres / width).T.copy())


def _principal_axes(features: Segments, rows: np.ndarray, units: np.ndarray, dimensions: int) -> np.ndarray:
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
    picks = farthest_points(points, np.ones(len(points)), count)
    centres = points[
        np.pad(picks, (0, count - len(picks)))
    ]  # too few distinct points leave centres coincident
    for _ in range(passes):
        owner = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        members = np.bincount(owner, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(owner, column, count) for column in points.T])
        centres = np.where(members > 0, sums / np.maximum(members, 1), centres)
    return centres
