"""Rows that wait for the next call, because a chunk holds only one set of sources."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.contract import TimedRows
from streambss.engine.chunk import Chunk


@dataclass
class Backlog:
    chunks: tuple[Chunk, ...] = ()  # oldest first, one for each set of sources

    def hold(self, chunk: Chunk) -> None:
        if self.chunks and (last := self.chunks[-1]).names == chunk.names:
            self.chunks, chunk = self.chunks[:-1], with_rows(chunk, [last[:2], chunk[:2]])
        if len(chunk.time_s):
            self.chunks += (chunk,)

    def exchange(self, newest: Chunk) -> Chunk:
        """The oldest rows, which are those of `newest` unless others wait."""
        if not self.chunks:
            return newest
        self.hold(newest)
        oldest, self.chunks = self.chunks[0], self.chunks[1:]
        return oldest

    def to_arrays(self) -> Arrays:
        return {"chunks": [chunk.to_arrays() for chunk in self.chunks]}

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        return cls(tuple(map(Chunk.from_arrays, saved.parts("chunks"))))


def with_rows(chunk: Chunk, parts: list[TimedRows]) -> Chunk:
    time_s, sigma = joined_rows(parts, sum(chunk.sources))
    return chunk._replace(time_s=time_s, sigma=sigma)


def joined_rows(parts: list[TimedRows], columns: int) -> TimedRows:
    if len(parts) == 1:
        return parts[0]
    time_s, sigma = map(np.concatenate, zip((np.empty(0), np.empty((0, columns))), *parts, strict=True))
    return time_s, sigma
