"""Sound files, read in blocks."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import soundfile

from streambss.core.errors import StreambssError
from streambss.io.sources.raw_formats import RAW_FORMATS
from streambss.io.sources.source import Block, TableOptions, holds_nothing, shown


class AudioFile:
    mode: str | None = None

    def __init__(self, file: soundfile.SoundFile, name: str) -> None:
        self._file, self._name = file, name
        self.rate_hz: float = file.samplerate
        self.channels: int = file.channels
        self.length: int | None = file.frames if file.seekable() else None  # a pipe's header is a guess

    def blocks(self, size: int) -> Iterator[Block]:
        read = 0
        try:
            while len(samples := self._file.read(size, always_2d=True)):
                read += len(samples)
                yield Block(samples, time.perf_counter())
        except soundfile.LibsndfileError as error:
            raise _unreadable(self._name, error, f" past {read / self.rate_hz:.1f} s") from error
        if not read:
            raise holds_nothing(self._name)


@contextmanager
def open_audio(descriptor: int, name: str, options: TableOptions) -> Iterator[AudioFile]:
    """Any format that libsndfile reads."""
    try:
        file = soundfile.SoundFile(descriptor, closefd=False, **_raw_form(options))
    except soundfile.LibsndfileError as error:
        raise _unreadable(name, error) from error
    with file:
        if not file.frames:
            raise holds_nothing(name)
        yield AudioFile(file, name)


def _raw_form(options: TableOptions) -> dict[str, Any]:
    if options.raw is None:
        return {}
    rate_hz = options.rate_hz or options.model_rate_hz
    if not (rate_hz and rate_hz % 1 == 0 and rate_hz < 2**31 and options.channels):
        raise StreambssError(
            "raw PCM does not say its own rate and channels; give a whole --rate, and --channels"
        )
    form = {"format": "RAW", "subtype": RAW_FORMATS[options.raw], "endian": "LITTLE"}
    return {**form, "samplerate": int(rate_hz), "channels": options.channels}


def _unreadable(name: str, error: soundfile.LibsndfileError, where: str = "") -> StreambssError:
    return StreambssError(
        f"cannot read {shown(name)} as audio{where} ({error.error_string.rstrip('.')}); "
        f"if it is sound, convert it: ffmpeg -i {shlex.quote(name)} converted.wav; name a table .csv"
    )
