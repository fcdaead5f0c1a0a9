"""A bounded store of sample blocks that covers the whole range of the input, by farthest-point sampling.

A queue would lose the rare loud samples, where the map is least known, and in a long pause or a monologue it
would lose everything. Here a block is displaced only by one with similar peaks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.farthest_points import farthest_points
from streambss.methods.common.clipping import clipped_samples
from streambss.methods.common.likelihood.grid import compressed
from streambss.methods.common.likelihood.multiquadrics import SampleMap
from streambss.methods.waveform.blocks import LENGTH, Blocks
from streambss.methods.waveform.high_pass import HighPass
from streambss.methods.waveform.integrals import INTEGRATIONS, columns_for
from streambss.methods.waveform.map_fit import whitening_of

MOST_BLOCKS = {2: 128, 3: 176, 4: 224}  # by the number of channels
# With a high-pass, a block is dropped first if its drift's variance is over this multiple of the new blocks'.
UNSETTLED = 3.0


@dataclass(frozen=True)
class BlockStore:
    blocks: Blocks
    recency: np.ndarray  # (blocks,): 1 when new, and decaying to 0

    @classmethod
    def empty(cls, channels: int, rate_hz: float) -> "BlockStore":
        return cls(Blocks.of(np.empty((0, columns_for(channels)), np.float32), rate_hz), np.empty(0))

    def to_arrays(self) -> Arrays:
        """The blocks are saved in order of their first samples, so that they do not play back as speech."""
        store = self.where(np.argsort(self.blocks.samples[:, 0, 0], kind="stable"))
        return {
            "blocks": store.blocks.samples,
            "drifts": store.blocks.drifts,
            "drift_variances": store.blocks.drift_variances,
            "recency": store.recency,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, channels: int, rate_hz: float) -> Self:
        samples = saved.array("blocks", None, LENGTH, channels, dtype=np.float32)
        drifts = saved.array("drifts", len(samples), len(INTEGRATIONS), 3, channels)
        blocks = Blocks(samples, drifts, saved.array("drift_variances", len(samples)), rate_hz)
        return cls(blocks, saved.array("recency", len(samples)))

    def joined(self, blocks: Blocks, retention: float, high_pass: HighPass, guide: SampleMap) -> "BlockStore":
        """Add `blocks`, drop any that are clipped or unsettled, and keep those whose peaks are most spread.

        Peaks are compared both in the input and in the σ of `guide`, which reveals a source that is faint in
        the input. Recent blocks are favoured; `retention` is the factor by which the old ones' recency
        decays.
        """
        if not len(blocks):
            return self
        both = BlockStore(
            self.blocks.followed_by(blocks), np.r_[retention * self.recency, np.ones(len(blocks))]
        )
        both = both.where(np.flatnonzero(~clipped_samples(both.blocks.samples).any(axis=(1, 2))))
        if len(both.blocks) <= (most := MOST_BLOCKS[len(high_pass.rest)]):
            return both
        if high_pass.order:
            variances = both.blocks.drift_variances
            fills_the_store = np.sort(variances)[most - 1]
            both = both.where(
                variances <= max(UNSETTLED * np.median(blocks.drift_variances), fills_the_store)
            )
        samples = both.blocks.before(high_pass)
        some, every = samples[:, ::2], np.arange(len(samples))
        white = whitening_of(samples).white(some)
        peaks = white[every, np.einsum("bta,bta->bt", white, white).argmax(axis=1)]
        sigma = guide(some.reshape(-1, some.shape[2])).reshape(some.shape).mT
        sigma = sigma - np.median(sigma.mean(axis=2), axis=0)[:, None]
        extremes = np.take_along_axis(sigma, np.abs(sigma).argmax(axis=2)[..., None], axis=2)[..., 0]
        extremes /= np.quantile(sigma.std(axis=2), 0.75, axis=0) + 1e-30
        descriptors = np.hstack([compressed(peaks), compressed(extremes)])
        return both.where(np.sort(farthest_points(descriptors, 1 + both.recency, most)))

    def where(self, chosen: np.ndarray) -> "BlockStore":
        return BlockStore(self.blocks.where(chosen), self.recency[chosen])
