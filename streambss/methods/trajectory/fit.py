"""From rows to a chart with its moments, and from those to σ."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streambss.moments.local import LocalMoments
from streambss.moments.sampling import thinned
from streambss.moments.store import Stretches
from streambss.separation.basis import Basis, SmoothMap, ridge_for
from streambss.separation.chart import evened, lay_basis, slowest_functions, tamed, without_outliers
from streambss.separation.continuity import continued
from streambss.separation.cubature import Cells
from streambss.separation.factorisation import misfit
from streambss.separation.frames import common_frame, turned_frames
from streambss.separation.integration import FEWEST_STENCILS, integrate_frames, polish
from streambss.separation.invariants import invariant_maps, sigma_from_curves
from streambss.separation.linear import DegenerateError, regress, standardised
from streambss.separation.pace import measure_pace

ROWS_PER_CELL = 50
MOST_CELLS = 121
MOST_FITTED_ROWS = 8000


@dataclass
class Chart:
    """Frozen coordinates on the surface, and the moments that accumulate in them.

    The coordinates are σ as it was when the chart was laid, so later corrections are small.
    """

    coordinates: SmoothMap
    units: np.ndarray  # (width,) what one unit of each feature is worth
    lag: int  # rows over which the motion begins to turn
    laid_from: int  # rows
    moments: LocalMoments

    def update(self, features: np.ndarray, live: np.ndarray | bool = True) -> None:
        """Add consecutive rows to the moments. NaN, dead and off-surface rows are gaps."""
        points, usable = self.coordinates.evaluate(features)
        usable &= live
        if np.count_nonzero(usable) < len(usable):
            points[~usable] = np.nan
        self.moments.update(points)


def lay_chart(
    features: Stretches, units: np.ndarray, dimensions: int, retention: float, previous: SmoothMap | None
) -> tuple[Chart, SmoothMap]:
    """A new chart, with moments seeded from `features`, and its σ continued from `previous`."""
    features = without_outliers(features, units)
    if not np.ptp(features.values, axis=0).any():
        raise DegenerateError("nothing moves: the measurements are constant")
    if features.stencils(3, 2, len(features)).shape[1] < 3 * FEWEST_STENCILS:
        raise DegenerateError("the stream has too many gaps to follow any motion")
    basis = lay_basis(features, units, dimensions)
    rows, functions = _on_surface(features, *basis.expand(features.values))
    slowest = slowest_functions(functions, 1, dimensions)
    velocity_lag, turning_lag = measure_pace(rows.holding(slowest))
    if velocity_lag > 1:
        slowest = slowest_functions(functions, velocity_lag, dimensions)

    def cells(points: np.ndarray) -> Cells:
        return Cells.of(_moments(rows.holding(points), velocity_lag))

    starts = [tamed(slowest @ frame.T) for frame in turned_frames(common_frame(cells(slowest)))]
    ends = [rows.holding(tamed(integrate_frames(cells(start), start))) for start in starts]
    best = min(ends, key=partial(misfit, rows.values / units, lag=turning_lag))
    sigma = best.values
    for _ in range(2):
        sigma = polish(rows.holding(evened(rows.holding(sigma), turning_lag)), turning_lag)
    coordinates = _as_map(basis, rows, sigma, None)
    # Noise dilutes the invariants, and coordinates this close to σ do not mind a longer step.
    lag = max(velocity_lag, turning_lag // 2 + 1)
    moments = _moments(rows.holding(coordinates(rows.values)), lag, retention)
    return Chart(coordinates, units, turning_lag, len(features), moments), _as_map(
        basis, rows, sigma, previous
    )


def _moments(points: Stretches, lag: int, retention: float = 1.0) -> LocalMoments:
    cells = min(len(points) / ROWS_PER_CELL, MOST_CELLS)
    across = max(4, int(cells ** (1 / points.values.shape[1])))
    path = np.ascontiguousarray(points.with_gaps())
    moments = LocalMoments.laid_over(path, across=across, lag=lag, retention=retention)
    moments.update(path)
    return moments


def integrated_map(chart: Chart, features: Stretches, previous: SmoothMap | None) -> SmoothMap:
    """The default route: σ from the moments, polished on the stored rows."""
    rows, points = _on_surface(features, *chart.coordinates.evaluate(features.values))
    sigma = integrate_frames(Cells.of(chart.moments), points.values, steps=3)
    return _as_map(chart.coordinates.basis, rows, polish(rows.holding(sigma), chart.lag), previous)


def invariant_map(chart: Chart, features: Stretches, previous: SmoothMap | None) -> SmoothMap:
    """The paper's route: σ read off the invariant curves (step 6)."""
    rows, points = _on_surface(features, *chart.coordinates.evaluate(features.values))
    maps = invariant_maps(Cells.of(chart.moments), np.eye(points.values.shape[1]))
    return _as_map(chart.coordinates.basis, rows, sigma_from_curves(maps, points.values), previous)


def _on_surface(features: Stretches, values: np.ndarray, kept: np.ndarray) -> tuple[Stretches, Stretches]:
    """The `kept` rows of the features, and of `values` that were computed from them."""
    if kept.sum() < 3 * FEWEST_STENCILS:
        raise DegenerateError("the signal has left the surface that was learnt")
    return features.where(kept), features.holding(values).where(kept)


def _as_map(basis: Basis, rows: Stretches, sigma: np.ndarray, previous: SmoothMap | None) -> SmoothMap:
    """The smooth map that gives `sigma` at `rows`, in the names and scales of `previous`."""
    features, target = thinned(rows.values, MOST_FITTED_ROWS), standardised(thinned(sigma, MOST_FITTED_ROWS))
    if previous:
        target = continued(target, previous(features))
    return SmoothMap(basis, regress(basis.expand(features)[0], target, ridge_for(len(sigma))).T.copy())
