"""A table's cells as numbers, from text or from a NumPy array."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from streambss.core.errors import StreambssError
from streambss.io.sources.tables.cells import DRESSED_NUMBER, number_reader, read_instant
from streambss.io.sources.tables.columns import Column
from streambss.io.sources.tables.text import HEAD_LINES, Line, TextTable

log = logging.getLogger("streambss")


class Numbers(NamedTuple):
    lines: np.ndarray  # (rows,) where each row stands in the file, from 1
    values: np.ndarray  # (rows, columns asked for); NaN where there is none


class TableRows(Protocol):
    columns: list[Column]

    def read(self, wanted: list[int], size: int) -> Iterator[Numbers]:
        """All the rows, about `size` at a time."""


class ArrayRows:
    def __init__(self, array: np.ndarray, name: str) -> None:
        names = array.dtype.names
        if names and all(array.dtype[field].kind in "fiub" for field in names):
            array = structured_to_unstructured(array, float)
        if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not array.size:
            raise StreambssError(
                f"{name} holds {array.dtype} of shape {array.shape}; save real numbers as (samples, channels)"
            )
        self._array = array.reshape(len(array), -1)
        if self._array.shape[1] > max(len(array), HEAD_LINES):
            raise StreambssError(
                f"{name} has shape {array.shape}; transpose it, so that each sample is a row"
            )
        heads = self._array[:HEAD_LINES].T.astype(float)
        self.columns = [
            Column(names[k] if names else str(k + 1), "numbers", head) for k, head in enumerate(heads)
        ]

    def read(self, wanted: list[int], size: int) -> Iterator[Numbers]:
        for first in range(0, len(self._array), size):
            values = self._array[first : first + size, wanted].astype(float)
            yield Numbers(first + 1 + np.arange(len(values)), values)


class TextRows:
    """A cell that cannot be read is missing, and the first one is logged."""

    def __init__(self, table: TextTable, name: str) -> None:
        self._table, self._name, self._has_warned = table, name, False
        self._readers: dict[str, Callable[[str], float]] = {
            "numbers": number_reader(table.decimal),
            "instants": read_instant,
        }
        self.columns = [self._column(k, own or str(k + 1)) for k, own in enumerate(table.names)]

    def read(self, wanted: list[int], size: int) -> Iterator[Numbers]:
        lines = chain(self._table.head, self._table.rest)
        while part := list(islice(lines, size)):
            rows = {line.number: row for line in part if (row := self._row(line, wanted))}
            yield Numbers(np.array(list(rows)), np.array(list(rows.values())).reshape(len(rows), len(wanted)))

    def _column(self, index: int, name: str) -> Column:
        cells = [line.cells[index] if index < len(line.cells) else "" for line in self._table.head]
        _, texts = _attempted(self._readers["numbers"], cells)
        if 10 * len(dressed := list(filter(DRESSED_NUMBER.fullmatch, texts))) > len(cells):
            return Column(name, "text", np.full(len(cells), np.nan), dressed[0])
        for kind, reader in self._readers.items():
            values = np.array(_attempted(reader, cells)[0])
            if 2 * np.isfinite(values).sum() > len(texts):
                return Column(name, kind, values)
        return Column(name, "text" if texts else "empty", np.full(len(cells), np.nan))

    def _row(self, line: Line, wanted: list[int]) -> list[float]:
        """Empty for a line with no number in it, such as a comment or a repeated header."""
        cells, width = line.cells, len(self.columns)
        fits = len(cells) > max(wanted) and not "".join(cells[width:]).strip()
        if fits and self._table.decimal == ".":
            with suppress(ValueError):  # the usual case, several times quicker
                return [float(cells[k]) for k in wanted]
        cells = cells + [""] * (width - len(cells))
        row, unread = [], []
        for k in wanted:
            values, texts = _attempted(
                self._readers.get(self.columns[k].kind, self._readers["numbers"]), [cells[k]]
            )
            row += values
            unread += [f"{text[:40]!r} under {self.columns[k].name!r} is not a number" for text in texts]
        if unread and not np.isfinite(row).any():
            self._warn(line, f"{unread[0]}, so the line is passed over")
            return []
        if "".join(cells[width:]).strip():
            self._warn(line, f"there are {len(cells)} cells, not {width}, so they count as missing")
            return [math.nan] * len(wanted)
        if unread:
            self._warn(line, f"{unread[0]}, so it counts as missing")
        return row

    def _warn(self, line: Line, problem: str) -> None:
        if not self._has_warned:
            log.warning("%s, line %d: %s; later cases go unreported", self._name, line.number, problem)
        self._has_warned = True


def _attempted(reader: Callable[[str], float], cells: Sequence[str]) -> tuple[list[float], list[str]]:
    """The cells' values, and the cells that could not be read."""
    values, texts = [], []
    for cell in cells:
        try:
            values.append(reader(cell))
        except ValueError:
            values.append(math.nan)
            texts.append(cell)
    return values, texts
