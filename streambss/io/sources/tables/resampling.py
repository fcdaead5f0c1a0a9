"""From a table's own instants to the even rows that the engine needs.

A *place* is an instant counted in rows of the even grid.
"""

import numpy as np

BRIDGED = 5.5  # sample intervals: values further apart are not interpolated between
LONGEST_GAP = 6000  # rows; a longer one is cut to this, so that a night's pause costs nothing
# Gaps may add this many rows for each that was read, beyond one of the longest. Further ones are cut short.
GAP_ROWS = 10
ON_THE_GRID = 0.002  # rows; stamps are rounded when they are written
LEAST_FILTERED = 1.05  # a rate that is lower by a smaller factor is the same rate, measured again
# The low-pass filter is a Kaiser-windowed sinc. It is flat to 0.7 of the new Nyquist frequency, and about
# 70 dB down from that frequency on.
REACH, CUTOFF, KAISER_BETA = 15, 0.85, 7.0


class Resampler:
    """Interpolates linearly, and column by column, so that it also fills a few missing cells.

    For a lower rate, it interpolates at the table's own and then filters, so that nothing aliases.
    """

    def __init__(self, rate_hz: float, step_s: float, channels: int) -> None:
        factor = 1 / (rate_hz * step_s)
        self._decimator = Decimator(factor, channels) if factor > LEAST_FILTERED else None
        self._rate_hz = 1 / step_s if self._decimator else rate_hz
        self._reach = BRIDGED * step_s * self._rate_hz
        self._origin_s: float | None = None
        self._cut, self._spare = 0.0, float(LONGEST_GAP)  # rows left out of gaps, and still allowed in them
        self._places, self._values = np.empty(0), np.empty((0, channels))  # those still needed
        self._rows_made = 0

    def push(self, times_s: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of the next instants, which rise, and the even rows now settled; NaN in gaps."""
        rows = self._even_rows(places := self._placed(times_s), values, last=False)
        if decimator := self._decimator:
            return places / decimator.factor, decimator.push(rows, last=False)
        return places, rows

    def finish(self) -> np.ndarray:
        rows = self._even_rows(self._places[:0], self._values[:0], last=True)
        return self._decimator.push(rows, last=True) if self._decimator else rows

    def _placed(self, times_s: np.ndarray) -> np.ndarray:
        if self._origin_s is None:
            self._origin_s = times_s[0]
        places = (times_s - self._origin_s) * self._rate_hz - self._cut
        steps = np.diff(places, prepend=self._places[-1] if len(self._places) else 0)
        cuts = np.zeros(len(steps))
        for row in np.flatnonzero(steps > 2 * self._reach):
            kept = max(min(steps[row], LONGEST_GAP, self._spare + GAP_ROWS * row), 2 * self._reach)
            cuts[row], self._spare = round(steps[row] - kept), self._spare - kept
        self._spare += GAP_ROWS * len(steps)
        self._cut += cuts.sum()
        places -= cuts.cumsum()
        return np.where(np.abs(places - places.round()) < ON_THE_GRID, places.round(), places)

    def _even_rows(self, places: np.ndarray, values: np.ndarray, last: bool) -> np.ndarray:
        is_even = np.array_equal(places, self._rows_made + np.arange(len(places)))
        if is_even and len(places) and np.isfinite(values).all():  # the usual case, several times quicker
            self._places, self._values, self._rows_made = places[-1:], values[-1:], int(places[-1]) + 1
            return values
        places, values = np.r_[self._places, places], np.vstack([self._values, values])
        known, end = np.isfinite(values), places[-1]
        awaited = np.where(known, places[:, None], -np.inf).max(axis=0).min()
        grid = np.arange(self._rows_made, int(end if last else max(awaited, end - self._reach)) + 1)
        rows = np.full((len(grid), values.shape[1]), np.nan)
        for row, column, has_value in zip(rows.T, values.T, known.T, strict=True):
            if has_value.any():
                near = bridged(grid, places[has_value], self._reach)
                row[near] = np.interp(grid[near], places[has_value], column[has_value])
        self._rows_made += len(grid)
        needed = min(np.searchsorted(places, self._rows_made - self._reach), len(places) - 1)
        self._places, self._values = places[needed:], values[needed:]
        return rows


class Decimator:
    """Even rows at a rate that is `factor` times lower. Beside a gap, the taps that are left sum to 1."""

    def __init__(self, factor: float, channels: int) -> None:
        self.factor, self._reach = factor, int(REACH * factor) + 1
        self._rows = np.full((self._reach, channels), np.nan)  # those still needed
        self._first, self._rows_made = -self._reach, 0
        offsets = np.linspace(-REACH, REACH, 1000 * REACH + 1)
        self._kernel = offsets, np.sinc(CUTOFF * offsets) * np.kaiser(len(offsets), KAISER_BETA)

    def push(self, rows: np.ndarray, last: bool) -> np.ndarray:
        self._rows = np.vstack([self._rows, rows, np.full((last * self._reach, rows.shape[1]), np.nan)])
        settled = self._first + len(self._rows) - 1 - self._reach
        places = self.factor * np.arange(self._rows_made, np.floor(settled / self.factor + 1e-6) + 1)
        result = np.empty((len(places), rows.shape[1]))
        for first in range(0, len(places), some := 2**16 // self._reach + 1):
            result[first : first + some] = self._filtered(places[first : first + some] - self._first)
        self._rows_made += len(places)
        spent = max(int(self._rows_made * self.factor) - self._reach - self._first, 0)
        self._rows, self._first = self._rows[spent:], self._first + spent
        return result

    def _filtered(self, places: np.ndarray) -> np.ndarray:
        taps = places.round().astype(int)[:, None] + np.arange(-self._reach, self._reach + 1)
        weights = np.interp((taps - places[:, None]) / self.factor, *self._kernel, left=0, right=0)[:, None]
        known = np.isfinite(near := self._rows[taps])
        sums, totals = (weights @ np.where(known, near, 0))[:, 0], (weights @ known)[:, 0]
        is_covered = known[:, self._reach] & (totals > 0.4 * self.factor)
        return np.divide(sums, totals, out=np.full_like(sums, np.nan), where=is_covered)


def bridged(grid: np.ndarray, places: np.ndarray, reach: float) -> np.ndarray:
    """Which of `grid` are at one of `places`, or between two within `reach` of each other."""
    fenced = np.r_[-np.inf, places, np.inf]
    after = np.searchsorted(fenced, grid)
    return (fenced[after] == grid) | (fenced[after] - fenced[after - 1] <= reach)
