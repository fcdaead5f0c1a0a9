"""A mono copy of a recording at a low rate, kept on disk, from which its timing is measured."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from streambss.core.disk_buffer import DiskBuffer
from streambss.core.rows import Rows
from streambss.io.sources.recorders.resampling import READ_SAMPLES, at_rate
from streambss.io.sources.source import Source

TRACK_HZ = 8000


class Track:
    def __init__(self, source: Source, name: str) -> None:
        self.name, self.peak, self.source_samples = name, 0.0, 0
        parts = at_rate(self._mono(source), source.rate_hz, TRACK_HZ, 1)
        self._stored = DiskBuffer(1, (Rows(part, np.ones(len(part), bool)) for part in parts))
        self.seconds = self.source_samples / source.rate_hz

    def read(self, first: int, count: int) -> np.ndarray:
        """Zero beyond either end."""
        samples, skipped = np.zeros(count, np.float32), min(max(-first, 0), count)
        found = self._stored.read(max(first, 0), count - skipped).values[:, 0]
        samples[skipped : skipped + len(found)] = found
        return samples

    def spectra(self, firsts: np.ndarray, length: int) -> np.ndarray:
        """(windows, bins) of the Hann windows that begin at those samples, which must be in order."""
        samples = self.read(firsts[0], firsts[-1] - firsts[0] + length)
        windows = sliding_window_view(samples, length)[firsts - firsts[0]]
        return rfft(windows * np.hanning(length).astype(np.float32))

    def _mono(self, source: Source) -> Iterator[np.ndarray]:
        # The weights are unequal, so that channels of opposite polarity do not cancel.
        weights = 1 / np.arange(1, source.channels + 1)[:, None]
        for block in source.blocks(READ_SAMPLES):
            samples = np.nan_to_num(block.samples, posinf=0, neginf=0)
            self.peak = max(self.peak, np.abs(samples).max())
            self.source_samples += len(samples)
            yield samples @ (weights / weights.sum())
