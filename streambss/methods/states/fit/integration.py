"""Fit σ = W φ from the running moments alone. This is the default route, `integrated`.

Two kinds of error are removed in turn.

*Ripples* are small, quick errors in σ. If σ_A is a true source, its acceleration is uncorrelated with that of
any correction which is not a warp of a source. So among the functions with the same coefficients on the
warps, the true one has the least mean squared acceleration. That is slow feature analysis with linear
constraints.

*Mixing.* Separability (eq. 11) makes the covariance R = <F G> vanish, for functions F of one source's state
and motion and G of another's. These conditions include the local cross-moments of the velocities, and that a
source's speed depends on its own state alone. A Gauss-Newton step of the generalised method of moments
minimises |R|² over the corrections

    σ_A ← σ_A + Σ θ_ij f_i(σ_A) f_j(σ_B),    and likewise for B.

Near independence the Jacobian factorises into means over one coordinate at a time, which have little noise:

    ∂R/∂θ_ij = Σ_s <∂F/∂σ_A(s) f_i(σ_A(s))> <G f_j(σ_B(s))>,

where s runs over a stencil's points. Each correction is made by the smoothest function that has its θ, and
that function's roughness damps the step. Neither stage warps a source, so σ keeps its scale from fit to fit.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, eigh

from streambss.core.sources import Sources, axes_of, cross_pairs, owners
from streambss.methods.states.chart.basis import weak_ridge
from streambss.methods.states.moments.cross import FUNCTIONS, STATE_DEGREE, CrossMoments
from streambss.methods.states.moments.running import RunningMoments, state_powers

DAMPING = 0.2  # the weight of a correction's roughness, as a share of a Gaussian likelihood's
LONGEST_STEP = 0.3  # the limit on any pair's |θ|, beyond which the linearisation fails
# i and j of each θ_ij. j = 0 is left out: it only warps a source, and does not unmix it.
TERMS = np.array([powers for powers in state_powers((1, 1)) if 0 < powers[1] <= powers.max() <= STATE_DEGREE])


def integrated(moments: RunningMoments, weights: np.ndarray, sources: Sources, lag: int) -> np.ndarray:
    """W, fitted from the present `weights`."""
    corrections = Corrections(moments, sources)
    return corrections.unmixed(corrections.without_ripples(weights), lag)


class Corrections:
    """The two corrections to W: removing ripples, and unmixing.

    A function's *coefficients* are those of its regression on the polynomials of the state.
    """

    def __init__(self, moments: RunningMoments, sources: Sources) -> None:
        self._moments, self._sources, self._powers = moments, sources, state_powers(sources)
        gram = moments.polynomials + 1e-6 * moments.count * np.eye(len(self._powers))
        self._coefficients = np.linalg.solve(gram, moments.projections)  # of each basis function
        self._roughness = moments.roughness / (
            np.trace(moments.roughness, axis1=1, axis2=2)[:, None, None] + 1e-300
        )
        self._penalise_other_sources(gram)
        # A constant has no roughness. Its term only makes the matrix invertible, since no fit changes it.
        prior = np.outer(self._coefficients[0], self._coefficients[0])
        prior[np.diag_indices_from(prior)] += weak_ridge(moments.count)
        # Row p is the smoothest function for its coefficient of p. Every correction combines these rows.
        self._smoothest = np.array(
            [cho_solve(cho_factor(own + prior), self._coefficients.T).T for own in self._roughness]
        )
        self._gram = self._smoothest @ self._coefficients.T
        low = np.flatnonzero(self._powers.max(axis=1) <= STATE_DEGREE)
        self._warps = [np.intersect1d(self._polynomials_of(own), low) for own in axes_of(sources)]

    def without_ripples(self, weights: np.ndarray) -> np.ndarray:
        warps = np.unique(np.concatenate(self._warps))
        return np.array(
            [
                self._combinations(k, warps, self._coefficients[warps] @ own) @ self._smoothest[k, warps]
                for k, own in enumerate(weights)
            ]
        )

    def unmixed(self, weights: np.ndarray, lag: int) -> np.ndarray:
        if not (pairs := cross_pairs(self._sources)):
            return weights
        moments, count = self._moments, self._moments.count
        # Each θ adds one polynomial to one coordinate.
        polynomial = np.concatenate([self._terms(*both) for pair in pairs for both in (pair, pair[::-1])])
        coordinate = np.repeat(np.ravel(pairs), len(TERMS))
        sides = [_side(moments.cross, k) for k in range(len(weights))]
        gradients, curvatures = zip(
            *(_normal_equations(moments.cross, sides[a], sides[b], lag) for a, b in pairs), strict=True
        )
        curvature = block_diag(*curvatures)
        departures = self._coefficients @ (weights - moments.weights / count).T
        gradient = np.concatenate(gradients) + curvature @ departures[polynomial, coordinate]

        # The step is solved for as Lagrange multipliers. Each scales the smoothest correction for one θ,
        # which is divided by its coordinate's damping and cleared of any warp.
        variances = np.einsum("kf,kfg,kg->k", weights, self._roughness, weights) * lag / (DAMPING * count)
        corrections = np.eye(len(self._powers))[polynomial] * variances[coordinate, None]
        for k, source in enumerate(owners(self._sources)):
            own, rows = self._warps[source], np.flatnonzero(coordinate == k)
            corrections[np.ix_(rows, own)] -= self._combinations(
                k, own, self._gram[k, own] @ corrections[rows].T
            ).T
        to_theta = self._gram[coordinate, polynomial] @ corrections.T * (coordinate[:, None] == coordinate)
        multipliers = -np.linalg.solve(np.eye(len(to_theta)) + curvature @ to_theta, gradient)
        longest = np.linalg.norm((to_theta @ multipliers).reshape(len(pairs), -1), axis=1).max()
        by_coordinate = multipliers * (np.arange(len(weights))[:, None] == coordinate)
        return weights + np.einsum("kp,kpf->kf", by_coordinate @ corrections, self._smoothest) / max(
            1, longest / LONGEST_STEP
        )

    def _penalise_other_sources(self, gram: np.ndarray) -> None:
        """Add to each coordinate's roughness the variance that high polynomials of other sources explain.

        Polynomials of a much slower source are so smooth that they could otherwise be added at no cost.
        """
        moments, owner = self._moments, owners(self._sources)
        weights, high = moments.weights / moments.count, []
        for k in range(len(weights)):
            own = self._polynomials_of([k])
            root = np.linalg.cholesky(gram[np.ix_(own, own)] * moments.count)
            high.append(np.linalg.solve(root, moments.projections[own])[STATE_DEGREE + 1 :])
        for k, roughness in enumerate(self._roughness):
            if others := [own for own, source in zip(high, owner, strict=True) if source != owner[k]]:
                explained = np.vstack(others)
                roughness += (weights[k] @ roughness @ weights[k]) * (explained.T @ explained)

    def _polynomials_of(self, axes: list[int]) -> np.ndarray:
        """The indices of the polynomials of these coordinates alone."""
        return np.flatnonzero(self._powers[:, axes].sum(axis=1) == self._powers.sum(axis=1))

    def _terms(self, own: int, other: int) -> np.ndarray:
        """The index of the polynomial f_i(σ_own) f_j(σ_other), for each of the `TERMS`."""
        plane = self._polynomials_of([own, other])
        return plane[(self._powers[plane][:, [own, other]] == TERMS[:, None]).all(axis=2).argmax(axis=1)]

    def _combinations(self, k: int, polynomials: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The combination of the rows `_smoothest[k, polynomials]` that has these `coefficients`."""
        gram = self._gram[k][np.ix_(polynomials, polynomials)]
        return np.linalg.solve(gram + 1e-10 * np.diag(np.diag(gram)), coefficients)


class _Side(NamedTuple):
    """One coordinate's factors in R and in its Jacobian, for centred and whitened functions F."""

    place: slice  # of its functions in `CrossMoments.products`
    to_white: np.ndarray
    autocorrelations: np.ndarray  # of each F, over one lag
    overlaps: np.ndarray
    responses: np.ndarray


def _side(cross: CrossMoments, k: int) -> _Side:
    place, count = slice(k * FUNCTIONS, (k + 1) * FUNCTIONS), cross.products[0, 0]
    second = cross.products[place, place] / count
    centring = np.c_[-second[1:, 0], np.eye(FUNCTIONS - 1)]
    covariance, lagged = centring @ second @ centring.T, centring @ cross.lagged[k] @ centring.T / count
    covariance[np.diag_indices_from(covariance)] += 3e-6 * np.trace(covariance) + 1e-30
    # Whiten F and rotate it to its slow features, so that each function has its own autocorrelation time.
    autocorrelations, axes = eigh((lagged + lagged.T) / 2, covariance, check_finite=False)
    to_white = axes.T @ centring
    overlaps, responses = (
        np.tensordot(to_white, sums[k] / count, 1) for sums in (cross.overlaps, cross.responses)
    )
    return _Side(place, to_white, autocorrelations.clip(0, 0.995), overlaps, responses)


def _normal_equations(cross: CrossMoments, a: _Side, b: _Side, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and curvature of ½ |R|² by θ for a and then for b, at the mean σ of the sums."""
    count, (i, j) = cross.products[0, 0], TERMS.T
    covariance = a.to_white @ cross.products[a.place, b.place] @ b.to_white.T / count
    by_a = a.responses[..., i].transpose(2, 0, 1) @ b.overlaps[..., j].T
    by_b = a.overlaps[..., j].transpose(2, 0, 1) @ b.responses[..., i].T
    jacobian = np.concatenate([by_a, by_b]).reshape(2 * len(i), -1)
    # Weight each R by its inverse variance (Bartlett's formula): slow functions correlate more by chance.
    shared = np.outer(a.autocorrelations, b.autocorrelations).ravel()
    weighted = jacobian * count / lag * (1 - shared) / (1 + shared)
    return weighted @ covariance.ravel(), weighted @ jacobian.T
