"""What a user chooses about a separation."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Self

from streambss.core.errors import StreambssError
from streambss.core.sources import MOST_DIMENSIONS, MOST_SOURCES, Sources

if TYPE_CHECKING:  # `--help` reads this file, and must not wait for NumPy
    from streambss.core.arrays import ArrayReader, Arrays

ROUTES = ("integrated", "invariants")
DEFAULT_ROUTE = "integrated"
MOST_CHANNELS = 256
LONGEST_HISTORY = 10_000  # samples
AUDIO_RATES_HZ = (8000, 192_000)  # of the sound modes
PIECE_SAMPLES = 2**14  # long blocks are cut so that their windows stay in the processor's cache


@dataclass(frozen=True)
class Settings:
    rate_hz: float
    mode: str | None  # None until it is chosen from the number of channels
    sources: Sources | None  # None to find them from the data
    route: str
    memory_s: float | None  # None for the mode's default
    as_heard_at: int | None = None  # in a room: the microphone, from 1, whose echo the sources keep
    band_hz: tuple[float, ...] | None = None  # for sensors: the edges of the band that is kept
    notch_hz: float | None = None  # for sensors: a frequency that is removed
    history_s: float | None = None  # for sensors: how much of the recent past σ may use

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
        self._check_filters()
        if self.sources is None:
            return
        if len(self.sources) < 2 or not all(isinstance(size, Integral) and size > 0 for size in self.sources):
            raise StreambssError(
                f"sources {self.sources} cannot be separated; give the dimensions of two or more, "
                "such as 2,1, or leave them to be found"
            )
        if sum(self.sources) > (MOST_DIMENSIONS if max(self.sources) > 1 else MOST_SOURCES):
            raise StreambssError(
                f"sources {self.sources} have {sum(self.sources)} dimensions in all; "
                f"at most {MOST_DIMENSIONS} are supported, or {MOST_SOURCES} if each source has one"
            )

    @property
    def has_filters(self) -> bool:
        return bool(self.band_hz or self.notch_hz or self.history_s)

    def _check_filters(self) -> None:
        band, notch, history, top = self.band_hz, self.notch_hz, self.history_s, self.rate_hz / 2
        if band is not None and not (
            len(band) == 2
            and all(isinstance(edge, Real) for edge in band)
            and 0 <= band[0] < min(band[1], top)
        ):
            raise StreambssError(
                f"the band is a low and a high edge in hertz, with the low one under {top:g}, not {band!r}"
            )
        if not (notch is None or (isinstance(notch, Real) and 0 < notch < top)):
            raise StreambssError(f"the notch must lie between 0 and {top:g} Hz, not at {notch!r}")
        if history and self.sources:
            raise StreambssError("with a history, a source has several coordinates; leave them to be found")
        longest_s = LONGEST_HISTORY / self.rate_hz
        if not (history is None or (isinstance(history, Real) and 0 < history <= longest_s)):
            raise StreambssError(
                f"the history must be over 0 and at most {longest_s:g} seconds, not {history!r}"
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
            "band_hz": tuple(map(float, self.band_hz or ())),
            "notch_hz": () if self.notch_hz is None else (float(self.notch_hz),),
            "history_s": () if self.history_s is None else (float(self.history_s),),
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
            band_hz=saved.numbers("band_hz") or None,
            notch_hz=next(iter(saved.numbers("notch_hz")), None),
            history_s=next(iter(saved.numbers("history_s")), None),
        )
