"""The running moments: for each output and bin, V = Σ_t x̄* x̄ᵀ / λ(t), with λ that output's variance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel
from streambss.methods.room.stft import Stft

VECTOR = 8  # floats; sums are padded to a multiple of this, so that no scalar loop follows them


@dataclass(frozen=True)
class RoomMoments:
    """Sums over windows. None of them keeps the order of the windows, so they hold no words."""

    # For each band, V (outputs, bins, x̄, x̄). If microphones are spare, one more V is the background's.
    covariances: tuple[np.ndarray, ...]
    powers: np.ndarray  # (outputs, bins)
    solo_powers: np.ndarray  # (outputs, bins); see `counting.solo_powers`
    agreement: np.ndarray  # (bins, outputs, outputs); see `permutations.agreement`
    windows: float

    @property
    def power(self) -> float:
        """Of all the outputs, in a mean window."""
        return float(self.powers.sum()) / self.windows

    def reordered(self, orders: np.ndarray, stft: Stft) -> Self:
        pairs = zip(self.covariances, stft.bands, strict=True)
        return type(self)(
            tuple(reordered(sums, orders[band.bins]) for sums, band in pairs),
            reordered(self.powers, orders),
            reordered(self.solo_powers, orders),
            np.take_along_axis(self.agreement, orders[..., None], axis=1),
            self.windows,
        )

    def with_further_output(self, microphones: int) -> Self:
        """So far it has been part of the background, so its V starts as the background's."""
        sets = [*range(len(self.powers) + 1), -1][:microphones]
        return type(self)(
            tuple(sums[sets] for sums in self.covariances),
            np.pad(self.powers, [(0, 1), (0, 0)]),
            np.pad(self.solo_powers, [(0, 1), (0, 0)]),
            np.pad(self.agreement, [(0, 0), (0, 1), (0, 1)]),
            self.windows,
        )

    def plus(self, other: Self, decay: float) -> Self:
        """These moments times `decay`, and the others, whose covariances it takes over to save memory."""
        for own, new in zip(self.covariances, other.covariances, strict=True):
            for k in range(len(own)):
                new[k] += np.float32(decay) * own[k]
        return type(self)(
            other.covariances,
            decay * self.powers + other.powers,
            decay * self.solo_powers + other.solo_powers,
            decay * self.agreement + other.agreement,
            decay * self.windows + other.windows,
        )

    def to_arrays(self) -> Arrays:
        return {
            "covariances": [{"sums": sums} for sums in self.covariances],
            "powers": self.powers,
            "solo_powers": self.solo_powers,
            "agreement": self.agreement,
            "windows": self.windows,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, stft: Stft, outputs: int) -> Self:
        covariances, sets = [], min(outputs + 1, stft.microphones)
        for part, (bins, past) in zip(saved.parts("covariances"), stft.bands, strict=True):
            size = (past + 1 + stft.later) * stft.microphones
            shape = sets, bins.stop - bins.start, size, size
            covariances.append(part.array("sums", *shape, dtype=np.complex64))
        return cls(
            tuple(covariances),
            saved.array("powers", outputs, stft.bins),
            saved.array("solo_powers", outputs, stft.bins),
            saved.array("agreement", stft.bins, outputs, outputs),
            saved.number("windows"),
        )


def reordered(values: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """`values` (outputs, bins, …) with each bin's outputs in its order. A further one stays last."""
    if not len(bins := np.flatnonzero((orders != np.arange(orders.shape[1])).any(axis=1))):
        return values
    values = values.copy()
    values[: orders.shape[1], bins] = values[orders[bins].T, bins]
    return values


def band_covariances(stft: Stft, spectra: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """`RoomMoments.covariances` of `spectra`, with `weights` (sets, bins, t) for each x̄(t)."""
    return tuple(
        weighted_covariances(
            np.ascontiguousarray(spectra[bins, :, stft.past - past :]), np.ascontiguousarray(weights[:, bins])
        )
        for bins, past in stft.bands
    )


@kernel(fastmath=True, nogil=True)
def weighted_covariances(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The upper triangle of Σ_t weight(t) x̄(t)* x̄(t)ᵀ, where x̄(t) is the windows from t on.

    The product of two windows d apart serves every pair of lags d apart, and every set of weights. So each
    product is formed once, and summed against the weights shifted by each lag.
    """
    bins, microphones, windows = spectra.shape
    sets, _, count = weights.shape
    lags, padded = windows - count + 1, -(-windows // VECTOR) * VECTOR
    sums = np.zeros((sets, bins, lags * microphones, lags * microphones), np.complex64)
    real, imag = np.zeros((2, microphones, padded + lags), np.float32)
    products = np.empty((microphones, microphones, 2, padded), np.float32)
    shifted = np.zeros((lags * sets + 5, padded), np.float32)
    lag_of, set_of = np.divmod(np.arange(lags * sets), sets)  # for each row of `shifted`
    for f in range(bins):
        for m in range(microphones):
            for t in range(windows):
                real[m, t], imag[m, t] = spectra[f, m, t].real, spectra[f, m, t].imag
        for row in range(lags * sets):
            own, target = weights[set_of[row], f], shifted[row, lag_of[row] :]
            for t in range(count):
                target[t] = own[t]
        for d in range(lags):
            for m in range(microphones):
                for n in range(0 if d else m, microphones):
                    a, b, c, e, product = real[m], imag[m], real[n, d:], imag[n, d:], products[m, n]
                    for t in range(padded):
                        product[0, t], product[1, t] = a[t] * c[t] + b[t] * e[t], a[t] * e[t] - b[t] * c[t]
            rows = (lags - d) * sets  # far apart, only the oldest lags have a partner
            for first in range(0, rows, 6):
                for m in range(microphones):
                    for n in range(0 if d else m, microphones):
                        totals = _six_sums(shifted[first:], products[m, n])
                        for row in range(first, min(first + 6, rows)):
                            i, j = lag_of[row] * microphones + m, (lag_of[row] + d) * microphones + n
                            sums[set_of[row], f, i, j] = complex(*totals[row - first])
    return sums


@kernel(fastmath=True, inline="always")
def _six_sums(w: np.ndarray, z: np.ndarray) -> tuple:
    """Σ_t w[k, t] z[:, t] for k < 6. The twelve sums just fit in the registers, and outrun BLAS twofold."""
    a0 = a1 = a2 = a3 = a4 = a5 = b0 = b1 = b2 = b3 = b4 = b5 = np.float32(0)
    for t in range(z.shape[1]):
        x, y = z[0, t], z[1, t]
        a0, b0, a1, b1 = a0 + w[0, t] * x, b0 + w[0, t] * y, a1 + w[1, t] * x, b1 + w[1, t] * y
        a2, b2, a3, b3 = a2 + w[2, t] * x, b2 + w[2, t] * y, a3 + w[3, t] * x, b3 + w[3, t] * y
        a4, b4, a5, b5 = a4 + w[4, t] * x, b4 + w[4, t] * y, a5 + w[5, t] * x, b5 + w[5, t] * y
    return (a0, b0), (a1, b1), (a2, b2), (a3, b3), (a4, b4), (a5, b5)
