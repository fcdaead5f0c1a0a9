"""Words from each source of a stream, by PocketSphinx's model of US English."""

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.network.messages import Status, Trajectory
from streambss.io.sinks.pcm import PCM_HZ, Pcm

LONG_PHRASE_S = 4.0  # a longer phrase is ended at a mere dip in level, since some talkers never pause
LULL_BLOCKS = 4  # such a dip must last this many of the endpointer's blocks


class Phrase(NamedTuple):
    source: str
    time_s: float  # when it began, in the stream
    words: str


def phrases(messages: Iterable[Trajectory | Status]) -> Iterator[Phrase]:
    """Yield each phrase as soon as its talker pauses."""
    listeners: dict[str, _Listener] = {}
    for message in messages:
        while message.restarted and listeners:
            yield from listeners.popitem()[1].finish()
        if isinstance(message, Trajectory):
            if message.name not in listeners:
                listeners[message.name] = _Listener(message)
            yield from listeners[message.name].hear(message)
    for listener in listeners.values():
        yield from listener.finish()


def pocketsphinx() -> ModuleType:
    try:
        import pocketsphinx
    except ImportError as error:
        raise StreambssError("recognising words needs PocketSphinx: pip install 'pocketsphinx>=5'") from error
    return pocketsphinx


class _Listener:
    """Recognises one source. It decodes while the talker speaks, so little is left to do at the pause."""

    def __init__(self, first: Trajectory) -> None:
        sphinx = pocketsphinx()
        self._name, self._began_s, self._pcm = first.name, first.time_s, Pcm(first)
        self._endpointer = sphinx.Endpointer(sample_rate=PCM_HZ)
        self._decoder = sphinx.Decoder(samprate=PCM_HZ, loglevel="FATAL", fwdflat=False)
        self._pending = bytearray()
        # When the present phrase began, and the level of each of its blocks.
        self._phrase_s, self._levels = 0.0, list[float]()

    def hear(self, message: Trajectory) -> Iterator[Phrase]:
        endpointer, size = self._endpointer, self._endpointer.frame_bytes
        for sound in self._pcm.of(message):
            self._pending += sound
            while len(self._pending) > size:  # `end_stream` needs a non-empty remainder
                was_speaking = endpointer.in_speech
                self._decode(endpointer.process(bytes(self._pending[:size])))
                del self._pending[:size]
                if not was_speaking:
                    self._phrase_s = endpointer.speech_start
                if not endpointer.in_speech or self._is_time_to_cut():
                    yield from self._recognised()

    def finish(self) -> Iterator[Phrase]:
        if self._endpointer.in_speech:
            self._decode(self._endpointer.end_stream(bytes(self._pending)))
        yield from self._recognised()

    def _decode(self, speech: bytes | None) -> None:
        if speech:
            if not self._levels:
                self._decoder.start_utt()
            self._decoder.process_raw(speech)
            self._levels.append(float(np.frombuffer(speech, "<i2").std()))

    def _is_time_to_cut(self) -> bool:
        """Whether to end a long phrase here. The longer it has lasted, the smaller the dip that ends it."""
        overdue = len(self._levels) * self._endpointer.frame_length / LONG_PHRASE_S - 1
        return overdue > 0 and max(self._levels[-LULL_BLOCKS:]) <= overdue * float(np.mean(self._levels))

    def _recognised(self) -> Iterator[Phrase]:
        if not self._levels:
            return
        self._decoder.end_utt()
        if (best := self._decoder.hyp()) and best.hypstr:
            yield Phrase(self._name, self._began_s + self._phrase_s, best.hypstr)
        self._phrase_s += len(self._levels) * self._endpointer.frame_length
        self._levels.clear()
