"""A chart: N coordinates on the curved surface that the features lie on.

The paper patches local principal components together. Here the coordinates are the surface's
slowest smooth functions, which do not fold it and which take little of the features' noise.
"""

import numpy as np
import scipy.linalg

from streambss.moments.store import Stretches
from streambss.separation.basis import Basis
from streambss.separation.linear import DegenerateError, standardised
from streambss.separation.polynomials import products, ranks

COMPONENTS = 8
BUMPS_PER_DIMENSION = 50
ROWS_PER_BUMP = 20
BUMP_WIDTH = 2.5  # in spacings between neighbouring centres
HARMONIC_DEGREE = 6  # a coordinate may not be a polynomial of the slower ones up to this degree
RIDGE = 1e-6
MOST_ROWS = 12_000
LONGEST_LAG = 128
WHITEN = 0.25
METRIC = 0.0
STEP = 0.12


def without_outliers(features: Stretches, units: np.ndarray) -> Stretches:
    """Leave out bangs and spikes, which would otherwise claim the principal components."""
    sample = slice(None, None, len(features) // 2000 + 1)
    offsets = (features.values - np.median(features.values[sample], axis=0)) / units
    squared = np.einsum("ij,ij->i", offsets, offsets)
    return features.where(squared <= 4**2 * np.quantile(squared[sample], 0.95))


def robust_units(features: np.ndarray) -> np.ndarray:
    """Each measurement's spread; infinite if it is constant, which leaves it out."""
    low, high = np.quantile(features[:: len(features) // 2000 + 1], [0.02, 0.98], axis=0)
    return np.where(high > low, high - low, np.inf)


def natural_lag(trajectory: Stretches) -> int:
    """The rows over which the motion takes a small but clear step, whatever the sample rate.

    That is where the autocorrelation has fallen by STEP; white noise, which takes its whole toll
    at the first row, is discounted.
    """
    scaled = trajectory.values / np.sqrt(trajectory.values[:: len(trajectory) // 4000 + 1].var(axis=0).sum())
    lag, first_loss = 1, None
    while lag < LONGEST_LAG:
        pairs = trajectory.stencils(2, lag, 2000)
        if pairs.shape[1] < 100:
            break
        loss = ((scaled[pairs[1]] - scaled[pairs[0]]) ** 2).sum(axis=1).mean() / 2
        first_loss = loss if first_loss is None else first_loss
        if loss - first_loss > STEP * (1 - first_loss) or loss > 0.8:
            break
        lag += 1 + lag // 4
    return lag


def lay_basis(features: Stretches, units: np.ndarray, dimensions: int) -> Basis:
    """Bumps spread over the visited part of the surface."""
    rows = features.values[:: len(features) // 4000 + 1]
    origin = rows.mean(axis=0)
    scaled = (rows - origin) / units
    metric = np.eye(len(units))
    if METRIC:
        a, b, c = features.values[features.stencils(3, 1, 4000)] / units
        l, u = np.linalg.eigh(np.cov((a + c - 2 * b).T))
        metric = u * (l + 0.1 * l.mean()) ** (-0.5 * METRIC)
    variances, axes = np.linalg.eigh(np.cov((scaled @ metric).T))
    kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:COMPONENTS]
    if len(kept) < dimensions:
        raise DegenerateError(
            f"the measurements vary in {len(kept)} independent ways, too few for {dimensions} sources"
        )
    # Half way to whitening: a weak source gets its share of bumps, and noise does not swamp them.
    projection = metric @ axes[:, kept] * variances[kept] ** -WHITEN
    bumps = min(BUMPS_PER_DIMENSION * dimensions, len(features) // ROWS_PER_BUMP)
    centres = _spread_centres(scaled @ projection, bumps)
    spacing = np.median(np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1])
    if not spacing > 0:
        raise DegenerateError("the measurements take only a few distinct values")
    width = BUMP_WIDTH * spacing
    return Basis(origin, np.ascontiguousarray(projection / units[:, None] / width), (centres / width).T.copy())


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


def slowest_functions(functions: Stretches, lag: int, dimensions: int) -> np.ndarray:
    """The chart (rows, N) from the basis `functions` at each row.

    Each coordinate maximises state variance over velocity variance, counting only the state
    variance that the slower coordinates do not explain, so that their harmonics are passed over.
    """
    pairs = functions.stencils(2, lag, MOST_ROWS)
    states = functions.values[pairs[0]]
    steps = functions.values[pairs[1]] - states
    lengths = np.einsum("ij,ij->i", steps, steps)
    smooth = lengths <= 50 * np.quantile(lengths, 0.9)
    if not smooth.all():
        states, steps = states[smooth], steps[smooth]
    states += steps / 2
    states -= states.mean(axis=0)
    state_scatter, velocity_scatter = states.T @ states, steps.T @ steps
    if not np.trace(velocity_scatter) > 0:
        raise DegenerateError("the measurements stand still nearly all the time")
    velocity_scatter += RIDGE * np.trace(velocity_scatter) * np.eye(len(velocity_scatter))

    weights = np.empty((len(state_scatter), 0))
    unexplained, last = state_scatter, len(state_scatter) - 1
    for found in range(dimensions):
        if found:
            harmonics = np.linalg.qr(products(ranks((states @ weights).T), HARMONIC_DEGREE).T)[0]
            explained = harmonics.T @ states
            unexplained = state_scatter - explained.T @ explained
        slowest = scipy.linalg.eigh(unexplained, velocity_scatter, subset_by_index=[last, last])[1]
        weights = np.hstack([weights, slowest])
    return standardised(functions.values @ weights)
