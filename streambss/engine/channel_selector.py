"""Leave out the channels that have carried no signal of their own so far, until they do.

They add nothing, and they make the methods' covariances singular.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.channels import Redundancy, RedundantChannel, redundant_channels
from streambss.core.disk_buffer import DiskBuffer
from streambss.core.kernels import kernel
from streambss.core.rows import Rows
from streambss.core.settings import PIECE_SAMPLES

CHECK_SAMPLES = {True: 4096, False: 250}  # between checks, by whether the input is sound
LARGEST_STEP = {True: 2.0, False: 1e100}  # likewise; so that one wild sample cannot dwarf the other channels
SCANNED_VALUES = 2**21  # at least: in a quiet beginning, even an unused channel's dither counts as signal

LeftOut = dict[int, RedundantChannel]


class ChannelSelector:
    def __init__(self, channels: int, is_sound: bool) -> None:
        self.channels, self._is_sound = channels, is_sound
        self._gram = np.zeros((channels, channels))  # Σ d dᵀ of the first differences; lower triangle only
        self._last = np.full(channels, np.nan)  # each channel's newest finite value
        self._kept = np.full(channels, channels == 1)  # the channels that are never to be left out
        self.left_out: LeftOut = {}
        self.used = list(range(channels))
        self.is_settled = channels == 1  # whether there is nothing left to check

    def leave_out(self, left_out: LeftOut) -> None:
        """A channel that comes back is kept for good, so that the selection cannot flicker."""
        self._kept[[k for k in self.left_out if k not in left_out]] = True
        self.left_out, self.used = left_out, self.used_without(left_out)
        self.is_settled = bool(self._kept.all()) and not left_out

    def keep_those_in_use(self) -> None:
        """Leaving one out would cost the model that has been learnt from them."""
        self._kept[self.used] = True

    def used_without(self, left_out: LeftOut) -> list[int]:
        """A constant measurement stays: the method gives it no weight, and keeps its model if it moves."""
        return [
            k for k in range(self.channels) if k not in left_out or left_out[k].reason == Redundancy.CONSTANT
        ]

    def select(self, samples: np.ndarray) -> np.ndarray:
        return samples if len(self.used) == self.channels else samples.take(self.used, axis=1)

    def to_all_channels(self, values: np.ndarray, are_changes: bool = True) -> np.ndarray:
        """The inverse of `select`: a copy follows its original, and an empty channel stays empty."""
        if len(self.used) == self.channels:
            return values
        result = np.full((len(values), self.channels), 0.0 if are_changes else np.nan)
        result[:, self.used] = values
        for channel, (_, original) in self.left_out.items():
            if original is not None:
                offset = 0 if are_changes else self._last[channel] - self._last[original]
                result[:, channel] = result[:, original] + offset
        return result

    @property
    def check_interval(self) -> int:
        return CHECK_SAMPLES[self._is_sound]

    def observe(self, samples: np.ndarray) -> None:
        add_differences(samples, LARGEST_STEP[self._is_sound], self._last, self._gram)

    def scan(self, pieces: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Observe a whole recording, until its channels prove distinct or it ends. Returns all its pieces."""

        def observed() -> Iterator[Rows]:
            values = 0
            for piece in pieces:
                self.observe(piece)
                yield Rows(piece, np.ones(len(piece), bool))
                if (values := values + piece.size) >= SCANNED_VALUES and not self.redundant():
                    return

        if self.is_settled:
            return pieces
        scanned = DiskBuffer(self.channels, observed())
        return chain((rows.values for _, rows in scanned.in_order(PIECE_SAMPLES)), pieces)

    def redundant(self) -> LeftOut:
        """What should be left out, by all the samples observed."""
        found = redundant_channels(self._gram + np.tril(self._gram, -1).T, self._is_sound)
        found |= {int(k): RedundantChannel(Redundancy.EMPTY) for k in np.flatnonzero(np.isnan(self._last))}
        return {
            k: found[k] for k in sorted(found) if not self._kept[k] or found[k].reason == Redundancy.CONSTANT
        }

    def to_arrays(self) -> Arrays:
        left_out: list[Arrays] = [
            {"channel": k, "reason": reason, "copy_of": () if copy_of is None else (copy_of,)}
            for k, (reason, copy_of) in self.left_out.items()
        ]
        return {"gram": self._gram, "last": self._last, "kept": self._kept, "left_out": left_out}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, channels: int, is_sound: bool) -> Self:
        selector = cls(channels, is_sound)
        selector._gram, selector._last = (
            saved.array("gram", channels, channels),
            saved.array("last", channels),
        )
        selector._kept, left_out = saved.array("kept", channels, dtype=bool), {}
        for part in saved.parts("left_out"):
            channel, copy_of = part.integer("channel", least=0), part.integers("copy_of")
            part.require(max(channel, *copy_of, 0) < channels, "channel")
            left_out[channel] = RedundantChannel(Redundancy(part.text("reason")), *copy_of)
        selector.leave_out(left_out)
        return selector


@kernel()
def add_differences(samples: np.ndarray, largest: float, last: np.ndarray, gram: np.ndarray) -> None:
    """gram += d dᵀ, with d = 0 where a value is not finite. Summed in order, so block sizes change no bit."""
    steps = np.empty(len(last))
    for sample in samples:
        for i in range(len(last)):
            steps[i] = 0.0
            if np.isfinite(sample[i]):
                if not np.isnan(last[i]):
                    steps[i] = min(max(sample[i] - last[i], -largest), largest)
                last[i] = sample[i]
            for j in range(i + 1):
                gram[i, j] += steps[i] * steps[j]
