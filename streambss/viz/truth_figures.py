"""σ against the truth: the paper's Figures 2 and 3."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from streambss.core.numerics.linear import regress, standardised
from streambss.core.numerics.polynomials import smooth_functions
from streambss.core.numerics.sampling import spread_indices
from streambss.engine.chunk import Chunk
from streambss.methods.states.chart.time_scales import measure_time_scales
from streambss.methods.states.features.segments import Segments
from streambss.synth.score import clarity_db, rank_score
from streambss.viz.style import WIDTH, Picture, colour

TURNS_SHOWN = 60  # a state's excerpt has about this many changes of direction
SAMPLES_SHOWN = 800  # in a sound's excerpt
LEAD = 64  # samples by which the true sound may be ahead of the one found


def truth_picture(chunk: Chunk, truth: np.ndarray, names: Sequence[str], is_sound: bool) -> Picture:
    """`truth` has a row for each of the chunk's, and a column for each of `names`."""
    figure = Figure(figsize=(WIDTH, 2.8 * len(names)), layout="constrained")
    grid = figure.add_gridspec(2 * len(names), 2, width_ratios=(5, 2))
    for k, (name, true) in enumerate(zip(names, truth.T, strict=True)):
        scorer = _sound_score if is_sound else rank_score
        label, found = max(_estimates(chunk, true), key=lambda own: scorer(own[1][:, None], true[:, None]))
        shown, some = _excerpt(true, is_sound), spread_indices(len(true), 4000)
        above = figure.add_subplot(grid[2 * k, 0])
        below, against = (
            figure.add_subplot(grid[2 * k + 1, 0], sharex=above),
            figure.add_subplot(grid[2 * k : 2 * k + 2, 1]),
        )
        above.plot(chunk.time_s[shown], true[shown], color="0.35", linewidth=1)
        below.plot(chunk.time_s[shown], found[shown], color=colour(k), linewidth=1)
        against.scatter(true[some], found[some], s=2, linewidths=0, color=colour(k))
        above.set(ylabel=name)
        above.tick_params(labelbottom=False)
        below.set(ylabel=label, xlabel="seconds")
        pair = found[:, None], true[:, None]
        score = f"{_sound_score(*pair):.1f} dB" if is_sound else f"rank correlation {rank_score(*pair):.4f}"
        against.set(title=score, xlabel=name, ylabel=label)
    warp = (
        ""
        if is_sound
        else " Any thin, monotonic curve is a success; a source of several dimensions is first fitted to it."
    )
    return Picture(
        "σ against the truth", f"Each true source, and the one found that is most like it.{warp}", figure
    )


def _sound_score(found: np.ndarray, true: np.ndarray) -> float:
    """In a room, a source may be given at another microphone than the truth was, so a filter is forgiven."""
    return clarity_db(np.roll(true, LEAD, axis=0), found)


def _estimates(chunk: Chunk, true: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Each source's estimate of `true`: its one column, or the best-fitting smooth function of several."""
    estimates = []
    for name, columns, values in chunk.by_source():
        if len(columns) == 1:
            estimates.append((columns[0], values[:, 0]))
        else:
            design = smooth_functions(values, 60)
            estimates.append((f"from {name}", design @ regress(design, true)))
    return estimates


def _excerpt(true: np.ndarray, is_sound: bool) -> slice:
    """The rows to plot: those around a sound's peak, or a state's last few dozen changes of direction."""
    if is_sound:
        first = max(int(np.abs(true).argmax()) - SAMPLES_SHOWN // 2, 0)
        return slice(first, first + SAMPLES_SHOWN)
    path = Segments(standardised(true[:, None]), np.zeros(len(true), int))
    return slice(-2 * TURNS_SHOWN * measure_time_scales(path).turning_lag, None)
