"""A mixture of two sources, and a clean reference recording that may or may not be of the first source."""

import numpy as np
from numpy.random import Generator

from streambss.synth.mixing import AUDIO_HZ, sensor_array, voice
from streambss.synth.motion import Targets, course, together
from streambss.synth.scenes import SENSOR_HZ, TRACTS, Scene, voices

AT_REST = 0.4  # the constant state of the source that is absent from a reference recording


def among_voices(
    first: Targets,
    second: Targets,
    tract: int,
    reference_motion: Targets,
    rng: Generator,
    seconds: float,
    reference_s: float,
) -> tuple[Scene, Scene]:
    """The mixture and the reference, which is voiced by `TRACTS[tract]`; 0 is the first source's tract."""
    states = course(reference_motion, rng, reference_s)
    reference = Scene(0.1 * voice(TRACTS[tract], states, reference_s)[:, None], AUDIO_HZ, states, (1,))
    return voices([first, second], rng, seconds), reference


def among_sensors(
    first: Targets,
    second: Targets,
    is_own: bool,
    reference_motion: Targets,
    rng: Generator,
    seconds: float,
    reference_s: float,
) -> tuple[Scene, Scene]:
    """The mixture and the reference, in which the second source is still. `is_own` uses the same sensors."""
    courses, states = (
        [course(targets, rng, seconds) for targets in (first, second)],
        course(reference_motion, rng, reference_s),
    )
    parts = [own(np.arange(round(seconds * SENSOR_HZ)) / SENSOR_HZ) for own in courses]
    alone = states(np.arange(round(reference_s * SENSOR_HZ)) / SENSOR_HZ)
    shape, seed = tuple(part.shape[1] for part in parts), int(rng.integers(2**32))
    resting = np.pad(alone, [(0, 0), (0, sum(shape) - alone.shape[1])], constant_values=AT_REST)
    mixed, clean = (
        sensor_array(np.random.default_rng(own_seed), values, 4 * sum(shape))
        for values, own_seed in ((np.hstack(parts), seed), (resting, seed + (not is_own)))
    )
    return Scene(mixed, SENSOR_HZ, together(courses), shape), Scene(clean, SENSOR_HZ, states, alone.shape[1:])
