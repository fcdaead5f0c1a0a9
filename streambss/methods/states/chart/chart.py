"""The chart: fixed coordinates on the features' surface, and the moments that accumulate in them."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.sources import MOST_DIMENSIONS, Sources, axes_of, cross_pairs
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.local import LocalMoments

ROWS_PER_CELL = 50
MOST_CELLS = {1: 32, 2: 121, 3: 343, 4: 256, 5: 243, 6: 64}  # by the number of axes in a view


@dataclass(frozen=True)
class View:
    """The local moments over a few of the chart's axes. A grid over all N would grow exponentially."""

    axes: tuple[int, ...]
    moments: LocalMoments


@dataclass(frozen=True, eq=False)
class Chart:
    """The coordinates are σ as it was when the chart was fitted, so later corrections are small."""

    coordinates: SmoothMap
    sources: Sources
    parts: Sources  # equal to `sources` or, for a single source, the sizes of its best split in two
    units: np.ndarray  # (width,) the scale that each feature is divided by
    lag: int  # rows over which the velocity begins to change: `TimeScales.turning_lag`
    fitted_rows: int  # how many rows it was fitted to
    views: tuple[View, ...]

    def update(self, features: np.ndarray, live: np.ndarray | bool = True) -> None:
        """Add consecutive rows to the moments. Rows that are NaN, not `live` or off the surface are gaps."""
        points, usable = self.coordinates.evaluate(features)
        usable &= live
        if np.count_nonzero(usable) < len(usable):
            points[~usable] = np.nan
        for view in self.views:
            view.moments.update(points if len(view.axes) == points.shape[1] else points.take(view.axes, 1))

    def interrupt(self) -> None:
        """The next row does not follow on from the last."""
        for view in self.views:
            view.moments.interrupt()

    def retain(self, retention: float) -> None:
        for view in self.views:
            view.moments.retention = retention

    def copy(self) -> "Chart":
        return replace(self, views=deepcopy(self.views))

    def to_arrays(self) -> Arrays:
        return {
            "coordinates": self.coordinates.to_arrays(),
            "sources": self.sources,
            "parts": self.parts,
            "units": self.units,
            "lag": self.lag,
            "fitted_rows": self.fitted_rows,
            "views": [{"axes": view.axes, "moments": view.moments.to_arrays()} for view in self.views],
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int) -> Self:
        sources, parts = saved.integers("sources", least=1), saved.integers("parts", least=1)
        saved.require(0 < sum(sources) == sum(parts) <= MOST_DIMENSIONS, "sources")
        views = []
        for view, axes in zip(saved.parts("views"), viewed_axes(sources), strict=True):
            view.require(view.integers("axes") == axes, "axes")
            views.append(View(axes, LocalMoments.from_arrays(view.part("moments"), len(axes))))
        return cls(
            coordinates=SmoothMap.from_arrays(saved.part("coordinates"), width, sum(sources)),
            sources=sources,
            parts=parts,
            units=saved.array("units", width),
            lag=saved.integer("lag", least=1),
            fitted_rows=saved.integer("fitted_rows"),
            views=tuple(views),
        )


def viewed_axes(sources: Sources) -> list[tuple[int, ...]]:
    """The axes of each view.

    Fitting σ needs every pair of axes from two different sources. The invariants need each source's own
    axes together with each other axis in turn.
    """
    every = range(sum(sources))
    widened = {tuple(sorted({*own, k})) for own in axes_of(sources) for k in every if k not in own}
    return sorted({*cross_pairs(sources), *widened}) or [tuple(every)]


def seeded_moments(points: Segments, lag: int, retention: float = 1.0) -> LocalMoments:
    """Local moments on a grid sized for `points`, with those points already added."""
    dimensions = points.values.shape[1]
    cells = np.clip(len(points) / ROWS_PER_CELL, max(16, 2**dimensions), MOST_CELLS[dimensions])
    path = np.ascontiguousarray(points.with_gaps())
    across = int(cells ** (1 / dimensions) + 1e-9)
    moments = LocalMoments.covering(path, across=across, lag=lag, retention=retention)
    moments.update(path)
    return moments
