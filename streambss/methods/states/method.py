"""The state modes as the engine sees them: map each row, add it to the moments, and prepare rebuilds."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.contract import (
    Cadence,
    DriftCheck,
    Method,
    MethodStatus,
    Rebuild,
    StateGeometry,
    TimedRows,
)
from streambss.core.disk_buffer import DiskBuffer
from streambss.core.errors import StreambssError
from streambss.core.numerics.farthest_points import farthest_points
from streambss.core.numerics.polynomials import legendre
from streambss.core.reference import Reference
from streambss.core.results import InvariantMap, LinearSources
from streambss.core.rows import Rows, stamp
from streambss.core.settings import Settings
from streambss.core.sources import MOST_DIMENSIONS
from streambss.core.verdict import TOO_EARLY, ReasonCode, Verdict
from streambss.methods.states.calibration.calibrator import Calibrator, in_coordinates
from streambss.methods.states.calibration.matching import Match
from streambss.methods.states.chart.basis import RadialBasis, SmoothMap
from streambss.methods.states.drift.change import CHECK_STEPS
from streambss.methods.states.drift.gain import amplified
from streambss.methods.states.features.front_end import FrontEnd
from streambss.methods.states.features.log_mel import LogMel
from streambss.methods.states.features.pace import Pace
from streambss.methods.states.features.pauses import moving_rows
from streambss.methods.states.fit.linear_case import linear_sources
from streambss.methods.states.fit.new_chart import FitSettings
from streambss.methods.states.fitted import FIT_GROWTH, STORE_STEPS, FittedStates
from streambss.methods.states.moments.cross import cross_moments
from streambss.methods.states.moments.local import LocalMoments
from streambss.methods.states.moments.store import RowStore
from streambss.methods.states.rebuild import TESTED_SHARE, StateSnapshot, Work, rebuild_and_rematch
from streambss.methods.states.whole_recording import fit_recording

MEMORY_STEPS = 120_000  # by default; 20 minutes of sound
FIRST_REBUILD_STEPS = 800
LONGEST_WAIT_STEPS = 2500
REBUILD_GROWTH = 0.2  # each wait between rebuilds, as a share of the steps so far or of the memory
SHORTEST_MEMORY_STEPS = 1000  # with less, no fit would be sound
READ_MEMORIES = 3  # a rebuild reads no steps older than this many memories, which hold 95% of the weight


class StateMethod(Method):
    most_dimensions: float = MOST_DIMENSIONS

    def __init__(self, settings: Settings, channels: int) -> None:
        super().__init__(settings, channels)
        self._front_end = front_end = self._new_front_end()
        if settings.sources and front_end.width < (needed := sum(settings.sources)):
            raise StreambssError(
                f"sources {settings.sources} need at least {needed} measurements, not {channels}; "
                "give blocks as (samples, channels) or, for sound, use spectral mode"
            )
        if sum(settings.sources or ()) > (
            MOST_DIMENSIONS if settings.route == "invariants" else self.most_dimensions
        ):
            raise StreambssError(
                f"sources {settings.sources} have more than {MOST_DIMENSIONS} dimensions in all, "
                "which only sensors mode with the default route supports"
            )
        self.row_rate_hz = front_end.row_rate_hz
        width, self._row_samples = front_end.width, settings.rate_hz / self.row_rate_hz
        self.fitted = FittedStates(RowStore(STORE_STEPS, width, 0), Pace.empty(width))
        self._follow_stride()

    def status(self) -> MethodStatus:
        fitted, sources = self.fitted, dict(enumerate(self.settings.sources or ()))
        if fitted.model:
            sources = dict(zip(fitted.model.identities, fitted.model.sources, strict=True))
        learnt_s = fitted.rows_learnt / self.row_rate_hz
        return MethodStatus(sources, fitted.assessment, fitted.models_adopted, learnt_s)

    def process(self, samples: np.ndarray, frozen: bool) -> TimedRows:
        first, rows = self._rows(self._front_end, samples)
        return (
            self._published(first, rows, self._learn(first, rows, frozen))
            if len(rows.live)
            else self._no_rows()
        )

    def _learn(self, first: int, rows: Rows, frozen: bool) -> np.ndarray:
        """Store the steps among `rows`, learn from them unless `frozen`, and return the chart's σ."""
        fitted = self.fitted
        if fitted.model:
            sigma, on_surface = fitted.model.published.evaluate(rows.values)
            fitted.monitor.count(rows.live, on_surface)
        else:
            sigma = fitted.sigma(rows.values)
        fitted.pace.update(first, *rows)
        steps = slice(-first % fitted.stride, None, fitted.stride)
        # Steps are stored even when frozen, because the test needs them.
        fitted.store.append(rows.values[steps], sigma[steps], rows.live[steps])
        if frozen:
            fitted.next_learnt = fitted.store.rows_stored
        else:
            fitted.rows_learnt += int(np.count_nonzero(rows.live))
            fitted.learn(self._fit_settings.retention)
        return sigma

    def transform(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        return self._mapped(map(partial(self._rows, self._new_front_end()), blocks))

    def fit_whole(self, blocks: Iterable[np.ndarray], frozen: bool) -> Iterator[TimedRows]:
        self._fit_chart(recording := self._recorded(blocks, frozen), frozen)
        return self._mapped(recording.in_order())

    def _recorded(self, blocks: Iterable[np.ndarray], frozen: bool) -> DiskBuffer:
        """Buffer a whole recording's rows on disk and, unless `frozen`, set the stride to suit them."""
        fitted, front_end = self.fitted, self._front_end
        recording = DiskBuffer(front_end.width, (self._rows(front_end, block)[1] for block in blocks))
        if not frozen:
            fitted.pace = Pace.empty(front_end.width)
            for first, rows in recording.in_order():
                fitted.pace.update(first, *rows, forgets=False)
                fitted.rows_learnt += int(np.count_nonzero(rows.live))
            self._restride()
        return recording

    def _fit_chart(self, recording: DiskBuffer, frozen: bool) -> None:
        fitted = self.fitted
        fit_recording(
            fitted, recording.subsampled(fitted.stride), frozen, partial(self.snapshot, forgets=False)
        )
        self._rematch()

    def rebuild(self, frozen: bool) -> Rebuild:
        fitted, store = self.fitted, self.fitted.store
        if not frozen:
            self._restride()
            fitted.learn_all(self._fit_settings.retention)
        stream_steps = min(store.rows_stored - fitted.stream_began, store.rows_relevant)
        snapshot = self.snapshot(frozen, int(TESTED_SHARE * stream_steps))
        if snapshot.work == Work.CHART:
            fitted.last_chart = store.rows_stored
        return Rebuild(
            partial(rebuild_and_rematch, snapshot, self._calibrator, fitted.matches),
            partial(fitted.adopt, steps_stored=store.rows_stored, is_spectrum=self._front_end.is_spectrum),
        )

    def snapshot(self, frozen: bool, tested_steps: int, forgets: bool = True) -> StateSnapshot:
        """What a rebuild needs, which will test the newest `tested_steps`."""
        fitted, store, settings = self.fitted, self.fitted.store, self._fit_settings
        read_steps = min(READ_MEMORIES * self._memory_steps, STORE_STEPS) if forgets else STORE_STEPS
        features = store.features(store.rows_stored - int(read_steps))
        return StateSnapshot(
            features=features,
            unseen=store.published(min(tested_steps, len(features))),
            new_steps=store.rows_stored - fitted.last_fit,
            chart=fitted.running,
            model=fitted.model,
            assessment=fitted.assessment,
            work=Work.TEST if frozen else fitted.work_due(len(features), self._memory_steps),
            is_store_whole=fitted.is_store_whole(len(features)),
            settings=settings if forgets else replace(settings, retention=1.0),
        )

    def restart(self) -> None:
        self._front_end = self._new_front_end()
        self.fitted.store.interrupt()
        self.fitted.stream_began = self.fitted.store.rows_stored
        self.fitted.assessment = TOO_EARLY  # the old verdict was about another stream

    def to_arrays(self) -> Arrays:
        front_end = self._front_end
        return {
            **self.fitted.to_arrays(),
            "pending_samples": front_end.pending,
            "rows_made": front_end.rows_made,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, settings: Settings, channels: int) -> Self:
        method = cls(settings, channels)
        method.fitted = FittedStates.from_arrays(saved, method._front_end.width)
        method._front_end.pending = saved.array("pending_samples", None)
        method._front_end.rows_made = saved.integer("rows_made", least=0)
        method._follow_stride()
        return method

    def compile(self) -> None:
        rows = self._new_front_end().push(np.ones((math.ceil(5 * self._row_samples), self.channels)))
        width = self._front_end.width
        basis = RadialBasis(np.zeros(width), np.ones((width, 2)), np.ones((2, 2)))
        points = SmoothMap(basis, np.ones((2, 4)))(rows.values)
        LocalMoments.covering(points, across=3).update(points, points)
        cross_moments(np.ones((2, 3, 2)), np.ones((2, 2)), lag=1)
        (pace := Pace.empty(width)).update(0, *rows)
        pace.stride()
        stamp(points, 0, self.row_rate_hz, 0.0)
        farthest_points(points, np.ones(len(points)), 1)
        for precision in (np.float32, np.float64):
            legendre(np.zeros(1, precision), 2)

    def linear_sources(self) -> LinearSources | None:
        chart, model = self.fitted.chart, self.fitted.model
        if not (chart and model) or self.fitted.assessment.verdict != Verdict.SEPARABLE:
            return None
        rows = moving_rows(self.fitted.store.features(), chart.units, self._fit_settings.noise_steps)
        return linear_sources(rows, model.sigma(rows.values), model.sources, chart.lag)

    @property
    def drift_check(self) -> DriftCheck:
        return DriftCheck(math.ceil(CHECK_STEPS * self._row_samples), self._needs_rebuild)

    @property
    def geometry(self) -> StateGeometry:
        return self

    @property
    def invariant_maps(self) -> tuple[InvariantMap, ...]:
        return self.fitted.invariant_maps

    @property
    def matches(self) -> tuple[Match, ...]:
        return self.fitted.matches

    def use_references(self, references: Sequence[Reference]) -> None:
        self.fitted.matches = tuple(map(Match, references))
        self._rematch()

    def features(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        for first, (values, live) in map(partial(self._rows, self._new_front_end()), blocks):
            time_s = self._front_end.first_row_s + (first + np.arange(len(live))) / self.row_rate_hz
            yield time_s, np.where(live[:, None], values, np.nan)

    def _needs_rebuild(self, frozen: bool) -> bool:
        fitted, store, assessment = self.fitted, self.fitted.store, self.fitted.assessment
        # Outliers show a change only if the surface was a good fit: not before a test, or after a failed one.
        has_failed = assessment.verdict == Verdict.UNDECIDED and assessment.evidence is not None
        is_drifting = (
            fitted.monitor.check(CHECK_STEPS * fitted.stride)
            and not has_failed
            and assessment.verdict != Verdict.LEARNING
        )
        # After a change of mixture, rebuild as often as at the start of a stream.
        is_relearning = store.rows_relevant < min(store.rows_stored, LONGEST_WAIT_STEPS / REBUILD_GROWTH)
        has_grown = store.rows_stored - fitted.last_fit >= FIT_GROWTH * store.rows_relevant
        is_untested = assessment.reason.code == ReasonCode.GAIN_CHANGED
        is_due = (is_relearning and has_grown) or fitted.wanted_stride() != fitted.stride
        return is_drifting or is_untested or (is_due and not frozen)

    def _restride(self) -> None:
        if (stride := self.fitted.wanted_stride()) != self.fitted.stride:
            self.fitted.restride(stride)
            self._follow_stride()

    def _follow_stride(self) -> None:
        """Recompute every setting that is counted in steps, for the present stride."""
        settings, front_end, stride = self.settings, self._front_end, self.fitted.stride
        step_rate_hz, noise_steps = self.row_rate_hz / stride, math.ceil(front_end.noise_rows / stride)
        self._memory_steps = memory = self._memory_in_steps(stride)
        longest_wait = min(REBUILD_GROWTH * memory, LONGEST_WAIT_STEPS)
        self.cadence = Cadence(
            stride * self._row_samples, FIRST_REBUILD_STEPS, 0, longest_wait, REBUILD_GROWTH
        )
        self._fit_settings = FitSettings(
            settings.sources, settings.route, math.exp(-1 / memory), noise_steps, front_end.is_spectrum
        )
        self._calibrator = Calibrator(step_rate_hz, noise_steps, front_end.is_spectrum)

    def _memory_in_steps(self, stride: int) -> float:
        memory_s = self.settings.memory_s
        return max(memory_s * self.row_rate_hz / stride, SHORTEST_MEMORY_STEPS) if memory_s else MEMORY_STEPS

    @abstractmethod
    def _new_front_end(self) -> FrontEnd: ...

    def _rows(self, front_end: FrontEnd, samples: np.ndarray) -> tuple[int, Rows]:
        """The number of the first row that `samples` complete, and those rows at the learnt gain."""
        first, rows = front_end.rows_made, front_end.push(samples)
        if log_gain := self.fitted.log_gain:
            rows = Rows(amplified(rows.values, log_gain, front_end.is_spectrum), rows.live)
        return first, rows

    def _mapped(self, parts: Iterable[tuple[int, Rows]]) -> Iterator[TimedRows]:
        return (self._published(first, rows, self._sigma(rows.values)) for first, rows in parts)

    def _sigma(self, features: np.ndarray) -> np.ndarray:
        return self.fitted.sigma(features)

    def _published(self, first: int, rows: Rows, sigma: np.ndarray) -> TimedRows:
        """σ with its times, and calibrated. There are no rows without a model, or where a sample is NaN."""
        if not (model := self.fitted.model):
            return self._no_rows()
        sigma = in_coordinates(sigma, rows.values, model, self.fitted.matches)
        return stamp(sigma, first, self.row_rate_hz, self._front_end.first_row_s)

    def _no_rows(self) -> TimedRows:
        model = self.fitted.model
        return np.empty(0), np.empty((0, sum(model.sources if model else self.settings.sources or ())))

    def _rematch(self) -> None:
        fitted = self.fitted
        if fitted.matches and fitted.chart and fitted.model:
            features = fitted.store.features()
            fitted.matches = self._calibrator.rematched(fitted.matches, features, fitted.chart, fitted.model)


class SpectralMethod(StateMethod):
    def _new_front_end(self) -> FrontEnd:
        return LogMel(self.settings.rate_hz, self.channels)
