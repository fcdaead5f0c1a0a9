"""The short-time Fourier transform (STFT), and the filters across its windows that undo a room.

In each bin, an output is y(t) = Σ_τ w_τ · x(t + τ): a sum over the microphones in the past windows,
the present one and a few later ones. x̄(t) is all those x in one vector, oldest first.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import solve_toeplitz

WINDOW_S = 0.048
OVERLAP = 3  # windows that cover each sample
KAISER_BETA = 5.0  # at this overlap it aliases less than a Hann taper
# Past windows, by the number of microphones. More microphones predict the echo from a shorter past.
PAST_WINDOWS = {2: 24, 3: 17, 4: 14, 5: 11, 6: 9, 7: 8, 8: 7}
# Later windows. They help to cancel a source only where few microphones are spare.
LATER_WINDOWS = {2: 4, 3: 2, 4: 1}
# Each band's top in hertz, and its share of the past windows. Echo dies sooner at high frequencies.
BANDS = ((2000, 1.0), (4000, 0.6), (8000, 0.3), (np.inf, 0.1))


class Band(NamedTuple):
    bins: slice
    past: int  # windows


@dataclass(frozen=True)
class Stft:
    rate_hz: float
    microphones: int

    @cached_property
    def length(self) -> int:
        return 2 * next_fast_len(round(WINDOW_S * self.rate_hz / 2), real=True)

    @property
    def hop(self) -> int:
        return self.length // OVERLAP

    @property
    def bins(self) -> int:
        return self.length // 2 + 1

    @property
    def past(self) -> int:
        return PAST_WINDOWS[self.microphones]

    @property
    def later(self) -> int:
        return LATER_WINDOWS.get(self.microphones, 0)

    @property
    def lags(self) -> int:
        """The windows in x̄."""
        return self.past + 1 + self.later

    @property
    def span(self) -> int:
        """The samples that x̄ covers, less one hop."""
        return self.length + (self.lags - 2) * self.hop

    @cached_property
    def bands(self) -> list[Band]:
        tops = [self.bins_up_to(top_hz) for top_hz, _ in BANDS]
        return [
            Band(slice(bottom, top), round(share * self.past))
            for bottom, top, (_, share) in zip([0, *tops], tops, BANDS, strict=False)
            if top > bottom
        ]

    @cached_property
    def taper(self) -> np.ndarray:
        return np.kaiser(self.length + 1, KAISER_BETA)[:-1]

    def bins_up_to(self, hz: float) -> int:
        return int(min(hz * self.length / self.rate_hz + 1, self.bins))

    def spectra(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spectra (bins, microphones, windows), and whether each x̄ in them is free of gaps and has sound.

        The last window ends with the last sample. Needs samples for at least `lags` windows.
        """
        first, taper = (len(samples) - self.length) % self.hop, (self.taper / self.length).astype(np.float32)
        count = (len(samples) - self.length) // self.hop + 1
        spectra, has_sound = (
            np.empty((self.bins, self.microphones, count), np.complex64),
            np.zeros(count, bool),
        )
        for m, channel in enumerate(samples[first:].T):  # one at a time, to keep the copies small
            is_finite = np.isfinite(channel := channel.copy())
            channel -= channel.sum(where=is_finite) / max(int(is_finite.sum()), 1)
            windows = sliding_window_view(channel, self.length)[:: self.hop]
            spectra[:, m] = rfft(windows * taper).T
            has_sound |= (windows[:, 1::16] != windows[:, :1]).any(axis=1)
        is_whole = np.isfinite(spectra[0]).all(axis=0)
        spectra[..., ~is_whole] = 0
        usable = np.asarray(sliding_window_view(is_whole, self.lags).all(axis=1))
        return spectra, usable & has_sound[self.past :][: len(usable)]

    def taps(self, filters: np.ndarray, ahead: int, length: int) -> np.ndarray:
        """The FIR filters (outputs, microphones, length) that act as `filters` (outputs, bins, x̄) do.

        Tap `ahead` meets the present sample. Analysis and overlap-add synthesis weight each lag's impulse
        response by the taper's autocorrelation.
        """
        size, by_lag = self.length, filters.reshape(*filters.shape[:2], self.lags, -1).transpose(0, 3, 2, 1)
        responses = irfft((by_lag / self._prediction_gains).astype(np.complex64))
        responses = np.tile(responses, 2) * self._autocorrelation.astype(np.float32)
        margin = size + self.later * self.hop + ahead  # the place of the present sample in `taps`
        taps = np.zeros((*responses.shape[:2], margin + max(length, size + self.past * self.hop)))
        for lag in range(self.lags):
            first = margin - size + (self.past - lag) * self.hop
            taps[..., first : first + 2 * size] += responses[:, :, lag]
        return taps[..., margin - ahead :][..., :length]

    @cached_property
    def _autocorrelation(self) -> np.ndarray:
        """Of the taper, at lags from −length to length − 1."""
        sums = np.fft.fftshift(irfft(np.abs(rfft(self.taper, 2 * self.length)) ** 2))
        return sums / sums.max()

    @cached_property
    def _prediction_gains(self) -> np.ndarray:
        """For each bin, the gain of linear prediction on sound with no echo.

        Overlapping windows predict one another, so prediction also takes away a fixed share of the source.
        """
        gains = np.ones(self.bins)
        overlaps = np.pad(self._autocorrelation[self.length :: self.hop], (0, self.lags))
        for bins, past in self.bands:
            gains[bins] -= overlaps[1 : past + 1] @ solve_toeplitz(overlaps[:past], overlaps[1 : past + 1])
        return gains
