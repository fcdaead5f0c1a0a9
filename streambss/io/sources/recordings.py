"""Open a file, or standard input, as sound or as a table."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.audio_file import open_audio
from streambss.io.sources.chosen_channels import channel_numbers, with_channels
from streambss.io.sources.source import STANDARD_INPUT, Source, TableOptions, holds_nothing, shown
from streambss.io.sources.tables.rows import ArrayRows, TextRows
from streambss.io.sources.tables.table import Table
from streambss.io.sources.tables.text import HEAD_LINES, LIVE_HEAD_LINES, read_text_table

SUFFIXES = {
    "text": (".csv", ".tsv", ".tab", ".txt", ".dat", ".log"),
    "array": (".npy",),
    "raw": (".pcm", ".raw"),
    "other": (".xlsx", ".xls", ".ods", ".npz", ".mat", ".json", ".parquet"),
}
FIRST_BYTES = {
    "sound": (
        b"RIFF",
        b"RIFX",
        b"RF64",
        b"riff",
        b"FORM",
        b"fLaC",
        b"OggS",
        b"caff",
        b".snd",
        b"ID3",
        b"\xff\xfb",
    ),
    "array": (b"\x93NUM",),
}


@contextmanager
def open_input(name: str, options: TableOptions) -> Iterator[Source]:
    """A file is known by its suffix, and standard input (`-`) by its first bytes."""
    with ExitStack() as stack:
        kind, file = _standard_input() if name == STANDARD_INPUT else _file(name)
        stack.enter_context(file)
        if (kind == "raw" or options.channels) and not options.raw:
            raise StreambssError(
                f"if {shown(name)} is raw PCM, give its form, such as --raw s16le --rate 16000 --channels 2; "
                "any other file has its own channels"
            )
        if kind == "sound" or options.raw:
            if options.time_column or (options.rate_hz and not options.raw):
                raise StreambssError(f"{shown(name)} is sound; --time-column and --rate are for tables")
            numbers = channel_numbers(options.columns, options.model_columns)
            yield with_channels(stack.enter_context(open_audio(file.fileno(), name, options)), numbers)
        elif kind == "array":
            yield Table(ArrayRows(_array(file, name), shown(name)), options, shown(name))
        else:
            # Only names can hold other than ASCII, so a wrong encoding spoils no number.
            text = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
            table = read_text_table(text, shown(name), LIVE_HEAD_LINES if options.is_live else HEAD_LINES)
            yield Table(TextRows(table, shown(name)), options, shown(name))


def _file(name: str) -> tuple[str, BinaryIO]:
    path = Path(name)
    kind = next((kind for kind, ends in SUFFIXES.items() if path.suffix.lower() in ends), "sound")
    if kind == "other":
        raise StreambssError(f"cannot read {path.suffix} files; save {name} as .csv or .npy")
    if path.is_file() and not path.stat().st_size:
        raise holds_nothing(name)
    try:
        return kind, path.open("rb")
    except OSError as error:
        raise StreambssError(f"cannot read {name}: {error.strerror}; check the path") from error


def _standard_input() -> tuple[str, BinaryIO]:
    descriptor, first = os.dup(sys.stdin.fileno()), b""
    while len(first) < 4 and (more := os.read(descriptor, 4 - len(first))):
        first += more
    if not first:
        raise holds_nothing(STANDARD_INPUT)
    try:
        os.lseek(descriptor, -len(first), os.SEEK_CUR)
    except OSError:  # a pipe cannot be rewound, and libsndfile reads only from a descriptor
        source, (descriptor, sink) = descriptor, os.pipe()
        threading.Thread(target=_relay, args=(first, source, sink), daemon=True).start()
    kind = next((kind for kind, starts in FIRST_BYTES.items() if first.startswith(starts)), "text")
    kind = "raw" if kind == "text" and (b"\0" in first or b"\xff" in first) else kind
    return kind, os.fdopen(descriptor, "rb")


def _relay(data: bytes, source: int, sink: int) -> None:
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(sink, data) :] or os.read(source, 2**16)
    os.close(sink)


def _array(file: BinaryIO, name: str) -> np.ndarray:
    try:
        if name == STANDARD_INPUT:
            return np.lib.format.read_array(io.BytesIO(file.read()), allow_pickle=False)
        return np.lib.format.open_memmap(name, "r")
    except (ValueError, EOFError, MemoryError) as error:
        raise StreambssError(
            f"cannot read {shown(name)} ({error}); save an array of numbers with numpy.save"
        ) from error
