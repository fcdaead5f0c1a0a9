"""Word error rates beside the peers, as Markdown tables. About 30 minutes for rooms, and 15 for waveforms.

    python tools/benchmark_words.py ../shared rooms|waveforms [SEED]

That folder has the LibriSpeech recordings with their transcripts, the rooms, and the four mixings in
`scenes.py`. streambss is scored on all that it published live, blind and from a cold start. The peers
see the whole file first, and are told the number of talkers. Outputs are paired with talkers using the
truth, and each utterance is decoded by itself. The rooms need `pip install torch transformers`.
"""

import csv
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

import jiwer
import numpy as np
import pocketsphinx
import soundfile
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.signal import coherence, fftconvolve

import peers
from streambss import Separator
from streambss.core.numerics.linear import standardised
from streambss.synth.score import sound_score

RATE_HZ = 16_000
TALKERS = ("libri_19_f", "libri_26_m", "libri_27_m")
MIXINGS = ("bent", "overdriven", "twisted", "spiral")
ROOMS = {  # the measured room, its microphones, and the talkers' places
    "dummy head, 2 microphones": ("head", [0, 1], [4, 8]),
    "medium room, 2 microphones": ("medium", [0, 4], [0, 3]),
    "large room, 4 microphones": ("large", [0, 2, 4, 6], [2, 1]),
}
ROOM_S, WAVEFORM_S = 215, 120


def recorded(shared: Path, rng: Generator, seconds: int) -> tuple[list[Path], np.ndarray]:
    """Two readers' files, and their sound (samples, 2)."""
    paths = [shared / "recordings" / "speech" / f"{who}.flac" for who in rng.permutation(TALKERS)[:2]]
    waves = np.column_stack([soundfile.read(path, seconds * RATE_HZ)[0] for path in paths])
    return paths, waves / np.abs(waves).max(axis=0)


def sphinx(sound: np.ndarray) -> str:
    decoder = _decoder()
    decoder.start_utt()
    decoder.process_raw((2000 * sound).clip(-(2**15), 2**15 - 1).astype("<i2").tobytes(), full_utt=True)
    decoder.end_utt()
    return best.hypstr if (best := decoder.hyp()) else ""


@cache
def _decoder() -> pocketsphinx.Decoder:
    return pocketsphinx.Decoder(samprate=RATE_HZ, loglevel="FATAL", fwdflat=False)


def word_errors(paths: list[Path], sounds: np.ndarray, recognise: Callable) -> tuple[float, int]:
    """The word error rate, and the number of words that were said."""
    said, heard = [], []
    for path, sound in zip(paths, standardised(sounds).T, strict=True):
        with path.with_suffix(".segments.tsv").open(encoding="utf-8") as file:
            for row in csv.DictReader(file, delimiter="\t"):
                first, last = (round(float(row[key]) * RATE_HZ) for key in ("start_s", "end_s"))
                if last <= len(sound):
                    said.append(row["text"].lower())
                    heard.append(recognise(sound[first:last]))
    return jiwer.wer(said, heard), len(" ".join(said).split())


def paired(sounds: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, float]:
    """The output for each talker, and their mean coherence with the truth over the band of speech."""
    hz, table = coherence(truth.T[:, None], sounds.T[None], RATE_HZ, nperseg=2048)
    table = np.nan_to_num(table[..., (hz > 100) & (hz < 4000)]).mean(axis=2)
    pairs = linear_sum_assignment(table, maximize=True)
    return sounds[:, pairs[1]], table[pairs].mean()


def sixteen_bit(samples: np.ndarray, axis: int | None) -> np.ndarray:
    return np.rint(30_000 * samples / np.abs(samples).max(axis=axis)) / 2**15


def in_room(shared: Path, rng: Generator, dry: np.ndarray, name: str) -> np.ndarray:
    """The talkers at equal levels in one of `ROOMS`, with the microphones' noise."""
    room, microphones, places = ROOMS[name]
    responses = np.load(shared / "recordings/rooms/measured.npz")[room][places][:, microphones]
    heard = fftconvolve(dry.T[:, None], responses, axes=2)[..., : len(dry)]
    samples = (heard / heard[:, :1].std(axis=2, keepdims=True)).sum(axis=0).T
    return sixteen_bit(samples + rng.normal(0, 0.003, samples.shape), None)


def live(samples: np.ndarray, mode: str) -> np.ndarray:
    separator, sounds = Separator(rate_hz=RATE_HZ, mode=mode), {}
    for chunk in [*map(separator.process, np.split(samples, len(samples) // 1600)), separator.flush()]:
        for name, _, sigma in chunk.by_source():
            sound = sounds.setdefault(name, np.zeros(len(samples)))
            sound[np.rint(chunk.time_s * RATE_HZ).astype(int)] = sigma[:, 0]
    return np.column_stack(list(sounds.values()))


def rooms(shared: Path, seed: int) -> None:
    from whisper import transcribe

    rng = np.random.default_rng(seed)
    paths, dry = recorded(shared, rng, ROOM_S)
    recognisers = {"PocketSphinx": sphinx, "Whisper": transcribe}
    print("| room | recogniser | words | WPE + AuxIVA | streambss |\n|---|---|---|---|---|")
    for name in ROOMS:
        samples = in_room(shared, rng, dry, name)
        cleaned = peers.dereverberated(samples)
        tries = [paired(peers.auxiva(cleaned, 2, window), dry) for window in peers.AUXIVA_WINDOWS]
        systems = max(tries, key=lambda own: own[1])[0], paired(live(samples, "room"), dry)[0]
        for recogniser, recognise in recognisers.items():
            (theirs, words), (ours, _) = (word_errors(paths, sounds, recognise) for sounds in systems)
            print(f"| {name} | {recogniser} | {words} | {theirs:.1%} | {ours:.1%} |", flush=True)
    for recogniser, recognise in recognisers.items():
        print(f"dry, {recogniser}: {word_errors(paths, dry, recognise)[0]:.1%}", flush=True)


def waveforms(shared: Path, seed: int) -> None:
    sys.path.append(str(shared))
    print("| mixing | clean | mixture | FastICA | streambss |\n|---|---|---|---|---|")
    for name in MIXINGS:
        paths, truth = recorded(shared, np.random.default_rng([seed, *name.encode()]), WAVEFORM_S)
        samples = getattr(import_module("scenes"), name)(truth)
        samples, cells = sixteen_bit(samples - samples.mean(axis=0), 0), []
        for sounds in truth, samples, peers.fastica_sounds(samples), live(samples, "waveform"):
            sounds = paired(sounds, truth)[0]
            ratio_db = sound_score(sounds[30 * RATE_HZ :], truth[30 * RATE_HZ :])
            cells.append(f"{word_errors(paths, sounds, sphinx)[0]:.0%} ({ratio_db:.0f} dB) |")
        print(f"| {name} |", *cells, flush=True)


def main(shared: str, part: str, seed: str = "700") -> None:
    {"rooms": rooms, "waveforms": waveforms}[part](Path(shared), int(seed))


if __name__ == "__main__":
    main(*sys.argv[1:])
