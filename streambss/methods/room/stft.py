"""The short-time Fourier transform (STFT), and the conversion of an unmixing to FIR filters.

Its windows are long enough that convolution with a room's echo is nearly a product in each bin.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft

from streambss.methods.common.learner import Context

WINDOW_S = 0.512
OVERLAP = 3  # windows that cover each sample
TOP_HZ = 12_000  # higher frequencies are dropped
AHEAD_S = 0.156  # the filters' look-ahead
HOP_S = 0.04  # the filters are applied this often, so a row waits at most `AHEAD_S` + `HOP_S`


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
        """Overlap-save uses FFTs of the window's length, shared between the past, look-ahead and one hop."""
        ahead, hop = int(AHEAD_S * self.rate_hz), int(HOP_S * self.rate_hz)
        return Context(self.length - ahead - hop, ahead, hop)

    def spectra(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spectra (windows, M, bins) and first samples of the windows with no gap and some sound."""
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
        """The unmixing as frequency responses (K, M, length / 2 + 1), tapered in time to fit `context`."""
        behind, ahead, _ = self.context
        taps = np.roll(irfft(unmixing, self.length), ahead, axis=2)
        taps *= np.interp(
            np.arange(self.length), [0, ahead // 8, ahead + behind // 2, ahead + behind], [0, 1, 1, 0]
        )
        return rfft(taps).astype(np.complex64)
