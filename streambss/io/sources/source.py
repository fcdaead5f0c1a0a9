"""What every input offers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from streambss.core.errors import StreambssError

STANDARD_INPUT = "-"


class Block(NamedTuple):
    samples: np.ndarray  # (samples, channels); NaN where they were lost
    arrived: float  # by `time.perf_counter`
    fault: str | None = None  # what is wrong with the input, while anything is


class Source(Protocol):
    rate_hz: float
    channels: int
    mode: str | None  # that its samples call for, if the rate does not tell
    length: int | None  # in samples, where that is known

    def blocks(self, size: int) -> Iterator[Block]:
        """Blocks of about `size` samples, to the end of the input."""


@dataclass(frozen=True)
class TableOptions:
    columns: tuple[str, ...] | None = None  # names, numbers from 1, or ranges of numbers
    time_column: str | None = None
    rate_hz: float | None = None
    channels: int | None = None  # of raw PCM
    raw: str | None = None  # its format
    model_rate_hz: float | None = None  # stands in for `rate_hz`
    model_columns: tuple[str, ...] = ()  # and for `columns`, in a table that names its own
    is_stamped: bool = False  # so that no rate can stand in for a time column
    is_live: bool = False  # so that its form is settled from fewer rows


def shown(name: str) -> str:
    return "standard input" if name == STANDARD_INPUT else name


def holds_nothing(name: str) -> StreambssError:
    return StreambssError(f"{shown(name)} holds no samples; check how it was recorded")


def number_range(text: str) -> range:
    """The numbers that `3` or `2-7` stand for, which count from 1. Empty for any other text."""
    numbers = re.fullmatch(r"\s*(\d{1,6})(?:-(\d{1,6}))?\s*", text)
    return (
        range(int(numbers[1]), int(numbers[2] or numbers[1]) + 1) if numbers and int(numbers[1]) else range(0)
    )


def numbered_channels(channels: int) -> tuple[str, ...]:
    return tuple(str(k + 1) for k in range(channels))
