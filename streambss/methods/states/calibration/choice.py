"""Which warp, if any, is the take's. A mirrored or exchanged source is worse than no answer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streambss.core.results import MatchCode
from streambss.methods.states.calibration.warps import Warp

ALIKE = 0.1  # the most distance past twice its chance level, where the motion is the only evidence
AKIN = 0.6  # likewise, where the signature agrees too
PRECISE = (0.2, 0.7)  # the most chance distance for each of those
PACES = 1.6  # the most that one side may be quicker, as a factor
SAME_SIGNATURE = 0.12
KEEPING = 2.0  # an answer is kept up to this multiple of the limits, so that a name does not flicker


class Choice(NamedTuple):
    code: MatchCode
    warp: Warp | None = None


def choose(
    warps: Sequence[Warp], differ: Callable[[Warp, Warp], bool], is_kept: Callable[[Warp], bool]
) -> Choice:
    """`is_kept` tells whether a warp is the answer that was given last time."""

    def allowance(warp: Warp) -> float:
        return KEEPING if is_kept(warp) else 1.0

    def is_within(warp: Warp, limit: float) -> bool:
        distance, chance, pace = warp.agreement
        return (
            distance < allowance(warp) * (limit + 2 * chance)
            and max(pace, 1 / pace) < PACES * allowance(warp) ** 0.3
        )

    if min(warp.agreement.chance for warp in warps) > PRECISE[1]:
        return Choice(MatchCode.TOO_LITTLE_MOTION)
    if not (akin := [warp for warp in warps if is_within(warp, AKIN)]):
        return Choice(MatchCode.OTHER_MOTION)
    best = min(akin, key=lambda warp: warp.agreement.distance)
    margin = (best.agreement.distance + 2 * best.agreement.chance + ALIKE / 2) / allowance(best) ** 2
    contenders = [warp for warp in akin if warp.agreement.distance < best.agreement.distance + margin]

    if signed := [warp for warp in akin if warp.mismatch < allowance(warp) * SAME_SIGNATURE]:
        nearest = min(signed, key=lambda warp: warp.mismatch)
        if any(differ(nearest, warp) for warp in signed):
            return Choice(MatchCode.SEVERAL_ANSWERS)
        if all(differ(nearest, warp) for warp in contenders):
            return Choice(MatchCode.SIGNATURE_DISAGREES)
        return Choice(MatchCode.SAME_MOTION_AND_SIGNATURE, nearest)
    if best.agreement.chance > allowance(best) * PRECISE[0]:
        return Choice(MatchCode.TOO_LITTLE_MOTION)
    if not is_within(best, ALIKE):
        return Choice(MatchCode.INEXACT_MOTION)
    if not (rivals := [warp for warp in contenders if differ(best, warp)]):
        return Choice(MatchCode.SAME_MOTION, best)
    is_one = all(warp.source == best.source for warp in rivals)
    return Choice(MatchCode.SYMMETRIC_MOTION if is_one else MatchCode.SEVERAL_SOURCES)
