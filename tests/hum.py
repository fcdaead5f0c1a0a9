"""Sensors that pick up a mains hum, for the tests of removing it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.stats import zscore

from streambss.synth.signals import heart_and_breath

RATE_HZ = 250


class Hummed(NamedTuple):
    samples: np.ndarray
    without: np.ndarray  # the same sensors and noise, had there been no hum
    hum: np.ndarray


@cache
def hummed(seed=0, rows=8000):
    """Four channels in different units. The seed changes the sources, and not their mixing."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(7)
    hum = np.sqrt(2) * np.sin(2 * np.pi * (49.97 * np.arange(rows) / RATE_HZ + rng.random()))
    mixing, units = fixed.standard_normal((3, 4)), np.array([1, 40, 0.01, 3])
    without = zscore(heart_and_breath(rng, rows)) @ mixing[1:] + 0.003 * rng.standard_normal((rows, 4)) + 20
    return Hummed((without + np.outer(hum, mixing[0])) * units, without * units, hum)


def name_of(separator, samples, source, lags=1):
    """The source whose σ follows `source` most closely, at any of the first `lags` delays."""
    sigma = zscore(separator.transform(samples).sigma)
    likeness = np.max([np.abs(np.roll(zscore(source), lag) @ sigma) for lag in range(lags)], axis=0)
    return str(np.repeat(separator.names, separator.sources)[likeness.argmax()])


def share_left(cleaned, without, samples):
    """Of the source's amplitude, over all the channels. Damage to the other sources counts too."""
    units = samples.std(axis=0)
    return np.linalg.norm((cleaned - without) / units) / np.linalg.norm((samples - without) / units)
