"""The paper's step 7 for sounds: measure how far the outputs' local moments are from factorising."""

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
TOP_HZ = 8000  # the spectra are compared up to this frequency
RUN = 6  # a run is this many consecutive windows, over which a leak is assumed to keep its phase
# crosstalk is relative to at least this share of the outputs' level, so noise in a pause is ignored
QUIET = 0.1
SMOOTHED_BINS = 13  # 200 Hz: a spectrum's fine structure is its difference from a moving average this wide
NEWEST = 5 * RUN  # windows used for `newest_crosstalk`: about 2 s
PAUSING = 0.02  # an output pauses in a window whose power is below this share of its level
# An output below this share of its level throughout holds only leakage, which is bound to resemble the other
# outputs, so it is left out of `likeness` and `tie`.
INACTIVE = 0.06


@dataclass(frozen=True)
class SoundEvidence(Evidence):
    """Measures of dependence. Each is that of the worst pair of outputs, scaled to equal levels."""

    seconds: float  # of sound tested
    crosstalk: float  # the share of their power that is a filtered or distorted copy of the other
    newest_crosstalk: float  # the same in the last two seconds
    likeness: float  # the correlation of their spectra's fine structure; high if both hold a third source
    tie: float  # the rank correlation of their loudness
    distinctness: float  # the crosstalk of their sum and difference; low if the separation is not unique
    # In a room, for each output: the estimated ratio of its own source to all the others
    separation_db: tuple[float, ...] = ()

    def to_arrays(self) -> Arrays:
        return {
            "seconds": self.seconds,
            "crosstalk": self.crosstalk,
            "newest_crosstalk": self.newest_crosstalk,
            "likeness": self.likeness,
            "tie": self.tie,
            "distinctness": self.distinctness,
            "separation_db": np.array(self.separation_db, float),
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
            separation_db=saved.numbers("separation_db"),
        )


def windows_of(rows: np.ndarray, rate_hz: float) -> np.ndarray:
    """(outputs, windows, length): the newest whole windows that have no gap and are not digital silence."""
    length = next_fast_len(round(WINDOW_S * rate_hz), real=True)
    windows = np.ascontiguousarray(rows[len(rows) % length :].T).reshape(rows.shape[1], -1, length)
    windows = windows.compress((np.ptp(windows, axis=2).sum(axis=0) > 0), axis=1)
    return windows - windows.mean(axis=2, keepdims=True)


def levels_of(windows: np.ndarray, quantile: float = LOUD) -> np.ndarray:
    """Each output's level: a quantile of its windows' powers.

    That is zero for an output that has only just begun, and dividing by it would overflow. So it has a floor.
    """
    powers = windows.var(axis=2).astype(float)
    return np.maximum(np.quantile(powers, quantile, axis=1), 1e-6 * powers.max(axis=1)) + 1e-30


def measure(windows: np.ndarray, levels: np.ndarray, rate_hz: float) -> SoundEvidence:
    """Needs two or more outputs and at least `RUN` windows. The outputs are normalised by their `levels`."""
    count, length = windows.shape[1] // RUN * RUN, windows.shape[2]
    windows = windows[:, -count:] / np.sqrt(levels).astype(np.float32)[:, None, None]
    bins = min(length // 2, round(TOP_HZ * length / rate_hz))
    taper = np.insert(np.hanning(length // 2), length // 4, np.ones(length - length // 2))  # Tukey window
    spectra = rfft(windows * taper.astype(np.float32))[..., 1 : bins + 1]

    is_active = levels_of(windows) > INACTIVE

    def crosstalk(part: slice) -> float:
        least = QUIET * len(spectra[0, part]) * length**2 / 3
        copied = max(_copied(a, b, least) for a, b in combinations(spectra[:, part], 2))
        return copied + _distorted(windows[:, part])

    return SoundEvidence(
        seconds=count * length / rate_hz,
        crosstalk=crosstalk(slice(None)),
        newest_crosstalk=crosstalk(slice(-NEWEST, None)),
        likeness=_likeness(spectra[is_active]) if is_active.sum() > 1 else 0.0,
        tie=max((_tie(a, b) for a, b in combinations(windows.var(axis=2)[is_active], 2)), default=0.0),
        distinctness=float(np.median([_copied(a + b, a - b, 1e-20) for a, b in combinations(spectra, 2)])),
    )


def _copied(a: np.ndarray, b: np.ndarray, least: float) -> float:
    """Linear crosstalk: the share of two outputs' power that is a filtered copy of the other.

    In each bin and run, the stronger explains |⟨a, b⟩|² / max(‖a‖², ‖b‖²) of the weaker's power. A single
    window is always coherent with itself, so only products of different windows count, here and in the total.
    `least` is a floor on that total.
    """

    def across_windows(products: np.ndarray) -> np.ndarray:
        return _power(products.sum(axis=1)) - _power(products).sum(axis=1)

    a, b = (spectra.reshape(-1, RUN, spectra.shape[1]) for spectra in (a, b))
    first, second = _power(a), _power(b)
    explained = across_windows(a * b.conj()) / (np.maximum(first.sum(axis=1), second.sum(axis=1)) + 1e-20)
    total = across_windows(first + second) / ((first + second).sum(axis=1) + 1e-20)
    return max(0.0, float(explained.sum() / max(total.sum(), least)))


def _distorted(windows: np.ndarray) -> float:
    """Nonlinear crosstalk, as a share of the power.

    It is the part of one output that the square and cube of another predict, plus the squared correlation of
    their magnitudes.
    """
    magnitudes = np.abs(windows)
    magnitudes = (magnitudes - magnitudes.mean(axis=2, keepdims=True)).reshape(len(windows), -1)
    envelope_coupling = np.triu(magnitudes @ magnitudes.T, 1).max() / max(
        np.einsum("it,it", magnitudes, magnitudes) / len(magnitudes), QUIET * magnitudes.shape[1] / 4
    )
    samples = windows.reshape(len(windows), -1)[:, :: max(1, windows[0].size // 30_000)].astype(float)
    scale, shares = max(np.mean(samples**2), QUIET), []
    for own, other in permutations(samples, 2):
        design = np.column_stack([other * other, other * other * other])
        design -= design.mean(axis=0)
        explained = np.mean((design @ regress(design + 1e-30, own)) ** 2)
        # A faint leak can predict the loud source that it came from, so cap this at the leak's power.
        shares.append(min(explained, np.mean(other**2)) / scale)
    return float(max(shares) + envelope_coupling**2)


def fine_structure(spectra: np.ndarray) -> np.ndarray:
    """The magnitudes (outputs, windows, bins) less their moving average over bins, and their means."""
    magnitudes = np.abs(spectra)
    magnitudes -= uniform_filter1d(magnitudes, SMOOTHED_BINS)
    return magnitudes - magnitudes.mean(axis=1, keepdims=True)


def _likeness(spectra: np.ndarray) -> float:
    """The highest correlation between the fine structure of two outputs' magnitude spectra.

    Echo scrambles the phases of a sound that two outputs share, but leaves its harmonics in place.
    """
    fine = fine_structure(spectra).reshape(len(spectra), -1)
    products = fine @ fine.T
    return float(np.triu(2 * products / (np.diag(products)[:, None] + np.diag(products) + 1e-20), 1).max())


def _tie(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's correlation of two outputs' window powers, or 1 if there is too little sound to tell.

    Windows in which both pause are left out: a shared pause does not show dependence.
    """
    is_active = np.maximum(first, second) > PAUSING
    if np.count_nonzero(is_active) < 3 * RUN:
        return 1.0
    return float(standardised(ranks(np.stack([first[is_active], second[is_active]])).T).prod(axis=1).mean())


def _power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2
