"""How clear two talkers come out of separate recorders' files, beside the same scene on one clock.

    python tools/benchmark_recorders.py ../shared/recordings [--seed 100] [--scenes 4] [--seconds 30]

Each later microphone gets its own start, drift of up to 200 ppm, gain of 0 to −20 dB and sampling rate, and
is saved in 16 bits. `--wander` adds a drift of that many ppm that swings to and fro every 20 minutes. Clarity
is the worse talker's ratio of signal to distortion, with early echo forgiven, over the last minute at most.
The control is on one clock too, but begins 0.2 s earlier: it shows how much room mode varies by itself.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import soundfile
from numpy.random import Generator
from scipy.signal import oaconvolve, resample_poly

from room_streams import RATE_HZ, excerpt, turns
from streambss import Separator, StreambssError
from streambss.cli.options import InputOptions
from streambss.cli.recorders import open_files
from streambss.synth.score import clarity_db

ROOMS = {  # the file of responses, the room in it, and the microphones
    "office, 2": ("arrays", "office", [0, 3]),
    "meeting, 2": ("arrays", "meeting", [0, 2]),
    "meeting, 3": ("arrays", "meeting", [0, 1, 3]),
    "head, 2": ("measured", "head", [0, 1]),
    "small, 2": ("measured", "small", [0, 1]),
    "medium, 2": ("measured", "medium", [0, 7]),
    "large, 3": ("measured", "large", [0, 3, 6]),
}
MOST_LEAD_S, WANDER_PERIOD_S, SCORED_S = 60, 1200, 60
HALF_TAPS = 32


def sampled_at(wave: np.ndarray, places: np.ndarray) -> np.ndarray:
    """By a windowed sinc, which shares nothing with the product's resampler."""
    taps, padded = np.arange(1 - HALF_TAPS, HALF_TAPS + 1), np.pad(wave, 2 * HALF_TAPS)
    distances = taps - np.linspace(0, 1, 4097)[:, None]
    kernels = np.sinc(distances) * np.cos(np.pi * distances / (2 * HALF_TAPS)) ** 2
    return np.concatenate(
        [
            np.vecdot(padded[part.astype(int)[:, None] + taps], kernels[np.rint(part % 1 * 4096).astype(int)])
            for part in np.array_split(places + 2 * HALF_TAPS, len(places) // 4096 + 1)
        ]
    )


def scene(rng: Generator, recordings: Path, room: str, length: int, in_turns: bool) -> tuple[np.ndarray, ...]:
    """The dry speech and the microphones' samples, with hiss 45 dB down."""
    file, name, microphones = ROOMS[room]
    responses = np.load(recordings / f"rooms/{file}.npz")[name][:, microphones]
    first = rng.integers(len(responses))
    places = [first, (first + (5 if name == "head" else 1)) % len(responses)]
    paths = rng.permutation(sorted(recordings.glob("speech/*.flac")))[:2]
    dry = np.array([excerpt(rng, path, length) for path in paths])
    dry *= turns(rng, 2, length) if in_turns else 1
    samples = 10 ** (-45 / 20) * rng.normal(size=(length, len(microphones)))
    for wave, place in zip(dry, places, strict=True):
        image = np.column_stack([oaconvolve(wave, response)[:length] for response in responses[place]])
        samples += image / image[:, 0].std()
    return dry.T, samples * (0.7 / np.abs(samples).max())


def separated(blocks: Iterable[np.ndarray], rate_hz: float, length: int) -> np.ndarray:
    separator = Separator(rate_hz=rate_hz, mode="room", sources=(1, 1))
    sounds = np.zeros((length, 2), np.float32)
    for chunk in separator.process_whole(blocks):
        sounds[np.rint(chunk.time_s * rate_hz).astype(int)] = chunk.sigma
    return sounds


def compared(
    rng: Generator, recordings: Path, room: str, seconds: int, in_turns: bool, wander_ppm: float, folder: Path
) -> list[float]:
    """The clarity on one clock, of the control, and from files. All recorders run for the last `seconds`."""
    lead, length = MOST_LEAD_S * RATE_HZ, (MOST_LEAD_S + seconds) * RATE_HZ
    dry, samples = scene(rng, recordings, room, length, in_turns)
    starts = rng.integers(lead, size=samples.shape[1])
    starts[rng.integers(len(starts))] = lead
    names = [str(folder / f"{k}.flac") for k in range(len(starts))]
    soundfile.write(names[0], samples[starts[0] :, 0], RATE_HZ)
    for name, start, wave in zip(names[1:], starts[1:], samples.T[1:], strict=True):
        ticks = np.arange(length - start)
        swing = np.sin(2 * np.pi * (ticks / RATE_HZ / WANDER_PERIOD_S + rng.random()))
        steps = 1e-6 * (rng.uniform(-200, 200) * (1 - wander_ppm / 200) + wander_ppm * swing)
        places = start + rng.random() + ticks + np.cumsum(steps)
        rate_hz = rng.choice([16_000, 44_100, 48_000])
        own = resample_poly(sampled_at(wave, places[places < length]), rate_hz, RATE_HZ, window=("kaiser", 8))
        soundfile.write(name, own * 10 ** rng.uniform(-1, 0), rate_hz)
    scored = min(seconds, SCORED_S) * RATE_HZ
    one_clock = separated(samples[lead:], RATE_HZ, length - lead)[-scored:]
    control = separated(samples[lead - RATE_HZ // 5 :], RATE_HZ, length - lead + RATE_HZ // 5)[-scored:]
    with open_files(names, InputOptions(), None) as source:
        blocks = (block.samples for block in source.blocks(2**15))
        aligned = separated(blocks, RATE_HZ, length - starts[0])[-scored:]
    kept = slice(-RATE_HZ)  # a fast clock's file ends a little early
    return [clarity_db(sounds[kept], dry[-scored:][kept]) for sounds in (one_clock, control, aligned)]


@click.command()
@click.argument("recordings", type=Path)
@click.option("--seed", default=100)
@click.option("--scenes", default=4, help="For each room; in every other one, the talkers take turns.")
@click.option("--seconds", default=30)
@click.option("--wander", default=0.0)
@click.option("--room", "rooms", multiple=True, type=click.Choice(list(ROOMS)), default=list(ROOMS))
def main(
    recordings: Path, seed: int, scenes: int, seconds: int, wander: float, rooms: tuple[str, ...]
) -> None:
    print(
        "| room, microphones | one clock, dB | files, dB | over 2 dB worse | so was the control | refused |"
    )
    print("|---" * 6 + "|")
    for room in rooms:
        results = []
        for own in range(seed, seed + scenes):
            rng = np.random.default_rng([own, list(ROOMS).index(room)])
            with TemporaryDirectory() as folder, suppress(StreambssError):
                results.append(compared(rng, recordings, room, seconds, own % 2 == 1, wander, Path(folder)))
        one_clock, control, aligned = np.reshape(results, (-1, 3)).T
        print(
            f"| {room} | {one_clock.mean():.1f} | {aligned.mean():.1f} | {sum(aligned < one_clock - 2)} "
            f"| {sum(control < one_clock - 2)} | {scenes - len(results)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
