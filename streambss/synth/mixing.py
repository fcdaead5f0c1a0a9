"""From hidden states to samples."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streambss.synth.motion import Course

AUDIO_HZ = 16_000
RING_SAMPLES = 160  # the length of a pulse's response; by then it has died away
PULSES_AT_ONCE = 4096


class Tract(NamedTuple):
    """A vocal tract: glottal pulses through one resonance. Each pair is the value at state 0 and state 1."""

    pitch_hz: float
    gain: tuple[float, float]
    formant_hz: tuple[float, float]
    decay_per_s: tuple[float, float]


def voice(tract: Tract, states: Course, seconds: float) -> np.ndarray:
    """The tract's sound as it follows `states`, at unit power."""
    length = round(seconds * AUDIO_HZ)
    wave = np.zeros(length + RING_SAMPLES + 1)
    pulses_s = np.arange(0, seconds, 1 / tract.pitch_hz)
    for batch_s in np.array_split(pulses_s, len(pulses_s) // PULSES_AT_ONCE + 1):
        state = states(batch_s)
        gain, formant_hz, decay = (at_0 * (1 - state) + at_1 * state for at_0, at_1 in tract[1:])
        samples = np.ceil(batch_s * AUDIO_HZ).astype(int)[:, None] + np.arange(RING_SAMPLES)
        age_s = samples / AUDIO_HZ - batch_s[:, None]
        np.add.at(wave, samples, gain * np.exp(-decay * age_s) * np.sin(2 * np.pi * formant_hz * age_s))
    return wave[:length] / np.sqrt(np.mean(wave**2))


def whistle(range_hz: tuple[float, float], states: Course, seconds: float) -> np.ndarray:
    """A tone with a faint octave, at unit power."""
    low, high = range_hz
    pitch_hz = low * (high / low) ** states(np.arange(round(seconds * AUDIO_HZ)) / AUDIO_HZ)[:, 0]
    phase = 2 * np.pi * np.cumsum(pitch_hz) / AUDIO_HZ
    return np.sqrt(2) * (np.sin(phase) + 0.1 * np.sin(2 * phase))


def linear_array(rng: Generator, states: np.ndarray, channels: int) -> np.ndarray:
    return states @ rng.standard_normal((states.shape[1], channels))


def sensor_array(rng: Generator, states: np.ndarray, channels: int = 8, noise: float = 0.003) -> np.ndarray:
    """Each sensor reads a field that falls off with its distance from the point given by the states."""
    places = rng.uniform(-0.3, 1.3, (channels, states.shape[1]))
    reach = rng.uniform(0.4, 0.9, channels) * np.sqrt(states.shape[1] / 2)
    readings = 1 / (1 + ((states[:, None] - places) ** 2).sum(axis=2) / reach**2)
    return readings + noise * readings.std(axis=0) * rng.standard_normal(readings.shape)
