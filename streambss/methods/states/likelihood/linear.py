"""The paper's linear case as a fit of its own: a matrix, by pairwise Newton steps on the likelihood.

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
NOISE_SHARE = 0.1  # of a typical source's power
BLOCKS_PER_SOURCE = 8
LONGEST_STEP = 0.4  # the most that one step moves any output, or any source, in standard deviations
ROUGHLY, CONVERGED = 0.05, 0.005  # the same for the last step, with a fixed h and then with a fitted one
MOST_STEPS, MOST_DENSITY_STEPS = 30, 100  # of each kind; densities alone converge more slowly


@dataclass(frozen=True, eq=False)
class LinearMap:
    offset: np.ndarray  # (width,)
    unmixing: np.ndarray  # (N, width)
    moments: ScoreMoments
    # With a history, each filtered copy of a source is a linear output. Spectra would then split a source
    # into bands instead of parting the sources, so the rows are scrambled and only densities count.
    ignores_order: bool = False

    @classmethod
    def identity(cls, width: int) -> Self:
        return cls(np.zeros(width), np.eye(width), ScoreMoments.empty(width))

    @property
    def channels(self) -> np.ndarray:
        """A mask of those that it reads."""
        return np.logical_or.reduce(self.unmixing != 0)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return projected(rows, self.offset, self.unmixing)

    def with_rows(self, rows: np.ndarray, retention: float = 1.0) -> "LinearMap":
        """After one step on further rows, each of which multiplies older rows' weight by `retention`."""
        if not (paths := self._paths(rows)).size:
            return self
        moments, curvature, gradient = self.moments.with_paths(paths, retention ** len(rows))
        return replace(self, unmixing=_stepped(self.unmixing, curvature.leaks(gradient)), moments=moments)

    def leak_powers(self, rows: np.ndarray, has_learnt_them: bool) -> tuple[np.ndarray, Curvature]:
        """(N, N) the share of source j's power in output i, as measured on `rows` that the fit had not seen.

        Also the curvature that shows how distinct the sources are.
        """
        if not (paths := self._paths(rows)).size:
            raise DegenerateError(ReasonCode.MIXTURE_CHANGED)
        _, curvature, gradient = ScoreMoments.empty(len(self.unmixing)).with_paths(paths)
        variances = curvature.leak_variances()
        # What the step shows beyond its own sampling error, plus the fit's.
        excess = np.maximum(curvature.leaks(gradient) ** 2 - variances, 0)
        powers = excess + variances * curvature.blocks / max(self.moments.blocks, 1)
        # With too few blocks for each output, a fit can make any blends look distinct on its own rows.
        if self.moments.blocks < BLOCKS_PER_SOURCE * len(self.unmixing) and len(self.unmixing) > 4:
            return powers, curvature
        return powers, self.moments.curvature() if has_learnt_them else self.moments.with_paths(paths)[1]

    def of_outputs(self, chosen: np.ndarray) -> "LinearMap":
        return replace(self, unmixing=self.unmixing[chosen], moments=self.moments.of_sources(chosen))

    def without_noise(self, rows: np.ndarray) -> "LinearMap":
        """Two or more weak outputs of white Gaussian noise cannot be told apart, and are no sources."""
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
        """Without the steps that are wildly out of range, which single precision could not hold."""
        paths = self.unmixing @ (rows - self.offset).T
        is_sane = (np.abs(paths) < LARGEST_OUTPUT).all(axis=0)
        return _in_blocks(paths if is_sane.all() else paths[:, is_sane], self.ignores_order)


def fit_linear(
    rows: np.ndarray, components: Components, size: int, start: LinearMap | None, ignores_order: bool = False
) -> LinearMap:
    """In the first `size` components, and from the `start` if that still spans them."""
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
    most_steps = MOST_DENSITY_STEPS if ignores_order else MOST_STEPS
    for is_rough, tolerance in (True, ROUGHLY), (False, CONVERGED):
        for _ in range(most_steps if len(rows) >= BLOCK else 0):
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
    """Blocks may span a gap, since a jump in the sources is mixed like any other motion."""
    paths = paths[:, paths.shape[1] % BLOCK :].astype(np.float32)
    return (
        paths.take(np.argsort(np.arange(paths.shape[1]) ** 2 * GOLDEN % 1), axis=1)
        if ignores_order
        else paths
    )


def _stepped(matrix: np.ndarray, leaks: np.ndarray) -> np.ndarray:
    lengths = np.maximum(np.linalg.norm(leaks, axis=1, keepdims=True), np.linalg.norm(leaks, axis=0))
    return matrix - leaks / np.maximum(1, lengths / LONGEST_STEP) @ matrix
