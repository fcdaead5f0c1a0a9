"""Read a sound at another rate, or at the instants of another clock."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from scipy.ndimage import map_coordinates

from streambss.io.sources.source import Source

READ_SAMPLES = 2**15
OVERSAMPLING = 2  # a cubic spline's error is then under −60 dB in the lower half of the band
MARGIN = 16  # samples, over which the spline's edge effects fall by 180 dB


def at_rate(
    blocks: Iterable[np.ndarray], old_hz: float, new_hz: float, channels: int
) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(old_hz, new_hz, channels)
    for block in blocks:
        yield resampler.resample_chunk(np.ascontiguousarray(block, np.float32))
    yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)


class SoundInterpolator:
    """Gives a sound at any instants that are about 1 / `rate_hz` apart. It reads the sound once, in order."""

    def __init__(self, source: Source, rate_hz: float) -> None:
        blocks = (block.samples for block in source.blocks(READ_SAMPLES))
        if source.rate_hz > rate_hz:  # the band above the new Nyquist frequency would alias
            blocks_hz, blocks_in_band = rate_hz, at_rate(blocks, source.rate_hz, rate_hz, source.channels)
        else:
            blocks_hz, blocks_in_band = source.rate_hz, blocks
        self._rate_hz = OVERSAMPLING * blocks_hz
        self._blocks = at_rate(blocks_in_band, blocks_hz, self._rate_hz, source.channels)
        self._held, self._first = np.empty((0, source.channels), np.float32), 0

    def __call__(self, time_s: np.ndarray) -> np.ndarray:
        """(instants, channels). NaN beyond the sound's ends and where it is damaged."""
        places = time_s * self._rate_hz
        self._hold(int(places[0]) - MARGIN, int(places[-1]) + MARGIN)
        places -= self._first
        values = np.full((len(places), self._held.shape[1]), np.nan)
        if len(self._held):
            is_lost = ~np.isfinite(self._held).all(axis=1)
            for own, channel in zip(values.T, np.where(is_lost, 0, self._held.T), strict=True):
                own[:] = map_coordinates(channel, places[None], cval=np.nan)
            values[is_lost.take(places.astype(int), mode="clip")] = np.nan
        return values

    def _hold(self, first: int, end: int) -> None:
        while True:
            passed = min(max(first - self._first, 0), len(self._held))
            self._held, self._first = self._held[passed:], self._first + passed
            if self._first + len(self._held) >= end or (block := next(self._blocks, None)) is None:
                return
            self._held = np.concatenate([self._held, block])
