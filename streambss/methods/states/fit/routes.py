"""The two routes from a chart's moments to σ: integrating the frames, or the paper's invariants.

Neither reads a stored step.
"""

from dataclasses import replace

import numpy as np

from streambss.core.numerics.linear import nearest_orthonormal
from streambss.core.results import InvariantMap
from streambss.core.sources import Sources, axes_of
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.chart.chart import Chart, View, empty_views
from streambss.methods.states.chart.time_scales import measure_time_scales
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.integration import integrated
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.invariants.frames import local_frames
from streambss.methods.states.invariants.manifolds import sigma_on_manifold, trace_manifold
from streambss.methods.states.moments.cubature import Cells

SMOOTHING = 1e-3  # the weight of roughness, when the invariants' σ is interpolated between the RBFs' centres


def refitted(
    chart: Chart, model: StateModel, route: str
) -> tuple[Chart, StateModel, tuple[InvariantMap, ...]]:
    """The chart with its σ fitted to its moments, the model to publish, and each source's invariant map."""
    if not chart.moments:
        raise DegenerateError(ReasonCode.MOSTLY_STILL)
    weights = integrated(chart.moments, chart.sigma.weights, chart.sources, chart.lag)
    chart, maps = (
        replace(chart, sigma=SmoothMap(chart.sigma.basis, weights)),
        invariant_maps(chart.views, chart.sources),
    )
    if route == "invariants" and len(chart.sources) > 1:
        weights = _off_invariants(chart, maps)
    return chart, model.with_sigma(SmoothMap(chart.sigma.basis, weights)), maps


def invariant_maps_of(sigma: Segments, sources: Sources) -> tuple[InvariantMap, ...]:
    """The invariant maps of a σ that has no chart, from new cells filled with its steps."""
    views, lag = empty_views(sigma.values, sources), measure_time_scales(sigma).turning_lag // 2 + 1
    before, after = sigma.values[sigma.stencils(2, lag, len(sigma))]
    for view in views:
        view.moments.update(before.take(view.axes, 1), after.take(view.axes, 1))
    return invariant_maps(views, sources)


def invariant_maps(views: tuple[View, ...], sources: Sources) -> tuple[InvariantMap, ...]:
    """Each source's invariant map. Of its views, one for each other axis, the worst-fitting is reported."""
    found: list[list[InvariantMap]] = [[] for _ in sources]
    for view in views:
        shown = {
            source: [view.axes.index(k) for k in own]
            for source, own in enumerate(axes_of(sources))
            if set(own) <= set(view.axes) and len(view.axes) <= len(own) + 1
        }
        if shown:
            cells = Cells.of(view.moments)
            frames = local_frames(cells)
            for source, own_rows in shown.items():
                found[source].append(trace_manifold(cells, frames[:, own_rows], view.axes))
    return tuple(max(maps, key=lambda m: m.off_manifold * m.signal_to_noise) for maps in found)


def _off_invariants(chart: Chart, maps: tuple[InvariantMap, ...]) -> np.ndarray:
    """Step 6: σ's weights, fitted to the position on each invariant manifold at the RBFs' centres.

    Each source is rotated to line up with the chart's axes.
    """
    assert chart.moments
    features, roughness = chart.sigma.basis.centres_as_features(), chart.moments.roughness.sum(axis=0)
    points, functions = chart.coordinates(features), chart.sigma.basis.expand(features)[0]
    sigma = np.hstack([sigma_on_manifold(found, points) for found in maps])
    for own in axes_of(chart.sources):
        sigma[:, own] = sigma[:, own] @ nearest_orthonormal(sigma[:, own].T @ points[:, own])
    gram = functions.T @ functions
    penalty = SMOOTHING * roughness / np.trace(roughness) + 1e-8 * np.eye(len(gram))
    return np.linalg.solve(gram + np.trace(gram) * penalty, functions.T @ sigma).T.copy()
