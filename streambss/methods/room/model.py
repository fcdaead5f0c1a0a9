"""The room model: an FIR filter from each microphone to each talker's output."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from scipy.fft import irfft

from streambss.core.arrays import ArrayReader, Arrays
from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.room.convolution import PartitionedFilter


@dataclass(frozen=True)
class RoomModel:
    active: ActiveSources
    filters: np.ndarray  # (talkers, M, length / 2 + 1) complex64 frequency responses
    hop: int
    is_provisional: bool  # whether its sources are so new that their sound is still being weighted anew

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        return self._filter(samples)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Without `_filter`, which is large and holds recent sound."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def remapped(self, samples: np.ndarray) -> np.ndarray:
        """A row for each sample, in long hops, which is quicker. NaN where a gap is within the filter."""
        taps = irfft(self.filters)
        length = taps.shape[2]
        padded = np.pad(samples, [(length, -len(samples) % length), (0, 0)])
        padded[gaps := np.isnan(padded[:, 0])] = 0
        rows = PartitionedFilter(taps, length)(padded).astype(np.float32)
        before = np.cumsum(gaps) + (np.arange(len(gaps)) >= length)  # the start counts as a gap
        rows[before[length:] > before[:-length]] = np.nan
        return rows[: len(samples)]

    @cached_property
    def _filter(self) -> PartitionedFilter:
        return PartitionedFilter(irfft(self.filters)[..., : -self.hop], self.hop)

    def to_arrays(self) -> Arrays:
        return {
            "active": self.active.to_arrays(),
            "filters": self.filters,
            "hop": self.hop,
            "is_provisional": self.is_provisional,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, microphones: int, length: int, hop: int) -> Self:
        active = ActiveSources.from_arrays(saved.part("active"))
        saved.require(saved.integer("hop") == hop, "hop")
        shape = (len(active.identities), microphones, length // 2 + 1)
        return cls(
            active, saved.array("filters", *shape, dtype=np.complex64), hop, saved.flag("is_provisional")
        )
