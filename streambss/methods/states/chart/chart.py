"""The chart: a basis on the features' surface, and all the moments that accumulate in it."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.sources import MOST_DIMENSIONS, Sources, axes_of, cross_pairs
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.local import LocalMoments
from streambss.methods.states.moments.motion_scales import MotionScales
from streambss.methods.states.moments.running import RunningMoments

STEPS_PER_CELL = 50
MOST_CELLS = {1: 32, 2: 121, 3: 343, 4: 256, 5: 243, 6: 64}  # by the number of axes in a view
DENSE_STEPS = 10_000  # stencils are subsampled by 1 + (steps in the moments) // DENSE_STEPS
STEPS_AT_ONCE = 2048  # bounds the memory that the basis functions take


@dataclass(frozen=True)
class View:
    """The cells over a few of the chart's axes. A grid over all N would grow exponentially."""

    axes: tuple[int, ...]
    moments: LocalMoments


@dataclass(frozen=True, eq=False)
class Chart:
    coordinates: SmoothMap  # the cells' coordinates: σ as it was when the chart was fitted
    sources: Sources
    parts: Sources  # equal to `sources` or, for a single source, the sizes of its best split in two
    units: np.ndarray  # (width,) the scale that each feature is divided by
    lag: int  # steps over which the velocity begins to change: `TimeScales.turning_lag`
    cell_lag: int  # steps over which the cells measure velocity
    views: tuple[View, ...]
    sigma: SmoothMap  # the latest fit, on the same basis as `coordinates`
    scales: MotionScales  # of `sigma`
    moments: RunningMoments | None  # None until there has been any motion

    def with_steps(self, steps: Segments, retention: float) -> "Chart":
        """This chart, with the motion of `steps` added to its moments and cells.

        The first and last `lag` steps only complete the stencils of those between. Each step that is added
        multiplies the weight of older ones by `retention`. Steps off the surface are gaps.
        """
        views, moments, sigma = deepcopy(self.views), self.moments, self.sigma
        for first in range(0, len(steps) - 2 * self.lag, STEPS_AT_ONCE):
            part = steps[first : first + STEPS_AT_ONCE + 2 * self.lag]
            functions, on_surface = sigma.basis.expand(part.values)
            part = part.with_values(functions).where(on_surface)
            stencils = self.scales.stencils(part.with_values(part.values @ sigma.weights.T), self.lag)
            if not len(stencils.centres):
                continue
            summed = stencils.thinned(1 + int(moments.count // DENSE_STEPS) if moments else 1)
            newer = RunningMoments.of(part.values, sigma.weights, summed, self.scales.units, self.sources)
            moments = moments.then(newer, retention**newer.count) if moments else newer
            points = part.values @ self.coordinates.weights.T
            before, after = points[stencils.centres - self.cell_lag], points[stencils.centres]
            for view in views:
                view.moments.update(before.take(view.axes, 1), after.take(view.axes, 1), retention)
        return replace(self, views=views, moments=moments)

    def to_arrays(self) -> Arrays:
        return {
            "coordinates": self.coordinates.to_arrays(),
            "sources": self.sources,
            "parts": self.parts,
            "units": self.units,
            "lag": self.lag,
            "cell_lag": self.cell_lag,
            "views": [{"axes": view.axes, "moments": view.moments.to_arrays()} for view in self.views],
            "sigma_weights": self.sigma.weights,
            "scales": self.scales._asdict(),
            "moments": optional(self.moments),
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int) -> Self:
        sources, parts = saved.integers("sources", least=1), saved.integers("parts", least=1)
        saved.require(0 < (size := sum(sources)) == sum(parts) <= MOST_DIMENSIONS, "sources")
        lag, cell_lag = saved.integer("lag", least=1), saved.integer("cell_lag", least=1)
        saved.require(cell_lag <= lag, "cell_lag")
        views = []
        for view, axes in zip(saved.parts("views"), viewed_axes(sources), strict=True):
            view.require(view.integers("axes") == axes, "axes")
            views.append(View(axes, LocalMoments.from_arrays(view.part("moments"), len(axes))))
        coordinates, moments = (
            SmoothMap.from_arrays(saved.part("coordinates"), width, size),
            saved.optional("moments"),
        )
        return cls(
            coordinates=coordinates,
            sources=sources,
            parts=parts,
            units=saved.array("units", width),
            lag=lag,
            cell_lag=cell_lag,
            views=tuple(views),
            sigma=SmoothMap(coordinates.basis, saved.array("sigma_weights", *coordinates.weights.shape)),
            scales=MotionScales(saved.array("scales.units", size, 2), saved.array("scales.limits", size)),
            moments=RunningMoments.from_arrays(moments, sources, coordinates.weights.shape[1])
            if moments
            else None,
        )


def viewed_axes(sources: Sources) -> list[tuple[int, ...]]:
    """Each view's axes: two of different sources, or one source's own together with one more."""
    every = range(sum(sources))
    widened = {tuple(sorted({*own, k})) for own in axes_of(sources) for k in every if k not in own}
    return sorted({*cross_pairs(sources), *widened}) or [tuple(every)]


def empty_views(points: np.ndarray, sources: Sources) -> tuple[View, ...]:
    """Views whose grids are sized for the chart's `points` (steps, N)."""

    def view(axes: tuple[int, ...]) -> View:
        cells = np.clip(len(points) / STEPS_PER_CELL, max(16, 2 ** len(axes)), MOST_CELLS[len(axes)])
        return View(axes, LocalMoments.covering(points[:, axes], int(cells ** (1 / len(axes)) + 1e-9)))

    return tuple(map(view, viewed_axes(sources)))
