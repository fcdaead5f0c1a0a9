"""One rebuild in `sensors` mode: update the map in use, let the others challenge it, and name the sources.

The simplest map comes first. The chart is tried only if the linear map leaves some dependence, and a bent map
only if the chart does too.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streambss.core.numerics.linear import standardised
from streambss.core.numerics.sampling import subsampled
from streambss.core.results import InvariantMap
from streambss.core.sources import MOST_DIMENSIONS, Sources
from streambss.core.verdict import Assessment, DegenerateError, Reason, ReasonCode, Verdict
from streambss.methods.states.chart.centres import COMPONENTS
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.chart.surface import lacks_a_direction
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.fit.naming import Named, Naming, naming_for
from streambss.methods.states.fit.routes import invariant_maps_of
from streambss.methods.states.likelihood.fit import (
    LikelihoodFit,
    Split,
    bent_fit,
    hidden_motion,
    is_clearly_better,
    is_testable,
    linear_fit,
    usable,
    with_held_out,
    with_steps,
)
from streambss.methods.states.likelihood.linear import LinearMap
from streambss.methods.states.likelihood.verdict import (
    held_out_misfit,
    lags_of,
    pairs_of,
    shows_no_dependence,
)
from streambss.methods.states.verdict.decision import (
    DEPENDENT,
    INDEPENDENT,
    MOST_UNEXPLAINED,
    StateAssessment,
    is_promising,
)

NAMING_STEPS = 4000  # on which sources are recognised
# With fewer steps the chart may yet succeed, so coupled outputs are not published, and no surface is bent.
CHART_STEPS = 4000
OTHER_PACE = 4  # the ratio of two sources' lags at which the chart begins to fail

CHANGES = (
    ReasonCode.MIXTURE_CHANGED,
    ReasonCode.GAIN_CHANGED,
    ReasonCode.NEWLY_DEPENDENT,
    ReasonCode.SOURCES_CHANGED,
)


class ChartState(NamedTuple):
    chart: Chart | None
    model: StateModel | None
    assessment: StateAssessment
    steps: int  # of its own, since the mixture last changed

    @property
    def is_promising(self) -> bool:
        return bool(self.model and len(self.model.sources) > 1 and is_promising(self.assessment))

    def has_had_its_chance(self, steps: Segments) -> bool:
        """Whether a bent map should try the surface too. At one pace, the chart ends up better."""
        if self.assessment.verdict == Verdict.INSEPARABLE:
            return True
        if self.steps < CHART_STEPS or not (self.model and self.model.sources == (1, 1)):
            return self.steps >= CHART_STEPS
        lags = lags_of(steps.with_values(self.model.sigma(steps.values)))
        return lags.max() >= OTHER_PACE * lags.min() or self.steps >= 3 * CHART_STEPS


class MapInUse(NamedTuple):
    """What is published."""

    fit: LikelihoodFit | None = None  # None for the chart
    naming: Naming | None = None  # None while only the chart has been used, which names its own sources
    invariant_maps: tuple[InvariantMap, ...] = ()  # of `fit`, in its own order


class Decision(NamedTuple):
    choice: MapInUse
    is_new: bool = False  # whether its fit was made afresh, rather than updated
    has_changed: bool = False  # whether the newest steps are of another mixture


@dataclass(frozen=True)
class Contest:
    steps: Segments  # those stored, or only the unseen ones if they are all that is needed
    unseen: np.ndarray  # the `fit`'s σ on arrival, for those of the newest that no search has seen
    new_steps: int  # how many of the newest the `fit` has not learnt from
    choice: MapInUse
    chart: ChartState  # before the rebuild
    requested: Sources | None
    retention: float
    has_history: bool
    searches: bool  # whether to fit new maps to the steps
    tests: bool  # whether to test all of `unseen`, and not only the new steps for a change
    learns: bool
    is_store_whole: bool  # whether the steps are nearly all that the `fit` has learnt from

    def outcome(self, rebuild_chart: Callable[[], ChartState] | None) -> Decision:
        kept = usable(self.steps) if len(self.steps) else np.empty(0, np.bool_)
        steps, fit = self.steps.where(kept), self.choice.fit
        if fit:
            unseen = self.unseen[kept[len(kept) - len(self.unseen) :]]
            new = steps.newest(int(kept[::-1][: self.new_steps].sum()))
            if fit.has_changed(checked := new.newest(len(unseen)), unseen[len(unseen) - len(checked) :]):
                if fit.assessment.verdict != Verdict.SEPARABLE:
                    return Decision(self.choice, has_changed=True)
                suspicion = Assessment(
                    Verdict.UNDECIDED, Reason(ReasonCode.NEWLY_DEPENDENT), fit.assessment.evidence
                )
                fit = replace(fit, assessment=suspicion)
            elif self.tests and is_testable(steps.newest(len(unseen))):
                fit = fit.tested(steps.newest(len(unseen)), unseen)
            if self.learns:
                fit = with_steps(fit, new, steps, self.retention)
        is_new = False
        if self.searches and len(steps) > 1 and not (fit and fit.is_suspect):
            found, chart = self._searched(steps, fit, rebuild_chart)
            fit, is_new = found, bool(found and (not fit or found.map is not fit.map))
        else:
            chart = rebuild_chart() if rebuild_chart else self.chart
        return Decision(self._named(steps, fit, is_new, chart), is_new)

    def _searched(
        self, steps: Segments, old: LikelihoodFit | None, rebuild_chart: Callable[[], ChartState] | None
    ) -> tuple[LikelihoodFit | None, ChartState]:
        """The fit to publish, or None for the chart."""
        split, chart = Split.of(steps), self.chart
        try:
            best = linear_fit(split, self.requested, old, self.has_history)
        except DegenerateError as cause:
            chart = rebuild_chart() if rebuild_chart else chart
            return old and replace(old, assessment=cause.assessment), chart
        is_bent = bool(old and not isinstance(old.map, LinearMap))
        if old and is_bent and old.assessment.verdict == Verdict.SEPARABLE and not best.is_exact:
            return old, chart
        has_rivals, is_chart_in_use = (
            not (best.needs_no_bend or _is_too_many(best.sources, steps.values)),
            bool(chart.model and not old),
        )
        if rebuild_chart and (has_rivals or (is_chart_in_use and not best.is_exact)):
            chart = rebuild_chart()
        if len(split.held_out) and has_rivals and not chart.is_promising:
            best = bent_fit(split, self.requested, best, on_surface=chart.has_had_its_chance(split.held_out))
        # The map in use has the advantage, unless it is a linear one that knows no more than the store.
        is_kept = False
        if old and len(split.held_out) and (not self.is_store_whole or (is_bent and not best.is_exact)):
            misfit = old.tested(split.held_out, old.map(split.held_out.values)).misfit
            if is_kept := not is_clearly_better(best.misfit, misfit):
                best = replace(old, misfit=misfit)
        is_merged = old and old.sources == (1,) * sum(best.sources) != best.sources
        if (
            old
            and is_merged
            and (old.assessment.verdict == Verdict.SEPARABLE or best.assessment.verdict != Verdict.SEPARABLE)
        ):
            # A failure to split them is no proof that they are one source, so they keep their names.
            best = replace(best, sources=old.sources).tested(split.held_out, best.map(split.held_out.values))
        if self._prefers_chart(best, chart, split.held_out, is_fit_in_use=old is not None):
            return None, chart
        return best if is_kept else with_held_out(best, split, steps), chart

    def _prefers_chart(
        self, fit: LikelihoodFit, state: ChartState, held_out: Segments, is_fit_in_use: bool
    ) -> bool:
        """Only the chart can show that there is a single source, so it wins a tie between two failures."""
        if fit.is_exact:
            return False
        if state.chart and not is_fit_in_use and state.assessment.reason.code in CHANGES:
            return True  # it may be only a passing disturbance
        if fit.needs_no_bend and not state.is_promising:
            return False
        is_oversampled = 2 * state.steps <= len(self.steps) and fit.assessment.verdict != Verdict.SEPARABLE
        if not is_fit_in_use and state.steps < CHART_STEPS and (max(fit.sources) > 1 or is_oversampled):
            return bool(state.model) or state.assessment.verdict == Verdict.LEARNING
        if state.assessment.reason.code == ReasonCode.NOISY_STATES and sum(fit.sources) > 1:
            return False
        if not (state.chart and len(held_out)):
            return bool(state.model) and not is_fit_in_use
        sigma, units = held_out.with_values(state.chart.sigma(held_out.values)), state.chart.units
        hidden = hidden_motion(held_out, sigma.values, np.isfinite(units))
        misfit = held_out_misfit(
            pairs_of(sigma), 1 if lacks_a_direction(held_out.values / units, sigma, 1) else hidden
        )
        # If the state had fewer dimensions than the fit has outputs, these would be far more dependent.
        size = sum(fit.sources)
        is_proven = size > 1 and fit.misfit < (
            2 * DEPENDENT if size > sum(state.chart.sources) else INDEPENDENT
        )
        is_resolved = np.isfinite(misfit) and size == sum(state.chart.sources)
        if is_resolved and (state.assessment.verdict == Verdict.INSEPARABLE or len(fit.sources) == 1):
            return not (shows_no_dependence(fit.assessment) or (is_fit_in_use and is_proven))
        if is_proven and (is_fit_in_use or not state.is_promising):
            return is_clearly_better(misfit, fit.misfit) and state.is_promising
        return not is_clearly_better(fit.misfit, misfit)

    def _named(self, steps: Segments, fit: LikelihoodFit | None, is_new: bool, chart: ChartState) -> MapInUse:
        (old_fit, naming, maps), old_model = self.choice, self.chart.model
        if fit and (is_new or self.tests):
            maps = ()
            if sum(fit.sources) <= MOST_DIMENSIONS:
                with suppress(DegenerateError):
                    maps = invariant_maps_of(steps.with_values(fit.map(steps.values)), fit.sources)
        if fit and old_fit and not is_new:
            is_continuous = isinstance(fit.map, LinearMap) or fit.map is old_fit.map
        elif fit or old_fit:
            is_continuous = False
        else:
            is_continuous = (
                not (naming and chart.model and old_model) or chart.model.identities == old_model.identities
            )
        if is_continuous or not len(steps):
            return MapInUse(fit, naming, maps if fit else ())

        features = subsampled(steps.newest(2 * NAMING_STEPS).values, NAMING_STEPS)
        old = None
        if old_fit and naming:
            old = naming.named(old_fit.map(features), old_fit.sources)
        elif old_model and naming:
            old = naming.named(old_model.published(features), old_model.sources)
        elif old_model:
            old = Named(old_model.descriptors(features), old_model.identities, old_model.next_identity)
        before = (old_fit or self.chart).assessment
        if old and before.verdict != Verdict.SEPARABLE and before.reason.code not in CHANGES:
            old = old._replace(is_provisional=True)
        if fit:
            sigma, sources = fit.map(features), fit.sources
        else:
            assert chart.model
            sigma, sources = chart.model.published(features), chart.model.sources
        is_linear = bool(fit and isinstance(fit.map, LinearMap))
        naming = naming_for(
            features, sigma, sources, is_linear, old, keeps_order=len(set(self.requested or ())) > 1
        )
        return MapInUse(fit, naming, maps if fit else ())


def _is_too_many(sources: Sources, rows: np.ndarray) -> bool:
    """Whether a linear map's outputs are too many for any other map: mostly apart, or filling their space."""
    if (size := sum(sources)) <= MOST_DIMENSIONS or 4 * max(sources) <= size:
        return size > MOST_DIMENSIONS
    some = standardised(subsampled(rows, NAMING_STEPS))
    variances = np.linalg.eigvalsh(some.T @ some)
    return variances[:-COMPONENTS].sum() > MOST_UNEXPLAINED * variances.sum()
