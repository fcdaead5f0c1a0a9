"""The two routes from a chart's moments to σ: integrating the frames, or the paper's invariants."""

import numpy as np

from streambss.core.numerics.linear import standardised
from streambss.core.numerics.sampling import subsampled
from streambss.core.results import InvariantMap
from streambss.core.sources import axes_of, cross_pairs
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.common.correspondence import SourceDescriptors, correspondences, loadings_of
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.integration import FEWEST_STENCILS, integrate_frames, refine
from streambss.methods.states.fit.model import StateModel, fitted_model
from streambss.methods.states.invariants.frames import local_frames
from streambss.methods.states.invariants.manifolds import sigma_on_manifold, trace_manifold
from streambss.methods.states.moments.cubature import Cells


def integrated_model(chart: Chart, features: Segments, previous: StateModel | None) -> StateModel:
    """The default route: σ from the moments, refined on the stored rows."""
    rows, points = on_surface(features, *chart.coordinates.evaluate(features.values))
    start = standardised(points.values)
    sigma, planes = start.copy(), cross_pairs(chart.sources)
    for view in chart.views:
        if view.axes in planes:  # the corrections are small, so they add
            corrected = integrate_frames(Cells.of(view.moments), points.values[:, view.axes], steps=3)
            sigma[:, view.axes] += standardised(corrected) - start[:, view.axes]
    sigma = refine(rows.with_values(sigma), chart.sources, chart.lag)
    return fitted_model(chart.coordinates.basis, rows, sigma, chart.sources, chart.units, previous)


def invariant_model(chart: Chart, features: Segments, previous: StateModel | None) -> StateModel:
    """The paper's route: σ read off the invariant manifolds (step 6)."""
    rows, points = on_surface(features, *chart.coordinates.evaluate(features.values))
    maps = _invariant_maps(chart, np.ones(sum(chart.sources)))
    sigma = np.hstack([sigma_on_manifold(found, points.values) for found in maps])
    return fitted_model(chart.coordinates.basis, rows, sigma, chart.sources, chart.units, previous)


def invariant_maps_of(model: StateModel, chart: Chart, features: Segments) -> tuple[InvariantMap, ...]:
    """Each source's invariant map, in the model's order, with 1-D sources oriented as in the model."""
    rows = subsampled(features.values, 2000)
    points = chart.coordinates(rows)
    charted = SourceDescriptors(points, chart.sources, loadings_of(points, rows))
    order, signs = (
        correspondences(charted, model.descriptors(rows), chart.units).values(),
        np.ones(points.shape[1]),
    )
    for source, rotation in order:
        if len(rotation) == 1:
            signs[axes_of(chart.sources)[source]] = rotation[0]
    maps = _invariant_maps(chart, signs)
    return tuple(maps[source] for source, _ in order)


def _invariant_maps(chart: Chart, signs: np.ndarray) -> list[InvariantMap]:
    """Each source's map, with the chart's axes reflected by `signs`.

    A source has one view for each of the other axes. The map that is furthest off its manifold is returned.
    """
    found: list[list[InvariantMap]] = [[] for _ in chart.sources]
    for view in chart.views:
        shown = {
            source: [view.axes.index(k) for k in own]
            for source, own in enumerate(axes_of(chart.sources))
            if set(own) <= set(view.axes) and len(view.axes) <= len(own) + 1
        }
        if shown:
            cells = Cells.of(view.moments)
            frames = signs[view.axes, None] * local_frames(cells)
            for source, own_rows in shown.items():
                found[source].append(trace_manifold(cells, frames[:, own_rows], view.axes))
    return [max(maps, key=lambda m: m.off_manifold * m.signal_to_noise) for maps in found]


def on_surface(features: Segments, values: np.ndarray, kept: np.ndarray) -> tuple[Segments, Segments]:
    """The `kept` rows of the features, and of `values` that were computed from them."""
    if kept.sum() < 3 * FEWEST_STENCILS:
        raise DegenerateError(ReasonCode.LEFT_SURFACE)
    return features.where(kept), features.with_values(values).where(kept)
