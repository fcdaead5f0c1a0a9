"""The room model: an FIR filter from each microphone to each talker's output."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.fft import irfft, rfft

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel
from streambss.methods.common.active_sources import ActiveSources

LONG_HOP = 4  # filter lengths in each transform of `remapped`


@dataclass(frozen=True)
class RoomModel:
    active: ActiveSources
    filters: np.ndarray  # (talkers, M, length / 2 + 1) complex64 frequency responses
    hop: int
    is_provisional: bool  # whether its sources are so new that their sound is still being weighted anew

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Overlap-save convolution, a hop at a time, so that a row is the same to the bit in any block."""
        length, channels = 2 * (self.filters.shape[2] - 1), np.ascontiguousarray(samples.T)
        shape = ((len(samples) - length) // self.hop + 1, len(channels), length)
        windows = as_strided(channels, shape, (self.hop * channels.itemsize, *channels.strides))
        rows = irfft(filtered(self.filters, rfft(windows)), overwrite_x=True)[..., -self.hop :]
        return rows.mT.astype(float, order="C").reshape(-1, len(self.filters))

    def remapped(self, samples: np.ndarray) -> np.ndarray:
        """A row for each sample, in long hops, which is far quicker. NaN where a gap is within the filter."""
        length = 2 * (self.filters.shape[2] - 1)
        taps, hop = irfft(self.filters), (LONG_HOP - 1) * length
        padded = np.pad(np.nan_to_num(samples), [(length, -len(samples) % hop), (0, 0)])
        rows = replace(self, filters=rfft(taps, LONG_HOP * length), hop=hop)(padded)[: len(samples)]
        gaps = np.pad(np.isnan(samples[:, 0]).cumsum() + 1, (length, 0))
        rows[gaps[length:] > gaps[:-length]] = np.nan
        return rows.astype(np.float32)

    def to_arrays(self) -> Arrays:
        return {
            "active": self.active.to_arrays(),
            "filters": self.filters,
            "hop": self.hop,
            "is_provisional": self.is_provisional,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, microphones: int, length: int, hop: int) -> Self:
        active = ActiveSources.from_arrays(saved.part("active"))
        saved.require(saved.integer("hop") == hop, "hop")
        shape = (len(active.identities), microphones, length // 2 + 1)
        return cls(
            active, saved.array("filters", *shape, dtype=np.complex64), hop, saved.flag("is_provisional")
        )


@kernel()
def filtered(filters: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """The output spectra (windows, talkers, bins), from input spectra (windows, M, bins)."""
    windows, count, bins = spectra.shape
    outputs = np.zeros((windows, len(filters), bins), np.complex64)
    for t in range(windows):
        for k in range(len(filters)):
            for m in range(count):
                for f in range(bins):
                    outputs[t, k, f] += filters[k, m, f] * spectra[t, m, f]
    return outputs
