"""From the engine's even rows back to a table's own time stamps."""

from collections import deque

import numpy as np

from streambss.engine.names import Layout
from streambss.io.sinks.row_files import RowWriter


class Restamped:
    """Writes a row for each of the input's time stamps, in place of the even rows."""

    def __init__(self, rows: RowWriter, rate_hz: float, stamps: deque[np.ndarray]) -> None:
        """`stamps` receives (2, rows) arrays of instants in rows and in seconds, as the input is read."""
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
