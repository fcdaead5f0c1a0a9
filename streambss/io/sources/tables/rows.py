"""What every format of table offers, and the simplest: an array."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from streambss.core.errors import StreambssError
from streambss.io.sources.tables.columns import Column
from streambss.io.sources.tables.layout import HEAD_LINES


class Part(NamedTuple):
    lines: np.ndarray  # (rows,) where each row stands in the file, from 1
    columns: list[Column]


class TableRows(Protocol):
    known: Part  # all the rows or, of a live pipe, the first

    def later(self, size: int) -> Iterator[Part]:
        """The rest of a live pipe, `size` rows at a time."""


class ArrayRows:
    def __init__(self, array: np.ndarray, name: str) -> None:
        names = array.dtype.names
        if names and all(array.dtype[field].kind in "fiub" for field in names):
            array = structured_to_unstructured(array, float)
        if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not array.size:
            raise StreambssError(
                f"{name} holds {array.dtype} of shape {array.shape}; save real numbers as (samples, channels)"
            )
        if array.size // len(array) > max(len(array), HEAD_LINES):
            raise StreambssError(
                f"{name} has shape {array.shape}; transpose it, so that each sample is a row"
            )
        by_column = enumerate(array.reshape(len(array), -1).T)
        columns = [Column(names[k] if names else str(k + 1), "numbers", values) for k, values in by_column]
        self.known = Part(np.arange(1, len(array) + 1), columns)

    def later(self, size: int) -> Iterator[Part]:
        return iter(())
