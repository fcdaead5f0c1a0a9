"""Rows of a stream with its breaks marked, so that no velocity is taken across a gap."""

from dataclasses import dataclass

import numpy as np

from streambss.core.numerics.sampling import subsampled


@dataclass(frozen=True)
class Segments:
    """Rows in time order. Two rows are joined by unbroken motion only if their labels are equal."""

    values: np.ndarray  # (rows, columns)
    segment: np.ndarray  # (rows,) never decreasing

    def __len__(self) -> int:
        return len(self.segment)

    def holding(self, values: np.ndarray) -> "Segments":
        """Other values at the same instants."""
        return Segments(values, self.segment)

    def newest(self, rows: int) -> "Segments":
        first = max(len(self) - rows, 0)
        return Segments(self.values[first:], self.segment[first:])

    def where(self, keep: np.ndarray) -> "Segments":
        """The kept rows, with a break wherever one was left out."""
        if keep.all():
            return self
        return Segments(self.values[keep], (self.segment + np.cumsum(~keep))[keep])

    def stencils(self, points: int, lag: int, most: int) -> np.ndarray:
        """Indices (points, at most `most`) of rows `lag` apart within one stretch, spread evenly."""
        span = (points - 1) * lag
        first = np.flatnonzero(self.segment[span:] == self.segment[: max(len(self) - span, 0)])
        return subsampled(first, most) + lag * np.arange(points)[:, None]

    def with_gaps(self) -> np.ndarray:
        """The values with a NaN row at each break."""
        return np.insert(self.values, np.flatnonzero(np.diff(self.segment)) + 1, np.nan, axis=0)
