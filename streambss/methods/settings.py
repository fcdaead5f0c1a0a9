"""What a user chooses about a separation."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from streambss.errors import StreambssError

ROUTES = ("integrated", "invariants")
DEFAULT_ROUTE = "integrated"
DEFAULT_SOURCES = (1, 1)
DEFAULT_MEMORY_S = 1200.0
MOST_SOURCES = 3


@dataclass(frozen=True)
class Settings:
    rate_hz: float
    mode: str
    sources: tuple[int, ...]
    route: str
    memory_s: float

    def __post_init__(self) -> None:
        if not (isinstance(self.rate_hz, Real) and 0 < self.rate_hz < math.inf):
            raise StreambssError(f"the sample rate must be a positive number of hertz, not {self.rate_hz!r}")
        if not (isinstance(self.memory_s, Real) and self.memory_s > 0):
            raise StreambssError(f"the memory must be a positive number of seconds, not {self.memory_s!r}")
        if self.route not in ROUTES:
            raise StreambssError(f"there is no route {self.route!r}; choose {' or '.join(ROUTES)}")
        ones = all(isinstance(size, Integral) and size == 1 for size in self.sources)
        if not (ones and 2 <= len(self.sources) <= MOST_SOURCES):
            raise StreambssError(
                f"sources {self.sources} are not supported; "
                f"ask for 2 to {MOST_SOURCES} sources of one dimension each, such as 1,1"
            )
