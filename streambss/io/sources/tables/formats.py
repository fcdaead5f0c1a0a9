"""From a file of text, a workbook or a NumPy array to its columns."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import chain, islice

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.input_file import InputFile
from streambss.io.sources.source import DECIMAL_MARKS, TableOptions
from streambss.io.sources.tables.cells import CellRows
from streambss.io.sources.tables.layout import HEAD_LINES, Line, numeric_share
from streambss.io.sources.tables.rows import ArrayRows, TableRows

LIVE_HEAD_LINES = 30
LONGEST_LINE = 100_000
DELIMITERS = "\t;,| "  # the earlier wins a tie
SERIAL_MONITOR = re.compile(r"^[\d:.]{12} -> ")  # the Arduino IDE's stamp, of arrival and so no use
HALF_DAY = re.compile(r"(:\d[\d.]*) ([AP]M\b)")  # whose space separates no columns
NOTES_SHARE = 0.1  # a sheet with fewer cells than this share of the largest holds only notes


def text_rows(file: InputFile, options: TableOptions) -> TableRows:
    head_lines = LIVE_HEAD_LINES if options.is_live else HEAD_LINES
    texts = _texts(file)
    first = list(islice(texts, head_lines))
    later = first[len(first) // 2 :]
    has_bare_commas = options.decimal == "comma" and '"' not in "".join(later)
    delimiters = DELIMITERS.replace(",", "") if has_bare_commas else DELIMITERS

    def merit(mark: str) -> list[float]:
        with suppress(csv.Error):
            return [numeric_share(_split(some, mark)) for some in (later, first)]
        return []

    delimiter = max(delimiters, key=merit)
    return CellRows(
        _lines(chain(first, texts), delimiter, file.name),
        file.name,
        DECIMAL_MARKS.get(options.decimal or ""),
        delimiter,
        quotes_rows=first[-1].startswith('"'),
        known_lines=None if options.is_whole or file.is_regular else head_lines,
    )


def workbook_rows(file: InputFile, options: TableOptions) -> TableRows:
    import pandas as pd

    try:
        sheets = pd.read_excel(
            file.stream, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except Exception as error:  # calamine has an error of its own for each kind of damage
        raise StreambssError(f"cannot read {file.name} ({error}); save it again as .xlsx or .csv") from error
    largest = max(sheet.size for sheet in sheets.values())
    names = [name for name, sheet in sheets.items() if sheet.size >= NOTES_SHARE * largest]
    if (chosen := options.sheet or (names[0] if len(names) == 1 else None)) not in sheets:
        raise StreambssError(f"{file.name} has the sheets {str(list(sheets))[1:-1]}; choose one with --sheet")

    def text(cell: object) -> str:
        if isinstance(cell, timedelta):
            return str(pd.Timestamp(0) + cell)
        return f"{cell:.16e}" if isinstance(cell, float) else str(cell)  # which cannot be read as thousands

    lines = (Line(k + 1, cells) for k, cells in enumerate(sheets[chosen].map(text).to_numpy().tolist()))
    return CellRows(lines, file.name, DECIMAL_MARKS.get(options.decimal or ""), delimiter="")


def array_rows(file: InputFile, options: TableOptions) -> TableRows:
    try:
        array = np.load(file.path, "r") if file.path else np.load(io.BytesIO(file.stream.read()))
        return ArrayRows(np.asarray(array), file.name)
    except StreambssError:
        raise
    except (ValueError, EOFError, MemoryError) as error:
        raise StreambssError(f"cannot read {file.name}; save an array of numbers with numpy.save") from error


READERS: dict[str, Callable[[InputFile, TableOptions], TableRows]] = {
    "text": text_rows,
    "workbook": workbook_rows,
    "array": array_rows,
}


def _texts(file: InputFile) -> Iterator[str]:
    # Only names and units can hold other than ASCII, so a wrong encoding spoils no number.
    stream = io.TextIOWrapper(io.BufferedReader(file.stream), "utf-8-sig", "replace", newline="")
    if 4 * file.head.count(0) > len(file.head):
        raise StreambssError(f"{file.name} is not UTF-8 text; save it as CSV UTF-8")
    yield (text := stream.readline(LONGEST_LINE))
    while len(text) < LONGEST_LINE and (text := stream.readline(LONGEST_LINE)):
        yield text
    if text:
        raise StreambssError(
            f"{file.name} has a line of over {LONGEST_LINE} characters; give each sample a row"
        )


def _split(texts: Iterable[str], delimiter: str) -> Iterator[Line]:
    texts = (SERIAL_MONITOR.sub("", text) if " -> " in text else text for text in texts)
    if delimiter == " ":
        texts = (HALF_DAY.sub(r"\1\2", text.strip()) for text in texts)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    return (Line(reader.line_num, cells) for cells in reader)


def _lines(texts: Iterable[str], delimiter: str, name: str) -> Iterator[Line]:
    """A quoted cell may have several lines, but not whole rows."""
    last = 0
    with suppress(csv.Error):  # raised for a cell that is longer than any line
        for line in _split(texts, delimiter):
            if line.number > last + 1 and "".join(line.cells).count(delimiter) >= max(len(line.cells) - 1, 1):
                break
            last = line.number
            yield line
        else:
            return
    raise StreambssError(f"{name}, line {last + 1}: a quote is not closed; close it, or remove it")
