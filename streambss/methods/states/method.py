"""The stream's side of the trajectory method: map each row, remember it, and adopt rebuilds."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from streambss.core.contract import TimedRows
from streambss.core.disk_buffer import DiskBuffer
from streambss.core.errors import StreambssError
from streambss.core.numerics.polynomials import legendre
from streambss.core.reference import Reference
from streambss.core.results import LinearSources
from streambss.core.rows import Rows, stamp
from streambss.core.settings import Settings
from streambss.core.verdict import Verdict
from streambss.methods.states.calibration.calibrator import (
    CalibratedSnapshot,
    Calibrator,
    in_coordinates,
    moving_rows,
)
from streambss.methods.states.calibration.matching import Match
from streambss.methods.states.chart.basis import RadialBasis, SmoothMap
from streambss.methods.states.drift.change import SPAN_ROWS
from streambss.methods.states.drift.gain import GainChange, amplified
from streambss.methods.states.drift.monitor import DriftMonitor
from streambss.methods.states.features.front_end import FrontEnd
from streambss.methods.states.fit.linear_case import linear_sources
from streambss.methods.states.fitted import FittedStates
from streambss.methods.states.moments.local import LocalMoments
from streambss.methods.states.moments.store import RowStore
from streambss.methods.states.rebuild import FEWEST_ROWS, TESTED_SHARE, UNSETTLED, StateOutcome, StateSnapshot
from streambss.methods.states.verdict.decision import NO_SIGNAL, TOO_EARLY, TOO_SHORT, UNTESTED

STORE_ROWS = 2**15
STRETCH_ROWS = 500  # of a whole recording, held out or not
MEMORY_ROWS = 120_000  # by default; 20 minutes of sound
FIRST_REBUILD_ROWS = 800
REBUILD_GROWTH = 0.2  # each wait, as a share of the stream so far: early data teach the most
LONGEST_WAIT_ROWS = 2500
FIT_GROWTH = 0.16  # with a smaller share of new rows a fit gains little, so a rebuild only tests


class StateMethod:
    def __init__(
        self, front_end: Callable[[float, int], FrontEnd], settings: Settings, channels: int
    ) -> None:
        self._new_front_end = partial(front_end, settings.rate_hz, channels)
        self._front_end = self._new_front_end()
        self._settings, self._channels = settings, channels
        if settings.sources and self._front_end.width < (needed := sum(settings.sources)):
            raise StreambssError(
                f"sources {settings.sources} need at least {needed} measurements, not {channels}; "
                "give blocks as (samples, channels) or, for sound, use spectral mode"
            )
        self.row_rate_hz = self._front_end.row_rate_hz
        memory_rows = settings.memory_s * self.row_rate_hz if settings.memory_s else MEMORY_ROWS
        self._retention = math.exp(-1 / memory_rows)
        self._calibrator = Calibrator(
            self.row_rate_hz, self._front_end.noise_rows, settings.mode == "spectral"
        )
        self.glance_samples = math.ceil(SPAN_ROWS * self._samples_per_row)
        store, self._vigil = RowStore.empty(STORE_ROWS, self._front_end.width, 0), DriftMonitor()
        self._learnt = FittedStates(store, self._front_end.pending, vigil=self._vigil)

    @property
    def sources(self) -> dict[int, int]:
        model = self._learnt.model
        if model is None:
            return dict(enumerate(self._settings.sources or ()))
        return dict(zip(model.identities, model.sources, strict=True))

    @property
    def matches(self) -> tuple[Match, ...]:
        return self._learnt.matches or ()

    def calibrate(self, takes: Sequence[Reference]) -> None:
        self._learnt.matches = tuple(map(Match, takes)) or None
        self._rematch()

    @property
    def learnt(self) -> FittedStates:
        self._learnt.pending_samples = self._front_end.pending
        self._learnt.rows_made = self._front_end.rows_made
        return self._learnt

    @property
    def learnt_s(self) -> float:
        return self._learnt.rows_learnt / self.row_rate_hz

    def update(self, samples: np.ndarray, frozen: bool) -> TimedRows:
        first = self._front_end.rows_made
        rows = self._pushed(self._front_end, samples)
        if not len(rows.live):
            return self.drain()
        sigma = self._map(rows, self._vigil)
        self._remember(rows, sigma, frozen)
        return self._timed(first, self._calibrated(rows, sigma))

    def drain(self) -> TimedRows:
        model = self._learnt.model
        return np.empty(0), np.empty((0, sum(model.sources if model else self._settings.sources or ())))

    def apply(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        front_end = self._new_front_end()
        for block in blocks:
            first = front_end.rows_made
            rows = self._pushed(front_end, block)
            yield self._timed(first, self._calibrated(rows, self._map(rows)))

    def learn_whole(self, blocks: Iterable[np.ndarray], frozen: bool) -> Iterator[TimedRows]:
        spool = DiskBuffer(
            self._front_end.width, map(partial(self._pushed, self._front_end), blocks), STRETCH_ROWS
        )
        self._learn_spool(spool, frozen)
        self._rematch()
        return (
            self._timed(first, self._calibrated(rows, self._map(rows))) for first, rows in spool.in_order()
        )

    def linear_sources(self) -> LinearSources | None:
        chart, model = self._learnt.chart, self._learnt.model
        if not (chart and model):
            return None
        rows = moving_rows(self._learnt.store.read()[0], chart, self._front_end.noise_rows)
        return linear_sources(rows, model.sigma(rows.values), model.sources, chart.lag)

    def next_rebuild(self, samples_seen: int) -> int:
        rows = samples_seen / self._samples_per_row
        due = max(FIRST_REBUILD_ROWS, rows + min(REBUILD_GROWTH * rows, LONGEST_WAIT_ROWS))
        return math.ceil(due * self._samples_per_row)

    def is_alarmed(self, frozen: bool) -> bool:
        learnt, store = self._learnt, self._learnt.store
        is_relearning = store.rows_relevant < min(store.rows_stored, LONGEST_WAIT_ROWS / REBUILD_GROWTH)
        is_outgrown = store.rows_stored - learnt.last_fit > REBUILD_GROWTH * store.rows_relevant
        is_trusted = learnt.assessment.verdict != Verdict.UNDECIDED or not learnt.assessment.evidence
        is_straying = self._vigil.is_alarmed() and is_trusted and learnt.assessment != TOO_EARLY
        return is_straying or learnt.assessment == UNSETTLED or (is_relearning and is_outgrown and not frozen)

    def snapshot(self, frozen: bool) -> StateSnapshot | CalibratedSnapshot:
        store = self._learnt.store
        stream_rows = min(store.rows_stored - self._learnt.stream_began, store.rows_relevant)
        snapshot = self._snapshot(frozen, min(int(TESTED_SHARE * stream_rows), STORE_ROWS), self._retention)
        return CalibratedSnapshot(snapshot, self._calibrator, self.matches) if self.matches else snapshot

    def adopt(self, outcome: StateOutcome) -> None:
        learnt = self._learnt
        if outcome.fitted:
            learnt.last_fit = outcome.rows_stored
        if outcome.gain:
            self._undo(outcome.gain, outcome.rows_stored)
        if outcome.relevant_rows:
            learnt.store.forget_before(outcome.rows_stored - outcome.relevant_rows)
        if outcome.chart:
            self._catch_up(outcome)
            learnt.chart = outcome.chart
        if model := outcome.model:
            if outcome.relevant_rows or not learnt.model or model.identities != learnt.model.identities:
                learnt.store.forget_published(sum(model.sources))
            learnt.model = model
            learnt.models_adopted += 1
        learnt.matches = outcome.matches or learnt.matches
        learnt.invariant_maps = outcome.invariant_maps or learnt.invariant_maps
        if outcome.rows_stored <= learnt.stream_began:
            learnt.assessment = NO_SIGNAL
        elif outcome.assessment == TOO_EARLY and learnt.model and learnt.assessment != TOO_EARLY:
            learnt.assessment = UNTESTED
        else:
            learnt.assessment = outcome.assessment

    def restart(self) -> None:
        self._front_end = self._new_front_end()
        self._interrupt()
        self._learnt.stream_began = self._learnt.store.rows_stored
        self._learnt.assessment = TOO_EARLY  # the old verdict was about another stream

    def restore(self, learnt: FittedStates) -> None:
        learnt.check(self._front_end.width)
        self._learnt = learnt
        self._vigil = learnt.vigil = learnt.vigil or DriftMonitor()
        self._front_end.pending, self._front_end.rows_made = learnt.pending_samples, learnt.rows_made

    def warm_up(self) -> None:
        rows = self._new_front_end().push(np.ones((math.ceil(5 * self._samples_per_row), self._channels)))
        width = self._front_end.width
        basis = RadialBasis(np.zeros(width), np.ones((width, 2)), np.ones((2, 2)))
        points = SmoothMap(basis, np.ones((2, 4)))(rows.values)
        LocalMoments.covering(points, across=3, lag=1, retention=1.0).update(points)
        self._timed(0, points)
        for precision in (np.float32, np.float64):
            legendre(np.zeros(1, precision), 2)
        RowStore.empty(2, width, 2).append(rows.values, points, rows.live)

    @property
    def _samples_per_row(self) -> float:
        return self._settings.rate_hz / self.row_rate_hz

    def _pushed(self, front_end: FrontEnd, samples: np.ndarray) -> Rows:
        rows, log_gain = front_end.push(samples), self._vigil.log_gain
        return Rows(amplified(rows.values, log_gain, front_end.common_units), rows.live) if log_gain else rows

    def _map(self, rows: Rows, vigil: DriftMonitor | None = None) -> np.ndarray:
        if not (model := self._learnt.model):
            return np.empty((len(rows.live), 0))
        sigma, on_surface = model.published.evaluate(rows.values)
        if vigil:
            vigil.count(rows.live, on_surface)
        return sigma

    def _undo(self, change: GainChange, rows_stored: int) -> None:
        """From now on, and in the rows stored since it came."""
        store = self._learnt.store
        rows = store.read(since=rows_stored - change.rows)[0]
        features = amplified(rows.values, change.log_gain, self._front_end.common_units)
        store.revise(store.rows_stored - len(rows), features, self._map(Rows(features, rows.label >= 0)))
        self._vigil.log_gain += change.log_gain
        self._interrupt()

    def _calibrated(self, rows: Rows, sigma: np.ndarray) -> np.ndarray:
        model, matches = self._learnt.model, self._learnt.matches
        return in_coordinates(sigma, rows.values, model, matches) if model and matches else sigma

    def _rematch(self) -> None:
        learnt = self._learnt
        if learnt.matches and learnt.chart and learnt.model:
            features = learnt.store.read()[0]
            learnt.matches = self._calibrator.rematched(learnt.matches, features, learnt.chart, learnt.model)

    def _timed(self, first: int, sigma: np.ndarray) -> TimedRows:
        """Rows with no value, for want of a model or of finite samples, are left out."""
        if not self._learnt.model:
            return self.drain()
        return stamp(sigma, first, self.row_rate_hz, self._front_end.first_row_s)

    def _remember(self, rows: Rows, sigma: np.ndarray, frozen: bool) -> None:
        self._learnt.store.append(rows.values, sigma, rows.live)  # frozen too: the test needs them
        if not frozen:
            self._learn(rows)

    def _learn(self, rows: Rows) -> None:
        self._learnt.rows_learnt += int(np.count_nonzero(rows.live))
        if self._learnt.chart:
            self._learnt.chart.update(*rows)

    def _interrupt(self) -> None:
        self._learnt.store.interrupt()
        if self._learnt.chart:
            self._learnt.chart.interrupt()

    def _snapshot(self, frozen: bool, tested_rows: int, retention: float) -> StateSnapshot:
        learnt = self._learnt
        stored, (features, published) = learnt.store.rows_stored, learnt.store.read()
        unseen = published[max(len(published) - tested_rows, 0) :]
        return StateSnapshot(
            features=features,
            unseen=unseen[np.isnan(unseen).all(axis=1).sum() :],  # rows from before these sources come first
            unfitted_rows=stored - learnt.last_fit,
            rows_stored=stored,
            chart=learnt.chart and learnt.chart.copy(),
            model=learnt.model,
            assessment=learnt.assessment,
            fit_due=stored - learnt.last_fit >= min(FIT_GROWTH * learnt.store.rows_relevant, STORE_ROWS // 3),
            may_lay=True,
            may_regroup=True,
            may_wait=True,
            frozen=frozen,
            told=self._settings.sources,
            route=self._settings.route,
            retention=retention,
            noise_rows=self._front_end.noise_rows,
            common_units=self._front_end.common_units,
        )

    def _catch_up(self, outcome: StateOutcome) -> None:
        """Give a new chart the rows that arrived while it was being laid."""
        assert outcome.chart
        missed, _ = self._learnt.store.read(since=outcome.rows_stored)
        outcome.chart.interrupt()
        outcome.chart.update(missed.with_gaps())
        outcome.chart.interrupt()

    def _learn_spool(self, spool: DiskBuffer, frozen: bool) -> None:
        learnt = self._learnt
        stored, held_out, rest = spool.split(STORE_ROWS // 2)
        if frozen:
            stored, held_out, rest = [], sorted(stored + held_out), []

        def stretches(firsts: list[int]) -> Iterator[Rows]:
            for first in firsts:
                self._interrupt()
                yield spool.read(first)

        def rebuild(tested_rows: int, may_lay: bool, only_test: bool = False) -> None:
            snapshot = self._snapshot(frozen or only_test, tested_rows, retention=1.0)
            # Other sources would have no rows left to be tested on.
            self.adopt(
                replace(
                    snapshot, fit_due=True, may_lay=may_lay, may_regroup=not tested_rows, may_wait=False
                ).rebuild()
            )

        self._set_retention(1.0)
        for rows in stretches(stored):
            self._remember(rows, self._map(rows), frozen)
        if stored:
            rebuild(0, may_lay=True)
        for rows in stretches(rest):
            self._learn(rows)
        if rest:
            rebuild(0, may_lay=False)
        before = learnt.store.rows_stored
        for rows in stretches(held_out):
            self._remember(rows, self._map(rows), frozen)
        # A new chart would forget the rest, which only the moments hold. A long rest leaves little to add.
        is_long = len(rest) > len(held_out) and learnt.model is not None
        rebuild(learnt.store.rows_stored - before, may_lay=not rest, only_test=is_long)
        self._set_retention(self._retention)
        self._interrupt()
        if learnt.assessment == TOO_EARLY or spool.rows < FEWEST_ROWS:
            learnt.assessment = TOO_SHORT

    def _set_retention(self, retention: float) -> None:
        if self._learnt.chart:
            self._learnt.chart.retain(retention)
