"""From lines of cells to columns, without the lines that are not samples."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice, repeat, tee

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.tables import numbers
from streambss.io.sources.tables.column_reader import ColumnReader
from streambss.io.sources.tables.layout import HEAD_LINES, Line, layout_of
from streambss.io.sources.tables.rows import Part

LINES_AT_ONCE = 2**14
COMMENT_OR_TOTAL = re.compile(r"#(?!\d|\S*[!?]$)|(grand )?(total|sum)s?:?$", re.I)  # not #3, nor #REF!

log = logging.getLogger("streambss")


class CellRows:
    """What each column holds, and its decimal mark, follow from all the rows that have been read."""

    def __init__(
        self,
        lines: Iterable[Line],
        name: str,
        decimal: str | None,
        delimiter: str,
        quotes_rows: bool = False,
        known_lines: int | None = None,
    ) -> None:
        self._name, self._decimal = name, decimal
        ahead, lines = tee(lines)
        head = list(islice(filter(_is_filled, ahead), known_lines or HEAD_LINES))
        del ahead  # or `tee` would keep every line for it
        self._layout = layout_of(head, name, delimiter, quotes_rows)
        first = head[self._layout.start].number
        self._lines = self._samples(dropwhile(lambda line: line.number < first, lines))
        self._has_warned = False
        line_numbers, texts = self._texts(islice(self._lines, known_lines and len(head) - self._layout.start))
        described = enumerate(zip(self._layout.names, self._layout.units, texts, strict=True), start=1)
        self._readers = [ColumnReader(number, *column, delimiter) for number, column in described]
        self.known = self._part(line_numbers, texts)

    def later(self, size: int) -> Iterator[Part]:
        while lines := list(islice(self._lines, size)):
            yield self._part(*self._texts(lines))

    def _samples(self, lines: Iterable[Line]) -> Iterator[Line]:
        """A row of empty cells is a missing sample, unless it is at the end."""
        empty: list[Line] = []
        for line in lines:
            if not _is_filled(line):
                empty += [line] * (len(line.cells) >= min(len(self._layout.names), 2))
            elif self._is_data(line):
                yield from (*empty, line)
                empty = []

    def _is_data(self, line: Line) -> bool:
        """It is not a comment, a total, a message or the header again."""
        if line.cells[0][:1].isdigit():
            return True
        cells = [cell.strip() for cell in line.cells if cell.strip().lower() not in numbers.MISSING]
        is_words = 2 * len(set(cells)) > len(line.cells) and not any(
            map(numbers.LOOKS_NUMERIC.fullmatch, cells)
        )
        if is_words or (cells and COMMENT_OR_TOTAL.match(cells[0])):
            self._warn(line.number, f"{cells[0][:40]!r} is not a sample, so the line is passed over")
            return False
        return True

    def _texts(self, lines: Iterable[Line]) -> tuple[np.ndarray, list[str]]:
        """The lines' numbers, and each column's text."""
        first, lines = int(self._layout.has_row_names), iter(lines)
        width = first + len(self._layout.names)
        line_numbers, pieces = [], []
        while some := list(islice(lines, LINES_AT_ONCE)):
            line_numbers.append(np.array([line.number for line in some]))
            rows = (line.cells if len(line.cells) == width else self._fitted(line, width) for line in some)
            pieces.append([_joined(cells) for cells in list(zip(*rows, strict=True))[first:]])
        if not pieces:
            raise StreambssError(f"{self._name} has no rows of data; check how it was saved")
        return np.concatenate(line_numbers), list(map("\n".join, zip(*pieces, strict=True)))

    def _fitted(self, line: Line, width: int) -> list[str]:
        if "".join(line.cells[width:]).strip():
            self._warn(
                line.number, f"there are {len(line.cells)} cells, not {width}, so they count as missing"
            )
            return [""] * width
        return (line.cells + [""] * width)[:width]

    def _part(self, lines: np.ndarray, texts: list[str]) -> Part:
        """A column goes by the decimal mark that was given, or else by its own, or else by the table's."""
        texts = list(map(ColumnReader.observe, self._readers, texts))
        shown = set[str]().union(*(reader.marks for reader in self._readers))
        marks = [{self._decimal} if self._decimal else reader.marks or shown for reader in self._readers]
        return Part(lines, list(map(ColumnReader.read, self._readers, texts, repeat(lines), marks)))

    def _warn(self, line_number: int, problem: str) -> None:
        if not self._has_warned:
            log.warning("%s, line %d: %s; later cases go unreported", self._name, line_number, problem)
        self._has_warned = True


def _is_filled(line: Line) -> bool:
    return bool("".join(line.cells).strip())


def _joined(cells: tuple[str, ...]) -> str:
    text = "\n".join(map(str.strip, cells))
    if text.count("\n") >= len(cells):
        text = "\n".join(cell.replace("\n", " ").strip() for cell in cells)
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")
