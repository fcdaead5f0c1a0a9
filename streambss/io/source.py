"""What every input offers."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

LIVE_BLOCK_S = 0.01


class Block(NamedTuple):
    samples: np.ndarray  # (samples, channels); NaN where they were lost
    arrived: float  # by `time.perf_counter`


class Source(Protocol):
    rate_hz: float
    channels: int
    length: int | None  # in samples, where that is known

    def blocks(self, size: int) -> Iterator[Block]:
        """Blocks of about `size` samples, to the end of the input."""
