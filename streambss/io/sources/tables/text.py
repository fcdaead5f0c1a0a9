"""Delimited text as rows of cells. The first lines settle the delimiter, the header and the decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, TextIO

from streambss.core.errors import StreambssError
from streambss.io.sources.tables.cells import MISSING

HEAD_LINES, LIVE_HEAD_LINES = 200, 30
LONGEST_LINE = 100_000
DELIMITERS = "\t;,| "  # the earlier wins a tie
NUMBER = re.compile(r"[-+−]?(\d+([.,'\s]\d{3})*([.,]\d*)?|[.,]\d+)(?<!,)([eE][-+]?\d+)?")
SERIAL_MONITOR = re.compile(r"^[\d:.]{12} -> ")  # the Arduino IDE's stamp, of arrival and so no use
EITHER_WAY = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand and more, or one


class Line(NamedTuple):
    number: int
    cells: list[str]


@dataclass(frozen=True)
class TextTable:
    names: list[str]  # empty where there is no header
    decimal: str
    head: list[Line]  # the first lines of data
    rest: Iterator[Line]


def read_text_table(file: TextIO, name: str, head_lines: int) -> TextTable:
    texts = _texts(file, name)
    first = list(islice(texts, head_lines))
    delimiter = max(DELIMITERS, key=lambda mark: _numeric_share(_lines(first[len(first) // 2 :], mark, name)))
    lines = _lines(chain(first, texts), delimiter, name)
    head = list(islice(lines, head_lines))

    # The later lines are sure to be data, whatever titles come first.
    typical = [line.cells for line in head[len(head) // 2 :]]
    counts = Counter(k for cells in typical for k, cell in enumerate(cells) if is_number(cell))
    numeric = [k for k, count in counts.items() if 2 * count >= len(typical)]
    if not numeric:
        raise StreambssError(f"{name} holds no column of numbers; save it as CSV with a row for each sample")
    width = Counter(map(len, typical)).most_common(1)[0][0]
    start = next((k for k, line in enumerate(head) if _is_data(line.cells, numeric)), 0)
    start += start + 1 < len(head) and _counts_columns(head[start].cells)
    names = _header([line.cells for line in head[:start]], len(numeric))
    if names and len(names) < max(numeric) + 1:
        raise StreambssError(
            f"{name} has {len(names)} names over {width} columns; name each, and if commas are "
            "decimal marks, separate the columns with semicolons"
        )
    names += [""] * (width - len(names))
    return TextTable(names, _decimal_mark(head[start:], delimiter, name), head[start:], lines)


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.strip()))


def _texts(file: TextIO, name: str) -> Iterator[str]:
    while text := file.readline(LONGEST_LINE):
        if "\0" in text:
            raise StreambssError(f"{name} is not UTF-8 text; save it as CSV UTF-8")
        if len(text) == LONGEST_LINE:
            raise StreambssError(
                f"{name} has a line of over {LONGEST_LINE} characters; give each sample a row"
            )
        yield SERIAL_MONITOR.sub("", text)


def _lines(texts: Iterable[str], delimiter: str, name: str) -> Iterator[Line]:
    """Those that are not blank."""
    reader = csv.reader(
        map(str.strip, texts) if delimiter == " " else texts, delimiter=delimiter, skipinitialspace=True
    )
    try:
        yield from (Line(reader.line_num, cells) for cells in reader if "".join(cells).strip())
    except csv.Error as error:
        raise StreambssError(
            f"cannot read {name} at line {reader.line_num} ({error}); check its quotes"
        ) from error


def _numeric_share(lines: Iterable[Line]) -> float:
    cells = [cell for line in lines if len(line.cells) > 1 for cell in line.cells if cell.strip()]
    return sum(map(is_number, cells)) / max(len(cells), 1)


def _is_data(cells: list[str], numeric: list[int]) -> bool:
    """Whether numbers outnumber words where numbers belong."""
    filled = [cells[k] for k in numeric if k < len(cells) and cells[k].strip().lower() not in MISSING]
    return 2 * len(cells) > max(numeric) + 1 and 2 * sum(map(is_number, filled)) > len(filled)


def _counts_columns(cells: list[str]) -> bool:
    """0,1,2 or 1,2,3 is the header of a table whose columns were never named."""
    numbers = [cell for cell in cells if is_number(cell)]
    return len(numbers) > 1 and any(
        numbers == [str(first + k) for k in range(len(numbers))] for first in (0, 1)
    )


def _header(preamble: list[list[str]], least: int) -> list[str]:
    """Of titles, names, units and a first row that is damaged, the names are the most varied words."""
    uncommented = [cells[cells[0].strip() == "#" :] for cells in preamble[-3:]]
    rows = [[cell.strip().removeprefix("#").strip() for cell in cells] for cells in uncommented]
    full = [cells for cells in rows if 2 * sum(map(bool, cells)) >= least and len(cells) >= min(least, 2)]

    def merit(cells: list[str]) -> tuple[int, bool]:
        words = {cell.casefold() for cell in cells if cell and not is_number(cell)}
        return len(words), any(word.startswith("time") for word in words)

    return max(reversed(full), key=merit, default=[])


def _decimal_mark(head: list[Line], delimiter: str, name: str) -> str:
    numbers = [(line.number, cell.strip()) for line in head for cell in line.cells if is_number(cell)]
    last_marks = Counter(
        marks[-1]
        for _, cell in numbers
        if (marks := re.findall("[.,]", cell))
        and marks.count(marks[-1]) == 1
        and not EITHER_WAY.fullmatch(cell)
    )
    if last_marks:
        return last_marks.most_common(1)[0][0]
    for number, cell in numbers:
        if "," in cell:
            if delimiter == ";":
                return ","
            raise StreambssError(
                f"{name}, line {number}: the comma in {cell} may mark decimals or thousands; "
                "save the numbers with decimal points"
            )
    return "."
