"""Regenerate the worked example, and print its table. About a minute.

    python calibration/example.py [SEED]

Its files go to calibration/made/. Exits 1 if a calibrated stream gives under 95% of the words.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import recogniser
import soundfile
import speech

from streambss.core.numerics.linear import regress
from streambss.io.sinks.row_files import CsvRows
from streambss.methods.states.features.log_mel import LogMel
from streambss.synth.mixing import AUDIO_HZ, voice
from streambss.synth.motion import course, unrelated
from streambss.synth.scenes import LEVELS, TRACTS

MADE = Path(__file__).with_name("made")
STREAMBSS = [sys.executable, "-m", "streambss"]
TAKE_S, MIXTURE_S, UNSCORED_S = 120, 240, 60
TARGET = 0.95

Heard = list[tuple[float, str]]


def accuracy(heard: Heard, said: speech.Utterance) -> float:
    """One less the word error rate, from a rest after `UNSCORED_S` to the last rest but one."""
    first, last = np.searchsorted(said.bounds_s, UNSCORED_S), len(said.words) - 1
    start_s, end_s = said.bounds_s[[first, last]] - 0.25
    found, true = (
        np.array([word for time_s, word in heard if start_s < time_s < end_s]),
        said.words[first:last],
    )
    edits = steps = np.arange(len(found) + 1)
    for word in true:  # Levenshtein's distance, a row at a time
        edits = np.r_[edits[0] + 1, np.minimum(edits[1:] + 1, edits[:-1] + (found != word))]
        edits = np.minimum.accumulate(edits - steps) + steps
    return max(0.0, 1 - edits[-1] / len(true))


def subscribed(recording: Path, sources: list[str], *options: str | Path) -> list[Heard]:
    """What a recogniser in its own process hears of each source."""
    with TemporaryDirectory() as folder:
        endpoint = f"ipc://{folder}/out"
        program = [sys.executable, recogniser.__file__, MADE / "templates.npz"]
        listeners = [
            subprocess.Popen([*program, name, endpoint], stdout=subprocess.PIPE, text=True)
            for name in sources
        ]
        publishing = ["--speed", "max", "--publish", endpoint, "--wait-for", str(len(sources))]
        subprocess.run([*STREAMBSS, "replay", recording, *publishing, *options], check=True)
        outputs = [listener.communicate()[0].splitlines() for listener in listeners]
    return [[(float(time_s), word) for time_s, word in map(str.split, lines)] for lines in outputs]


def bands_of(wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's instant, and its log mel bands with a constant."""
    front_end = LogMel(AUDIO_HZ, 1)
    bands = front_end.push(wave[:, None]).values
    return front_end.first_row_s + np.arange(len(bands)) / 100, np.c_[bands, np.ones(len(bands))]


def write_sound(name: str, wave: np.ndarray) -> Path:
    soundfile.write(MADE / f"{name}.wav", 0.9 * wave / np.abs(wave).max(), AUDIO_HZ, "PCM_16")
    return MADE / f"{name}.wav"


def main(seed: str = "0") -> int:
    rng = np.random.default_rng(int(seed))
    MADE.mkdir(exist_ok=True)
    take = speech.utterance(rng, TAKE_S)
    time_s, bands = bands_of(clean := voice(TRACTS[0], take.states, TAKE_S))
    states = take.states(time_s)
    templates = recogniser.train(time_s, states[:, 0], take.words, take.bounds_s)
    np.savez(MADE / "templates.npz", **templates)
    with (MADE / "clean.csv").open("w", encoding="utf-8", newline="") as file:
        CsvRows(file, ["tract"]).write(time_s, states)
    profile = MADE / "speaker.profile"
    naming = ["--coordinates", MADE / "clean.csv", "--name", "speaker", "--out", profile, "--overwrite"]
    subprocess.run([*STREAMBSS, "calibrate", write_sound("clean", clean), *naming], check=True)

    said = speech.utterance(rng, MIXTURE_S)
    speaker = voice(TRACTS[0], said.states, MIXTURE_S)
    others = {
        "a second voice, with the same words": voice(
            TRACTS[1], speech.utterance(rng, MIXTURE_S).states, MIXTURE_S
        ),
        "a noise generator": speech.hiss(rng, course(unrelated, rng, MIXTURE_S), MIXTURE_S),
    }

    def unseparated(wave: np.ndarray) -> float:
        """With the state read from the bands as it is in the clean take."""
        instants, heard = bands_of(wave)
        read = heard @ regress(bands, states[:, 0])
        return accuracy(recogniser.recognise(templates, zip(instants, read, strict=True)), said)

    lines, scores = [f"| nothing | {unseparated(speaker):.1%} | | |"], []
    for number, (over, other) in enumerate(others.items(), start=1):
        recording = write_sound(f"mixture-{number}", mixture := speaker + LEVELS[1] * other)
        raw = max(accuracy(heard, said) for heard in subscribed(recording, ["A", "B"]))
        scores.append(accuracy(*subscribed(recording, ["speaker"], "--profile", profile), said))
        lines.append(f"| {over} | {unseparated(mixture):.1%} | {raw:.1%} | {scores[-1]:.1%} |")
    print(
        "| over the speaker | unseparated | uncalibrated σ | calibrated |\n|---|---|---|---|",
        *lines,
        sep="\n",
    )
    return int(min(scores) < TARGET)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
