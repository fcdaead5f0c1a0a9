"""The newest samples of a stream, addressed by their number in it."""

from dataclasses import dataclass

import numpy as np

LARGEST = 1e12  # sums of squares stay finite in single precision


@dataclass
class RingBuffer:
    ring: np.ndarray  # (capacity, channels) float32
    end: int = 0  # the next sample's number

    @classmethod
    def blank(cls, capacity: int, channels: int, end: int = 0) -> "RingBuffer":
        return cls(np.full((capacity, channels), np.nan, np.float32), end)

    def append(self, samples: np.ndarray) -> None:
        """A sample with any value that is not finite, or past `LARGEST`, is NaN throughout."""
        if not np.abs(samples).max(initial=0) < LARGEST:
            samples = np.where((np.abs(samples) < LARGEST).all(axis=1, keepdims=True), samples, np.nan)
        self.end += len(samples)
        samples = samples[-len(self.ring) :]
        for in_ring, in_samples in self._runs(self.end - len(samples), self.end):
            self.ring[in_ring] = samples[in_samples]

    def read(self, start: int, stop: int) -> np.ndarray:
        """A copy, with NaN for the samples that are gone or still to come."""
        samples = np.full((stop - start, self.ring.shape[1]), np.nan, np.float32)
        first = max(start, self.end - len(self.ring))
        for in_ring, in_samples in self._runs(first, min(stop, self.end)):
            samples[first - start :][in_samples] = self.ring[in_ring]
        return samples

    def newest(self, count: int) -> np.ndarray:
        return self.read(self.end - count, self.end)

    def forget_all_but(self, count: int) -> None:
        for in_ring, _ in self._runs(self.end - len(self.ring), self.end - count):
            self.ring[in_ring] = np.nan

    def _runs(self, start: int, stop: int) -> list[tuple[slice, slice]]:
        place, count = start % len(self.ring), max(stop - start, 0)
        ahead = min(count, len(self.ring) - place)
        runs = [(slice(place, place + ahead), slice(ahead)), (slice(count - ahead), slice(ahead, count))]
        return runs[: 1 + (ahead < count)]
