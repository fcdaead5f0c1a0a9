"""What `SoundMethod` needs from a way of separating sounds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from streambss.core.arrays import ArrayReader, Saveable
from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.common.verdict import SoundAssessment


class Context(NamedTuple):
    """How many samples before and after its own instant a row needs."""

    behind: int
    ahead: int
    hop: int  # rows are made in multiples of this


class SoundModel(Saveable, Protocol):
    """An immutable map from samples to the sources' sounds."""

    @property
    def active(self) -> ActiveSources: ...

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A row for each of the finite float32 `samples`, except those that are only context."""


Memory = TypeVar("Memory", bound=Saveable)  # the statistics kept between fits, never changed in place
Model = TypeVar("Model", bound=SoundModel)


class Learner(Protocol[Memory, Model]):
    """Picklable and stateless, so that it can run in another process. Samples are float32, NaN in gaps."""

    context: Context
    fit_context: int  # how many samples before a segment a fit needs, to learn from all of the segment
    rate_hz: float
    recent_s: float  # how much of the newest input `learn` is given
    waits_s: tuple[float, float]  # the longest time between fits: while `separable`, and otherwise

    def start(self) -> tuple[Memory, Model]:
        """An empty memory, and a model that passes the input through."""

    def assess(
        self, samples: np.ndarray, published: np.ndarray, model: Model, previous: SoundAssessment
    ) -> SoundAssessment:
        """Test rows that no fit had seen when they were mapped from `samples`. In a pause, `previous`."""

    def learn(
        self, memory: Memory, model: Model, recent: np.ndarray, fresh: int, assessment: SoundAssessment
    ) -> tuple[Memory, Model]:
        """Only the last `fresh` samples are new. `assessment` is the newest test of `model`.

        Returns `model` itself if there is too little to fit.
        """

    def learn_whole(
        self, memory: Memory, model: Model, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[Memory, Model]:
        """Learn without forgetting, from a recording that `parts` can read more than once."""

    def read_memory(self, saved: ArrayReader) -> Memory: ...

    def read_model(self, saved: ArrayReader) -> Model: ...
