"""Blind measures of how well a room's outputs are separated. Sounds are (channels, samples)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import uniform_filter1d

from streambss.methods.common.crosstalk import TOP_HZ, WINDOW_S, fine_structure

LEAK_WINDOW_S = 0.128
LEAK_LAGS = (-1, 0, 1, 2)  # half windows by which a leak may follow its source
FOLD = 4  # windows; the two halves of the cross-validation take turns in runs of this many
# A leak's filter is long and ragged, so only about −9 dB of it is coherent, as measured in real rooms.
LEAK_GAIN = 8.4
# Also as measured: a leak of share s gives a likeness of 0.27 √s, and an output with a further likeness L
# holds (5.3 L)^2.8 of a source that has no output.
LEAK_LIKENESS, SHARED_GAIN, SHARED_POWER = 0.27, 5.3, 2.8
PHASE_WINDOW_S = 0.016  # too short to resolve harmonics, whose phases recur whenever a pitch does
POOLED = 8  # of those windows make one moment
APART_S = 0.3  # nearer moments are alike because they hold the same syllable
HALF_BINS = 4  # the halves take turns in runs of this many bins
BEST_DB = 40  # the estimates tell nothing beyond this


def separations_db(leaked: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """How far each output's own source is above all others in it, from its `leaks` and `likenesses`."""
    leaked = np.maximum(leaked, 0)
    unexplained = np.maximum(alike - LEAK_LIKENESS * np.sqrt(leaked), 0).max(axis=1)
    return -10 * np.log10(
        np.clip(leaked + (SHARED_GAIN * unexplained) ** SHARED_POWER, 10 ** (-BEST_DB / 10), 1)
    )


def leaks(outputs: np.ndarray, rate_hz: float) -> np.ndarray:
    """The power that each output holds of the others, as a share of its own.

    In each bin, an output is regressed on each other one, with the most weight where it is itself quiet.
    The product of two halves' coefficients estimates the squared gain without the bias of chance.
    """
    spectra = _spectra(outputs, rate_hz, LEAK_WINDOW_S)
    spectra = spectra[:, spectra.shape[1] % (2 * FOLD) :]
    powers = spectra.real**2 + spectra.imag**2
    totals = powers.sum(axis=1) + 1e-20
    weights = 1 / (np.abs(uniform_filter1d(powers, 5)) + 1e-3 * totals[:, None] / powers.shape[1])
    weighted = spectra * weights

    def by_half(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1, 2, FOLD, values.shape[2]).sum(axis=(1, 3))

    leaked = np.zeros(totals.shape)
    for other in range(len(outputs)):
        rest = np.arange(len(outputs)) != other
        for lag in LEAK_LAGS:
            gains = by_half(weighted[rest] * np.roll(spectra[other], lag, axis=0).conj())
            gains /= by_half(weights[rest] * np.roll(powers[other], lag, axis=0)) + 1e-20
            leaked[rest] += (gains[:, 0] * gains[:, 1].conj()).real * totals[other]
    return LEAK_GAIN * np.minimum(leaked, totals).sum(axis=1) / totals.sum(axis=1)


def likenesses(outputs: np.ndarray, rate_hz: float) -> np.ndarray:
    """The correlation of each pair's spectral fine structure, which is high if they share a source."""
    fine = _unit_fine_structure(outputs, rate_hz).reshape(len(outputs), -1)
    return fine @ fine.T * (1 - np.eye(len(outputs)))


def switching(pair: np.ndarray, rate_hz: float) -> float:
    """From 0 to 1: how far the leak between two outputs has several patterns that recur.

    One source leaks with one phase in each bin, but an output that holds two has the phases of whichever is
    louder. Two moments that are alike in half of the bins are then alike in the other half too.
    """
    spectra = _spectra(pair, rate_hz, PHASE_WINDOW_S)
    spectra = spectra[:, spectra.shape[1] % POOLED :]
    powers = spectra.real**2 + spectra.imag**2 + np.float32(1e-15)
    relative = np.abs(uniform_filter1d(powers / powers.mean(axis=1, keepdims=True), 3)) + np.float32(1e-3)
    phases = spectra[0] * spectra[1].conj() / np.sqrt(powers[0] * powers[1])
    moments, bins = np.arange(len(phases) // POOLED), np.arange(phases.shape[1])
    are_apart = np.abs(moments[:, None] - moments) * POOLED * PHASE_WINDOW_S / 2 > APART_S
    correlations = []
    for lead in relative / relative.sum(axis=0):  # the weight of the points where that output is the louder
        weighted, weights = (
            own.reshape(len(moments), POOLED, -1).sum(axis=1) for own in (lead * phases, lead)
        )
        # A steady leak has the mean pattern, more or less strongly, so that pattern is taken out.
        mean = weighted.sum(axis=0) / weights.sum(axis=0)
        patterns = weighted - weights * mean
        patterns -= np.outer((patterns @ mean.conj()).real / (np.vdot(mean, mean).real + 1e-20), mean)
        halves = (patterns[:, bins // HALF_BINS % 2 == half] for half in (0, 1))
        first, second = ((own @ own.conj().T).real[are_apart] for own in halves)
        correlations.append(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-20))
    return max(0.0, float(max(correlations)))


def delays(inputs: np.ndarray, rate_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """For each channel, the delay in seconds at which it is most like the first, and that likeness."""
    fine = _unit_fine_structure(inputs, rate_hz)
    size = next_fast_len(2 * fine.shape[1], real=True)
    series = rfft(fine, size, axis=1)
    by_lag = irfft(np.vecdot(series[:1], series), size)
    return np.fft.fftfreq(size, 1 / size)[by_lag.argmax(axis=1)] * WINDOW_S / 2, by_lag.max(axis=1)


def _unit_fine_structure(sounds: np.ndarray, rate_hz: float) -> np.ndarray:
    fine = fine_structure(_spectra(sounds, rate_hz, WINDOW_S))
    return fine / np.sqrt((fine * fine).sum(axis=(1, 2), keepdims=True) + np.float32(1e-30))


def _spectra(sounds: np.ndarray, rate_hz: float, window_s: float) -> np.ndarray:
    """(channels, windows, bins), half overlapped."""
    hop = round(window_s * rate_hz / 2)
    length = next_fast_len(2 * hop, real=True)
    windows = sliding_window_view(sounds, length, axis=1)[:, ::hop] * np.hanning(length).astype(np.float32)
    return rfft(windows)[..., 2 : round(TOP_HZ * length / rate_hz)]
