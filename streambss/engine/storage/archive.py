"""Saved state: nested dataclasses as one `.npz` of plain arrays. Nothing in it is pickled."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from streambss.core.errors import StreambssError

VERSIONS = {"model": 1, "profile": 1}  # by the kind of file
VERSION_KEY = "streambss_{}_version"
LARGEST_BYTES = 256 * 2**20  # unpacked; eight microphones at 192 kHz make about 150 MB


def pack(parts: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """Copies of all their arrays and values."""
    arrays: dict[str, Any] = {VERSION_KEY.format(kind): VERSIONS[kind]}
    for key, part in parts.items():
        arrays.update(_flatten(key, part))
    return arrays


def write(arrays: Mapping[str, Any], destination: str | os.PathLike[str]) -> None:
    """Atomically: a crash leaves the old file or the new one. Only its owner can read it."""
    path = Path(destination)
    temporary = None
    try:
        with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
            temporary = Path(file.name)
            np.savez_compressed(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise StreambssError(f"cannot save {path}: {error.strerror}; choose another place") from error
    finally:
        if temporary:
            temporary.unlink(missing_ok=True)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[Mapping[str, np.ndarray]]:
    """The file's arrays. Whatever then fails to make sense of them is reported as a bad file."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            assert arrays.zip
            if sum(member.file_size for member in arrays.zip.infolist()) > LARGEST_BYTES:
                raise StreambssError(f"{path} unpacks to more than any {kind} does; check the path")
            if (version := int(arrays[VERSION_KEY.format(kind)])) > VERSIONS[kind]:
                raise StreambssError(
                    f"{path} has format {version}, newer than {VERSIONS[kind]}; upgrade streambss"
                )
            yield arrays
    except StreambssError:
        raise
    except OSError as error:
        raise StreambssError(f"cannot read {path}: {error.strerror}; check the path") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise StreambssError(
            f"{path} is not a streambss {kind}, or is damaged; save the {kind} again"
        ) from error


def _flatten(key: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if is_dataclass(value):
        for field in fields(value):
            yield from _flatten(f"{key}.{field.name}", getattr(value, field.name))
    elif isinstance(value, tuple):
        yield f"{key}.length", np.array(len(value))
        for index, item in enumerate(value):
            yield from _flatten(f"{key}.{index}", item)
    elif value is not None:
        yield key, np.array(value, order="C")


def unpack(arrays: Mapping[str, np.ndarray], key: str, kind: Any) -> Any:
    """The part saved under `key`. Its type comes from the caller, never from the file."""
    if get_origin(kind) in (UnionType, Union):  # something or None
        present = any(name == key or name.startswith(f"{key}.") for name in arrays)
        return unpack(arrays, key, get_args(kind)[0]) if present else None
    if get_origin(kind) is tuple:
        length = int(arrays[f"{key}.length"])
        return tuple(unpack(arrays, f"{key}.{index}", get_args(kind)[0]) for index in range(length))
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(
            **{name: unpack(arrays, f"{key}.{name}", of) for name, of in get_type_hints(kind).items()}
        )
    if hasattr(kind, "_fields"):  # a named tuple
        return kind(*(unpack(arrays, f"{key}.{k}", of) for k, of in enumerate(get_type_hints(kind).values())))
    return arrays[key] if kind is np.ndarray else kind(arrays[key].item())
