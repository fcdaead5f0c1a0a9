"""One source's sound as recognisers read it: 16 kHz, mono, signed 16-bit little-endian."""

from collections.abc import Iterator

import numpy as np
import soxr

from streambss.core.errors import StreambssError
from streambss.engine.modes import gives_sound, listed_modes
from streambss.io.network.messages import Trajectory

PCM_HZ = 16_000
LONGEST_GAP_S = 600  # at most this much silence is inserted for one gap


class PcmResampler:
    """Brings sound to 16 kHz, from `time_s` on. Gaps become silence, so that the timing is kept."""

    def __init__(self, rate_hz: float, time_s: float, channels: int) -> None:
        self._rate_hz, self._next_row, self._channels = rate_hz, round(time_s * rate_hz), channels
        self._stream = soxr.ResampleStream(rate_hz, PCM_HZ, channels) if rate_hz != PCM_HZ else None

    def of(self, time_s: float, samples: np.ndarray) -> Iterator[np.ndarray]:
        """`samples` is (rows, channels), and its first row is at `time_s`."""
        row, second = round(time_s * self._rate_hz), round(self._rate_hz)
        for missing in range(min(row - self._next_row, LONGEST_GAP_S * second), 0, -second):
            yield self._resampled(np.zeros((min(missing, second), self._channels)))
        self._next_row = row + len(samples)
        yield self._resampled(np.nan_to_num(samples))

    def flush(self) -> np.ndarray:
        """What is still held at the end of the stream."""
        return self._resampled(np.zeros((0, self._channels)), last=True)

    def _resampled(self, samples: np.ndarray, last: bool = False) -> np.ndarray:
        samples = samples.astype(np.float32)
        return self._stream.resample_chunk(samples, last) if self._stream else samples


class Pcm:
    """Converts one source's messages, from `first` on."""

    def __init__(self, first: Trajectory) -> None:
        require_sound(first.mode)
        self._resampler = PcmResampler(first.rate_hz, first.time_s, 1)

    def of(self, message: Trajectory) -> Iterator[bytes]:
        return map(sixteen_bit, self._resampler.of(message.time_s, message.sigma[:, :1]))

    def flush(self) -> bytes:
        return sixteen_bit(self._resampler.flush())


def sixteen_bit(samples: np.ndarray) -> bytes:
    return np.rint(samples.clip(-1, 1) * (2**15 - 1)).astype("<i2").tobytes()


def require_sound(mode: str) -> None:
    if not gives_sound(mode):
        raise StreambssError(
            f"{mode} mode gives states, not sound; give the engine --mode {listed_modes(giving_sound=True)}"
        )
