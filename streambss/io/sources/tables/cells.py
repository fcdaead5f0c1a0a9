"""From lines of cells to columns of numbers, or of time stamps."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice, tee

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.tables import numbers
from streambss.io.sources.tables.columns import Column
from streambss.io.sources.tables.layout import HEAD_LINES, Line, layout_of
from streambss.io.sources.tables.rows import Part
from streambss.io.sources.tables.time_units import is_time_name

LINES_AT_ONCE = 2**14
COMMENT_OR_TOTAL = re.compile(r"#(?!\d|\S*[!?]$)|(grand )?(total|sum)s?:?$", re.I)  # not #3, nor #REF!
STAMP = re.compile(
    r"^.{0,24}?(\d:\d[\d:]|\d{8}T\d{4}|\d([-/.])\d\d?\2\d\d|[a-z]{3}[-. ,]+(\d\d?, )?\d{4}).{0,24}$",
    re.M | re.I,
)
_DAY, _CLOCK = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])[0-5]\d[0-5]\d(\.\d+)?"
COMPACT = re.compile(rf"{_DAY}({_CLOCK}|[0-2]\d[0-5]\d)?|{_CLOCK}")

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
        self._name, self._decimal, self._delimiter = name, decimal, delimiter
        ahead, lines = tee(lines)
        head = list(islice(filter(_is_filled, ahead), known_lines or HEAD_LINES))
        del ahead  # or `tee` would keep every line for it
        self._layout = layout_of(head, name, delimiter, quotes_rows)
        first = head[self._layout.start].number
        self._lines = self._samples(dropwhile(lambda line: line.number < first, lines))
        self._marks = [set[str]() for _ in self._layout.names]
        self._has_warned = False
        known = islice(self._lines, known_lines and len(head) - self._layout.start)
        line_numbers, texts = self._texts(known)
        self._units = list(map(_unit, texts))
        self._is_compact = list(map(_are_compact_stamps, self._layout.names, texts))
        self.known = self._part(line_numbers, texts)

    def later(self, size: int) -> Iterator[Part]:
        while lines := list(islice(self._lines, size)):
            yield self._part(*self._texts(lines))

    def _samples(self, lines: Iterable[Line]) -> Iterator[Line]:
        """A row of empty cells is a missing sample, unless it is at the end."""
        empty: list[Line] = []
        for line in lines:
            if not _is_filled(line):
                empty += [line] * (len(line.cells) >= min(len(self._marks), 2))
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
        width = first + len(self._marks)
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
        texts = list(map(numbers.undressed, texts, self._units))
        for marks, text in zip(self._marks, texts, strict=True):
            marks |= numbers.shown_marks(text)
        return Part(lines, [self._column(k, text, lines) for k, text in enumerate(texts)])

    def _column(self, index: int, text: str, lines: np.ndarray) -> Column:
        name, unit = self._layout.names[index], self._layout.units[index]
        name = name or (
            self._units[index][:-1] if self._units[index].endswith((":", "=")) else str(index + 1)
        )
        decimal, doubt = self._decimal_mark(index, text, lines)
        values = numbers.values_of(text, decimal)
        column = Column(name, "numbers", values, f"{unit} {self._units[index]}", problem=doubt)
        if self._is_compact[index]:
            return Column(
                name,
                "stamps",
                np.array(re.sub(r"(?m)^(\d\d)(\d\d)(\d\d)\b", r"\1:\2:\3", text).split("\n"), object),
                unit,
            )
        if not len(holes := np.flatnonzero(np.isnan(values))):
            return column
        cells = text.split("\n")
        unread = [row for row in holes if cells[row].lower() not in numbers.MISSING]
        if 2 * len(STAMP.findall(text)) > len(cells) - len(holes) + len(unread):
            return Column(name, "stamps", np.array(cells, object), unit)
        if not unread:
            return column if len(holes) < len(cells) else Column(name, "empty", values)
        dressed = [row for row in unread if numbers.DRESSED.fullmatch(cells[row])]
        first = (dressed or unread)[0]
        found = f"{cells[first][:40]!r} under {name!r} is not a number"
        if len(dressed) > max(len(cells) // 100, 1):  # to pass over so many would lose a measurement
            problem = (
                f"line {lines[first]}: {found}; save plain numbers in one unit, or choose other --columns"
            )
            return Column(name, "numbers", values, problem=problem)
        if 2 * (len(cells) - len(holes)) <= len(unread):
            return Column(name, "text", values, remark=f"line {lines[first]}: {found}")
        return Column(name, "numbers", values, column.unit, doubt, f"line {lines[first]}: {found}")

    def _decimal_mark(self, index: int, text: str, lines: np.ndarray) -> tuple[str, str | None]:
        """The column's own or else the table's, and why it cannot be used if a cell is left in doubt."""
        marks = {self._decimal} if self._decimal else self._marks[index] or set[str]().union(*self._marks)
        if len(marks) == 1:
            return min(marks), None
        if not (cell := numbers.EITHER_WAY.search(text)):
            return ".", None
        mark = cell[0][-4]
        # Semicolons separate the columns where commas are decimal marks. Elsewhere a point is decimal,
        # unless whole numbers stand beside it, as 987 does beside 1.023.
        is_point = self._delimiter == "," or (
            self._delimiter != ";" and not re.search(r"^-?\d+$", text, re.M)
        )
        if not marks and (is_point if mark == "." else self._delimiter == ";"):
            return mark, None
        return ".", (
            f"line {lines[text.count(chr(10), 0, cell.start())]}: the {'point' if mark == '.' else 'comma'} "
            f"in {cell[0]} may mark decimals or thousands; give --decimal point or --decimal comma"
        )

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


def _unit(text: str) -> str:
    """The one that most of a column's numbers are written with."""
    if not re.search(r"[^-+.,\deE\n]", text) or STAMP.search(text[:100]):
        return ""
    return max(units := numbers.units_in(text), key=units.__getitem__, default="")


def _are_compact_stamps(name: str, text: str) -> bool:
    """As 20240131 and 093000 are. A count of seconds would soon show a 60th second or a 32nd day."""
    if not is_time_name(name) or not COMPACT.match(text):
        return False
    cells = text.split("\n")
    hundreds, rest = np.divmod([float(cell) for cell in cells if COMPACT.fullmatch(cell)], 100)
    return len(rest) == len(cells) and bool(np.ptp(hundreds) > 0 and np.ptp(rest) > 20)
