"""An instrument's recording as a source of samples."""

import re
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.instruments.signal_file import (
    ANNOTATIONS,
    MARKED_BAD,
    Signal,
    SignalFile,
    library_errors,
)
from streambss.io.sources.source import Block, TableOptions, holds_nothing
from streambss.io.sources.tables.chosen_columns import ChosenColumns
from streambss.io.sources.tables.columns import NO_TIME, Column, choose_columns

READ_VALUES = 2**20  # at a time, because each call of a library opens the file again
# Only FIF and EEGLAB give each channel a type.
STIMULUS_NAME = re.compile(r"(trig|trigger|sti|stim|stimulus|event|marker|event marker)s?[ _]?\d*", re.I)
WHOLE_RECORDING = (
    "check that it is undamaged, continuous and not in epochs, and beside any data files of its own"
)


class InstrumentRecording(ChosenColumns):
    length: int | None

    def __init__(self, file: SignalFile, options: TableOptions, name: str) -> None:
        columns = _as_columns(file.signals)
        choice = choose_columns(columns, replace(options, time_column=NO_TIME), name)
        super().__init__(columns, choice)
        self.file, self.name = file, name
        first, *_ = used = [file.signals[k] for k in self.used]
        if other := next((signal for signal in used if signal.rate_hz != first.rate_hz), None):
            raise StreambssError(
                f"in {name}, {first.name!r} is at {first.rate_hz:g} Hz and {other.name!r} at "
                f"{other.rate_hz:g} Hz; give --columns that share a rate"
            )
        self.rate_hz = first.rate_hz
        self.stored_s = self._readable_samples() / self.rate_hz
        self.length = sum(len(places) + paused for places, paused in self.segments(self.rate_hz))
        if file.is_cut_short or round((file.stored_s - self.stored_s) * self.rate_hz):
            self.notes.append(f"it is cut short or damaged: only its first {self.stored_s:.1f} s can be read")
        if file.pauses:
            paused_s = sum(length_s for _, length_s in file.pauses)
            self.notes.append(f"it has {len(file.pauses)} pause(s), of {paused_s:.1f} s in all")
        self.notes += [
            f"{s.name!r} is used although it is {MARKED_BAD}" for s in used if s.ignored == MARKED_BAD
        ]

    def blocks(self, size: int) -> Iterator[Block]:
        for places, paused in self.segments(self.rate_hz):
            for samples in self.pieces(self.used, places):
                self._observe(samples)
                for first in range(0, len(samples), size):
                    yield Block(samples[first : first + size], time.perf_counter())
            for first in range(0, paused, size):
                yield Block(np.full((min(size, paused - first), self.channels), np.nan), time.perf_counter())
        if np.ptp(missing := self._missing_cells):
            self.notes.append(
                f"{self.labels[missing.argmax()]!r} lacks {missing.max()} sample(s), which leave gaps in the "
                "output; --columns can drop it"
            )

    def segments(self, rate_hz: float) -> list[tuple[range, int]]:
        """The places of each continuous run of stored samples, and the length of the pause after it."""
        pauses = np.array([(0, 0), *self.file.pauses, (self.stored_s, 0)])
        # The sums are rounded, so that rounding errors do not add up.
        edges = np.rint(np.c_[pauses[:, 0], pauses[:, 1].cumsum()] * rate_hz).astype(int).tolist()
        return [(range(start, stop), after - before) for (start, before), (stop, after) in pairwise(edges)]

    def pieces(self, picks: Sequence[int], places: range) -> Iterator[np.ndarray]:
        """The stored samples of any signals that share a rate."""
        for start in places[:: (size := max(READ_VALUES // len(self.file.signals), 1))]:
            yield self._read(picks, start, min(start + size, places.stop))

    def _read(self, picks: Sequence[int], start: int, stop: int) -> np.ndarray:
        with library_errors(f"cannot read {self.name}", WHOLE_RECORDING):
            samples = self.file.read(picks, start, stop)
        filler = np.rint(self.file.filler_s * self.file.signals[picks[0]].rate_hz).astype(int)
        for first, last in (filler - start).clip(min=0):
            samples[first:last] = np.nan
        return samples

    def _readable_samples(self) -> int:
        """The libraries refuse to read beyond the end of a file that is cut short, so search for that end."""

        def fails(place: int) -> bool:
            try:
                self._read(self.used, place, place + 1)
            except StreambssError:
                return True
            return False

        if not (stated := round(self.file.stored_s * self.rate_hz)):
            raise holds_nothing(self.name)
        self._read(self.used, 0, 1)
        return bisect_left(range(stated), True, key=fails) if fails(stated - 1) else stated


def _as_columns(signals: Sequence[Signal]) -> list[Column]:
    """By default, the measurements at the rate that holds the most samples are used."""
    reasons = [signal.ignored or _reason_in_name(signal.name) for signal in signals]
    totals = Counter[float]()
    for signal, reason in zip(signals, reasons, strict=True):
        totals[signal.rate_hz] += reason is None
    usual_hz = max(totals, key=lambda rate_hz: (rate_hz * totals[rate_hz], totals[rate_hz]))
    return [
        Column(
            signal.name,
            "text" if reason == ANNOTATIONS else "numbers",
            np.empty(0),
            signal.unit,
            ignored=reason or (None if signal.rate_hz == usual_hz else f"at {signal.rate_hz:g} Hz"),
        )
        for signal, reason in zip(signals, reasons, strict=True)
    ]


def _reason_in_name(name: str) -> str | None:
    if name.lower() == "status":
        return "status"
    return "stimulus" if STIMULUS_NAME.fullmatch(name) else None
