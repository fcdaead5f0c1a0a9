"""The long windows in which echo is nearly a product, and the filters that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft

from streambss.methods.common.learner import Context

WINDOW_S = 0.512
OVERLAP = 3
TOP_HZ = 12_000
AHEAD_S = 0.156
HOP_S = 0.04  # with `AHEAD_S`, the longest that a row waits


@dataclass(frozen=True)
class Stft:
    rate_hz: float

    @cached_property
    def length(self) -> int:
        return 2 * next_fast_len(round(WINDOW_S * self.rate_hz / 2), real=True)

    @property
    def hop(self) -> int:
        return self.length // OVERLAP

    @property
    def bins(self) -> int:
        return min(self.length // 2, int(TOP_HZ * self.length / self.rate_hz)) + 1

    @property
    def context(self) -> Context:
        """A filter is as long as the window, but for the part that would look too far ahead."""
        ahead, hop = int(AHEAD_S * self.rate_hz), int(HOP_S * self.rate_hz)
        return Context(self.length - ahead - hop, ahead, hop)

    def spectra(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(windows, M, bins) of those with no gap and some sound, and the first sample of each."""
        if len(samples) < self.length:
            return np.empty((0, samples.shape[1], self.bins), np.complex64), np.empty(0, int)
        channels = np.ascontiguousarray(samples.T)
        windows = sliding_window_view(channels, self.length, axis=1)[:, :: self.hop].swapaxes(0, 1)
        usable = np.flatnonzero(np.ptp(windows, axis=2).sum(axis=1) > 0)
        windows = windows[usable]
        windows -= windows.mean(axis=2, keepdims=True)
        windows *= np.hanning(self.length + 1)[:-1].astype(np.float32) / self.length**0.5
        return np.ascontiguousarray(rfft(windows)[..., : self.bins]), usable * self.hop

    def filters(self, unmixing: np.ndarray) -> np.ndarray:
        """Spectra (K, M, length / 2 + 1) of the same as filters that keep within `context`."""
        behind, ahead, _ = self.context
        taps = np.roll(irfft(unmixing, self.length), ahead, axis=2)
        taps *= np.interp(
            np.arange(self.length), [0, ahead // 8, ahead + behind // 2, ahead + behind], [0, 1, 1, 0]
        )
        return rfft(taps).astype(np.complex64)
