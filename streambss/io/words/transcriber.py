"""Phrases from the rows of a changing set of sources, with any recogniser."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from streambss.io.sinks.pcm import LONGEST_GAP_S, PcmResampler

# A phrase is reported less than this long after it began, so none is overtaken by one that began later still.
REORDERING_S = 60.0


class Utterance(NamedTuple):
    start_s: float  # from the first sample that the listener heard
    end_s: float
    words: str


class Phrase(NamedTuple):
    start_s: float  # in the stream
    end_s: float
    source: str
    words: str


class Listener(Protocol):
    """Recognises one source."""

    def hear(self, sound: np.ndarray) -> Iterator[Utterance]:
        """`sound` is (samples, 2) at 16 kHz: this source, and the sum of the others."""

    def finish(self) -> Iterator[Utterance]: ...


Recogniser = Callable[[], Listener]


class Transcriber:
    """Gives each phrase as soon as its talker pauses."""

    def __init__(self, recogniser: Recogniser, rate_hz: float) -> None:
        self._recogniser, self._rate_hz = recogniser, rate_hz
        self._tracks: dict[str, _Track] = {}
        self._until_s = 0.0

    def hear(self, time_s: np.ndarray, sounds: np.ndarray, names: Iterable[str]) -> Iterator[Phrase]:
        """`sounds` is (rows, sources). Rows may be missing."""
        names, sounds = list(names), np.nan_to_num(sounds)
        for gone in sorted(self._tracks.keys() - names):
            yield from self._tracks.pop(gone).finish()
        # The pieces have no gaps, and last at most a second so that no source gets far ahead of another.
        gaps = np.flatnonzero(np.diff(time_s) > 1.5 / self._rate_hz) + 1
        starts = np.union1d(gaps, np.arange(0, len(time_s), max(round(self._rate_hz), 1)))
        for start_s, piece in zip(time_s[starts].tolist(), np.split(sounds, starts)[1:], strict=True):
            if start_s - self._until_s > LONGEST_GAP_S:  # too long to fill with silence
                yield from self.finish()
            self._until_s = start_s + len(piece) / self._rate_hz
            for name, own in zip(names, piece.T, strict=True):
                if name not in self._tracks:
                    self._tracks[name] = _Track(name, start_s, self._rate_hz, self._recogniser())
                yield from self._tracks[name].hear(start_s, np.column_stack([own, piece.sum(axis=1) - own]))

    def finish(self) -> Iterator[Phrase]:
        for name in list(self._tracks):
            yield from self._tracks.pop(name).finish()


class TimeOrder:
    """Holds phrases back until none that began earlier can still come."""

    def __init__(self) -> None:
        self._held: list[Phrase] = []

    def release(self, phrases: Iterable[Phrase], heard_until_s: float) -> Iterator[Phrase]:
        for phrase in phrases:
            heapq.heappush(self._held, phrase)
        while self._held and self._held[0].start_s < heard_until_s - REORDERING_S:
            yield heapq.heappop(self._held)


class _Track:
    """One source, from the time at which it appeared."""

    def __init__(self, name: str, began_s: float, rate_hz: float, listener: Listener) -> None:
        self._name, self._began_s, self._listener = name, began_s, listener
        self._resampler = PcmResampler(rate_hz, began_s, 2)

    def hear(self, time_s: float, samples: np.ndarray) -> Iterator[Phrase]:
        for sound in self._resampler.of(time_s, samples):
            yield from self._phrases(self._listener.hear(sound))

    def finish(self) -> Iterator[Phrase]:
        yield from self._phrases(self._listener.hear(self._resampler.flush()))
        yield from self._phrases(self._listener.finish())

    def _phrases(self, utterances: Iterable[Utterance]) -> Iterator[Phrase]:
        for start_s, end_s, text in utterances:
            if words := " ".join(text.split()):  # a tab or a line break would break the formats
                yield Phrase(self._began_s + start_s, self._began_s + end_s, self._name, words)
