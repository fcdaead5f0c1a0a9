"""One rebuild in `sensors` mode: update the map in use, compare it with new fits, and name the sources.

The simplest map comes first. The chart is tried only if the linear map leaves some dependence, and a bent map
only if the chart does too.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.core.results import InvariantMap
from streambss.core.sources import MOST_DIMENSIONS, Sources
from streambss.core.verdict import Assessment, DegenerateError, Reason, ReasonCode, Verdict
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.naming import Named, Naming, naming_for
from streambss.methods.states.fit.routes import invariant_maps_of
from streambss.methods.states.likelihood.fit import (
    LikelihoodFit,
    Split,
    bent_if_better,
    is_clearly_better,
    is_testable,
    linear_candidate,
    usable,
    with_held_out,
    with_steps,
)
from streambss.methods.states.likelihood.linear import LinearMap
from streambss.methods.states.sensors.selection import (
    CHANGES,
    ChartState,
    has_too_many_outputs,
    prefers_chart,
)

NAMING_STEPS = 4000  # on which sources are recognised


class MapInUse(NamedTuple):
    """The map whose σ is published, and the names of its sources."""

    fit: LikelihoodFit | None = None  # None for the chart
    naming: Naming | None = None  # None while only the chart has been used, which names its own sources
    invariant_maps: tuple[InvariantMap, ...] = ()  # of `fit`, in its own order


class Decision(NamedTuple):
    choice: MapInUse
    is_new: bool = False  # whether its fit was made afresh, rather than updated
    has_changed: bool = False  # whether the newest steps are of another mixture


@dataclass(frozen=True)
class SensorSnapshot:
    """All that one rebuild needs, copied so that it can run in another process."""

    steps: Segments  # the stored steps, or only the new ones if the rebuild needs no more
    unseen: np.ndarray  # the newest steps' σ as it was on arrival, which the test reads
    new_steps: int  # how many of the newest steps the map in use has not learnt from
    choice: MapInUse
    chart: ChartState  # before the rebuild
    requested: Sources | None
    retention: float
    has_history: bool
    searches: bool  # whether to fit new maps to the steps
    tests: bool  # whether to test all of `unseen`, and not only the new steps for a change
    learns: bool  # whether to update the map in use with the new steps
    is_store_whole: bool  # whether `steps` are nearly all that the map in use has learnt from

    def outcome(self, rebuild_chart: Callable[[], ChartState] | None) -> Decision:
        """Test and update the map in use, and search for a better one if that is due.

        `rebuild_chart` is called only if the chart is needed, because it is the costliest candidate.
        """
        kept = usable(self.steps) if len(self.steps) else np.empty(0, np.bool_)
        steps, fit = self.steps.where(kept), self.choice.fit
        if fit:
            unseen = self.unseen[kept[len(kept) - len(self.unseen) :]]
            new = steps.newest(int(kept[::-1][: self.new_steps].sum()))
            if fit.has_changed(checked := new.newest(len(unseen)), unseen[len(unseen) - len(checked) :]):
                if not fit.is_separable:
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
        """Fit each candidate in turn. Returns the fit to publish (None for the chart), and the chart."""
        split, chart = Split.of(steps), self.chart
        try:
            if not old and rebuild_chart and chart.shows_nonlinear_mixing(split.fitted):
                return None, rebuild_chart()
            best = linear_candidate(split, self.requested, old, self.has_history)
        except DegenerateError as cause:
            chart = rebuild_chart() if rebuild_chart else chart
            return old and replace(old, assessment=cause.assessment), chart
        is_bent = bool(old and not isinstance(old.map, LinearMap))
        if old and is_bent and old.is_separable and not best.is_exact:
            return old, chart
        is_too_many = not best.is_exact and has_too_many_outputs(best.sources, steps.values)
        tries_nonlinear = not (best.needs_no_bend or is_too_many)
        is_chart_in_use = bool(chart.model and not old)
        if rebuild_chart and (tries_nonlinear or (is_chart_in_use and not best.is_exact)):
            chart = rebuild_chart()
        if len(split.held_out) and tries_nonlinear and not chart.has_plausible_sources:
            best = bent_if_better(
                split, self.requested, best, on_surface=chart.is_unlikely_to_improve(split.held_out)
            )
        # A candidate must be clearly better to replace the map in use. That margin is waived if the map in
        # use has learnt only from the stored steps, unless it is bent and the candidate is not an exact
        # linear map.
        is_kept = False
        if old and len(split.held_out) and (not self.is_store_whole or (is_bent and not best.is_exact)):
            misfit = old.tested(split.held_out, old.map(split.held_out.values)).misfit
            if is_kept := not is_clearly_better(best.misfit, misfit):
                best = replace(old, misfit=misfit)
        # If the candidate merges sources that were separate, keep the old grouping, and so the old names. The
        # exception is a merged grouping that passes the test where the old one has not.
        if (
            old
            and old.sources == (1,) * sum(best.sources) != best.sources
            and (old.is_separable or not best.is_separable)
        ):
            best = replace(best, sources=old.sources).tested(split.held_out, best.map(split.held_out.values))
        may_chart = is_chart_in_use or not is_too_many  # otherwise no chart is worth waiting for
        if may_chart and prefers_chart(best, chart, split, old is not None, is_chart_in_use):
            return None, chart
        return best if is_kept else with_held_out(best, split, steps), chart

    def _named(self, steps: Segments, fit: LikelihoodFit | None, is_new: bool, chart: ChartState) -> MapInUse:
        """The map to publish, with its sources matched to the old names if it is a different map."""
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
