"""Find the offset between two recordings to within a few hundredths of a second, by audio fingerprints."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from streambss.io.sources.recorders.track import TRACK_HZ, Track

WINDOW, HOP = 1024, 256  # samples
HOP_S = HOP / TRACK_HZ
BINS = slice(12, 270)  # about 100 to 2,100 Hz
EXCERPT = 250  # windows, which make 8 s
MOST_EXCERPTS = 32


class RoughMatch(NamedTuple):
    """What the first recording has at t, the other has at t + `lead_s` + `drift` · t."""

    lead_s: float
    drift: float
    score: float  # in standard deviations of the other lags' scores


def rough_match(first: Track, other: Track, most_offset_s: float, most_drift: float) -> RoughMatch:
    """Correlate excerpts of the first recording with the other, and sum along each drift's line."""
    span_s = min(first.seconds, other.seconds + most_offset_s)
    count = min(math.ceil(span_s / HOP_S / EXCERPT), MOST_EXCERPTS)
    starts = np.linspace(0, span_s / HOP_S, count, endpoint=False).astype(int)
    slant, offsets = round(most_drift * span_s / HOP_S), math.ceil(most_offset_s / HOP_S)
    reach = offsets + slant
    products, pairs = np.stack([_correlation(first, other, start, reach) for start in starts], axis=1)
    matches = []
    for drift in np.arange(-slant, slant + 1) * HOP_S / span_s:
        shifts = np.rint(drift * (starts + EXCERPT / 2)).astype(int).clip(-slant, slant)
        line = np.arange(count)[:, None], slant + shifts[:, None] + np.arange(2 * offsets + 1)
        compared = pairs[line].sum(axis=0)
        scores = products[line].sum(axis=0) / np.sqrt(compared + EXCERPT)
        # 1.48 times the median magnitude is a standard deviation that the peak does not inflate.
        spread = 1.48 * np.median(np.abs(scores[compared >= compared.max() / 4])) + 1
        matches.append(RoughMatch((scores.argmax() - offsets) * HOP_S, drift, scores.max() / spread))
    return max(matches, key=lambda match: match.score)


def _correlation(first: Track, other: Track, start: int, reach: int) -> np.ndarray:
    """(2, lags from −reach to reach): the sum of the bits' products, and the number of windows compared."""
    excerpt, around = _bits(first, start, EXCERPT), _bits(other, start - reach, EXCERPT + 2 * reach)
    size = next_fast_len(len(around), real=True)
    products = irfft(np.vecdot(rfft(excerpt, size, axis=0), rfft(around, size, axis=0)), size)
    pairs = np.correlate(around.any(axis=1).astype(float), excerpt.any(axis=1).astype(float))
    return np.array([products[: len(pairs)], pairs])


def _bits(track: Track, start: int, count: int) -> np.ndarray:
    """(windows, bins): the sign of the log spectrum's difference in both time and frequency, or 0 in silence.

    These are Haitsma and Kalker's fingerprints, which depend on neither the gain nor a steady filter.
    """
    magnitudes = np.abs(track.spectra(HOP * np.arange(start, start + count + 2), WINDOW)[:, BINS])
    slopes = np.log((magnitudes[:, 2:] + 1e-12) / (magnitudes[:, :-2] + 1e-12))
    return np.sign(slopes[2:] - slopes[:-2])
