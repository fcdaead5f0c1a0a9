"""A table of measurements as a source of evenly spaced samples."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.source import Block, TableOptions
from streambss.io.sources.tables.columns import NO_TIME, are_named, choose_columns
from streambss.io.sources.tables.resampling import Resampler, typical_step
from streambss.io.sources.tables.rows import Numbers, TableRows

MOST_REPEATED = 0.2  # of the stamps; more, and the clock is coarser than the samples
DAY_S = 86_400
MOST_UPSAMPLING = 10
WITHOUT_STAMPS = f"give --rate with --time-column {NO_TIME}"

log = logging.getLogger("streambss")


class Table:
    mode: str | None = "sensors"
    length: int | None = None
    began_s = 0.0  # the first stamp, once a block has been read

    def __init__(self, rows: TableRows, options: TableOptions, name: str) -> None:
        self._rows, self._name = rows, name
        self._choice = choose_columns(rows.columns, options, name)
        self.channels = len(self._choice.used)
        self.labels = [rows.columns[k].name for k in self._choice.used]
        self.channel_names = tuple(self.labels) if are_named(rows.columns) else ()
        self.stamps: deque[np.ndarray] | None = None  # if set, it receives what `Restamped` needs
        rate_hz = options.rate_hz or options.model_rate_hz
        if self.has_stamps:
            self._unit_s, step_s = self._clock()
            self.rate_hz = rate_hz or _round_rate(step_s)
            if self.rate_hz * step_s > MOST_UPSAMPLING:
                raise StreambssError(
                    f"the stamps of {name} give {1 / step_s:.4g} Hz, not {self.rate_hz:g}; "
                    f"name their unit, as in time_ms, or {WITHOUT_STAMPS}"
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
        self._resampler = Resampler(self.rate_hz, step_s, self.channels)
        self._lowest, self._highest = np.full(self.channels, np.nan), np.full(self.channels, np.nan)
        self._missing_cells = self._skipped_rows = self._rows_read = 0
        self._last_s, self._days, self._has_warned = -np.inf, 0, False

    @property
    def has_stamps(self) -> bool:
        return self._choice.time is not None

    def timed_rows(self, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The table's own instants in seconds, and its values then."""
        stamp = [] if self._choice.time is None else [self._choice.time]
        timed = map(self._timed, self._rows.read(self._choice.used + stamp, size))
        return (rows for rows in timed if len(rows[0]))

    def blocks(self, size: int) -> Iterator[Block]:
        for number, (times_s, values) in enumerate(self.timed_rows(size)):
            self.began_s = self.began_s if number else float(times_s[0])
            self._tally(values)
            places = self._resampler.places(times_s)
            if self.stamps is not None:
                self.stamps.append(np.stack([places, times_s]))
            yield self._block(self._resampler.push(places, values))
        if np.isnan(self._highest).all():
            raise StreambssError(f"the chosen columns of {self._name} hold no values; check --columns")
        yield self._block(self._resampler.push(np.empty(0), np.empty((0, self.channels)), last=True))

    def summary(self) -> dict[str, Any]:
        """The columns used and ignored, as of the rows read so far."""
        names, choice = [column.name for column in self._rows.columns], self._choice
        still = {
            k: "constant"
            for k, varies in zip(choice.used, self._highest > self._lowest, strict=True)
            if not varies
        }
        return {
            "time": None if choice.time is None else names[choice.time],
            "used": [names[k] for k in choice.used if k not in still],
            "ignored": [
                {"name": names[k], "reason": why} for k, why in sorted((choice.ignored | still).items())
            ],
            "missing_cells": self._missing_cells,
            "skipped_rows": self._skipped_rows,
        }

    def _clock(self) -> tuple[float, float]:
        """The stamps' unit and their typical step, in seconds."""
        assert self._choice.time is not None
        column = self._rows.columns[self._choice.time]
        steps, problem = column.steps, None
        if column.kind in ("text", "empty"):
            problem = "holds neither numbers nor ISO 8601 times, such as 2024-01-31T09:30:00.25; rewrite it"
        elif not len(steps):
            problem = "has only one stamp; give more rows"
        elif np.mean(steps == 0) > MOST_REPEATED:
            problem = "repeats its stamps, so it is coarser than the samples; save more digits"
        elif not column.rises:
            problem = "does not rise; sort the rows by time"
        elif _in_bursts(steps[steps > 0]):
            problem = "stamps the rows in bursts, as they arrived; stamp each as it is measured"
        if problem:
            raise StreambssError(
                f"the time column {column.name!r} of {self._name} {problem}, or {WITHOUT_STAMPS}"
            )
        return column.unit_s, column.unit_s * typical_step(np.unique(column.head[np.isfinite(column.head)]))

    def _timed(self, numbers: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """Rows with no stamp, with nothing else, or with the stamp of the row before are left out."""
        if self._choice.time is None:
            first, self._rows_read = self._rows_read, self._rows_read + len(numbers.values)
            return np.arange(first, self._rows_read) / self.rate_hz, numbers.values
        stamped = np.flatnonzero(
            np.isfinite(numbers.values[:, -1]) & np.isfinite(numbers.values[:, :-1]).any(axis=1)
        )
        times_s = numbers.values[stamped, -1] * self._unit_s
        if self._rows.columns[self._choice.time].kind == "instants":  # a clock goes round at midnight
            times_s += DAY_S * self._days
            midnights = np.abs(np.diff(times_s, prepend=self._last_s) + DAY_S) < 3600
            times_s += DAY_S * midnights.cumsum()
            self._days += int(midnights.sum())
        steps = np.diff(times_s, prepend=self._last_s)
        if (steps < 0).any():
            raise StreambssError(
                f"{self._name}, line {numbers.lines[stamped[np.argmax(steps < 0)]]}: time runs backwards; "
                f"sort the rows by time, or {WITHOUT_STAMPS}"
            )
        self._last_s = times_s.max(initial=self._last_s)
        self._skipped_rows += len(numbers.values) - int(np.count_nonzero(steps))
        return times_s[steps > 0], numbers.values[stamped[steps > 0], :-1]

    def _block(self, rows: np.ndarray) -> Block:
        holes = np.isnan(rows)
        if not self._has_warned and (own := holes[~holes.all(axis=1)]).any():
            self._has_warned, column = True, self.labels[own.sum(axis=0).argmax()]
            log.warning("%s: holes in %r leave gaps in the output; --columns can drop it", self._name, column)
        return Block(rows, time.perf_counter())

    def _tally(self, values: np.ndarray) -> None:
        self._missing_cells += int(np.count_nonzero(~np.isfinite(values)))
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(values))
        self._highest = np.fmax(self._highest, np.fmax.reduce(values))


def _in_bursts(steps: np.ndarray) -> bool:
    """Whether nearly all the time passes in gaps, and not just in a pause or two."""
    gaps = np.sort(steps[steps > 10 * np.median(steps)])
    return bool(gaps[:-2].sum() > 2 * (steps.sum() - gaps.sum()))


def _round_rate(step_s: float) -> float:
    """Stamps are rounded, and either the true rate or the true step is usually a round number."""
    candidates = (float(f"{1 / step_s:.5g}"), 1 / float(f"{step_s:.5g}"))
    return min(candidates, key=lambda rate_hz: round(abs(rate_hz * step_s - 1), 9))
