"""One rebuild: fit candidate maps, keep the best, and test what has been published."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from streambss.methods.trajectory.fit import Chart, integrated_map, invariant_map, lay_chart
from streambss.moments.store import Stretches
from streambss.separation.basis import SmoothMap
from streambss.separation.chart import MOST_ROWS, robust_units
from streambss.separation.continuity import relabelling
from streambss.separation.cubature import Cells
from streambss.separation.factorisation import misfit
from streambss.separation.invariants import InvariantMap, invariant_maps
from streambss.separation.linear import DegenerateError
from streambss.separation.verdict import TOO_EARLY, Assessment, Verdict, assess

FEWEST_ROWS = 600  # for a first model
FEWEST_JUDGED_ROWS = 3000
OUTGROWN = 1.4  # times the rows that a chart was laid from
# A new chart's misfit may be this many times the old one's. While the store still holds all that
# the moments do, finer cells come free; later, a new chart costs the moments' longer memory.
YOUNG_TOLERANCE, MATURE_TOLERANCE = 1.2, 0.7


@dataclass(frozen=True)
class Outcome:
    rows_stored: int  # when the snapshot was taken
    assessment: Assessment
    model: SmoothMap | None = None  # only if it beat the one in use
    chart: Chart | None = None  # only if a new one was laid and kept
    invariant_maps: tuple[InvariantMap, ...] | None = None


@dataclass(frozen=True)
class Snapshot:
    features: Stretches
    unseen: np.ndarray  # σ as published for the newest rows of `features`, which are to be tested
    rows_stored: int
    chart: Chart | None
    model: SmoothMap | None
    settled: bool  # whether the chart has proved itself
    frozen: bool
    route: str
    retention: float
    noise_rows: int
    common_units: bool

    def rebuild(self) -> Outcome:
        if self.frozen:
            return Outcome(self.rows_stored, self._assess(self.chart, self.model, None))
        if len(self.features) < FEWEST_ROWS:
            return Outcome(self.rows_stored, TOO_EARLY)
        try:
            return self._refit()
        except DegenerateError as cause:
            return Outcome(self.rows_stored, Assessment(Verdict.UNDECIDED, str(cause)))

    def _refit(self) -> Outcome:
        chart, fitted = self._fit_charts()
        judge = partial(self._misfit, chart)
        incumbent = [self.model] if self.model else []  # first, so that it wins a tie
        if self.route == "invariants":
            best_fit = fitted[0]
            model = min([*incumbent, invariant_map(chart, self.features, self.model)], key=judge)
        else:
            model = best_fit = min(incumbent + fitted, key=judge)

        newest = self.features.newest(FEWEST_JUDGED_ROWS).values
        to_sources = relabelling(chart.coordinates(newest), model(newest))
        return Outcome(
            self.rows_stored,
            self._assess(chart, model, best_fit),
            model=None if model is self.model else model,
            chart=None if chart is self.chart else chart,
            invariant_maps=invariant_maps(Cells.of(chart.moments), to_sources),
        )

    def _fit_charts(self) -> tuple[Chart, list[SmoothMap]]:
        """The chart to go on with, and σ from each chart tried, that one's first."""
        old, refitted = self.chart, None
        if old:
            with suppress(DegenerateError):
                refitted = integrated_map(old, self.features, self.model)
        if not (old and refitted):
            new = self._lay()
            return new, [new.coordinates]

        young = old.laid_from < min(len(self.features) / OUTGROWN, MOST_ROWS)
        if young or not self.settled:
            with suppress(DegenerateError):
                new = self._lay()
                tolerance = YOUNG_TOLERANCE if young else MATURE_TOLERANCE
                if self._misfit(new, new.coordinates) < tolerance * self._misfit(new, refitted):
                    return new, [new.coordinates, refitted]
                return old, [refitted, new.coordinates]
        return old, [refitted]

    def _lay(self) -> Chart:
        values = self.features.values
        units = np.ones(values.shape[1]) if self.common_units else robust_units(values)
        return lay_chart(self.features, units, self.unseen.shape[1], self.retention, self.model)

    def _misfit(self, chart: Chart, candidate: SmoothMap) -> float:
        """Every candidate is judged on the same newest rows."""
        rows = self.features.newest(max(FEWEST_JUDGED_ROWS, len(self.features) // 2))
        return misfit(rows.values / chart.units, rows.holding(candidate(rows.values)), chart.lag)

    def _assess(self, chart: Chart | None, model: SmoothMap | None, best_fit: SmoothMap | None) -> Assessment:
        if not (chart and model and len(self.unseen)):
            return TOO_EARLY
        rows = self.features.newest(len(self.unseen))
        fitted = best_fit(rows.values) if best_fit else None
        return assess(
            rows.values / chart.units, rows.holding(self.unseen), fitted, chart.lag, self.noise_rows
        )
