"""What the separator returns."""

from typing import NamedTuple

import numpy as np

from streambss.engine.names import column_names
from streambss.separation.verdict import Verdict


class Chunk(NamedTuple):
    time_s: np.ndarray  # (rows,) the instant that each row describes, from the stream's first sample
    sigma: np.ndarray  # (rows, N)
    sources: tuple[int, ...]  # each source's dimensions, in column order
    names: tuple[str, ...]  # likewise; a name stays with its source
    verdict: Verdict
    model: int  # rebuilds adopted so far

    @property
    def dimensions(self) -> dict[str, int]:
        """`sources` by name."""
        return dict(zip(self.names, self.sources, strict=True))

    def by_source(self) -> list[tuple[str, tuple[str, ...], np.ndarray]]:
        """Each source's name, column names and values."""
        result, first = [], 0
        for name, size in zip(self.names, self.sources, strict=True):
            result.append((name, column_names({name: size}), self.sigma[:, first : first + size]))
            first += size
        return result
