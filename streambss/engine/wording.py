"""Reasons in plain words. Methods give only codes and figures, and nothing depends on these sentences."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from streambss.core.channels import RedundantChannel
from streambss.core.results import MatchCode, ProfileMatch
from streambss.core.sources import MOST_DIMENSIONS
from streambss.core.verdict import Assessment, Evidence, Reason, ReasonCode, Verdict
from streambss.engine.modes import Mode

_CHANGED = "the newest data do not fit; the mixture may have changed"
_SIMPLER = "fewer or simpler sources, less echo or more data would help"
_CLEANER = "a cleaner or more quickly sampled signal would help"

# Templates for `str.format`, which is given a reason's figures and the phrases that `explain` adds.
REASONS = {
    ReasonCode.TOO_LITTLE_DATA: "too little data so far",
    ReasonCode.TOO_SHORT: "the input was too short to learn from and test; give it more",
    ReasonCode.NO_SIGNAL: "the input is all zero, or a channel is never finite; check each channel",
    ReasonCode.SOURCES_CHANGED: "the sources have changed, and the new ones are still to be tested",
    ReasonCode.NEWLY_DEPENDENT: _CHANGED,
    ReasonCode.NOT_UNIQUE: "blends of these sources may be just as independent as they are",
    ReasonCode.INDEPENDENT_MOTION: "{sources:g} sources move independently",
    ReasonCode.SINGLE_STATE: "a single source with one degree of freedom",
    ReasonCode.SINGLE_COUPLED_SOURCE: "a single source with {dimensions:g} coupled coordinates",
    ReasonCode.COUPLED_STATES: "the states are coupled, or there is only one",
    ReasonCode.WRONG_GROUPING: (
        "some of these sources are coupled, or come and go; another grouping may separate"
    ),
    ReasonCode.NOISY_STATES: "fewer than {dimensions:g} smoothly moving states stand out from the noise; "
    + _CLEANER,
    ReasonCode.NOISY_SIGNAL: (
        "{unexplained:.0%} of the signal is noise to the model; a cleaner signal would help"
    ),
    ReasonCode.TOO_MANY_DIMENSIONS: (
        "too many degrees of freedom: {dimensions:g} coordinate(s){at_limit} "
        "miss {hidden:.0%} of the motion; " + _SIMPLER
    ),
    ReasonCode.HIDDEN_DEPENDENCE: (
        "too many degrees of freedom: these coordinates are tied by what they miss; " + _SIMPLER
    ),
    ReasonCode.UNVISITED_STATES: (
        "{unvisited:.0%} of the state space is unvisited; "
        "let each source move through its range while the others move through theirs"
    ),
    ReasonCode.INEXACT_MAP: "the map is still inexact, or the sources are weakly coupled; more data may help",
    ReasonCode.INCONCLUSIVE: "not clearly independent or coupled; more data may help",
    ReasonCode.NOT_SPLIT: "no map has been found that splits these {dimensions:g} coordinate(s) into sources",
    ReasonCode.SOME_NOT_UNIQUE: (
        "{passed:g} of {sources:g} sources are separated; the rest may be blends, or need more data"
    ),
    ReasonCode.MIXTURE_CHANGED: _CHANGED,
    ReasonCode.GAIN_CHANGED: "the gain has changed, and the map is still to be tested again",
    ReasonCode.LEFT_SURFACE: "the signal has left the surface that was learnt",
    ReasonCode.CONSTANT_INPUT: "nothing moves: the measurements are constant; check the sensors",
    ReasonCode.MOSTLY_STILL: "the measurements stand still nearly all the time",
    ReasonCode.NO_SMOOTH_MOTION: "nothing moves smoothly above the noise; " + _CLEANER,
    ReasonCode.FEW_VALUES: "the measurements take only a few distinct values",
    ReasonCode.FEW_DIRECTIONS: (
        "the measurements vary in fewer than {dimensions:g} independent ways, so they hold fewer sources"
    ),
    ReasonCode.POOR_COVERAGE: "the motion covers too little of the state space",
    ReasonCode.TOO_MANY_GAPS: "the stream has too many gaps to follow any motion",
    ReasonCode.INDEPENDENT_SOUNDS: "{sources:g} sources sound independently",
    ReasonCode.SINGLE_SOUND: (
        "a single source is heard; all else is steady noise, or follows it, at {residue_db}"
    ),
    ReasonCode.COMMON_LOUDNESS: "the outputs rise and fall together: a single source, or {leak_causes}",
    ReasonCode.SHARED_SOUND: (
        "the outputs still share their sound: too little of one source so far, or {leak_causes}"
    ),
    ReasonCode.SOURCES_UNHEARD: "only {heard:g} of the {sources:g} sources have been heard",
    ReasonCode.SOURCE_UNCONFIRMED: "a source has yet to be heard again",
    ReasonCode.TOO_LITTLE_SOUND: "too little sound to test",
    ReasonCode.SILENT_CHANNEL: ("channel {channel:g} is silent; check its microphone, or leave it out"),
    ReasonCode.DUPLICATE_CHANNELS: (
        "the channels are duplicates, but for their gain: a single source, or one channel copied; "
        "room mode can work on one of them"
    ),
    ReasonCode.STILL_FITTING: "the outputs still share their sound; more of each source is needed",
    ReasonCode.TOO_MANY_SOURCES: (
        "the outputs share their sound, probably because there are more sources than microphones"
    ),
    ReasonCode.SOURCES_CLOSE: (
        "the outputs share their sound, probably because two sources are in nearly the same direction"
    ),
    ReasonCode.DELAYED_CHANNEL: (
        "channel {channel:g} lags the first by {delay_s:.2f} s, as if from another recorder; "
        "give `separate` a file from each recorder"
    ),
    ReasonCode.NOISE_FILTERED: (
        "A is the sound with its background noise turned down, and B is the rest; "
        "with one microphone, their independence cannot be tested"
    ),
    ReasonCode.SOUND_UNTOUCHED: (
        "no machine is found to drown a talker, so A is the sound untouched; "
        "telling talkers apart needs a microphone for each"
    ),
}

_UNTOLD = ", and the take's measurements do not tell which is right"

MATCHES = {
    MatchCode.TOO_LITTLE_MOTION: "too little motion to compare so far, in the stream or in the take",
    MatchCode.SAME_MOTION: "it alone moves as the take does",
    MatchCode.SAME_MOTION_AND_SIGNATURE: "it moves as the take does, and its measurements vary likewise",
    MatchCode.SEVERAL_ANSWERS: "both the motion and the measurements allow several answers",
    MatchCode.SIGNATURE_DISAGREES: "the motion gives one answer, and the measurements another",
    MatchCode.SYMMETRIC_MOTION: "a source fits as well mirrored or turned" + _UNTOLD,
    MatchCode.SEVERAL_SOURCES: "several sources move in this way" + _UNTOLD,
    MatchCode.SEVERAL_PROFILES: "another profile fits the same source at least as well",
    MatchCode.OTHER_DIMENSIONS: "no source has {dimensions} dimension(s)",
    MatchCode.OTHER_MOTION: "no source moves as the take does",
    MatchCode.INEXACT_MOTION: "no source moves quite as the take does, or has its measurements",
}

LeftOutChannel = dict[str, str | None]


class Finding(NamedTuple):
    """A verdict as it is published. The fields are keys of `--json` and of the status message."""

    verdict: Verdict
    reason: str
    reason_code: str
    reason_figures: dict[str, float]


def finding_of(assessment: Assessment[Evidence], mode: Mode) -> Finding:
    reason = assessment.reason
    return Finding(assessment.verdict, explain(reason, mode), reason.code.value, dict(reason.figures))


def explain(reason: Reason, mode: Mode) -> str:
    figures = reason.figures
    words = REASONS[reason.code].format(
        **figures,
        leak_causes=mode.leak_causes,
        at_limit=", the most supported," if figures.get("dimensions") == MOST_DIMENSIONS else "",
        residue_db=_decibels(figures.get("residue", 0)),
    )
    if "separation_db" in figures:
        return f"{words} (the worst output's separation is about {figures['separation_db']:.0f} dB)"
    if "crosstalk" in figures:
        return f"{words} (crosstalk {_decibels(figures['crosstalk'])} on unseen sound)"
    if "dependence" in figures:
        unseen = (
            " on unseen data" if figures["sources"] > 1 else ""
        )  # a single source is tested on its own rows
        dependence, error = max(figures["dependence"], 0), figures["dependence_error"]
        return f"{words} (dependence {dependence:.2f} ± {2 * error:.2f}{unseen})"
    return words


def explain_match(match: ProfileMatch) -> str:
    return MATCHES[match.code].format(dimensions=len(match.reference.coordinates))


def _decibels(share: float) -> str:
    return f"{10 * math.log10(share):.0f} dB" if share > 1e-3 else "under -30 dB"


def describe_left_out(
    left_out: Mapping[int, RedundantChannel], labels: Sequence[str]
) -> list[LeftOutChannel]:
    """For `--json` and the status message. `labels` are what the user calls the channels."""
    return [
        {"name": labels[k], "reason": reason.value, "copy_of": None if copy_of is None else labels[copy_of]}
        for k, (reason, copy_of) in left_out.items()
    ]


def listed_left_out(channels: Iterable[LeftOutChannel]) -> str:
    """Names are quoted, so that no control character of theirs reaches the terminal."""
    parts = []
    for channel in channels:
        original = f" of {channel['copy_of']!r}" if channel["copy_of"] else ""
        parts.append(f"{channel['name']!r} ({channel['reason']}{original})")
    return ", ".join(parts)
