"""Rows of a stream with its breaks marked, so that no velocity is taken across a gap."""

from dataclasses import dataclass

import numpy as np

from streambss.core.numerics.sampling import subsampled


@dataclass(frozen=True)
class Segments:
    """Rows in time order. Rows with the same `segment` label have no gap between them."""

    values: np.ndarray  # (rows, columns)
    segment: np.ndarray  # (rows,) never decreasing

    @classmethod
    def joined(cls, parts: list["Segments"], width: int) -> "Segments":
        """The parts in order, with a break between each and the next."""
        starts = [np.diff(part.segment, prepend=-1) != 0 for part in parts]
        values = np.concatenate([np.empty((0, width)), *(part.values for part in parts)])
        return cls(values, np.cumsum(np.concatenate([np.empty(0, int), *starts])))

    def __len__(self) -> int:
        return len(self.segment)

    def with_values(self, values: np.ndarray) -> "Segments":
        """The same segments with other `values`, one row for each of these rows."""
        return Segments(values, self.segment)

    def __getitem__(self, rows: slice) -> "Segments":
        return Segments(self.values[rows], self.segment[rows])

    def newest(self, rows: int) -> "Segments":
        return self[max(len(self) - rows, 0) :]

    def where(self, keep: np.ndarray) -> "Segments":
        """The kept rows, with a break wherever one was left out."""
        if keep.all():
            return self
        return Segments(self.values[keep], (self.segment + np.cumsum(~keep))[keep])

    def longest_lag(self, lags: int) -> int:
        """The longest lag that fits `lags` times into a segment of the mean length; at least 1."""
        return max(len(self) // (1 + int(np.count_nonzero(np.diff(self.segment)))) // lags, 1)

    def stencils(self, points: int, lag: int, most: int) -> np.ndarray:
        """Row indices (points, stencils) for finite differences.

        A stencil is `points` rows, `lag` apart, within one segment. At most `most` are returned, spread
        evenly over the rows.
        """
        span = (points - 1) * lag
        first = np.flatnonzero(self.segment[span:] == self.segment[: max(len(self) - span, 0)])
        return subsampled(first, most) + lag * np.arange(points)[:, None]
