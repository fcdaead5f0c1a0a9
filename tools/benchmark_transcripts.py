"""Word error rates of `streambss separate --transcribe`, as a Markdown table.

    python tools/benchmark_transcripts.py ../shared [pocketsphinx | WHISPER_MODEL]...

The command finds the phrases, the talkers and the language by itself. Each source's words are joined and
scored against one reader's text, in the pairing with the fewest errors (cpWER). Words in a source that has
no reader are errors too. The CPU time is that of the whole command, with loading and separation.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

import jiwer
import numpy as np
import soundfile
from benchmark_one_microphone import readings
from benchmark_words import in_room

from whisper import RATE_HZ, plain_words

UTTERANCES = dict.fromkeys(("libri_19_f", "libri_27_m"), range(8, 13))
ROOMS = ("dummy head, 2 microphones", "large room, 4 microphones")
RECOGNISERS = ("pocketsphinx", "openai/whisper-tiny", "openai/whisper-base")


def scenes(shared: Path, sounds: list[np.ndarray], texts: list[str]) -> Iterator[tuple]:
    """Each scene's name, its samples, and the text of each source."""
    yield "clean, one after the other", np.concatenate(sounds), [" ".join(texts)]
    longest = max(map(len, sounds))
    dry = np.column_stack([np.pad(sound, (0, longest - len(sound))) for sound in sounds])
    for name in ROOMS:
        yield f"{name}, both at once", in_room(shared, np.random.default_rng(0), dry, name), texts


def transcribed(samples: np.ndarray, recogniser: str) -> list[str]:
    """The text of each source."""
    option = "--recogniser" if recogniser == "pocketsphinx" else "--whisper-model"
    with TemporaryDirectory() as folder:
        soundfile.write(sound := Path(folder, "in.wav"), samples, RATE_HZ)
        command = ["separate", sound, option, recogniser, "--transcript", words := Path(folder, "out.jsonl")]
        subprocess.run([sys.executable, "-m", "streambss", *command], check=True, capture_output=True)
        heard = defaultdict(list)
        for phrase in map(json.loads, words.read_text("utf-8").splitlines()):
            heard[phrase["source"]].append(phrase["words"])
    return [plain_words(" ".join(own)) for own in heard.values()]


def word_error_rate(said: list[str], heard: list[str]) -> float:
    said, heard = said + [""] * (len(heard) - len(said)), heard + [""] * (len(said) - len(heard))
    return min(jiwer.wer(said, list(order)) for order in permutations(heard))


def children_cpu_s() -> float:
    return os.times().children_user + os.times().children_system


def main(shared: str, *recognisers: str) -> None:
    sounds, texts = [], []
    for sound, utterances in readings(Path(shared) / "recordings", UTTERANCES):
        sounds.append(sound[utterances[0][1].start :])
        texts.append(" ".join(said for said, _ in utterances))
    words, speech_s = len(" ".join(texts).split()), sum(map(len, sounds)) / RATE_HZ
    print(f"{words} words in {speech_s:.0f} s of speech\n")
    print("| scene | recogniser | word errors | CPU seconds for each second of speech |\n|---|---|---|---|")
    for name, samples, said in scenes(Path(shared), sounds, texts):
        for recogniser in recognisers or RECOGNISERS:
            began_s = children_cpu_s()
            errors = word_error_rate(said, transcribed(samples, recogniser))
            cost = (children_cpu_s() - began_s) / speech_s
            print(f"| {name} | {recogniser} | {errors:.1%} | {cost:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
