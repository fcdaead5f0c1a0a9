"""Recordings, read in blocks."""

import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import soundfile

from streambss.errors import StreambssError
from streambss.io.source import Block

STANDARD_INPUT = "-"


class AudioFile:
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
            raise _empty(self._name)


@contextmanager
def open_audio(name: str) -> Iterator[AudioFile]:
    """Any format that libsndfile reads. `-` is standard input."""
    if Path(name).suffix.lower() in (".csv", ".tsv", ".npy", ".npz", ".xlsx"):
        raise StreambssError(f"{name} is not audio; save it as multichannel WAV, or pass it in Python")
    with ExitStack() as stack:
        if name == STANDARD_INPUT:
            descriptor = sys.stdin.fileno()
        else:
            try:
                descriptor = stack.enter_context(Path(name).open("rb")).fileno()
            except OSError as error:
                raise StreambssError(f"cannot read {name}: {error.strerror}; check the path") from error
            if Path(name).is_file() and not Path(name).stat().st_size:
                raise _empty(name)
        try:
            file = stack.enter_context(soundfile.SoundFile(descriptor, closefd=False))
        except soundfile.LibsndfileError as error:
            raise _unreadable(name, error) from error
        if not file.frames:
            raise _empty(name)
        yield AudioFile(file, name)


def _shown(name: str) -> str:
    return "standard input" if name == STANDARD_INPUT else name


def _empty(name: str) -> StreambssError:
    return StreambssError(f"{_shown(name)} holds no samples; check how it was recorded")


def _unreadable(name: str, error: soundfile.LibsndfileError, where: str = "") -> StreambssError:
    return StreambssError(
        f"cannot read {_shown(name)} as audio{where} ({error.error_string.rstrip('.')}); "
        f"if it is sound, convert it: ffmpeg -i {shlex.quote(name)} converted.wav"
    )
