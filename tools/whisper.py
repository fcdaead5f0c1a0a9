"""Whisper as the judge of the benchmarks on words. It hears whole utterances, with no voice detector."""

import re
from functools import cache

import numpy as np
import torch

from streambss.io.words.whisper import Whisper

MODEL = "openai/whisper-tiny"
RATE_HZ = 16_000
LONGEST_S = 30  # that Whisper hears at once
TOKENS_PER_S = 6  # more than anyone says, so that only a decoder caught in a loop is cut short


@cache
def _judge() -> Whisper:
    torch.set_num_threads(1)
    return Whisper(MODEL, "en")


def plain_words(text: str) -> str:
    """Lower case, with no punctuation but the apostrophes inside words."""
    return " ".join(re.findall(r"\w+(?:'\w+)*", text.lower()))


def transcribe(sound_16k: np.ndarray) -> str:
    """The English words in one channel at any level, decoded greedily. Pass an utterance at a time."""
    whisper, sound, texts = _judge(), np.nan_to_num(sound_16k).astype(np.float32), []
    for piece in np.split(sound, range(LONGEST_S * RATE_HZ, len(sound), LONGEST_S * RATE_HZ)):
        most = 8 + TOKENS_PER_S * len(piece) // RATE_HZ
        texts.append(whisper.text(whisper.decode(whisper.encode(piece), max_new_tokens=most)))
    return plain_words(" ".join(texts))
