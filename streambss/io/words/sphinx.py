"""Words by PocketSphinx's model of US English."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType

import numpy as np

from streambss.core.extras import optional_module
from streambss.io.sinks.pcm import PCM_HZ, sixteen_bit
from streambss.io.words.transcriber import Recogniser, Utterance

LONG_PHRASE_S = 4.0  # a longer phrase is ended at a mere dip in level, since some talkers never pause
LULL_BLOCKS = 4  # such a dip must last this many of the endpointer's blocks


def sphinx_recogniser() -> Recogniser:
    sphinx = optional_module("pocketsphinx", "transcribing without --recogniser whisper", "'pocketsphinx>=5'")
    return partial(_SphinxListener, sphinx)


class _SphinxListener:
    """It decodes while the talker speaks, so little is left to do at the pause."""

    def __init__(self, sphinx: ModuleType) -> None:
        self._endpointer = sphinx.Endpointer(sample_rate=PCM_HZ)
        self._decoder = sphinx.Decoder(samprate=PCM_HZ, loglevel="FATAL", fwdflat=False)
        self._pending = bytearray()
        # When the present phrase began, the level of each of its blocks, and its length.
        self._phrase_s, self._levels, self._samples = 0.0, list[float](), 0

    def hear(self, sound: np.ndarray) -> Iterator[Utterance]:
        endpointer, size = self._endpointer, self._endpointer.frame_bytes
        self._pending += sixteen_bit(sound[:, 0])
        while len(self._pending) > size:  # `end_stream` needs a non-empty remainder
            was_speaking = endpointer.in_speech
            self._decode(endpointer.process(bytes(self._pending[:size])))
            del self._pending[:size]
            if not was_speaking:
                self._phrase_s = endpointer.speech_start
            if not endpointer.in_speech or self._is_time_to_cut():
                yield from self._recognised()

    def finish(self) -> Iterator[Utterance]:
        if self._endpointer.in_speech:
            self._decode(self._endpointer.end_stream(bytes(self._pending)))
        yield from self._recognised()

    def _decode(self, speech: bytes | None) -> None:
        if speech:
            if not self._levels:
                self._decoder.start_utt()
            self._decoder.process_raw(speech)
            self._samples += len(speech) // 2
            self._levels.append(float(np.frombuffer(speech, "<i2").std()))

    def _is_time_to_cut(self) -> bool:
        """Whether to end a long phrase here. The longer it has lasted, the smaller the dip that ends it."""
        overdue = len(self._levels) * self._endpointer.frame_length / LONG_PHRASE_S - 1
        return overdue > 0 and max(self._levels[-LULL_BLOCKS:]) <= overdue * float(np.mean(self._levels))

    def _recognised(self) -> Iterator[Utterance]:
        if not self._levels:
            return
        self._decoder.end_utt()
        end_s = self._phrase_s + self._samples / PCM_HZ
        if best := self._decoder.hyp():
            yield Utterance(self._phrase_s, end_s, best.hypstr)
        self._phrase_s, self._levels, self._samples = end_s, [], 0
