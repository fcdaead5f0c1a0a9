"""Slow feature analysis: a chart's initial coordinates, and their number N.

The paper patches local principal components together. Here the coordinates are the smooth functions of the
features that vary most slowly, because those do not fold the surface and pick up little noise. N is the
number of them needed to explain the features' motion.
"""

import numpy as np
import scipy.linalg

from streambss.core.numerics.linear import standardised, whitened, whitener
from streambss.core.numerics.polynomials import MOST_SMOOTH_TERMS, degree_within, legendre, products, ranks
from streambss.core.sources import MOST_DIMENSIONS
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.chart.basis import ridge_for
from streambss.methods.states.chart.surface import lacks_a_direction, unexplained_by
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.motion import RESOLVED, combine_rows, persistence

HARMONIC_DEGREE = 12  # a coordinate may not be a polynomial of the slower ones up to this degree
ROWS_PER_HARMONIC = 25  # rows needed for each term of that polynomial
LEAST_RIDGE = 2e-7
ROWS_PER_FUNCTION, FEWEST_ROWS, MOST_ROWS = 35, 7000, 8000  # how many rows are sampled to measure slowness
MOST_SKIPPED = 3  # the search ends after this many candidates that explain nothing
CLEAR_GAIN = 0.04  # a coordinate is a dimension if it explains this much more of the features' variance
# A coordinate is also a dimension if its gain exceeds share + factor × the motion still hidden, for either
# (share, factor). A harmonic of an earlier coordinate fails both: it gains under 1.5%, and leaves about as
# much hidden.
SMALL_GAINS = ((0.015, 1), (0.005, 6))
SMALL_GAIN_ROWS = 4000  # with fewer rows, overfitting alone passes those thresholds


def is_dimension(hidden_without: float, hidden_with: float, rows: int) -> bool:
    """Whether adding a coordinate reduces the hidden motion (`Unexplained.hidden`) enough to count."""
    remaining = max(hidden_with, 0)
    thresholds = [share + factor * remaining for share, factor in SMALL_GAINS if rows >= SMALL_GAIN_ROWS]
    return hidden_without - remaining > min([CLEAR_GAIN, *thresholds])


def slow_chart(
    functions: Segments, features: np.ndarray, lag: int, noise_steps: int, dimensions: int | None, most: int
) -> np.ndarray:
    """The chart (rows, N) from the basis `functions` at each row. N is found unless it is given.

    N cannot exceed `most`, the number of directions in which the features vary. A slow function that explains
    nothing, such as a faint drift or a high harmonic, is skipped.

    A slow function that explains nothing, such as a faint drift or a high harmonic, is skipped.
    """
    slowness = _Slowness(functions, lag)
    kept: list[np.ndarray] = []
    skipped: list[np.ndarray] = []

    def chart(weights: list[np.ndarray]) -> Segments:
        return functions.with_values(standardised(functions.values @ np.column_stack(weights)))

    hidden, lacks_direction = 1.0, False
    while len(kept) < (dimensions or min(most, MOST_DIMENSIONS)) and len(skipped) < MOST_SKIPPED:
        candidate = slowness.next_after(kept, skipped)
        points = chart([*kept, candidate])
        if not dimensions and persistence(points, noise_steps)[-1] < RESOLVED:
            break
        still_hidden = unexplained_by(features, points, noise_steps).hidden
        if lacks_direction or is_dimension(hidden, still_hidden, len(features)):
            kept.append(candidate)
            hidden, lacks_direction = still_hidden, lacks_a_direction(features, points, noise_steps)
        else:
            skipped.append(candidate)
        may_gain = hidden > CLEAR_GAIN if skipped else is_dimension(hidden, 0, len(features))
        if not (dimensions or lacks_direction or may_gain):
            break

    if dimensions:
        while len(kept) < dimensions:
            kept.append(slowness.next_after(kept, []))
        return chart(kept).values
    if not kept:
        raise DegenerateError(ReasonCode.NO_SMOOTH_MOTION)
    return _pruned(chart(kept), features, hidden, noise_steps)


def _pruned(points: Segments, features: np.ndarray, hidden: float, noise_steps: int) -> np.ndarray:
    """Drop the direction that the features depend on least, for as long as the rest explain them as well.

    Very clean features reveal a state's velocity too. Functions of state and velocity can be slower than
    the state itself, and so add a spurious dimension.
    """
    if points.values.shape[1] == 1:
        return points.values
    white = whitened(points.values)
    fewer = points.with_values(white @ np.linalg.svd(white.T @ features, full_matrices=False)[0][:, :-1])
    without = unexplained_by(features, fewer, noise_steps).hidden
    if is_dimension(without, hidden, len(features)) or lacks_a_direction(features, fewer, noise_steps):
        return points.values
    return _pruned(fewer, features, hidden, noise_steps)


def _drop_jumps(changes: np.ndarray) -> None:
    """Zero, in place, the changes whose squared length is far beyond its 90th percentile."""
    lengths = np.einsum("ij,ij->i", changes, changes)
    changes[lengths > 50 * np.quantile(lengths, 0.9)] = 0


class _Slowness:
    """Slow feature analysis's eigenproblem: the scatter of the basis functions over that of their motion.

    Motion is velocity and acceleration in equal parts. A chart's sampling errors are small ripples, which
    show more clearly in the acceleration.
    """

    def __init__(self, functions: Segments, lag: int) -> None:
        most = min(max(ROWS_PER_FUNCTION * functions.values.shape[1], FEWEST_ROWS), MOST_ROWS)
        stencils = functions.stencils(3, 2 * lag, most)
        self._motion = (LEAST_RIDGE + ridge_for(len(functions))) * np.eye(functions.values.shape[1])
        # One array holds the velocities, then the accelerations and then the states, to save memory.
        states = np.empty((stencils.shape[1], functions.values.shape[1]))
        for difference in (1.0, -1.0, 0.0), (1.0, -2.0, 1.0):
            _drop_jumps(changes := combine_rows(functions.values, stencils, difference, states))
            scatter = changes.T @ changes
            if not np.trace(scatter) > 0:
                raise DegenerateError(ReasonCode.MOSTLY_STILL)
            self._motion += scatter / (2 * np.trace(scatter))
        combine_rows(functions.values, stencils, (0.0, 1.0, 0.0), states)
        states -= states.mean(axis=0)
        self._states, self._scatter = states, states.T @ states

    def next_after(self, kept: list[np.ndarray], skipped: list[np.ndarray]) -> np.ndarray:
        """The weights that maximise state variance over that of motion.

        Variance that polynomials of earlier functions explain does not count, which excludes harmonics.
        """
        states, unexplained = self._states, self._scatter
        if kept or skipped:
            earlier = ranks((states @ np.column_stack(kept + skipped)).T)
            parts = [legendre(values, 2) for values in earlier[len(kept) :]]
            if kept:
                most = min(MOST_SMOOTH_TERMS, len(states) // ROWS_PER_HARMONIC)
                parts.append(products(earlier[: len(kept)], degree_within(len(kept), most, HARMONIC_DEGREE)))
            harmonics = np.vstack(parts)
            explained = whitener(harmonics @ harmonics.T, ridge=1e-12) @ (harmonics @ states)
            unexplained = unexplained - explained.T @ explained
        last = len(unexplained) - 1
        return scipy.linalg.eigh(unexplained, self._motion, subset_by_index=[last, last])[1][:, 0]
