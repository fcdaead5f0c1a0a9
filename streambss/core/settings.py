"""What a user chooses about a separation."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Self

from streambss.core.errors import StreambssError
from streambss.core.sources import MOST_DIMENSIONS, Sources

if TYPE_CHECKING:  # `--help` reads this file, and must not wait for NumPy
    from streambss.core.arrays import ArrayReader, Arrays

ROUTES = ("integrated", "invariants")
DEFAULT_ROUTE = "integrated"
MOST_CHANNELS = 64
AUDIO_RATES_HZ = (8000, 192_000)  # of the sound modes
PIECE_SAMPLES = 2**14  # long blocks are cut so that their windows stay in the processor's cache


@dataclass(frozen=True)
class Settings:
    rate_hz: float
    mode: str | None  # None until the number of channels settles it
    sources: Sources | None  # None to find them
    route: str
    memory_s: float | None  # None for the mode's own
    as_heard_at: int | None = None  # in a room: the microphone, from 1, whose echo the sources keep

    def __post_init__(self) -> None:
        if not (isinstance(self.rate_hz, Real) and 0 < self.rate_hz < math.inf):
            raise StreambssError(f"the sample rate must be a positive number of hertz, not {self.rate_hz!r}")
        if not (self.memory_s is None or (isinstance(self.memory_s, Real) and self.memory_s > 0)):
            raise StreambssError(f"the memory must be a positive number of seconds, not {self.memory_s!r}")
        if self.route not in ROUTES:
            raise StreambssError(f"there is no route {self.route!r}; choose {' or '.join(ROUTES)}")
        if not (
            self.as_heard_at is None or (isinstance(self.as_heard_at, Integral) and self.as_heard_at > 0)
        ):
            raise StreambssError(f"as_heard_at is a microphone's number, from 1, not {self.as_heard_at!r}")
        if self.sources is None:
            return
        if len(self.sources) < 2 or not all(isinstance(size, Integral) and size > 0 for size in self.sources):
            raise StreambssError(
                f"sources {self.sources} cannot be separated; give the dimensions of two or more, "
                "such as 2,1, or leave them to be found"
            )
        if sum(self.sources) > MOST_DIMENSIONS:
            raise StreambssError(
                f"sources {self.sources} have {sum(self.sources)} dimensions in all; "
                f"at most {MOST_DIMENSIONS} are supported"
            )

    def to_arrays(self) -> "Arrays":
        """A setting that is left to its default is saved as empty."""
        return {
            "rate_hz": float(self.rate_hz),
            "mode": self.mode or "",
            "sources": tuple(map(int, self.sources or ())),
            "route": self.route,
            "memory_s": () if self.memory_s is None else (float(self.memory_s),),
            "as_heard_at": () if self.as_heard_at is None else (int(self.as_heard_at),),
        }

    @classmethod
    def from_arrays(cls, saved: "ArrayReader") -> Self:
        return cls(
            rate_hz=saved.number("rate_hz"),
            mode=saved.text("mode") or None,
            sources=saved.integers("sources") or None,
            route=saved.text("route"),
            memory_s=next(iter(saved.numbers("memory_s")), None),
            as_heard_at=next(iter(saved.integers("as_heard_at")), None),
        )
