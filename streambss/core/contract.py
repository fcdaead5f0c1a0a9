"""What the engine needs from a method of separation. To add a mode, implement it and list it in `MODES`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.reference import Reference
from streambss.core.results import InvariantMap, LinearSources, ProfileMatch
from streambss.core.settings import Settings
from streambss.core.verdict import Assessment, Evidence

TimedRows = tuple[np.ndarray, np.ndarray]  # seconds (rows,) and σ (rows, N)
Outcome = TypeVar("Outcome")


class Cadence(NamedTuple):
    """The schedule of rebuilds. The wait grows with the stream, because early data change the fit most."""

    unit_samples: float  # the samples in one unit of the three times below
    first: float
    shortest_wait: float
    longest_wait: float
    growth: float  # each wait, as a share of the stream so far


class MethodStatus(NamedTuple):
    """Only `learnt_s` may change in `Method.process`."""

    sources: dict[int, int]  # each source's dimensions in column order, under a number that stays with it
    assessment: Assessment[Evidence]
    models_adopted: int
    learnt_s: float
    unused_channels: tuple[int, ...] = ()  # the channels to which the map gives no weight


class Rebuild:
    """A job that fits and tests a model, and the function that adopts its outcome.

    The job may run in another process, so it is picklable and works on a copy of the statistics.
    The stream may have moved on by the time of `adopt`.
    """

    def __init__(self, job: Callable[[], Outcome], adopt: Callable[[Outcome], None]) -> None:
        self.job: Callable[[], object] = job
        self.adopt = cast(Callable[[object], None], adopt)  # the engine never looks inside the outcome


class DriftCheck(NamedTuple):
    """A cheap test between rebuilds, which can call for one early."""

    interval_samples: int
    needs_rebuild: Callable[[bool], bool]  # its argument says whether the map is frozen


class StateGeometry(Protocol):
    """The further members of a method that gives states: invariant maps, and calibration by profiles."""

    @property
    def invariant_maps(self) -> tuple[InvariantMap, ...]: ...

    @property
    def matches(self) -> tuple[ProfileMatch, ...]: ...

    def use_references(self, references: Sequence[Reference]) -> None:
        """Match these references to the sources from now on, in place of any earlier ones."""

    def features(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        """The measurements x(t) of a separate recording; NaN where it has no signal."""


Removal = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Remixing(Protocol):
    """The further members of an invertible method, which lead from σ back to the measurements."""

    def mixing(self) -> np.ndarray:
        """(channels, N): how much each channel moves with each column of σ, on average if the map is bent."""

    def measurements(self, sigma: np.ndarray) -> np.ndarray:
        """The inverse of the map."""

    def removal(self) -> Removal:
        """A function that removes sources from one stream's consecutive blocks, always by the current map.

        Given a block and a mask of σ's columns, the function returns the correction which, added to the
        block, removes those columns' contribution.
        """


class Method(ABC):
    """Samples come as float64 in C order, (samples, channels), at most `PIECE_SAMPLES` at once.

    They may be non-finite. While `frozen`, a method keeps its map unchanged but goes on testing it.
    """

    row_rate_hz: float
    cadence: Cadence  # a method with a `drift_check` may change it

    def __init__(self, settings: Settings, channels: int) -> None:
        """Raises StreambssError if the method cannot work with these."""
        self.settings, self.channels = settings, channels

    @abstractmethod
    def status(self) -> MethodStatus: ...

    @abstractmethod
    def process(self, samples: np.ndarray, frozen: bool) -> TimedRows:
        """Map the stream's next samples, and add them to the statistics."""

    @abstractmethod
    def transform(self, blocks: Iterable[np.ndarray]) -> Iterator[TimedRows]:
        """Map a separate recording, changing nothing."""

    @abstractmethod
    def fit_whole(self, blocks: Iterable[np.ndarray], frozen: bool) -> Iterator[TimedRows]:
        """Fit to a whole recording and test on held-out parts of it. The result yields its mapped rows."""

    @abstractmethod
    def rebuild(self, frozen: bool) -> Rebuild: ...

    @abstractmethod
    def restart(self) -> None:
        """Begin a new stream with what has been learnt."""

    @abstractmethod
    def to_arrays(self) -> Arrays:
        """All that has been learnt. A method for states resumes from it exactly."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, saved: ArrayReader, settings: Settings, channels: int) -> Self: ...

    # A method overrides the rest only where it has something to add.

    def flush(self) -> Iterator[TimedRows]:
        """The rows that were waiting for later samples, now that the stream has ended."""
        return iter(())

    def compile(self) -> None:
        """Compile the kernels of `process`, changing nothing."""
        list(self.transform([np.zeros((1, self.channels))]))

    def linear_sources(self) -> LinearSources | None:
        """Whether a constant matrix separates the sources too."""
        return None

    @property
    def drift_check(self) -> DriftCheck | None:
        return None

    @property
    def geometry(self) -> StateGeometry | None:
        return None

    @property
    def remixing(self) -> Remixing | None:
        return None
