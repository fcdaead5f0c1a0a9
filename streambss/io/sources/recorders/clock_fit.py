"""Follow one recorder's clock against another's to a few microseconds, by double cross-correlation (DXCP).

A block's cross-spectrum holds the clocks' lead at that time, but also the paths from whoever is talking to
the two microphones. In the product of one block's cross-spectrum with the conjugate of another's, the paths
cancel if the talker is the same, and leave the change in the lead. A smooth curve is fitted to those changes.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft
from scipy.interpolate import BSpline

from streambss.io.sources.recorders.fingerprints import RoughMatch
from streambss.io.sources.recorders.track import TRACK_HZ, Track

WINDOW, HOP, WINDOWS = 2048, 1024, 8  # samples; and the windows of a block, which make about a second
BLOCK_S = WINDOWS * HOP / TRACK_HZ
MOST_BLOCKS = 3600  # in a longer recording they are spread out, which bounds the memory
UPSAMPLING = 2  # of a correlation, before a parabola is put through its peak
REACHES = (4, 16, 128, MOST_BLOCKS)  # in each pass, how many blocks apart a pair may be
PARTNERS = 24  # later blocks with which each is paired, at most
LIKENESS_POWER = 6  # a pair's weight is this power of its peak, which is highest for the same talker
KNOT_S, MOST_KNOTS = 20.0, 500
WANDER = 0.05e-6  # the expected change in the drift over T seconds is this times √T
REWEIGHTINGS = 12
LEAST_SPREAD_S = 1e-7
AGREEING_S = 1e-4  # a pair agrees with the curve within this, as under 0.1% would by chance
CONFIRMING = 0.1  # a block holds shared sound if over this share of its pairs agree


class ClockFit(NamedTuple):
    lead_s: BSpline  # what the first recording has at t, the other has at t + lead_s(t)
    agreement: float  # the share of the pairs' weight that agrees with it
    confirmed_s: np.ndarray  # the times of the blocks in which the recordings share sound


class BlockPairs(NamedTuple):
    earlier: np.ndarray  # the blocks' numbers
    later: np.ndarray
    change_s: np.ndarray  # in the lead, beyond what the present curve gives
    weight: np.ndarray


def fit_clock(first: Track, other: Track, rough: RoughMatch, start_s: float, end_s: float) -> ClockFit:
    """From `start_s` to `end_s` of the first recording, both must be running."""
    count = min(int((end_s - start_s) / BLOCK_S), MOST_BLOCKS)
    times = start_s + (np.arange(count) + 0.5) * (end_s - start_s) / count
    intervals = min(math.ceil((end_s - start_s) / KNOT_S), MOST_KNOTS)
    knots = start_s + np.arange(-3, intervals + 4) * (end_s - start_s) / intervals
    lead_s = BSpline(knots, rough.lead_s + rough.drift * knots[2:-2], 3)
    for reach in REACHES:
        spectra = np.array([_coherence(first, other, lead_s, time_s) for time_s in times])
        pairs = _pairs(spectra, reach)
        step, errors_s = _robust_step(lead_s, times, pairs)
        lead_s = BSpline(knots, lead_s.c + step + _middle_delay_s(spectra), 3)
    agrees = np.abs(errors_s) < AGREEING_S
    blocks = np.r_[pairs.earlier, pairs.later]
    confirmed_s = times[np.bincount(blocks, np.tile(agrees, 2)) > CONFIRMING * np.bincount(blocks)]
    return ClockFit(lead_s, pairs.weight[agrees].sum() / (pairs.weight.sum() + 1e-300), confirmed_s)


def _coherence(first: Track, other: Track, lead_s: BSpline, time_s: float) -> np.ndarray:
    """The complex coherence of the block around `time_s`, once `lead_s` is undone, scaled to a norm of 1."""
    firsts = round(time_s * TRACK_HZ) - (WINDOWS + 1) * HOP // 2 + HOP * np.arange(WINDOWS)
    leads = lead_s((firsts + WINDOW / 2) / TRACK_HZ) * TRACK_HZ
    whole = np.rint(leads).astype(int)
    own, others = first.spectra(firsts, WINDOW), other.spectra(firsts + whole, WINDOW)
    phases = (2 * np.pi * np.outer(leads - whole, np.fft.rfftfreq(WINDOW))).astype(np.float32)
    others *= np.cos(phases) + 1j * np.sin(phases)
    scale = np.linalg.norm(own, axis=0) * np.linalg.norm(others, axis=0)
    coherence = np.vecdot(own.T, others.T) / (scale + 1e-20)
    return coherence / (np.linalg.norm(coherence) + 1e-20)


def _pairs(spectra: np.ndarray, reach: int) -> BlockPairs:
    found = []
    for gap in np.unique(np.geomspace(1, min(reach, len(spectra) - 1), PARTNERS).round().astype(int)):
        for earlier in np.array_split(np.arange(len(spectra) - gap), len(spectra) // 256 + 1):
            change_s, peak = _peaks(spectra[earlier + gap] * spectra[earlier].conj())
            found.append((earlier, earlier + gap, change_s, peak**LIKENESS_POWER))
    return BlockPairs(*map(np.concatenate, zip(*found, strict=True)))


def _peaks(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cross-spectrum, the lag in seconds at which its correlation is largest, and that height."""
    size = UPSAMPLING * WINDOW
    heights = np.abs(irfft(spectra, size))  # a microphone's polarity may be reversed
    best = heights.argmax(axis=1)
    before, peak, after = heights[np.arange(len(best)), (best + np.c_[-1:2]) % size].astype(float) * size / 2
    lags = (
        (best + size // 2) % size - size // 2 + (after - before) / (2 * (2 * peak - before - after) + 1e-20)
    )
    return lags / (UPSAMPLING * TRACK_HZ), peak


def _middle_delay_s(spectra: np.ndarray) -> float:
    """Midway between the talkers' delays. It cannot be told from the clocks' offset, so it joins that."""
    delays_s, peaks = _peaks(spectra[:: len(spectra) // 256 + 1])
    return (_quantile(delays_s, peaks**3, 0.1) + _quantile(delays_s, peaks**3, 0.9)) / 2


def _robust_step(lead_s: BSpline, times: np.ndarray, pairs: BlockPairs) -> tuple[np.ndarray, np.ndarray]:
    """The change to the spline's coefficients, and the pairs' errors after it.

    This is a penalised spline, fitted by iteratively reweighted least squares. It starts from the median
    drift, and the Geman-McClure loss then sets aside the pairs that have different talkers.
    """
    basis, size = BSpline.design_matrix(times, lead_s.t, 3), len(lead_s.c)
    design, knot_s = basis[pairs.later] - basis[pairs.earlier], lead_s.t[1] - lead_s.t[0]
    bends = np.diff(np.eye(size), 2, axis=0) / (WANDER * knot_s**1.5)
    penalty = bends.T @ bends
    drift = _quantile(pairs.change_s / (times[pairs.later] - times[pairs.earlier]), pairs.weight, 0.5)
    step = drift * (lead_s.t[2:-2] - times.mean())
    # A block's error is in all of its pairs, so together they count as one measurement for each block.
    shares = pairs.weight * len(times) / (pairs.weight.sum() + 1e-300)
    for _ in range(REWEIGHTINGS):
        errors_s = pairs.change_s - design @ step
        spread_s = max(1.48 * _quantile(np.abs(errors_s), pairs.weight, 0.5), LEAST_SPREAD_S)
        weighted = design.T * (shares / (spread_s * (1 + (errors_s / (2 * spread_s)) ** 2)) ** 2)
        normal, gradient = weighted @ design + penalty, weighted @ errors_s - penalty @ (lead_s.c + step)
        step += np.linalg.lstsq(normal, gradient, rcond=1e-12)[0]  # pairs leave a constant undetermined
    return step, pairs.change_s - design @ step


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share, weights=weights + 1e-300, method="inverted_cdf"))
