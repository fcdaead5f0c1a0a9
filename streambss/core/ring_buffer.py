"""The newest rows of a stream, addressed by their number in it."""

import numpy as np
from numpy.typing import DTypeLike

from streambss.core.arrays import ArrayReader, Arrays


class RingBuffer:
    def __init__(self, capacity: int, columns: int, dtype: DTypeLike = float, end: int = 0) -> None:
        self._ring = np.full((capacity, columns), np.nan, dtype)
        self.capacity = capacity
        self.end = end  # the number of the next row; earlier ones may have negative numbers

    def append(self, rows: np.ndarray) -> None:
        place, self.end = self.end % self.capacity, self.end + len(rows)
        if place + len(rows) <= self.capacity:  # the usual case, which runs for every block
            self._ring[place : place + len(rows)] = rows
        else:
            self.replace_newest(rows[-self.capacity :])

    def replace_newest(self, rows: np.ndarray) -> None:
        for in_ring, in_rows in self._runs(self.end - len(rows), self.end):
            self._ring[in_ring] = rows[in_rows]

    def read(self, start: int, stop: int) -> np.ndarray:
        """A copy, with NaN for the rows that are gone or still to come."""
        place = start % self.capacity
        if self.end - self.capacity <= start <= stop <= self.end and place + stop - start <= self.capacity:
            return self._ring[place : place + stop - start].copy()  # the usual case
        rows = np.empty((stop - start, self._ring.shape[1]), self._ring.dtype)
        first, last = max(start, self.end - self.capacity), min(stop, self.end)
        if (first, last) != (start, stop):
            rows.fill(np.nan)
        for in_ring, in_rows in self._runs(first, last):
            rows[first - start :][in_rows] = self._ring[in_ring]
        return rows

    def newest(self, count: int) -> np.ndarray:
        return self.read(self.end - count, self.end)

    def forget_all_but(self, count: int) -> None:
        for in_ring, _ in self._runs(self.end - self.capacity, self.end - count):
            self._ring[in_ring] = np.nan

    def to_arrays(self) -> Arrays:
        return {"rows": self.newest(self.capacity), "end": self.end}

    def restore(self, saved: ArrayReader) -> None:
        """Take the contents of a saved buffer, which must have the same shape and type."""
        self.end = saved.integer("end", least=0)
        self.replace_newest(saved.array("rows", *self._ring.shape, dtype=self._ring.dtype))

    def _runs(self, start: int, stop: int) -> list[tuple[slice, slice]]:
        """Pairs of slices (in the ring, in the rows `start` to `stop`): two pairs if the rows wrap around."""
        place, count = start % self.capacity, max(stop - start, 0)
        ahead = min(count, self.capacity - place)
        runs = [(slice(place, place + ahead), slice(ahead)), (slice(count - ahead), slice(ahead, count))]
        return runs[: 1 + (ahead < count)]
