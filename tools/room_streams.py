"""Real talkers and noises in measured rooms, with each source's sound at the microphones known."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy.signal import fftconvolve

RATE_HZ = 16_000
NOISES = ("exercise_bike", "helicopter", "music_jazz", "music_strings")


class Room(NamedTuple):
    images: np.ndarray  # (sources, samples, microphones)
    samples: np.ndarray  # their sum, with the microphones' own noise


@cache
def recorded(path: Path) -> np.ndarray:
    wave, rate_hz = soundfile.read(path, always_2d=True)
    return soxr.resample(wave[:, 0], rate_hz, RATE_HZ)


def excerpt(rng: Generator, path: Path, length: int) -> np.ndarray:
    wave = recorded(path)
    return np.resize(np.roll(wave, -rng.integers(len(wave))), length)


def responses(rng: Generator, recordings: Path, microphones: int, places: int) -> np.ndarray:
    """(places, microphones, taps), in one of six rooms. Places are at least 30° apart, or near and far."""
    rooms = {**np.load(recordings / "rooms/measured.npz"), **np.load(recordings / "rooms/arrays.npz")}
    rooms["head"] = rooms["head"][rng.integers(2) :: 2]
    room = rooms[rng.choice([name for name, own in rooms.items() if own.shape[1] >= microphones])]
    chosen = rng.permutation(room.shape[1])[:microphones]
    return rng.permutation(room)[:places][:, chosen]


def turns(rng: Generator, talkers: int, length: int) -> np.ndarray:
    """Gains (talkers, samples): each speaks for 1.5 to 5 s in turn."""
    ends = np.cumsum(rng.uniform(1.5, 5, length // RATE_HZ)) * RATE_HZ
    is_speaking = np.searchsorted(ends, np.arange(length)) % talkers == np.arange(talkers)[:, None]
    return fftconvolve(is_speaking, np.hanning(801)[None] / 400, "same", axes=1)


def room(
    rng: Generator,
    recordings: Path,
    seconds: float,
    microphones: int = 2,
    talkers_db: tuple[float, ...] = (0, 0),
    noise_db: float | None = None,
    in_turns: bool = False,
    hiss_db: tuple[float, float] = (-55, -35),
    places: list[int] | None = None,
) -> Room:
    """`places` can put several sources in one."""
    length, talkers = round(seconds * RATE_HZ), len(talkers_db)
    paths = list(rng.permutation(sorted(recordings.glob("speech/*.flac")))[:talkers])
    levels_db = list(talkers_db)
    if noise_db is not None:
        paths.append(recordings / "sounds" / f"{rng.choice(NOISES)}.flac")
        levels_db.append(noise_db)
    waves = np.array([excerpt(rng, path, length) for path in paths])
    if in_turns:
        waves[:talkers] *= turns(rng, talkers, length)
    chosen = responses(rng, recordings, microphones, len(waves))[places or slice(None)]
    images = fftconvolve(waves[:, None], chosen, axes=2)[..., :length].mT
    images *= (0.03 * 10 ** (np.array(levels_db) / 20) / images[..., 0].std(axis=1))[:, None, None]
    hiss = 0.03 * 10 ** (rng.uniform(*hiss_db) / 20) * rng.normal(size=images.shape[1:])
    return Room(images, images.sum(axis=0) + hiss)


def started_late(rng: Generator, recordings: Path, seconds: float) -> Room:
    """The second microphone's recorder started 0.25 to 3 s late."""
    made, late = (
        room(rng, recordings, seconds, in_turns=rng.random() < 0.5),
        int(rng.uniform(0.25, 3) * RATE_HZ),
    )
    for sound in *made.images, made.samples:
        sound[:, 1] = np.roll(sound[:, 1], -late)
    return made


def other_clock(rng: Generator, recordings: Path, seconds: float) -> Room:
    """The second microphone's clock is 200 to 1,000 ppm fast."""
    made, ratio = room(rng, recordings, seconds), 1 + rng.uniform(2e-4, 1e-3)
    for sound in *made.images, made.samples:
        sound[:, 1] = soxr.resample(sound[:, 1], 1, ratio)[: len(sound)]
    return made


def steady_noises(rng: Generator, recordings: Path, seconds: float) -> Room:
    waves = rng.normal(0, 0.03, (2, 1, round(seconds * RATE_HZ)))
    images = fftconvolve(waves, responses(rng, recordings, 2, 2), axes=2)[..., : waves.shape[2]].mT
    images *= 0.03 / images.std()
    return Room(images, images.sum(axis=0))


Family = Callable[[Generator, Path, float], Room]
INSEPARABLE: dict[str, Family] = {
    "one talker, 2 microphones": partial(room, talkers_db=(0,)),
    "one talker, 4 microphones": partial(room, talkers_db=(0,), microphones=4),
    "one talker in loud hiss": partial(room, talkers_db=(0,), hiss_db=(-25, -10)),
    "two talkers in one place": partial(room, places=[0, 0]),
    "three talkers, 2 microphones": partial(room, talkers_db=(0, 0, 0)),
    "three in turns, 2 microphones": partial(room, talkers_db=(0, 0, 0), in_turns=True),
    "two talkers and a noise, 2 microphones": partial(room, noise_db=0),
    "a recorder started late": started_late,
    "a recorder on another clock": other_clock,
    "two steady noises": steady_noises,
}
SEPARABLE: dict[str, Family] = {
    "two talkers, 2 microphones": room,
    "two in turns, 2 microphones": partial(room, in_turns=True),
    "one 12 dB down, 2 microphones": partial(room, talkers_db=(0, -12)),
    "a talker and a noise, 2 microphones": partial(room, talkers_db=(0,), noise_db=-5),
    "two talkers, 3 microphones": partial(room, microphones=3),
    "three in turns, 4 microphones": partial(room, microphones=4, talkers_db=(0, 0, 0), in_turns=True),
    "two talkers and a noise, 4 microphones": partial(room, microphones=4, noise_db=-8),
}
