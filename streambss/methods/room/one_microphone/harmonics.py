"""Where a voice's harmonics lie in each window, even those that are too weak to see by themselves."""

import numpy as np
from scipy.fft import irfft, rfft

from streambss.methods.room.one_microphone.spectra import over_frequency, over_time

BINS = 129  # up to 4 kHz, which the lowest sample rate has too
LAGS = 512  # in a window's length; a pitch period is at most half of that
SHORTEST_PERIOD = 36  # in lags: a pitch of 440 Hz
ENVELOPE_BINS = 6  # on either side: the average over 400 Hz is the envelope, and the rest is harmonics
KNEE = 0.013  # lower peaks, which noise alone gives, fade out

# Pitch shows best in the low harmonics. The lowest bins hold rumble and no voice.
_BIN_WEIGHTS = (np.exp(-((np.arange(BINS) / 64) ** 2)) * (np.arange(BINS) >= 2)).astype(np.float32)
# The window's taper weakens long periods, and this evens them out.
_LAG_WEIGHTS = np.exp(0.7 * np.linspace(-1, 1, LAGS // 2 + 1, dtype=np.float32))
_LAG_WEIGHTS[:SHORTEST_PERIOD] = 0


def harmonic_comb(snr: np.ndarray) -> np.ndarray:
    """Towards 1 at multiples of the pitch, towards −1 between them, and near 0 in unvoiced windows.

    This is harmonic regeneration in the root cepstrum: all harmonics add up to one peak at the pitch
    period, which is sharpened and transformed back. `snr` is each bin's power over the machine's.
    """
    loudness = 3 * np.cbrt(over_time(snr[:, :BINS], 1) + 0.3)
    ripple = (loudness - over_frequency(loudness, ENVELOPE_BINS)) * _BIN_WEIGHTS
    cepstrum = np.maximum(over_time(irfft(ripple, LAGS)[:, : len(_LAG_WEIGHTS)], 1), 1e-6) * _LAG_WEIGHTS
    peak = cepstrum.max(axis=1, keepdims=True)
    sharpened = np.square(np.square(cepstrum / peak)) * (peak * peak * peak / (peak * peak + KNEE**2))
    comb = np.zeros_like(snr)
    comb[:, : len(_LAG_WEIGHTS)] = np.tanh(1.3 * rfft(sharpened, LAGS).real[:, : snr.shape[1]])
    return comb
