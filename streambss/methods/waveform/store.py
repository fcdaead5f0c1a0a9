"""The few blocks that cover all that has been heard.

A queue would lose the rare loud samples, where the map is least known, and in a long pause or a
monologue it would lose everything. Here a block gives way only to one that went to much the same place.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.farthest_points import farthest_points
from streambss.core.numerics.linear import whitener
from streambss.methods.common.clipping import clipped_samples
from streambss.methods.waveform.grid import compressed
from streambss.methods.waveform.multiquadrics import MultiquadricBasis, SampleMap

LENGTH = 512
BLOCK_RATE_HZ = 16_000
MOST_BLOCKS = {2: 128, 3: 176, 4: 224}  # by the number of channels
THINNEST = 1e-5  # of the strongest direction's power


@dataclass(frozen=True)
class BlockStore:
    blocks: np.ndarray  # (blocks, LENGTH, channels) float32
    recency: np.ndarray  # (blocks,): 1 when new, and decaying to 0

    @classmethod
    def empty(cls, channels: int) -> "BlockStore":
        return cls(np.empty((0, LENGTH, channels), np.float32), np.empty(0))

    def to_arrays(self) -> Arrays:
        return {"blocks": self.blocks, "recency": self.recency}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, channels: int) -> Self:
        blocks = saved.array("blocks", None, LENGTH, channels, dtype=np.float32)
        return cls(blocks, saved.array("recency", len(blocks)))

    def frame(self) -> MultiquadricBasis:
        """Whitens a usual block. Each counts alike, so that a bang does not set the axes or the scale."""
        offset = np.median(self.blocks.mean(axis=1), axis=0).astype(float)
        centred = self.blocks - offset
        covariances = centred.mT @ centred / LENGTH
        powers = np.trace(covariances, axis1=1, axis2=2)
        usual = np.quantile(powers, 0.75)
        covariance = np.average(covariances, axis=0, weights=usual / np.maximum(powers, usual))
        return MultiquadricBasis.linear(offset, np.ascontiguousarray(whitener(covariance, THINNEST).T))

    def joined(self, blocks: np.ndarray, retention: float, guide: SampleMap) -> "BlockStore":
        """With the best of `blocks`. The σ of `guide` shows up a source that is faint in the input."""
        if not len(blocks):
            return self
        both = BlockStore(
            np.concatenate([self.blocks, blocks]), np.r_[retention * self.recency, np.ones(len(blocks))]
        )
        both = both.where(np.flatnonzero(~clipped_samples(both.blocks).any(axis=(1, 2))))
        if len(both.blocks) <= (most := MOST_BLOCKS[blocks.shape[2]]):
            return both
        some, every = both.blocks[:, ::2], np.arange(len(both.blocks))
        white = both.frame().white(some)
        peaks = white[every, np.einsum("bta,bta->bt", white, white).argmax(axis=1)]
        sigma = guide(some.reshape(-1, some.shape[2])).reshape(some.shape).mT
        sigma = sigma - np.median(sigma.mean(axis=2), axis=0)[:, None]
        extremes = np.take_along_axis(sigma, np.abs(sigma).argmax(axis=2)[..., None], axis=2)[..., 0]
        extremes /= np.quantile(sigma.std(axis=2), 0.75, axis=0) + 1e-30
        places = np.hstack([compressed(peaks), compressed(extremes)])
        return both.where(np.sort(farthest_points(places, 1 + both.recency, most)))

    def where(self, chosen: np.ndarray) -> "BlockStore":
        return BlockStore(self.blocks[chosen], self.recency[chosen])


def blocks_of(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """Those with no gap, and some sound. Mixing acts on single samples, so thinning them needs no filter."""
    samples = samples[:: max(1, round(rate_hz / BLOCK_RATE_HZ))]
    blocks = samples[len(samples) % LENGTH :].reshape(-1, LENGTH, samples.shape[1])
    return blocks[np.ptp(np.ascontiguousarray(blocks.mT), axis=2).sum(axis=1) > 0]
