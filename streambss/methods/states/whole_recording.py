"""Learn from a whole recording, without forgetting, and test on segments that the fit has not seen."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from streambss.core.disk_buffer import DiskBuffer
from streambss.core.verdict import ReasonCode, Verdict, undecided
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fitted import STORE_STEPS, FittedStates
from streambss.methods.states.rebuild import FEWEST_STEPS, StateSnapshot, Work

SEGMENT_STEPS = 512
SEGMENTS_AT_ONCE = 12


def fit_recording(
    fitted: FittedStates, steps: DiskBuffer, frozen: bool, snapshot: Callable[[bool, int], StateSnapshot]
) -> None:
    """`snapshot(frozen, tested_steps)` takes a snapshot of `fitted` as it is then."""
    stored, rest = spread_segments(steps, STORE_STEPS)
    charted, held_out = stored[::2], stored[1::2]
    if frozen:
        charted, held_out, rest = [], stored, []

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
        for part in segments_of(steps, rest):
            fitted.running = fitted.running.with_steps(part, 1.0)
        rebuild(0, Work.FIT)
    # The held-out steps are mapped first, and only then join the moments for the last fit.
    rebuild(store(held_out), Work.FIT if fitted.chart else Work.CHART)
    if fitted.assessment.verdict == Verdict.LEARNING or steps.rows < FEWEST_STEPS:
        fitted.assessment = undecided(ReasonCode.TOO_SHORT)


def spread_segments(steps: DiskBuffer, most: int) -> tuple[list[int], list[int]]:
    """The first steps of segments: an evenly spread choice with at most `most` steps, and all the others."""
    segments = steps.live_segments(SEGMENT_STEPS)
    count = min(len(segments), most // SEGMENT_STEPS)
    chosen = [segments[k * len(segments) // count] for k in range(count)]
    return chosen, sorted(set(segments) - set(chosen))


def segments_of(steps: DiskBuffer, firsts: list[int]) -> Iterator[Segments]:
    """The live steps of the segments that begin at `firsts`, several segments at a time."""
    for start in range(0, len(firsts), SEGMENTS_AT_ONCE):
        some = firsts[start : start + SEGMENTS_AT_ONCE]
        values, live = zip(*(steps.read(first, SEGMENT_STEPS) for first in some), strict=True)
        runs = np.cumsum(np.diff(some, prepend=0) > SEGMENT_STEPS).repeat(list(map(len, live)))
        yield Segments(np.concatenate(values), runs).where(np.concatenate(live))
