"""The beginning of a recording's σ, for the report."""

from collections.abc import Iterable, Iterator

from streambss.engine.backlog import with_rows
from streambss.engine.chunk import Chunk

EXCERPT_VALUES = 2**22


class Excerpt:
    """Keeps the first rows of the chunks that pass through it."""

    def __init__(self) -> None:
        self._kept: list[Chunk] = []
        self._values = 0

    def passing(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if self._values < EXCERPT_VALUES and len(chunk.time_s):
                self._kept.append(chunk)
                self._values += chunk.sigma.size
            yield chunk

    def joined(self) -> Chunk | None:
        return with_rows(self._kept[0], [chunk[:2] for chunk in self._kept]) if self._kept else None
