"""A synthetic language: each word is a few targets for a vocal tract's one state, between two rests."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.interpolate import Akima1DInterpolator
from scipy.signal import istft, stft

from streambss.synth.mixing import AUDIO_HZ
from streambss.synth.motion import HOLD_S, Course

TARGETS = {"a": 0.05, "e": 0.35, "i": 0.65, "o": 0.95}
REST = 0.5
SLOPPINESS = 0.035  # the scatter of a target
# Every third sequence of four targets in which none follows itself: 36 words, such as "aeae".
WORDS = ["".join(w) for w in product(TARGETS, repeat=4) if all(map(str.__ne__, w, w[1:]))][::3]
NOISE_HZ = (2500, 6000)


class Utterance(NamedTuple):
    states: Course
    words: list[str]
    bounds_s: np.ndarray  # (words + 1,): the rests


def utterance(rng: Generator, seconds: float) -> Utterance:
    """Words at random, at an uneven pace, with no pauses."""
    words = list(rng.choice(WORDS, round(seconds / (5 * HOLD_S[0])) + 2))
    targets = np.array([REST, *(state for word in words for state in [*map(TARGETS.get, word), REST])])
    instants = np.r_[0, np.cumsum(rng.uniform(*HOLD_S, len(targets) - 1))]
    states = Akima1DInterpolator(instants, rng.normal(targets, SLOPPINESS)[:, None], method="makima")
    bounds_s = instants[::5][instants[::5] < seconds]
    return Utterance(states, words[: len(bounds_s) - 1], bounds_s)


def hiss(rng: Generator, states: Course, seconds: float) -> np.ndarray:
    """A noise generator whose band follows `states`, at unit power."""
    hz, time_s, spectra = stft(rng.standard_normal(round(seconds * AUDIO_HZ)), AUDIO_HZ, nperseg=128)
    centres_hz = NOISE_HZ[0] * (NOISE_HZ[1] / NOISE_HZ[0]) ** states(time_s)[:, 0]
    wave = istft(spectra / (1 + ((hz[:, None] - centres_hz) / 400) ** 2), AUDIO_HZ)[1]
    return wave[: round(seconds * AUDIO_HZ)] / wave.std()
