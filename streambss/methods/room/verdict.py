"""The verdict on a room, and the likeliest cause when its sources do not come apart."""

from dataclasses import dataclass, replace

import numpy as np

from streambss.core.verdict import Reason, ReasonCode, Verdict
from streambss.methods.common.crosstalk import SoundEvidence, measure, windows_of
from streambss.methods.common.verdict import FEWEST_WINDOWS, SUDDEN, SoundAssessment, assess
from streambss.methods.room.model import RoomModel
from streambss.methods.room.moves import LEAST_CROSSTALK
from streambss.methods.room.separation import delays, leaks, likenesses

MOST_LIKENESS = 0.075
LEAST_BEST_DB = 16  # some output must be this clear, or a short test could pass by chance
# One clean output rules out a further source, so a leak into the other may explain this much likeness.
MOST_LOPSIDED_LIKENESS, CLEAN_DB, LEAKY_DB = 0.14, 18, 12
HYSTERESIS = 1.7  # `separable` is kept up to this multiple of either limit
# After a test has found too many sources, one may only be pausing. So the likeness falls no faster than this.
LIKENESS_DECAY = 0.88
SHARED_GAIN = 3.5  # an output with too much likeness L holds about (3.5 L)² of other sources
# An output whose mean power is below this share of its level has mostly paused. Its leaks count for less.
USUAL_POWER = 0.15
BEST_DB = 40  # the estimates tell nothing beyond this
# Channels that are most alike at a delay this long, and this alike there, come from recorders out of step.
LEAST_DELAYED_LIKENESS, LEAST_DELAY_S = 0.2, 0.09


def assess_room(
    samples: np.ndarray, published: np.ndarray, model: RoomModel, rate_hz: float, previous: SoundAssessment
) -> SoundAssessment:
    if reason := delayed_channel(samples, rate_hz):
        return SoundAssessment(Verdict.UNDECIDED, reason)
    if model.is_provisional:  # its outputs' levels still change from fit to fit
        previous = replace(previous, recent_levels=None)
    had_too_many = previous.reason.code == ReasonCode.TOO_MANY_SOURCES and not model.is_provisional
    remembered = LIKENESS_DECAY * previous.evidence.likeness if had_too_many and previous.evidence else 0.0
    test = RoomTest(rate_hz, _likeliest_cause(model), remembered)
    return assess(samples, published, model.active, test, previous)


def delayed_channel(samples: np.ndarray, rate_hz: float) -> Reason | None:
    """The outputs of channels that are out of step look independent, though both hold every source."""
    if (windows := windows_of(samples, rate_hz)).shape[1] < FEWEST_WINDOWS:
        return None
    delays_s, alike = delays(windows.reshape(len(windows), -1), rate_hz)
    for channel in np.flatnonzero((np.abs(delays_s) > LEAST_DELAY_S) & (alike > LEAST_DELAYED_LIKENESS)):
        return Reason(
            ReasonCode.DELAYED_CHANNEL, {"channel": int(channel) + 1, "delay_s": float(delays_s[channel])}
        )
    return None


@dataclass(frozen=True)
class RoomTest:
    rate_hz: float
    cause: ReasonCode  # to name if the outputs share their sound
    least_likeness: float  # what is remembered of failed tests

    def __call__(
        self, windows: np.ndarray, levels: np.ndarray, was_separable: bool
    ) -> tuple[SoundEvidence, ReasonCode | None]:
        outputs = windows.reshape(len(windows), -1) / np.sqrt(levels).astype(np.float32)[:, None]
        presence = np.minimum(outputs.var(axis=1) / USUAL_POWER, 1)
        shares = np.clip(presence * leaks(outputs, self.rate_hz), 10 ** (-BEST_DB / 10), 1)
        alike = (likenesses(outputs, self.rate_hz) * np.sqrt(np.outer(presence, presence))).max(axis=1)
        is_lopsided = shares.min() < 10 ** (-CLEAN_DB / 10) and shares.max() > 10 ** (-LEAKY_DB / 10)
        limit = (MOST_LOPSIDED_LIKENESS if is_lopsided else MOST_LIKENESS) * (
            HYSTERESIS if was_separable else 1
        )
        shares = np.maximum(shares, (alike > limit) * np.minimum(SHARED_GAIN * alike, 1) ** 2)
        evidence = replace(
            measure(windows, levels, self.rate_hz),
            likeness=max(float(alike.max()), self.least_likeness),
            separation_db=tuple(map(float, np.round(10 * np.log10(1 / shares), 1))),
        )
        is_sudden = evidence.newest_crosstalk > SUDDEN * LEAST_CROSSTALK
        if was_separable and is_sudden:
            return evidence, ReasonCode.NEWLY_DEPENDENT
        is_unproven = not was_separable and max(evidence.separation_db) < LEAST_BEST_DB
        return evidence, self.cause if evidence.likeness > limit or is_sudden or is_unproven else None


def _likeliest_cause(model: RoomModel) -> ReasonCode:
    if model.is_provisional:
        return ReasonCode.STILL_FITTING
    sources, microphones, _ = model.filters.shape
    return ReasonCode.TOO_MANY_SOURCES if sources == microphones else ReasonCode.SOURCES_CLOSE
