"""Search the stored steps for independent coordinates, and group them into sources.

This gives a new chart its first σ. It repeats the fit of `integration.py` from several starts, and sums the
moments anew at each pass because σ moves too far for one linearisation.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from streambss.core.numerics.linear import plane_rotation
from streambss.core.sources import Sources
from streambss.methods.states.chart.basis import RadialBasis, SmoothMap, weak_ridge
from streambss.methods.states.chart.normalisation import soft_clipped, speed_normalised
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.grouping import Groups, best_groups, best_split, coupled_groups
from streambss.methods.states.fit.integration import Corrections, integrated
from streambss.methods.states.invariants.frames import in_common_frame
from streambss.methods.states.moments.motion_scales import MotionScales
from streambss.methods.states.moments.running import RunningMoments, Stencils, roughness_of
from streambss.methods.states.verdict.factorisation import misfit, pairwise_dependence

# A short stream barely determines the rotation, and integration cannot recover from a start that is 45° out.
# Rotating by 90° only relabels the axes, so σ or one of these turns of it is within 15° of the truth.
START_ANGLES = np.radians([30, 60])
CLEARLY_INDEPENDENT = 0.08  # a pair of coordinates with less dependence than this is not restarted
PASSES = 3  # Gauss-Newton steps in a round; each round first normalises the coordinates' speed
ENOUGH_STENCILS = 2500  # beyond this many, stencils are subsampled
CONVERGED = 0.02  # stop after a pass that moves no coordinate by this many standard deviations


class Search:
    def __init__(
        self, basis: RadialBasis, steps: Segments, functions: np.ndarray, units: np.ndarray, lag: int
    ) -> None:
        """`steps` are features on the surface, and `functions` the basis at each of them."""
        self._basis, self._steps, self._functions, self._lag = basis, steps, functions, lag
        self._scaled = steps.values / units
        self._gram = gram = functions.T @ functions / len(functions)
        self._gram_factor = cho_factor(gram + weak_ridge(len(steps)) * np.trace(gram) * np.eye(len(gram)))

    def to_map(self, values: np.ndarray) -> SmoothMap:
        """The map that comes closest to `values` at the steps, by ridge regression."""
        return SmoothMap(
            self._basis, cho_solve(self._gram_factor, self._functions.T @ values / len(values)).T.copy()
        )

    def _best(self, candidates: list[np.ndarray], sources: Sources) -> np.ndarray:
        def cost(sigma: np.ndarray) -> float:
            return misfit(self._scaled, self._steps.with_values(sigma), sources, self._lag)

        return min(candidates, key=cost)

    def separated(
        self, slowest: np.ndarray, requested: Sources | None
    ) -> tuple[np.ndarray, Sources, Sources]:
        """σ at the steps, and the values for `Chart.sources` and `Chart.parts`."""
        steps, size = self._steps, slowest.shape[1]
        singles = (1,) * size
        if size == 1:
            return speed_normalised(steps.with_values(slowest), self._lag), singles, singles

        start = soft_clipped(in_common_frame(steps.with_values(slowest), self._lag))
        sigma = self.smoothed(self._restarted(self.unmixed(start, singles)), singles)

        found = pairwise_dependence(steps.with_values(sigma), self._lag)
        groups = best_groups(found, requested) if requested else coupled_groups(found, size)
        split = groups if len(groups) > 1 else best_split(found, size)
        order, parts = np.concatenate(split), _sizes(split)
        sigma = sigma[:, order]
        if parts != singles:  # trying to split a source may have folded it
            sigma = self._best([sigma, self.unmixed(start[:, order], parts)], parts)
        return self.smoothed(sigma, parts), _sizes(groups), parts

    def _restarted(self, sigma: np.ndarray) -> np.ndarray:
        """Unmix the most dependent planes from other angles too, and keep the best of each."""
        size = sigma.shape[1]
        found = pairwise_dependence(self._steps.with_values(sigma), self._lag)

        def restarted(plane: tuple[int, int], angle: np.ndarray) -> np.ndarray:
            result = sigma.copy()
            result[:, plane] = self.unmixed(
                sigma[:, plane] @ plane_rotation(2, 0, 1, angle).T, (1, 1), rounds=1
            )
            return result

        for plane in sorted(found, key=found.__getitem__, reverse=True)[: size - 1]:
            if found[plane].excess + 2 * found[plane].error > CLEARLY_INDEPENDENT:
                sigma = self._best([sigma, *(restarted(plane, angle) for angle in START_ANGLES)], (1,) * size)
        return sigma

    def unmixed(self, sigma: np.ndarray, sources: Sources, rounds: int = 2) -> np.ndarray:
        """`sigma` after Gauss-Newton unmixing. Ripples are kept, as removing them can collapse a poor σ."""
        weights, stencils, units = self._start(sigma)
        roughness = np.broadcast_to(self._roughness, (len(weights), *self._roughness.shape[1:]))
        for _ in range(PASSES):
            moments = RunningMoments.of(self._functions, weights, stencils, units, sources, roughness)
            before, weights = weights, Corrections(moments, sources).unmixed(weights, self._lag)
            if np.vecdot((weights - before) @ self._gram, weights - before).max() < CONVERGED**2:
                rounds = 1
                break
        sigma = self._functions @ weights.T
        return self.unmixed(sigma, sources, rounds - 1) if rounds > 1 else sigma

    def smoothed(self, sigma: np.ndarray, sources: Sources) -> np.ndarray:
        weights, stencils, units = self._start(sigma)
        moments = RunningMoments.of(self._functions, weights, stencils, units, sources)
        return self._functions @ integrated(moments, weights, sources, self._lag).T

    def _start(self, sigma: np.ndarray) -> tuple[np.ndarray, Stencils, np.ndarray]:
        """The weights of the speed-normalised `sigma`, its stencils, and the units of its motion."""
        weights = self.to_map(speed_normalised(self._steps.with_values(sigma), self._lag)).weights
        points = self._steps.with_values(self._functions @ weights.T)
        scales = MotionScales.of(points, self._lag)
        stencils = scales.stencils(points, self._lag)
        return weights, stencils.thinned(len(stencils.centres) // ENOUGH_STENCILS), scales.units

    @cached_property
    def _roughness(self) -> np.ndarray:
        """The basis functions' roughness, unweighted so that it suits any σ. It only damps the unmixing."""
        stencils = Stencils(self._steps.stencils(3, self._lag, ENOUGH_STENCILS)[1], self._lag)
        return roughness_of(self._functions, stencils, np.ones((1, len(stencils.centres))))


def _sizes(groups: Groups) -> Sources:
    return tuple(map(len, groups))
