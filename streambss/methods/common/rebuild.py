"""A rebuild in a sound mode: test what was published, and refit if that is due."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streambss.core.verdict import Verdict
from streambss.methods.common.learner import Learner, SoundModel
from streambss.methods.common.verdict import SoundAssessment, assess

FIT_GROWTH = 0.2  # with a smaller share of new sound a fit gains little


@dataclass(frozen=True)
class SoundOutcome:
    assessment: SoundAssessment
    samples_seen: int
    learnt: tuple[Any, SoundModel | None] | None  # the memory, and the model if it is new


@dataclass(frozen=True)
class SoundSnapshot:
    learner: Learner
    memory: Any
    model: SoundModel
    recent: np.ndarray
    fresh: int  # of those, the samples that no fit has seen
    samples_seen: int
    published: np.ndarray
    assessment: SoundAssessment
    frozen: bool

    def rebuild(self) -> SoundOutcome:
        newest = self.recent[-len(self.published) :]
        standard = self.learner.standard
        assessment = assess(newest, self.published, self.model.census, standard, self.assessment)
        doubted = assessment.verdict != Verdict.SEPARABLE
        wait = self.learner.waits_s[doubted] * standard.rate_hz
        is_pause = assessment is self.assessment and assessment.levels is not None
        if self.frozen or is_pause or self.fresh < min(FIT_GROWTH * self.samples_seen, wait):
            return SoundOutcome(assessment, self.samples_seen, None)
        memory, model = self.learner.learn(self.memory, self.model, self.recent, self.fresh, assessment)
        return SoundOutcome(assessment, self.samples_seen, (memory, None if model is self.model else model))
