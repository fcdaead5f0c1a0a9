"""Choose the warp, if any, that matches the reference. A mirrored or swapped source is worse than none."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streambss.core.results import MatchCode
from streambss.methods.states.calibration.warps import Warp

# Limits on how far `Agreement.distance` may exceed twice its chance level.
STRICT_LIMIT = 0.1  # if the motion is the only evidence
LOOSE_LIMIT = 0.6  # if the signature agrees too
# For the strict and the loose limit: the chance level above which there is too little data.
MOST_CHANCE = (0.2, 0.7)
MOST_SPEED_RATIO = 1.6  # between the source and the reference, either way round
SAME_SIGNATURE = 0.12  # signatures agree if their mismatch is below this
HYSTERESIS = 2.0  # the limits are this much wider for the previous answer, so that a name does not flicker


class Choice(NamedTuple):
    code: MatchCode
    warp: Warp | None = None


def choose(
    warps: Sequence[Warp], differ: Callable[[Warp, Warp], bool], is_previous: Callable[[Warp], bool]
) -> Choice:
    """`differ` says whether two warps are different answers, and `is_previous` if one is the last answer."""

    def allowance(warp: Warp) -> float:
        return HYSTERESIS if is_previous(warp) else 1.0

    def is_within(warp: Warp, limit: float) -> bool:
        distance, chance, speed_ratio = warp.agreement
        return (
            distance < allowance(warp) * (limit + 2 * chance)
            and max(speed_ratio, 1 / speed_ratio) < MOST_SPEED_RATIO * allowance(warp) ** 0.3
        )

    if min(warp.agreement.chance for warp in warps) > MOST_CHANCE[1]:
        return Choice(MatchCode.TOO_LITTLE_MOTION)
    if not (plausible := [warp for warp in warps if is_within(warp, LOOSE_LIMIT)]):
        return Choice(MatchCode.OTHER_MOTION)
    best = min(plausible, key=lambda warp: warp.agreement.distance)
    margin = (best.agreement.distance + 2 * best.agreement.chance + STRICT_LIMIT / 2) / allowance(best) ** 2
    near_best = [warp for warp in plausible if warp.agreement.distance < best.agreement.distance + margin]

    if same_signature := [warp for warp in plausible if warp.mismatch < allowance(warp) * SAME_SIGNATURE]:
        nearest = min(same_signature, key=lambda warp: warp.mismatch)
        if any(differ(nearest, warp) for warp in same_signature):
            return Choice(MatchCode.SEVERAL_ANSWERS)
        if all(differ(nearest, warp) for warp in near_best):
            return Choice(MatchCode.SIGNATURE_DISAGREES)
        return Choice(MatchCode.SAME_MOTION_AND_SIGNATURE, nearest)
    if best.agreement.chance > allowance(best) * MOST_CHANCE[0]:
        return Choice(MatchCode.TOO_LITTLE_MOTION)
    if not is_within(best, STRICT_LIMIT):
        return Choice(MatchCode.INEXACT_MOTION)
    if not (alternatives := [warp for warp in near_best if differ(best, warp)]):
        return Choice(MatchCode.SAME_MOTION, best)
    is_one_source = all(warp.source == best.source for warp in alternatives)
    return Choice(MatchCode.SYMMETRIC_MOTION if is_one_source else MatchCode.SEVERAL_SOURCES)
