"""What the outputs of `waveform` mode must meet to be `separable`."""

from dataclasses import dataclass

import numpy as np

from streambss.core.verdict import ReasonCode
from streambss.methods.common.crosstalk import SoundEvidence, measure
from streambss.methods.common.verdict import SUDDEN

MOST_CROSSTALK = 0.005
MOST_TIE = 0.15
MOST_LIKENESS = (0.07, 0.16)  # to become `separable`, and to stay so
DISTINCT = 0.12  # the least distinctness at which the separation is unique
HYSTERESIS = 3.0  # `separable` is kept up to this multiple of the limits, so that it does not flicker


@dataclass(frozen=True)
class WaveformTest:
    rate_hz: float

    def __call__(
        self, windows: np.ndarray, levels: np.ndarray, was_separable: bool
    ) -> tuple[SoundEvidence, ReasonCode | None]:
        evidence = measure(windows, levels, self.rate_hz)
        return evidence, _objection(evidence, was_separable)


def _objection(evidence: SoundEvidence, was_separable: bool) -> ReasonCode | None:
    allowance = HYSTERESIS if was_separable else 1.0
    is_tied = evidence.likeness > MOST_LIKENESS[was_separable] or (
        evidence.tie > MOST_TIE and not was_separable
    )
    if is_tied or evidence.crosstalk > allowance * MOST_CROSSTALK:
        return ReasonCode.SHARED_SOUND
    if evidence.newest_crosstalk > SUDDEN * MOST_CROSSTALK:
        return ReasonCode.NEWLY_DEPENDENT
    if evidence.distinctness < DISTINCT / allowance:
        return ReasonCode.NOT_UNIQUE
    return None
