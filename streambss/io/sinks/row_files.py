"""Write the rows of a changing set of sources to CSV or sound files."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Protocol, TextIO

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.files import output_file
from streambss.engine.modes import gives_sound
from streambss.engine.names import Layout, columns_of
from streambss.io.sinks.sound_file import SoundRows, check_sound_rate, open_sound


class RowWriter(Protocol):
    def write(self, time_s: np.ndarray, values: np.ndarray, sources: Layout) -> None: ...


class CsvRows:
    """NaN becomes an empty cell."""

    def __init__(self, file: TextIO, columns: Sequence[str], exact_times: bool = False) -> None:
        self._file = file
        self._line = ("%.16g" if exact_times else "%.6f") + ",%.7g" * len(columns) + "\n"
        csv.writer(file, lineterminator="\n").writerow(["time_s", *map(_as_text, columns)])

    def write(self, time_s: np.ndarray, values: np.ndarray) -> None:
        # One formatting call for all rows is several times quicker than `np.savetxt`.
        text = self._line * len(time_s) % tuple(np.column_stack([time_s, values]).ravel().tolist())
        self._file.write(text.replace("nan", ""))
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
) -> Iterator[SourceRows]:
    """In the format of the suffix. `path` is untouched until the first row or, if `is_atomic`, the last.

    When a new source needs new columns, writing moves to a numbered file that does not exist yet, and `moved`
    is called with its path.
    """
    paths: list[Path] = []
    if is_sound := path.suffix.lower() != ".csv":
        check_sound_rate(path, rate_hz)
    if path.suffix.lower() == ".flac" and not gives_sound(mode):
        raise StreambssError(
            f"{mode} mode gives states, which FLAC would clip; write .csv or .wav, or use room mode"
        )
    with ExitStack() as stack:

        def new_writer(columns: Sequence[str]) -> CsvRows | SoundRows:
            stack.close()
            paths.append(unused_path(path) if paths else path)
            if len(paths) > 1:
                moved(paths[-1])
            if is_sound:
                return stack.enter_context(open_sound(paths[-1], len(columns), rate_hz, is_atomic=is_atomic))
            return stack.enter_context(
                open_csv(paths[-1], columns, exact_times=exact_times, is_atomic=is_atomic)
            )

        yield SourceRows(new_writer, awaited)


@contextmanager
def open_csv(
    path: Path, columns: Sequence[str], *, exact_times: bool = False, is_atomic: bool = False
) -> Iterator[CsvRows]:
    with output_file(path, is_atomic) as target, target.open("w", encoding="utf-8", newline="") as file:
        yield CsvRows(file, columns, exact_times)


def unused_path(path: Path) -> Path:
    """`path` or, if that exists, the first of name-2, name-3 and so on that does not."""
    numbered = (path.with_stem(f"{path.stem}-{k}") if k > 1 else path for k in count(1))
    return next(candidate for candidate in numbered if not candidate.exists())


def _as_text(cell: str) -> str:
    """Escape a cell that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
