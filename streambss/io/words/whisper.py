"""Words by OpenAI's Whisper, through transformers. Silero's voice activity detector chooses what it hears."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.extras import optional_module
from streambss.io.sinks.pcm import PCM_HZ
from streambss.io.words.transcriber import Recogniser, Utterance
from streambss.io.words.voice_activity import Segmenter, Speech

HUB_NAME = r"(\w[\w.-]*/)?[\w.-]+"
MOST_NO_SPEECH = 0.6  # Whisper's own probability that a sound has no speech; the limit is OpenAI's
TOKENS_PER_S = 25  # English needs about 4, but some scripts take a token for each byte
# The decoder is taken to be in a loop once a run of tokens has come this many times, and fills this many.
LOOP_REPEATS, LOOP_TOKENS = 3, 16


def whisper_recogniser(model: str, language: str | None) -> Recogniser:
    return partial(_WhisperListener, Whisper(model, language), _library("silero_vad"))


class Whisper:
    """A model, by its name on Hugging Face or its folder. With no `language`, it detects each phrase's."""

    def __init__(self, model: str, language: str | None = None) -> None:
        self._torch, transformers = _library("torch"), _library("transformers")
        self._threads = self._torch.get_num_threads()
        transformers.logging.set_verbosity_error()
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        try:
            if not (Path(model).is_dir() or re.fullmatch(HUB_NAME, model)):
                raise ValueError("there is no such folder")
            config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
            if config.model_type != "whisper":
                raise ValueError(f"it is a {config.model_type} model")
            self._processor = transformers.WhisperProcessor.from_pretrained(model)
            if len(self._processor.tokenizer) < config.decoder_start_token_id:
                raise ValueError("its tokenizer's files are missing")
            self._model = transformers.WhisperForConditionalGeneration.from_pretrained(
                model, dtype=self._torch.float32
            )
        except Exception as error:  # the hub, the tokenizer and the weights' reader each have their own types
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise StreambssError(
                f"cannot load the Whisper model {model!r}: {cause}; "
                "give a name on Hugging Face, such as openai/whisper-base, or a model's folder"
            ) from error
        self._prompt = _prompt(model, self._model.generation_config, language)

    def words(self, sound: np.ndarray) -> str:
        """The words of one phrase: none if it is not speech, and with any loop cut back to its first turn."""

        def is_looping(tokens: Any, _scores: Any) -> Any:
            return self._torch.tensor([loop_length(tokens[0].tolist()) > 0])

        encoded = self.encode(sound)
        if self._no_speech_probability(encoded) > MOST_NO_SPEECH:
            return ""
        most = 8 + TOKENS_PER_S * len(sound) // PCM_HZ
        tokens = self.decode(encoded, max_new_tokens=most, stopping_criteria=[is_looping])
        return self.text(tokens[: len(tokens) - loop_length(tokens)])

    def encode(self, sound: np.ndarray) -> Any:
        """The encoder's output for up to 30 s of sound, at 16 kHz and any level."""
        sound = sound * (0.5 / max(np.abs(sound).max(initial=0), 1e-9))
        with self._inference():
            features = self._processor(sound, sampling_rate=PCM_HZ, return_tensors="pt").input_features
            return self._model.get_encoder()(features)

    def decode(self, encoded: Any, **limits: Any) -> list[int]:
        """The tokens of the words, chosen greedily. `limits` go to `generate`."""
        with self._inference():
            return self._model.generate(encoder_outputs=encoded, **self._prompt, **limits)[0].tolist()

    def text(self, tokens: Sequence[int]) -> str:
        return self._processor.decode(tokens, skip_special_tokens=True)

    def _no_speech_probability(self, encoded: Any) -> float:
        # That token's name differs between models, but its place does not.
        no_speech = self._processor.tokenizer.convert_tokens_to_ids("<|notimestamps|>") - 1
        start = self._torch.tensor([[self._model.config.decoder_start_token_id]])
        with self._inference():
            logits = self._model(encoder_outputs=encoded, decoder_input_ids=start).logits
            return logits[0, 0].softmax(0)[no_speech].item()

    @contextmanager
    def _inference(self) -> Iterator[None]:
        """Use all of PyTorch's threads. Between the detector's small steps, they would only spin."""
        self._torch.set_num_threads(self._threads)
        with self._torch.inference_mode():
            yield
        self._torch.set_num_threads(1)


def loop_length(tokens: Sequence[int]) -> int:
    """How many of the last tokens only repeat a loop's first turn, or 0 if they end in no loop."""
    for period in range(1, len(tokens) // LOOP_REPEATS + 1):
        length = period * max(LOOP_REPEATS, -(-LOOP_TOKENS // period))
        if length <= len(tokens) and tokens[-length:-period] == tokens[period - length :]:
            return length - period
    return 0


class _WhisperListener:
    def __init__(self, whisper: Whisper, silero: ModuleType) -> None:
        torch, detector = (
            _library("torch"),
            silero.load_silero_vad(),
        )  # it has a state, so each source has one

        def speech_probability(window: np.ndarray) -> float:
            with torch.inference_mode():
                return detector(torch.from_numpy(window), PCM_HZ).item()

        self._whisper, self._segmenter = whisper, Segmenter(speech_probability)

    def hear(self, sound: np.ndarray) -> Iterator[Utterance]:
        return self._recognised(self._segmenter.hear(sound))

    def finish(self) -> Iterator[Utterance]:
        return self._recognised(self._segmenter.finish())

    def _recognised(self, segments: Iterable[Speech]) -> Iterator[Utterance]:
        for start_s, sound in segments:
            yield Utterance(start_s, start_s + len(sound) / PCM_HZ, self._whisper.words(sound))


def _prompt(model: str, settings: Any, language: str | None) -> dict[str, str | None]:
    """The arguments that give `generate` the task and the language. An English-only model takes neither."""
    is_multilingual = getattr(settings, "is_multilingual", False)
    known = sorted(token.strip("<|>") for token in settings.lang_to_id) if is_multilingual else ["en"]
    if language not in (None, *known):
        raise StreambssError(f"{model} has no language {language!r}; choose from {', '.join(known)}")
    return {"task": "transcribe", "language": language} if is_multilingual else {}


def _library(name: str) -> ModuleType:
    return optional_module(name, "Whisper", "torch transformers silero-vad")
