"""Where a table's data begin, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from streambss.core.errors import StreambssError
from streambss.io.sources.tables.numbers import LOOKS_NUMERIC, MISSING
from streambss.io.sources.tables.time_units import unit_named_in

HEAD_LINES = 200
HEADER_LINES = 3  # names, with units or groups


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
    typical = [line.cells for line in head[len(head) // 2 :]]  # data, whatever titles come first
    counts = Counter(k for cells in typical for k, cell in enumerate(cells) if _is_number(cell))
    if not (numeric := [k for k, count in counts.items() if 2 * count >= len(typical)]):
        raise StreambssError(f"{name} holds no column of numbers; save it as CSV with a row for each sample")
    cell_units = {k: {"", *(_unit(cell) for cells in typical for cell in cells[k : k + 1])} for k in numeric}
    width = Counter(map(len, typical)).most_common(1)[0][0]
    start = next((k for k, line in enumerate(head) if _is_data(line.cells, cell_units)), 0)
    start += start + 1 < len(head) and _counts_columns(head[start].cells)
    names, *below = _header([line.cells for line in head[:start]], len(numeric))
    counts_rows = delimiter != "," and head[start].cells[0] == "1" and typical[0][0] == str(len(head) // 2)
    has_row_names = 0 < len(names) == width - 1 and (quotes_rows or counts_rows)
    # 0,5 under a single name is one number.
    if (
        start
        and not names
        and delimiter == ","
        and all(re.fullmatch(r"-?\d+,\d+", ",".join(c)) for c in typical)
    ):
        names = head[start - 1].cells
    if names and len(names) + has_row_names <= max(numeric):
        raise StreambssError(
            f"{name} has {len(names)} names over {width} columns; name each, and if commas are "
            "decimal marks, separate the columns with semicolons and give --decimal comma"
        )
    names += [""] * (width - has_row_names - len(names))
    units = [" ".join(cell for cells in below for cell in cells[k : k + 1]) for k in range(len(names))]
    return TableLayout(start, names, units, has_row_names)


def _is_number(cell: str) -> bool:
    return bool(LOOKS_NUMERIC.fullmatch(cell.strip()))


def _unit(cell: str) -> str:
    return re.sub(r"[-+−\d.,'\s()eE]", "", cell)


def _is_data(cells: list[str], units: dict[int, set[str]]) -> bool:
    """Whether numbers outnumber words in the columns of `units`. Above plain numbers, 10Hz is a name."""
    filled = {k: cells[k] for k in units if k < len(cells) and cells[k].strip().lower() not in MISSING}
    numbers = sum(_is_number(cell) and _unit(cell) in units[k] for k, cell in filled.items())
    return 2 * len(cells) > max(units) + 1 and 2 * numbers > len(filled)


def _counts_columns(cells: list[str]) -> bool:
    """0,1,2 or 1,2,3 is the header of a table whose columns were never named."""
    numbers = [cell for cell in cells if _is_number(cell)]
    return len(numbers) > 1 and any(
        numbers == [str(k + first) for k in range(len(numbers))] for first in (0, 1)
    )


def _header(preamble: list[list[str]], least: int) -> list[list[str]]:
    """The names and the rows below them. Of titles, names and units, the names are the most varied words."""
    uncommented = [cells[cells[0].strip() == "#" :] for cells in preamble[-HEADER_LINES:]]
    rows = [[cell.strip().removeprefix("#").strip() for cell in cells] for cells in uncommented]
    full = [cells for cells in rows if 2 * sum(map(bool, cells)) >= least and len(cells) >= min(least, 2)]

    def is_name(cell: str) -> bool:
        is_unit = cell.startswith(("(", "[")) or (cell.isalpha() and unit_named_in(cell))
        return bool(_unit(cell)) and not is_unit

    def words(cells: list[str]) -> int:
        return len({cell.casefold() for cell in cells if is_name(cell)})

    return full[max(reversed(range(len(full))), key=lambda k: words(full[k])) :] if full else [[]]
