"""The source model of IVA: each output's power and variance in each window and bin."""

import numpy as np

from streambss.core.kernels import kernel

FLOOR = 1e-3  # added to every variance, as a share of the output's mean power in the bin


@kernel(fastmath={"contract"})
def output_powers(unmixing: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """|W x|² (K, windows, bins) from complex64 (K, M, bins) and (windows, M, bins)."""
    windows, count, bins = spectra.shape
    result, output = np.empty((len(unmixing), windows, bins), np.float32), np.empty(bins, np.complex64)
    for t in range(windows):
        for k in range(len(unmixing)):
            output[:] = 0
            for m in range(count):
                for f in range(bins):
                    output[f] += unmixing[k, m, f] * spectra[t, m, f]
            for f in range(bins):
                result[k, t, f] = output[f].real * output[f].real + output[f].imag * output[f].imag
    return result


@kernel(fastmath=True, error_model="numpy")
def precisions(relative: np.ndarray, emphasis: np.ndarray, scales: np.ndarray, local: bool) -> np.ndarray:
    """The weights scale / variance (K, windows, bins), from powers relative to their bins' means.

    The variance is the window's broadband power, a mean over bins weighted by `emphasis`. Sharing it ties the
    bins into one source. If `local`, the variance is the geometric mean of that and the power in the five
    nearest bins, which follows the harmonics.
    """
    result, bins = np.empty_like(relative), relative.shape[2]
    padded = np.zeros(bins + 4, np.float32)
    for k in range(len(relative)):
        for t in range(relative.shape[1]):
            broadband = np.float32(0)
            for f in range(bins):
                padded[f + 2] = relative[k, t, f]
                broadband += emphasis[f] * relative[k, t, f]
            for f in range(bins):
                narrowband = (
                    padded[f] + padded[f + 1] + padded[f + 2] + padded[f + 3] + padded[f + 4]
                ) / np.float32(5)
                result[k, t, f] = scales[k, f] / (
                    (np.sqrt(narrowband * broadband) if local else broadband) + np.float32(FLOOR)
                )
    return result
