"""What the separator returns."""

from typing import NamedTuple

import numpy as np

from streambss.core.verdict import Verdict
from streambss.engine.names import Layout


class Chunk(NamedTuple):
    time_s: np.ndarray  # (rows,) the instant that each row describes, from the stream's first sample
    sigma: np.ndarray  # (rows, N)
    sources: tuple[int, ...]  # each source's dimensions, in column order
    names: tuple[str, ...]  # likewise; a name stays with its source
    verdict: Verdict
    model: int  # rebuilds adopted so far
    columns: tuple[str, ...]  # such as A1, or NAME.COORDINATE for a calibrated source

    @property
    def layout(self) -> Layout:
        """`columns` by source."""
        return {name: columns for name, columns, _ in self.by_source()}

    def by_source(self) -> list[tuple[str, tuple[str, ...], np.ndarray]]:
        """Each source's name, column names and values."""
        result, first = [], 0
        for name, size in zip(self.names, self.sources, strict=True):
            result.append((name, self.columns[first : first + size], self.sigma[:, first : first + size]))
            first += size
        return result
