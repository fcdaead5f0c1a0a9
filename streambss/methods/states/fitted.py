"""All that the state modes have learnt, and how new rows and finished rebuilds change it."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.results import InvariantMap
from streambss.core.rows import Rows
from streambss.core.verdict import TOO_EARLY, Assessment, ReasonCode, Verdict, undecided
from streambss.methods.states.calibration.matching import Match
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.drift.gain import GainChange, amplified
from streambss.methods.states.drift.monitor import DriftMonitor
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.moments.store import RowStore
from streambss.methods.states.rebuild import StateOutcome
from streambss.methods.states.verdict.decision import StateAssessment, StateEvidence

STORE_ROWS = 2**15


@dataclass
class FittedStates:
    store: RowStore
    chart: Chart | None = None
    model: StateModel | None = None
    invariant_maps: tuple[InvariantMap, ...] = ()
    matches: tuple[Match, ...] = ()  # one for each profile
    assessment: StateAssessment = TOO_EARLY
    monitor: DriftMonitor = field(default_factory=DriftMonitor)
    log_gain: float = 0.0  # applied to the input, to undo the changes of gain so far
    models_adopted: int = 0
    rows_learnt: int = 0
    last_fit: int = 0  # `store.rows_stored` at the last fit
    stream_began: int = 0  # `store.rows_stored` at the start of this stream

    def remember(self, rows: Rows, sigma: np.ndarray, frozen: bool) -> None:
        self.store.append(rows.values, sigma, rows.live)  # even when frozen, because the test needs the rows
        if not frozen:
            self.learn(rows)

    def learn(self, rows: Rows) -> None:
        """Add consecutive rows to the moments."""
        self.rows_learnt += int(np.count_nonzero(rows.live))
        if self.chart:
            self.chart.update(*rows)

    def interrupt(self) -> None:
        """The next row does not follow on from the last."""
        self.store.interrupt()
        if self.chart:
            self.chart.interrupt()

    def sigma(self, features: np.ndarray) -> np.ndarray:
        """With no columns until there is a model."""
        return self.model.published(features) if self.model else np.empty((len(features), 0))

    def adopt(self, outcome: StateOutcome, is_spectrum: bool) -> None:
        if outcome.fitted:
            self.last_fit = outcome.rows_stored
        if outcome.gain:
            self._undo_gain(outcome.gain, outcome.rows_stored, is_spectrum)
        if outcome.relevant_rows:
            self.store.forget_before(outcome.rows_stored - outcome.relevant_rows)
        if chart := outcome.chart:
            chart.interrupt()  # its moments still lack the rows that arrived during the rebuild
            chart.update(self.store.read(since=outcome.rows_stored)[0].with_gaps())
            chart.interrupt()
            self.chart = chart
        if model := outcome.model:
            if outcome.relevant_rows or not self.model or model.identities != self.model.identities:
                self.store.forget_published(sum(model.sources))
            self.model = model
            self.models_adopted += 1
        self.matches = outcome.matches or self.matches
        self.invariant_maps = outcome.invariant_maps or self.invariant_maps
        had_verdict = self.model is not None and self.assessment.verdict != Verdict.LEARNING
        if outcome.rows_stored <= self.stream_began:
            self.assessment = undecided(ReasonCode.NO_SIGNAL)
        elif outcome.assessment.verdict == Verdict.LEARNING and had_verdict:
            self.assessment = undecided(ReasonCode.SOURCES_CHANGED)
        else:
            self.assessment = outcome.assessment

    def _undo_gain(self, change: GainChange, rows_stored: int, is_spectrum: bool) -> None:
        """Correct the rows stored since the gain changed, and all rows to come."""
        rows = self.store.read(since=rows_stored - change.rows)[0]
        features = amplified(rows.values, change.log_gain, is_spectrum)
        self.store.replace_newest(features, self.sigma(features))
        self.log_gain += change.log_gain
        self.interrupt()

    def to_arrays(self) -> Arrays:
        return {
            "store": self.store.to_arrays(),
            "chart": optional(self.chart),
            "model": optional(self.model),
            "invariant_maps": [found.to_arrays() for found in self.invariant_maps],
            "matches": [match.to_arrays() for match in self.matches],
            "assessment": self.assessment.to_arrays(),
            "monitor": self.monitor.to_arrays(),
            "log_gain": self.log_gain,
            "models_adopted": self.models_adopted,
            "rows_learnt": self.rows_learnt,
            "last_fit": self.last_fit,
            "stream_began": self.stream_began,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int) -> Self:
        chart = Chart.from_arrays(part, width) if (part := saved.optional("chart")) else None
        model = StateModel.from_arrays(part, width) if (part := saved.optional("model")) else None
        sources = dict(zip(model.identities, model.sources, strict=True)) if model else {}
        saved.require(sorted(chart.sources if chart else ()) == sorted(sources.values()), "model.sources")
        return cls(
            store=RowStore.from_arrays(saved.part("store"), STORE_ROWS, width, sum(sources.values())),
            chart=chart,
            model=model,
            invariant_maps=tuple(map(InvariantMap.from_arrays, saved.parts("invariant_maps"))),
            matches=tuple(Match.from_arrays(match, width, sources) for match in saved.parts("matches")),
            assessment=Assessment.from_arrays(saved.part("assessment"), StateEvidence.from_arrays),
            monitor=DriftMonitor.from_arrays(saved.part("monitor")),
            log_gain=saved.number("log_gain"),
            models_adopted=saved.integer("models_adopted", least=0),
            rows_learnt=saved.integer("rows_learnt", least=0),
            last_fit=saved.integer("last_fit", least=0),
            stream_began=saved.integer("stream_began", least=0),
        )
