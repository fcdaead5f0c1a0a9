"""Write the rows of a changing set of sources to CSV or sound files."""

import csv
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import Protocol, TextIO

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.files import output_file
from streambss.core.sources import axes_of
from streambss.engine.modes import gives_sound
from streambss.engine.names import Layout, columns_of
from streambss.io.sinks.sound_file import SoundRows, check_sound_rate, open_sound
from streambss.io.sinks.source_paths import is_for_each_source, source_path


class RowWriter(Protocol):
    def write(self, time_s: np.ndarray, values: np.ndarray, sources: Layout) -> None: ...


class CsvRows:
    """NaN becomes an empty cell."""

    def __init__(self, file: TextIO, columns: Sequence[str], exact_times: bool = False) -> None:
        self._file = file
        self._line = ("%.16g" if exact_times else "%.6f") + ",%.7g" * len(columns)
        csv.writer(file, lineterminator="\n").writerow(["time_s", *map(as_text, columns)])

    def write(self, time_s: np.ndarray, values: np.ndarray) -> None:
        self._file.write(number_rows(self._line, time_s, values))
        self._file.flush()


class SourceRows:
    """Follows a changing set of sources: one that left has empty cells, and a new one starts a new table."""

    def __init__(
        self, new_writer: Callable[[Sequence[str]], CsvRows | SoundRows], awaited: Layout | None = None
    ) -> None:
        """`new_writer` starts a table with the given columns. Those of `awaited` are in every table."""
        self._new_writer, self._awaited = new_writer, awaited or {}
        self._writer: CsvRows | SoundRows | None = None
        self._sources: Layout = {}
        self.rows_written = 0

    def write(self, time_s: np.ndarray, values: np.ndarray, sources: Layout) -> None:
        if not len(time_s):
            return
        if self._writer is None or not sources.items() <= self._sources.items():
            self._sources = {**sources, **self._awaited}
            self._writer = self._new_writer(columns_of(self._sources))
        if list(sources) != list(self._sources):
            columns = columns_of(self._sources)
            widened = np.full((len(values), len(columns)), np.nan)
            widened[:, list(map(columns.index, columns_of(sources)))] = values
            values = widened
        self._writer.write(time_s, values)
        self.rows_written += len(time_s)


class SourceFiles:
    """Gives each source's columns to a writer of its own, which starts when the source first appears."""

    def __init__(self, new_writer: Callable[[str], RowWriter]) -> None:
        self._writer_for = cache(new_writer)
        self.rows_written = 0

    def write(self, time_s: np.ndarray, values: np.ndarray, sources: Layout) -> None:
        if not len(time_s):
            return
        for (name, columns), own in zip(
            sources.items(), axes_of(tuple(map(len, sources.values()))), strict=True
        ):
            self._writer_for(name).write(time_s, values[:, own], {name: columns})
        self.rows_written += len(time_s)


@contextmanager
def open_rows(
    path: Path,
    rate_hz: float,
    mode: str,
    *,
    awaited: Layout | None = None,
    exact_times: bool = False,
    is_atomic: bool = False,
    moved: Callable[[Path], None] = lambda _: None,
    replaceable: Collection[str] = (),
) -> Iterator[SourceRows | SourceFiles]:
    """In the format of the suffix. `path` is untouched until the first row or, if `is_atomic`, the last.

    When a new source needs new columns, writing moves to a numbered file that does not exist yet, and `moved`
    is called with its path.

    With `{name}` in `path`, each source has a file. Only those of the `replaceable` sources may take the
    place of existing files; any other source moves to a numbered file likewise.
    """
    if is_sound := path.suffix.lower() != ".csv":
        check_sound_rate(path, rate_hz)
    if path.suffix.lower() == ".flac" and not gives_sound(mode):
        raise StreambssError(
            f"{mode} mode gives states, which FLAC would clip; write .csv or .wav, or use room mode"
        )
    written: list[Path] = []

    def rows_in(wanted: Path, may_replace: bool, awaited: Layout | None = None) -> SourceRows:
        stack = files.enter_context(ExitStack())

        def new_writer(columns: Sequence[str]) -> CsvRows | SoundRows:
            stack.close()
            written.append(own := unused_path(wanted, written, may_replace))
            if own != wanted:
                moved(own)
            if is_sound:
                return stack.enter_context(open_sound(own, len(columns), rate_hz, is_atomic=is_atomic))
            return stack.enter_context(open_csv(own, columns, exact_times=exact_times, is_atomic=is_atomic))

        return SourceRows(new_writer, awaited)

    with ExitStack() as files:
        if is_for_each_source(path):
            yield SourceFiles(lambda name: rows_in(source_path(path, name), name in replaceable))
        else:
            yield rows_in(path, True, awaited)


@contextmanager
def open_csv(
    path: Path, columns: Sequence[str], *, exact_times: bool = False, is_atomic: bool = False
) -> Iterator[CsvRows]:
    with output_file(path, is_atomic) as target, target.open("w", encoding="utf-8", newline="") as file:
        yield CsvRows(file, columns, exact_times)


def unused_path(path: Path, taken: Collection[Path] = (), may_replace: bool = False) -> Path:
    """`path` or, if that exists or is `taken`, the first of name-2, name-3 and so on that is free."""
    names = {own.name.casefold() for own in taken}  # some file systems ignore case
    numbered = (path.with_stem(f"{path.stem}-{k}") if k > 1 else path for k in count(1))
    free = (own for own in numbered if own.name.casefold() not in names)
    return next(own for own in free if (may_replace and own == path) or not own.exists())


def number_rows(line: str, *columns: np.ndarray) -> str:
    """A `line` for each row, with NaN left empty. One call is several times quicker than `np.savetxt`."""
    values = np.column_stack(columns)
    return (f"{line}\n" * len(values) % tuple(values.ravel().tolist())).replace("nan", "")


def as_text(cell: str) -> str:
    """Escape a cell that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
