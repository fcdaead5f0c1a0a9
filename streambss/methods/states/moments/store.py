"""A bounded store of the newest steps, for fitting a new chart and for the held-out test."""

import math
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.ring_buffer import RingBuffer
from streambss.methods.states.features.segments import Segments


class RowStore:
    """Each row that has signal, with the σ that it was given on arrival. Rows are numbered as stored."""

    def __init__(self, capacity: int, width: int, dimensions: int) -> None:
        self._features = RingBuffer(capacity, width)
        self._published = RingBuffer(capacity, dimensions)  # NaN where there was no model
        self._segments = RingBuffer(capacity, 1)
        self._segment = 0  # of the next row; it rises at each break in the stream
        self._first_relevant = 0  # earlier rows belong to another mixture

    @property
    def rows_stored(self) -> int:
        return self._features.end

    @property
    def rows_relevant(self) -> int:
        """The rows stored since the mixture last changed, including those that no longer fit in the store."""
        return self.rows_stored - self._first_relevant

    def append(self, features: np.ndarray, published: np.ndarray, live: np.ndarray) -> None:
        """A row that is not `live` is left out, and breaks the segment."""
        segments = np.empty((len(live), 1))
        segments.fill(self._segment)
        if breaks := len(live) - int(np.count_nonzero(live)):
            segments[:, 0] += np.cumsum(~live)
            features, published, segments = features[live], published[live], segments[live]
            self._segment += breaks
        self._features.append(features)
        self._published.append(published)
        self._segments.append(segments)

    def append_segments(self, steps: Segments, published: np.ndarray) -> None:
        """Append `steps`, with a break before and after them."""
        labels = self._segment + 1 + np.cumsum(np.diff(steps.segment, prepend=steps.segment[:1]) > 0)
        self._features.append(steps.values)
        self._published.append(published)
        self._segments.append(labels[:, None])
        self._segment = int(labels.max(initial=self._segment)) + 1

    def replace_newest(self, features: np.ndarray, published: np.ndarray) -> None:
        """Overwrite the newest rows, and mark a break before and after them."""
        self._features.replace_newest(features)
        self._published.replace_newest(published)
        self._segments.replace_newest(self._segments.newest(len(features)) + 1)
        self.interrupt()

    def interrupt(self) -> None:
        """Mark a break in the stream before the next row."""
        self._segment += 1

    def forget_before(self, row: int) -> None:
        self._first_relevant = row

    def subsample(self, factor: int) -> None:
        """Keep one row in every `factor`, counting back from the newest."""
        count = min(self.rows_relevant, self._features.capacity)
        for ring in self._features, self._published, self._segments:
            ring.replace_newest(ring.newest(count)[::-factor][::-1])
        self.forget_before(self.rows_stored - math.ceil(count / factor))
        self.interrupt()

    def forget_published(self, dimensions: int) -> None:
        self._published = RingBuffer(self._features.capacity, dimensions, end=self.rows_stored)

    def features(self, first: int = 0, last: int | None = None) -> Segments:
        """A copy of those rows from number `first` up to `last` that are still held and relevant."""
        last = self.rows_stored if last is None else last
        first = min(max(first, self.rows_stored - self._features.capacity, self._first_relevant), last)
        return Segments(
            self._features.read(first, last), self._segments.read(first, last)[:, 0].astype(np.int64)
        )

    def newest(self, count: int) -> Segments:
        """A copy of the newest `count` rows, or of as many as are held, relevant or not."""
        count = min(count, self.rows_stored, self._features.capacity)
        return Segments(self._features.newest(count), self._segments.newest(count)[:, 0].astype(np.int64))

    def published(self, count: int) -> np.ndarray:
        """σ for the newest `count` rows, or for as many of them as the present sources have had."""
        sigma = self._published.newest(count)
        return sigma[np.isnan(sigma).all(axis=1).sum() :]

    def to_arrays(self) -> Arrays:
        return {
            "features": self._features.to_arrays(),
            "published": self._published.to_arrays(),
            "segments": self._segments.to_arrays(),
            "segment": self._segment,
            "first_relevant": self._first_relevant,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, capacity: int, width: int, dimensions: int) -> Self:
        store = cls(capacity, width, dimensions)
        store._features.restore(saved.part("features"))
        store._published.restore(saved.part("published"))
        store._segments.restore(saved.part("segments"))
        store._segment, store._first_relevant = saved.integer("segment"), saved.integer("first_relevant", 0)
        saved.require(store._published.end == store._segments.end == store.rows_stored, "features.end")
        saved.require(store.rows_relevant >= 0, "first_relevant")
        return store
