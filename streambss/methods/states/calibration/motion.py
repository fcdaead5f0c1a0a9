"""Find warps under which the reference recording moves as a source does, by the method of moments.

The paper pairs the places at which the invariants agree. Invariants may be flat or folded, so here the whole
field of local moments must agree: the running means of polynomials in the source's state, velocity and
acceleration, from which σ was fitted. The reference is warped to σ and rescaled to the source's speed so
that, as with the invariants, the overall speed hardly matters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from streambss.core.numerics.linear import whitener
from streambss.core.numerics.monomials import exponents
from streambss.core.numerics.polynomials import product_slopes, products, squash
from streambss.methods.states.moments.cross import DIFFERENCES, FUNCTIONS, POWERS, STATE_RANGE, STATE_UNIT

BATCHES = 24  # for the batch-means estimate of a mean's error
AVERAGED_LAGS = 12  # length of the moving average that estimates the polynomials' long-run covariance
SLOW_SHARE = 0.9  # that long-run covariance's share in the one that weights the moments
RIDGE = 2e-4  # down-weights polynomials of very small variance, which mostly reflect rare events
MOST_ITERATIONS = 12
CONVERGED = 0.005  # stop once a step lowers the cost by less than this share

Residuals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # weights to (residuals, Jacobian)


class SourceMoments(NamedTuple):
    products: np.ndarray  # `CrossMoments.products`, for one source's coordinates alone
    units: np.ndarray  # (d, 2) as in `MotionScales`
    lags: float  # how many lags the moments span

    def means(self, degree: int) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the `products` up to `degree` that the moments hold, and those products' means.

        There are 3d variables: the d states, then the velocities, then the accelerations. The constant is
        left out.
        """
        size, place = len(self.units), {own: k for k, own in enumerate(map(tuple, POWERS.tolist()))}
        means = {}
        for term, powers in enumerate(exponents(3 * size, degree).reshape(-1, 3, size).mT.tolist()):
            used = [(k, tuple(own)) for k, own in enumerate(powers) if any(own)]
            if 0 < len(used) <= 2 and all(own in place for _, own in used):
                first, second, *_ = [k * FUNCTIONS + place[own] for k, own in used] + [0]
                means[term] = self.products[first, second] / self.products[0, 0]
        return np.array(list(means)), np.array(list(means.values()))


class Agreement(NamedTuple):
    distance: float  # squared Mahalanobis distance between the source's moments and the reference's
    chance: float  # the distance expected from sampling error alone
    speed_ratio: float  # the source's mean speed over the reference's


class Motion:
    """Compares the warped reference's moments with a source's.

    A warp is a matrix `weights` (functions, d), applied to fixed basis functions of the reference's states.
    """

    def __init__(self, source: SourceMoments, functions: np.ndarray, lags: float, degree: int) -> None:
        """`functions` (3, stencils, functions) is the basis at stencils that span `lags` lags in all."""
        self._source, self._lags, self._degree = source, lags, degree
        self._functions = np.tensordot(DIFFERENCES, functions, 1).astype(np.float32)
        self._used, self._means = source.means(degree)
        self._derivatives = product_slopes(3 * len(source.units), degree)[:, self._used]

    def residuals_near(self, start: np.ndarray) -> Residuals:
        """The residual function, with the moments whitened by their covariance under the warp `start`."""
        to_white = self._to_white(start)

        def residuals(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            errors, jacobian, _ = self._errors(weights)
            return to_white @ errors, to_white @ jacobian

        return residuals

    def agreement(self, weights: np.ndarray) -> Agreement:
        motion, to_white = self._functions @ weights.astype(np.float32), self._to_white(weights)
        terms = self._terms(motion)[0][self._used]
        batches = terms[:, : terms.shape[1] // BATCHES * BATCHES].reshape(len(terms), BATCHES, -1)
        chance = (to_white @ batches.mean(axis=2)).var(axis=1, ddof=1).sum() / BATCHES
        return Agreement(
            float(((to_white @ (terms.mean(axis=1) - self._means)) ** 2).sum()),
            float(chance * (1 + self._lags / self._source.lags)),
            float(self._source.units[:, 0].mean() / _sizes(motion)[1]),
        )

    def _to_white(self, weights: np.ndarray) -> np.ndarray:
        """The matrix that whitens the moments' errors.

        It projects out any error that a small change of speed explains, because the `units` are only
        estimates.
        """
        terms = self._terms(self._functions @ weights.astype(np.float32))[0][self._used]
        # Slow polynomials, such as those of the state alone, have had fewer independent samples.
        span = max(1, round(AVERAGED_LAGS * terms.shape[1] / self._lags))
        single, slow = (
            np.cov(own) for own in (terms, uniform_filter1d(terms, span)[:, :: max(1, span // 4)])
        )
        to_white = whitener(
            (1 - SLOW_SHARE) * single + SLOW_SHARE * slow * np.trace(single) / np.trace(slow), RIDGE
        )
        by_speed = np.linalg.qr(to_white @ self._errors(weights)[2].T)[0]
        return to_white - by_speed @ (by_speed.T @ to_white)

    def _errors(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means' errors, their Jacobian, and their slopes by the scales of velocity and acceleration."""
        motion = self._functions @ weights.astype(np.float32)
        (terms, slopes), (_, count, d), sizes = self._terms(motion), motion.shape, _sizes(motion)
        lower = terms[: self._derivatives.shape[2]]
        jacobian, by_scale = np.zeros((len(self._used), *weights.shape)), np.zeros((3, len(self._used)))
        for order, functions in enumerate(self._functions):
            for k in range(d):
                by_weight = (
                    self._derivatives[order * d + k] @ ((lower * slopes[order * d + k]) @ functions) / count
                )
                jacobian[..., k] += by_weight
                by_scale[order] += by_weight @ weights[:, k]
            if order:  # the size that velocity or acceleration is divided by also depends on the warp
                size_slopes = functions.T @ np.sign(motion[order]) / (count * d * sizes[order])
                jacobian -= np.multiply.outer(by_scale[order], size_slopes)
        return (
            terms[self._used].mean(axis=1) - self._means,
            jacobian.reshape(len(self._used), -1),
            by_scale[1:],
        )

    def _terms(self, motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The polynomials (terms, stencils), and the slope of each of their variables."""
        units, d = self._source.units.T, motion.shape[2]
        scales = np.r_[
            [STATE_UNIT] * d, (units / units.mean(axis=1)[:, None] * _sizes(motion)[1:, None]).ravel()
        ]
        scales, reach = (
            own.astype(np.float32)[:, None] for own in (scales, np.repeat([STATE_RANGE, 1, 1], d))
        )
        squashed, slopes = squash(motion.mT.reshape(len(scales), -1) / scales)
        return products(reach * squashed, self._degree), reach * slopes / scales


def levenberg_marquardt(residuals: Residuals, weights: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Minimise the squared residuals, plus each basis function's squared weights times its penalty."""
    prior, damping = np.repeat(penalties, weights.shape[1]), 0.1

    def evaluate(trial: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        errors, jacobian = residuals(trial)
        return errors @ errors + prior @ trial.ravel() ** 2, errors, jacobian

    cost, errors, jacobian = evaluate(weights)
    for _ in range(MOST_ITERATIONS):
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


def _sizes(motion: np.ndarray) -> np.ndarray:
    """The mean absolute state, velocity and acceleration."""
    return np.abs(motion).mean(axis=(1, 2)) + 1e-12
