"""`sensors` mode as the engine sees it: `StateMethod`, plus linear and bent maps."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, cast

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.contract import Cadence, MethodStatus, Rebuild, TimedRows
from streambss.core.errors import StreambssError
from streambss.core.reference import Reference
from streambss.core.results import InvariantMap, LinearSources
from streambss.core.rows import Rows, stamp
from streambss.core.settings import Settings
from streambss.core.sources import MOST_DIMENSIONS
from streambss.core.verdict import TOO_EARLY, Assessment, Evidence, ReasonCode, Verdict, undecided
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.features.sensors import Sensors
from streambss.methods.states.fit.linear_case import linear_sources
from streambss.methods.states.fitted import STORE_STEPS
from streambss.methods.states.likelihood.bent import BentMap
from streambss.methods.states.likelihood.fit import usable, with_steps
from streambss.methods.states.likelihood.flow import LayeredMap
from streambss.methods.states.likelihood.linear import LinearMap
from streambss.methods.states.likelihood.verdict import lags_of
from streambss.methods.states.method import (
    FIRST_REBUILD_STEPS,
    READ_MEMORIES,
    REBUILD_GROWTH,
    StateMethod,
)
from streambss.methods.states.moments.store import RowStore
from streambss.methods.states.rebuild import StateOutcome
from streambss.methods.states.sensors.fitted import FittedSensors
from streambss.methods.states.sensors.inverse import InverseMap
from streambss.methods.states.sensors.rebuild import Decision, MapInUse, SensorSnapshot
from streambss.methods.states.sensors.remixing import SensorRemixing
from streambss.methods.states.sensors.selection import CHART_STEPS, ChartState
from streambss.methods.states.whole_recording import segments_of, spread_segments

# The longest wait between rebuilds while a linear or bent map is in use, because only a rebuild can then
# notice a change of mixture.
LONGEST_WAIT_STEPS = 1280
MANY_SOURCES = 16  # with more sources a rebuild is costly, so the chart's longer wait applies
MOST_VALUES = 2**22  # a map is fitted to this many of a recording's values; the rest only refine a linear map


class SensorsMethod(StateMethod):
    most_dimensions = math.inf
    _front_end: Sensors

    def __init__(self, settings: Settings, channels: int) -> None:
        self.sensors = FittedSensors(RowStore(STORE_STEPS, Sensors(settings, channels).width, 0))
        self._inverse: tuple[object, InverseMap] | None = None  # the forward map, and its cached inverse
        super().__init__(settings, channels)

    def status(self) -> MethodStatus:
        status, (fit, naming, _) = super().status(), self.sensors.choice
        unused = np.flatnonzero(~self._used.reshape(-1, self.channels).any(axis=0)).tolist()
        status = status._replace(
            models_adopted=status.models_adopted + self.sensors.models_adopted, unused_channels=tuple(unused)
        )
        if not naming:
            return status
        assessment: Assessment[Evidence] = status.assessment
        if fit:
            evidence = fit.assessment.evidence
            assessment = replace(fit.assessment, evidence=evidence and evidence.of_sources(naming.order))
        sizes = naming.sources(fit.sources if fit else tuple(status.sources.values()))
        return status._replace(
            sources=dict(zip(naming.identities, sizes, strict=True)), assessment=assessment
        )

    def process(self, samples: np.ndarray, frozen: bool) -> TimedRows:
        first, rows = self._rows(self._front_end, samples)
        charted, fitted = self._learn(first, rows, frozen), self.sensors.add(first, rows)
        if self.sensors.choice.fit:
            return stamp(fitted, first, self.row_rate_hz, 0.0)
        return self._published(first, rows, charted)

    def fit_whole(self, blocks: Iterable[np.ndarray], frozen: bool) -> Iterator[TimedRows]:
        recording, sensors = self._recorded(blocks, frozen), self.sensors
        if not self._allows_other_maps or (frozen and not sensors.choice.fit):
            self._fit_chart(recording, frozen)
            return self._mapped(recording.in_order())
        if not frozen:
            sensors.stride = min(self.fitted.stride, max(recording.rows // STORE_STEPS, 1))
            sensors.forget_before(sensors.store.rows_stored)
        steps = recording.subsampled(sensors.stride)
        stored, rest = spread_segments(steps, min(2 * STORE_STEPS, MOST_VALUES // self._front_end.width))
        searched = Segments.joined(list(segments_of(steps, stored)), self._front_end.width)
        unseen = sensors.choice.fit.map(searched.values) if sensors.choice.fit else searched.values[:, :0]
        sensors.store.append_segments(searched, unseen)
        has_chart = []
        sensors.set_assessment(TOO_EARLY)

        def fit_chart() -> ChartState:
            self._fit_chart(recording, frozen)
            has_chart.append(True)
            return self._chart_state()._replace(steps=CHART_STEPS)  # no more steps will come

        snapshot = replace(
            self._sensor_snapshot(not frozen, frozen),
            steps=searched,
            chart=self._chart_state()._replace(steps=CHART_STEPS),
            unseen=unseen,
            tests=frozen,
            new_steps=0,
            learns=False,
            is_store_whole=True,
        )
        decision = snapshot.outcome(None if frozen or self._is_too_many_for_chart else fit_chart)
        sensors.adopt(snapshot, decision, sensors.store.rows_stored, frozen)
        if (fit := sensors.choice.fit) and sensors.is_linear and not frozen:
            for part in segments_of(steps, rest):
                fit = with_steps(fit, part.where(usable(part)), part, 1.0)
            sensors.choice = sensors.choice._replace(fit=fit)
        if fit and fit.assessment.verdict == Verdict.LEARNING:
            sensors.set_assessment(undecided(ReasonCode.TOO_SHORT))
        if not has_chart and sum(self.status().sources.values()) <= MOST_DIMENSIONS:
            self._fit_chart(recording, frozen=True)  # only stores the steps, in case profiles come later
        self._follow_stride()
        return self._mapped(recording.in_order())

    def rebuild(self, frozen: bool) -> Rebuild:
        if not self._allows_other_maps:
            return super().rebuild(frozen)
        sensors = self.sensors
        if not frozen:
            self._restride()
            sensors.follow_pace(self.fitted.pace.stride())
        is_due = sensors.is_search_due(self._read_steps, self._chart_state().has_plausible_sources)
        snapshot = self._sensor_snapshot(is_due and not frozen, frozen)
        needs_chart = (snapshot.searches or not sensors.choice.fit) and not self._is_too_many_for_chart
        chart, steps_stored = super().rebuild(frozen) if needs_chart else None, sensors.store.rows_stored

        def adopt(outcomes: tuple[Decision, StateOutcome | None]) -> None:
            decision, of_chart = outcomes
            if chart and of_chart:
                chart.adopt(of_chart)
            if not self._allows_other_maps:  # profiles came while the job ran
                return
            sensors.adopt(snapshot, decision, steps_stored, frozen)
            if decision.has_changed:
                self.fitted.store.forget_before(self.fitted.store.rows_stored)
            if decision.has_changed or (
                self.fitted.model and sensors.choice.fit and sensors.choice.fit.is_exact
            ):
                self.fitted.drop_chart()
            if of_chart and not sensors.choice.fit and (of_chart.changed_steps or of_chart.gain):
                changed_rows = of_chart.changed_steps * self.fitted.stride
                sensors.forget_before(max(steps_stored - changed_rows // sensors.stride, 0))
            self._follow_stride()

        return Rebuild(partial(_rebuild_sensors, snapshot, chart.job if chart else None), adopt)

    def restart(self) -> None:
        super().restart()
        sensors = self.sensors
        sensors.store.interrupt()
        sensors.first_tested = sensors.last_test = sensors.next_learnt = sensors.store.rows_stored
        sensors.set_assessment(TOO_EARLY)

    def to_arrays(self) -> Arrays:
        filters = self._front_end.filters
        return {
            **super().to_arrays(),
            "sensors": optional(self.sensors),
            "filters": optional(filters if filters.is_active else None),
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, settings: Settings, channels: int) -> Self:
        method = super().from_arrays(saved, settings, channels)
        if part := saved.optional("sensors"):  # a migrated model has only the chart
            sources = method.fitted.model.sources if method.fitted.model else ()
            method.sensors = FittedSensors.from_arrays(part, method._front_end.width, sources)
        if part := saved.optional("filters"):
            method._front_end.filters.restore(part)
        method._follow_stride()
        return method

    def compile(self) -> None:
        super().compile()
        width = self._front_end.width
        LinearMap.identity(width)(np.zeros((1, width)))
        BentMap.identity(2)(np.zeros((1, 2)))
        LayeredMap.turning(np.zeros(3), np.eye(3))(np.zeros((2, 3)))

    def linear_sources(self) -> LinearSources | None:
        """The linear sources, if any. Their matrix applies to the filtered measurements."""
        fit, naming, _ = self.sensors.choice
        if fit and naming and isinstance(fit.map, LinearMap):
            unmixing, evidence = (
                naming.gains[:, None] * fit.map.unmixing[naming.columns],
                fit.assessment.evidence,
            )
            offset = fit.map.offset - np.linalg.lstsq(unmixing, naming.shifts)[0]
            leak = 10 ** (-min(evidence.separation_db) / 10) if evidence and evidence.separation_db else 1.0
            return LinearSources(True, unmixing, offset, leak, evidence.dependence if evidence else 0.0)
        if not naming or self.status().assessment.verdict != Verdict.SEPARABLE:
            return super().linear_sources()
        steps = self.sensors.store.features()
        steps = steps.where(usable(steps))
        sigma = naming(self._sigma(steps.values))
        lag = int(lags_of(steps.with_values(sigma)).min())
        return linear_sources(steps, sigma, tuple(self.status().sources.values()), lag)

    @property
    def invariant_maps(self) -> tuple[InvariantMap, ...]:
        fit, naming, maps = self.sensors.choice
        maps = maps if fit else super().invariant_maps
        return tuple(maps[k] for k in naming.order) if naming and maps else maps

    @property
    def remixing(self) -> SensorRemixing:
        return SensorRemixing(self)

    @property
    def stride(self) -> int:
        """The rows in a step of the map in use."""
        return self.sensors.stride if self.sensors.choice.fit else self.fitted.stride

    @property
    def lost_offset(self) -> np.ndarray:
        return self._front_end.filters.lost_offset

    def inverse(self) -> InverseMap:
        """The inverse of the published map. It is fitted when first needed."""
        (fit, naming, _), model = self.sensors.choice, self.fitted.model
        if not (forward := fit.map if fit else model and model.published):
            raise StreambssError("no map has been learnt yet; learn from more samples first")
        if not self._inverse or self._inverse[0] != (forward, naming):
            named = (lambda rows: naming(forward(rows))) if naming else forward
            rows = self.mapped_steps().values
            self._inverse = (
                (forward, naming),
                InverseMap.fitted(named, rows, self._used, self.sensors.is_linear),
            )
        return self._inverse[1]

    def mapped_steps(self) -> Segments:
        """The stored steps that the map in use describes. Just after a change, they include older ones."""
        store = self.sensors.store if self.sensors.choice.fit else self.fitted.store
        steps = store.newest(max(store.rows_relevant, FIRST_REBUILD_STEPS))
        return steps.where(usable(steps))

    def use_references(self, references: Sequence[Reference]) -> None:
        """Profiles are matched to the chart's moments, so the chart takes over."""
        if references and self._is_too_many_for_chart:
            raise StreambssError(f"profiles need sources with at most {MOST_DIMENSIONS} dimensions in all")
        if references and self.sensors.choice.naming:
            self.sensors.choice = MapInUse()
            self.sensors.store.forget_published(0)
            self._follow_stride()
            if not self.fitted.model:
                self.fitted.last_chart = 0
                (rebuild := super().rebuild(frozen=False)).adopt(rebuild.job())
        super().use_references(references)

    @property
    def _used(self) -> np.ndarray:
        """A mask of the measurements that the map reads."""
        if fit := self.sensors.choice.fit:
            return fit.map.channels
        return (
            np.isfinite(chart.units) if (chart := self.fitted.chart) else np.ones(self._front_end.width, bool)
        )

    @property
    def _allows_other_maps(self) -> bool:
        """Whether maps other than the chart may be used. Profiles and the paper's route need the chart."""
        return not self.fitted.matches and self.settings.route != "invariants"

    @property
    def _is_too_many_for_chart(self) -> bool:
        return sum(self.settings.sources or ()) > MOST_DIMENSIONS

    @property
    def _read_steps(self) -> int:
        return int(min(READ_MEMORIES * self._memory_in_steps(self.sensors.stride), STORE_STEPS))

    def _new_front_end(self) -> Sensors:
        return Sensors(self.settings, self.channels)

    def _sensor_snapshot(self, searches: bool, frozen: bool) -> SensorSnapshot:
        retention = math.exp(-1 / self._memory_in_steps(self.sensors.stride))
        return self.sensors.snapshot(
            self._chart_state(), self.settings, retention, self._read_steps, searches, frozen
        )

    def _chart_state(self) -> ChartState:
        return ChartState(
            self.fitted.chart, self.fitted.model, self.fitted.assessment, self.fitted.store.rows_relevant
        )

    def _needs_rebuild(self, frozen: bool) -> bool:
        needs_chart = super()._needs_rebuild(frozen)
        return (
            self.sensors.is_too_coarse(self.fitted.pace.stride()) and not frozen
            if self.sensors.choice.fit
            else needs_chart
        )

    def _follow_stride(self) -> None:
        super()._follow_stride()
        sensors = self.sensors
        if self._allows_other_maps and (sensors.choice.fit or not self.fitted.model):
            wait = min(REBUILD_GROWTH * self._memory_in_steps(sensors.stride), LONGEST_WAIT_STEPS)
            if not sensors.choice.fit or len(sensors.choice.fit.sources) > MANY_SOURCES:
                wait = self.cadence.longest_wait
            self.cadence = Cadence(sensors.stride, FIRST_REBUILD_STEPS, 0, wait, REBUILD_GROWTH)

    def _sigma(self, features: np.ndarray) -> np.ndarray:
        fit = self.sensors.choice.fit
        return fit.map(features) if fit else super()._sigma(features)

    def _published(self, first: int, rows: Rows, sigma: np.ndarray) -> TimedRows:
        if naming := self.sensors.choice.naming:
            return stamp(naming(sigma), first, self.row_rate_hz, 0.0)
        return super()._published(first, rows, sigma)


def _rebuild_sensors(
    snapshot: SensorSnapshot, chart_job: Callable[[], object] | None
) -> tuple[Decision, StateOutcome | None]:
    """Run a rebuild. Returns its decision, and the outcome of `chart_job` if that was needed."""
    outcomes: list[StateOutcome] = []

    def rebuild_chart() -> ChartState:
        assert chart_job
        outcomes.append(outcome := cast(StateOutcome, chart_job()))
        chart, model = outcome.fit[:2] if outcome.fit else snapshot.chart[:2]
        return ChartState(chart, model, outcome.assessment, snapshot.chart.steps)

    return snapshot.outcome(rebuild_chart if chart_job else None), next(iter(outcomes), None)
