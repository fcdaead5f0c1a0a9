"""A mixture of two sources, and a clean take that may or may not be of the first."""

import numpy as np
from numpy.random import Generator

from streambss.synth.mixing import AUDIO_HZ, sensor_array, voice
from streambss.synth.motion import Targets, course, together
from streambss.synth.scenes import SENSOR_HZ, TRACTS, Scene, voices

AT_REST = 0.4


def among_voices(
    first: Targets, second: Targets, tract: int, taken: Targets, rng: Generator, seconds: float, take_s: float
) -> tuple[Scene, Scene]:
    """The take moves as `taken`, through that one of `TRACTS`; 0 is the first source's own."""
    states = course(taken, rng, take_s)
    take = Scene(0.1 * voice(TRACTS[tract], states, take_s)[:, None], AUDIO_HZ, states, (1,))
    return voices([first, second], rng, seconds), take


def among_sensors(
    first: Targets,
    second: Targets,
    is_own: bool,
    taken: Targets,
    rng: Generator,
    seconds: float,
    take_s: float,
) -> tuple[Scene, Scene]:
    """The take has the second source at rest, and the mixture's own sensors or others."""
    courses, states = (
        [course(targets, rng, seconds) for targets in (first, second)],
        course(taken, rng, take_s),
    )
    parts = [own(np.arange(round(seconds * SENSOR_HZ)) / SENSOR_HZ) for own in courses]
    alone = states(np.arange(round(take_s * SENSOR_HZ)) / SENSOR_HZ)
    shape, seed = tuple(part.shape[1] for part in parts), int(rng.integers(2**32))
    resting = np.pad(alone, [(0, 0), (0, sum(shape) - alone.shape[1])], constant_values=AT_REST)
    mixed, clean = (
        sensor_array(np.random.default_rng(own_seed), values, 4 * sum(shape))
        for values, own_seed in ((np.hstack(parts), seed), (resting, seed + (not is_own)))
    )
    return Scene(mixed, SENSOR_HZ, together(courses), shape), Scene(clean, SENSOR_HZ, states, alone.shape[1:])
