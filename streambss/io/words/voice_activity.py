"""Cut one source's sound into stretches of speech, leaving out noise and what leaks from other sources."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streambss.io.sinks.pcm import PCM_HZ

WINDOW = 512  # samples, which is what Silero's detector takes; the lengths below count these windows of 32 ms
MARGIN = 8  # kept on each side of the speech
PAUSE = 2 * MARGIN  # this long without speech ends a segment
SHORTEST = 6  # a segment with less speech is dropped
LONGEST = 470  # 15 s; a longer segment is cut at the quietest point of its second half
LEAST_PROBABILITY = 0.5  # of speech; Silero's own default
# A leak is weaker than its origin at nearly every frequency. A real talker, even a quiet one, is stronger
# than the others at some, because speech is sparse. This share of a window's power must lie at those.
LEAST_OWN_SHARE = 0.1
POWER_DECAY = 0.8  # per window, so that a leak's echo is still compared with the sound that caused it
PEAK_DECAY = 0.999  # per window, of the peak that sets the detector's gain: 16 dB a minute
LEAST_PEAK = 1e-4  # quieter sound is not raised to full scale

_TAPER = np.hanning(WINDOW)[:, None]


class Speech(NamedTuple):
    start_s: float
    sound: np.ndarray


class Segmenter:
    def __init__(self, speech_probability: Callable[[np.ndarray], float]) -> None:
        self._speech_probability = speech_probability
        self._pending = np.zeros((0, 2), np.float32)
        self._power, self._peak = np.zeros((WINDOW // 2 + 1, 2)), LEAST_PEAK
        # The windows of the present segment, whether each is speech, and how many came before them.
        self._windows, self._is_speech, self._before = list[np.ndarray](), list[bool](), 0

    def hear(self, sound: np.ndarray) -> Iterator[Speech]:
        """`sound` is (samples, 2) at 16 kHz: this source, and the sum of the others."""
        self._pending = np.concatenate([self._pending, sound])
        while len(self._pending) >= WINDOW:
            window, self._pending = self._pending[:WINDOW], self._pending[WINDOW:]
            self._windows.append(window[:, 0].copy())
            self._is_speech.append(self._is_own_speech(window))
            if not any(self._is_speech[-PAUSE:]):
                yield from self._cut(len(self._windows) - MARGIN)
            elif len(self._windows) >= LONGEST:
                levels = np.convolve(np.var(self._windows[LONGEST // 2 :], axis=1), np.ones(3), "valid")
                yield from self._cut(LONGEST // 2 + 1 + int(levels.argmin()))

    def finish(self) -> Iterator[Speech]:
        return self._cut(len(self._windows))

    def _is_own_speech(self, window: np.ndarray) -> bool:
        self._power = POWER_DECAY * self._power + np.abs(np.fft.rfft(_TAPER * window, axis=0)) ** 2
        own, others = self._power.T
        # The detector misses quiet speech. The gain is common to all sources, so a faint leak stays faint.
        self._peak = max(PEAK_DECAY * self._peak, float(np.abs(window).max()), LEAST_PEAK)
        is_speech = self._speech_probability(window[:, 0] / self._peak) > LEAST_PROBABILITY
        return is_speech and own[own > others].sum() > LEAST_OWN_SHARE * own.sum()

    def _cut(self, count: int) -> Iterator[Speech]:
        """Let go of the first `count` windows, and yield them if they hold enough speech."""
        count = max(count, 0)
        if sum(self._is_speech[:count]) >= SHORTEST:
            yield Speech(self._before * WINDOW / PCM_HZ, np.concatenate(self._windows[:count]))
        del self._windows[:count], self._is_speech[:count]
        self._before += count
