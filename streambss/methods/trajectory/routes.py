"""From a chart's moments to σ, by either route."""

import numpy as np

from streambss.methods.trajectory.chart import Chart
from streambss.methods.trajectory.model import Model, fitted_model
from streambss.moments.sampling import thinned
from streambss.moments.store import Stretches
from streambss.separation.continuity import Portrait, counterparts, loadings_of
from streambss.separation.cubature import Cells
from streambss.separation.frames import local_frames
from streambss.separation.integration import FEWEST_STENCILS, integrate_frames, polish
from streambss.separation.invariants import InvariantMap, sigma_on_manifold, trace_manifold
from streambss.separation.linear import DegenerateError, standardised
from streambss.separation.sources import axes_of, cross_pairs


def integrated_model(chart: Chart, features: Stretches, previous: Model | None) -> Model:
    """The default route: σ from the moments, polished on the stored rows."""
    rows, points = on_surface(features, *chart.coordinates.evaluate(features.values))
    start = standardised(points.values)
    sigma, planes = start.copy(), cross_pairs(chart.sources)
    for view in chart.views:
        if view.axes in planes:  # the corrections are small, so they add
            bent = integrate_frames(Cells.of(view.moments), points.values[:, view.axes], steps=3)
            sigma[:, view.axes] += standardised(bent) - start[:, view.axes]
    sigma = polish(rows.holding(sigma), chart.sources, chart.lag)
    return fitted_model(chart.coordinates.basis, rows, sigma, chart.sources, chart.units, previous)


def invariant_model(chart: Chart, features: Stretches, previous: Model | None) -> Model:
    """The paper's route: σ read off the invariant manifolds (step 6)."""
    rows, points = on_surface(features, *chart.coordinates.evaluate(features.values))
    maps = _invariant_maps(chart, np.ones(sum(chart.sources)))
    sigma = np.hstack([sigma_on_manifold(found, points.values) for found in maps])
    return fitted_model(chart.coordinates.basis, rows, sigma, chart.sources, chart.units, previous)


def invariant_maps_of(model: Model, chart: Chart, features: Stretches) -> tuple[InvariantMap, ...]:
    """In the model's order, and for one-dimensional sources in its direction."""
    rows = thinned(features.values, 2000)
    points = chart.coordinates(rows)
    charted = Portrait(points, chart.sources, loadings_of(points, rows))
    order, signs = counterparts(charted, model.portrait(rows), chart.units).values(), np.ones(points.shape[1])
    for source, turn in order:
        if len(turn) == 1:
            signs[axes_of(chart.sources)[source]] = turn[0]
    maps = _invariant_maps(chart, signs)
    return tuple(maps[source] for source, _ in order)


def _invariant_maps(chart: Chart, signs: np.ndarray) -> list[InvariantMap]:
    """Each source's map, with the chart's axes reflected by `signs`.

    It is taken across each of the other axes in turn, and the one furthest off its manifold stands.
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


def on_surface(features: Stretches, values: np.ndarray, kept: np.ndarray) -> tuple[Stretches, Stretches]:
    """The `kept` rows of the features, and of `values` that were computed from them."""
    if kept.sum() < 3 * FEWEST_STENCILS:
        raise DegenerateError("the signal has left the surface that was learnt")
    return features.where(kept), features.holding(values).where(kept)
