"""Mixtures whose sources are known."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streambss.errors import StreambssError
from streambss.synth.mixing import AUDIO_HZ, Tract, sensor_array, voice
from streambss.synth.motion import Course, Targets, course, orbit, sawtooth, unrelated

SENSOR_HZ = 100
SECONDS = (0.1, 3600)
# The pitches, and the 2.4 dB between the voices, are the paper's.
TRACTS = (
    Tract(100, gain=(1.0, 2.2), formant_hz=(450, 1400), decay_per_s=(850, 1350)),
    Tract(160, gain=(1.8, 1.0), formant_hz=(1900, 3400), decay_per_s=(1100, 1700)),
)
LEVELS = (1.0, 10 ** (-2.4 / 20))


class Scene(NamedTuple):
    samples: np.ndarray  # (samples, channels)
    rate_hz: float
    truth: Course


def _voices(targets: Targets, count: int, rng: Generator, seconds: float) -> Scene:
    columns = [course(targets, rng, seconds) for _ in range(count)]  # each voice keeps its own time
    wave = sum(LEVELS[k] * voice(TRACTS[k], states, k, seconds) for k, states in enumerate(columns))
    samples = np.reshape(wave, (-1, 1))
    return Scene(0.9 * samples / np.abs(samples).max(), AUDIO_HZ, partial(_own_columns, columns))


def _own_columns(courses: list[Course], time_s: np.ndarray) -> np.ndarray:
    return np.column_stack([states(time_s)[:, k] for k, states in enumerate(courses)])


def _sensors(targets: Targets, coupled: bool, rng: Generator, seconds: float) -> Scene:
    first, second = course(targets, rng, seconds), course(targets, rng, seconds)
    truth = first if coupled else partial(_own_columns, [first, second])
    return Scene(
        sensor_array(rng, truth(np.arange(round(seconds * SENSOR_HZ)) / SENSOR_HZ)), SENSOR_HZ, truth
    )


SCENES: dict[str, Callable[[Generator, float], Scene]] = {
    "voices": partial(_voices, unrelated, 2),
    "voices-sawtooth": partial(_voices, sawtooth, 2),
    "one-voice": partial(_voices, unrelated, 1),
    "sensors": partial(_sensors, unrelated, False),
    "sensors-sawtooth": partial(_sensors, sawtooth, False),
    "sensors-coupled": partial(_sensors, orbit, True),
}


def make_scene(name: str, *, seconds: float, seed: int) -> Scene:
    if name not in SCENES:
        raise StreambssError(f"there is no scene {name!r}; choose from {', '.join(SCENES)}")
    if not SECONDS[0] <= seconds <= SECONDS[1]:
        raise StreambssError(f"a scene lasts {SECONDS[0]} to {SECONDS[1]} s, not {seconds:g}")
    return SCENES[name](np.random.default_rng(seed), seconds)
