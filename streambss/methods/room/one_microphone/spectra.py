"""The short-time Fourier transform and its bands. Spectra are (windows, bins), with bins of about 31 Hz."""

from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import correlate1d

STEP_S = 0.008  # between windows
OVERLAP = 4  # steps in a window
REACH = 4  # windows on either side, over which a bin's power is smoothed
LEVEL_REACH = 3  # and a band's
BAND_EDGES_HZ = (0, 80, 180, 300, 500, 750, 1050, 1450, 1950, 2550, 3250, 4000, 5000, 6000, 7000, 9000, 13000)
TINY = 1e-20  # a power far below any recording's rounding, which keeps logarithms finite


class ShortTimeSpectra:
    def __init__(self, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self.step = next_fast_len(int(STEP_S * rate_hz), real=True)
        self.length = OVERLAP * self.step
        self.hz = np.arange(self.length // 2 + 1) * (rate_hz / self.length)
        self._firsts = np.searchsorted(self.hz, [edge for edge in BAND_EDGES_HZ if edge < 0.45 * rate_hz])
        self._widths = np.diff(self._firsts, append=len(self.hz)).astype(np.float32)
        self.band_hz = np.add.reduceat(self.hz, self._firsts) / self._widths
        self._taper = np.sin(np.pi * np.arange(self.length) / self.length).astype(np.float32)

    def analyse(self, samples: np.ndarray) -> np.ndarray:
        """Each window loses its mean first, so that an offset leaks into no bin."""
        windows = sliding_window_view(samples, self.length)[:: self.step] * self._taper
        means = (windows * self._taper).sum(axis=1, keepdims=True) * (2 / self.length)
        return rfft(windows - means * self._taper)

    def synthesise(self, spectra: np.ndarray) -> np.ndarray:
        """Weighted overlap-add, of only those samples that lie in `OVERLAP` windows."""
        parts = (irfft(spectra) * self._taper).reshape(len(spectra), OVERLAP, self.step)
        whole = sum(parts[OVERLAP - 1 - k : len(parts) - k, k] for k in range(OVERLAP))
        return np.ravel(whole) * (2 / OVERLAP)

    def band_levels(self, powers: np.ndarray) -> np.ndarray:
        """The logarithm of each band's mean power."""
        return np.log(np.add.reduceat(powers, self._firsts, axis=-1) / self._widths)

    def in_bins(self, by_band: np.ndarray) -> np.ndarray:
        """Linear interpolation between the bands' centres."""
        below, share = self._neighbours
        return by_band[..., below] * (1 - share) + by_band[..., below + 1] * share

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        place = np.interp(self.hz, self.band_hz, np.arange(len(self.band_hz)))
        below = np.minimum(place.astype(int), len(self.band_hz) - 2)
        return below, (place - below).astype(np.float32)


def powers_of(spectra: np.ndarray) -> np.ndarray:
    return spectra.real**2 + spectra.imag**2 + TINY


def over_time(values: np.ndarray, reach: int) -> np.ndarray:
    """A moving average over `reach` windows on either side."""
    return correlate1d(values, _hann(reach), 0, np.empty_like(values), mode="mirror")


def over_frequency(values: np.ndarray, reach: int) -> np.ndarray:
    """A moving average over `reach` bins on either side."""
    return correlate1d(values, _hann(reach), -1, np.empty_like(values), mode="mirror")


@cache
def _hann(reach: int) -> np.ndarray:
    return np.hanning(2 * reach + 3)[1:-1] / (reach + 1)
