"""A rebuild in a sound mode: test what was published, and refit if that is due."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from streambss.core.verdict import Verdict
from streambss.methods.common.learner import Learner, Memory, Model
from streambss.methods.common.verdict import SoundAssessment

FIT_GROWTH = 0.2  # with a smaller share of new sound a fit gains little


@dataclass(frozen=True)
class SoundOutcome(Generic[Memory, Model]):
    assessment: SoundAssessment
    samples_seen: int  # when the snapshot was taken
    memory: Memory | None = None  # only if there was a fit
    model: Model | None = None  # only if that gave a new one


@dataclass(frozen=True)
class SoundSnapshot(Generic[Memory, Model]):
    learner: Learner[Memory, Model]
    memory: Memory
    model: Model
    recent: np.ndarray  # the newest samples
    fresh: int  # how many of them no fit has seen
    samples_seen: int
    published: np.ndarray
    assessment: SoundAssessment
    frozen: bool

    def rebuild(self) -> SoundOutcome[Memory, Model]:
        newest = self.recent[-len(self.published) :]
        assessment = self.learner.assess(newest, self.published, self.model, self.assessment)
        wait = self.learner.waits_s[assessment.verdict != Verdict.SEPARABLE] * self.learner.rate_hz
        is_pause = assessment is self.assessment and assessment.levels is not None
        if self.frozen or is_pause or self.fresh < min(FIT_GROWTH * self.samples_seen, wait):
            return SoundOutcome(assessment, self.samples_seen)
        memory, model = self.learner.learn(self.memory, self.model, self.recent, self.fresh, assessment)
        return SoundOutcome(assessment, self.samples_seen, memory, None if model is self.model else model)
