"""The `--out` of a command that removes sources: its input, without them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from streambss.cli.inputs import labels_of
from streambss.core.errors import StreambssError
from streambss.core.files import output_file
from streambss.engine.cleaner import Cleaner
from streambss.io.sinks.cleaned_table import CleanedTable, write_header
from streambss.io.sinks.instrument_file import check_recording_output, write_recording
from streambss.io.sinks.row_files import number_rows
from streambss.io.sinks.sound_file import open_sound
from streambss.io.sources.instruments.recording import InstrumentRecording
from streambss.io.sources.source import Source
from streambss.io.sources.tables.table import Table

SampleWriter = Callable[[np.ndarray], None]
Cleaning = Callable[[np.ndarray], np.ndarray]


@contextmanager
def open_cleaned(path: Path, source: Source, cleaner: Cleaner, *, is_whole: bool) -> Iterator[SampleWriter]:
    """Enter it before the source is read, and give the result each of its blocks in turn."""
    kept_rows = 0

    def clean(samples: np.ndarray) -> np.ndarray:
        nonlocal kept_rows
        is_unknown = np.isnan(cleaned := cleaner(samples))
        kept_rows += int(np.count_nonzero((is_unknown & ~np.isnan(samples)).any(axis=1)))
        return np.where(is_unknown, samples, cleaned)

    opener = {".csv": _open_csv, ".wav": _open_sound, ".flac": _open_sound}.get(
        path.suffix.lower(), _open_recording
    )
    with opener(path, source, clean, is_whole) as write:
        yield write
    if kept_rows:
        source.notes.append(f"{kept_rows} row(s) lack a value, so they are in {path} as they were")


@contextmanager
def _open_csv(path: Path, source: Source, clean: Cleaning, is_whole: bool) -> Iterator[SampleWriter]:
    with output_file(path, is_whole) as target, target.open("w", encoding="utf-8", newline="") as file:
        if isinstance(source, Table):
            yield CleanedTable(file, source, clean).write
            return
        units = source.units if isinstance(source, InstrumentRecording) else []
        write_header(file, ["time_s", *labels_of(source)], ["s", *units] if any(units) else [])
        written = 0

        def write(samples: np.ndarray) -> None:
            nonlocal written
            time_s = np.arange(written, written := written + len(samples)) / source.rate_hz
            file.write(number_rows("%.12g" + ",%.10g" * source.channels, time_s, clean(samples)))
            file.flush()

        yield write


@contextmanager
def _open_sound(path: Path, source: Source, clean: Cleaning, is_whole: bool) -> Iterator[SampleWriter]:
    if path.suffix.lower() == ".flac" and source.mode == "sensors":
        raise StreambssError("FLAC would clip measurements to ±1; write .csv or .wav")
    with open_sound(path, source.channels, source.rate_hz, is_atomic=is_whole) as sound:
        yield lambda samples: sound.append(clean(samples))


@contextmanager
def _open_recording(path: Path, source: Source, clean: Cleaning, is_whole: bool) -> Iterator[SampleWriter]:
    check_recording_output(path, source)
    assert isinstance(source, InstrumentRecording)
    parts: list[np.ndarray] = []
    yield lambda samples: parts.append(clean(samples))
    write_recording(path, source, np.vstack(parts))
