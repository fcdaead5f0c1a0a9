"""Writing files, so that a crash or a full disk loses nothing."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streambss.core.errors import StreambssError


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yields an empty file beside `path`, which takes its place if the block ends without an error.

    The new file has the old one's permissions. If `private`, only its owner may open it.
    """
    if path.exists() and not path.is_file():  # a named pipe or a device cannot be replaced
        yield path
        return
    path = path.resolve()  # replace a symbolic link's target, and not the link
    aside = path.with_name(f".{uuid.uuid4().hex[:8]}.part{path.suffix}")
    old_mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o666
    try:
        aside.touch(0o600 if private else old_mode | 0o600, exist_ok=False)
        yield aside
        with aside.open("r+b") as file:
            os.fsync(file.fileno())
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


@contextmanager
def output_file(path: Path, is_atomic: bool) -> Iterator[Path]:
    """Where to write `path`. A stream is written in place, so that its rows outlive a kill."""
    with reporting_full_disk(path):
        with replacing(path) as aside:
            if is_atomic:
                yield aside
        if not is_atomic:  # `path` is now a new file, because the old one may be this stream's input
            yield path


@contextmanager
def reporting_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise StreambssError(
            f"cannot write {path}: {error.strerror}; check that the disk has room"
        ) from error
