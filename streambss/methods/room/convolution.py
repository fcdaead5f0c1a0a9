"""Uniformly partitioned overlap-save convolution.

The taps are cut into partitions of one hop. A hop of output is then the sum, over the partitions, of
each one's spectrum times that of an earlier window of input. Only one short window is new for each hop.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.fft import irfft, rfft

from streambss.core.kernels import kernel


class PartitionedFilter:
    def __init__(self, taps: np.ndarray, hop: int) -> None:
        """`taps` is (outputs, channels, length)."""
        taps = np.pad(taps.astype(np.float32), [(0, 0), (0, 0), (0, -taps.shape[2] % hop)])
        oldest_first = taps.reshape(*taps.shape[:2], -1, hop)[:, :, ::-1].transpose(2, 0, 1, 3)
        self._partitions, self._hop = _planes(rfft(oldest_first, 2 * hop)), hop
        self.history = taps.shape[2]  # how many samples must come before the first row's
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # the last call's newest samples and spectra

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A row for each sample of the whole hops after the history. Its bits do not depend on the block."""
        hop, last = self._hop, self._last
        samples = samples[: len(samples) // hop * hop]
        goes_on = last is not None and np.array_equal(last[0], samples[: self.history])
        channels = np.ascontiguousarray(samples[self.history - hop if goes_on else 0 :].T)
        shape = channels.shape[1] // hop - 1, len(channels), 2 * hop
        spectra = _planes(rfft(as_strided(channels, shape, (hop * channels.itemsize, *channels.strides))))
        if last is not None and goes_on:
            spectra = np.concatenate([last[1], spectra])
        self._last = samples[-self.history :].copy(), spectra[len(spectra) + 1 - len(self._partitions) :]
        rows = irfft(convolved(self._partitions, spectra), 2 * hop, overwrite_x=True)[..., hop:]
        return rows.mT.astype(float, order="C").reshape(-1, rows.shape[1])


def _planes(spectra: np.ndarray) -> np.ndarray:
    """(…, 2, bins): the real and imaginary parts apart, in which form the kernel is vectorised."""
    return np.ascontiguousarray(np.ascontiguousarray(spectra)[..., None].view(np.float32).mT)


@kernel()
def convolved(partitions: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Y[t, k] = Σ_p,m H[p, k, m] X[t + p, m] in each bin. H and X are `_planes`."""
    count, outputs, channels, _, bins = partitions.shape
    result = np.empty((len(spectra) - count + 1, outputs, bins), np.complex64)
    real, imag = np.empty(bins, np.float32), np.empty(bins, np.float32)
    for t in range(len(result)):
        for k in range(outputs):
            real[:], imag[:] = 0, 0
            for p in range(count):
                for m in range(channels):
                    h, x = partitions[p, k, m], spectra[t + p, m]
                    for f in range(bins):
                        real[f] += h[0, f] * x[0, f] - h[1, f] * x[1, f]
                        imag[f] += h[0, f] * x[1, f] + h[1, f] * x[0, f]
            for f in range(bins):
                result[t, k, f] = complex(real[f], imag[f])
    return result
