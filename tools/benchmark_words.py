"""Word error rates beside the peers, as Markdown tables. About 25 minutes on two cores.

    python tools/benchmark_words.py ../shared [SEED]

That folder has the LibriSpeech recordings with their transcripts, the rooms, and the four mixings in
`scenes.py`. streambss is scored on all that it published live, blind and from a cold start. The peers
see the whole file first, and are told the number of talkers. Outputs are paired with talkers using the
truth, and PocketSphinx decodes each utterance by itself. Exits 1 if a target is missed.
"""

import csv
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import jiwer
import numpy as np
import pocketsphinx
import soundfile
from scipy.optimize import linear_sum_assignment
from scipy.signal import fftconvolve

import peers
from streambss import Separator
from streambss.core.numerics.linear import standardised
from streambss.synth.score import sound_score

RATE_HZ = 16_000
SECONDS = 120
TALKERS = ("libri_19_f", "libri_26_m", "libri_27_m")
MIXINGS = ("bent", "overdriven", "twisted", "spiral")
ROOMS = {"room-2-of-2": ("office", 2, 2), "room-2-of-4": ("meeting", 2, 4), "room-3-of-4": ("office", 3, 4)}
GAP_CLOSED = 0.75


def recorded(recording: Path) -> np.ndarray:
    wave = soundfile.read(recording, SECONDS * RATE_HZ)[0]
    return wave / np.abs(wave).max()


def word_errors(recording: Path, sound: np.ndarray) -> tuple[int, int]:
    """And the words that were said."""
    with recording.with_suffix(".segments.tsv").open(encoding="utf-8") as file:
        utterances = [row for row in csv.DictReader(file, delimiter="\t") if float(row["end_s"]) <= SECONDS]
    decoder, heard = pocketsphinx.Decoder(samprate=RATE_HZ, loglevel="FATAL", fwdflat=False), []
    pcm = (2000 * standardised(sound[:, None])).clip(-(2**15), 2**15 - 1).astype("<i2")
    for row in utterances:
        first, last = (round(float(row[key]) * RATE_HZ) for key in ("start_s", "end_s"))
        decoder.start_utt()
        decoder.process_raw(pcm[first:last].tobytes(), full_utt=True)
        decoder.end_utt()
        heard.append(best.hypstr if (best := decoder.hyp()) else "")
    said = [row["text"].lower() for row in utterances]
    found = jiwer.process_words(said, heard)
    return found.substitutions + found.deletions + found.insertions, len(" ".join(said).split())


def live(samples: np.ndarray, mode: str) -> np.ndarray:
    separator, sounds = Separator(rate_hz=RATE_HZ, mode=mode), {}
    for chunk in [*map(separator.process, np.split(samples, 10 * SECONDS)), separator.flush()]:
        for name, _, sigma in chunk.by_source():
            sound = sounds.setdefault(name, np.zeros(len(samples)))
            sound[np.rint(chunk.time_s * RATE_HZ).astype(int)] = sigma[:, 0]
    return np.column_stack(list(sounds.values()))


def scored(recordings: list[Path], truth: np.ndarray, outputs: dict[str, np.ndarray]) -> dict[str, tuple]:
    """Each system's word error rate, and its worst talker's signal-to-distortion ratio after 30 s."""
    scores = {}
    for system, sounds in outputs.items():
        likeness = np.abs(standardised(truth).T @ standardised(sounds))
        sounds = sounds[:, linear_sum_assignment(likeness, maximize=True)[1]]
        errors, words = np.sum(list(map(word_errors, recordings, sounds.T)), axis=0)
        scores[system] = errors / words, sound_score(sounds[30 * RATE_HZ :], truth[30 * RATE_HZ :])
    return scores


def run_scene(shared: Path, name: str, seed: int) -> dict[str, tuple]:
    rng = np.random.default_rng([seed, *name.encode()])
    room, talkers, microphones = ROOMS.get(name, (None, 2, 2))
    recordings = [
        shared / "recordings" / "speech" / f"{who}.flac" for who in rng.permutation(TALKERS)[:talkers]
    ]
    truth = np.column_stack(list(map(recorded, recordings)))
    if room:
        responses = rng.permutation(np.load(shared / "recordings" / "rooms" / "arrays.npz")[room])
        heard = fftconvolve(truth.T[:, None], responses[:talkers, :microphones], axes=2)[..., : len(truth)]
        heard /= heard[:, :1].std(axis=2, keepdims=True)
        samples, truth = heard.sum(axis=0).T + rng.normal(0, 0.01, (len(truth), microphones)), heard[:, 0].T
    else:
        sys.path.append(str(shared))
        samples = getattr(import_module("scenes"), name)(truth)
        samples = samples - samples.mean(axis=0)
    samples = np.rint(30_000 * samples / np.abs(samples).max(axis=None if room else 0)) / 2**15

    outputs = {"clean": truth, "mixture": samples}
    if room:
        outputs |= {"AuxIVA": peers.auxiva(samples, talkers), "ILRMA": peers.ilrma(samples)}
    else:
        outputs |= {"FastICA": peers.fastica_sounds(samples)}
    return scored(recordings, truth, {**outputs, "streambss": live(samples, "room" if room else "waveform")})


def main(shared: str, seed: str = "700") -> int:
    with ProcessPoolExecutor(2) as pool:
        jobs = {name: pool.submit(run_scene, Path(shared), name, int(seed)) for name in [*ROOMS, *MIXINGS]}
    short = []
    for names in MIXINGS, ROOMS:
        systems = list(jobs[next(iter(names))].result())
        print("\n| scene |", *(f"{system} |" for system in systems), "gap closed |")
        print("|---" * (len(systems) + 2) + "|")
        for name in names:
            (clean, _), *others = jobs[name].result().values()
            mixture, *rivals, ours = (rate for rate, _ in others)
            closed = (mixture - ours) / (mixture - clean)
            cells = (f"{rate:.0%} ({ratio_db:.0f} dB) |" for rate, ratio_db in others)
            print(f"| `{name}` | {clean:.0%} |", *cells, f"{closed:.0%} |")
            short += [name] * int(ours > min(rivals) if name in ROOMS else closed < GAP_CLOSED)
    print("\nshort of the target:", ", ".join(short) or "none")
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
