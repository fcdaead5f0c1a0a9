"""One source's sound as recognisers read it: 16 kHz, mono, signed 16-bit little-endian."""

from collections.abc import Iterator

import numpy as np
import soxr

from streambss.core.errors import StreambssError
from streambss.engine.modes import gives_sound, listed_modes
from streambss.io.network.messages import Trajectory

PCM_HZ = 16_000
LONGEST_GAP_S = 600  # at most this much silence is inserted for one gap


class Pcm:
    """Converts one source's messages, from `first` on. Gaps become silence, so that the timing is kept."""

    def __init__(self, first: Trajectory) -> None:
        require_sound(first.mode)
        self._rate_hz, self._next_row = first.rate_hz, round(first.time_s * first.rate_hz)
        self._resampler = soxr.ResampleStream(first.rate_hz, PCM_HZ, 1) if first.rate_hz != PCM_HZ else None

    def of(self, message: Trajectory) -> Iterator[bytes]:
        row, second = round(message.time_s * self._rate_hz), round(self._rate_hz)
        for missing in range(min(row - self._next_row, LONGEST_GAP_S * second), 0, -second):
            yield self._encoded(np.zeros(min(missing, second), np.float32))
        self._next_row = row + len(message.sigma)
        yield self._encoded(np.nan_to_num(message.sigma[:, 0]))

    def flush(self) -> bytes:
        """Flush the resampler, at the end of the stream."""
        return self._encoded(np.zeros(0, np.float32), last=True)

    def _encoded(self, samples: np.ndarray, last: bool = False) -> bytes:
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        return np.rint(samples.clip(-1, 1) * (2**15 - 1)).astype("<i2").tobytes()


def require_sound(mode: str) -> None:
    if not gives_sound(mode):
        raise StreambssError(
            f"{mode} mode gives states, not sound; give the engine --mode {listed_modes(giving_sound=True)}"
        )
