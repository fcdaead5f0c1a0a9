"""The stream's side of the sound modes: keep the newest samples, play them, and adopt rebuilds."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from streambss.core.contract import TimedRows
from streambss.core.disk_buffer import DiskBuffer
from streambss.core.errors import StreambssError
from streambss.core.results import LinearSources
from streambss.core.ring_buffer import RingBuffer
from streambss.core.rows import Rows, stamp
from streambss.core.settings import AUDIO_RATES_HZ, DEFAULT_ROUTE, PIECE_SAMPLES, Settings
from streambss.core.verdict import Verdict
from streambss.methods.common.learner import NEVER, FittedSound, Learner, SoundModel
from streambss.methods.common.playback import Fade, play, ready_until
from streambss.methods.common.rebuild import SoundOutcome, SoundSnapshot
from streambss.methods.common.verdict import TOO_EARLY, UNTESTED, assess

FADE_S = 0.05
TESTED_S = 8.2
RETESTED_S = 2.7
FIRST_REBUILD_S = 1.0
REBUILD_GROWTH = 0.25
WAITS_S = (0.5, 2.0)  # between rebuilds, at least and at most
STRETCH_S = 1.05  # of a whole recording, held out or not
MOST_HELD_OUT = 12  # stretches


class SoundMethod:
    glance_samples = 2**62  # its rebuilds are frequent anyway

    def __init__(
        self, learner: Callable[[Settings, int], Learner], settings: Settings, channels: int
    ) -> None:
        _check(settings, channels)
        self._learner, self._channels = learner(settings, channels), channels
        self.row_rate_hz = settings.rate_hz
        memory, model = self._learner.start()
        self.learnt = self._learner.learnt_type(
            memory, model, model, self._blank_samples(), self._blank_rows(model)
        )

    @property
    def sources(self) -> dict[int, int]:
        return dict.fromkeys(self.learnt.model.census.identities, 1)

    @property
    def learnt_s(self) -> float:
        return self.learnt.samples_learnt / self.row_rate_hz

    def update(self, samples: np.ndarray, frozen: bool) -> TimedRows:
        learnt = self.learnt
        learnt.samples.append(samples)
        if not frozen:
            learnt.samples_learnt += _sounding(samples)
        return self._publish(ready_until(learnt.samples, learnt.published.end, self._learner.reach))

    def drain(self) -> TimedRows:
        return self._publish(self.learnt.samples.end)

    def apply(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        tape, first, reach, model = self._blank_samples(), 0, self._learner.reach, self.learnt.model
        for block in chain(blocks, [None]):
            if block is not None:
                tape.append(block)
            last = tape.end if block is None else ready_until(tape, first, reach)
            if last > first:
                yield stamp(play(tape, range(first, last), model, reach), first, self.row_rate_hz, 0.0)
                first = last

    def learn_whole(self, blocks: Iterable[np.ndarray], frozen: bool) -> Iterator[TimedRows]:
        learnt = self.learnt
        rows = (Rows(block, np.nan_to_num(block).any(axis=1)) for block in blocks)
        spool = DiskBuffer(self._channels, rows, self._samples(STRETCH_S))
        live = spool.live_stretches()
        held_out = live[1 :: max(3, len(live) // MOST_HELD_OUT)][:MOST_HELD_OUT]
        if not frozen:
            self._learn_stretches(spool, sorted(set(live) - set(held_out)))
        tested = list(
            self._joined(
                spool, live[:: max(1, len(live) // MOST_HELD_OUT)] if frozen else held_out, MOST_HELD_OUT
            )
        )
        samples = tested[0] if tested else learnt.samples.newest(0)
        published = np.full((len(samples), len(self.sources)), np.nan, np.float32)
        for time_s, sigma in self.apply(np.split(samples, range(PIECE_SAMPLES, len(samples), PIECE_SAMPLES))):
            published[np.rint(time_s * self.row_rate_hz).astype(int)] = sigma
        assessment = assess(samples, published, learnt.model.census, self._learner.standard)
        tested_sources = self.sources
        if not frozen:
            self._learn_stretches(spool, held_out)
        learnt.assessment = assessment if self.sources == tested_sources else TOO_EARLY
        learnt.samples, learnt.fitted_until = replace(self._blank_samples(), end=spool.rows), spool.rows
        learnt.published = self._blank_rows(learnt.model, spool.rows)
        return self.apply(rows.values for _, rows in spool.in_order(PIECE_SAMPLES))

    def linear_sources(self) -> LinearSources | None:
        return self._learner.linear_sources(self.learnt)

    def next_rebuild(self, samples_seen: int) -> int:
        seen_s = samples_seen / self.row_rate_hz
        wait_s = min(max(REBUILD_GROWTH * seen_s, WAITS_S[0]), WAITS_S[1])
        return self._samples(max(FIRST_REBUILD_S, seen_s + wait_s))

    def is_alarmed(self, frozen: bool) -> bool:
        return False

    def snapshot(self, frozen: bool) -> SoundSnapshot:
        learnt, seen = self.learnt, self.learnt.samples.end
        recent = learnt.samples.newest(self._samples(self._learner.recent_s))
        return SoundSnapshot(
            learner=self._learner,
            memory=learnt.memory,
            model=learnt.model,
            recent=recent,
            fresh=min(seen - learnt.fitted_until, len(recent)),
            samples_seen=seen,
            published=learnt.published.newest(min(seen, len(learnt.published.ring))),
            assessment=learnt.assessment,
            frozen=frozen,
        )

    def adopt(self, outcome: SoundOutcome) -> None:
        learnt = self.learnt
        learnt.assessment = outcome.assessment
        if outcome.assessment.evidence and outcome.assessment.verdict != Verdict.SEPARABLE:
            # These rows have been judged, and would hold back a better map's verdict.
            learnt.published.forget_all_but(self._samples(RETESTED_S))
        if outcome.learnt:
            (learnt.memory, model), learnt.fitted_until = outcome.learnt, outcome.samples_seen
            if model:
                self._take_over(model)

    def restart(self) -> None:
        """The old stream's last samples stay before the new one's first, for they are still being learnt."""
        learnt = self.learnt
        learnt.samples.append(np.full((self._learner.reach.behind + 1, self._channels), np.nan))
        self.learnt = replace(
            learnt,
            fading=learnt.model,
            samples=RingBuffer(learnt.samples.newest(len(learnt.samples.ring))),
            published=self._blank_rows(learnt.model),
            fade_began=NEVER,
            fitted_until=learnt.fitted_until - learnt.samples.end,
            assessment=TOO_EARLY,
        )

    def restore(self, learnt: FittedSound) -> None:
        self._learner.check(learnt)
        for tape, blank in (
            (learnt.samples, self.learnt.samples),
            (learnt.published, self._blank_rows(learnt.model)),
        ):
            if (tape.ring.shape, tape.ring.dtype) != (blank.ring.shape, blank.ring.dtype):
                raise ValueError("a tape has the wrong shape")
        if not 0 <= learnt.samples.end - learnt.published.end <= sum(self._learner.reach):
            raise ValueError("the rows are not those of the samples")
        self.learnt = learnt

    def warm_up(self) -> None:
        list(self.apply([np.zeros((1, self._channels))]))

    def _publish(self, last: int) -> TimedRows:
        learnt, first = self.learnt, self.learnt.published.end
        if last == first:
            return np.empty(0), np.empty((0, len(self.sources)))
        fade = Fade(learnt.fading, learnt.fade_began, self._samples(FADE_S))
        sigma = play(learnt.samples, range(first, last), learnt.model, self._learner.reach, fade)
        learnt.published.append(sigma)
        return stamp(sigma, first, self.row_rate_hz, 0.0)

    def _take_over(self, model: SoundModel) -> None:
        learnt = self.learnt
        if model.census.identities != learnt.model.census.identities or not learnt.models_adopted:
            learnt.published = self._blank_rows(model, learnt.published.end)
            if learnt.assessment.evidence:
                learnt.assessment = UNTESTED
        learnt.fading, learnt.model, learnt.fade_began = learnt.model, model, learnt.published.end
        learnt.models_adopted += 1

    def _learn_stretches(self, spool: DiskBuffer, firsts: list[int]) -> None:
        learnt, at_once = self.learnt, int(self._learner.recent_s / STRETCH_S)
        learnt.memory, model = self._learner.learn_whole(
            learnt.memory, learnt.model, lambda: self._joined(spool, firsts, at_once)
        )
        learnt.samples_learnt += sum(min(self._samples(STRETCH_S), spool.rows - first) for first in firsts)
        learnt.models_adopted += model is not learnt.model
        learnt.model = learnt.fading = model

    def _joined(self, spool: DiskBuffer, firsts: list[int], at_once: int) -> Iterator[np.ndarray]:
        """Segments in groups, with a gap wherever one does not follow on."""
        length = self._samples(STRETCH_S)
        for start in range(0, len(firsts), at_once):
            tape, group = (
                RingBuffer.blank(at_once * (length + 1), self._channels),
                firsts[start : start + at_once],
            )
            for first in group:
                tape.append(spool.read(first).values)
                if first + length not in group:
                    tape.append(np.full((1, self._channels), np.nan))
            yield tape.newest(tape.end)

    def _blank_samples(self) -> RingBuffer:
        kept = max(self._samples(self._learner.recent_s), PIECE_SAMPLES + sum(self._learner.reach))
        return RingBuffer.blank(kept, self._channels)

    def _blank_rows(self, model: SoundModel, end: int = 0) -> RingBuffer:
        return RingBuffer.blank(self._samples(TESTED_S), len(model.census.identities), end)

    def _samples(self, seconds: float) -> int:
        return math.ceil(seconds * self.row_rate_hz)


def _sounding(samples: np.ndarray) -> int:
    return int(np.count_nonzero(np.abs(samples) @ np.ones(samples.shape[1]) > 0))


def _check(settings: Settings, channels: int) -> None:
    mode, sources = f"{settings.mode} mode", settings.sources
    if not AUDIO_RATES_HZ[0] <= settings.rate_hz <= AUDIO_RATES_HZ[1]:
        raise StreambssError(
            f"{mode} takes sound at {AUDIO_RATES_HZ[0]} to {AUDIO_RATES_HZ[1]} Hz, not {settings.rate_hz:g}; "
            "resample it or, for measurements, use sensors mode"
        )
    if channels < 2:
        raise StreambssError(
            f"{mode} needs two or more channels; one gives states (spectral mode), not sound"
        )
    if sources and (set(sources) != {1} or len(sources) > channels):
        raise StreambssError(
            f"{mode} separates up to {channels} sounds from {channels} channels, each of one dimension, "
            f"not sources {sources}; give sources such as 1,1"
        )
    if settings.route != DEFAULT_ROUTE:
        raise StreambssError(
            f"{mode} has no {settings.route} route; drop it, or use spectral or sensors mode"
        )
