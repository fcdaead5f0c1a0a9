"""The verdict on a room, and the likeliest cause when its sources do not come apart.

The published rows must be independent. So must the outputs that the present map gives for all the recent
sound: with more talkers than microphones, a changing map can part whichever two spoke last, but no one map
parts them all.
"""

from dataclasses import dataclass, replace

import numpy as np

from streambss.core.verdict import Reason, ReasonCode, Verdict
from streambss.methods.common.crosstalk import SoundEvidence, measure, windows_of
from streambss.methods.common.verdict import FEWEST_WINDOWS, SUDDEN, SoundAssessment, assess
from streambss.methods.room.model import RoomModel
from streambss.methods.room.moves import LEAST_CROSSTALK
from streambss.methods.room.separation import delays, leaks, likenesses, separations_db, switching

MOST_PUBLISHED_LIKENESS = 0.14  # of rows that the fits had not seen, mapped while they were still improving
# Under the present map, of likeness × √switching. A plain leak gives only the first, and a talker who leans
# a little only the second. A source with no output of its own gives both.
MOST_SHARED = 0.02
HYSTERESIS = 1.8  # `separable` is kept up to this multiple of either limit
MOST_BROKEN = 0.3  # with a larger share of the recent sound beside gaps, the published rows stand in
# An output whose mean power is below this share of its level has mostly paused. Its leaks count for less.
USUAL_POWER = 0.15
# Channels that are most alike at a delay this long, and this alike there, come from recorders out of step.
LEAST_DELAYED_LIKENESS, LEAST_DELAY_S = 0.2, 0.09


def assess_room(
    samples: np.ndarray, published: np.ndarray, model: RoomModel, rate_hz: float, previous: SoundAssessment
) -> SoundAssessment:
    if previous.verdict != Verdict.SEPARABLE and (reason := delayed_channel(samples, rate_hz)):
        return SoundAssessment(Verdict.UNDECIDED, reason)
    if model.is_provisional:  # its outputs' levels still change from fit to fit
        previous = replace(previous, recent_levels=None)
    test = RoomTest(rate_hz, model, samples)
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
    model: RoomModel
    samples: np.ndarray  # the recent sound

    def __call__(
        self, windows: np.ndarray, levels: np.ndarray, was_separable: bool
    ) -> tuple[SoundEvidence, ReasonCode | None]:
        remapped = self.model.remapped(self.samples)
        is_broken = np.isnan(remapped[:, 0]).mean() > MOST_BROKEN  # as a recording's held-out segments are
        recent = windows if is_broken else windows_of(remapped, self.rate_hz)
        outputs = recent.reshape(len(windows), -1) / np.sqrt(levels).astype(np.float32)[:, None]
        presence = np.minimum(outputs.var(axis=1) / USUAL_POWER, 1)
        alike = likenesses(outputs, self.rate_hz) * np.sqrt(np.outer(presence, presence))
        estimates = separations_db(presence * leaks(outputs, self.rate_hz), alike)
        evidence = measure(windows, levels, self.rate_hz)
        evidence = replace(evidence, separation_db=tuple(map(float, estimates.round(1))))
        is_sudden = evidence.newest_crosstalk > SUDDEN * LEAST_CROSSTALK
        if was_separable and is_sudden:
            return evidence, ReasonCode.NEWLY_DEPENDENT
        slack = HYSTERESIS if was_separable else 1
        # Where the published rows stand in, the map had not seen them, so they are more alike.
        limit = MOST_SHARED * (HYSTERESIS if is_broken else slack)
        is_shared = evidence.likeness > slack * MOST_PUBLISHED_LIKENESS or any(
            alike[j, k] * switching(outputs[[j, k]], self.rate_hz) ** 0.5 > limit
            for j, k in np.argwhere(np.triu(alike) > limit)  # no other pair could fail
        )
        return evidence, _likeliest_cause(self.model) if is_sudden or is_shared else None


def _likeliest_cause(model: RoomModel) -> ReasonCode:
    if model.is_provisional:
        return ReasonCode.STILL_FITTING
    sources, microphones, _ = model.filters.shape
    return ReasonCode.TOO_MANY_SOURCES if sources == microphones else ReasonCode.SOURCES_CLOSE
