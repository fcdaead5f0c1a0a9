"""Move a stream from its source, through the engine, to its outlets."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streambss.engine.chunk import Chunk
from streambss.engine.names import Layout, dimensions_of
from streambss.engine.separator import Separator
from streambss.io.outputs import RowWriter, WavRows
from streambss.io.publisher import Publisher
from streambss.io.source import Block
from streambss.runtime.pacing import FASTEST_LIVE

STATUS_EVERY_S = 1.0
READING_EVERY_S = 0.2


class Reading(NamedTuple):
    level_db: float  # of the latest block, relative to full scale
    delay_s: float  # from its arrival until its rows had gone out


@dataclass
class Pump:
    separator: Separator
    row_rate_hz: float
    publisher: Publisher | None = None
    rows: RowWriter | None = None
    recording: WavRows | None = None
    watch: Callable[[Reading], None] = lambda _: None
    stopping: Callable[[], bool] = lambda: False
    _sources: Layout = field(init=False)  # as subscribers last heard

    def run(self, blocks: Iterable[Block]) -> None:
        """However the stream ends, subscribers are told that it has."""
        separator = self.separator
        status_due, reading_due, block_due = time.perf_counter() + STATUS_EVERY_S, -math.inf, -math.inf
        verdict, self._sources = separator.verdict, separator.layout
        self._send_status()
        try:
            for block in blocks:
                self._deliver(separator.process(block.samples))
                if self.recording:
                    self.recording.append(block.samples)
                now, changed = time.perf_counter(), separator.verdict != verdict
                verdict = separator.verdict
                if now >= status_due or changed:
                    status_due = now + STATUS_EVERY_S
                    self._send_status()
                if now >= reading_due or changed:
                    reading_due = now + READING_EVERY_S
                    self.watch(Reading(_level_db(block.samples), now - block.arrived))
                if self.stopping():
                    break
                separator.tend()
                block_s = len(block.samples) / separator.settings.rate_hz
                if (block_due := max(block_due, now - 1) + block_s / FASTEST_LIVE) > now:
                    separator.catch_up()  # a backlog must not outrun the rebuilds
            self._deliver(separator.flush())
        finally:
            self._send_status(ended=True)

    def _deliver(self, chunk: Chunk) -> None:
        """With any rows that a change of sources held back. A status tells of the change before they go."""
        if len(chunk.time_s):
            if (sources := chunk.layout) != self._sources:
                self._sources = sources
                self._send_status()
            if self.publisher:
                self.publisher.send_rows(chunk, self.separator.mode, self.row_rate_hz)
            if self.rows:
                self.rows.write(chunk.time_s, chunk.sigma, sources)
        if chunk.names != self.separator.names:
            self._deliver(self.separator.process([]))

    def _send_status(self, ended: bool = False) -> None:
        if self.publisher:
            separator = self.separator
            verdict, reason = separator.conclusion() if ended else (separator.verdict, separator.reason)
            profiles = {name: found.status for name, found in separator.calibrations.items()}
            self.publisher.send_status(
                verdict, reason, dimensions_of(self._sources), separator.skipped_samples, ended, profiles
            )


def _level_db(samples: np.ndarray) -> float:
    peak = np.max(np.abs(samples), where=np.isfinite(samples), initial=0)
    return 20 * math.log10(peak) if peak else -math.inf
