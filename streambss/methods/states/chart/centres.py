"""Choose the projection, centres and width of a chart's radial basis functions (RBFs)."""

import numpy as np
import scipy.linalg

from streambss.core.numerics.farthest_points import farthest_points
from streambss.core.numerics.sampling import subsampled
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.common.likelihood.centres import quadratic_forms
from streambss.methods.states.chart.basis import RadialBasis
from streambss.methods.states.features.segments import Segments

COMPONENTS = 16  # the most principal components kept
# The number of RBFs is the smallest that these three limits allow. Few steps for each RBF suffice, because
# the running moments soon hold more steps than the chart was fitted to.
RBFS_PER_DIMENSION, STEPS_PER_RBF, MOST_RBFS = 100, 32, 400
RBF_WIDTH = 2.7  # times the median distance between neighbouring centres
# Each of the first N components is scaled up, tenfold at most, to this share of the first one's spread.
LEAST_SPREAD = 0.4
WHITENING = 0.25  # each component is divided by its variance to this power; 0.5 would whiten fully


def fit_radial_basis(features: Segments, units: np.ndarray, dimensions: int) -> RadialBasis:
    """RBFs spread over the visited part of the surface."""
    rows = subsampled(features.values, 3500)
    origin = rows.mean(axis=0)
    projection = _principal_axes(features, rows, units, dimensions)
    rbfs = min(RBFS_PER_DIMENSION * dimensions, len(features) // STEPS_PER_RBF, MOST_RBFS)
    centres = spread_centres((rows - origin) @ projection, rbfs)
    spacing = np.median(_spacings(centres))
    if not spacing > 0:
        raise DegenerateError(ReasonCode.FEW_VALUES)
    width = RBF_WIDTH * spacing
    return RadialBasis(origin, np.ascontiguousarray(projection / width), (centres / width).T.copy())


def _principal_axes(features: Segments, rows: np.ndarray, units: np.ndarray, dimensions: int) -> np.ndarray:
    """The projection (width, components) onto noise-adjusted principal components.

    Variance is measured relative to the noise, estimated from second differences, so clean directions
    count most.
    """
    first, middle, last = features.values[features.stencils(3, 1, 4000)]
    second_differences = (first + last - 2 * middle) / units
    noise = second_differences.T @ second_differences
    noise += (0.1 * np.trace(noise) / len(noise) + 1e-12) * np.eye(len(noise))
    variances, axes = scipy.linalg.eigh(np.atleast_2d(np.cov((rows / units).T)), noise)
    kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:COMPONENTS]
    # Whiten partly, so that a weak source gets its share of the RBFs.
    spreads = (variances[kept] / variances[-1]) ** (0.5 - WHITENING)
    spreads[:dimensions] = np.maximum(
        spreads[:dimensions], np.minimum(10 * spreads[:dimensions], LEAST_SPREAD)
    )
    return axes[:, kept] * spreads / np.sqrt(variances[kept]) / units[:, None]


def spread_centres(points: np.ndarray, count: int, passes: int = 3) -> np.ndarray:
    """Farthest-point sampling, so that rare states are covered, then a few k-means passes."""
    picks = farthest_points(points, np.ones(len(points)), count)
    # With too few distinct points, the remaining centres coincide.
    centres = points[np.pad(picks, (0, count - len(picks)))]
    for _ in range(passes):
        owner = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        members = np.bincount(owner, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(owner, column, count) for column in points.T])
        centres = np.where(members > 0, sums / np.maximum(members, 1), centres)
    return centres


def spread_forms(points: np.ndarray, count: int, width: float) -> np.ndarray:
    """The forms of `count` multiquadrics that cover `points`, each `width` times as wide as its spacing."""
    n, centres = points.shape[1], spread_centres(points, count)
    return quadratic_forms(np.broadcast_to(np.eye(n), (count, n, n)), centres, width * _spacings(centres))


def _spacings(centres: np.ndarray) -> np.ndarray:
    """Each centre's distance from the nearest other one."""
    return np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1]
