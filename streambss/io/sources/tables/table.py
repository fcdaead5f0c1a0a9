"""A table of measurements as a source of evenly spaced samples."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from itertools import chain

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.source import Block, TableOptions
from streambss.io.sources.tables.chosen_columns import ChosenColumns
from streambss.io.sources.tables.clock import WITHOUT_STAMPS, TableClock
from streambss.io.sources.tables.columns import choose_columns
from streambss.io.sources.tables.resampling import LEAST_FILTERED, Resampler
from streambss.io.sources.tables.rows import Part, TableRows

MOST_UPSAMPLING, MOST_DOWNSAMPLING = 10, 100_000

log = logging.getLogger("streambss")


class Table(ChosenColumns):
    length: int | None = None
    began_s = 0.0  # the first stamp, once a block has been read

    def __init__(self, rows: TableRows, options: TableOptions, name: str) -> None:
        super().__init__(rows.known.columns, choose_columns(rows.known.columns, options, name))
        self._rows, self._name, self.columns = rows, name, rows.known.columns
        self._has_warned: set[str] = set()
        self._check(rows.known)
        self.stamps: deque[np.ndarray] | None = None  # if set, it receives what `Restamped` needs
        self.rows_read: deque[tuple[Part, range]] | None = None  # likewise for `CleanedTable`
        self._clock = TableClock(rows.known, self._choice, options, name) if self.has_stamps else None
        rate_hz = options.rate_hz or options.model_rate_hz
        if self._clock:
            step_s = self._clock.step_s
            self.rate_hz = rate_hz or _round_rate(step_s)
            if not 1 / MOST_DOWNSAMPLING <= self.rate_hz * step_s <= MOST_UPSAMPLING:
                raise StreambssError(
                    f"the stamps of {name} give {1 / step_s:.4g} Hz, not {self.rate_hz:g}; "
                    f"name their unit with --time-unit, or {WITHOUT_STAMPS}"
                )
        elif rate_hz:
            self.rate_hz, step_s = rate_hz, 1 / rate_hz
        else:
            remedy = (
                "add one called time_s"
                if options.is_stamped
                else "give --rate, or name one with --time-column"
            )
            raise StreambssError(f"{name} has no time column; {remedy}")
        self.changes_rate = not math.isclose(self.rate_hz * step_s, 1, rel_tol=LEAST_FILTERED - 1)
        self._resampler = Resampler(self.rate_hz, step_s, self.channels)

    @property
    def has_stamps(self) -> bool:
        return self._choice.time is not None

    def timed_rows(self, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The table's own instants in seconds, and its values then, at most `size` at a time.

        Rows with no stamp, with nothing else, or with the stamp of the row before are left out.
        """
        rows_read, last_s = 0, -np.inf
        for part in chain([self._rows.known], map(self._check, self._rows.later(size))):
            if self._clock:
                all_s = self._clock.known_s if part is self._rows.known else self._clock.seconds(part)
            else:
                all_s = np.arange(rows_read, rows_read := rows_read + len(part.lines)) / self.rate_hz
            for first in range(0, len(all_s), size):
                times_s = all_s[first : first + size]
                if self.rows_read is not None:
                    self.rows_read.append((part, range(first, first + len(times_s))))
                values = np.column_stack([part.columns[k].numbers(first, size) for k in self._choice.used])
                if self._clock:
                    kept = np.flatnonzero(np.isfinite(times_s))
                    kept = kept[np.diff(times_s[kept], prepend=last_s) > 0]
                    self._skipped_rows += len(times_s) - len(kept)
                    times_s, values = times_s[kept], values[kept]
                if len(times_s):
                    last_s = times_s[-1]
                    yield times_s, values

    def blocks(self, size: int) -> Iterator[Block]:
        for number, (times_s, values) in enumerate(self.timed_rows(size)):
            self.began_s = self.began_s if number else float(times_s[0])
            self._observe(values)
            places, rows = self._resampler.push(times_s, values)
            if self.stamps is not None:
                self.stamps.append(np.stack([places, times_s]))
            yield self._block(rows)
        if np.isnan(self._highest).all():
            raise StreambssError(f"the chosen columns of {self._name} hold no values; check --columns")
        yield self._block(self._resampler.finish())

    def _check(self, part: Part) -> Part:
        """Refuse a column in use that cannot be read, and tell of what is passed over."""
        for k, column in enumerate(part.columns):
            if k in self._choice.used or k == self._choice.time:
                if column.problem:
                    raise StreambssError(f"{self._name}, {column.problem}")
                if column.remark:
                    self._warn("cell", f"{column.remark}, so it counts as missing; later cases go unreported")
            elif self._choice.ignored.get(k) in ("empty", "text") and column.kind == "numbers":
                self._warn("late", f"{column.name!r} has numbers only now; to use it, give --columns")
        return part

    def _block(self, rows: np.ndarray) -> Block:
        holes = np.isnan(rows)
        if (own := holes[~holes.all(axis=1)]).any():
            column = self.labels[own.sum(axis=0).argmax()]
            self._warn("holes", f"holes in {column!r} leave gaps in the output; --columns can drop it")
        return Block(rows, time.perf_counter())

    def _warn(self, kind: str, problem: str) -> None:
        if kind not in self._has_warned:
            self._has_warned.add(kind)
            log.warning("%s: %s", self._name, problem)


def _round_rate(step_s: float) -> float:
    """Stamps are rounded, and either the true rate or the true step is usually a round number."""
    candidates = (float(f"{1 / step_s:.5g}"), 1 / float(f"{step_s:.5g}"))
    return min(candidates, key=lambda rate_hz: round(abs(rate_hz * step_s - 1), 9))
