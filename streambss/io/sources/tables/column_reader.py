"""What one column's text holds: numbers, time stamps or words. The text has a cell on each line."""

import re
from dataclasses import replace

import numpy as np

from streambss.io.sources.tables import numbers
from streambss.io.sources.tables.columns import Column
from streambss.io.sources.tables.time_units import is_time_name

STAMP = re.compile(
    r"^.{0,24}?(\d:\d[\d:]|\d{8}T\d{4}|\d([-/.])\d\d?\2\d\d|[a-z]{3}[-. ,]+(\d\d?, )?\d{4}).{0,24}$",
    re.M | re.I,
)
DAY, CLOCK = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])[0-5]\d[0-5]\d(\.\d+)?"
COMPACT = re.compile(rf"{DAY}({CLOCK}|[0-2]\d[0-5]\d)?|{CLOCK}")  # stamps of digits alone


class ColumnReader:
    def __init__(self, number: int, name: str, unit: str, known: str, delimiter: str) -> None:
        """`known` is the text of all the rows or, of a live pipe, of the first."""
        self._cell_unit, self._delimiter = _usual_unit(known), delimiter
        named_in_cells = self._cell_unit[:-1] if self._cell_unit.endswith((":", "=")) else ""
        self._name, self._unit = name or named_in_cells or str(number), f"{unit} {self._cell_unit}"
        self._is_compact = is_time_name(name) and _are_compact_stamps(known)
        self.marks: set[str] = set()  # the decimal marks that its cells have shown

    def observe(self, text: str) -> str:
        """Note the decimal marks. Returns the text that `read` takes."""
        text = numbers.undressed(text, self._cell_unit)
        self.marks |= numbers.shown_marks(text)
        return text

    def read(self, text: str, lines: np.ndarray, marks: set[str]) -> Column:
        """`marks` are the decimal marks to go by, and `lines` the rows' places in the file."""
        return replace(self._values(text, lines, marks), text=text)

    def _values(self, text: str, lines: np.ndarray, marks: set[str]) -> Column:
        name, unit = self._name, self._unit
        if self._is_compact:
            text = re.sub(r"(?m)^(\d\d)(\d\d)(\d\d)\b", r"\1:\2:\3", text)
            return Column(name, "stamps", np.array(text.split("\n"), object), unit)
        decimal, doubt = self._decimal_mark(text, lines, marks)
        values = numbers.values_of(text, decimal)
        if not len(holes := np.flatnonzero(np.isnan(values))):
            return Column(name, "numbers", values, unit, doubt)
        cells = text.split("\n")
        unread, read = [k for k in holes if cells[k].lower() not in numbers.MISSING], len(cells) - len(holes)
        if not unread:
            return Column(name, "numbers" if read else "empty", values, unit, doubt)
        if 2 * len(STAMP.findall(text)) > read + len(unread):
            return Column(name, "stamps", np.array(cells, object), unit)
        dressed = [k for k in unread if numbers.DRESSED.fullmatch(cells[k])]
        first = (dressed or unread)[0]
        remark = f"line {lines[first]}: {cells[first][:40]!r} under {name!r} is not a number"
        if len(dressed) > max(len(cells) // 100, 1):  # to pass over so many would lose a measurement
            problem = f"{remark}; save plain numbers in one unit, or choose other --columns"
            return Column(name, "numbers", values, unit, problem)
        return Column(name, "numbers" if 2 * read > len(unread) else "text", values, unit, doubt, remark)

    def _decimal_mark(self, text: str, lines: np.ndarray, marks: set[str]) -> tuple[str, str | None]:
        """And why the column cannot be used, if a cell is left in doubt."""
        if len(marks) == 1:
            return min(marks), None
        if not (cell := numbers.EITHER_WAY.search(text)):
            return ".", None
        mark, line = cell[0][-4], lines[text.count("\n", 0, cell.start())]
        # Semicolons separate the columns where commas are decimal marks. Elsewhere a point is decimal,
        # unless whole numbers stand beside it, as 987 does beside 1.023.
        has_whole = re.search(r"^-?\d+$", text, re.M)
        is_point = self._delimiter == "," or (self._delimiter != ";" and not has_whole)
        if not marks and (is_point if mark == "." else self._delimiter == ";"):
            return mark, None
        return ".", (
            f"line {line}: the {'point' if mark == '.' else 'comma'} in {cell[0]} may mark decimals or "
            "thousands; give --decimal point or --decimal comma"
        )


def _usual_unit(text: str) -> str:
    """The one that most of the numbers are written with."""
    if not re.search(r"[^-+.,\deE\n]", text) or STAMP.search(text[:100]):
        return ""
    return max(units := numbers.units_in(text), key=units.__getitem__, default="")


def _are_compact_stamps(text: str) -> bool:
    """As 20240131 and 093000 are. A plain count would soon show a 60th second or a 32nd day."""
    if not (COMPACT.match(text) and all(map(COMPACT.fullmatch, cells := text.split("\n")))):
        return False
    hundreds, last_fields = np.divmod(np.array(cells, float), 100)
    return bool(np.ptp(hundreds) > 0 and (hundreds[0] > 1e9 or len(np.unique(last_fields)) > 2))
