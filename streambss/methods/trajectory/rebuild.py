"""One rebuild: fit candidate maps, keep the best, and test what has been published."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streambss.methods.trajectory.fit import Chart, integrated_map, invariant_map, lay_chart
from streambss.moments.sampling import thinned
from streambss.moments.store import Stretches
from streambss.separation.basis import SmoothMap
from streambss.separation.chart import robust_units
from streambss.separation.continuity import relabelling
from streambss.separation.cubature import Cells
from streambss.separation.factorisation import misfit
from streambss.separation.invariants import InvariantMap, invariant_maps
from streambss.separation.linear import DegenerateError
from streambss.separation.pauses import outside_pauses
from streambss.separation.verdict import TOO_EARLY, Assessment, Verdict, decide, measure

FEWEST_ROWS = 600  # for a first model
JUDGED_ROWS = 16_000
TESTED_SHARE = 2 / 3  # of a stream: the first models' rows say little about the present one
OUTGROWN = 1.25  # times the rows that a chart was laid from
TOLERATED = 1.2  # times the misfit of the model in use, for a chart that replaces an outgrown one
CLEARLY_BETTER = 0.7  # for any other new chart, which costs the moments' longer memory


@dataclass(frozen=True)
class Outcome:
    rows_stored: int  # when the snapshot was taken
    assessment: Assessment
    fitted: bool = False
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
    verdict: Verdict  # so far
    fit_due: bool  # otherwise the rows are only tested, unless that test goes badly
    may_lay: bool  # a new chart, where there is a working one
    frozen: bool
    route: str
    retention: float
    noise_rows: int
    common_units: bool

    def rebuild(self) -> Outcome:
        if len(self.features) < FEWEST_ROWS:
            return Outcome(self.rows_stored, TOO_EARLY)
        kept = outside_pauses(self.features.values / self._units(), self.noise_rows)
        unseen = self.unseen[kept[len(kept) - len(self.unseen) :]]
        if not kept.all():  # the first motion after a pause may have met a map of its noise
            unseen = unseen[max(len(unseen) - round(TESTED_SHARE * kept.sum()), 0) :]
        return replace(self, features=self.features.where(kept), unseen=unseen)._test_or_refit()

    def _test_or_refit(self) -> Outcome:
        if self.frozen or not self.fit_due:
            assessment = self._assess(self.chart, self.model)
            steady = (
                assessment.verdict == self.verdict and assessment.evidence and not assessment.evidence.changed
            )
            if self.frozen or steady:
                return Outcome(self.rows_stored, assessment)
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

        newest = thinned(self.features.values, 2000)
        to_sources = relabelling(chart.coordinates(newest), model(newest))
        return Outcome(
            self.rows_stored,
            self._assess(chart, best_fit),
            fitted=True,
            model=None if model is self.model else model,
            chart=None if chart is self.chart else chart,
            invariant_maps=invariant_maps(Cells.of(chart.moments), to_sources),
        )

    def _fit_charts(self) -> tuple[Chart, list[SmoothMap]]:
        """The chart to go on with, and σ from each chart tried, that one's first."""
        old = self.chart
        if old is None or (self.may_lay and old.laid_from < len(self.features) / OUTGROWN):
            # The store still holds nearly all that the moments do, so finer cells come free.
            new, fresh = self._lay()
            if not (old and self.model) or self._misfit(new, fresh) < TOLERATED * self._misfit(
                new, self.model
            ):
                return new, [fresh]
        try:
            refitted = integrated_map(old, self.features, self.model)
        except DegenerateError:
            new, fresh = self._lay()
            return new, [fresh]
        if self.may_lay and self.verdict != Verdict.SEPARABLE:
            with suppress(DegenerateError):
                new, fresh = self._lay()
                if self._misfit(new, fresh) < CLEARLY_BETTER * self._misfit(new, refitted):
                    return new, [fresh, refitted]
                return old, [refitted, fresh]
        return old, [refitted]

    def _lay(self) -> tuple[Chart, SmoothMap]:
        return lay_chart(self.features, self._units(), self.unseen.shape[1], self.retention, self.model)

    def _units(self) -> np.ndarray:
        values = self.features.values
        return np.ones(values.shape[1]) if self.common_units else robust_units(values)

    def _misfit(self, chart: Chart, candidate: SmoothMap) -> float:
        """Every candidate is judged on the same newest rows."""
        rows = self.features.newest(JUDGED_ROWS)
        return misfit(rows.values / chart.units, rows.holding(candidate(rows.values)), chart.lag)

    def _assess(self, chart: Chart | None, best_fit: SmoothMap | None) -> Assessment:
        if not (chart and best_fit and len(self.unseen)):
            return TOO_EARLY
        rows = self.features.newest(len(self.unseen))
        published, fitted = rows.holding(self.unseen), best_fit(rows.values)
        evidence = measure(rows.values / chart.units, published, fitted, chart.lag, self.noise_rows)
        return decide(evidence, self.unseen.shape[1], self.verdict)
