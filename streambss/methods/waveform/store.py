"""A bounded store of sample blocks that covers the whole range of the input, by farthest-point sampling.

A queue would lose the rare loud samples, where the map is least known, and in a long pause or a monologue it
would lose everything. Here a block is displaced only by one with similar peaks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.farthest_points import farthest_points
from streambss.core.numerics.linear import whitener
from streambss.methods.common.clipping import clipped_samples
from streambss.methods.common.likelihood.grid import compressed
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis, SampleMap

LENGTH = 512  # samples in a block: 32 ms at `BLOCK_RATE_HZ`
BLOCK_RATE_HZ = 16_000  # faster input is subsampled to about this rate
MOST_BLOCKS = {2: 128, 3: 176, 4: 224}  # by the number of channels
WHITENING_RIDGE = 1e-5  # regularises the whitening; a share of the covariance's largest eigenvalue


@dataclass(frozen=True)
class BlockStore:
    blocks: np.ndarray  # (blocks, LENGTH, channels) float32
    recency: np.ndarray  # (blocks,): 1 when new, and decaying to 0

    @classmethod
    def empty(cls, channels: int) -> "BlockStore":
        return cls(np.empty((0, LENGTH, channels), np.float32), np.empty(0))

    def to_arrays(self) -> Arrays:
        """In the order of their first values, not of time, so that they do not play back as words."""
        order = np.argsort(self.blocks[:, 0, 0], kind="stable")
        return {"blocks": self.blocks[order], "recency": self.recency[order]}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, channels: int) -> Self:
        blocks = saved.array("blocks", None, LENGTH, channels, dtype=np.float32)
        return cls(blocks, saved.array("recency", len(blocks)))

    def whitening(self) -> MultiquadricBasis:
        """A linear basis that whitens a typical block. Loud blocks are scaled down, so no bang dominates."""
        offset = np.median(self.blocks.mean(axis=1), axis=0).astype(float)
        centred = self.blocks - offset
        covariances = centred.mT @ centred / LENGTH
        powers = np.trace(covariances, axis1=1, axis2=2)
        typical = np.quantile(powers, 0.75)
        covariance = np.average(covariances, axis=0, weights=typical / np.maximum(powers, typical))
        return MultiquadricBasis.linear(offset, np.ascontiguousarray(whitener(covariance, WHITENING_RIDGE).T))

    def joined(self, blocks: np.ndarray, retention: float, guide: SampleMap) -> "BlockStore":
        """Add `blocks`, drop any that are clipped, and keep those whose peaks are most spread out.

        Peaks are compared both in the input and in the σ of `guide`, which reveals a source that is faint in
        the input. Recent blocks are favoured; `retention` is the factor by which the old ones' recency
        decays.
        """
        if not len(blocks):
            return self
        both = BlockStore(
            np.concatenate([self.blocks, blocks]), np.r_[retention * self.recency, np.ones(len(blocks))]
        )
        both = both.where(np.flatnonzero(~clipped_samples(both.blocks).any(axis=(1, 2))))
        if len(both.blocks) <= (most := MOST_BLOCKS[blocks.shape[2]]):
            return both
        some, every = both.blocks[:, ::2], np.arange(len(both.blocks))
        white = both.whitening().white(some)
        peaks = white[every, np.einsum("bta,bta->bt", white, white).argmax(axis=1)]
        sigma = guide(some.reshape(-1, some.shape[2])).reshape(some.shape).mT
        sigma = sigma - np.median(sigma.mean(axis=2), axis=0)[:, None]
        extremes = np.take_along_axis(sigma, np.abs(sigma).argmax(axis=2)[..., None], axis=2)[..., 0]
        extremes /= np.quantile(sigma.std(axis=2), 0.75, axis=0) + 1e-30
        descriptors = np.hstack([compressed(peaks), compressed(extremes)])
        return both.where(np.sort(farthest_points(descriptors, 1 + both.recency, most)))

    def where(self, chosen: np.ndarray) -> "BlockStore":
        return BlockStore(self.blocks[chosen], self.recency[chosen])


def blocks_of(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """Cut samples into blocks, and keep those that have no gap and are not digital silence.

    The mixing acts on single samples, so subsampling needs no anti-aliasing filter.
    """
    samples = samples[:: max(1, round(rate_hz / BLOCK_RATE_HZ))]
    blocks = samples[len(samples) % LENGTH :].reshape(-1, LENGTH, samples.shape[1])
    return blocks[np.ptp(np.ascontiguousarray(blocks.mT), axis=2).sum(axis=1) > 0]
