"""All that the trajectory method knows. Field names here and below are the saved format's keys."""

from dataclasses import dataclass

import numpy as np

from streambss.core.numerics.monomials import exponents
from streambss.core.results import InvariantMap
from streambss.core.sources import MOST_DIMENSIONS
from streambss.methods.states.calibration.matching import Match
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.chart.chart import Chart, viewed_axes
from streambss.methods.states.drift.monitor import DriftMonitor
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.moments.local import ORDER
from streambss.methods.states.moments.store import RowStore
from streambss.methods.states.verdict.decision import TOO_EARLY, Assessment


@dataclass
class FittedStates:
    store: RowStore
    pending_samples: np.ndarray  # the front end's, as of the last time that this was read
    rows_made: int = 0  # likewise
    chart: Chart | None = None
    model: StateModel | None = None
    models_adopted: int = 0
    rows_learnt: int = 0
    last_fit: int = 0  # the store's row count then
    stream_began: int = 0  # the store's row count at the start of this stream
    assessment: Assessment = TOO_EARLY
    invariant_maps: tuple[InvariantMap, ...] = ()
    vigil: DriftMonitor | None = None  # the method supplies one
    matches: tuple[Match, ...] | None = None  # one for each profile, if there are any

    def check(self, width: int) -> None:
        """Raise ValueError unless the arrays fit together: the kernels do not check their indices."""
        store, chart, model, rows = self.store, self.chart, self.model, len(self.store.label)
        dimensions = sum(model.sources) if model else 0
        reals: list[tuple[np.ndarray, tuple[int, ...]]] = [
            (self.pending_samples, (self.pending_samples.size,))
        ]
        reals += [(store.features, (rows, width)), (store.published, (rows, dimensions))]
        counters = [(store.label, (rows,)), (store.clock, (3,))]
        sizes = [rows, self.rows_made + 1, MOST_DIMENSIONS + 1 - dimensions]
        if chart or model or any(match.identity is not None for match in self.matches or ()):
            if not (chart and model and _same_sources(chart, model)):
                raise ValueError("the chart and the model have different sources")
            reals += [(chart.units, (width,)), (model.loadings, (dimensions, width))]
            sizes += [chart.lag, *model.sources, *chart.parts]
            maps = [(smooth, dimensions) for smooth in (model.sigma, model.published, chart.coordinates)]
            for smooth, outputs in maps + _calibrated_maps(self.matches or (), model):
                components, bumps = smooth.basis.centres.shape
                reals += [(smooth.basis.origin, (width,)), (smooth.basis.projection, (width, components))]
                reals += [(smooth.basis.centres, (components, bumps))]
                reals += [(smooth.weights, (outputs, components + bumps))]
            for view in chart.views:
                moments, axes = view.moments, len(view.axes)
                across, lag = moments.edges.shape[-1] + 1, len(moments.recent)
                cells, terms = across**axes, len(exponents(axes, ORDER))
                reals += [(moments.edges, (axes, across - 1)), (moments.speed_limit, (axes,))]
                reals += [(moments.recent, (lag, axes)), (moments.means, (cells, 2, axes))]
                reals += [(moments.sums, (cells, terms))]
                counters += [(moments.clock, (2,)), (moments.touched, (cells,))]
                sizes += [lag]
        for arrays, dtype in ((reals, np.float64), (counters, np.int64)):
            if any(array.shape != shape or array.dtype != dtype for array, shape in arrays):
                raise ValueError("an array has the wrong shape or type")
        if min(sizes) < 1:
            raise ValueError("a size is out of range")


def _same_sources(chart: Chart, model: StateModel) -> bool:
    return (
        sorted(chart.sources) == sorted(model.sources)
        and sum(chart.parts) == sum(chart.sources) <= MOST_DIMENSIONS
        and len(set(model.identities)) == len(model.sources)
        and [view.axes for view in chart.views] == viewed_axes(chart.sources)
    )


def _calibrated_maps(matches: tuple[Match, ...], model: StateModel) -> list[tuple[SmoothMap, int]]:
    """Each with its number of outputs."""
    maps, sizes = [], dict(zip(model.identities, model.sources, strict=True))
    for match in matches:
        if match.identity is not None:
            if not match.standard or sizes.get(match.identity) != len(match.take.coordinates):
                raise ValueError("a profile does not fit its source")
            maps.append((match.standard, sizes[match.identity]))
    return maps
