"""From rows to a chart with its moments, and from those to σ."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streambss.moments.local import LocalMoments
from streambss.moments.sampling import spread
from streambss.moments.store import Stretches
from streambss.separation.basis import Basis, SmoothMap
from streambss.separation.chart import lay_basis, slowest_functions, tamed, without_outliers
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
RIDGE = 64.0  # over rows²: while much is unvisited the linear terms carry σ, for they extrapolate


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


@dataclass(frozen=True)
class Survey:
    """Stored rows as one basis sees them. Rows off its surface are left out."""

    basis: Basis
    features: Stretches
    functions: np.ndarray  # (rows, basis functions)

    @classmethod
    def of(cls, features: Stretches, basis: Basis) -> "Survey":
        functions, on_surface = basis.expand(features.values)
        if on_surface.all():
            return cls(basis, features, functions)
        if on_surface.sum() < 3 * FEWEST_STENCILS:
            raise DegenerateError("the signal has left the surface that was learnt")
        return cls(basis, features.where(on_surface), functions[on_surface])

    def as_map(self, sigma: np.ndarray, previous: SmoothMap | None) -> SmoothMap:
        """The smooth map that gives `sigma` at these rows, in the names and scales of `previous`."""
        some = spread(len(sigma), MOST_FITTED_ROWS)
        target = standardised(sigma[some])
        if previous:
            target = continued(target, previous(self.features.values[some]))
        return SmoothMap(self.basis, regress(self.functions[some], target, RIDGE / len(sigma) ** 2).T.copy())


def lay_chart(
    features: Stretches, units: np.ndarray, dimensions: int, retention: float, previous: SmoothMap | None
) -> tuple[Chart, SmoothMap]:
    """A new chart, with moments seeded from `features`, and its σ continued from `previous`."""
    features = without_outliers(features, units)
    if not np.ptp(features.values, axis=0).any():
        raise DegenerateError("nothing moves: the measurements are constant")
    if features.stencils(3, 2, len(features)).shape[1] < 3 * FEWEST_STENCILS:
        raise DegenerateError("the stream has too many gaps to follow any motion")
    survey = Survey.of(features, lay_basis(features, units, dimensions))
    rows = survey.features
    slowest = slowest_functions(rows.holding(survey.functions), 1, dimensions)
    velocity_lag, turning_lag = measure_pace(rows.holding(slowest))
    if velocity_lag > 1:
        slowest = slowest_functions(rows.holding(survey.functions), velocity_lag, dimensions)

    def cells(points: np.ndarray) -> Cells:
        return Cells.of(_moments(rows.holding(points), velocity_lag))

    starts = [tamed(slowest @ frame.T) for frame in turned_frames(common_frame(cells(slowest)))]
    ends = [rows.holding(tamed(integrate_frames(cells(start), start))) for start in starts]
    best = min(ends, key=partial(misfit, rows.values / units, lag=turning_lag))
    sigma = polish(best, turning_lag, steps=6)
    coordinates = survey.as_map(sigma, None)
    # Noise dilutes the invariants, and coordinates this close to σ do not mind a longer step.
    lag = max(velocity_lag, turning_lag // 2 + 1)
    moments = _moments(rows.holding(coordinates(rows.values)), lag, retention)
    return Chart(coordinates, units, turning_lag, len(features), moments), survey.as_map(sigma, previous)


def _moments(points: Stretches, lag: int, retention: float = 1.0) -> LocalMoments:
    cells = min(len(points) / ROWS_PER_CELL, MOST_CELLS)
    across = max(4, int(cells ** (1 / points.values.shape[1])))
    path = np.ascontiguousarray(points.with_gaps())
    moments = LocalMoments.laid_over(path, across=across, lag=lag, retention=retention)
    moments.update(path)
    return moments


def integrated_map(chart: Chart, features: Stretches, previous: SmoothMap | None) -> SmoothMap:
    """The default route: σ from the moments, polished on the stored rows."""
    survey = Survey.of(features, chart.coordinates.basis)
    sigma = integrate_frames(Cells.of(chart.moments), survey.functions @ chart.coordinates.weights.T, steps=3)
    return survey.as_map(polish(survey.features.holding(sigma), chart.lag), previous)


def invariant_map(chart: Chart, features: Stretches, previous: SmoothMap | None) -> SmoothMap:
    """The paper's route: σ read off the invariant curves (step 6)."""
    survey = Survey.of(features, chart.coordinates.basis)
    points = survey.functions @ chart.coordinates.weights.T
    maps = invariant_maps(Cells.of(chart.moments), np.eye(points.shape[1]))
    return survey.as_map(sigma_from_curves(maps, points), previous)
