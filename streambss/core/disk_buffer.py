"""A whole recording's rows, kept on disk so that its length does not matter."""

import weakref
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile, gettempdir

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.rows import Rows


class DiskBuffer:
    def __init__(self, width: int, parts: Iterable[Rows], stretch_rows: int) -> None:
        self._stretch_rows = stretch_rows
        self._file = TemporaryFile()  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._record = np.dtype([("values", float, width), ("live", np.bool_)], align=True)
        self.rows = 0
        for part in parts:
            records = np.zeros(len(part.live), self._record)
            records["values"], records["live"] = part
            try:
                self._file.write(records.data)
            except OSError as error:
                raise StreambssError(
                    f"cannot keep the recording in {gettempdir()}: {error.strerror}; "
                    "set TMPDIR to a place with room"
                ) from error
            self.rows += len(records)

    def read(self, first: int, count: int | None = None) -> Rows:
        """By default, one stretch."""
        count = count or self._stretch_rows
        self._file.seek(first * self._record.itemsize)
        records = np.frombuffer(self._file.read(count * self._record.itemsize), self._record)
        return Rows(records["values"].copy(), records["live"].copy())

    def in_order(self, count: int = 8192) -> Iterator[tuple[int, Rows]]:
        return ((first, self.read(first, count)) for first in range(0, self.rows, count))

    def live_stretches(self) -> list[int]:
        """Their first rows."""
        return [first for first in range(0, self.rows, self._stretch_rows) if self.read(first).live.any()]

    def split(self, most_rows: int) -> tuple[list[int], list[int], list[int]]:
        """The first rows of the stretches to store, of those to hold out, and of the rest.

        The first two interleave over the whole recording, with at most `most_rows` rows each.
        """
        live = self.live_stretches()
        count = min(len(live), 2 * (most_rows // self._stretch_rows))
        chosen = [live[k * len(live) // count] for k in range(count)]
        return chosen[::2], chosen[1::2], sorted(set(live) - set(chosen))
