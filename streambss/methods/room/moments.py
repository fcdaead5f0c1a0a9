"""The running moments: for each output and bin, V = Σ_t x̄* x̄ᵀ / λ(t), with λ that output's variance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel
from streambss.methods.room.stft import Stft

DISTANCES = 8  # between windows, summed in one matrix product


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

    def plus(self, other: Self, decay: float = 1.0) -> Self:
        """These moments times `decay`, and the others."""
        pairs = zip(self.covariances, other.covariances, strict=True)
        return type(self)(
            tuple(own + new if decay == 1 else np.float32(decay) * own + new for own, new in pairs),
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
    product is formed once, and one real matrix product sums them all.
    """
    bins, microphones, windows = spectra.shape
    sets, _, count = weights.shape
    lags = windows - count + 1
    sums = np.zeros((sets, bins, lags * microphones, lags * microphones), np.complex64)
    products = np.zeros((lags, microphones, microphones, 2, windows), np.float32)
    shifted = np.zeros((lags, sets, windows), np.float32)
    for f in range(bins):
        real, imag = np.real(spectra[f]).copy(), np.imag(spectra[f]).copy()
        for d in range(lags):
            for m in range(microphones):
                for n in range(microphones):
                    a, b, c, e = real[m], imag[m], real[n, d:], imag[n, d:]
                    product_real, product_imag = products[d, m, n, 0], products[d, m, n, 1]
                    for t in range(windows - d):
                        product_real[t] = a[t] * c[t] + b[t] * e[t]
                        product_imag[t] = a[t] * e[t] - b[t] * c[t]
            for k in range(sets):
                row, own = shifted[d, k, d:], weights[k, f]
                for t in range(count):
                    row[t] = own[t]
        for first in range(0, lags, DISTANCES):  # far apart, only the oldest lags have a partner
            some = products[first : first + DISTANCES]
            totals = shifted[: lags - first].reshape(-1, windows) @ some.reshape(-1, windows).T
            for lag in range(lags - first):
                for k in range(sets):
                    total = totals[lag * sets + k]
                    for d in range(min(len(some), lags - first - lag)):
                        for m in range(microphones):
                            row_of_sums = sums[k, f, lag * microphones + m]
                            for n in range(microphones):
                                place = np.uint64(2 * ((d * microphones + m) * microphones + n))
                                column = np.uint64((lag + first + d) * microphones + n)
                                row_of_sums[column] = complex(total[place], total[place + np.uint64(1)])
    return sums
