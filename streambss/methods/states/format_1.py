"""Give a format 1 chart the running moments that it lacked, summed over the rows that it stored.

Its cells are kept. They lay in coordinates whose order and directions could differ from σ's, and are
relabelled to agree.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.core.arrays import ArrayReader, Value, flattened
from streambss.core.numerics.linear import regress, standardised
from streambss.core.numerics.monomials import exponents
from streambss.core.sources import Sources, axes_of
from streambss.core.threads import single_threaded
from streambss.methods.states.chart.basis import UNWARPED, SmoothMap
from streambss.methods.states.chart.chart import Chart, View, viewed_axes
from streambss.methods.states.features.pace import Pace
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fitted import STORE_STEPS
from streambss.methods.states.moments.local import ORDER, LocalMoments
from streambss.methods.states.moments.motion_scales import MotionScales

PREFIX = "stream.method."


class _Relabelling(NamedTuple):
    axes: list[int]  # the old axis that each new one is
    signs: np.ndarray


def with_running_moments(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`arrays` already have the keys of format 2. Every row of format 1 is a step."""
    arrays = arrays | {
        key.removesuffix("weights") + "warps": UNWARPED for key in arrays if key.endswith(".weights")
    }
    copy = ArrayReader(dict(arrays), PREFIX)
    features, end = copy.array("store.features.rows", None, None), copy.integer("store.features.end")
    relevant = max(end - copy.integer("store.first_relevant"), 0)
    stored = Segments(features, copy.array("store.segments.rows", len(features), 1)[:, 0]).newest(relevant)
    for key in "features", "published", "segments":
        arrays[f"{PREFIX}store.{key}.rows"] = arrays[f"{PREFIX}store.{key}.rows"][-STORE_STEPS:]
    added: dict[str, Value] = {
        "pace": Pace.empty(features.shape[1]).to_arrays(),
        "stride": 1,
        "running.present": False,
    }
    added |= {"next_learnt": end, "last_chart": end}
    if old := ArrayReader(arrays, PREFIX).optional("chart"):
        with single_threaded():
            chart = _chart(
                old, copy.part("model"), stored, is_integrated=arrays["settings.route"] == "integrated"
            )
        added["chart"] = chart.to_arrays()
    return arrays | flattened(added | {"chart.present": old is not None}, PREFIX)


def _chart(old: ArrayReader, model: ArrayReader, stored: Segments, is_integrated: bool) -> Chart:
    width, old_sources, sources = (
        stored.values.shape[1],
        old.integers("sources", 1),
        model.integers("sources", 1),
    )
    model.require(sorted(sources) == sorted(old_sources), "sources")
    coordinates, published = (
        SmoothMap.from_arrays(part, width, sum(sources))
        for part in (old.part("coordinates"), model.part("sigma"))
    )
    axes, signs = _relabelling(coordinates(stored.values), old_sources, published(stored.values), sources)
    coordinates = replace(coordinates, weights=signs[:, None] * coordinates.weights[axes])
    views, cell_lag = {}, 1
    for view, old_axes in zip(old.parts("views"), viewed_axes(old_sources), strict=True):
        view.require(view.integers("axes") == old_axes, "axes")
        cells, cell_lag = _cells(view.part("moments"), len(old_axes))
        new_axes = tuple(sorted(map(axes.index, old_axes)))
        own = _Relabelling([old_axes.index(axes[k]) for k in new_axes], signs[list(new_axes)])
        views[new_axes] = View(new_axes, _relabelled(cells, own))

    lag, parts = max(old.integer("lag", least=1), cell_lag), old.integers("parts")
    old.integer("fitted_rows")
    sigma = coordinates
    if is_integrated:  # the published map may have had an older basis than the chart
        weights = regress(sigma.basis.expand(stored.values)[0], published(stored.values), 1e-10)
        sigma = SmoothMap(sigma.basis, weights.T.copy())
    chart = Chart(
        coordinates=coordinates,
        sources=sources,
        parts=parts if len(sources) == 1 else sources,
        units=old.array("units", width),
        lag=lag,
        cell_lag=cell_lag,
        views=(),  # the cells hold the stored rows already
        sigma=sigma,
        scales=MotionScales.of(stored.with_values(sigma(stored.values)), lag),
        moments=None,
    )
    return replace(chart.with_steps(stored, 1.0), views=tuple(map(views.__getitem__, viewed_axes(sources))))


def _cells(old: ArrayReader, dimensions: int) -> tuple[LocalMoments, int]:
    """The cells, with the forgetting that format 1 put off until a next visit, and their lag."""
    cells = LocalMoments.from_arrays(old, dimensions)
    age = old.array("clock", 2, dtype=np.int64)[1] - old.array("touched", len(cells.sums), dtype=np.int64)
    cells.sums = cells.sums * old.number("retention") ** age[:, None]
    old.array("speed_limit", dimensions)
    return cells, len(old.array("recent", None, dimensions))


def _relabelling(points: np.ndarray, old: Sources, sigma: np.ndarray, new: Sources) -> _Relabelling:
    """Each of σ's sources takes the chart's source that correlates with it most."""
    correlations = standardised(sigma).T @ standardised(points) / len(sigma)
    similarity = [
        [
            np.linalg.norm(correlations[np.ix_(own, other)]) if len(own) == len(other) else -9
            for other in axes_of(old)
        ]
        for own in axes_of(new)
    ]
    axes = [k for source in linear_sum_assignment(similarity, maximize=True)[1] for k in axes_of(old)[source]]
    return _Relabelling(axes, np.copysign(1, correlations[range(len(axes)), axes]))


def _relabelled(cells: LocalMoments, relabelling: _Relabelling) -> LocalMoments:
    (axes, signs), powers = relabelling, exponents(len(cells.edges), ORDER)
    grid = np.arange(len(cells.sums)).reshape((cells.edges.shape[1] + 1,) * len(axes))
    order = np.flip(grid.transpose(axes), tuple(np.flatnonzero(signs < 0))).ravel()
    terms = (powers[:, None] == powers[:, axes]).all(axis=2).argmax(axis=1)
    return LocalMoments(
        edges=np.sort(signs[:, None] * cells.edges[axes]),
        means=cells.means[order][..., axes] * signs,
        sums=cells.sums[order][:, terms] * (signs**powers).prod(axis=1),
    )
