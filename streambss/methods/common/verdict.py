"""The verdict on sounds, from rows that the map had not seen when it mapped them."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from streambss.core.verdict import Verdict
from streambss.methods.common.active_sources import LOUD, ActiveSources
from streambss.methods.common.crosstalk import RUN, SoundEvidence, levels_of, measure, windows_of
from streambss.methods.states.verdict.decision import CHANGED, NO_SIGNAL
from streambss.methods.states.verdict.decision import UNTESTED as UNTESTED_STATES

FEWEST_WINDOWS = 8 * RUN  # 3 s
MOST_TIE = 0.15
ALIKE = (0.07, 0.16)  # the most likeness: to reach a verdict, and to keep it
HEARD = 0.3  # of a source's level
FADING = 0.93  # what is left of a level after a test, until it is confirmed
KEEPING = 3.0  # a verdict is kept up to this multiple of the limits, so that it does not flicker
SUDDEN = 10  # times the limit, in the newest windows
DISTINCT = 0.12
PAUSE = 0.03  # of the sources' levels
MOST_RESIDUE = 0.1  # beside a single source
DEAD = 1e-7  # of the loudest channel's power
SAME = 1e-4  # the share of a channel's power that its double does not explain


@dataclass(frozen=True)
class SoundAssessment:
    verdict: Verdict
    reason: str
    evidence: SoundEvidence | None = None
    levels: np.ndarray | None = None  # of the sources when first separable, to tell when one rests
    loudest: np.ndarray | None = None  # until then, their recent levels
    vouched: np.ndarray | None = None  # and which have been heard since a test last failed


TOO_EARLY = SoundAssessment(Verdict.LEARNING, "too little sound so far")
UNTESTED = SoundAssessment(Verdict.UNDECIDED, UNTESTED_STATES.reason)
SILENT = SoundAssessment(Verdict.UNDECIDED, NO_SIGNAL.reason)


class SoundCriteria(NamedTuple):
    """What a mode's outputs are held to."""

    rate_hz: float
    most_crosstalk: float
    advice: str  # for outputs that share their sound


def assess(
    samples: np.ndarray,
    published: np.ndarray,
    census: ActiveSources,
    standard: SoundCriteria,
    previous: SoundAssessment = TOO_EARLY,
) -> SoundAssessment:
    """`samples` are the newest input, and `published` the newest rows; both have NaN in their gaps."""
    heard, windows = windows_of(samples, standard.rate_hz), windows_of(published, standard.rate_hz)
    if not heard.size:
        return SILENT
    if previous.levels is not None and _is_pause(windows, previous.levels):
        return previous
    if heard.shape[1] >= 2 * RUN and (fault := _channel_fault(heard)):
        return fault
    if (heard if census.heard == 1 else windows).shape[1] < FEWEST_WINDOWS or not census.heard:
        return TOO_EARLY if previous.verdict == Verdict.LEARNING else _undecided("too little sound to test")
    if census.heard == 1 and census.residue < MOST_RESIDUE:
        rest = f"all else is steady noise, or follows it, at {_db(census.residue)}"
        return SoundAssessment(Verdict.INSEPARABLE, f"a single source is heard; {rest}")
    if census.heard == 1:
        return _undecided(f"the outputs rise and fall together: a single source, or {standard.advice}")
    if census.heard < len(windows):
        return _undecided(f"only {census.heard} of the {len(windows)} sources have been heard")
    return _tested(windows, standard, previous)


def _tested(windows: np.ndarray, standard: SoundCriteria, previous: SoundAssessment) -> SoundAssessment:
    """For a first verdict, each source must be heard in a run of tests that pass. Talkers may take turns."""
    present, is_kept = levels_of(windows), previous.verdict == Verdict.SEPARABLE
    remembered = present if previous.loudest is None else FADING * previous.loudest
    levels = np.maximum(present, remembered if previous.levels is None else previous.levels)
    evidence = measure(windows, levels, standard.rate_hz)
    undecided = SoundAssessment(Verdict.UNDECIDED, "", evidence, previous.levels, levels)
    figures = f"(crosstalk {_db(evidence.crosstalk)} on unseen sound)"
    if finding := _objection(evidence, standard, is_kept):
        return replace(undecided, reason=f"{finding} {figures}")
    vouched = (present > HEARD * levels) | (False if previous.vouched is None else previous.vouched)
    if previous.levels is None and not vouched.all():
        return replace(undecided, reason=f"a source has yet to be heard again {figures}", vouched=vouched)
    reason = f"{len(windows)} sources sound independently {figures}"
    return SoundAssessment(
        Verdict.SEPARABLE, reason, evidence, levels if previous.levels is None else previous.levels
    )


def _objection(evidence: SoundEvidence, standard: SoundCriteria, is_kept: bool) -> str | None:
    allowance = KEEPING if is_kept else 1.0
    is_tied = evidence.likeness > ALIKE[is_kept] or (evidence.tie > MOST_TIE and not is_kept)
    if is_tied or evidence.crosstalk > allowance * standard.most_crosstalk:
        return f"the outputs still share their sound: too little of one source so far, or {standard.advice}"
    if evidence.newest_crosstalk > SUDDEN * standard.most_crosstalk:
        return CHANGED.reason
    if evidence.distinctness < DISTINCT / allowance:
        return "blends of these sources may be just as independent as they are"
    return None


def _is_pause(windows: np.ndarray, levels: np.ndarray) -> bool:
    """Next to nothing sounds, above a faint and steady floor."""
    if windows.shape[1] < FEWEST_WINDOWS:
        return True
    loud = levels_of(windows)
    return bool(np.all((loud < PAUSE * levels) & (loud < 10 * levels_of(windows, 1 - LOUD))))


def _channel_fault(windows: np.ndarray) -> SoundAssessment | None:
    samples = windows.reshape(len(windows), -1).astype(float)
    covariance = samples @ samples.T
    powers = np.diag(covariance)
    if len(dead := np.flatnonzero(powers <= DEAD * powers.max())):
        return _undecided(f"channel {dead[0] + 1} is silent; check its microphone, or leave it out")
    pairs = combinations(range(len(powers)), 2)
    doubles = [(i, j) for i, j in pairs if covariance[i, j] ** 2 > (1 - SAME) * powers[i] * powers[j]]
    if len(doubles) == len(powers) * (len(powers) - 1) // 2:
        return SoundAssessment(
            Verdict.INSEPARABLE,
            "the channels are duplicates, but for their gain: a single source, or one channel copied; "
            "one channel gives states (spectral mode), not sound",
        )
    return None


def _undecided(reason: str) -> SoundAssessment:
    return SoundAssessment(Verdict.UNDECIDED, reason)


def _db(share: float) -> str:
    return f"{10 * np.log10(share):.0f} dB" if share > 1e-3 else "under -30 dB"
