"""All that the trajectory method knows. Field names here and below are the saved format's keys."""

from dataclasses import dataclass

import numpy as np

from streambss.methods.trajectory.fit import Chart
from streambss.moments.local import ORDER
from streambss.moments.monomials import exponents
from streambss.moments.store import Store
from streambss.separation.basis import SmoothMap
from streambss.separation.invariants import InvariantMap
from streambss.separation.verdict import TOO_EARLY, Assessment


@dataclass
class Learnt:
    store: Store
    pending_samples: np.ndarray  # the front end's, as of the last time that this was read
    rows_made: int = 0  # likewise
    chart: Chart | None = None
    model: SmoothMap | None = None
    models_adopted: int = 0
    rows_learnt: int = 0
    last_fit: int = 0  # the store's row count then
    stream_began: int = 0  # the store's row count at the start of this stream
    assessment: Assessment = TOO_EARLY
    invariant_maps: tuple[InvariantMap, ...] = ()

    def check(self, width: int, dimensions: int) -> None:
        """Raise ValueError unless the arrays fit together: the kernels do not check their indices."""
        store, rows = self.store, len(self.store.label)
        reals: list[tuple[np.ndarray, tuple[int, ...]]] = [
            (self.pending_samples, (self.pending_samples.size,))
        ]
        reals += [(store.features, (rows, width)), (store.published, (rows, dimensions))]
        counters = [(store.label, (rows,)), (store.clock, (2,))]
        sizes = [rows, self.rows_made + 1]
        for smooth in filter(None, (self.model, self.chart.coordinates if self.chart else None)):
            components, bumps = smooth.basis.centres.shape
            reals += [(smooth.basis.origin, (width,)), (smooth.basis.projection, (width, components))]
            reals += [(smooth.basis.centres, (components, bumps))]
            reals += [(smooth.weights, (dimensions, components + bumps))]
        if self.chart:
            moments = self.chart.moments
            across, lag = moments.edges.shape[-1] + 1, len(moments.recent)
            cells, terms = across**dimensions, len(exponents(dimensions, ORDER))
            reals += [(moments.edges, (dimensions, across - 1)), (moments.speed_limit, (dimensions,))]
            reals += [(moments.recent, (lag, dimensions)), (moments.means, (cells, 2, dimensions))]
            reals += [(moments.sums, (cells, terms)), (self.chart.units, (width,))]
            counters += [(moments.clock, (2,)), (moments.touched, (cells,))]
            sizes += [lag, self.chart.lag]
        for arrays, dtype in ((reals, np.float64), (counters, np.int64)):
            if any(array.shape != shape or array.dtype != dtype for array, shape in arrays):
                raise ValueError("an array has the wrong shape or type")
        if min(sizes) < 1:
            raise ValueError("a size is not positive")
