"""Weighted prediction error (WPE): late echo is the part of a window that the past windows predict.

x̄ splits into its past and its head, which is the present and later windows. For a head filter h, the past
filter that minimises wᴴ V w is −V_pp⁻¹ V_ph h, and that minimum is hᴴ S h, with S the Schur complement.
"""

from typing import NamedTuple

import numpy as np

from streambss.core.kernels import kernel
from streambss.methods.room.moments import RoomMoments
from streambss.methods.room.stft import Stft

LOADING = 1e-5  # of V's diagonal; it covers the rounding of sums in single precision
# The past's diagonal is raised by this times (coefficients / windows)², so that a few windows cannot overfit.
SHRINKAGE = 0.03


class Prediction(NamedTuple):
    residuals: np.ndarray  # S (sets, bins, head, head)
    predictors: np.ndarray  # −V_pp⁻¹ V_ph (sets, bins, past, head)

    def filter(self, output: int, head: np.ndarray) -> np.ndarray:
        """The whole filter (bins, x̄) that has this head (bins, head)."""
        return np.hstack([np.einsum("fph,fh->fp", self.predictors[output], head), head])


def predict(stft: Stft, moments: RoomMoments) -> Prediction:
    sets, head = len(moments.covariances[0]), (1 + stft.later) * stft.microphones
    residuals = np.empty((sets, stft.bins, head, head), complex)
    predictors = np.zeros((sets, stft.bins, stft.past * stft.microphones, head), np.complex64)
    for (bins, past), covariances in zip(stft.bands, moments.covariances, strict=True):
        size = past * stft.microphones
        shrinkage = SHRINKAGE * (size / moments.windows) ** 2
        residuals[:, bins], predictors[:, bins, -size:] = eliminate_past(covariances, size, shrinkage)
    return Prediction(residuals, predictors)


@kernel(fastmath=True, nogil=True)
def eliminate_past(covariances: np.ndarray, past: int, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """S and −V_pp⁻¹ V_ph, by Gaussian elimination on the upper triangles of `covariances`."""
    sets, bins, size, _ = covariances.shape
    head = size - past
    residuals = np.empty((sets, bins, head, head), np.complex128)
    predictors = np.empty((sets, bins, past, head), np.complex64)
    real, imag, solved = np.empty((size, size)), np.empty((size, size)), np.empty((head, past), np.complex128)
    for k in range(sets):
        for f in range(bins):
            matrix, floor = covariances[k, f], 1e-20
            for i in range(size):
                floor += 1e-4 * LOADING * matrix[i, i].real / size  # for a microphone that has died
                for j in range(size):
                    real[i, j], imag[i, j] = matrix[i, j].real, matrix[i, j].imag
            for i in range(size):
                real[i, i] += real[i, i] * (LOADING + (shrinkage if i < past else 0.0)) + floor
            for p in range(past):
                real[p, p] = max(real[p, p], floor)
                for i in range(p + 1, size):
                    a, b, first = real[p, i] / real[p, p], -imag[p, i] / real[p, p], np.uint64(i // 4 * 4)
                    for j in range(first, np.uint64(size)):
                        pivot_real, pivot_imag = real[p, j], imag[p, j]
                        real[i, j] -= a * pivot_real - b * pivot_imag
                        imag[i, j] -= a * pivot_imag + b * pivot_real
            for h in range(head):
                for p in range(past - 1, -1, -1):
                    total = complex(real[p, past + h], imag[p, past + h])
                    for j in range(np.uint64(p + 1), np.uint64(past)):
                        total += complex(real[p, j], imag[p, j]) * solved[h, j]
                    solved[h, p] = predictors[k, f, p, h] = total * (-1 / real[p, p])
                residuals[k, f, h, h] = max(real[past + h, past + h], floor)
                for g in range(h + 1, head):
                    residuals[k, f, h, g] = complex(real[past + h, past + g], imag[past + h, past + g])
                    residuals[k, f, g, h] = residuals[k, f, h, g].conjugate()
    return residuals, predictors


@kernel(fastmath=True, nogil=True)
def output_powers(filters: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """|w · x̄(t)|² (outputs, bins, t), for `filters` (outputs, bins, x̄)."""
    outputs, bins, size = filters.shape
    microphones, windows = spectra.shape[1:]
    count = windows - size // microphones + 1
    powers = np.empty((outputs, bins, count), np.float32)
    y_real, y_imag = np.empty(count, np.float32), np.empty(count, np.float32)
    for f in range(bins):
        real, imag = np.real(spectra[f]).copy(), np.imag(spectra[f]).copy()
        for k in range(outputs):
            y_real[:], y_imag[:] = 0, 0
            for i in range(size):
                w, lag, m = filters[k, f, i], i // microphones, i % microphones
                if w != 0:
                    x_real, x_imag = real[m, lag:], imag[m, lag:]
                    for t in range(count):
                        y_real[t] += w.real * x_real[t] - w.imag * x_imag[t]
                        y_imag[t] += w.real * x_imag[t] + w.imag * x_real[t]
            for t in range(count):
                powers[k, f, t] = y_real[t] * y_real[t] + y_imag[t] * y_imag[t]
    return powers
