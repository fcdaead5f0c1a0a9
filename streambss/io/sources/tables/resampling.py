"""From a table's own instants to the even rows that the engine needs, and back.

A *place* is an instant counted in rows of the even grid.
"""

from collections import deque

import numpy as np

from streambss.engine.names import Layout
from streambss.io.sinks.outputs import RowWriter

BRIDGED = 5.5  # sample intervals: values further apart are not interpolated between
LONGEST_GAP = 6000  # rows; a longer one is cut to this, so that a night's pause costs nothing
ON_THE_GRID = 0.002  # rows; stamps are rounded when they are written


def typical_step(times: np.ndarray) -> float:
    """The interval that most samples keep or, if none does, the mean of those that are not gaps."""
    steps = np.diff(times)
    middle = np.median(steps)
    steady = np.abs(steps / middle - 1) < 0.01
    return float(steps[steady if steady.mean() > 0.8 else steps < 10 * middle].mean())


class Resampler:
    """Linear, and column by column, so that it also fills a few missing cells."""

    def __init__(self, rate_hz: float, step_s: float, channels: int) -> None:
        self._rate_hz, self._reach = rate_hz, BRIDGED * step_s * rate_hz
        self._origin_s: float | None = None
        self._cut = 0.0  # rows left out of long gaps
        self._places, self._values = np.empty(0), np.empty((0, channels))  # those still needed
        self._rows_made = 0

    def places(self, times_s: np.ndarray) -> np.ndarray:
        """Of the next instants, which rise."""
        if self._origin_s is None:
            self._origin_s = times_s[0]
        places = (times_s - self._origin_s) * self._rate_hz - self._cut
        steps = np.diff(places, prepend=self._places[-1] if len(self._places) else 0)
        cuts = np.maximum(steps - max(LONGEST_GAP, 2 * self._reach), 0).round().cumsum()
        self._cut += cuts[-1]
        places -= cuts
        return np.where(np.abs(places - places.round()) < ON_THE_GRID, places.round(), places)

    def push(self, places: np.ndarray, values: np.ndarray, *, last: bool = False) -> np.ndarray:
        """The even rows that are now settled; NaN in gaps."""
        places, values = np.r_[self._places, places], np.vstack([self._values, values])
        known, end = np.isfinite(values), places[-1]
        awaited = np.where(known, places[:, None], -np.inf).max(axis=0).min()
        grid = np.arange(self._rows_made, int(end if last else max(awaited, end - self._reach)) + 1)
        rows = np.full((len(grid), values.shape[1]), np.nan)
        for row, column, has_value in zip(rows.T, values.T, known.T, strict=True):
            if has_value.any():
                near = _bridged(grid, places[has_value], self._reach)
                row[near] = np.interp(grid[near], places[has_value], column[has_value])
        self._rows_made += len(grid)
        needed = min(np.searchsorted(places, self._rows_made - self._reach), len(places) - 1)
        self._places, self._values = places[needed:], values[needed:]
        return rows


class Restamped:
    """Writes a row for each of the input's time stamps, in place of the even rows."""

    def __init__(self, rows: RowWriter, rate_hz: float, stamps: deque[np.ndarray]) -> None:
        """`stamps` receives (2, rows) arrays of places and their seconds, as the input is read."""
        self._rows, self._rate_hz, self._stamps = rows, rate_hz, stamps
        self._last: tuple[np.ndarray, np.ndarray, Layout] | None = None

    def write(self, time_s: np.ndarray, values: np.ndarray, sources: Layout) -> None:
        if not len(time_s):
            return
        grid = (time_s * self._rate_hz).round()
        if self._last and self._last[2] == sources:
            grid, values = np.r_[self._last[0], grid], np.vstack([self._last[1], values])
        self._last = grid[-1:], values[-1:], sources
        self._write_until(grid[-1], grid, values, sources)

    def finish(self) -> None:
        """The input's last instant may fall after the last even row."""
        if self._last:
            self._write_until(np.inf, *self._last)

    def _write_until(self, end: float, grid: np.ndarray, values: np.ndarray, sources: Layout) -> None:
        due = [np.empty((2, 0))]
        while self._stamps and self._stamps[0][0, 0] <= end:
            part = self._stamps.popleft()
            count = np.searchsorted(part[0], end, "right")
            due.append(part[:, :count])
            if count < part.shape[1]:
                self._stamps.appendleft(part[:, count:])
        places, stamps = np.hstack(due)
        # Beside a gap there is a row on one side only, and that one stands in.
        after = np.searchsorted(grid, places).clip(max=len(grid) - 1)
        before = (after - 1).clip(min=0)
        weights = (1 - np.abs(grid[[before, after]] - places)).clip(min=0)
        near = weights.any(axis=0)
        shares = weights[:, near] / weights[:, near].sum(axis=0)
        self._rows.write(
            stamps[near], np.einsum("sr,src->rc", shares, values[[before[near], after[near]]]), sources
        )


def _bridged(grid: np.ndarray, places: np.ndarray, reach: float) -> np.ndarray:
    """Which of `grid` are at one of `places`, or between two within `reach` of each other."""
    fenced = np.r_[-np.inf, places, np.inf]
    after = np.searchsorted(fenced, grid)
    return (fenced[after] == grid) | (fenced[after] - fenced[after - 1] <= reach)
