"""Rows of measurements, and their time stamps."""

from typing import NamedTuple

import numpy as np

from streambss.core.kernels import kernel


@kernel()
def stamp(rows: np.ndarray, first: int, rate_hz: float, offset_s: float) -> tuple[np.ndarray, np.ndarray]:
    """The instants and values of the rows that are not NaN, given the first row's number."""
    times, kept, count = np.empty(len(rows)), np.empty_like(rows), 0
    for row in range(len(rows)):
        if not np.isnan(rows[row, 0]):
            times[count] = (first + row) / rate_hz + offset_s
            for k in range(rows.shape[1]):
                kept[count, k] = rows[row, k]
            count += 1
    return times[:count], kept[:count]


@kernel()
def are_all_within(values: np.ndarray, limit: float) -> bool:
    """False also for a NaN. On a short block this is several times quicker than NumPy's reductions."""
    count = 0
    for value in values.flat:
        count += abs(value) < limit
    return count == values.size


@kernel()
def sounding_samples(samples: np.ndarray) -> int:
    """How many have no NaN, and are not zero on every channel."""
    count = 0
    for row in range(len(samples)):
        level = 0.0
        for k in range(samples.shape[1]):
            level += abs(samples[row, k])
        count += level > 0
    return count


class Rows(NamedTuple):
    """Consecutive rows of measurements."""

    values: np.ndarray  # (rows, width); NaN where a non-finite sample was involved
    live: np.ndarray  # (rows,) False where there is nothing to learn: NaN or digital silence
