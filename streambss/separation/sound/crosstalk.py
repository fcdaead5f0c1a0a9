"""Step 7 for sounds: how far the outputs' local moments are from factorising."""

from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.signal.windows import tukey

from streambss.separation.linear import regress
from streambss.separation.sound.census import LOUD

WINDOW_S = 0.064
TOP_HZ = 8000
RUN = 16  # windows over which a leak keeps its phase
BAND = 8  # bins
SHIFTS = (0.25, 0.4, 0.6, 0.75)  # of the stretch, to find what chance gives


@dataclass(frozen=True)
class SoundEvidence:
    """Each figure is that of the worst pair of outputs, brought to equal levels."""

    seconds: float
    crosstalk: float  # the share of their power that is a filtered or distorted copy of the other
    overlap: float  # the share that sounds at the same time and pitch, beyond chance
    distinctness: float  # the crosstalk when they are blended again


def windows_of(rows: np.ndarray, rate_hz: float) -> np.ndarray:
    """(outputs, windows, length): the newest whole windows that have no gap and are not digital silence."""
    length = next_fast_len(round(WINDOW_S * rate_hz), real=True)
    windows = rows[len(rows) % length :].T.reshape(rows.shape[1], -1, length)
    windows = windows.compress((np.ptp(windows, axis=2).sum(axis=0) > 0), axis=1)
    return windows - windows.mean(axis=2, keepdims=True)


def levels_of(windows: np.ndarray, quantile: float = LOUD) -> np.ndarray:
    return np.quantile(windows.var(axis=2), quantile, axis=1).astype(float) + 1e-30


def measure(windows: np.ndarray, levels: np.ndarray, rate_hz: float) -> SoundEvidence:
    """For two or more outputs, and at least `RUN` windows."""
    count, length = windows.shape[1] // RUN * RUN, windows.shape[2]
    windows = windows[:, -count:] / np.sqrt(levels).astype(np.float32)[:, None, None]
    bins = min(length // 2, round(TOP_HZ * length / rate_hz)) // BAND * BAND
    spectra = rfft(windows * tukey(length).astype(np.float32))[..., 1 : bins + 1]
    # Two nearly silent outputs cannot spoil a stretch that a third fills.
    scale = 0.2 * np.linalg.norm(spectra) ** 2 / len(spectra)
    pairs = list(combinations(spectra, 2))
    return SoundEvidence(
        seconds=count * length / rate_hz,
        crosstalk=max(_copied(a, b, scale) for a, b in pairs) + _distorted(windows),
        overlap=max(_overlap(a, b, scale) for a, b in pairs),
        distinctness=float(np.median([_copied(a + b, a - b, scale) for a, b in pairs])),
    )


def _copied(a: np.ndarray, b: np.ndarray, least: float) -> float:
    """Σ |⟨a, b⟩|² / max(‖a‖², ‖b‖²) over each bin's runs: the power in the weaker that the stronger explains."""
    products = (a * b.conj()).reshape(-1, RUN, a.shape[1])
    powers = _power(np.stack([a, b])).reshape(2, *products.shape).sum(axis=2)
    beyond_chance = _power(products.sum(axis=1)) - _power(products).sum(axis=1)
    return max(0.0, float((beyond_chance / (powers.max(axis=0) + 1e-20)).sum() / max(powers.sum(), least)))


def _distorted(windows: np.ndarray) -> float:
    """The share of an output that the square and the cube of another explain."""
    samples = windows.reshape(len(windows), -1)[:, :: max(1, windows[0].size // 30_000)].astype(float)
    scale, shares = max(np.mean(samples**2), 1e-30), []
    for own, other in permutations(samples, 2):
        design = np.column_stack([other * other, other * other * other])
        design -= design.mean(axis=0)
        shares.append(np.mean((design @ regress(design + 1e-30, own)) ** 2) / scale)
    return float(max(shares))


def _overlap(a: np.ndarray, b: np.ndarray, least: float) -> float:
    first, second = (_power(spectra).reshape(len(a), -1, BAND).sum(axis=2) for spectra in (a, b))
    together = [
        np.minimum(first, np.roll(second, int(share * len(a)), axis=0)).sum() for share in (0, *SHIFTS)
    ]
    return float(2 * (together[0] - np.mean(together[1:])) / max(first.sum() + second.sum(), least))


def _power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2
