"""One rebuild: fit σ to the moments, replace the chart if that is due, and test what has been published."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from streambss.core.results import InvariantMap
from streambss.core.verdict import TOO_EARLY, DegenerateError, ReasonCode, Verdict, undecided
from streambss.methods.states.calibration.calibrator import Calibrator
from streambss.methods.states.calibration.matching import Match
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.chart.surface import generalises
from streambss.methods.states.drift.change import steps_at_rest, steps_off_surface
from streambss.methods.states.drift.gain import GainChange, gain_change
from streambss.methods.states.features.pauses import outside_pauses
from streambss.methods.states.features.scaling import units_of
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.echo import delay_compensated_map
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.fit.new_chart import FitSettings, fit_chart
from streambss.methods.states.fit.routes import refitted
from streambss.methods.states.fit.selection import ModelSelector
from streambss.methods.states.verdict.decision import (
    StateAssessment,
    decide,
    is_newly_dependent,
    knows_surface,
    measure,
)

FEWEST_STEPS = 600  # for a first model
# For a first model with anything but one or two 1-D sources, which is often wrong on fewer steps.
FEWEST_STEPS_IF_COMPLEX = 2000
TESTED_SHARE = 2 / 3  # test this newest share of a stream; older steps were mapped by early, poorer models
RELEARN_STEPS = 1500  # after this many steps off the surface, the mixture is learnt afresh


class Work(Enum):
    """How much a rebuild does. Each looks for a change of mixture first."""

    TEST = auto()  # only test, because the map is frozen
    CHECK = auto()  # test the newest steps alone, and go on to a fit if they fail
    FIT = auto()  # fit σ to the moments, and test
    CHART = auto()  # as FIT, but also fit a new chart and keep the better one


class ChartFit(NamedTuple):
    chart: Chart
    model: StateModel
    invariant_maps: tuple[InvariantMap, ...]


@dataclass(frozen=True)
class StateOutcome:
    assessment: StateAssessment
    fit: ChartFit | None = None
    changed_steps: int = 0  # how many of the newest steps are of another mixture
    gain: GainChange | None = None
    matches: tuple[Match, ...] | None = None  # only if they were renewed


@dataclass(frozen=True)
class StateSnapshot:
    features: Segments  # the stored steps
    unseen: np.ndarray  # σ as published for the newest of them, which are to be tested
    new_steps: int  # how many of the newest arrived after the last fit
    chart: Chart | None
    model: StateModel | None
    assessment: StateAssessment  # from the previous rebuild
    work: Work
    is_store_whole: bool  # whether the store holds nearly all that the moments do
    settings: FitSettings

    def rebuild(self) -> StateOutcome:
        """`outcome` for a stream, which may also undo a change of gain, or put off a complex first model."""
        outcome = self.outcome(undoes_gain=self.work != Work.TEST)
        is_early = (
            not (self.model or self.settings.requested) and len(self.features) < FEWEST_STEPS_IF_COMPLEX
        )
        if is_early and outcome.fit and outcome.fit.model.sources not in ((1,), (1, 1)):
            return StateOutcome(TOO_EARLY)
        return outcome

    def outcome(self, undoes_gain: bool = False) -> StateOutcome:
        if len(self.features) < FEWEST_STEPS:
            return StateOutcome(TOO_EARLY)
        values, settings = self.features.values, self.settings
        kept = outside_pauses(values / units_of(values, settings.is_spectrum), settings.noise_steps)
        moving = self._where(kept)

        def with_pauses(steps: int) -> int:
            return len(kept) - int(np.flatnonzero(kept)[-steps])

        if outliers := moving._steps_since_change():
            if undoes_gain and (gain := moving._gain_change(outliers)):
                had_changed = self.assessment.reason.code == ReasonCode.MIXTURE_CHANGED
                assessment = undecided(ReasonCode.GAIN_CHANGED) if had_changed else self.assessment
                return StateOutcome(assessment, gain=gain._replace(rows=with_pauses(gain.rows)))
            return replace(moving._relearnt(outliers), changed_steps=with_pauses(outliers))
        try:
            if self.work == Work.TEST:
                return StateOutcome(moving._assess(self.chart, self.model))
            if self.work == Work.CHECK and moving._is_still_independent():
                return StateOutcome(self.assessment)
            return moving._fitted() if len(moving.features) >= FEWEST_STEPS else StateOutcome(TOO_EARLY)
        except DegenerateError as cause:
            return StateOutcome(cause.assessment)

    def _where(self, kept: np.ndarray) -> "StateSnapshot":
        unseen = self.unseen[kept[len(kept) - len(self.unseen) :]]
        if not kept.all():  # the first motion after a pause may have been mapped by a model fitted to noise
            unseen = unseen[max(len(unseen) - round(TESTED_SHARE * kept.sum()), 0) :]
        new_steps = int(kept[::-1][: self.new_steps].sum())
        return replace(self, features=self.features.where(kept), unseen=unseen, new_steps=new_steps)

    def _steps_since_change(self) -> int:
        if not (self.chart and self.model and knows_surface(self.assessment)):
            return 0
        features, sigma = self.features.values, self.model.sigma
        off_surface = steps_off_surface(features, self.chart.units, sigma, len(features) - self.new_steps)
        return off_surface or steps_at_rest(features, sigma, self.chart.lag)

    def _gain_change(self, outliers: int) -> GainChange | None:
        assert self.chart
        assert self.model
        units, is_spectrum = self.chart.units, self.settings.is_spectrum
        return gain_change(self.features.values, outliers, units, self.model.sigma, is_spectrum)

    def _relearnt(self, steps: int) -> StateOutcome:
        """Fit a new chart to the newest `steps` alone, unless they are too few or too complex to model."""
        if steps >= RELEARN_STEPS and self.work != Work.TEST:
            recent = replace(self, features=self.features.newest(steps), unseen=self.unseen[:0])
            with suppress(DegenerateError):
                fit, values = recent._on_new_chart(), recent.features.values
                if recent._selector(fit.chart).resolves(fit.chart) and generalises(
                    values / fit.chart.units, fit.chart.sigma(values)
                ):
                    return StateOutcome(recent._assess(fit.chart, fit.model), fit)
        return StateOutcome(undecided(ReasonCode.MIXTURE_CHANGED))

    def _is_still_independent(self) -> bool:
        assert self.chart
        assert self.assessment.evidence
        published = self.features.newest(len(self.unseen)).with_values(self.unseen)
        return not is_newly_dependent(
            published, self.chart.sources, self.chart.lag, self.assessment.evidence.dependence
        )

    def _fitted(self) -> StateOutcome:
        if not self.chart and self.work != Work.CHART and self.assessment.verdict == Verdict.LEARNING:
            return StateOutcome(TOO_EARLY)
        old = None
        if self.chart and self.model:
            with suppress(DegenerateError):  # a new chart may do better, or else will give the cause
                old = ChartFit(*refitted(self.chart, self.model, self.settings.route))
        fit = self._on_new_chart() if self.work == Work.CHART or not old else old
        if (
            old
            and fit is not old
            and not self._selector(fit.chart).prefers(fit.chart, old.chart, self.is_store_whole)
        ):
            fit = old
        return StateOutcome(self._assess(fit.chart, fit.model), fit)

    def _on_new_chart(self) -> ChartFit:
        features, settings = self.features, self.settings
        was_separable = self.assessment.verdict == Verdict.SEPARABLE and len(self.unseen) > 0
        chart, model, maps = refitted(
            *fit_chart(features, settings, self.model, was_separable), settings.route
        )
        compensated = delay_compensated_map(
            model.sigma, features, chart.units, chart.lag, settings.noise_steps
        )
        return ChartFit(chart, replace(model, delay_compensated=compensated), maps)

    def _selector(self, chart: Chart) -> ModelSelector:
        return ModelSelector(self.features, chart, self.settings.noise_steps)

    def _assess(self, chart: Chart | None, model: StateModel | None) -> StateAssessment:
        """Test the published σ.

        `least_dependence` comes from the chart's σ on either route. The paper's route often fails on
        separable data, so its own σ cannot show that they are inseparable.
        """
        if not (chart and model):
            return TOO_EARLY
        if len(chart.sources) == 1:
            # Test on training steps: a split that fails even there suggests one source.
            steps = self.features.newest(round(TESTED_SHARE * len(self.features)))
            published = chart.coordinates(steps.values)
        elif self.model and model.identities == self.model.identities:
            steps, published = self.features.newest(len(self.unseen)), self.unseen
        else:
            return TOO_EARLY

        def tested(best_fit: np.ndarray) -> StateAssessment:
            scaled, sigma = steps.values / chart.units, steps.with_values(published)
            evidence = measure(scaled, sigma, best_fit, chart.parts, chart.lag, self.settings.noise_steps)
            return decide(evidence, chart.sources, self.assessment.verdict)

        if len(chart.sources) == 1:
            return tested(published)
        # While the published σ passes, there is no need to ask whether a better one would.
        if (
            self.assessment.verdict == Verdict.SEPARABLE
            and (again := tested(published)).verdict == Verdict.SEPARABLE
        ):
            return again
        return tested(chart.sigma(steps.values))


def rebuild_and_rematch(
    snapshot: StateSnapshot, calibrator: Calibrator, matches: tuple[Match, ...]
) -> StateOutcome:
    """Rebuild, then match the profiles again: after every fit or, if frozen, while any is unmatched."""
    outcome = snapshot.rebuild()
    chart, model = outcome.fit[:2] if outcome.fit else (snapshot.chart, snapshot.model)
    has_unmatched = any(match.identity is None for match in matches)
    if not (matches and chart and model and (outcome.fit or (snapshot.work == Work.TEST and has_unmatched))):
        return outcome
    features = snapshot.features.newest(outcome.changed_steps or len(snapshot.features))
    return replace(outcome, matches=calibrator.rematched(matches, features, chart, model))
