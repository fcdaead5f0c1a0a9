"""One rebuild: fit candidate maps, keep the best, and test what has been published."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from streambss.core.results import InvariantMap
from streambss.core.sources import Sources
from streambss.core.verdict import TOO_EARLY, DegenerateError, ReasonCode, Verdict, undecided
from streambss.methods.states.calibration.calibrator import Calibrator
from streambss.methods.states.calibration.matching import Match
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.chart.surface import generalises
from streambss.methods.states.drift.change import rows_at_rest, rows_off_surface
from streambss.methods.states.drift.gain import GainChange, gain_change
from streambss.methods.states.features.pauses import outside_pauses
from streambss.methods.states.features.scaling import robust_units
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.echo import delay_compensated_map
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.fit.new_chart import ChartSettings, fit_chart
from streambss.methods.states.fit.routes import integrated_model, invariant_maps_of, invariant_model
from streambss.methods.states.fit.selection import ModelSelector
from streambss.methods.states.verdict.decision import (
    INDEPENDENT,
    MOST_HIDDEN,
    StateAssessment,
    decide,
    measure,
)

FEWEST_ROWS = 600  # for a first model
FEWEST_FOR_MANY = 2000  # for one with more to find than two simple sources, which fewer often get wrong
TESTED_SHARE = 2 / 3  # of a stream: the first models' rows say little about the present one
OUTGROWN = 1.25  # times the rows that a chart was new_fit from
TOLERATED = 1.2  # times the misfit of the model in use, for a chart that replaces an outgrown one
CLEARLY_BETTER = 0.7  # for any other new chart, which costs the moments' longer memory
KNOWN_ROWS = 4000  # tested; on fewer, even noise seems to lie on a surface
LASTING_ROWS = 1500  # off the surface for this long, the mixture is learnt afresh


@dataclass(frozen=True)
class StateOutcome:
    rows_stored: int  # when the snapshot was taken
    assessment: StateAssessment
    fitted: bool = False
    model: StateModel | None = None  # only if it beat the one in use
    chart: Chart | None = None  # only if a new one was new_fit and kept
    invariant_maps: tuple[InvariantMap, ...] | None = None
    relevant_rows: int | None = None  # if the older ones are of another mixture
    gain: GainChange | None = None
    matches: tuple[Match, ...] | None = None  # only if they were renewed


@dataclass(frozen=True)
class StateSnapshot:
    features: Segments
    unseen: np.ndarray  # σ as published for the newest rows of `features`, which are to be tested
    unfitted_rows: int  # the newest, which came after the last fit
    rows_stored: int
    chart: Chart | None
    model: StateModel | None
    assessment: StateAssessment  # so far
    fit_due: bool  # otherwise the rows are only tested, unless that test goes badly
    may_fit_chart: bool  # a new chart, where there is a working one
    may_regroup: bool  # into other sources
    may_wait: bool  # for more rows, before a first model
    frozen: bool
    requested: Sources | None
    route: str
    retention: float
    noise_rows: int
    is_spectrum: bool
    _selectors: dict[Chart, ModelSelector] = field(
        default_factory=dict, init=False
    )  # they remember their findings

    def rebuild(self) -> StateOutcome:
        if len(self.features) < FEWEST_ROWS:
            return StateOutcome(self.rows_stored, TOO_EARLY)
        kept = outside_pauses(self.features.values / self._units(), self.noise_rows)
        unseen = self.unseen[kept[len(kept) - len(self.unseen) :]]
        if not kept.all():  # the first motion after a pause may have met a map of its noise
            unseen = unseen[max(len(unseen) - round(TESTED_SHARE * kept.sum()), 0) :]
        unfitted = int(kept[::-1][: self.unfitted_rows].sum())
        moving = replace(self, features=self.features.where(kept), unseen=unseen, unfitted_rows=unfitted)
        if outliers := moving._rows_since_change():
            if gain := moving._gain_change(outliers):
                since = len(kept) - int(np.flatnonzero(kept)[-gain.rows])
                was_doubted = self.assessment.reason.code == ReasonCode.MIXTURE_CHANGED
                assessment = undecided(ReasonCode.GAIN_CHANGED) if was_doubted else self.assessment
                return StateOutcome(self.rows_stored, assessment, gain=gain._replace(rows=since))
            if relearnt := moving._relearn(outliers):
                return replace(relearnt, relevant_rows=len(kept) - int(np.flatnonzero(kept)[-outliers]))
            return StateOutcome(self.rows_stored, undecided(ReasonCode.MIXTURE_CHANGED))
        try:
            return moving._test_or_refit()
        except DegenerateError as cause:
            return StateOutcome(self.rows_stored, cause.assessment)

    def _rows_since_change(self) -> int:
        if not (self.chart and self.model and self._surface_is_known()):
            return 0
        features, sigma = self.features.values, self.model.sigma
        off_surface = rows_off_surface(features, self.chart.units, sigma, len(features) - self.unfitted_rows)
        return off_surface or rows_at_rest(features, sigma, self.chart.lag)

    def _gain_change(self, outliers: int) -> GainChange | None:
        if self.frozen or not (self.may_wait and self.chart and self.model):  # a whole file has one gain
            return None
        return gain_change(
            self.features.values, outliers, self.chart.units, self.model.sigma, self.is_spectrum
        )

    def _surface_is_known(self) -> bool:
        has_changed = self.assessment.reason.code in (ReasonCode.MIXTURE_CHANGED, ReasonCode.GAIN_CHANGED)
        if has_changed or self.assessment.verdict in (Verdict.SEPARABLE, Verdict.INSEPARABLE):
            return True
        evidence = self.assessment.evidence
        return bool(evidence and evidence.rows >= KNOWN_ROWS and evidence.hidden < MOST_HIDDEN)

    def _relearn(self, rows: int) -> StateOutcome | None:
        """From the newest rows alone. A passing disturbance, or one too complex to follow, erases nothing."""
        if rows >= LASTING_ROWS and not self.frozen:
            recent = replace(self, features=self.features.newest(rows), unseen=self.unseen[:0])
            with suppress(DegenerateError):
                chart, model = recent._new_chart()
                if recent._selector(chart).resolves(model) and generalises(
                    recent.features.values / chart.units, model.sigma(recent.features.values)
                ):
                    return recent._adopting(chart, model, model)
        return None

    def _test_or_refit(self) -> StateOutcome:
        if self.frozen or not self.fit_due:
            assessment = self._assess(self.chart, self._better_map())
            steady = (
                assessment.verdict == self.assessment.verdict
                and assessment.evidence
                and not assessment.evidence.changed
            )
            if self.frozen or steady:
                return StateOutcome(self.rows_stored, assessment)
        if len(self.features) < FEWEST_ROWS:
            return StateOutcome(self.rows_stored, TOO_EARLY)
        return self._refit()

    def _better_map(self) -> StateModel | None:
        """The paper's route often fails on separable data, so its own σ cannot show that they are not."""
        if self.route == "invariants" and self.chart and len(self.chart.sources) > 1:
            return integrated_model(self.chart, self.features, self.model)
        return None

    def _refit(self) -> StateOutcome:
        chart, fitted = self._fit_charts()
        is_early = (
            self.may_wait and not (self.model or self.requested) and len(self.features) < FEWEST_FOR_MANY
        )
        if is_early and chart.sources not in ((1,), (1, 1)):
            return StateOutcome(self.rows_stored, TOO_EARLY)
        selector = self._selector(chart)
        incumbent = [self.model] if self.model and _alike(self.model, chart) else []
        if self.route == "invariants" and len(chart.sources) > 1:
            model = selector.best([*incumbent, invariant_model(chart, self.features, self.model)])
            return self._adopting(chart, model, fitted[0])
        model = selector.best(incumbent + fitted)
        return self._adopting(chart, model, model)

    def _adopting(self, chart: Chart, model: StateModel, best_fit: StateModel) -> StateOutcome:
        changed = model is not self.model
        if changed:
            delay_compensated = delay_compensated_map(
                model.sigma, self.features, chart.units, chart.lag, self.noise_rows
            )
            model = replace(model, delay_compensated=delay_compensated)
        same_sources = self.model and model.identities == self.model.identities
        tested = replace(self, model=model, unseen=self.unseen if same_sources else self.unseen[:0])
        return StateOutcome(
            self.rows_stored,
            tested._assess(chart, best_fit),
            fitted=True,
            model=model if changed else None,
            chart=None if chart is self.chart else chart,
            invariant_maps=invariant_maps_of(model, chart, self.features),
        )

    def _fit_charts(self) -> tuple[Chart, list[StateModel]]:
        """The chart to go on with, and σ from each chart tried, that one's first."""
        old, model = self.chart, self.model
        if not (old and model):
            new, fresh = self._new_chart()
            return new, [fresh]
        # While the store holds nearly all that the moments do, finer cells come free.
        outgrown = old.fitted_rows < len(self.features) / OUTGROWN
        new_fit = None
        if self.may_fit_chart and (outgrown or not self._is_promising()):
            new_fit = new, fresh = self._new_chart()
            selector = self._selector(new)
            if not _alike(model, new):
                if self.may_regroup and selector.prefers_sources_of(fresh, model):
                    return new, [fresh]
                new_fit = None
            elif len(new.sources) == 1 or (
                outgrown and selector.misfit(fresh) < TOLERATED * selector.misfit(model)
            ):
                return new, [fresh]
        if len(old.sources) == 1:
            return old, [model]
        try:
            refitted = integrated_model(old, self.features, model)
        except DegenerateError:
            new, fresh = new_fit or self._new_chart()
            return new, [fresh]
        if new_fit and selector.misfit(fresh) < CLEARLY_BETTER * selector.misfit(refitted):
            return new, [fresh, refitted]
        return old, [refitted, fresh] if new_fit else [refitted]

    def _is_promising(self) -> bool:
        """Whether the sources are probably the right ones, so that only the map needs work."""
        evidence = self.assessment.evidence
        nearly = evidence and evidence.least_dependence < INDEPENDENT and evidence.hidden < MOST_HIDDEN / 3
        return self.assessment.verdict == Verdict.SEPARABLE or bool(nearly)

    def _new_chart(self) -> tuple[Chart, StateModel]:
        settings = ChartSettings(self._units(), self.noise_rows, self.retention, self.requested, self.model)
        return fit_chart(self.features, settings)

    def _units(self) -> np.ndarray:
        values = self.features.values
        return np.ones(values.shape[1]) if self.is_spectrum else robust_units(values)

    def _selector(self, chart: Chart) -> ModelSelector:
        if chart not in self._selectors:
            self._selectors[chart] = ModelSelector(self.features, chart, self.noise_rows)
        return self._selectors[chart]

    def _assess(self, chart: Chart | None, best_fit: StateModel | None) -> StateAssessment:
        """Without `best_fit`, the published rows stand for the best map too."""
        if not (chart and self.model):
            return TOO_EARLY
        if len(chart.sources) == 1:  # a failed cut is the stronger evidence for having seen the rows
            rows = self.features.newest(round(TESTED_SHARE * len(self.features)))
            published = fitted = chart.coordinates(rows.values)
            parts = chart.parts
        else:
            rows = self.features.newest(len(self.unseen))
            published, parts = self.unseen, self.model.sources
            fitted = best_fit.sigma(rows.values) if best_fit else published
        evidence = measure(
            rows.values / chart.units, rows.holding(published), fitted, parts, chart.lag, self.noise_rows
        )
        return decide(evidence, self.model.sources, self.assessment.verdict)


def _alike(model: StateModel, chart: Chart) -> bool:
    return sorted(model.sources) == sorted(chart.sources)


def rebuild_and_rematch(
    snapshot: StateSnapshot, calibrator: Calibrator, matches: tuple[Match, ...]
) -> StateOutcome:
    """Profiles are matched again with each fit, and against a frozen map until they are all matched."""
    outcome = snapshot.rebuild()
    chart, model = outcome.chart or snapshot.chart, outcome.model or snapshot.model
    is_open = any(match.identity is None for match in matches)
    if not (matches and chart and model and (outcome.fitted or (snapshot.frozen and is_open))):
        return outcome
    features = snapshot.features.newest(outcome.relevant_rows or len(snapshot.features))
    return replace(outcome, matches=calibrator.rematched(matches, features, chart, model))
