"""Move a stream from its source, through the engine, to its sinks."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streambss.engine.chunk import Chunk
from streambss.engine.cleaner import Cleaner
from streambss.engine.names import Layout, dimensions_of
from streambss.engine.separator import Separator
from streambss.engine.wording import LeftOutChannel, describe_left_out
from streambss.io.network.messages import Status
from streambss.io.network.publisher import Publisher
from streambss.io.sinks.row_files import RowWriter
from streambss.io.sinks.sound_file import SoundRows
from streambss.io.sources.source import Block, numbered_channels
from streambss.runtime.checkpoints import Checkpoints
from streambss.runtime.pacing import FASTEST_LIVE, REAL_TIME, Clock

CLEANED = "cleaned"  # the name under which cleaned samples are published
STATUS_EVERY_S = 1.0
READING_EVERY_S = 0.2
ZERO_S = 1.5  # of zeros, after which the input is reported as muted
ALL_ZERO = "the input is all zero; check that it is not muted, and that this program may use it"


class Reading(NamedTuple):
    level_db: float  # of the latest block, relative to full scale
    delay_s: float  # from its arrival until its rows had gone out
    fault: str | None
    left_out: list[LeftOutChannel]


@dataclass
class Pipeline:
    separator: Separator
    row_rate_hz: float
    publisher: Publisher | None = None
    rows: RowWriter | None = None
    recording: SoundRows | None = None
    cleaner: Cleaner | None = None  # if set, the samples that it cleans are published in place of σ
    write_cleaned: Callable[[np.ndarray], None] = lambda _: None  # it cleans the samples itself
    watch: Callable[[Reading], None] = lambda _: None
    checkpoints: Checkpoints | None = None
    stopping: Callable[[], bool] = lambda: False
    clock: Clock = REAL_TIME
    channel_labels: Sequence[str] = ()  # by default, their numbers
    _sources: Layout = field(init=False)  # as last announced to subscribers
    _fault: str | None = field(default=None, init=False)
    _zeros: int = field(default=0, init=False)  # how many of the newest samples were all zero

    def run(self, blocks: Iterable[Block]) -> None:
        """However the stream ends, subscribers are told that it has."""
        separator = self.separator
        status_due, reading_due, block_due = self.clock.now() + STATUS_EVERY_S, -math.inf, -math.inf
        verdict, self._sources = separator.verdict, self._layout()
        self._send_status()
        try:
            for block in blocks:
                chunk = separator.process(block.samples)
                if self.cleaner:
                    self._deliver_cleaned(self.cleaner(block.samples))
                    self.write_cleaned(block.samples)
                else:
                    self._deliver(chunk)
                if self.recording:
                    self.recording.append(block.samples)
                now, fault = self.clock.now(), self._fault_of(block)
                changed = (separator.verdict, fault) != (verdict, self._fault)
                verdict, self._fault = separator.verdict, fault
                if now >= status_due or changed:
                    status_due = now + STATUS_EVERY_S
                    self._send_status()
                if now >= reading_due or changed:
                    reading_due = now + READING_EVERY_S
                    self.watch(
                        Reading(_level_db(block.samples), now - block.arrived, fault, self._left_out())
                    )
                    if self.checkpoints:
                        self.checkpoints.tend()
                if self.stopping():
                    break
                separator.tend()
                block_s = len(block.samples) / separator.settings.rate_hz
                if (block_due := max(block_due, now - 1) + block_s / FASTEST_LIVE) > now:
                    separator.catch_up()  # blocks that had queued up must not outrun the rebuilds
            chunk = separator.flush()
            if not self.cleaner:
                self._deliver(chunk)
        except Exception as error:
            self._fault = f"the engine failed: {error}"
            raise
        finally:
            self._send_status(ended=True)

    def _fault_of(self, block: Block) -> str | None:
        self._zeros = 0 if np.count_nonzero(block.samples) else self._zeros + len(block.samples)
        return block.fault or (ALL_ZERO if self._zeros > ZERO_S * self.separator.settings.rate_hz else None)

    def _deliver(self, chunk: Chunk) -> None:
        """Also delivers any rows that a change of sources held back, after a status that announces it."""
        if len(chunk.time_s):
            if chunk.names != tuple(self._sources):
                self._sources = chunk.layout
                self._send_status()
            if self.publisher:
                self.publisher.send_rows(chunk, self.separator.mode, self.row_rate_hz)
            if self.rows:
                self.rows.write(chunk.time_s, chunk.sigma, self._sources)
        if chunk.names != self.separator.names:
            self._deliver(self.separator.process([]))

    def _deliver_cleaned(self, samples: np.ndarray) -> None:
        separator, whole = self.separator, np.flatnonzero(~np.isnan(samples).all(axis=1))
        if self.publisher and len(whole):
            time_s = (separator.samples_seen - len(samples) + whole) / self.row_rate_hz
            names, columns = (CLEANED,), self._sources[CLEANED]
            chunk = Chunk(
                time_s,
                samples[whole],
                (len(columns),),
                names,
                separator.verdict,
                separator.models_adopted,
                columns,
            )
            self.publisher.send_rows(chunk, separator.mode, self.row_rate_hz)

    def _layout(self) -> Layout:
        return {CLEANED: tuple(self._labels())} if self.cleaner else self.separator.layout

    def _labels(self) -> Sequence[str]:
        return self.channel_labels or numbered_channels(self.separator.channels or 0)

    def _send_status(self, ended: bool = False) -> None:
        if self.publisher:
            separator = self.separator
            status = Status(
                stream="",
                seq=0,
                **separator.finding(ended=ended)._asdict(),
                sources=dimensions_of(self._sources),
                dropped_samples=separator.skipped_samples,
                ended=ended,
                profiles={name: found.status.value for name, found in separator.calibrations.items()},
                fault=self._fault,
                left_out=tuple(self._left_out()),
            )
            self.publisher.send_status(status)

    def _left_out(self) -> list[LeftOutChannel]:
        return describe_left_out(self.separator.left_out_channels, self._labels())


def _level_db(samples: np.ndarray) -> float:
    peak = np.max(np.abs(samples), where=np.isfinite(samples), initial=0)
    return 20 * math.log10(peak) if peak else -math.inf
