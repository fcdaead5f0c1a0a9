"""What the stream's side needs from a way of separating sounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from streambss.core.results import InvariantMap, LinearSources
from streambss.core.ring_buffer import RingBuffer
from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.common.verdict import TOO_EARLY, SoundAssessment, SoundCriteria

NEVER = -(2**31)


class Context(NamedTuple):
    """Which samples a row needs."""

    behind: int
    ahead: int
    hop: int  # rows are made in multiples of this


class SoundModel(Protocol):
    """A frozen dataclass."""

    @property
    def census(self) -> ActiveSources: ...

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """The rows of finite float32 `samples`, but for those that `Context` needs at either end."""


@dataclass
class FittedSound:
    """Each mode narrows the first three types, for those say what a saved file holds."""

    memory: Any  # what the learner keeps between fits, and never changes in place
    model: Any
    fading: Any  # the model before it
    samples: RingBuffer
    published: RingBuffer  # its end is the next row's number
    fade_began: int = NEVER  # a row's number
    fitted_until: int = 0  # a sample's
    samples_learnt: int = 0  # over all streams
    models_adopted: int = 0
    assessment: SoundAssessment = TOO_EARLY
    invariant_maps: tuple[InvariantMap, ...] = field(default=())  # sounds have none


class Learner(Protocol):
    """Picklable, and without state. Samples are float32, with NaN in their gaps."""

    learnt_type: type[FittedSound]
    reach: Context
    standard: SoundCriteria
    recent_s: float  # how much of the input `learn` is given
    waits_s: tuple[float, float]  # the longest between fits: while separable, and otherwise

    def start(self) -> tuple[Any, SoundModel]:
        """An empty memory, and a model that passes the input through."""

    def learn(
        self, memory: Any, model: Any, recent: np.ndarray, fresh: int, assessment: SoundAssessment
    ) -> tuple[Any, SoundModel]:
        """Only the last `fresh` samples are new. `assessment` is the newest test of `model`.

        Returns `model` itself if there is too little to fit.
        """

    def learn_whole(
        self, memory: Any, model: Any, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[Any, SoundModel]:
        """The same without forgetting, from a recording that may be read more than once."""

    def linear_sources(self, learnt: Any) -> LinearSources | None: ...

    def check(self, learnt: Any) -> None:
        """Raises ValueError if the memory or the models do not have the shapes that kernels rely on."""
