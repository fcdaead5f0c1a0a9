"""The running moments of a room, and the unmixing that was last fitted to them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.methods.room.covariances import unpacked
from streambss.methods.room.iva import powers, projected_back, residual_of
from streambss.methods.room.talkers import AHEAD_OF, POWER, activity_of

LOADING = 1e-5  # diagonal loading, as a share of the diagonal's mean


@dataclass(frozen=True)
class RoomMoments:
    """Decaying sums over STFT windows, for M microphones and K outputs: one for each talker."""

    unmixing: np.ndarray  # (K, M, bins)
    weighted: np.ndarray  # (K, M, M, bins), packed: Σ x xᴴ / each output's variance
    shares: np.ndarray  # the same, weighted by each talker's share of the power. Their sum is Σ x xᴴ
    activity: np.ndarray  # (K, 4 + K); see `talkers.activity`
    windows: float = 0.0  # the effective number of windows in the sums

    @classmethod
    def empty(cls, unmixing: np.ndarray) -> "RoomMoments":
        outputs, count, bins = unmixing.shape
        zeros = np.zeros((outputs, count, count, bins), np.float32)
        return cls(unmixing, zeros, zeros, np.zeros((outputs, AHEAD_OF + outputs)))

    def to_arrays(self) -> Arrays:
        return {
            "unmixing": self.unmixing,
            "weighted": self.weighted,
            "shares": self.shares,
            "activity": self.activity,
            "windows": self.windows,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, microphones: int, bins: int) -> Self:
        unmixing = saved.array("unmixing", None, microphones, bins, dtype=complex)
        saved.require(1 <= (outputs := len(unmixing)) <= microphones, "unmixing")
        return cls(
            unmixing=unmixing,
            weighted=saved.array("weighted", outputs, microphones, microphones, bins, dtype=np.float32),
            shares=saved.array("shares", outputs, microphones, microphones, bins, dtype=np.float32),
            activity=saved.array("activity", outputs, AHEAD_OF + outputs),
            windows=saved.number("windows"),
        )

    def plus(self, new: "RoomMoments", retention: float = 1.0) -> "RoomMoments":
        """These sums times `retention`, plus those of `new`, whose unmixing is taken."""
        kept = np.float32(retention)
        return RoomMoments(
            new.unmixing,
            kept * self.weighted + new.weighted,
            kept * self.shares + new.shares,
            retention * self.activity + new.activity,
            retention * self.windows + new.windows,
        )

    def reordered(self, order: np.ndarray) -> "RoomMoments":
        """Permute the outputs in each bin: new output k in bin f is the old output `order[k, f]`."""
        return replace(
            self,
            unmixing=np.take_along_axis(self.unmixing, order[:, None], axis=0),
            weighted=np.take_along_axis(self.weighted, order[:, None, None], axis=0),
            shares=np.take_along_axis(self.shares, order[:, None, None], axis=0),
        )

    def only(self, outputs: list[int]) -> "RoomMoments":
        """Keep only those outputs. The others' `shares` go to the first, so that their sum is unchanged."""
        shares = self.shares[outputs]
        shares[0] += np.delete(self.shares, outputs, axis=0).sum(axis=0)
        return RoomMoments(
            self.unmixing[outputs],
            self.weighted[outputs],
            shares,
            activity_of(self.activity, outputs),
            self.windows,
        )

    def with_extra_output(self, covariance: np.ndarray, microphone: int) -> "RoomMoments":
        """Add an output, initialised as the residual at that microphone, with a constant past variance."""
        extra = residual_of(projected_back(self.unmixing, covariance, microphone), microphone)
        extra /= np.linalg.norm(extra, axis=1) + 1e-300
        total = self.shares.sum(axis=0, keepdims=True)
        steady = total * (self.windows / powers(extra, unpacked(total[0], 0.0, LOADING)))
        sums = np.pad(self.activity, (0, 1))
        sums[:, -1] = sums[:, POWER]
        return RoomMoments(
            np.concatenate([self.unmixing, extra]),
            np.concatenate([self.weighted, steady], dtype=np.float32),
            np.concatenate([self.shares, 0 * total]),
            sums,
            self.windows,
        )
