"""Write a table again as CSV, row for row, with cleaned values in the columns that were used."""

import csv
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import TextIO

import numpy as np

from streambss.io.sinks.row_files import as_text, number_rows
from streambss.io.sources.tables.columns import Column
from streambss.io.sources.tables.resampling import BRIDGED, bridged
from streambss.io.sources.tables.rows import Part
from streambss.io.sources.tables.table import Table

CONTEXT_ROWS = int(BRIDGED) + 1
REWRITTEN = re.compile(r",|\.\d{16}e")  # a number with a comma, or one from a workbook


class CleanedTable:
    """The table's own rows are cleaned, and not the engine's even ones, so no value is interpolated."""

    def __init__(self, file: TextIO, table: Table, clean: Callable[[np.ndarray], np.ndarray]) -> None:
        """Create this before the table is read, so that it is told of every row."""
        self._file, self._writer = file, csv.writer(file, lineterminator="\n")
        self._used, self._clean = table.used, clean
        table.rows_read = self._waiting = deque[tuple[Part, range]]()
        self._cells: tuple[Part, list[_OriginalCells]] | None = None  # of the newest part
        names = [column.name for column in table.columns]
        if names != [str(k + 1) for k in range(len(names))]:
            write_header(file, names, [column.unit.strip() for column in table.columns])

    def write(self, _: np.ndarray) -> None:
        """Write the rows that have been read since the last call."""
        while self._waiting:
            part, rows = self._waiting.popleft()
            if not self._cells or self._cells[0] is not part:
                self._cells = part, list(map(_OriginalCells, part.columns))
            cleaned = dict(zip(self._used, self._cleaned(part, rows).T, strict=True))
            columns = [own.take(rows, cleaned.get(k)) for k, own in enumerate(self._cells[1])]
            self._writer.writerows(zip(*columns, strict=True))
        self._file.flush()

    def _cleaned(self, part: Part, rows: range) -> np.ndarray:
        """A short run of missing cells is bridged so that the others can be cleaned, and stays missing."""
        first = max(rows.start - CONTEXT_ROWS, 0)
        values = np.column_stack(
            [part.columns[k].numbers(first, rows.stop + CONTEXT_ROWS - first) for k in self._used]
        )
        filled, known = values.copy(), np.isfinite(values)
        for k in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
            places, holes = np.flatnonzero(known[:, k]), np.flatnonzero(~known[:, k])
            holes = holes[bridged(holes, places, BRIDGED)]
            filled[holes, k] = np.interp(holes, places, values[places, k])
        own = slice(rows.start - first, rows.stop - first)
        return np.where(known[own], self._clean(filled[own]), np.nan)


def write_header(file: TextIO, names: Sequence[str], units: Sequence[str]) -> None:
    """The units, if there are any, get a second row."""
    rows = [names, units] if any(units) else [names]
    csv.writer(file, lineterminator="\n").writerows(map(as_text, row) for row in rows)


class _OriginalCells:
    """A column's cells, in order. They stay as written, since a float would turn 007 into 7."""

    def __init__(self, column: Column) -> None:
        self._column, self._place = column, 0

    def take(self, rows: range, cleaned: np.ndarray | None) -> list[str]:
        """The next rows' cells, or their `cleaned` values if those differ."""
        column, start = self._column, self._place
        values = column.numbers(rows.start, len(rows))
        if column.text is None:
            return _formatted(values if cleaned is None else cleaned)
        lines = re.compile(rf"(?:.*\n){{{len(rows) - 1}}}.*").match(column.text, start)
        assert lines
        self._place = lines.end() + 1
        if cleaned is not None and not np.array_equal(cleaned, values, equal_nan=True):
            return _formatted(cleaned)
        cells = zip(lines[0].split("\n"), values.tolist(), strict=True)
        return [as_text(c) if v != v else f"{v:.15g}" if REWRITTEN.search(c) else c for c, v in cells]


def _formatted(values: np.ndarray) -> list[str]:
    """With 14 significant digits, which Python formats more quickly than 15 or more."""
    return number_rows("%.14g", values).split("\n")[:-1]
