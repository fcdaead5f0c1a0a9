"""A whole recording's rows, kept in a temporary file so that memory does not grow with its length."""

import weakref
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile, gettempdir

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.rows import Rows


class DiskBuffer:
    def __init__(self, width: int, parts: Iterable[Rows]) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 (it lives as long as the buffer)
        weakref.finalize(self, self._file.close)
        self._record = np.dtype([("values", float, (width,)), ("live", np.bool_)], align=True)
        self._width, self.rows = width, 0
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

    def read(self, first: int, count: int) -> Rows:
        self._file.seek(first * self._record.itemsize)
        records = np.frombuffer(self._file.read(count * self._record.itemsize), self._record)
        return Rows(records["values"].copy(), records["live"].copy())

    def in_order(self, count: int = 8192) -> Iterator[tuple[int, Rows]]:
        """All the rows, `count` at a time, each part with the number of its first row."""
        return ((first, self.read(first, count)) for first in range(0, self.rows, count))

    def subsampled(self, stride: int) -> "DiskBuffer":
        """One row in every `stride`."""
        if stride == 1:
            return self
        parts = ((slice(-first % stride, None, stride), rows) for first, rows in self.in_order())
        return DiskBuffer(self._width, (Rows(rows.values[kept], rows.live[kept]) for kept, rows in parts))

    def live_segments(self, length: int) -> list[int]:
        """The first row of each segment of `length` rows that has any signal."""
        return [first for first, rows in self.in_order(length) if rows.live.any()]
