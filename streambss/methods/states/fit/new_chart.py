"""Fit a chart to the stored steps: a basis, the number of dimensions, a first σ, and its moments."""

from dataclasses import dataclass

import numpy as np

from streambss.core.sources import Sources
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.chart.basis import RadialBasis, SmoothMap
from streambss.methods.states.chart.centres import fit_radial_basis
from streambss.methods.states.chart.chart import Chart, empty_views
from streambss.methods.states.chart.slow_features import is_dimension, slow_chart
from streambss.methods.states.chart.surface import lacks_a_direction, unexplained_by
from streambss.methods.states.chart.time_scales import TimeScales, measure_time_scales
from streambss.methods.states.features.scaling import units_of, without_outliers
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.model import StateModel, fitted_model
from streambss.methods.states.fit.nuisance import nuisance_channels
from streambss.methods.states.fit.search import Search
from streambss.methods.states.moments.motion_scales import FEWEST_STENCILS, MotionScales


@dataclass(frozen=True)
class FitSettings:
    """The settings of a fit, from the user and the front end, with times in steps."""

    requested: Sources | None
    route: str
    retention: float  # each step multiplies the weight of older ones by this
    noise_steps: int  # steps this far apart share no sample
    is_spectrum: bool


def fit_chart(
    stored: Segments, settings: FitSettings, previous: StateModel | None, was_separable: bool
) -> tuple[Chart, StateModel]:
    """A new chart with the moments of the `stored` steps, and a model that continues the `previous` one.

    If the previous model `was_separable` and is complete, its σ is carried over without a new search.
    """
    units = units_of(stored.values, settings.is_spectrum)
    stored = without_outliers(stored, units)
    if not np.ptp(stored.values, axis=0).any():
        raise DegenerateError(ReasonCode.CONSTANT_INPUT)
    if stored.stencils(3, 2, len(stored)).shape[1] < 3 * FEWEST_STENCILS:
        raise DegenerateError(ReasonCode.TOO_MANY_GAPS)
    if not settings.is_spectrum:
        units[nuisance_channels(stored)] = np.inf
    if np.isinf(units).all():
        raise DegenerateError(ReasonCode.FEW_VALUES)
    if was_separable and previous and _is_complete(previous, stored, units, settings.noise_steps):
        sources = parts = previous.sources
        basis = fit_radial_basis(stored, units, len(sources))
        steps, functions = _on_surface(stored, basis)
        time_scales = measure_time_scales(steps.with_values(known := previous.sigma(steps.values)))
        search = Search(basis, steps, functions.values, units, time_scales.turning_lag)
        sigma = search.smoothed(known, sources)
    else:
        size = max(sum(settings.requested or (previous.sources if previous else ())), 2)
        while True:
            basis = fit_radial_basis(stored, units, size)
            steps, functions = _on_surface(stored, basis)
            slowest, time_scales = _slow_coordinates(functions, steps.values / units, basis, settings)
            if slowest.shape[1] <= size:
                break
            size = slowest.shape[1]  # the basis was sized for fewer dimensions, and may be hiding more
            del functions  # the largest array of a rebuild
        search = Search(basis, steps, functions.values, units, time_scales.turning_lag)
        sigma, sources, parts = search.separated(slowest, settings.requested)

    lag = time_scales.turning_lag
    model = fitted_model(search.to_map, steps.values, sigma, sources, units, previous)
    # A single source is charted in the coordinates of its best split, which is what the test examines.
    unwarped = SmoothMap(basis, model.sigma.weights)
    coordinates, parts = (unwarped, model.sources) if len(sources) > 1 else (search.to_map(sigma), parts)
    chart = Chart(
        coordinates=coordinates,
        sources=model.sources,
        parts=parts,
        units=units,
        lag=lag,
        # Noise dilutes the invariants at a short lag. The chart is close to σ, so a longer lag is safe.
        cell_lag=min(max(time_scales.velocity_lag, lag // 2 + 1), lag),
        views=empty_views(coordinates(stored.values), model.sources),
        sigma=unwarped,
        scales=MotionScales.of(steps.with_values(functions.values @ model.sigma.weights.T), lag),
        moments=None,
    )
    return chart.with_steps(stored, settings.retention), model


def _is_complete(model: StateModel, stored: Segments, units: np.ndarray, noise_steps: int) -> bool:
    """Whether no source could be split, and no motion is left over for another."""
    scaled, sigma = stored.values / units, stored.with_values(model.sigma(stored.values))
    return max(model.sources) == 1 and not (
        is_dimension(unexplained_by(scaled, sigma, noise_steps).hidden, 0, len(stored))
        or lacks_a_direction(scaled, sigma, noise_steps)
    )


def _on_surface(features: Segments, basis: RadialBasis) -> tuple[Segments, Segments]:
    """The features that lie on the basis's surface, and the basis functions at each of them."""
    functions, kept = basis.expand(features.values)
    if kept.sum() < 3 * FEWEST_STENCILS:
        raise DegenerateError(ReasonCode.LEFT_SURFACE)
    if not kept.all():  # expanded again, because a copy would double the memory
        del functions
        functions = basis.expand((features := features.where(kept)).values)[0]
    return features, features.with_values(functions)


def _slow_coordinates(
    functions: Segments, scaled: np.ndarray, basis: RadialBasis, settings: FitSettings
) -> tuple[np.ndarray, TimeScales]:
    size = sum(settings.requested) if settings.requested else None
    if (most := basis.projection.shape[1]) < (size or 0):
        raise DegenerateError(ReasonCode.FEW_DIRECTIONS, dimensions=size or 0)
    slowest = slow_chart(functions, scaled, 1, settings.noise_steps, size, most)
    time_scales = measure_time_scales(functions.with_values(slowest))
    if time_scales.velocity_lag > 1:
        slowest = slow_chart(functions, scaled, time_scales.velocity_lag, settings.noise_steps, size, most)
    return slowest, time_scales
