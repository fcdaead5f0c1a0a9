"""Whisper as the judge of the benchmarks on words. It needs `pip install torch transformers`."""

import re
from functools import cache

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

MODEL = "openai/whisper-tiny"
RATE_HZ = 16_000
LONGEST_S = 30  # that Whisper hears at once
TOKENS_PER_S = 6  # more than anyone says, so that only a decoder caught in a loop is cut short


@cache
def _loaded() -> tuple[WhisperProcessor, WhisperForConditionalGeneration]:
    torch.set_num_threads(1)
    logging.set_verbosity_error()
    return WhisperProcessor.from_pretrained(MODEL), WhisperForConditionalGeneration.from_pretrained(MODEL)


def plain_words(text: str) -> str:
    """Lower case, with no punctuation but the apostrophes inside words."""
    return " ".join(re.findall(r"\w+(?:'\w+)*", text.lower()))


def transcribe(sound_16k: np.ndarray) -> str:
    """The English words in one channel at any level, decoded greedily. Pass an utterance at a time."""
    processor, model = _loaded()
    sound = np.nan_to_num(sound_16k).astype(np.float32)
    sound *= 0.5 / max(np.abs(sound).max(initial=0), 1e-9)
    texts = []
    for piece in np.split(sound, range(LONGEST_S * RATE_HZ, len(sound), LONGEST_S * RATE_HZ)):
        features = processor(piece, sampling_rate=RATE_HZ, return_tensors="pt").input_features
        most = 8 + TOKENS_PER_S * len(piece) // RATE_HZ
        with torch.inference_mode():
            tokens = model.generate(features, language="en", task="transcribe", max_new_tokens=most)
        texts += processor.batch_decode(tokens, skip_special_tokens=True)
    return plain_words(" ".join(texts))
