"""Fit a chart to stored rows: find N, make the coordinates independent, and group them into sources."""

from dataclasses import dataclass

import numpy as np

from streambss.core.numerics.linear import plane_rotation
from streambss.core.sources import Sources
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.chart.basis import RadialBasis
from streambss.methods.states.chart.centres import fit_radial_basis
from streambss.methods.states.chart.chart import Chart, View, seeded_moments, viewed_axes
from streambss.methods.states.chart.normalisation import soft_clipped, speed_normalised
from streambss.methods.states.chart.slow_features import slow_chart
from streambss.methods.states.chart.time_scales import TimeScales, measure_time_scales
from streambss.methods.states.features.scaling import without_outliers
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.grouping import Groups, best_groups, best_split, coupled_groups
from streambss.methods.states.fit.integration import FEWEST_STENCILS, integrate_frames, refine
from streambss.methods.states.fit.linear_case import best_unmixing
from streambss.methods.states.fit.model import StateModel, fitted_model
from streambss.methods.states.fit.routes import on_surface
from streambss.methods.states.fit.sharpening import sharpened
from streambss.methods.states.invariants.frames import in_common_frame
from streambss.methods.states.moments.cubature import Cells
from streambss.methods.states.verdict.factorisation import misfit, pairwise_dependence

# A short stream barely determines the rotation, and integration cannot recover from a start that is 45° out.
# Rotating by 90° only relabels the axes, so one of these starts is within 15° of the truth.
START_ANGLES = np.radians([0, 30, 60])
CLEARLY_INDEPENDENT = 0.08  # if every pair's dependence is below this, grouping needs no second refinement
RELIABLE_ROWS = 4000  # with fewer rows, a two-dimensional chart is always integrated from every start angle
DEPENDENT_PLANE = 0.15  # a plane with more dependence than this is integrated from every start angle


@dataclass(frozen=True)
class ChartSettings:
    """What is known before a chart is fitted."""

    units: np.ndarray
    noise_rows: int
    retention: float
    requested: Sources | None
    previous: StateModel | None


@dataclass(frozen=True)
class _Surface:
    basis: RadialBasis
    rows: Segments  # the features that lie on it
    scaled: np.ndarray  # the same, divided by their units
    functions: np.ndarray  # the basis at those rows
    pace: TimeScales

    def best(self, candidates: list[np.ndarray], sources: Sources) -> np.ndarray:
        lag = self.pace.turning_lag
        return min(
            candidates, key=lambda sigma: misfit(self.scaled, self.rows.with_values(sigma), sources, lag)
        )

    def refined(self, sigma: np.ndarray, sources: Sources) -> np.ndarray:
        lag = self.pace.turning_lag
        return refine(
            self.rows.with_values(speed_normalised(self.rows.with_values(sigma), lag)), sources, lag
        )


def fit_chart(features: Segments, settings: ChartSettings) -> tuple[Chart, StateModel]:
    """A new chart, with moments seeded from `features`, and its σ continued from the previous model."""
    features = without_outliers(features, settings.units)
    if not np.ptp(features.values, axis=0).any():
        raise DegenerateError(ReasonCode.CONSTANT_INPUT)
    if features.stencils(3, 2, len(features)).shape[1] < 3 * FEWEST_STENCILS:
        raise DegenerateError(ReasonCode.TOO_MANY_GAPS)
    expected = settings.requested or (settings.previous.sources if settings.previous else ())
    dimensions = max(sum(expected), 2)
    surface, slowest = _slow_coordinates(features, settings, dimensions)
    while slowest.shape[1] > dimensions:  # the basis was sized for fewer dimensions, and may be hiding more
        dimensions = slowest.shape[1]
        del surface  # free the largest array of a rebuild before making the next
        surface, slowest = _slow_coordinates(features, settings, dimensions)
    sigma, sources, parts = _separated(surface, slowest, settings)

    basis, rows, pace = surface.basis, surface.rows, surface.pace
    coordinates = fitted_model(basis, rows, sigma, sources, settings.units, None).sigma
    points = coordinates(rows.values)
    # Noise dilutes the invariants of short steps. These coordinates are close to σ, so a longer step is safe.
    lag = max(pace.velocity_lag, pace.turning_lag // 2 + 1)
    views = tuple(
        View(axes, seeded_moments(rows.with_values(points[:, axes]), lag, settings.retention))
        for axes in viewed_axes(sources)
    )
    chart = Chart(coordinates, sources, parts, settings.units, pace.turning_lag, len(features), views)
    return chart, fitted_model(basis, rows, sigma, sources, settings.units, settings.previous)


def _slow_coordinates(
    features: Segments, settings: ChartSettings, expected: int
) -> tuple[_Surface, np.ndarray]:
    """Fit a basis sized for the `expected` dimensions, and find the slow features in it."""
    basis, dimensions = (
        fit_radial_basis(features, settings.units, expected),
        settings.requested and sum(settings.requested),
    )
    if dimensions and basis.projection.shape[1] < dimensions:
        raise DegenerateError(ReasonCode.FEW_DIRECTIONS, dimensions=dimensions)
    rows, functions = on_surface(features, *basis.expand(features.values))
    scaled = rows.values / settings.units
    slowest = slow_chart(functions, scaled, 1, settings.noise_rows, dimensions or None)
    pace = measure_time_scales(rows.with_values(slowest))
    if pace.velocity_lag > 1:
        slowest = slow_chart(functions, scaled, pace.velocity_lag, settings.noise_rows, dimensions or None)
    return _Surface(basis, rows, scaled, functions.values, pace), slowest


def _separated(
    surface: _Surface, slowest: np.ndarray, settings: ChartSettings
) -> tuple[np.ndarray, Sources, Sources]:
    """σ at the surface's rows, and the values for `Chart.sources` and `Chart.parts`."""
    rows, dimensions, lag = surface.rows, slowest.shape[1], surface.pace.turning_lag
    singles = (1,) * dimensions
    if dimensions == 1:
        return speed_normalised(rows.with_values(slowest), lag), singles, singles

    # If the mixing is linear, the closest linear map is the better start: it lacks the chart's chance
    # ripples.
    rotated = in_common_frame(rows.with_values(slowest), lag)
    unmixing, offset = best_unmixing(rows.values, rotated, singles)
    start = surface.best([soft_clipped(rotated), soft_clipped((rows.values - offset) @ unmixing.T)], singles)
    sigma = _integrated_planes(surface, start)
    for _ in range(2):
        sigma = surface.refined(sigma, singles)
        found = pairwise_dependence(rows.with_values(sigma), lag)
        if max(found.values()).excess < CLEARLY_INDEPENDENT:
            break

    groups = (
        best_groups(found, settings.requested) if settings.requested else coupled_groups(found, dimensions)
    )
    split = groups if len(groups) > 1 else best_split(found, dimensions)
    order, parts = np.concatenate(split), _sizes(split)
    sigma = sigma[:, order]
    if parts != singles:  # trying to split a source may have folded it
        sigma = surface.best([sigma, surface.refined(start[:, order], parts)], parts)
    sigma = sharpened(surface.functions, rows.with_values(sigma), parts, lag)
    return refine(rows.with_values(sigma), parts, lag, steps=2), _sizes(groups), parts


def _integrated_planes(surface: _Surface, points: np.ndarray) -> np.ndarray:
    """Integrate the frames in the most dependent planes, keeping the best of several start angles."""
    rows, size, pace = surface.rows, points.shape[1], surface.pace
    found = pairwise_dependence(rows.with_values(points), pace.turning_lag)

    def integrated(plane: tuple[int, int], angle: np.ndarray) -> np.ndarray:
        start, result = soft_clipped(points[:, plane] @ plane_rotation(2, 0, 1, angle).T), points.copy()
        cells = Cells.of(seeded_moments(rows.with_values(start), pace.velocity_lag))
        result[:, plane] = soft_clipped(integrate_frames(cells, start))
        return result

    for plane in sorted(found, key=found.__getitem__, reverse=True)[: size - 1]:
        if found[plane].excess > DEPENDENT_PLANE or (size == 2 and len(rows) < RELIABLE_ROWS):
            points = surface.best([integrated(plane, angle) for angle in START_ANGLES], (1,) * size)
    return points


def _sizes(groups: Groups) -> Sources:
    return tuple(map(len, groups))
