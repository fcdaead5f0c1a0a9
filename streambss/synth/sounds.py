"""Sounds whose waveforms are the hidden sources, and ways to mix them."""

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve, lfilter

from streambss.synth.mixing import AUDIO_HZ

FORMANTS_HZ = np.array([(300, 800), (900, 2200), (2400, 3400)])  # each formant's range
SOUND_M_PER_S = 343.0
MICROPHONES_APART_M = 0.1


def babble(rng: Generator, seconds: float, pitch_hz: float) -> np.ndarray:
    """Syllables of gliding pitch through three formants, with some hisses and pauses. Its peak is 1."""
    parts: list[np.ndarray] = []
    length, made = round(seconds * AUDIO_HZ), 0
    while made < length:
        count = round(rng.uniform(0.1, 0.35) * AUDIO_HZ)
        made += count
        cycles = (
            np.cumsum(pitch_hz * np.geomspace(rng.uniform(0.8, 1.3), rng.uniform(0.8, 1.3), count)) / AUDIO_HZ
        )
        wave = rng.standard_normal(count)
        if rng.random() < 0.8:
            wave = np.diff(cycles % 1, prepend=0) + 0.01 * wave
        for formant_hz in rng.uniform(*FORMANTS_HZ.T):
            pole = np.exp((2j * formant_hz - 80 - 0.08 * formant_hz) * np.pi / AUDIO_HZ)
            wave = lfilter([1], [1, -2 * pole.real, abs(pole) ** 2], wave)
        loudness = rng.uniform(0.2, 1) if rng.random() < 0.8 else 0.003
        parts.append(loudness * np.hanning(count) ** 0.5 * wave / wave.std())
    wave = np.concatenate(parts)[:length]
    return wave / np.abs(wave).max()


def crossed(rng: Generator, waves: np.ndarray) -> np.ndarray:
    """A linear mixture: each channel has its own source, and about half as much of each of the others."""
    count = waves.shape[1]
    return waves @ np.where(np.eye(count), 1, rng.uniform(0.4, 0.7, (count, count))) / count


def saturated(rng: Generator, waves: np.ndarray) -> np.ndarray:
    """The `crossed` mixture through overdriven amplifiers, each with a DC bias."""
    biases = rng.uniform(0.2, 0.5, waves.shape[1]) * (-1) ** np.arange(waves.shape[1])
    return (np.tanh(4 * crossed(rng, waves) + biases) - np.tanh(biases)) / 1.6


def wrung(rng: Generator, waves: np.ndarray) -> np.ndarray:
    """Two sources as a point in the plane, rotated by an angle that grows with their loudness."""
    plane = waves @ [1, 1j]
    turned = plane * np.exp(1j * (rng.uniform(0.5, 1) + 3 * np.tanh(np.abs(plane))))
    return 0.7 * np.column_stack([turned.real, turned.imag])


def heard_in_a_room(wave: np.ndarray, bearing: float, microphones: int, rng: Generator) -> np.ndarray:
    """(samples, microphones) at a linear array: a plane wave, and echoes that fall by 60 dB in 0.25 s."""
    taps, echoes = AUDIO_HZ // 4, 300
    delays_s = np.r_[0, rng.uniform(0.002, 0.22, echoes)]
    gains = np.r_[1, 0.12 * rng.standard_normal(echoes)] * 1000 ** (-delays_s / 0.25)
    across_s = (
        np.sin(np.r_[bearing, rng.uniform(-np.pi, np.pi, echoes)]) * MICROPHONES_APART_M / SOUND_M_PER_S
    )
    arrivals_s = 0.005 + delays_s + np.arange(microphones)[:, None] * across_s
    phases = np.fft.rfftfreq(taps, 1 / AUDIO_HZ)[:, None, None] * arrivals_s
    responses = np.fft.irfft(np.exp(-2j * np.pi * phases) @ gains, axis=0)
    return fftconvolve(wave[:, None], responses, axes=0)[: len(wave)]
