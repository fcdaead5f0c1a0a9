"""Model and profile files: one `.npz` of plain arrays each. Nothing in them is pickled."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, FormatError, flattened
from streambss.core.errors import StreambssError
from streambss.core.files import replacing
from streambss.engine.storage.migrations import migrated, present_version

VERSION_KEY = "streambss_{}_version"  # by the kind of file: "model" or "profile"
LARGEST_BYTES = 640 * 2**20  # unpacked; eight sources at 192 kHz, with their echo kept, make about 520 MB


def pack(arrays: Arrays, kind: str) -> dict[str, np.ndarray]:
    """Copies, ready for `write`."""
    return flattened({VERSION_KEY.format(kind): present_version(kind), **arrays})


def write(arrays: Mapping[str, np.ndarray], destination: str | os.PathLike[str]) -> None:
    """Atomically: a crash leaves the old file or the new one. Only its owner can read it."""
    try:
        with replacing(Path(destination), private=True) as aside, aside.open("wb") as file:
            np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    except OSError as error:
        raise StreambssError(f"cannot save {destination}: {error.strerror}; choose another place") from error


@contextmanager
def reading(path: Path, kind: str) -> Iterator[ArrayReader]:
    """The file's arrays in the present format. The caller must read every one of them."""
    arrays = _unzipped(path, kind)
    try:
        version = ArrayReader(arrays).integer(VERSION_KEY.format(kind), least=1)
    except FormatError as error:
        raise _damaged(path, kind) from error
    if version > present_version(kind):
        raise StreambssError(
            f"{path} has format {version}, newer than {present_version(kind)}; upgrade streambss"
        )
    try:
        yield (saved := ArrayReader(migrated(arrays, kind, version)))
        saved.require_all_read()
    except (FormatError, StreambssError) as error:
        raise _damaged(path, kind, f" ({error})") from error
    except (ValueError, LookupError, TypeError) as error:
        raise _damaged(path, kind) from error


def _unzipped(path: Path, kind: str) -> dict[str, np.ndarray]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise StreambssError(f"cannot read {path}: {error.strerror}; check the path") from error
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            assert arrays.zip
            if sum(member.file_size for member in arrays.zip.infolist()) <= LARGEST_BYTES:
                return {key: np.asarray(value) for key, value in arrays.items()}
    except Exception as error:  # zipfile and NumPy raise a dozen kinds of error for damaged bytes
        raise _damaged(path, kind) from error
    raise StreambssError(f"{path} unpacks to more than any {kind} does, or is damaged; check the path")


def _damaged(path: Path, kind: str, detail: str = "") -> StreambssError:
    return StreambssError(f"{path} is not a streambss {kind}, or is damaged{detail}; save the {kind} again")
