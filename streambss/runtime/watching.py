"""Keep the newest seconds of a stream, on a thread of its own, so that a slow reader holds nothing up."""

import threading
import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streambss.engine.modes import gives_sound
from streambss.io.network.messages import Status, Trajectory

LEVEL_S = 0.02  # a sound is shown as its peak level in intervals of this length
# Limits on the messages kept for each source, the points kept of each message, and the sources shown.
MOST_MESSAGES, MOST_POINTS, MOST_SOURCES = 20_000, 2000, 8


class Trace(NamedTuple):
    columns: tuple[str, ...]
    is_level: bool  # whether the values are sound levels, in dB of full scale
    time_s: np.ndarray
    values: np.ndarray  # (points, columns); NaN at a gap


class StreamView(NamedTuple):
    status: Status | None
    traces: dict[str, Trace]
    silent_s: float  # since the last message


class Watcher:
    def __init__(self, messages: Iterable[Trajectory | Status], span_s: float) -> None:
        self.span_s, self._lock = span_s, threading.Lock()
        self._stream, self._last_arrival = "", time.monotonic()
        self._status: Status | None = None
        self._parts: dict[str, deque[Trace]] = {}
        self._error: Exception | None = None
        self.thread = threading.Thread(target=self._read, args=(messages,), daemon=True)
        self.thread.start()

    def view(self) -> StreamView:
        """A snapshot of the stream. Re-raises any error that stopped the reading thread."""
        if self._error:
            raise self._error
        with self._lock:
            status, parts = self._status, {name: list(own) for name, own in self._parts.items()}
        current = [name for name in parts if not status or name in status.sources][:MOST_SOURCES]
        return StreamView(
            status, {name: _joined(parts[name]) for name in current}, time.monotonic() - self._last_arrival
        )

    def _read(self, messages: Iterable[Trajectory | Status]) -> None:
        try:
            for message in messages:
                with self._lock:
                    self._add(message)
        except Exception as error:
            self._error = error

    def _add(self, message: Trajectory | Status) -> None:
        self._last_arrival = time.monotonic()
        if message.stream != self._stream:
            self._stream, self._status, self._parts = message.stream, None, {}
        if isinstance(message, Status):
            self._status = message
            self._parts = {name: own for name, own in self._parts.items() if name in message.sources}
        elif len(message.sigma):
            parts, trace = self._parts.setdefault(message.name, deque(maxlen=MOST_MESSAGES)), _trace(message)
            if parts and parts[-1][:2] != trace[:2]:
                parts.clear()
            parts.append(trace)
            while parts[0].time_s[-1] < trace.time_s[-1] - self.span_s:
                parts.popleft()


def _trace(message: Trajectory) -> Trace:
    if not gives_sound(message.mode):
        step = -(-len(message.sigma) // MOST_POINTS)
        return Trace(message.columns, False, message.times_s[::step], message.sigma[::step])
    starts = np.arange(0, len(message.sigma), max(1, round(LEVEL_S * message.rate_hz)))
    peaks = np.maximum.reduceat(np.abs(message.sigma), starts)
    return Trace(
        message.columns, True, message.time_s + starts / message.rate_hz, 20 * np.log10(peaks + 1e-5)
    )


def _joined(parts: list[Trace]) -> Trace:
    time_s, values = (
        np.concatenate([part.time_s for part in parts]),
        np.vstack([part.values for part in parts]),
    )
    steps = np.diff(time_s)
    gaps = np.flatnonzero(steps > 3 * np.quantile(steps, 0.9)) + 1 if len(steps) else np.empty(0, int)
    return parts[-1]._replace(
        time_s=np.insert(time_s, gaps, time_s[gaps]),
        values=np.insert(values.astype(float), gaps, np.nan, axis=0),
    )
