"""All that the state modes have learnt, and how new steps and finished rebuilds change it.

A *step* is one row in every `stride`. Learning sees only steps, and the map is applied to every row.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.results import InvariantMap
from streambss.core.threads import single_threaded
from streambss.core.verdict import TOO_EARLY, Assessment, ReasonCode, Verdict, undecided
from streambss.methods.states.calibration.matching import Match
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.drift.gain import GainChange, amplified
from streambss.methods.states.drift.monitor import DriftMonitor
from streambss.methods.states.features.pace import Pace
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.moments.store import RowStore
from streambss.methods.states.rebuild import StateOutcome, Work
from streambss.methods.states.verdict.decision import (
    StateAssessment,
    StateEvidence,
    has_plausible_sources,
    knows_surface,
)

STORE_STEPS = 2**14
BATCH_STEPS = 1000  # this many steps are added to the moments at once, as matrix products
# A new chart is tried once this share of the stored steps has arrived since the last attempt. The share
# depends on `has_plausible_sources`.
NEW_SHARE_IF_DOUBTFUL, NEW_SHARE_IF_PLAUSIBLE = 0.4, 0.55
FIT_GROWTH = 0.25  # while `separable`, a fit waits for this share of new steps; with fewer it gains little
RESTRIDE = 4  # once there is a chart, the stride changes only if it is wrong by this factor


@dataclass
class FittedStates:
    """Steps are numbered as in the store."""

    store: RowStore
    pace: Pace
    stride: int = 1
    chart: Chart | None = None  # as of the last fit
    running: Chart | None = None  # the same, with the steps since then added; dropped if the mixture changes
    model: StateModel | None = None
    invariant_maps: tuple[InvariantMap, ...] = ()
    matches: tuple[Match, ...] = ()  # one for each profile
    assessment: StateAssessment = TOO_EARLY
    monitor: DriftMonitor = field(default_factory=DriftMonitor)
    log_gain: float = 0.0  # applied to the input, to undo the changes of its gain so far
    models_adopted: int = 0
    rows_learnt: int = 0
    next_learnt: int = 0  # the first step that `running` lacks
    last_fit: int = 0  # the first step after the last fit
    last_chart: int = 0  # the first step after the last attempt at a new chart
    stream_began: int = 0  # the first step of this stream

    def learn(self, retention: float, batch: int = BATCH_STEPS) -> None:
        """Add new steps to the moments, in whole batches so that the cuts between blocks do not matter."""
        self.next_learnt = max(self.next_learnt, self.store.rows_stored - STORE_STEPS)
        while self.running and self.next_learnt + batch <= self.store.rows_stored:
            first, self.next_learnt = self.next_learnt, self.next_learnt + batch
            steps = self.store.features(first - 2 * self.running.lag, self.next_learnt)
            with single_threaded():
                self.running = self.running.with_steps(steps, retention)

    def learn_all(self, retention: float) -> None:
        if (waiting := min(self.store.rows_stored - self.next_learnt, STORE_STEPS)) > 0:
            self.learn(retention, waiting)

    def sigma(self, features: np.ndarray) -> np.ndarray:
        """The published σ of `features`, which has no columns until there is a model."""
        return self.model.published(features) if self.model else np.empty((len(features), 0))

    def is_store_whole(self, steps_read: int) -> bool:
        """Whether the moments hold no more than `steps_read` steps, so a new chart would lose none."""
        return not (self.running and self.running.moments) or self.running.moments.count <= steps_read

    def work_due(self, steps_read: int, memory_steps: float) -> Work:
        """What a rebuild should do, if it reads that many stored steps."""
        stored, relevant = self.store.rows_stored, self.store.rows_relevant
        since_chart = stored - self.last_chart
        if not has_plausible_sources(self.assessment):
            return Work.CHART if since_chart >= NEW_SHARE_IF_DOUBTFUL * steps_read else Work.FIT
        # A new chart benefits from more steps and follows slow drift, but it sums its moments from the store.
        # So it is tried only while the store holds every step, and one last time as the store fills.
        is_store_filling = relevant - since_chart < STORE_STEPS / 2 and relevant > 0.8 * STORE_STEPS
        if self.is_store_whole(steps_read) and (
            since_chart >= NEW_SHARE_IF_PLAUSIBLE * steps_read or is_store_filling
        ):
            return Work.CHART
        fewest_new = min(FIT_GROWTH * min(relevant, memory_steps / 2), STORE_STEPS / 2)
        is_steady = self.assessment.verdict == Verdict.SEPARABLE and stored - self.last_fit < fewest_new
        return Work.CHECK if is_steady else Work.FIT

    def wanted_stride(self) -> int:
        """The stride to use. A working chart's stride changes only if the motion is far too quick."""
        found = self.pace.stride() or self.stride
        if not self.chart or found * RESTRIDE <= self.stride:
            return found
        return (
            found if found >= RESTRIDE * self.stride and not knows_surface(self.assessment) else self.stride
        )

    def restride(self, stride: int) -> None:
        """Change the stride and drop the chart, whose lags no longer apply. The model is kept."""
        if stride > self.stride:
            self.store.subsample(stride // self.stride)
        else:
            self.store.forget_before(self.store.rows_stored)
        self.stride, self.chart, self.running = stride, None, None
        self.last_fit, self.last_chart = self.store.rows_stored, 0
        if self.assessment.verdict != Verdict.LEARNING:
            self.assessment = undecided(ReasonCode.MIXTURE_CHANGED)

    def drop_chart(self) -> None:
        """Forget the chart and its model, but keep the store, from which another can be fitted."""
        self.chart = self.running = self.model = None
        self.invariant_maps, self.assessment = (), TOO_EARLY
        self.store.forget_published(0)

    def adopt(self, outcome: StateOutcome, steps_stored: int, is_spectrum: bool) -> None:
        """Apply a finished rebuild. `steps_stored` is the store's count when that rebuild began."""
        if fit := outcome.fit:
            if outcome.changed_steps:
                self.store.forget_before(steps_stored - outcome.changed_steps)
            if outcome.changed_steps or not self.model or fit.model.identities != self.model.identities:
                self.store.forget_published(sum(fit.model.sources))
            self.chart, self.model, self.invariant_maps = fit
            self.last_fit = steps_stored
            self.models_adopted += 1
        if outcome.gain:
            self._undo_gain(outcome.gain, steps_stored, is_spectrum)
        if outcome.fit or outcome.gain or outcome.changed_steps:
            # The moments start again from those of the last fit. Steps of another mixture stay out of them.
            self.running, self.next_learnt = self.chart, self.last_fit if outcome.gain else steps_stored
        self.matches = outcome.matches or self.matches
        had_verdict = self.model is not None and self.assessment.verdict != Verdict.LEARNING
        if steps_stored <= self.stream_began:
            self.assessment = undecided(ReasonCode.NO_SIGNAL)
        elif outcome.assessment.verdict == Verdict.LEARNING and had_verdict:
            self.assessment = undecided(ReasonCode.SOURCES_CHANGED)
        else:
            self.assessment = outcome.assessment

    def _undo_gain(self, change: GainChange, steps_stored: int, is_spectrum: bool) -> None:
        """Correct the steps stored since the gain changed, and all rows to come."""
        steps = self.store.features(steps_stored - change.rows)
        features = amplified(steps.values, change.log_gain, is_spectrum)
        self.store.replace_newest(features, self.sigma(features))
        self.log_gain += change.log_gain

    def to_arrays(self) -> Arrays:
        return {
            "store": self.store.to_arrays(),
            "pace": self.pace.to_arrays(),
            "stride": self.stride,
            "chart": optional(self.chart),
            "running": optional(None if self.running is self.chart else self.running),
            "model": optional(self.model),
            "invariant_maps": [found.to_arrays() for found in self.invariant_maps],
            "matches": [match.to_arrays() for match in self.matches],
            "assessment": self.assessment.to_arrays(),
            "monitor": self.monitor.to_arrays(),
            "log_gain": self.log_gain,
            **{name: getattr(self, name) for name in _COUNTS},
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int) -> Self:
        chart, running = (
            Chart.from_arrays(part, width) if (part := saved.optional(key)) else None
            for key in ("chart", "running")
        )
        model = StateModel.from_arrays(part, width) if (part := saved.optional("model")) else None
        sources = dict(zip(model.identities, model.sources, strict=True)) if model else {}
        for own in filter(None, (chart, running)):
            saved.require(own.sources == tuple(sources.values()), "model.sources")
        return cls(
            store=RowStore.from_arrays(saved.part("store"), STORE_STEPS, width, sum(sources.values())),
            pace=Pace.from_arrays(saved.part("pace"), width),
            stride=saved.integer("stride", least=1),
            chart=chart,
            running=running or chart,
            model=model,
            invariant_maps=tuple(map(InvariantMap.from_arrays, saved.parts("invariant_maps"))),
            matches=tuple(Match.from_arrays(match, width, sources) for match in saved.parts("matches")),
            assessment=Assessment.from_arrays(saved.part("assessment"), StateEvidence.from_arrays),
            monitor=DriftMonitor.from_arrays(saved.part("monitor")),
            log_gain=saved.number("log_gain"),
            **{name: saved.integer(name, least=0) for name in _COUNTS},
        )


_COUNTS = ("models_adopted", "rows_learnt", "next_learnt", "last_fit", "last_chart", "stream_began")
