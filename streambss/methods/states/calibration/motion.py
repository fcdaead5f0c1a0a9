"""Find the warps of a source's σ under which it moves as the reference does.

The paper pairs the places at which the invariants agree. Those may be flat or folded, so here the whole
field of local moments must agree: the means of polynomials in state, velocity and acceleration. Steps
are measured against their own usual size, so that, as with the invariants, the pace hardly matters.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from streambss.core.numerics.linear import whitener
from streambss.core.numerics.monomials import exponents
from streambss.core.numerics.polynomials import products, squash
from streambss.core.numerics.sampling import spread_indices

STENCIL = np.array([[0, 1, 0], [-1, 0, 1], [1, -2, 1]], np.float32)  # state, velocity, acceleration
WIDTHS = (2.2, 2.0, 2.0)  # in their usual sizes; past these they are squashed
BATCHES = 24  # consecutive, whose scatter gives the error of a mean
SLOW = 12  # lags, over which the polynomials are averaged to find their lasting scatter
LASTING = 0.9  # its share in their weights
RIDGE = 2e-4  # polynomials that vary less are mostly rare events
MOST_STEPS = 12
SETTLED = 0.005  # of the cost

Residuals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # of weights, and their Jacobian


class Agreement(NamedTuple):
    distance: float  # squared, between the two sides' means, in units of a single stencil's scatter
    chance: float  # what it would be if they moved alike
    pace: float  # the source's usual step over the reference's


class Motion:
    """A warp is `weights` (functions, d) over some functions of σ."""

    def __init__(
        self, reference: np.ndarray, functions: np.ndarray, degree: int, most: int, lag_rows: float
    ) -> None:
        """`reference` is z, and `functions` those functions, over stencils: (3, stencils, columns)."""
        own, self._functions = (
            np.tensordot(STENCIL, part[:, spread_indices(part.shape[1], rows)].astype(np.float32), 1)
            for part, rows in ((reference, 2 * most), (functions, most))
        )
        self._degree, self._reference_step = degree, _sizes(own)[1]
        terms = self._terms(own)[0][1:].astype(float)
        # Slow polynomials, such as those of the state alone, have had fewer independent samples.
        span = max(1, round(SLOW * lag_rows * terms.shape[1] / reference.shape[1]))
        single, lasting = np.cov(terms), np.cov(uniform_filter1d(terms, span)[:, :: max(1, span // 4)])
        covariance = (1 - LASTING) * single + LASTING * lasting * np.trace(single) / np.trace(lasting)
        self._means, self._to_white = terms.mean(axis=1), whitener(covariance, RIDGE)
        self._reference_chance = self._chance(terms)

    def agreement(self, weights: np.ndarray) -> Agreement:
        motion = self._functions @ weights.astype(np.float32)
        terms = self._terms(motion)[0][1:]
        distance = float(((self._to_white @ (terms.mean(axis=1) - self._means)) ** 2).sum())
        return Agreement(
            distance, self._reference_chance + self._chance(terms), _sizes(motion)[1] / self._reference_step
        )

    def residuals(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        motion = self._functions @ weights.astype(np.float32)
        (terms, slopes), (_, count, d), sizes = self._terms(motion), motion.shape, _sizes(motion)
        derivatives = _derivatives(3 * d, self._degree)
        lower, jacobian = terms[: derivatives.shape[2]], np.zeros((len(terms), *weights.shape))
        for order, functions in enumerate(self._functions):
            by_size, unit = 0, motion[order] / sizes[order]
            for k in range(d):
                pulls, derivative = lower * slopes[order * d + k], derivatives[order * d + k]
                jacobian[..., k] += derivative @ (pulls @ functions) / count
                by_size += derivative @ (pulls @ unit[:, k]) / count
            if order:  # a step's usual size changes with the warp too
                jacobian -= np.multiply.outer(by_size, functions.T @ unit / (count * d))
        misses = terms[1:].mean(axis=1) - self._means
        return self._to_white @ misses, self._to_white @ jacobian[1:].reshape(len(misses), -1)

    def _terms(self, motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The polynomials (terms, stencils), and the slope of each of their variables."""
        scales = np.repeat(_sizes(motion) * WIDTHS, motion.shape[2]).astype(np.float32)[:, None]
        squashed, slopes = squash(motion.mT.reshape(len(scales), -1) / scales)
        return products(1.4 * squashed, self._degree), 1.4 * slopes / scales

    def _chance(self, terms: np.ndarray) -> float:
        batches = terms[:, : terms.shape[1] // BATCHES * BATCHES].reshape(len(terms), BATCHES, -1)
        return float((self._to_white @ batches.mean(axis=2)).var(axis=1, ddof=1).sum() / BATCHES)


def descend(residuals: Residuals, weights: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Levenberg-Marquardt. Each function's squared weights have their `costs`."""
    prior, damping = np.repeat(costs, weights.shape[1]), 0.1

    def costed(trial: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        misses, jacobian = residuals(trial)
        return misses @ misses + prior @ trial.ravel() ** 2, misses, jacobian

    cost, misses, jacobian = costed(weights)
    for _ in range(MOST_STEPS):
        curvature = jacobian.T @ jacobian + np.diag(prior + damping)
        step = np.linalg.solve(curvature, jacobian.T @ misses + prior * weights.ravel())
        found = costed(trial := weights - step.reshape(weights.shape))
        if not found[0] < cost:
            damping *= 8
            continue
        gain, weights, damping, (cost, misses, jacobian) = cost - found[0], trial, damping / 3, found
        if gain < SETTLED * cost:
            break
    return weights


def _sizes(motion: np.ndarray) -> np.ndarray:
    """1 for the state, which z has scaled already."""
    return np.r_[1, np.sqrt((motion[1:] ** 2).mean(axis=(1, 2))) + 1e-12].astype(np.float32)


@cache
def _derivatives(variables: int, degree: int) -> np.ndarray:
    """D (variables, terms, terms of lower degree), with ∂ products / ∂ variable j = D_j @ products."""
    powers, lower = exponents(variables, degree), exponents(variables, degree - 1)
    drops = powers[:, None] - lower
    is_alone = np.count_nonzero(drops, axis=2, keepdims=True) == 1
    return np.moveaxis(is_alone * (drops > 0) * (drops % 2) * (2 * lower + 1), 2, 0).astype(float)
