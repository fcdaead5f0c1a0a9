"""The streams of the verdict experiment. Each family makes one from a random generator."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from scipy.signal import lfilter

from streambss.synth import signals
from streambss.synth.mixing import AUDIO_HZ, linear_array, sensor_array
from streambss.synth.motion import course, orbit, ratchet, sawtooth, stop_and_go, together, unrelated
from streambss.synth.scenes import SCENES, SENSOR_HZ, Scene, of_signals, sensors, voices, whistles

Family = Callable[[Generator, float], Scene]


def network(rng: Generator, states: np.ndarray, channels: int, noise: float = 0.005) -> np.ndarray:
    """Saturating sensors on sinusoidal ridges of the states, in units far apart."""
    centred = (states - states.mean(axis=0)) / states.std(axis=0) / np.sqrt(states.shape[1])
    ridges = np.sin(0.8 * linear_array(rng, centred, 2 * channels) + rng.uniform(-1, 1, 2 * channels))
    readings = np.tanh(linear_array(rng, ridges, channels) / np.sqrt(channels))
    readings += noise * readings.std(axis=0) * rng.standard_normal(readings.shape)
    return readings * 10.0 ** rng.uniform(-3, 3, channels)


def any_sensors(motions: list, rng: Generator, seconds: float) -> Scene:
    """Either kind of array, with noise 30 to 50 dB down."""
    mix = partial((sensor_array, network)[rng.integers(2)], noise=10 ** rng.uniform(-2.5, -1.5))
    return sensors(motions, rng, seconds, mix)


def at_own_paces(rng: Generator, seconds: float) -> Scene:
    truth = together([course(unrelated, rng, seconds, pace) for pace in (1.0, rng.uniform(0.25, 0.6))])
    return Scene(network(rng, truth(_instants(seconds)), 8), SENSOR_HZ, truth, (1, 1))


def many_sensors(rng: Generator, seconds: float) -> Scene:
    return sensors([unrelated, sawtooth, unrelated], rng, seconds, lambda r, s, _: network(r, s, 64))


def follower(rng: Generator, count: int) -> np.ndarray:
    """The second state is drawn towards where the first has just been."""
    states = rng.random((count, 2))
    states[1:, 1] += rng.uniform(0.35, 0.7) * (states[:-1, 0] - states[1:, 1])
    return states


def parity(rng: Generator, count: int) -> np.ndarray:
    """Any two of the three states are independent, but they settle on which side the third goes next."""
    states = rng.random((count, 3)) - 0.5
    states[1:, 2] = np.copysign(states[1:, 2], states[:-1, 0] * states[:-1, 1])
    return states + 0.5


def hiss(rng: Generator, seconds: float) -> Scene:
    """Coloured, and at times swelling and fading."""
    wave = lfilter([1], [1, -rng.uniform(0, 0.98)], rng.standard_normal(round(seconds * AUDIO_HZ)))
    swell = course(unrelated, rng, seconds, rng.uniform(0.1, 1))(np.arange(len(wave)) / AUDIO_HZ)
    return _without_truth(wave[:, None] * np.exp(rng.choice([0, 3]) * swell), AUDIO_HZ)


def sensor_noise(rng: Generator, seconds: float) -> Scene:
    """White, drifting or smooth. Every channel is filtered alike, so no blend of them is special."""
    pole, channels = rng.choice([0, 0.9, 0.99]), rng.integers(2, 9)
    noise = rng.standard_normal((len(_instants(seconds)), channels))
    poles = [pole, rng.choice([0, 0.8]) * pole]
    return _without_truth(linear_array(rng, lfilter([1], np.poly(poles), noise, axis=0), channels), SENSOR_HZ)


def together_swelling(rng: Generator, rows: int) -> np.ndarray:
    """Three resonances under one level."""
    return signals.swelling(rng, rows, 1) * signals.resonant(rng, rows)


def delayed_copies(rng: Generator, rows: int) -> np.ndarray:
    """One pulse, as sensors at three distances have it."""
    pulse = signals.heart_and_breath(rng, rows + 20)[:, 0]
    return np.column_stack([pulse[delay:][:rows] for delay in (0, *rng.choice(np.arange(3, 20), 2, False))])


def logged(rng: Generator, seconds: float) -> Scene:
    scene = any_sensors([unrelated, sawtooth], rng, seconds)
    return scene._replace(samples=signals.with_log_columns(rng, scene.samples))


def talkers(paths: list[Path], rng: Generator, seconds: float) -> Scene:
    """Two recordings at 16 kHz, each from a random place and for as long as both last."""
    waves = [soundfile.read(paths[k])[0] for k in rng.permutation(len(paths))[:2]]
    length = min(round(seconds * AUDIO_HZ), *map(len, waves))
    parts = [np.roll(wave, rng.integers(len(wave)))[:length] / wave.std() for wave in waves]
    return _without_truth((parts[0] + rng.uniform(0.5, 1) * parts[1])[:, None], AUDIO_HZ)


def _instants(seconds: float) -> np.ndarray:
    return np.arange(round(seconds * SENSOR_HZ)) / SENSOR_HZ


def _without_truth(samples: np.ndarray, rate_hz: float) -> Scene:
    return Scene(samples, rate_hz, lambda time_s: time_s[:, None], ())


INSEPARABLE: dict[str, Family] = {
    "one voice": lambda rng, seconds: voices([(unrelated, sawtooth)[rng.integers(2)]], rng, seconds),
    "one source, sensors": partial(any_sensors, [sawtooth]),
    "hiss": hiss,
    "sensor noise": sensor_noise,
    "orbit": partial(any_sensors, [orbit]),
    "stop and go": partial(any_sensors, [stop_and_go]),
    "ratchet": partial(any_sensors, [ratchet]),
    "follower": partial(any_sensors, [follower]),
    "parity": partial(any_sensors, [parity]),
    "one level, linear": partial(of_signals, together_swelling, signals.mixed),
    "one level, layered": partial(of_signals, together_swelling, signals.layered),
    "one pulse, delayed": partial(of_signals, delayed_copies, partial(signals.mixed, noise=0.003)),
}

SEPARABLE: dict[str, Family] = {
    "two voices": lambda rng, seconds: voices(
        [unrelated, (unrelated, sawtooth)[rng.integers(2)]], rng, seconds
    ),
    "three voices": partial(voices, [unrelated] * 3),
    "whistles": whistles,
    "1+1": partial(any_sensors, [unrelated, sawtooth]),
    "1+1, unequal paces": at_own_paces,
    "1+1+1, linear": partial(
        sensors, [unrelated, sawtooth, unrelated], mix=lambda r, s, _: linear_array(r, s, 3)
    ),
    "1+1+1, 64 sensors": many_sensors,
    "2+1": partial(any_sensors, [orbit, unrelated]),
    "2+2": partial(any_sensors, [orbit, stop_and_go]),
    "1+1+1+1": partial(any_sensors, [unrelated, sawtooth] * 2),
    "waves, linear": SCENES["signals-waves"],
    "memoryless, linear": SCENES["signals-memoryless"],
    "Gaussian resonances, linear": SCENES["signals-resonant"],
    "12 swelling noises, 20 sensors": SCENES["signals-swelling"],
    "5 swelling noises, layered": SCENES["signals-layered"],
    "pulse and breath, compressed": SCENES["signals-compressed"],
    "1+1, with a drift and a marker": logged,
}
