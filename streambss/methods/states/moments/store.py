"""A bounded store of recent stretches, for laying out cells, polishing and testing."""

from dataclasses import dataclass

import numpy as np

from streambss.core.kernels import kernel
from streambss.methods.states.moments.segments import Segments


@dataclass
class RowStore:
    """A ring of the newest live rows, each with the σ that it was given on arrival."""

    features: np.ndarray  # (capacity, width)
    published: np.ndarray  # (capacity, N); NaN where there was no model
    label: np.ndarray  # (capacity,)
    clock: np.ndarray  # [rows stored so far, label of the present stretch, first row that still counts]

    @classmethod
    def empty(cls, capacity: int, width: int, dimensions: int) -> "RowStore":
        return cls(
            np.zeros((capacity, width)),
            np.full((capacity, dimensions), np.nan),
            np.zeros(capacity, np.int64),
            np.zeros(3, np.int64),
        )

    @property
    def rows_stored(self) -> int:
        return int(self.clock[0])

    def append(self, features: np.ndarray, published: np.ndarray, live: np.ndarray) -> None:
        _append(features, published, live, (self.features, self.published, self.label, self.clock))

    @property
    def rows_relevant(self) -> int:
        """Those stored since the last that were forgotten."""
        return int(self.clock[0] - self.clock[2])

    def revise(self, since: int, features: np.ndarray, published: np.ndarray) -> None:
        """Replace the rows from number `since` to the newest. They no longer follow on from those before."""
        slots = np.arange(since, self.rows_stored) % len(self.label)
        self.features[slots], self.published[slots] = features, published
        self.label[slots] += 1
        self.clock[1] += 1

    def interrupt(self) -> None:
        """The next row does not follow on from the last."""
        self.clock[1] += 1

    def forget_before(self, row: int) -> None:
        self.clock[2] = row

    def forget_published(self, dimensions: int) -> None:
        self.published = np.full((len(self.label), dimensions), np.nan)

    def read(self, since: int = 0) -> tuple[Segments, np.ndarray]:
        """Copies of the features and of the published σ, from stored row number `since` on."""
        capacity = len(self.label)
        first = max(since, self.rows_stored - capacity, self.clock[2])
        start, count = first % capacity, self.rows_stored - first
        features, label, published = (
            np.concatenate([ring[start : start + count], ring[: max(start + count - capacity, 0)]])
            for ring in (self.features, self.label, self.published)
        )
        return Segments(features, label), published


@kernel()
def _append(features: np.ndarray, published: np.ndarray, live: np.ndarray, ring: tuple) -> None:
    ring_features, ring_published, label, clock = ring
    for row in range(len(live)):
        if not live[row]:
            clock[1] += 1
            continue
        slot = clock[0] % len(label)
        for k in range(features.shape[1]):
            ring_features[slot, k] = features[row, k]
        for k in range(published.shape[1]):
            ring_published[slot, k] = published[row, k]
        label[slot] = clock[1]
        clock[0] += 1
