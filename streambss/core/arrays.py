"""Saved state as plain named arrays: what `to_arrays` returns, and what `from_arrays` reads.

Every key is always written, even for a part that is absent, so a missing or unknown key means damage.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

# A tuple is saved as one vector. A list holds parts that each have keys of their own.
Value: TypeAlias = "np.ndarray | float | str | tuple[float, ...] | tuple[str, ...] | Arrays | list[Arrays]"
Arrays: TypeAlias = Mapping[str, Value]


class FormatError(ValueError):
    """The saved arrays are not those of the format. The message says which key is at fault."""


class Saveable(Protocol):
    def to_arrays(self) -> Arrays: ...


def optional(part: Saveable | None) -> Arrays:
    """The counterpart of `ArrayReader.optional`."""
    return {"present": False} if part is None else {"present": True, **part.to_arrays()}


def flattened(arrays: Arrays, prefix: str = "") -> dict[str, np.ndarray]:
    """Copies of the values, under keys such as `chart.views.0.axes`."""
    flat = {}
    for key, value in arrays.items():
        if isinstance(value, list):
            value = {"length": len(value), **{str(k): part for k, part in enumerate(value)}}
        if isinstance(value, Mapping):
            flat.update(flattened(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = np.array(value, order="C")
    return flat


class ArrayReader:
    """Checks each value's type and shape, because the Numba kernels do not check their indices.

    Reading a key removes it from `unread`, so any key that remains at the end is unknown to the format.
    """

    def __init__(self, unread: dict[str, np.ndarray], prefix: str = "") -> None:
        self._unread, self._prefix = unread, prefix

    def part(self, key: str) -> "ArrayReader":
        return ArrayReader(self._unread, f"{self._prefix}{key}.")

    def optional(self, key: str) -> "ArrayReader | None":
        return self.part(key) if self.flag(f"{key}.present") else None

    def parts(self, key: str) -> Iterator["ArrayReader"]:
        return (self.part(f"{key}.{k}") for k in range(self.integer(f"{key}.length", least=0)))

    def array(self, key: str, *shape: int | None, dtype: DTypeLike = float) -> np.ndarray:
        """`None` in `shape` allows any length along that axis."""
        value = self._take(key, "biufc", shape)
        self.require(value.dtype == dtype, key, f"holds {value.dtype}, not {np.dtype(dtype)}")
        return np.ascontiguousarray(value)

    def flag(self, key: str) -> bool:
        return bool(self._take(key, "b", ()))

    def integer(self, key: str, least: float = -math.inf) -> int:
        value = int(self._take(key, "i", ()))
        self.require(value >= least, key, f"is under {least}")
        return value

    def number(self, key: str) -> float:
        return float(self._take(key, "if", ()))

    def text(self, key: str) -> str:
        return str(self._take(key, "U", ()))

    def integers(self, key: str, least: int = 0) -> tuple[int, ...]:
        values = tuple(self._take(key, "i", (None,)).tolist())
        self.require(all(value >= least for value in values), key, f"has a value under {least}")
        return values

    def numbers(self, key: str) -> tuple[float, ...]:
        return tuple(self._take(key, "if", (None,)).tolist())

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self._take(key, "U", (None,)).tolist())

    def require(self, holds: bool, key: str, problem: str = "does not fit the other arrays") -> None:
        if not holds:
            raise FormatError(f"{self._prefix + key!r} {problem}")

    def require_all_read(self) -> None:
        for key in self._unread:
            raise FormatError(f"{key!r:.80} is no part of the format")

    def _take(self, key: str, kinds: str, shape: tuple[int | None, ...]) -> np.ndarray:
        self.require(self._prefix + key in self._unread, key, "is missing")
        value = self._unread.pop(self._prefix + key)
        fits = value.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True)
        )
        self.require(fits, key, f"has the wrong shape, {value.shape}")
        self.require(value.dtype.kind in kinds or not value.size, key, f"has the wrong type, {value.dtype}")
        return value
