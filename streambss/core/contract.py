"""What the engine needs from a way of separating."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from streambss.core.results import InvariantMap, LinearSources
from streambss.methods.common.verdict import SoundAssessment
from streambss.methods.states.verdict.decision import Assessment

TimedRows = tuple[np.ndarray, np.ndarray]  # seconds (rows,) and σ (rows, N)


class Snapshot(Protocol):
    """A picklable copy of the statistics, which the stream cannot change."""

    def rebuild(self) -> Any:
        """The outcome to `adopt`. Pure, so it can run in any process."""


class Learnt(Protocol):
    """A dataclass of arrays and plain values: all that saving and resuming needs."""

    invariant_maps: tuple[InvariantMap, ...]
    models_adopted: int

    @property
    def assessment(self) -> Assessment | SoundAssessment: ...


class Method(Protocol):
    """Samples are float64 in C order, (samples, channels), at most `PIECE_SAMPLES`, and may be non-finite."""

    row_rate_hz: float
    glance_samples: int

    @property
    def sources(self) -> dict[int, int]:
        """Each source's dimensions in column order, under a number that stays with it."""

    @property
    def learnt(self) -> Learnt: ...

    @property
    def learnt_s(self) -> float: ...

    def update(self, samples: np.ndarray, frozen: bool) -> TimedRows:
        """Map the stream's next samples, and add them to the statistics."""

    def drain(self) -> TimedRows:
        """The rows that wait for samples to come, now that none will."""

    def apply(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        """Map a separate recording, changing nothing."""

    def learn_whole(self, blocks: Iterable[np.ndarray], frozen: bool) -> Iterator[TimedRows]:
        """Learn from all of a recording, test on held-out parts of it, and then map it."""

    def linear_sources(self) -> LinearSources | None:
        """Whether a constant matrix separates the sources too. None without a model."""

    def next_rebuild(self, samples_seen: int) -> int:
        """The sample count at which the rebuild after this count falls due."""

    def is_alarmed(self, frozen: bool) -> bool:
        """Whether to rebuild now, ahead of time. It is asked at each multiple of `glance_samples`."""

    def snapshot(self, frozen: bool) -> Snapshot: ...

    def adopt(self, outcome: Any) -> None:
        """Reference up a rebuild, however many samples have come since its snapshot."""

    def restart(self) -> None:
        """Begin a new stream with what has been learnt."""

    def restore(self, learnt: Any) -> None:
        """Resume from saved state. Raises ValueError if its parts do not fit together."""

    def warm_up(self) -> None:
        """Compile the kernels, changing nothing."""
