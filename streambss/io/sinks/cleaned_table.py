"""Write a table again as CSV, row for row, with cleaned values in the columns that were used."""

import csv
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


class CleanedTable:
    """The table's own rows are cleaned, and not the engine's even ones, so no value is interpolated."""

    def __init__(self, file: TextIO, table: Table, clean: Callable[[np.ndarray], np.ndarray]) -> None:
        """Make it before the table is read."""
        self._file, self._writer = file, csv.writer(file, lineterminator="\n")
        self._used, self._clean = table.used, clean
        table.rows_read = self._waiting = deque[tuple[Part, range]]()
        self._texts: tuple[Part, dict[int, list[str]]] | None = None  # of the newest part's other columns
        names = [column.name for column in table.columns]
        if names != [str(k + 1) for k in range(len(names))]:
            write_header(file, names, [column.unit.strip() for column in table.columns])

    def write(self, _: np.ndarray) -> None:
        """Write the rows that have been read since the last call."""
        while self._waiting:
            part, rows = self._waiting.popleft()
            if not self._texts or self._texts[0] is not part:
                others = set(range(len(part.columns))).difference(self._used)
                self._texts = part, {k: _cells(part.columns[k]) for k in others}
            cells = {k: own[rows.start : rows.stop] for k, own in self._texts[1].items()}
            cells.update(zip(self._used, map(_formatted, self._cleaned(part, rows).T), strict=True))
            self._writer.writerows(zip(*(cells[k] for k in sorted(cells)), strict=True))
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


def _cells(column: Column) -> list[str]:
    """As they were written, since a count of nanoseconds has more digits than a float."""
    if column.text is None:
        return _formatted(column.values)
    cells = column.text.split("\n")
    if column.kind == "stamps":
        return list(map(as_text, cells))
    numbers = zip(cells, column.values.tolist(), strict=True)
    return [as_text(c) if v != v else f"{v:.15g}" if "," in c or "e" in c else c for c, v in numbers]


def _formatted(values: np.ndarray) -> list[str]:
    """Fifteen digits give back any decimal that has no more."""
    return number_rows("%.15g", values).split("\n")[:-1]
