"""Each source as one microphone heard it, echo included.

In windows of half a second, a room's echo is nearly a matrix in each bin, so IVA is run again in those.
It starts from the filters that remove the echo, which settles the number of the sources and their order.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft

from streambss.core.arrays import ArrayReader, Arrays
from streambss.methods.room.iva import iterative_projection, steering_vectors
from streambss.methods.room.moments import weighted_covariances
from streambss.methods.room.prediction import eliminate_past
from streambss.methods.room.variances import TINY, variances

ITERATIONS = 3
BROADBAND = 0.6  # see `variances`


@dataclass(frozen=True)
class EchoMoments:
    """Upper triangles of weighted sums of x* xᵀ over the long windows: (sources, bins, M, M)."""

    weighted: np.ndarray  # by each source's inverse variance
    shares: np.ndarray  # by its share of the power

    def to_arrays(self) -> Arrays:
        return {"weighted": self.weighted, "shares": self.shares}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, sources: int, microphones: int, length: int) -> Self:
        shape = sources, length // 2 + 1, microphones, microphones
        return cls(*(saved.array(key, *shape, dtype=np.complex64) for key in ("weighted", "shares")))


def with_echoes(
    taps: np.ndarray, samples: np.ndarray, earlier: EchoMoments | None, decay: float, microphone: int
) -> tuple[np.ndarray, EchoMoments]:
    """From the `taps` (sources, microphones, length) that part the sources, those that keep their echo.

    The new taps are circular, with the present sample at 0. The moments have those of `samples` added.
    """
    spectra = _long_spectra(samples, taps.shape[2])
    sources, microphones, _ = taps.shape

    def summed(weights: np.ndarray, before: np.ndarray | None) -> np.ndarray:
        sums = weighted_covariances(spectra, np.ascontiguousarray(weights, np.float32))
        return sums if before is None else sums + np.float32(decay) * before

    def powers_of(unmixing: np.ndarray) -> np.ndarray:
        outputs = unmixing.astype(np.complex64).mT @ spectra
        return np.ascontiguousarray((outputs.real**2 + outputs.imag**2).swapaxes(0, 1))

    everything = np.ones((1, len(spectra), spectra.shape[2]))
    total = _whole(summed(everything, earlier.shares.sum(axis=0) if earlier else None))[0]
    unmixing = rfft(taps).transpose(2, 1, 0) + 1e-9 * np.eye(microphones, sources)
    for _ in range(ITERATIONS):
        powers = powers_of(unmixing)
        weights = 1 / variances(powers, powers.mean(axis=2), len(spectra), BROADBAND)
        weighted = summed(weights, earlier.weighted if earlier else None)
        unmixing = iterative_projection(unmixing, _whole(weighted), total @ unmixing)
        unmixing = unmixing * steering_vectors(unmixing, total @ unmixing)[:, [microphone]].conj()

    # What the outputs leave is mostly late echo. Each gains the least-squares estimate of its share.
    powers = powers_of(unmixing) + TINY
    shares = summed(powers / powers.sum(axis=0), earlier.shares if earlier else None)
    residual = np.eye(microphones)[microphone] - unmixing.sum(axis=2)
    unmixing += np.linalg.solve(total, np.einsum("kfmn,fn->fmk", _whole(shares), residual))
    return irfft(unmixing.transpose(2, 1, 0)), EchoMoments(weighted, shares)


def _long_spectra(samples: np.ndarray, length: int) -> np.ndarray:
    """(bins, microphones, windows), zero in gaps. A bang is scaled down to the level of the rest."""
    windows = sliding_window_view(np.ascontiguousarray(samples.T), length, axis=1)[:, :: length // 3]
    windows = np.nan_to_num(windows - windows.mean(axis=2, keepdims=True))
    powers = windows.var(axis=2).sum(axis=0) + TINY
    windows *= np.sqrt(np.minimum(4 * np.quantile(powers, 0.75) / powers, 1))[:, None]
    return np.ascontiguousarray(rfft(windows * np.hanning(length).astype(np.float32)).transpose(2, 0, 1))


def _whole(upper: np.ndarray) -> np.ndarray:
    """The Hermitian matrices, with the usual diagonal loading."""
    return eliminate_past(upper, 0, 0.0)[0]
