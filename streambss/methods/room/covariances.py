"""Weighted second moments of the microphones' spectra, in each bin. Bins run along the last axis."""

import numpy as np

from streambss.core.kernels import kernel

BINS_AT_ONCE = 128  # few enough that their sums stay in the processor's cache


@kernel(fastmath={"contract"})
def weighted_moments(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ_t weight · x xᴴ from complex64 (windows, M, bins) and float32 (sets, windows, bins).

    The result is packed as (sets, M, M, bins) float32: real parts on and above the diagonal, and the
    imaginary parts of those same entries below it.
    """
    windows, count, bins = spectra.shape
    moments = np.empty((len(weights), count, count, bins), np.float32)
    sums = np.empty((len(weights), count, count, BINS_AT_ONCE), np.float32)
    real, imaginary = np.empty((count, BINS_AT_ONCE), np.float32), np.empty((count, BINS_AT_ONCE), np.float32)
    product = np.empty(BINS_AT_ONCE, np.float32)
    for first in range(0, bins, BINS_AT_ONCE):
        width = min(BINS_AT_ONCE, bins - first)
        sums[:] = 0
        for t in range(windows):
            for i in range(count):
                values = spectra[t, i, first:]
                for f in range(width):
                    real[i, f], imaginary[i, f] = values[f].real, values[f].imag
            for i in range(count):
                for j in range(count):
                    if i <= j:
                        for f in range(width):
                            product[f] = real[i, f] * real[j, f] + imaginary[i, f] * imaginary[j, f]
                    else:
                        for f in range(width):
                            product[f] = imaginary[j, f] * real[i, f] - real[j, f] * imaginary[i, f]
                    for k in range(len(weights)):
                        weight = weights[k, t, first:]
                        for f in range(width):
                            sums[k, i, j, f] += weight[f] * product[f]
        moments[..., first : first + width] = sums[..., :width]
    return moments


@kernel()
def unpacked(moments: np.ndarray, smoothing: float, loading: float) -> np.ndarray:
    """One packed set of `weighted_moments` as Hermitian matrices (M, M, bins), regularised for inversion.

    Each bin is averaged with its two neighbours, which have the weight `smoothing`. Diagonal loading then
    adds `loading` times the diagonal's mean.
    """
    count, _, bins = moments.shape
    matrices, smoothed = np.zeros((count, count, bins), np.complex128), np.empty(bins)
    trace = np.zeros(bins)
    for i in range(count):
        for j in range(count):
            own = moments[i, j]
            for f in range(bins):
                smoothed[f] = (own[f] + smoothing * (own[max(f - 1, 0)] + own[min(f + 1, bins - 1)])) / (
                    1 + 2 * smoothing
                )
            for f in range(bins):
                if i == j:
                    matrices[i, i, f] = smoothed[f]
                    trace[f] += smoothed[f]
                elif i < j:
                    matrices[i, j, f] = matrices[j, i, f] = smoothed[f]
                else:
                    matrices[j, i, f] += 1j * smoothed[f]
                    matrices[i, j, f] -= 1j * smoothed[f]
    least = 1e-10 * trace.mean() + 1e-30
    for i in range(count):
        for f in range(bins):
            matrices[i, i, f] += loading * trace[f] / count + least
    return matrices
