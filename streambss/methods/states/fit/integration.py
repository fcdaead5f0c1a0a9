"""Integrate the frames: correct the coordinates until each source moves independently of the others.

Take functions F of source A's state and motion, and G of source B's. Separability (eq. 11) makes every
covariance R = <F G> vanish. These moment conditions include the local cross-moments of the velocities, and
the condition that a source's speed depends on its own state alone. Damped Gauss-Newton steps minimise |R|²
over polynomial corrections

    σ_A ← σ_A + Σ θ_ij f_i(σ_A) f_j(σ_B),    and likewise for B.

Motion is a finite difference over a stencil of two or three successive points s. Near independence the
Jacobian factorises into averages over one source at a time, which are cheap and have little noise:

    ∂R/∂θ_ij = Σ_s <∂F/∂σ_A(s) f_i(σ_A(s))> <G f_j(σ_B(s))>.

Coordinates are taken two at a time, one from each source, so the cost grows as N². The same steps run on
the cells' moments (`integrate_frames`) and then on stored rows (`refine`).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from streambss.core.numerics.linear import whitener
from streambss.core.numerics.polynomials import legendre, legendre_slopes, squash
from streambss.core.sources import Sources, cross_pairs
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.cubature import Cells
from streambss.methods.states.moments.local import JUMP

LONGEST_STEP = 0.3  # the limit on |θ| in one step, in standard deviations of σ
DAMPING = 1.0  # θ_ij is damped by this times (i + j)², which favours smooth corrections
MOST_STENCILS = 5000
FEWEST_STENCILS = 100
CONVERGED = 0.02  # stop after a step with |θ| below this


@dataclass(frozen=True)
class MomentConditions:
    """Which functions F are used, and how freely σ is corrected."""

    differences: np.ndarray  # (variables, stencil points): gives state, velocity and perhaps acceleration
    degrees: tuple[int, ...]  # the highest degree of each variable on its own
    bounded: bool  # soft-clip the motion: robust to heavy tails, but F is then not computable from moments
    correction_degree: int  # the highest degree of f
    degree_budget: float = 1.0  # a product is used if Σ power / degree over its variables is at most this

    @cached_property
    def powers(self) -> np.ndarray:
        """The degree of each variable in each function F: (variables, functions)."""
        every = np.array(list(product(*(range(degree + 1) for degree in self.degrees))))[1:]
        return every[(every / self.degrees).sum(axis=1) <= self.degree_budget + 1e-9].T

    @cached_property
    def terms(self) -> np.ndarray:
        """(i, j) of each θ_ij. j = 0 is left out: it only warps a source, and does not unmix it."""
        top = self.correction_degree
        return np.array([(i, j) for i in range(top + 1) for j in range(1, top + 1) if i + j <= top + 1]).T


ON_MOMENTS = MomentConditions(np.array([[0.5, 0.5], [-1, 1]]), (4, 3), False, 3, degree_budget=1.3)
# Acceleration is not in the paper. Independent sources have independent accelerations too, and acceleration
# decorrelates sooner than velocity, so the same recording holds more independent samples of it.
ON_ROWS = MomentConditions(np.array([[1 / 3, 1 / 3, 1 / 3], [-1, 0, 1], [1, -2, 1]]), (4, 8, 4), True, 6)


def integrate_frames(cells: Cells, points: np.ndarray, steps: int = 6) -> np.ndarray:
    """σ at `points` (rows, 2) in one plane of the chart, from that plane's local moments alone."""
    # A very short stencil measures σ's gradient at the cell's centre, and stays linear in the velocity.
    offsets = 1e-3 * (cells.mean_velocities[:, None] + cells.deviations)
    ends = np.concatenate([cells.positions[:, None] + side * offsets for side in (-1, 1)])
    ends = ends.reshape(-1, points.shape[1])
    stencils = np.arange(len(ends)).reshape(2, -1)
    weights = (cells.weights * cells.counts[:, None]).ravel()
    return _gauss_newton(np.vstack([ends, points]), (1, 1), stencils, weights, ON_MOMENTS, steps)[len(ends) :]


def refine(sigma: Segments, sources: Sources, lag: int, steps: int = 3) -> np.ndarray:
    """σ refined on the stored rows, which show detail that the cells average away."""
    stencils = sigma.stencils(3, lag, MOST_STENCILS)
    if stencils.shape[1] < FEWEST_STENCILS:
        raise DegenerateError(ReasonCode.TOO_MANY_GAPS)
    speeds = np.abs(np.diff(sigma.values[stencils], axis=0)).max(axis=0)
    smooth = (speeds <= JUMP * np.quantile(speeds, 0.95, axis=0)).all(axis=1)
    return _gauss_newton(sigma.values, sources, stencils[:, smooth], None, ON_ROWS, steps)


class _Linearisation(NamedTuple):
    """One coordinate's factors in R and in the Jacobian. F is whitened."""

    functions: np.ndarray  # F (functions, stencils)
    basis: np.ndarray  # f (degree + 1, points)
    response: np.ndarray  # <∂F/∂σ(s) f_i(s)>: (stencil points, functions, degree + 1)
    overlap: np.ndarray  # <F f_j(s)>: the same shape
    autocorrelations: np.ndarray  # (functions, lags); the dot product of two sources' is 2 Σ_τ ρ_F(τ) ρ_G(τ)


def _gauss_newton(
    points: np.ndarray,
    sources: Sources,
    stencils: np.ndarray,
    weights: np.ndarray | None,
    conditions: MomentConditions,
    steps: int,
) -> np.ndarray:
    """The corrected `points`. Stencils are cubature nodes if they have `weights`, else in time order."""
    sample_size = stencils.shape[1] if weights is None else weights.sum()
    shares = np.full(stencils.shape[1], 1 / sample_size) if weights is None else weights / sample_size
    sigma = points.T.copy()
    for _ in range(steps):
        states = sigma[:, stencils[0]]
        means = states @ shares
        sigma -= means[:, None]
        sigma /= np.sqrt(np.abs((states - means[:, None]) ** 2 @ shares) + 1e-300)[:, None]
        sides = [_linearise(row, stencils, shares, conditions, in_time=weights is None) for row in sigma]
        longest = 0.0
        for a, b in cross_pairs(sources):
            step = _pair_step(sides[a], sides[b], shares, conditions, sample_size)
            for theta, (own, other) in zip(step, ((a, b), (b, a)), strict=True):
                sigma[own] += np.einsum("jp,jp->p", theta.T @ sides[own].basis, sides[other].basis)
            longest = max(longest, float(np.linalg.norm(step)))
        if longest < CONVERGED:
            break
    return sigma.T


def _linearise(
    sigma: np.ndarray,
    stencils: np.ndarray,
    shares: np.ndarray,
    conditions: MomentConditions,
    *,
    in_time: bool,
) -> _Linearisation:
    basis = legendre(_bounded_state(sigma)[0], conditions.correction_degree)
    basis[1:] -= (basis[1:, stencils[0]] @ shares)[:, None]
    functions, slopes = _functions(conditions.differences @ sigma[stencils], shares, conditions)
    shares = shares.astype(functions.dtype)
    functions -= (functions @ shares)[:, None]
    # With equal weights this is a matrix times its own transpose, which BLAS does in half the time.
    scatter = functions @ functions.T * shares[0] if in_time else (functions * shares) @ functions.T
    white = whitener(scatter.astype(float), ridge=1e-5).astype(functions.dtype)
    if in_time:  # rotate F to its slow features, so that each function has its own autocorrelation time
        lagged = white @ (functions[:, 1:] @ functions[:, :-1].T) @ white.T
        white = np.linalg.eigh(lagged + lagged.T)[1].T @ white
    functions = white @ functions
    autocorrelations = _autocorrelations(functions) if in_time else np.zeros((len(functions), 1))

    weighted = basis.astype(functions.dtype).take(stencils, axis=1) * shares

    def against_basis(values: np.ndarray) -> np.ndarray:
        """<values f_i(s)>, as one matrix product for all stencil points s."""
        sums = weighted.reshape(-1, len(shares)) @ values.T
        return sums.reshape(len(basis), len(stencils), -1).transpose(1, 2, 0)

    response = sum(
        difference[:, None, None] * against_basis(slope)
        for difference, slope in zip(conditions.differences, slopes, strict=True)
    )
    return _Linearisation(functions, basis, white @ response, against_basis(functions), autocorrelations)


def _bounded_state(sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Soft-clipped σ, and its slope: nearly linear up to ±1 at two standard deviations.

    The bound keeps rare states from dominating the polynomials.
    """
    value, slope = squash(sigma / 2.5)
    return 1.6 * value, 1.6 / 2.5 * slope


def _functions(
    variables: np.ndarray, shares: np.ndarray, conditions: MomentConditions
) -> tuple[np.ndarray, list]:
    """F (functions, stencils), and its derivative by each of `variables` (variables, stencils)."""
    scaled = [_bounded_state(variables[0])]
    for motion in variables[1:]:
        if conditions.bounded:
            unit = np.abs(motion) @ shares + 1e-12
            value, slope = squash(motion / unit)
        else:
            unit = 3 * np.sqrt(abs(motion**2 @ shares)) + 1e-12
            value, slope = motion / unit, np.ones_like(motion)
        scaled.append((value, slope / unit))

    # The cubature's signed weights nearly cancel, so the unbounded case needs double precision.
    dtype = np.float32 if conditions.bounded else np.float64
    factors, slopes = [], []
    for (value, slope), degree, power in zip(scaled, conditions.degrees, conditions.powers, strict=True):
        table = legendre(value.astype(dtype), degree)
        factors.append(table[power])
        slopes.append((legendre_slopes(table) * slope.astype(dtype))[power])
    for k, j in product(range(len(factors)), repeat=2):
        if j != k:
            slopes[k] *= factors[j]
    for factor in factors[1:]:
        factors[0] *= factor
    return factors[0], slopes


def _autocorrelations(functions: np.ndarray) -> np.ndarray:
    """Autocorrelations at a few lags, weighted so that a dot product approximates the sum over all lags."""
    lags = np.array([1, 2, 3, 5, 8, 12, 20, 32])
    sums = np.column_stack([np.vecdot(functions[:, lag:], functions[:, :-lag]) for lag in lags])
    return sums / functions.shape[1] * np.sqrt(2 * np.gradient(lags))


def _pair_step(
    a: _Linearisation, b: _Linearisation, shares: np.ndarray, conditions: MomentConditions, sample_size: float
) -> np.ndarray:
    """One Gauss-Newton step for a pair of coordinates: θ_ij for each, (2, degree + 1, degree + 1)."""
    i, j = conditions.terms
    covariance = (a.functions * shares.astype(a.functions.dtype)) @ b.functions.T
    by_a = np.einsum("sfp,sgp->pfg", a.response[..., i], b.overlap[..., j])
    by_b = np.einsum("sfp,sgp->pfg", a.overlap[..., j], b.response[..., i])
    jacobian = np.concatenate([by_a, by_b]).reshape(2 * len(i), -1)
    # Weight each R by its inverse variance (Bartlett's formula): slow functions correlate more by chance.
    weighted = jacobian * sample_size / np.maximum(1 + a.autocorrelations @ b.autocorrelations.T, 0.7).ravel()
    damping = np.diag(DAMPING * np.tile((i + j) ** 2, 2))
    step = -np.linalg.solve(weighted @ jacobian.T + damping, weighted @ covariance.ravel())
    theta = np.zeros((2, conditions.correction_degree + 1, conditions.correction_degree + 1))
    theta[:, i, j] = step.reshape(2, -1) / max(1, np.linalg.norm(step) / LONGEST_STEP)
    return theta
