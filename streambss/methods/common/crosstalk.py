"""Step 7 for sounds: how far the outputs' local moments are from factorising."""

from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Self

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.ndimage import uniform_filter1d

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.linear import regress, standardised
from streambss.core.numerics.polynomials import ranks
from streambss.core.verdict import Evidence
from streambss.methods.common.active_sources import LOUD

WINDOW_S = 0.064
TOP_HZ = 8000
RUN = 6  # windows over which a leak keeps its phase
QUIET = 0.1  # of their level: the least that a pair is credited with, so that no pause is judged by its noise
SMOOTHED_BINS = 13  # 200 Hz
NEWEST = 5 * RUN
PAUSING = 0.02  # of an output's level, in a window
RESTING = 0.06  # likewise, throughout: it then holds only what leaks, which is bound to be like the others


@dataclass(frozen=True)
class SoundEvidence(Evidence):
    """Each figure is that of the worst pair of outputs, brought to equal levels."""

    seconds: float
    crosstalk: float  # the share of their power that is a filtered or distorted copy of the other
    newest_crosstalk: float  # the same in the last two seconds
    likeness: float  # the correlation of their spectra's fine structure, which a third source gives both
    tie: float  # the rank correlation of their loudness
    distinctness: float  # the crosstalk when they are blended again

    def to_arrays(self) -> Arrays:
        return {
            "seconds": self.seconds,
            "crosstalk": self.crosstalk,
            "newest_crosstalk": self.newest_crosstalk,
            "likeness": self.likeness,
            "tie": self.tie,
            "distinctness": self.distinctness,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        return cls(
            seconds=saved.number("seconds"),
            crosstalk=saved.number("crosstalk"),
            newest_crosstalk=saved.number("newest_crosstalk"),
            likeness=saved.number("likeness"),
            tie=saved.number("tie"),
            distinctness=saved.number("distinctness"),
        )


def windows_of(rows: np.ndarray, rate_hz: float) -> np.ndarray:
    """(outputs, windows, length): the newest whole windows that have no gap and are not digital silence."""
    length = next_fast_len(round(WINDOW_S * rate_hz), real=True)
    windows = np.ascontiguousarray(rows[len(rows) % length :].T).reshape(rows.shape[1], -1, length)
    windows = windows.compress((np.ptp(windows, axis=2).sum(axis=0) > 0), axis=1)
    return windows - windows.mean(axis=2, keepdims=True)


def levels_of(windows: np.ndarray, quantile: float = LOUD) -> np.ndarray:
    return np.quantile(windows.var(axis=2), quantile, axis=1).astype(float) + 1e-30


def measure(windows: np.ndarray, levels: np.ndarray, rate_hz: float) -> SoundEvidence:
    """For two or more outputs, and at least `RUN` windows."""
    count, length = windows.shape[1] // RUN * RUN, windows.shape[2]
    windows = windows[:, -count:] / np.sqrt(levels).astype(np.float32)[:, None, None]
    bins = min(length // 2, round(TOP_HZ * length / rate_hz))
    taper = np.insert(np.hanning(length // 2), length // 4, np.ones(length - length // 2))  # Tukey's
    spectra = rfft(windows * taper.astype(np.float32))[..., 1 : bins + 1]

    sounding = levels_of(windows) > RESTING

    def crosstalk(part: slice) -> float:
        least = QUIET * len(spectra[0, part]) * length**2 / 3
        copied = max(_copied(a, b, least) for a, b in combinations(spectra[:, part], 2))
        return copied + _distorted(windows[:, part])

    return SoundEvidence(
        seconds=count * length / rate_hz,
        crosstalk=crosstalk(slice(None)),
        newest_crosstalk=crosstalk(slice(-NEWEST, None)),
        likeness=_likeness(spectra[sounding]) if sounding.sum() > 1 else 0.0,
        tie=max((_tie(a, b) for a, b in combinations(windows.var(axis=2)[sounding], 2)), default=0.0),
        distinctness=float(np.median([_copied(a + b, a - b, 1e-20) for a, b in combinations(spectra, 2)])),
    )


def _copied(a: np.ndarray, b: np.ndarray, least: float) -> float:
    """The power in the weaker that the stronger explains, |⟨a, b⟩|² / max(‖a‖², ‖b‖²), run by run.

    A window's product with itself tells nothing, so it is left out, here and in the total.
    """

    def across_windows(products: np.ndarray) -> np.ndarray:
        return _power(products.sum(axis=1)) - _power(products).sum(axis=1)

    a, b = (spectra.reshape(-1, RUN, spectra.shape[1]) for spectra in (a, b))
    first, second = _power(a), _power(b)
    explained = across_windows(a * b.conj()) / (np.maximum(first.sum(axis=1), second.sum(axis=1)) + 1e-20)
    total = across_windows(first + second) / ((first + second).sum(axis=1) + 1e-20)
    return max(0.0, float(explained.sum() / max(total.sum(), least)))


def _distorted(windows: np.ndarray) -> float:
    """The share of an output that follows the square, the cube or, in its size, the size of another."""
    sizes = np.abs(windows)
    sizes = (sizes - sizes.mean(axis=2, keepdims=True)).reshape(len(windows), -1)
    swelling = np.triu(sizes @ sizes.T, 1).max() / max(
        np.einsum("it,it", sizes, sizes) / len(sizes), QUIET * sizes.shape[1] / 4
    )
    samples = windows.reshape(len(windows), -1)[:, :: max(1, windows[0].size // 30_000)].astype(float)
    scale, shares = max(np.mean(samples**2), QUIET), []
    for own, other in permutations(samples, 2):
        design = np.column_stack([other * other, other * other * other])
        design -= design.mean(axis=0)
        explained = np.mean((design @ regress(design + 1e-30, own)) ** 2)
        shares.append(min(explained, np.mean(other**2)) / scale)  # a faint trace may foretell a loud source
    return float(max(shares) + swelling**2)


def _likeness(spectra: np.ndarray) -> float:
    """Echo scrambles the phases of a sound that two outputs share, but leaves its harmonics in place."""
    sizes = np.abs(spectra)
    sizes -= uniform_filter1d(sizes, SMOOTHED_BINS)
    fine = (sizes - sizes.mean(axis=1, keepdims=True)).reshape(len(sizes), -1)
    products = fine @ fine.T
    return float(np.triu(2 * products / (np.diag(products)[:, None] + np.diag(products) + 1e-20), 1).max())


def _tie(first: np.ndarray, second: np.ndarray) -> float:
    """Of two outputs' powers in each window. A pause that they share is no dependence."""
    sounding = np.maximum(first, second) > PAUSING
    if np.count_nonzero(sounding) < 3 * RUN:
        return 1.0
    return float(standardised(ranks(np.stack([first[sounding], second[sounding]])).T).prod(axis=1).mean())


def _power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2
