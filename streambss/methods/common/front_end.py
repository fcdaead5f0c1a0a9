"""A recursive filter that sees every sample once, in order, before it is buffered."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Protocol

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, Saveable
from streambss.core.disk_buffer import DiskBuffer
from streambss.core.rows import are_all_within

LARGEST_SAMPLE = 1e12  # sums of squares of smaller ones stay finite in single precision


class SoundFrontEnd(Saveable, Protocol):
    """It does not depend on the model, so buffered samples suit any model, and models need no state."""

    columns: int  # of its output: the channels themselves, and then any that it adds
    settling_samples: int  # how many it needs before its output is accurate

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A row for each sample. In a gap, both are NaN in every column."""

    def prime(self, opening: np.ndarray) -> None:
        """Settle in advance on the samples that are about to come."""

    def restore(self, saved: ArrayReader) -> None: ...


class Unfiltered:
    settling_samples = 0

    def __init__(self, rate_hz: float, channels: int) -> None:
        self.columns = channels

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        return samples

    def prime(self, opening: np.ndarray) -> None:
        pass

    def restore(self, saved: ArrayReader) -> None:
        pass

    def to_arrays(self) -> Arrays:
        return {}


class FilteredRecording:
    """Any part of a recording, as it leaves a front end that has run from the start.

    The front end's output can be several times the recording's size, so only its state is kept, at intervals.
    """

    def __init__(self, recording: DiskBuffer, front_end: SoundFrontEnd, interval: int) -> None:
        self._recording, self._interval, self.rows = recording, interval, recording.rows
        front_end.prime(self._samples(0, front_end.settling_samples))
        self._checkpoints = [deepcopy(front_end)]
        for first in range(0, self.rows, interval):
            front_end(self._samples(first, first + interval))
            self._checkpoints.append(deepcopy(front_end))

    def read(self, start: int, stop: int) -> np.ndarray:
        checkpoint, skipped = divmod(start, self._interval)
        return deepcopy(self._checkpoints[checkpoint])(self._samples(start - skipped, stop))[skipped:]

    def pieces(self, length: int) -> Iterator[np.ndarray]:
        front_end = deepcopy(self._checkpoints[0])
        return (front_end(with_gaps(rows.values)) for _, rows in self._recording.in_order(length))

    def _samples(self, start: int, stop: int) -> np.ndarray:
        return with_gaps(self._recording.read(start, stop - start).values)


def with_gaps(samples: np.ndarray) -> np.ndarray:
    """A sample becomes NaN on every channel if any of its values is not finite, or is too large."""
    if are_all_within(samples, LARGEST_SAMPLE):
        return samples
    return np.where((np.abs(samples) < LARGEST_SAMPLE).all(axis=1, keepdims=True), samples, np.nan)
