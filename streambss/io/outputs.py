"""Files of rows. Whatever has been written is a complete file once it is closed."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Protocol, TextIO

import numpy as np
import soundfile

from streambss.errors import StreambssError
from streambss.io.source import Source

LARGEST_WAV_SAMPLES = 10**9  # four bytes each, and sizes in the header have 32 bits


class RowWriter(Protocol):
    def write(self, time_s: np.ndarray, values: np.ndarray) -> None: ...


class CsvRows:
    """NaN becomes an empty cell."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self._file = file
        self._line = "%.6f" + ",%.7g" * len(columns) + "\n"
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
        # The frame that holds each instant; the quarter keeps rounding errors off the boundaries.
        frames = np.floor(time_s * self._file.samplerate + 0.25).astype(int) - self._file.frames
        aligned = np.zeros((frames[-1] + 1, values.shape[1]), np.float32)
        aligned[frames] = values
        self.append(aligned)

    def append(self, samples: np.ndarray) -> None:
        try:
            self._file.write(np.nan_to_num(samples))
        except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts on a short write
            raise StreambssError(f"cannot write {self._file.name}; check that the disk has room") from error


class _OpenedOnDemand:
    def __init__(self, opened: Callable[[], RowWriter]) -> None:
        self.opened = cache(opened)

    def write(self, time_s: np.ndarray, values: np.ndarray) -> None:
        if len(time_s):
            self.opened().write(time_s, values)


@contextmanager
def open_rows(path: Path, columns: Sequence[str], rate_hz: float) -> Iterator[RowWriter]:
    """CSV or WAV, by the suffix. A failure before the first row leaves `path` untouched."""
    with ExitStack() as stack:

        def opened() -> RowWriter:
            if path.suffix.lower() == ".wav":
                return stack.enter_context(open_wav(path, len(columns), rate_hz))
            return CsvRows(stack.enter_context(path.open("w", encoding="utf-8", newline="")), columns)

        yield (rows := _OpenedOnDemand(opened))
        rows.opened()  # a stream with no rows still has its file


@contextmanager
def open_wav(path: Path, channels: int, rate_hz: float, container: str = "WAV") -> Iterator[WavRows]:
    """In floats, because integer formats clip silently."""
    try:
        file = soundfile.SoundFile(path, "w", round(rate_hz), channels, "FLOAT", format=container)
    except soundfile.LibsndfileError as error:
        raise StreambssError(f"cannot write {path} ({error.error_string}); choose another place") from error
    with file:
        yield WavRows(file)


def open_recording(path: Path, source: Source) -> AbstractContextManager[WavRows]:
    """As RF64, the long form of WAV, unless it is sure to fit."""
    fits = source.length is not None and source.length * source.channels < LARGEST_WAV_SAMPLES
    return open_wav(path, source.channels, source.rate_hz, "WAV" if fits else "RF64")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
