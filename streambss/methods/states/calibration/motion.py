"""Find warps under which a source's σ moves as the reference recording does, by the method of moments.

The paper pairs the places at which the invariants agree. Invariants may be flat or folded, so here the
whole field of local moments must agree: the means of polynomials in state, velocity and acceleration.
Velocity and acceleration are divided by their own RMS so that, as with the invariants, the overall speed
hardly matters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from streambss.core.numerics.linear import whitener
from streambss.core.numerics.polynomials import product_slopes, products, squash
from streambss.core.numerics.sampling import spread_indices

STENCIL = np.array([[0, 1, 0], [-1, 0, 1], [1, -2, 1]], np.float32)  # state, velocity, acceleration
CLIP_WIDTHS = (2.2, 2.0, 2.0)  # where each of those three is soft-clipped, in multiples of its RMS
BATCHES = 24  # for the batch-means estimate of a mean's error
AVERAGED_LAGS = 12  # length of the moving average that estimates the polynomials' long-run covariance
SLOW_SHARE = 0.9  # that long-run covariance's share in the one that weights the moments
RIDGE = 2e-4  # down-weights polynomials of very small variance, which mostly reflect rare events
MOST_STEPS = 12
CONVERGED = 0.005  # stop once a step lowers the cost by less than this share

Residuals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # weights to (residuals, Jacobian)


class Agreement(NamedTuple):
    distance: float  # squared Mahalanobis distance between the source's moments and the reference's
    chance: float  # the distance expected from sampling error alone
    speed_ratio: float  # the source's RMS velocity over the reference's


class Motion:
    """Compares a warped source's moments with the reference's.

    A warp is a matrix `weights` (functions, d), applied to fixed basis functions of σ.
    """

    def __init__(
        self, reference: np.ndarray, functions: np.ndarray, degree: int, most: int, lag_rows: float
    ) -> None:
        """`reference` is its whitened states z, and `functions` the basis of σ: (3, stencils, columns)."""
        own, self._functions = (
            np.tensordot(STENCIL, part[:, spread_indices(part.shape[1], rows)].astype(np.float32), 1)
            for part, rows in ((reference, 2 * most), (functions, most))
        )
        self._degree, self._reference_step = degree, _rms_sizes(own)[1]
        terms = self._terms(own)[0][1:].astype(float)
        # Slow polynomials, such as those of the state alone, have had fewer independent samples.
        span = max(1, round(AVERAGED_LAGS * lag_rows * terms.shape[1] / reference.shape[1]))
        single, slow = np.cov(terms), np.cov(uniform_filter1d(terms, span)[:, :: max(1, span // 4)])
        covariance = (1 - SLOW_SHARE) * single + SLOW_SHARE * slow * np.trace(single) / np.trace(slow)
        self._means, self._to_white = terms.mean(axis=1), whitener(covariance, RIDGE)
        self._reference_chance = self._chance(terms)

    def agreement(self, weights: np.ndarray) -> Agreement:
        motion = self._functions @ weights.astype(np.float32)
        terms = self._terms(motion)[0][1:]
        distance = float(((self._to_white @ (terms.mean(axis=1) - self._means)) ** 2).sum())
        return Agreement(
            distance,
            self._reference_chance + self._chance(terms),
            _rms_sizes(motion)[1] / self._reference_step,
        )

    def residuals(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        motion = self._functions @ weights.astype(np.float32)
        (terms, slopes), (_, count, d), sizes = self._terms(motion), motion.shape, _rms_sizes(motion)
        derivatives = product_slopes(3 * d, self._degree)
        lower, jacobian = terms[: derivatives.shape[2]], np.zeros((len(terms), *weights.shape))
        for order, functions in enumerate(self._functions):
            by_size, unit = 0, motion[order] / sizes[order]
            for k in range(d):
                weighted, derivative = lower * slopes[order * d + k], derivatives[order * d + k]
                jacobian[..., k] += derivative @ (weighted @ functions) / count
                by_size += derivative @ (weighted @ unit[:, k]) / count
            if order:  # the RMS that velocity or acceleration is divided by also depends on the warp
                jacobian -= np.multiply.outer(by_size, functions.T @ unit / (count * d))
        errors = terms[1:].mean(axis=1) - self._means
        return self._to_white @ errors, self._to_white @ jacobian[1:].reshape(len(errors), -1)

    def _terms(self, motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The polynomials (terms, stencils), and the slope of each of their variables."""
        scales = np.repeat(_rms_sizes(motion) * CLIP_WIDTHS, motion.shape[2]).astype(np.float32)[:, None]
        squashed, slopes = squash(motion.mT.reshape(len(scales), -1) / scales)
        return products(1.4 * squashed, self._degree), 1.4 * slopes / scales

    def _chance(self, terms: np.ndarray) -> float:
        batches = terms[:, : terms.shape[1] // BATCHES * BATCHES].reshape(len(terms), BATCHES, -1)
        return float((self._to_white @ batches.mean(axis=2)).var(axis=1, ddof=1).sum() / BATCHES)


def levenberg_marquardt(residuals: Residuals, weights: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Minimise the squared residuals, plus each basis function's squared weights times its penalty."""
    prior, damping = np.repeat(penalties, weights.shape[1]), 0.1

    def evaluate(trial: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        errors, jacobian = residuals(trial)
        return errors @ errors + prior @ trial.ravel() ** 2, errors, jacobian

    cost, errors, jacobian = evaluate(weights)
    for _ in range(MOST_STEPS):
        curvature = jacobian.T @ jacobian + np.diag(prior + damping)
        step = np.linalg.solve(curvature, jacobian.T @ errors + prior * weights.ravel())
        found = evaluate(trial := weights - step.reshape(weights.shape))
        if not found[0] < cost:
            damping *= 8
            continue
        gain, weights, damping, (cost, errors, jacobian) = cost - found[0], trial, damping / 3, found
        if gain < CONVERGED * cost:
            break
    return weights


def _rms_sizes(motion: np.ndarray) -> np.ndarray:
    """The scales of state, velocity and acceleration. The state's is 1, because z is already whitened."""
    return np.r_[1, np.sqrt((motion[1:] ** 2).mean(axis=(1, 2))) + 1e-12].astype(np.float32)
