"""What is kept of a room from one fit to the next."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.methods.room.echoes import EchoMoments
from streambss.methods.room.moments import RoomMoments
from streambss.methods.room.stft import Stft


@dataclass(frozen=True)
class RoomMemory:
    filters: np.ndarray | None = None  # as in `RoomFit`
    moments: RoomMoments | None = None
    identities: tuple[int, ...] = ()  # of the sources, in the order of `filters`
    microphones: tuple[int, ...] = ()  # the one at which each source is given
    ranks: tuple[int, ...] = ()  # of the sources by their nearest microphones, in the last fit; not saved
    echo_moments: EchoMoments | None = None  # only where the echo is kept
    input_power: float = 0.0  # the highest that a fit has seen
    waiting: int = 0  # how many of the newest samples have not joined the moments
    is_provisional: bool = True  # whether the sources are so new that their sound has not joined the moments
    least_windows: int = 0  # a fit on fewer would be worse than the last, as just after loading
    refused_share: float = 0.0  # of the power: with less beyond the sources, no further source is tried
    usual_crosstalk: float = 1.0  # the baseline against which a jump in crosstalk is detected
    suspects_move: bool = False  # whether the last test found such a jump

    def restarted(self) -> Self:
        """With the filters as a starting point, and nothing else of the old positions."""
        return replace(self, moments=None, echo_moments=None, is_provisional=True, least_windows=0)

    def to_arrays(self) -> Arrays:
        return {
            "filters": [] if self.filters is None else [{"weights": own} for own in self.filters],
            "moments": optional(self.moments),
            "identities": self.identities,
            "microphones": self.microphones,
            "echo_moments": optional(self.echo_moments),
            "input_power": self.input_power,
            "is_provisional": self.is_provisional,
            "least_windows": self.least_windows,
            "refused_share": self.refused_share,
            "usual_crosstalk": self.usual_crosstalk,
            "suspects_move": self.suspects_move,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, stft: Stft, long_window: int) -> Self:
        """Nothing is `waiting`, because no samples are saved."""
        count, identities, microphones = stft.microphones, *map(saved.integers, ["identities", "microphones"])
        filters = [
            part.array("weights", stft.bins, stft.lags * count, dtype=np.complex64)
            for part in saved.parts("filters")
        ]
        saved.require(len(identities) == len(microphones) == len(filters) <= count, "identities")
        saved.require(max(microphones, default=0) < count, "microphones")
        moments, echo = saved.optional("moments"), saved.optional("echo_moments")
        return cls(
            filters=np.array(filters) if filters else None,
            moments=RoomMoments.from_arrays(moments, stft, len(filters)) if moments else None,
            identities=identities,
            microphones=microphones,
            echo_moments=EchoMoments.from_arrays(echo, len(filters), count, long_window) if echo else None,
            input_power=saved.number("input_power"),
            is_provisional=saved.flag("is_provisional"),
            least_windows=saved.integer("least_windows", least=0),
            refused_share=saved.number("refused_share"),
            usual_crosstalk=saved.number("usual_crosstalk"),
            suspects_move=saved.flag("suspects_move"),
        )
