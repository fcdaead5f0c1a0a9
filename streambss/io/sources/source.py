"""What every input offers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from streambss.core.errors import StreambssError

if TYPE_CHECKING:  # `--help` imports this file
    import numpy as np

STANDARD_INPUT = "-"
RAW_FORMATS = {"s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4, "u8": 1}  # as FFmpeg calls them, and bytes
DECIMAL_MARKS = {"point": ".", "comma": ","}
TIME_UNITS_S = {"d": 86_400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
DATE_ORDERS = ("day-first", "month-first", "year-first")


class Block(NamedTuple):
    samples: "np.ndarray"  # (samples, channels); NaN where they were lost
    arrived: float  # by `time.perf_counter`
    fault: str | None = None  # what is wrong with the input, while anything is


class Source(Protocol):
    rate_hz: float
    channels: int
    mode: str | None  # that its samples call for, if the rate does not tell
    channel_names: tuple[str, ...]  # by which a model finds them in another input; empty if they have none
    length: int | None  # in samples, where that is known
    notes: list[str]  # what the summary must tell of the input, once it has been read

    def blocks(self, size: int) -> Iterator[Block]:
        """Blocks of about `size` samples, to the end of the input."""


@dataclass(frozen=True)
class TableOptions:
    columns: tuple[str, ...] | None = None  # names, numbers from 1, or ranges of numbers
    time_column: str | None = None
    rate_hz: float | None = None
    channels: int | None = None  # of raw PCM
    raw: str | None = None  # its format
    decimal: str | None = None  # one of `DECIMAL_MARKS`
    time_unit: str | None = None  # one of `TIME_UNITS_S`
    dates: str | None = None  # one of `DATE_ORDERS`
    sheet: str | None = None
    model_rate_hz: float | None = None  # stands in for `rate_hz`
    model_columns: tuple[str, ...] = ()  # and for `columns`, in a table that names its own
    is_stamped: bool = False  # so that no rate can stand in for a time column
    is_whole: bool = True  # whether a pipe may be read to its end before the first block
    is_live: bool = False  # whether each sample is wanted as soon as it comes

    @property
    def is_for_a_table(self) -> bool:
        rate_hz = None if self.raw else self.rate_hz
        return any((self.time_column, rate_hz, self.decimal, self.time_unit, self.dates, self.sheet))


def holds_nothing(name: str) -> StreambssError:
    return StreambssError(f"{name} holds no samples; check how it was recorded")


def number_range(text: str) -> range:
    """The numbers that `3` or `2-7` stand for, which count from 1. Empty for any other text."""
    numbers = re.fullmatch(r"\s*(\d{1,6})(?:-(\d{1,6}))?\s*", text)
    return (
        range(int(numbers[1]), int(numbers[2] or numbers[1]) + 1) if numbers and int(numbers[1]) else range(0)
    )


def numbered_channels(channels: int) -> tuple[str, ...]:
    return tuple(str(k + 1) for k in range(channels))
