"""Model selection in `sensors` mode: when to try the chart or a bent map, and which map to publish."""

from typing import NamedTuple

import numpy as np

from streambss.core.numerics.linear import standardised
from streambss.core.numerics.sampling import subsampled
from streambss.core.sources import MOST_DIMENSIONS, Sources
from streambss.core.verdict import ReasonCode, Verdict
from streambss.methods.states.chart.centres import COMPONENTS
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.chart.surface import lacks_a_direction
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.likelihood.components import Components
from streambss.methods.states.likelihood.fit import (
    LikelihoodFit,
    Split,
    hidden_motion,
    is_clearly_better,
)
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
    has_plausible_sources,
)

# Until the chart has had this many steps it may yet succeed. Meanwhile a linear map with coupled outputs is
# not published, and no bent map is fitted on a surface.
CHART_STEPS = 4000
DISSIMILAR_LAGS = 4  # the ratio of two sources' lags at which the chart begins to fail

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
    steps: int  # the chart's steps since the mixture last changed

    @property
    def has_plausible_sources(self) -> bool:
        return bool(self.model and len(self.model.sources) > 1 and has_plausible_sources(self.assessment))

    def shows_nonlinear_mixing(self, steps: Segments) -> bool:
        """Whether the chart finds plausible sources in fewer dimensions than a linear map would need."""
        return bool(
            self.has_plausible_sources
            and self.model
            and sum(self.model.sources) < Components.of(steps.values).above_noise
        )

    def is_unlikely_to_improve(self, steps: Segments) -> bool:
        """Whether more steps are unlikely to help the chart, so that a bent map should try the surface.

        The chart is given longer if its two sources have similar time scales, since it then ends up better.
        """
        if self.assessment.verdict == Verdict.INSEPARABLE:
            return True
        if self.steps < CHART_STEPS or not (self.model and self.model.sources == (1, 1)):
            return self.steps >= CHART_STEPS
        lags = lags_of(steps.with_values(self.model.sigma(steps.values)))
        return lags.max() >= DISSIMILAR_LAGS * lags.min() or self.steps >= 3 * CHART_STEPS


def prefers_chart(
    fit: LikelihoodFit, state: ChartState, split: Split, is_fit_in_use: bool, is_chart_in_use: bool
) -> bool:
    """Whether to publish the chart rather than `fit`: by held-out misfit, once the chart can be judged."""
    if fit.is_exact:
        return False
    if state.chart and is_chart_in_use and state.assessment.reason.code in CHANGES:
        return True  # the change may be only a passing disturbance
    if fit.needs_no_bend and not state.has_plausible_sources:
        return False
    if state.assessment.verdict == Verdict.INSEPARABLE and _may_separate(fit):
        return False  # `inseparable` must wait until every map has failed
    is_oversampled = state.steps <= len(split.fitted) and not fit.is_separable
    is_young = state.steps < CHART_STEPS or (is_chart_in_use and state.assessment.verdict == Verdict.LEARNING)
    if not is_fit_in_use and is_young and (max(fit.sources) > 1 or is_oversampled):
        return bool(state.model) or state.assessment.verdict == Verdict.LEARNING
    if state.assessment.reason.code == ReasonCode.NOISY_STATES and sum(fit.sources) > 1:
        return False
    # Misfits favour the map with fewer outputs. So a chart that has shown nothing does not displace a fit
    # of several sources that is in use, nor any such fit if the chart has not split its own source.
    has_shown_nothing = not (state.assessment.verdict == Verdict.INSEPARABLE or state.has_plausible_sources)
    is_unsplit = bool(state.chart and len(state.chart.sources) == 1)
    if has_shown_nothing and len(fit.sources) > 1 and (is_fit_in_use or is_unsplit):
        return False
    if not (state.chart and len(split.held_out)):
        return bool(state.model) and not is_fit_in_use

    misfit, size, chart_size = (
        _misfit(state.chart, split.held_out),
        sum(fit.sources),
        sum(state.chart.sources),
    )
    # If the state had fewer dimensions than the fit has outputs, these would be far more dependent.
    is_independent = size > 1 and fit.misfit < (2 * DEPENDENT if size > chart_size else INDEPENDENT)
    # Only the chart can show that there is a single source, so a fit must clearly refute that.
    is_single = state.assessment.verdict == Verdict.INSEPARABLE or len(fit.sources) == 1
    if is_single and np.isfinite(misfit) and size == chart_size:
        return not shows_no_dependence(fit.assessment)
    if is_independent and (is_fit_in_use or not state.has_plausible_sources):
        return is_clearly_better(misfit, fit.misfit) and state.has_plausible_sources
    return not is_clearly_better(fit.misfit, misfit)


def _may_separate(fit: LikelihoodFit) -> bool:
    evidence, has_only_singles = fit.assessment.evidence, len(fit.sources) > max(fit.sources) == 1
    return bool(has_only_singles and evidence and max(evidence.dependence, fit.misfit) < 2 * INDEPENDENT)


def _misfit(chart: Chart, steps: Segments) -> float:
    sigma = steps.with_values(chart.sigma(steps.values))
    if lacks_a_direction(steps.values / chart.units, sigma, noise_steps=1):
        return np.inf
    return held_out_misfit(pairs_of(sigma), hidden_motion(steps, sigma.values, np.isfinite(chart.units)))


def has_too_many_outputs(sources: Sources, rows: np.ndarray) -> bool:
    """Whether a linear map has too many outputs for a chart or a bent map to be worth trying.

    Over `MOST_DIMENSIONS` outputs might still be one curved surface of fewer dimensions. That is ruled out if
    they form many small groups, or if the chart's principal components would miss too much variance.
    """
    if (size := sum(sources)) <= MOST_DIMENSIONS or 4 * max(sources) <= size:
        return size > MOST_DIMENSIONS
    some = standardised(subsampled(rows, 4000))
    variances = np.linalg.eigvalsh(some.T @ some)
    return variances[:-COMPONENTS].sum() > MOST_UNEXPLAINED * variances.sum()
