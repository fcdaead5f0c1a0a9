"""The verdict on sounds, from rows that the map had not seen when it mapped them."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.channels import Redundancy, RedundantChannel, redundant_channels
from streambss.core.verdict import TOO_EARLY, Assessment, Reason, ReasonCode, Verdict, undecided
from streambss.methods.common.active_sources import LOUD, ActiveSources
from streambss.methods.common.crosstalk import RUN, SoundEvidence, levels_of, windows_of

FEWEST_WINDOWS = 8 * RUN  # 3 s
SUDDEN = 10  # crosstalk of this many times the limit in the newest windows means that the mixing changed
HEARD = 0.3  # a source counts as heard in a test if it reaches this share of its remembered level
LEVEL_DECAY = 0.93  # remembered levels shrink by this factor at each test, until the first `separable`
PAUSE = 0.03  # below this share of the sources' levels, the outputs are pausing
MOST_RESIDUE = 0.1  # a single source is certain only if all other outputs are below this share of its level


@dataclass(frozen=True)
class SoundAssessment(Assessment[SoundEvidence]):
    """With what the next test must know of earlier ones. Each array has a value for each source."""

    levels: np.ndarray | None = None  # when the verdict first became `separable`
    recent_levels: np.ndarray | None = None  # the highest of late, which stand in until then
    confirmed: np.ndarray | None = None  # whether each has been heard since a test last failed

    @classmethod
    def of(cls, assessment: Assessment[SoundEvidence]) -> Self:
        return cls(assessment.verdict, assessment.reason, assessment.evidence)

    def to_arrays(self) -> Arrays:
        return {
            **super().to_arrays(),
            "levels": np.empty(0) if self.levels is None else self.levels,
            "recent_levels": np.empty(0) if self.recent_levels is None else self.recent_levels,
            "confirmed": np.empty(0, bool) if self.confirmed is None else self.confirmed,
        }


def read_sound_assessment(saved: ArrayReader, sources: int) -> SoundAssessment:
    def by_source(key: str, dtype: DTypeLike) -> np.ndarray | None:
        values = saved.array(key, None, dtype=dtype)
        saved.require(len(values) in (0, sources), key)
        return values if len(values) else None

    return replace(
        SoundAssessment.of(Assessment.from_arrays(saved, SoundEvidence.from_arrays)),
        levels=by_source("levels", float),
        recent_levels=by_source("recent_levels", float),
        confirmed=by_source("confirmed", bool),
    )


UNTESTED = SoundAssessment.of(TOO_EARLY)


class SoundTest(Protocol):
    @property
    def rate_hz(self) -> float: ...

    def __call__(
        self, windows: np.ndarray, levels: np.ndarray, was_separable: bool
    ) -> tuple[SoundEvidence, ReasonCode | None]:
        """The evidence in the outputs' windows, and the objection to `separable` if there is one."""


def assess(
    samples: np.ndarray,
    published: np.ndarray,
    active: ActiveSources,
    test: SoundTest,
    previous: SoundAssessment = UNTESTED,
) -> SoundAssessment:
    """`samples` are the newest input, and `published` the newest rows; both have NaN in their gaps.

    In a pause the result is `previous` itself.
    """
    inputs, outputs = windows_of(samples, test.rate_hz), windows_of(published, test.rate_hz)
    if not inputs.size:
        return _undecided(ReasonCode.NO_SIGNAL)
    redundant = _redundant_channels(inputs)
    silent = [k + 1 for k, found in redundant.items() if found.reason == Redundancy.SILENT]
    if previous.levels is not None and _is_pause(outputs, previous.levels) and not silent:
        return previous
    if len(inputs) - len(redundant) < 2:
        duplicates = SoundAssessment(Verdict.INSEPARABLE, Reason(ReasonCode.DUPLICATE_CHANNELS))
        return _undecided(ReasonCode.SILENT_CHANNEL, channel=silent[0]) if silent else duplicates
    result = _assess_outputs(outputs, inputs.shape[1], active, test, previous)
    if silent and result.verdict != Verdict.SEPARABLE:  # a microphone has died, which is the likeliest cause
        reason = Reason(ReasonCode.SILENT_CHANNEL, {"channel": silent[0]})
        return replace(result, verdict=Verdict.UNDECIDED, reason=reason)
    return result


def _assess_outputs(
    outputs: np.ndarray,
    input_windows: int,
    active: ActiveSources,
    test: SoundTest,
    previous: SoundAssessment,
) -> SoundAssessment:
    if (input_windows if active.heard == 1 else outputs.shape[1]) < FEWEST_WINDOWS or not active.heard:
        return UNTESTED if previous.verdict == Verdict.LEARNING else _undecided(ReasonCode.TOO_LITTLE_SOUND)
    if active.heard == 1 and active.residue < MOST_RESIDUE:
        return SoundAssessment(
            Verdict.INSEPARABLE, Reason(ReasonCode.SINGLE_SOUND, {"residue": active.residue})
        )
    if active.heard == 1:
        return _undecided(ReasonCode.COMMON_LOUDNESS)
    if active.heard < len(outputs):
        return _undecided(ReasonCode.SOURCES_UNHEARD, heard=active.heard, sources=len(outputs))
    return _tested(outputs, test, previous)


def _tested(windows: np.ndarray, test: SoundTest, previous: SoundAssessment) -> SoundAssessment:
    """Talkers may take turns, so the first `separable` needs each to be heard in a run of passed tests."""
    present = levels_of(windows)
    remembered = present if previous.recent_levels is None else LEVEL_DECAY * previous.recent_levels
    levels = np.maximum(present, remembered if previous.levels is None else previous.levels)
    evidence, code = test(windows, levels, previous.verdict == Verdict.SEPARABLE)
    figures: dict[str, float] = {"sources": len(windows), "crosstalk": evidence.crosstalk}
    if evidence.separation_db:
        figures["separation_db"] = min(evidence.separation_db)
    if code:
        return SoundAssessment(Verdict.UNDECIDED, Reason(code, figures), evidence, previous.levels, levels)
    confirmed = (present > HEARD * levels) | (False if previous.confirmed is None else previous.confirmed)
    if previous.levels is None and not confirmed.all():
        reason = Reason(ReasonCode.SOURCE_UNCONFIRMED, figures)
        return SoundAssessment(Verdict.UNDECIDED, reason, evidence, None, levels, confirmed)
    reason = Reason(ReasonCode.INDEPENDENT_SOUNDS, figures)
    return SoundAssessment(
        Verdict.SEPARABLE, reason, evidence, levels if previous.levels is None else previous.levels
    )


def _is_pause(windows: np.ndarray, levels: np.ndarray) -> bool:
    """Whether every output is faint and steady, or there is too little sound to test."""
    if windows.shape[1] < FEWEST_WINDOWS:
        return True
    loud = levels_of(windows)
    return bool(np.all((loud < PAUSE * levels) & (loud < 10 * levels_of(windows, 1 - LOUD))))


def _redundant_channels(windows: np.ndarray) -> dict[int, RedundantChannel]:
    """None from so few windows that a channel may only be pausing."""
    if windows.shape[1] < 2 * RUN:
        return {}
    steps = np.diff(windows, axis=2).reshape(len(windows), -1).astype(float)
    return redundant_channels(steps @ steps.T, is_sound=True)


def _undecided(code: ReasonCode, **figures: float) -> SoundAssessment:
    return SoundAssessment.of(undecided(code, **figures))
