"""How many rows make one step of learning, so that nothing else depends on the sampling rate.

For each channel and each lag of 1, 2, 4, … rows, the *growth* is the RMS change over twice that lag divided
by the RMS change over the lag, from the structure function. It is 1 for noise, √2 for a
random walk and 2 for smooth motion, and it falls again at the lag within which the motion turns.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel

OCTAVES = 18
STEP_OCTAVES = 3  # a step is 2⁻³ of the lag at which the quickest channel's velocity has changed
REMEMBERED = 2000  # in a stream, the sums at each lag forget with a memory of this many changes
FEWEST_CHANGES = 25
LEAST_GROWTH = 1.25  # a channel whose growth never clearly exceeds this is noise, and is ignored
TURNED = 0.8  # the motion has turned once the growth is below this share of its peak


@dataclass
class Pace:
    """Each channel's structure function (its mean squared change by lag), at lags an octave apart."""

    recent: np.ndarray  # (octaves, 2, width) the last two rows taken at each lag
    changes: np.ndarray  # (octaves, 2, width) summed squared changes over the lag, and over twice the lag
    counts: np.ndarray  # (octaves,)

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.full((OCTAVES, 2, width), np.nan), np.zeros((OCTAVES, 2, width)), np.zeros(OCTAVES))

    def update(self, first: int, rows: np.ndarray, live: np.ndarray, forgets: bool = True) -> None:
        """Add consecutive rows, given the number of the first."""
        _accumulate(first, rows, live, 1 - forgets / REMEMBERED, self.recent, self.changes, self.counts)

    def stride(self) -> int | None:
        """The rows in a step: a power of two, or None if no channel moves."""
        return _stride(self.changes, self.counts) or None

    def to_arrays(self) -> Arrays:
        return {"recent": self.recent, "changes": self.changes, "counts": self.counts}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int) -> Self:
        shape = (OCTAVES, 2, width)
        return cls(
            saved.array("recent", *shape), saved.array("changes", *shape), saved.array("counts", OCTAVES)
        )


@kernel()
def _accumulate(
    first: int,
    rows: np.ndarray,
    live: np.ndarray,
    retention: float,
    recent: np.ndarray,
    changes: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(rows)):
        for octave in range(OCTAVES):
            if (first + row) & ((1 << octave) - 1):
                break
            last, before = recent[octave, 0], recent[octave, 1]
            if live[row] and not np.isnan(last[0] + before[0]):
                counts[octave] = retention * counts[octave] + 1
                for k in range(rows.shape[1]):
                    changes[octave, 0, k] = retention * changes[octave, 0, k] + (rows[row, k] - last[k]) ** 2
                    changes[octave, 1, k] = (
                        retention * changes[octave, 1, k] + (rows[row, k] - before[k]) ** 2
                    )
            for k in range(rows.shape[1]):
                before[k] = last[k]
                last[k] = rows[row, k] if live[row] else np.nan


@kernel()
def _stride(changes: np.ndarray, counts: np.ndarray) -> int:
    """The rows in a step, or 0 if no channel moves.

    A channel whose growth has not yet fallen from its peak is given the longest lag seen.
    """
    quickest = OCTAVES
    for k in range(changes.shape[2]):
        peak, turning = 0.0, OCTAVES
        for octave in range(OCTAVES):
            if counts[octave] < FEWEST_CHANGES or changes[octave, 0, k] == 0:
                continue
            growth = np.sqrt(changes[octave, 1, k] / changes[octave, 0, k])
            error = 0.7 / np.sqrt(counts[octave])
            if growth - 3 * error > LEAST_GROWTH:
                peak = max(peak, growth)
            if peak:
                turning = octave
            if growth + error < TURNED * peak:
                break
        quickest = min(quickest, turning)
    return 0 if quickest == OCTAVES else 1 << max(quickest - STEP_OCTAVES, 0)
