"""Learn from a whole recording, without forgetting, and test on segments that the fit has not seen."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from streambss.core.disk_buffer import DiskBuffer
from streambss.core.rows import Rows
from streambss.core.verdict import ReasonCode, Verdict, undecided
from streambss.methods.states.fitted import STORE_ROWS, FittedStates
from streambss.methods.states.rebuild import FEWEST_ROWS, StateSnapshot

SEGMENT_ROWS = 500


def fit_recording(
    fitted: FittedStates,
    recording: DiskBuffer,
    frozen: bool,
    snapshot: Callable[[bool, int], StateSnapshot],
    is_spectrum: bool,
) -> None:
    """`snapshot(frozen, tested_rows)` takes a snapshot of `fitted` as it is then."""
    stored, held_out, rest = _split(recording.live_segments(SEGMENT_ROWS), STORE_ROWS // 2 // SEGMENT_ROWS)
    if frozen:
        stored, held_out, rest = [], sorted(stored + held_out), []

    def segments(firsts: list[int]) -> Iterator[Rows]:
        for first in firsts:
            fitted.interrupt()
            yield recording.read(first, SEGMENT_ROWS)

    def rebuild(tested_rows: int, may_fit_chart: bool, only_test: bool = False) -> None:
        job = replace(
            snapshot(frozen or only_test, tested_rows),
            retention=1.0,
            fit_due=True,
            may_fit_chart=may_fit_chart,
            may_regroup=not tested_rows,  # other sources would have no held-out rows left to be tested on
            may_wait=False,
        )
        fitted.adopt(job.rebuild(), is_spectrum)

    if fitted.chart:
        fitted.chart.retain(1.0)
    for rows in segments(stored):
        fitted.remember(rows, fitted.sigma(rows.values), frozen)
    if stored:
        rebuild(0, may_fit_chart=True)
    for rows in segments(rest):
        fitted.learn(rows)
    if rest:
        rebuild(0, may_fit_chart=False)
    before = fitted.store.rows_stored
    for rows in segments(held_out):
        fitted.remember(rows, fitted.sigma(rows.values), frozen)
    # Only the moments hold `rest`, so a new chart would lose it. If it is long, a refit adds little.
    is_long = len(rest) > len(held_out) and fitted.model is not None
    rebuild(fitted.store.rows_stored - before, may_fit_chart=not rest, only_test=is_long)
    fitted.interrupt()
    if fitted.assessment.verdict == Verdict.LEARNING or recording.rows < FEWEST_ROWS:
        fitted.assessment = undecided(ReasonCode.TOO_SHORT)


def _split(segments: list[int], most: int) -> tuple[list[int], list[int], list[int]]:
    """The segments to store, those to hold out, and the rest, which go only into the moments.

    The first two sets alternate over the whole recording, with at most `most` segments each.
    """
    count = min(len(segments), 2 * most)
    chosen = [segments[k * len(segments) // count] for k in range(count)]
    return chosen[::2], chosen[1::2], sorted(set(segments) - set(chosen))
