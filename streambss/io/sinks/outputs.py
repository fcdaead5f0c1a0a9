"""Write rows to CSV or WAV files. A file is complete and valid whenever it is closed."""

import csv
import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Protocol, TextIO

import numpy as np
import soundfile

from streambss.core.errors import StreambssError
from streambss.engine.names import Layout, columns_of
from streambss.io.sources.source import Source

LARGEST_WAV_SAMPLES = 10**9  # four bytes each, and sizes in the header have 32 bits
SILENCE_AT_ONCE = 2**18  # samples written at a time to fill a gap, which bounds the memory used
SFC_SET_UPDATE_HEADER_AUTO = 0x1061  # a libsndfile command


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


class WavRows:
    """A channel for each column, aligned with the input: missing rows are zero."""

    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file = file

    def write(self, time_s: np.ndarray, values: np.ndarray) -> None:
        # The sample that holds each instant. Adding a quarter keeps rounding errors off the boundaries.
        positions = np.floor(time_s * self._file.samplerate + 0.25).astype(int) - self._file.frames
        for missing in range(positions[0], 0, -SILENCE_AT_ONCE):  # hours, for a late subscriber
            self.append(np.zeros((min(missing, SILENCE_AT_ONCE), values.shape[1]), np.float32))
        positions -= max(positions[0], 0)
        aligned = np.zeros((positions[-1] + 1, values.shape[1]), np.float32)
        aligned[positions] = values
        self.append(aligned)

    def append(self, samples: np.ndarray) -> None:
        try:
            self._file.write(np.nan_to_num(samples))
        except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts on a short write
            raise StreambssError(f"cannot write {self._file.name}; check that the disk has room") from error


class SourceRows:
    """Follows a changing set of sources: one that left has empty cells, and a new one starts a new table."""

    def __init__(
        self, new_writer: Callable[[Sequence[str]], CsvRows | WavRows], awaited: Layout | None = None
    ) -> None:
        """`new_writer` starts a table with the given columns. Those of `awaited` are in every table."""
        self._new_writer, self._awaited = new_writer, awaited or {}
        self._writer: CsvRows | WavRows | None = None
        self._sources: Layout = {}

    def begin(self, sources: Layout) -> CsvRows | WavRows:
        if self._writer is None or not sources.items() <= self._sources.items():
            self._sources = {**sources, **self._awaited}
            self._writer = self._new_writer(columns_of(self._sources))
        return self._writer

    def write(self, time_s: np.ndarray, values: np.ndarray, sources: Layout) -> None:
        if not len(time_s):
            return
        writer = self.begin(sources)
        if list(sources) != list(self._sources):
            columns = columns_of(self._sources)
            widened = np.full((len(values), len(columns)), np.nan)
            widened[:, list(map(columns.index, columns_of(sources)))] = values
            values = widened
        writer.write(time_s, values)


@contextmanager
def open_rows(
    path: Path,
    rate_hz: float,
    sources: Layout,
    *,
    awaited: Layout | None = None,
    exact_times: bool = False,
    is_long: bool = False,
    moved: Callable[[Path], None] = lambda _: None,
) -> Iterator[RowWriter]:
    """Write CSV or WAV, according to the suffix. A failure before the first row leaves `path` untouched.

    When a new source needs new columns, writing moves to a numbered file that does not exist yet, and `moved`
    is called with its path. A stream with no rows still gets a file, with the columns of `sources`.
    """
    paths: list[Path] = []
    if is_wav := path.suffix.lower() == ".wav":
        _check_wav_rate(path, rate_hz)
    with _reporting_full_disk(path), ExitStack() as stack:

        def new_writer(columns: Sequence[str]) -> CsvRows | WavRows:
            stack.close()
            paths.append(unused_path(path) if paths else path)
            if len(paths) > 1:
                moved(paths[-1])
            if is_wav:
                return stack.enter_context(open_wav(paths[-1], max(len(columns), 1), rate_hz, is_long))
            return CsvRows(
                stack.enter_context(paths[-1].open("w", encoding="utf-8", newline="")), columns, exact_times
            )

        yield (rows := SourceRows(new_writer, awaited))
        if not paths:
            rows.begin(sources)


@contextmanager
def _reporting_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise StreambssError(
            f"cannot write {path}: {error.strerror}; check that the disk has room"
        ) from error


def unused_path(path: Path) -> Path:
    """`path` or, if that exists, the first of name-2, name-3 and so on that does not."""
    numbered = (path.with_stem(f"{path.stem}-{k}") if k > 1 else path for k in count(1))
    return next(candidate for candidate in numbered if not candidate.exists())


@contextmanager
def open_wav(path: Path, channels: int, rate_hz: float, is_long: bool = False) -> Iterator[WavRows]:
    """Samples are floats, because integer formats clip silently. `is_long` picks RF64, for over 4 GB."""
    _check_wav_rate(path, rate_hz)
    try:
        file = soundfile.SoundFile(
            path, "w", int(rate_hz), channels, "FLOAT", format="RF64" if is_long else "WAV"
        )
    except soundfile.LibsndfileError as error:
        raise StreambssError(f"cannot write {path} ({error.error_string}); choose another place") from error
    with file:
        # Update the header at each write, so the file stays valid if we are killed. soundfile has no public
        # call for this.

        soundfile._snd.sf_command(file._file, SFC_SET_UPDATE_HEADER_AUTO, soundfile._ffi.NULL, True)
        yield WavRows(file)


def open_recording(path: Path, source: Source) -> AbstractContextManager[WavRows]:
    return open_wav(path, source.channels, source.rate_hz, not fits_in_wav(source))


def fits_in_wav(source: Source) -> bool:
    return source.length is not None and source.length * source.channels < LARGEST_WAV_SAMPLES


def _check_wav_rate(path: Path, rate_hz: float) -> None:
    if rate_hz % 1:
        raise StreambssError(
            f"{path} cannot hold {rate_hz:g} rows a second, for WAV needs a whole number; "
            "write a .csv file, or give a table a whole --rate"
        )


def _as_text(cell: str) -> str:
    """Escape a cell that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
