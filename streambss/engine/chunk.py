"""What the separator returns."""

from typing import NamedTuple, Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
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

    def to_arrays(self) -> Arrays:
        return {
            "time_s": self.time_s,
            "sigma": self.sigma,
            "sources": self.sources,
            "names": self.names,
            "verdict": self.verdict,
            "model": self.model,
            "columns": self.columns,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        time_s, sources = saved.array("time_s", None), saved.integers("sources", least=1)
        names, columns = saved.texts("names"), saved.texts("columns")
        saved.require((len(names), len(columns)) == (len(sources), sum(sources)), "sources")
        sigma, verdict = saved.array("sigma", len(time_s), len(columns)), Verdict(saved.text("verdict"))
        return cls(time_s, sigma, sources, names, verdict, saved.integer("model"), columns)
