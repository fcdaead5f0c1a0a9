"""Linear independent component analysis by maximum likelihood, with pairwise Newton steps.

A new fit repeats the step on stored rows. After that each batch of rows is used once, as in recursive maximum
likelihood: its gradient is divided by the curvature of all the rows so far.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.linear import projected, standardised
from streambss.core.numerics.sampling import GOLDEN, spread_indices
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.likelihood.components import MOST_PAIRS, Components, is_gaussian, is_memoryless
from streambss.methods.states.likelihood.scores import BLOCK, Curvature, ScoreMoments

LARGEST_OUTPUT = 1e3  # standard deviations
NOISE_SHARE = 0.1  # an output can be noise only below this share of a typical source's power
BLOCKS_PER_SOURCE = 8
LONGEST_STEP = 0.4  # the most that one step moves any output, or any source, in standard deviations
# A fit stops at a step this short: first with the density term h fixed as tanh, and then with h fitted (see
# `scores.py`).
ROUGHLY, CONVERGED = 0.05, 0.005
# The iteration limit for each of those two stages. A fit by densities alone converges more slowly.
MOST_ITERATIONS, MOST_DENSITY_ITERATIONS = 30, 100


@dataclass(frozen=True, eq=False)
class LinearMap:
    offset: np.ndarray  # (width,)
    unmixing: np.ndarray  # (N, width)
    moments: ScoreMoments
    # With a history, each filtered copy of a source is a linear output. Spectra would then split one source
    # into bands instead of separating the sources, so the rows are shuffled and only densities count.
    ignores_order: bool = False

    @classmethod
    def identity(cls, width: int) -> Self:
        return cls(np.zeros(width), np.eye(width), ScoreMoments.empty(width))

    @property
    def channels(self) -> np.ndarray:
        """A mask of the channels that the map reads."""
        return np.logical_or.reduce(self.unmixing != 0)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return projected(rows, self.offset, self.unmixing)

    def with_rows(self, rows: np.ndarray, retention: float = 1.0) -> "LinearMap":
        """The map after one Newton step on new `rows`. Each multiplies older rows' weight by `retention`."""
        if not (paths := self._paths(rows)).size:
            return self
        moments, curvature, gradient = self.moments.with_paths(paths, retention ** len(rows))
        return replace(self, unmixing=_stepped(self.unmixing, curvature.leaks(gradient)), moments=moments)

    def leak_powers(self, rows: np.ndarray, has_learnt_them: bool) -> tuple[np.ndarray, Curvature]:
        """(N, N) the share of source j's power in output i, as measured on `rows` that the fit had not seen.

        Also returns the curvature, which shows how distinct the sources are.
        """
        if not (paths := self._paths(rows)).size:
            raise DegenerateError(ReasonCode.MIXTURE_CHANGED)
        _, curvature, gradient = ScoreMoments.empty(len(self.unmixing)).with_paths(paths)
        variances = curvature.leak_variances()
        # The leak is the squared Newton step beyond its sampling variance, plus the fit's own variance.
        excess = np.maximum(curvature.leaks(gradient) ** 2 - variances, 0)
        powers = excess + variances * curvature.blocks / max(self.moments.blocks, 1)
        # With too few blocks for each output, a fit can make any blends look distinct on its own rows.
        if self.moments.blocks < BLOCKS_PER_SOURCE * len(self.unmixing) and len(self.unmixing) > 4:
            return powers, curvature
        return powers, self.moments.curvature() if has_learnt_them else self.moments.with_paths(paths)[1]

    def of_outputs(self, chosen: np.ndarray) -> "LinearMap":
        return replace(self, unmixing=self.unmixing[chosen], moments=self.moments.of_sources(chosen))

    def without_noise(self, rows: np.ndarray) -> "LinearMap":
        """Drop the weak outputs of white Gaussian noise if there are several, as they are inseparable."""
        some = spread_indices(len(rows) - 1, MOST_PAIRS)
        now, later = (self.unmixing @ (rows[own] - self.offset).T for own in (some, some + 1))
        is_noise = is_memoryless(now, later) & is_gaussian(now)
        if is_noise.all():
            return self
        powers = ((now @ standardised(rows[some])) ** 2).sum(axis=1)
        is_noise &= powers < NOISE_SHARE * np.median(powers[~is_noise])
        return self.of_outputs(np.flatnonzero(~is_noise)) if is_noise.sum() > 1 else self

    def to_arrays(self) -> Arrays:
        return {**vars(self), "moments": self.moments.to_arrays()}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int) -> Self:
        unmixing = saved.array("unmixing", None, width)
        saved.require(len(unmixing) > 0, "unmixing")
        moments = ScoreMoments.from_arrays(saved.part("moments"), len(unmixing))
        return cls(saved.array("offset", width), unmixing, moments, saved.flag("ignores_order"))

    def _paths(self, rows: np.ndarray) -> np.ndarray:
        """The outputs (N, steps) in whole blocks, less any steps too large for single precision."""
        paths = self.unmixing @ (rows - self.offset).T
        is_in_range = (np.abs(paths) < LARGEST_OUTPUT).all(axis=0)
        return _in_blocks(paths if is_in_range.all() else paths[:, is_in_range], self.ignores_order)


def fit_linear_map(
    rows: np.ndarray, components: Components, size: int, start: LinearMap | None, ignores_order: bool = False
) -> LinearMap:
    """Fit a map within the first `size` components, beginning at `start` if that still spans them."""
    to_white = components.to_white[:size]
    white = to_white @ (rows - components.offset).T
    changes = np.diff(white)
    turn = np.linalg.eigh(changes @ changes.T)[1].T  # the linear slow features
    if start and len(start.unmixing) == size:
        known = start.unmixing @ (white @ (rows - components.offset)).T
        if np.linalg.cond(known := known / (np.linalg.norm(known, axis=1, keepdims=True) + 1e-300)) < 10:
            turn = known

    moments, paths = ScoreMoments.empty(size), _in_blocks(white, ignores_order)
    leaks, gains = np.zeros((size, size)), np.ones((size, size))
    iterations = MOST_DENSITY_ITERATIONS if ignores_order else MOST_ITERATIONS
    for is_rough, tolerance in (True, ROUGHLY), (False, CONVERGED):
        for _ in range(iterations if len(rows) >= BLOCK else 0):
            outputs = turn.astype(np.float32) @ paths
            moments, curvature, gradient = ScoreMoments.empty(size).with_paths(outputs, is_rough=is_rough)
            # Blends of sparse sources are quiet together, which makes the curvature seem far too high. So a
            # step that hardly shrinks is lengthened, as in Rprop.
            before, leaks = leaks, curvature.leaks(gradient)
            is_slow = leaks * before > 0.7 * before**2
            is_clear = leaks**2 > 10 * curvature.leak_variances()
            gains = np.where(is_slow & is_clear, 2 * gains, np.maximum(gains / 4, 1))
            turn = _stepped(turn, gains * leaks)
            turn /= np.linalg.norm(turn, axis=1, keepdims=True)
            is_unsettled = is_clear & (is_slow | (before == 0))
            if np.linalg.norm(gains * leaks, axis=1).max() < tolerance and not is_unsettled.any():
                break
    return LinearMap(components.offset, turn @ to_white, moments, ignores_order)


def _in_blocks(paths: np.ndarray, ignores_order: bool) -> np.ndarray:
    """`paths` cut to whole blocks. A block may span a gap, since a jump is mixed like any other motion."""
    paths = paths[:, paths.shape[1] % BLOCK :].astype(np.float32)
    return (
        paths.take(np.argsort(np.arange(paths.shape[1]) ** 2 * GOLDEN % 1), axis=1)
        if ignores_order
        else paths
    )


def _stepped(matrix: np.ndarray, leaks: np.ndarray) -> np.ndarray:
    lengths = np.maximum(np.linalg.norm(leaks, axis=1, keepdims=True), np.linalg.norm(leaks, axis=0))
    return matrix - leaks / np.maximum(1, lengths / LONGEST_STEP) @ matrix
