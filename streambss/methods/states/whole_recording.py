"""Learn from a whole recording, without forgetting, and test on segments that the fit has not seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streambss.core.disk_buffer import DiskBuffer
from streambss.core.verdict import ReasonCode, Verdict, undecided
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fitted import STORE_STEPS, FittedStates
from streambss.methods.states.rebuild import FEWEST_STEPS, StateSnapshot, Work

SEGMENT_STEPS = 500
SEGMENTS_AT_ONCE = 12


def fit_recording(
    fitted: FittedStates, steps: DiskBuffer, frozen: bool, snapshot: Callable[[bool, int], StateSnapshot]
) -> None:
    """`snapshot(frozen, tested_steps)` takes a snapshot of `fitted` as it is then."""
    charted, held_out, rest = _split(steps.live_segments(SEGMENT_STEPS), STORE_STEPS // 2 // SEGMENT_STEPS)
    if frozen:
        charted, held_out, rest = [], sorted(charted + held_out), []

    def store(firsts: list[int]) -> int:
        """Returns how many steps it stored."""
        before = fitted.store.rows_stored
        for first in firsts:
            values, live = steps.read(first, SEGMENT_STEPS)
            fitted.store.interrupt()
            fitted.store.append(values, fitted.sigma(values), live)
        fitted.store.interrupt()
        if frozen:
            fitted.next_learnt = fitted.store.rows_stored
        fitted.learn_all(1.0)
        return fitted.store.rows_stored - before

    def rebuild(tested_steps: int, work: Work) -> None:
        job = replace(snapshot(frozen, tested_steps), work=Work.TEST if frozen else work)
        fitted.adopt(job.outcome(), fitted.store.rows_stored, job.settings.is_spectrum)

    if store(charted):
        rebuild(0, Work.CHART)
    if fitted.running and rest:
        for firsts in np.array_split(rest, -(-len(rest) // SEGMENTS_AT_ONCE)):
            values, live = zip(*(steps.read(first, SEGMENT_STEPS) for first in firsts), strict=True)
            runs = np.cumsum(np.diff(firsts, prepend=0) > SEGMENT_STEPS).repeat(list(map(len, live)))
            part = Segments(np.concatenate(values), runs).where(np.concatenate(live))
            fitted.running = fitted.running.with_steps(part, 1.0)
        rebuild(0, Work.FIT)
    # The held-out steps are mapped first, and only then join the moments for the last fit.
    rebuild(store(held_out), Work.FIT if fitted.chart else Work.CHART)
    if fitted.assessment.verdict == Verdict.LEARNING or steps.rows < FEWEST_STEPS:
        fitted.assessment = undecided(ReasonCode.TOO_SHORT)


def _split(segments: list[int], most: int) -> tuple[list[int], list[int], list[int]]:
    """The segments to fit a chart to, those to hold out, and the rest, which go only into the moments.

    The first two sets alternate over the whole recording, with at most `most` segments each.
    """
    count = min(len(segments), 2 * most)
    chosen = [segments[k * len(segments) // count] for k in range(count)]
    return chosen[::2], chosen[1::2], sorted(set(segments) - set(chosen))
