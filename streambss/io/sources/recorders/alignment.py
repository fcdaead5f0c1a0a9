"""How one recording lies against the first, or why that cannot be told."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from streambss.core.errors import StreambssError
from streambss.io.sources.recorders.clock_fit import fit_clock
from streambss.io.sources.recorders.fingerprints import rough_match
from streambss.io.sources.recorders.track import TRACK_HZ, Track

MOST_OFFSET_S, MOST_DRIFT = 60.0, 200e-6
TOLERANCE = 1.02  # so that an estimate at either limit is not refused
LEAST_SHARED_S = 5.0
LEAST_SCORE = 6.0  # of the fingerprints; unrelated talk reaches about 4
LEAST_AGREEMENT = 0.3  # unrelated sounds reach about 0.05
LONGEST_UNCONFIRMED_S = 30.0  # a longer time without shared sound is reported
LOUD = 0.9  # a recording's level is this quantile of its seconds' levels


class Alignment(NamedTuple):
    """Times are on the first recording's clock."""

    lead_s: BSpline  # as in `ClockFit`
    start_s: float  # of the other recording
    end_s: float
    drift: float  # positive if the other's clock is fast
    gain: float  # which brings it to the first recording's level
    unconfirmed_s: tuple[float, float] | None  # the longest time without shared sound, if it is long


def align(first: Track, other: Track) -> Alignment:
    for track in first, other:
        if track.seconds < LEAST_SHARED_S or not track.peak:
            raise StreambssError(
                f"{track.name} {'is too short' if track.peak else 'is silent'}; "
                f"to be lined up, recordings must share {LEAST_SHARED_S:g} s of sound"
            )
    refusal = StreambssError(
        f"cannot line up {other.name} with {first.name}; they must share {LEAST_SHARED_S:g} s of sound, "
        f"start within {MOST_OFFSET_S:g} s of each other and drift by at most {MOST_DRIFT * 1e6:g} ppm. "
        "Check that both microphones heard the same event, and cut the start of one that began long before"
    )
    rough = rough_match(first, other, TOLERANCE * MOST_OFFSET_S, TOLERANCE * MOST_DRIFT)
    start_s, end_s = (np.array([0, other.seconds]) - rough.lead_s) / (1 + rough.drift)
    shared_s = np.clip([start_s, end_s], 0, first.seconds)
    if rough.score < LEAST_SCORE or np.ptp(shared_s) < LEAST_SHARED_S:
        raise refusal
    lead_s, agreement, confirmed_s = fit_clock(first, other, rough, *shared_s)
    if agreement < LEAST_AGREEMENT or not len(confirmed_s):
        raise refusal
    leads_s = lead_s(shared_s)
    if abs(drift := float(np.diff(leads_s)[0] / np.ptp(shared_s))) > TOLERANCE * MOST_DRIFT:
        raise StreambssError(
            f"the clock of {other.name} is about {abs(drift) * 1e6:.0f} ppm from that of {first.name}, and "
            f"the limit is {MOST_DRIFT * 1e6:g}; check its sampling rate, and that its speed was not changed"
        )
    start_s, end_s = shared_s + (np.array([0, other.seconds]) - shared_s - leads_s) / (1 + drift)
    marks_s = np.r_[shared_s[0], confirmed_s, shared_s[1]]
    after_s, before_s = marks_s[np.diff(marks_s).argmax() :][:2]
    gain = _level(first, confirmed_s) / _level(other, confirmed_s + lead_s(confirmed_s))
    unconfirmed_s = (after_s, before_s) if before_s - after_s > LONGEST_UNCONFIRMED_S else None
    return Alignment(lead_s, start_s, end_s, drift, min(gain, max(1 / other.peak, 1)), unconfirmed_s)


def _level(track: Track, times_s: np.ndarray) -> float:
    """Of the first differences, which an offset and rumble hardly touch."""
    seconds = (track.read(round((time_s - 0.5) * TRACK_HZ), TRACK_HZ) for time_s in times_s)
    return float(np.quantile([np.diff(second).std() for second in seconds], LOUD))
