"""Mixtures whose sources are known."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streambss.core.errors import StreambssError
from streambss.core.numerics.linear import standardised
from streambss.synth import signals
from streambss.synth.mixing import AUDIO_HZ, Tract, linear_array, sensor_array, voice, whistle
from streambss.synth.motion import Course, Targets, course, orbit, sawtooth, together, unrelated
from streambss.synth.sounds import babble, crossed, heard_in_a_room, saturated, wrung

SENSOR_HZ = 100
SECONDS = (0.1, 3600)  # the shortest and the longest scene
# The first two pitches, and the 2.4 dB between those voices, are the paper's.
TRACTS = (
    Tract(100, gain=(1.0, 2.2), formant_hz=(450, 1400), decay_per_s=(850, 1350)),
    Tract(160, gain=(1.8, 1.0), formant_hz=(1900, 3400), decay_per_s=(1100, 1700)),
    Tract(210, gain=(1.0, 1.7), formant_hz=(4400, 6800), decay_per_s=(1400, 2200)),
)
LEVELS = (1.0, 10 ** (-2.4 / 20), 0.6)  # the voices' amplitudes
WHISTLES_HZ = ((280, 520), (1000, 2000))  # a hum, and a whistle
WHISTLING_PACE = 0.35
ROOM_NOISE = 0.03  # the amplitude of the noise added to the whistles
BABBLE_HZ = (110, 205, 150)  # the talkers' pitches
MICROPHONE_NOISE = 0.01  # relative to a talker's amplitude


class Scene(NamedTuple):
    samples: np.ndarray  # (samples, channels)
    rate_hz: float
    truth: Course
    sources: tuple[int, ...]  # each source's dimensions
    waves: np.ndarray | None = None  # (samples, sources), where the truth is sound
    dry: np.ndarray | None = None  # the same sources before any echo


def voices(motions: Sequence[Targets], rng: Generator, seconds: float, last_joins: float = 0.0) -> Scene:
    """Voices at one microphone. The last one joins after the share `last_joins` of the time."""
    courses = [course(targets, rng, seconds) for targets in motions]
    waves = [LEVELS[k] * voice(TRACTS[k], states, seconds) for k, states in enumerate(courses)]
    waves[-1][: round(last_joins * len(waves[-1]))] = 0
    return _at_one_microphone(waves, courses)


def whistles(rng: Generator, seconds: float) -> Scene:
    courses = [course(unrelated, rng, seconds, WHISTLING_PACE) for _ in WHISTLES_HZ]
    waves = [
        whistle(range_hz, states, seconds) for range_hz, states in zip(WHISTLES_HZ, courses, strict=True)
    ]
    return _at_one_microphone([*waves, ROOM_NOISE * rng.standard_normal(len(waves[0]))], courses)


def _at_one_microphone(waves: list[np.ndarray], courses: list[Course]) -> Scene:
    samples = np.sum(waves, axis=0)[:, None]
    return Scene(0.9 * samples / np.abs(samples).max(), AUDIO_HZ, together(courses), (1,) * len(courses))


def sensors(
    motions: Sequence[Targets], rng: Generator, seconds: float, mix: Callable[..., np.ndarray] = sensor_array
) -> Scene:
    """A source for each of `motions`, and four channels for each dimension."""
    courses = [course(targets, rng, seconds) for targets in motions]
    parts = [states(np.arange(round(seconds * SENSOR_HZ)) / SENSOR_HZ) for states in courses]
    shape = tuple(part.shape[1] for part in parts)
    return Scene(mix(rng, np.hstack(parts), 4 * sum(shape)), SENSOR_HZ, together(courses), shape)


def of_signals(
    make: Callable[[Generator, int], np.ndarray],
    mix: Callable[..., np.ndarray],
    rng: Generator,
    seconds: float,
) -> Scene:
    sources = standardised(make(rng, round(seconds * SENSOR_HZ)))

    def truth(time_s: np.ndarray) -> np.ndarray:
        return sources[np.rint(time_s * SENSOR_HZ).astype(int).clip(max=len(sources) - 1)]

    return Scene(mix(rng, sources), SENSOR_HZ, truth, (1,) * sources.shape[1])


def sounds(mix: Callable[..., np.ndarray], count: int, rng: Generator, seconds: float) -> Scene:
    waves = np.column_stack([babble(rng, seconds, pitch_hz) for pitch_hz in BABBLE_HZ[:count]])
    return _of_sounds(mix(rng, waves), waves)


def room(count: int, microphones: int, rng: Generator, seconds: float) -> Scene:
    """The truth is each talker as the first microphone hears them."""
    bearings = np.linspace(-0.8, 0.8, count) + rng.uniform(-0.2, 0.2, count)
    dry, images = [], []
    for pitch_hz, bearing in zip(BABBLE_HZ, bearings, strict=False):
        dry.append(babble(rng, seconds, pitch_hz))
        images.append(heard_in_a_room(dry[-1], bearing, microphones, rng))
    heard = np.array(images)
    heard *= 0.9 / np.abs(heard.sum(axis=0)).max()
    hiss = MICROPHONE_NOISE * heard.std() * rng.standard_normal(heard.shape[1:])
    return _of_sounds(heard.sum(axis=0) + hiss, heard[..., 0].T)._replace(dry=np.column_stack(dry))


def _of_sounds(samples: np.ndarray, waves: np.ndarray) -> Scene:
    def truth(time_s: np.ndarray) -> np.ndarray:
        return waves[np.rint(time_s * AUDIO_HZ).astype(int)]

    return Scene(samples, AUDIO_HZ, truth, (1,) * waves.shape[1], waves, waves)


SCENES: dict[str, Callable[[Generator, float], Scene]] = {
    "voices": partial(voices, [unrelated] * 2),
    "voices-sawtooth": partial(voices, [sawtooth] * 2),
    "voices-joining": partial(voices, [unrelated] * 3, last_joins=0.5),
    "one-voice": partial(voices, [unrelated]),
    "whistles": whistles,
    "sensors": partial(sensors, [unrelated] * 2),
    "sensors-sawtooth": partial(sensors, [sawtooth] * 2),
    "sensors-coupled": partial(sensors, [orbit]),
    "sensors-2+1": partial(sensors, [orbit, unrelated]),
    "sensors-four": partial(sensors, [unrelated, sawtooth] * 2),
    "sensors-linear": partial(sensors, [unrelated, sawtooth, unrelated], mix=linear_array),
    "signals-waves": partial(of_signals, signals.waves, signals.mixed),
    "signals-memoryless": partial(of_signals, signals.memoryless, signals.mixed),
    "signals-resonant": partial(of_signals, signals.resonant, signals.mixed),
    "signals-swelling": partial(of_signals, signals.swelling, partial(signals.mixed, spare=8, noise=0.01)),
    "signals-layered": partial(of_signals, partial(signals.swelling, count=5), signals.layered),
    "signals-compressed": partial(of_signals, signals.heart_and_breath, signals.compressed),
    "sounds-saturated": partial(sounds, saturated, 2),
    "sounds-wrung": partial(sounds, wrung, 2),
    "sounds-three": partial(sounds, saturated, 3),
    "sounds-linear": partial(sounds, crossed, 2),
    "sounds-room": partial(room, 2, 2),
    "sounds-array": partial(room, 3, 4),
}


def make_scene(name: str, *, seconds: float, seed: int) -> Scene:
    if name not in SCENES:
        raise StreambssError(f"there is no scene {name!r}; choose from {', '.join(SCENES)}")
    if not SECONDS[0] <= seconds <= SECONDS[1]:
        raise StreambssError(f"a scene lasts {SECONDS[0]} to {SECONDS[1]} s, not {seconds:g}")
    return SCENES[name](np.random.default_rng(seed), seconds)
