"""The sound modes as the engine sees them: buffer the newest samples, play them, and adopt rebuilds."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Generic, Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.contract import Cadence, Method, MethodStatus, Rebuild, TimedRows
from streambss.core.disk_buffer import DiskBuffer
from streambss.core.errors import StreambssError
from streambss.core.ring_buffer import RingBuffer
from streambss.core.rows import Rows, sounding_samples, stamp
from streambss.core.settings import AUDIO_RATES_HZ, DEFAULT_ROUTE, PIECE_SAMPLES, Settings
from streambss.core.verdict import ReasonCode, Verdict, undecided
from streambss.methods.common.front_end import FilteredRecording, SoundFrontEnd, Unfiltered, with_gaps
from streambss.methods.common.learner import Learner, Memory, Model
from streambss.methods.common.playback import Fade, play, ready_until
from streambss.methods.common.rebuild import SoundOutcome, SoundSnapshot
from streambss.methods.common.verdict import UNTESTED, SoundAssessment, read_sound_assessment

FADE_S = 0.05  # of the crossfade from one model to the next
NO_FADE = -(2**31)  # a row number so early that its crossfade is long over
TESTED_S = 8.2  # of the newest rows
RETESTED_S = 2.7  # of those, the part that is tested again after a failed test
FIRST_REBUILD_S = 1.0
WAITS_S = (0.5, 2.0)  # between rebuilds, at least and at most
REBUILD_GROWTH = 0.25
SEGMENT_S = 1.05  # a whole recording is fitted and held out in segments of this length
MOST_HELD_OUT = 12  # segments
UNBROKEN = 8  # consecutive segments, in which to look for a delayed channel


class SoundMethod(Method, Generic[Memory, Model]):
    learner_type: Callable[[Settings, int], Learner[Memory, Model]]
    front_end_type: Callable[[float, int], SoundFrontEnd] = Unfiltered
    takes_one_channel = False  # and splits it in two

    def __init__(self, settings: Settings, channels: int) -> None:
        super().__init__(settings, channels)
        _check(settings, channels, self.takes_one_channel)
        self._learner = self.learner_type(settings, channels)
        self.row_rate_hz = settings.rate_hz
        self._front_end = self._new_front_end()
        self.cadence = Cadence(settings.rate_hz, FIRST_REBUILD_S, *WAITS_S, REBUILD_GROWTH)
        self.memory, self.model = self._learner.start()
        self.previous_model, self._fade_began = self.model, NO_FADE
        self.samples = self._input_buffer()
        self.published = self._output_buffer(self.model)
        self.assessment = UNTESTED
        self._fitted_until = 0  # the number of the first sample that no fit has seen
        self._samples_learnt = self._models_adopted = 0

    def status(self) -> MethodStatus:
        sources, learnt_s = (
            dict.fromkeys(self.model.active.identities, 1),
            self._samples_learnt / self.row_rate_hz,
        )
        return MethodStatus(sources, self.assessment, self._models_adopted, learnt_s)

    def process(self, samples: np.ndarray, frozen: bool) -> TimedRows:
        self.samples.append(self._front_end(with_gaps(samples)))
        if not frozen:  # digital silence does not count
            self._samples_learnt += sounding_samples(samples)
        return self._publish(ready_until(self.samples, self.published.end, self._learner.context))

    def flush(self) -> Iterator[TimedRows]:
        yield self._publish(self.samples.end)

    def transform(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        return self._mapped(map(self._new_front_end(), map(with_gaps, blocks)))

    def fit_whole(self, blocks: Iterable[np.ndarray], frozen: bool) -> Iterator[TimedRows]:
        stored = DiskBuffer(
            self.channels, (Rows(block, np.nan_to_num(block).any(axis=1)) for block in blocks)
        )
        live = stored.live_segments(self._samples_in(SEGMENT_S))
        recording = FilteredRecording(stored, self._new_front_end(), self._samples_in(SEGMENT_S))
        if frozen:
            self.assessment = self._test_segments(recording, live[:: max(1, len(live) // MOST_HELD_OUT)])
        else:
            stride = max(2 if len(live) < MOST_HELD_OUT else 3, len(live) // MOST_HELD_OUT)
            held_out = live[1::stride][:MOST_HELD_OUT]
            is_new = not self._models_adopted  # an earlier map's sources keep their names
            self._learn_segments(recording, sorted(set(live) - set(held_out)), is_new)
            tested, assessment = self.model.active, self._test_segments(recording, held_out)
            is_renamed = self._learn_segments(recording, held_out, is_new)
            if is_renamed or self.model.active.identities != tested.identities:
                assessment = self._test_segments(recording, held_out)
                if assessment.verdict == Verdict.SEPARABLE:  # but this map has seen them
                    assessment = SoundAssessment.of(undecided(ReasonCode.SOURCES_CHANGED))
            self.assessment = assessment
        # A channel that lags by more than a segment shows only in unbroken sound.
        middle = live[max(len(live) // 2 - UNBROKEN // 2, 0) :][:UNBROKEN]
        unbroken = self._test_segments(recording, middle)
        if unbroken.reason.code == ReasonCode.DELAYED_CHANNEL:
            self.assessment = unbroken
        self._skip_to(recording.rows)
        return self._mapped(recording.pieces(PIECE_SAMPLES))

    def rebuild(self, frozen: bool) -> Rebuild:
        seen, recent = self.samples.end, self.samples.newest(self._samples_in(self._learner.recent_s))
        snapshot = SoundSnapshot(
            learner=self._learner,
            memory=self.memory,
            model=self.model,
            recent=recent,
            fresh=min(seen - self._fitted_until, len(recent)),
            samples_seen=seen,
            published=self.published.newest(min(seen, self.published.capacity)),
            assessment=self.assessment,
            frozen=frozen,
        )
        return Rebuild(snapshot.rebuild, self._adopt)

    def restart(self) -> None:
        """The old stream's last samples stay in the buffer, before a gap: they are still to be fitted."""
        old = self.samples
        old.append(np.full((self._learner.context.behind + 1, self._front_end.columns), np.nan))
        self.samples, self._front_end = self._input_buffer(), self._new_front_end()
        self.samples.replace_newest(old.newest(old.capacity))
        self._fitted_until -= old.end
        self.published = self._output_buffer(self.model)
        self.previous_model, self._fade_began = self.model, NO_FADE
        self.assessment = UNTESTED

    def to_arrays(self) -> Arrays:
        """No samples and no rows are saved, so that a model holds no conversation."""
        return {
            "memory": self.memory.to_arrays(),
            "model": self.model.to_arrays(),
            "front_end": self._front_end.to_arrays(),
            "samples_seen": self.samples.end,
            "assessment": self.assessment.to_arrays(),
            "samples_learnt": self._samples_learnt,
            "models_adopted": self._models_adopted,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, settings: Settings, channels: int) -> Self:
        method = cls(settings, channels)
        learner = method._learner
        method.memory = learner.read_memory(saved.part("memory"))
        method.model = method.previous_model = learner.read_model(saved.part("model"))
        method._skip_to(saved.integer("samples_seen", least=0))
        method._front_end.restore(saved.part("front_end"))
        method.assessment = read_sound_assessment(
            saved.part("assessment"), len(method.model.active.identities)
        )
        method._samples_learnt = saved.integer("samples_learnt", least=0)
        method._models_adopted = saved.integer("models_adopted", least=0)
        return method

    def _skip_to(self, sample: int) -> None:
        """Go on from that sample, with nothing kept of the sound before it."""
        self.samples, self._fitted_until = self._input_buffer(sample), sample
        self.published = self._output_buffer(self.model, sample)
        self._front_end = self._new_front_end()

    def _mapped(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        """The rows for a front end's output."""
        buffer, first, context, model = self._input_buffer(), 0, self._learner.context, self.model
        for block in chain(blocks, [None]):
            if block is not None:
                buffer.append(block)
            last = buffer.end if block is None else ready_until(buffer, first, context)
            if last > first:
                yield stamp(play(buffer, range(first, last), model, context), first, self.row_rate_hz, 0.0)
                first = last

    def _publish(self, last: int) -> TimedRows:
        if last == (first := self.published.end):
            return np.empty(0), np.empty((0, len(self.model.active.identities)))
        fade = Fade(self.previous_model, self._fade_began, self._samples_in(FADE_S))
        sigma = play(self.samples, range(first, last), self.model, self._learner.context, fade)
        self.published.append(with_gaps(sigma))
        return stamp(sigma, first, self.row_rate_hz, 0.0)

    def _adopt(self, outcome: SoundOutcome[Memory, Model]) -> None:
        self.assessment = outcome.assessment
        if outcome.assessment.evidence and outcome.assessment.verdict != Verdict.SEPARABLE:
            # Rows that failed a test would fail the next one too, even once the map is good.
            self.published.forget_all_but(self._samples_in(RETESTED_S))
        if outcome.memory is not None:
            self.memory, self._fitted_until = outcome.memory, outcome.samples_seen
        if (model := outcome.model) is None:
            return
        if model.active.identities != self.model.active.identities or not self._models_adopted:
            self.published = self._output_buffer(model, self.published.end)
            # With one channel there is no evidence, but the reason describes the old outputs.
            if self.assessment.evidence or (self.channels == 1 and self._models_adopted):
                self.assessment = SoundAssessment.of(undecided(ReasonCode.SOURCES_CHANGED))
        self.previous_model, self.model, self._fade_began = self.model, model, self.published.end
        self._models_adopted += 1

    def _learn_segments(self, recording: FilteredRecording, firsts: list[int], may_rename: bool) -> bool:
        """Returns whether the sources were renamed."""
        at_once, length = int(self._learner.recent_s / SEGMENT_S), self._samples_in(SEGMENT_S)
        groups = [firsts[start : start + at_once] for start in range(0, len(firsts), at_once)]
        self.memory, model = self._learner.learn_whole(
            self.memory,
            self.model,
            lambda: (self._joined(recording, group, self._learner.fit_context) for group in groups),
        )
        self._samples_learnt += sum(min(length, recording.rows - first) for first in firsts)
        self._models_adopted += model is not self.model
        self.model = model
        if may_rename:
            self._name_sources()
        self.previous_model = self.model
        return self.model is not model

    def _name_sources(self) -> None:
        """A mode whose sources have a natural order renames them here, before any row is given."""

    def _test_segments(self, recording: FilteredRecording, firsts: list[int]) -> SoundAssessment:
        """Each run of segments is mapped with the sound around it, as it would be in a stream."""
        behind, ahead, _ = self._learner.context
        columns = self._front_end.columns
        inputs, outputs = [np.empty((0, columns))], [np.empty((0, len(self.model.active.identities)))]
        for run in self._runs(firsts[:MOST_HELD_OUT]):
            first = max(run.start - behind, 0)
            samples = recording.read(first, run.stop + ahead)
            buffer = RingBuffer(len(samples), columns, np.float32, first)
            buffer.append(samples)
            inputs += [buffer.read(run.start, run.stop + 1)]
            outputs += [play(buffer, range(run.start, run.stop + 1), self.model, self._learner.context)]
            inputs[-1][-1] = outputs[-1][-1] = np.nan
        samples, published = (np.concatenate(parts, dtype=np.float32) for parts in (inputs, outputs))
        return self._learner.assess(samples, published, self.model, UNTESTED)

    def _joined(self, recording: FilteredRecording, firsts: list[int], context: int) -> np.ndarray:
        """Each run of those segments in single precision, after its `context` and before a NaN row."""
        parts = [np.empty((0, self._front_end.columns))]
        for run in self._runs(firsts):
            parts.append(recording.read(max(run.start - context, 0), run.stop))
            parts.append(np.full((1, self._front_end.columns), np.nan))
        return np.concatenate(parts, dtype=np.float32)

    def _runs(self, firsts: list[int]) -> list[range]:
        """The samples of the segments that begin there, with those that follow on joined."""
        length = self._samples_in(SEGMENT_S)
        starts = [first for first in firsts if first - length not in firsts]
        stops = [first + length for first in firsts if first + length not in firsts]
        return list(map(range, starts, stops))

    def _new_front_end(self) -> SoundFrontEnd:
        return self.front_end_type(self.row_rate_hz, self.channels)

    def _input_buffer(self, end: int = 0) -> RingBuffer:
        capacity = max(self._samples_in(self._learner.recent_s), PIECE_SAMPLES + sum(self._learner.context))
        return RingBuffer(capacity, self._front_end.columns, np.float32, end)

    def _output_buffer(self, model: Model, end: int = 0) -> RingBuffer:
        return RingBuffer(self._samples_in(TESTED_S), len(model.active.identities), np.float32, end)

    def _samples_in(self, seconds: float) -> int:
        return math.ceil(seconds * self.row_rate_hz)


def _check(settings: Settings, channels: int, takes_one_channel: bool) -> None:
    mode, sources = f"{settings.mode} mode", settings.sources
    if not AUDIO_RATES_HZ[0] <= settings.rate_hz <= AUDIO_RATES_HZ[1]:
        raise StreambssError(
            f"{mode} takes sound at {AUDIO_RATES_HZ[0]} to {AUDIO_RATES_HZ[1]} Hz, not {settings.rate_hz:g}; "
            "resample it or, for measurements, use sensors mode"
        )
    if channels < 2 and not takes_one_channel:
        raise StreambssError(f"{mode} needs two or more channels; for one, use room mode")
    if sources and (set(sources) != {1} or len(sources) > max(channels, 2)):
        raise StreambssError(
            f"{mode} separates up to {max(channels, 2)} sounds from {channels} channel(s), "
            f"each of one dimension, not sources {sources}; give sources such as 1,1"
        )
    if settings.route != DEFAULT_ROUTE:
        raise StreambssError(
            f"{mode} has no {settings.route} route; drop it, or use spectral or sensors mode"
        )
