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
# For a first model with anything but one or two 1-D sources, which is often wrong on fewer rows.
FEWEST_ROWS_IF_COMPLEX = 2000
TESTED_SHARE = 2 / 3  # test this newest share of a stream; older rows were mapped by early, poorer models
OUTGROWN = 1.25  # a chart is outgrown once the store has this many times the rows that it was fitted to
TOLERATED_MISFIT = 1.2  # an outgrown chart's replacement may have this many times the current model's misfit
# Any other new chart must reduce the misfit by this factor, because it discards the old moments, which
# remember more rows than the store.
CLEARLY_BETTER = 0.7
KNOWN_SURFACE_ROWS = 4000  # tested rows needed to trust the surface; with fewer, even noise seems to fit one
RELEARN_ROWS = 1500  # after this many rows off the surface, the mixture is learnt afresh


@dataclass(frozen=True)
class StateOutcome:
    rows_stored: int  # when the snapshot was taken
    assessment: StateAssessment
    fitted: bool = False
    model: StateModel | None = None  # only if it beat the one in use
    chart: Chart | None = None  # only if a new one was fitted and kept
    invariant_maps: tuple[InvariantMap, ...] | None = None
    relevant_rows: int | None = None  # after a change of mixture, how many of the newest rows to keep
    gain: GainChange | None = None
    matches: tuple[Match, ...] | None = None  # only if they were renewed


@dataclass(frozen=True)
class StateSnapshot:
    features: Segments
    unseen: np.ndarray  # σ as published for the newest rows of `features`, which are to be tested
    unfitted_rows: int  # how many of the newest rows arrived after the last fit
    rows_stored: int
    chart: Chart | None
    model: StateModel | None
    assessment: StateAssessment  # from the previous rebuild
    fit_due: bool  # otherwise the rows are only tested, unless that test goes badly
    may_fit_chart: bool  # whether a working chart may be replaced
    may_regroup: bool  # whether the number or sizes of the sources may change
    may_wait: bool  # whether more rows will come, so that a first model can be put off
    frozen: bool
    requested: Sources | None
    route: str
    retention: float
    noise_rows: int
    is_spectrum: bool
    # Reused, because each selector caches its misfits.
    _selectors: dict[Chart, ModelSelector] = field(default_factory=dict, init=False)

    def rebuild(self) -> StateOutcome:
        if len(self.features) < FEWEST_ROWS:
            return StateOutcome(self.rows_stored, TOO_EARLY)
        kept = outside_pauses(self.features.values / self._units(), self.noise_rows)
        unseen = self.unseen[kept[len(kept) - len(self.unseen) :]]
        if not kept.all():  # the first motion after a pause may have been mapped by a model fitted to noise
            unseen = unseen[max(len(unseen) - round(TESTED_SHARE * kept.sum()), 0) :]
        unfitted = int(kept[::-1][: self.unfitted_rows].sum())
        moving = replace(self, features=self.features.where(kept), unseen=unseen, unfitted_rows=unfitted)
        if outliers := moving._rows_since_change():
            if gain := moving._gain_change(outliers):
                since = len(kept) - int(np.flatnonzero(kept)[-gain.rows])
                had_changed = self.assessment.reason.code == ReasonCode.MIXTURE_CHANGED
                assessment = undecided(ReasonCode.GAIN_CHANGED) if had_changed else self.assessment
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
        return bool(evidence and evidence.rows >= KNOWN_SURFACE_ROWS and evidence.hidden < MOST_HIDDEN)

    def _relearn(self, rows: int) -> StateOutcome | None:
        """Fit a new model to the newest `rows` alone.

        Returns None, so that the old model is kept, if the disturbance is brief or too complex to model.
        """
        if rows >= RELEARN_ROWS and not self.frozen:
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
            assessment = self._assess(self.chart, self._integrated_stand_in())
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

    def _integrated_stand_in(self) -> StateModel | None:
        """On the `invariants` route, an integrated model from which to measure `least_dependence`.

        The paper's route often fails on separable data, so its own σ cannot show that they are
        inseparable.
        """
        if self.route == "invariants" and self.chart and len(self.chart.sources) > 1:
            return integrated_model(self.chart, self.features, self.model)
        return None

    def _refit(self) -> StateOutcome:
        chart, fitted = self._fit_charts()
        is_early = (
            self.may_wait
            and not (self.model or self.requested)
            and len(self.features) < FEWEST_ROWS_IF_COMPLEX
        )
        if is_early and chart.sources not in ((1,), (1, 1)):
            return StateOutcome(self.rows_stored, TOO_EARLY)
        selector = self._selector(chart)
        incumbent = [self.model] if self.model and _same_source_sizes(self.model, chart) else []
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
        """The chart to keep, and a model from each chart tried, with the kept chart's first."""
        old, model = self.chart, self.model
        if not (old and model):
            new, fresh = self._new_chart()
            return new, [fresh]
        # A growing store holds nearly every row in the moments, so a new chart with finer cells loses
        # nothing.
        outgrown = old.fitted_rows < len(self.features) / OUTGROWN
        new_fit = None
        if self.may_fit_chart and (outgrown or not self._is_promising()):
            new_fit = new, fresh = self._new_chart()
            selector = self._selector(new)
            if not _same_source_sizes(model, new):
                if self.may_regroup and selector.prefers_sources_of(fresh, model):
                    return new, [fresh]
                new_fit = None
            elif len(new.sources) == 1 or (
                outgrown and selector.misfit(fresh) < TOLERATED_MISFIT * selector.misfit(model)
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
        is_near = evidence and evidence.least_dependence < INDEPENDENT and evidence.hidden < MOST_HIDDEN / 3
        return self.assessment.verdict == Verdict.SEPARABLE or bool(is_near)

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
        """Test the published σ. Without `best_fit`, that σ also gives `least_dependence`."""
        if not (chart and self.model):
            return TOO_EARLY
        if len(chart.sources) == 1:
            # Test on training rows: a split that fails even there suggests one source.
            rows = self.features.newest(round(TESTED_SHARE * len(self.features)))
            published = fitted = chart.coordinates(rows.values)
            parts = chart.parts
        else:
            rows = self.features.newest(len(self.unseen))
            published, parts = self.unseen, self.model.sources
            fitted = best_fit.sigma(rows.values) if best_fit else published
        evidence = measure(
            rows.values / chart.units, rows.with_values(published), fitted, parts, chart.lag, self.noise_rows
        )
        return decide(evidence, self.model.sources, self.assessment.verdict)


def _same_source_sizes(model: StateModel, chart: Chart) -> bool:
    return sorted(model.sources) == sorted(chart.sources)


def rebuild_and_rematch(
    snapshot: StateSnapshot, calibrator: Calibrator, matches: tuple[Match, ...]
) -> StateOutcome:
    """Rebuild, then match the profiles again: after every fit or, if frozen, while any is unmatched."""
    outcome = snapshot.rebuild()
    chart, model = outcome.chart or snapshot.chart, outcome.model or snapshot.model
    has_unmatched = any(match.identity is None for match in matches)
    if not (matches and chart and model and (outcome.fitted or (snapshot.frozen and has_unmatched))):
        return outcome
    features = snapshot.features.newest(outcome.relevant_rows or len(snapshot.features))
    return replace(outcome, matches=calibrator.rematched(matches, features, chart, model))
