"""Where a table's data begin, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from streambss.core.errors import StreambssError
from streambss.io.sources.tables.numbers import LOOKS_NUMERIC, MISSING
from streambss.io.sources.tables.time_units import is_time_name, unit_named_in

HEAD_LINES = 200


class Line(NamedTuple):
    number: int  # in the file, from 1
    cells: list[str]


class TableLayout(NamedTuple):
    start: int  # how many lines come before the data
    names: list[str]  # for each column; empty where it has none
    units: list[str]  # what stands between each name and the data
    has_row_names: bool  # in a first column that the header leaves out, as R writes it


def numeric_share(lines: Iterable[Line]) -> float:
    cells = [cell for line in lines if len(line.cells) > 1 for cell in line.cells if cell.strip()]
    return sum(map(_is_number, cells)) / max(len(cells), 1)


def layout_of(head: list[Line], name: str, delimiter: str, quotes_rows: bool) -> TableLayout:
    with_numbers = [line.cells for line in head if any(map(_is_number, line.cells))]
    typical = with_numbers[len(with_numbers) // 2 :]  # data, whatever titles come first
    counts = Counter(k for cells in typical for k, cell in enumerate(cells) if _is_number(cell))
    if not (numeric := [k for k, count in counts.items() if 2 * count >= len(typical)]):
        raise StreambssError(f"{name} holds no column of numbers; save it as CSV with a row for each sample")
    cell_units = {k: {"", *(_unit(cell) for cells in typical for cell in cells[k : k + 1])} for k in numeric}
    width = Counter(map(len, typical)).most_common(1)[0][0]
    start = next((k for k, line in enumerate(head) if _is_data(line.cells, cell_units)), 0)
    start += start + 1 < len(head) and _counts_columns(head[start].cells)
    preamble = [_header_cells(line.cells, delimiter) for line in head[:start]]
    names, *below = _header(preamble, len(numeric), width)

    counts_rows = (
        delimiter != "," and head[start].cells[0] == "1" and typical[-1][0] == str(len(head) - start)
    )
    has_row_names = 0 < len(names) == width - 1 and (quotes_rows or counts_rows)
    if delimiter == " " and 1 < len(names) == width - 1 and not has_row_names and ":" in typical[0][1]:
        names = ["date", *names]  # the space between the date and the time has split the first column
    if preamble and not names and all(re.fullmatch(r"-?\d+,\d+", delimiter.join(cells)) for cells in typical):
        names = preamble[-1]  # 0,5 under a single name is one number
    if delimiter == " " and len(names) > width and not any(map(is_time_name, names)):
        names = []  # only a title
    if names and (len(names) + has_row_names <= max(numeric) or (delimiter == " " and len(names) > width)):
        raise StreambssError(
            f"{name} has {len(names)} names over {width} columns; give each column one name, and if commas "
            "are decimal marks, separate the columns with semicolons and give --decimal comma"
        )
    names += [""] * (width - has_row_names - len(names))
    units = [
        " ".join(cell for cells in below for cell in cells[k : k + 1]).strip() for k in range(len(names))
    ]
    # pandas names the index on a row of its own.
    names[0] = names[0] or (units[0] if is_time_name(units[0]) else "")
    return TableLayout(start, names, units, has_row_names)


def _is_number(cell: str) -> bool:
    return bool(LOOKS_NUMERIC.fullmatch(cell.strip()))


def _unit(cell: str) -> str:
    return re.sub(r"[-+−\d.,'\s()eE]", "", cell)


def _is_data(cells: list[str], units: dict[int, set[str]]) -> bool:
    """Whether numbers outnumber words in the columns of `units`. Above plain numbers, 10Hz is a name."""
    filled = {k: cells[k] for k in units if k < len(cells) and cells[k].strip().lower() not in MISSING}
    numbers = sum(_is_number(cell) and _unit(cell) in units[k] for k, cell in filled.items())
    # As in `time,450,550` or `Samples,600,600`.
    is_label = not _is_number(cells[0]) and (
        is_time_name(cells[0]) or (0 in filled and cells[0][0].isalpha())
    )
    return 2 * len(cells) > max(units) + 1 and 2 * numbers > len(filled) and not is_label


def _counts_columns(cells: list[str]) -> bool:
    """0,1,2 or 1,2,3 is the header of a table whose columns were never named."""
    numbers = [cell for cell in cells if _is_number(cell)]
    counted = ([str(first + k) for k in range(len(numbers))] for first in (0, 1))
    return len(numbers) > 1 and numbers in counted


def _header_cells(cells: list[str], delimiter: str) -> list[str]:
    """Without a comment sign. Over spaces, names may have commas between them, and a unit after each."""
    if delimiter == " " and (cells[0] == "#" or not any(" " in cell for cell in cells)):
        return re.findall(r"[^\s,;#]+(?: [(\[].*?[)\]])?", " ".join(cells))
    return [cell.strip().removeprefix("#").strip() or cell.strip() for cell in cells]


def _header(preamble: list[list[str]], numeric: int, width: int) -> list[list[str]]:
    """The names and the rows below them. Of titles, names and units, the names are the most varied words."""

    def is_name(cell: str) -> bool:
        is_unit = cell.startswith(("(", "[")) or (cell.isalpha() and unit_named_in(cell))
        return bool(_unit(cell)) and not is_unit

    def merit(row: int) -> tuple[bool, int, int]:
        cells = preamble[row]
        words = {cell.casefold() for cell in cells if is_name(cell)}
        return len(cells) >= width - 1, min(len(words), width), row

    full = [k for k, cells in enumerate(preamble) if 2 * sum(map(bool, cells)) >= numeric]
    full = [k for k in full if len(preamble[k]) >= min(numeric, 2)]
    if not full:
        return [[]]
    names, *below = preamble[max(full, key=merit) :]
    return [names, *(cells for cells in below if len(cells) >= width - 1)]
