"""Whisper's word errors at one microphone, before and after `room` mode, as Markdown tables.

    python tools/benchmark_one_microphone.py ../shared [short | unseen | forced | speed]...

Each reader is streamed blind from a cold start, beginning one utterance before those that are scored.
Whisper decodes each utterance of source A by itself. All four parts take about 20 minutes on one core.
"""

import csv
import hashlib
import sys
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import soxr

from streambss import Separator
from whisper import RATE_HZ, plain_words, transcribe

READERS = ("libri_19_f", "libri_26_m", "libri_27_m")
SHORT = dict.fromkeys(READERS, range(1, 3))  # the utterances that are scored: 187 words
# Of these, only the first of `libri_19_f` was among the utterances that the weights were chosen on.
UNSEEN = {**dict.fromkeys(READERS, range(16, 22)), "ljspeech_f": range(1, 12)}
SHORT_NOISES = ("exercise_bike", "helicopter", "music_jazz")
NOISE_STARTS_S = (0, 6, 12, 18, 24)
UNSEEN_NOISES = (
    ("none", 0),
    *(("exercise_bike", db) for db in (8, 3, 0, -3)),
    *(("helicopter", db) for db in (10, 3)),
    ("fan", 6),
    ("pump", 6),
    ("music_strings", 3),
    ("whale", 3),
)
FORCED_NOISES = (("none", 0), ("exercise_bike", -3), ("helicopter", 3), ("music_jazz", 3))
_heard: dict[bytes, str] = {}  # untouched sound need not be decoded twice


def noise_of(recordings: Path, name: str) -> np.ndarray:
    """`fan` is steady, with a hum. `pump` has a hiss and a roar that come and go at different rates."""
    if name not in ("none", "fan", "pump"):
        return soundfile.read(recordings / "sounds" / f"{name}.flac")[0]
    rng, time_s = np.random.default_rng(1), np.arange(60 * RATE_HZ) / RATE_HZ
    hz = np.fft.rfftfreq(len(time_s), 1 / RATE_HZ)

    def band(centre_hz: float, octaves: float) -> np.ndarray:
        shape = 1 / (1 + (np.log2((hz + 1) / centre_hz) / octaves) ** 2)
        sound = np.fft.irfft(shape * np.fft.rfft(rng.normal(size=len(time_s))))
        return sound / sound.std()

    if name == "pump":
        hiss, roar = (np.exp(0.6 * np.sin(2 * np.pi * rate * time_s)) for rate in (2.3, 0.7))
        return hiss * band(4000, 1.5) + roar * band(500, 1.5)
    hum = sum(np.sin(2 * np.pi * 117 * k * time_s) / k for k in range(1, 9))
    return (band(700, 2) + 0.5 * hum) * (name == "fan")


def mixed(talker: np.ndarray, noise: np.ndarray, above_db: float, start_s: float = 0) -> np.ndarray:
    noise = np.resize(np.roll(noise, -round(start_s * RATE_HZ)), len(talker))
    sound = talker + noise * talker.std() / (noise.std() or 1) * 10 ** (above_db / 20)
    return (0.5 * sound / np.abs(sound).max()).astype(np.float32)


def live(sound: np.ndarray, sources: tuple[int, ...] | None) -> tuple[np.ndarray, int]:
    """Source A from blocks of 20 ms, and the number of its rows that had a B beside them."""
    separator, block = Separator(rate_hz=RATE_HZ, mode="room", sources=sources), RATE_HZ // 50
    chunks = [*map(separator.process, np.split(sound, range(block, len(sound), block))), separator.flush()]
    split = sum(len(chunk.sigma) for chunk in chunks if len(chunk.names) > 1)
    return np.concatenate([chunk.sigma[:, 0] for chunk in chunks], dtype=np.float32), split


def word_errors(said: str, sound: np.ndarray) -> int:
    if (key := hashlib.sha256(sound.tobytes()).digest()) not in _heard:
        _heard[key] = transcribe(sound)
    found = jiwer.process_words(said, _heard[key])
    return found.substitutions + found.deletions + found.insertions


def readings(recordings: Path, scored: dict[str, range]) -> Iterator[tuple[np.ndarray, list[tuple]]]:
    """Each reader's sound, with the words and the place of each utterance that is scored."""
    for reader, numbers in scored.items():
        with (recordings / "speech" / f"{reader}.segments.tsv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))[numbers.start - 1 : numbers.stop]
        ends = np.rint([[float(row[key]) * RATE_HZ for key in ("start_s", "end_s")] for row in rows]).astype(
            int
        )
        sound = soundfile.read(recordings / "speech" / f"{reader}.flac")[0][ends[0, 0] : ends[-1, 1]]
        places = (slice(*pair) for pair in ends - ends[0, 0])
        yield sound, [(plain_words(row["text"]), at) for row, at in zip(rows, places, strict=True)][1:]


def print_row(
    recordings: Path,
    scored: dict[str, range],
    noise: str,
    above_db: float,
    starts_s: tuple[float, ...] = (0,),
    sources: tuple[int, ...] | None = None,
) -> None:
    errors, words, split, samples = np.zeros((2, len(starts_s))), 0, 0, 0
    for talker, utterances in readings(recordings, scored):
        words += sum(len(said.split()) for said, _ in utterances)
        for k, start_s in enumerate(starts_s):
            before = mixed(talker, noise_of(recordings, noise), above_db, start_s)
            after, rows = live(before, sources)
            split, samples = split + rows, samples + len(before)
            for side, sound in enumerate([before, after]):
                errors[side, k] += sum(word_errors(said, sound[at]) for said, at in utterances)
    cells = (
        f"{rates.mean():.1f}%" + (f" ({', '.join(f'{r:.1f}' for r in rates)})" if len(rates) > 1 else "")
        for rates in 100 * errors / words
    )
    level = "" if noise == "none" else f"{above_db:+g} dB"
    print("", noise, level, words, *cells, f"{split / samples:.0%}", "", sep=" | ", flush=True)


def print_speed(recordings: Path) -> None:
    sound = mixed(next(readings(recordings, UNSEEN))[0], noise_of(recordings, "exercise_bike"), 3)
    sound = sound[: 30 * RATE_HZ]
    for rate_hz, block_ms in product((16_000, 48_000, 192_000), (20, 100)):
        separator = Separator(rate_hz=rate_hz, mode="room", sources=(1, 1))
        separator.prepare(1)  # imports the method
        blocks, began = soxr.resample(sound, RATE_HZ, rate_hz), time.process_time()
        for block in blocks.reshape(-1, rate_hz * block_ms // 1000):
            separator.process(block)
        print(
            f"{rate_hz} Hz, blocks of {block_ms} ms: {30 / (time.process_time() - began):.0f} times real time"
        )


def main(shared: str, *parts: str) -> None:
    recordings = Path(shared) / "recordings"
    for part in parts or ("short", "unseen", "forced", "speed"):
        print(f"\n{part}:\n")
        if part == "speed":
            print_speed(recordings)
            continue
        print("| noise | above the talker | words | input | source A | time filtered |\n" + "|---" * 6 + "|")
        if part == "short":
            print_row(recordings, SHORT, "none", 0)
            for noise in SHORT_NOISES:
                print_row(recordings, SHORT, noise, 3, NOISE_STARTS_S)
            continue
        noises, sources = {"unseen": (UNSEEN_NOISES, None), "forced": (FORCED_NOISES, (1, 1))}[part]
        for noise, above_db in noises:
            print_row(recordings, UNSEEN, noise, above_db, sources=sources)


if __name__ == "__main__":
    main(*sys.argv[1:])
