"""Fit a map of single samples by maximum likelihood.

The cost in nats a sample is

    Σ_i cost(σ_i)  −  Σ_cells mass log det ∂σ/∂z  +  Σ_i ½ κ log bending_i.

The first term is each source's own negative log likelihood, which a subclass gives: sounds and sensors have
different models. The determinant keeps the map invertible. The last term is a smoothness
prior on the bending energy. Its logarithm adapts it to the data: it smooths strongly if the mixing is nearly
linear, and weakly if it is far from linear.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from streambss.core.kernels import kernel
from streambss.core.numerics.sampling import spread_indices
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis, SampleMap

NEGLIGIBLE_BENDING = 1e-3  # added to every bending energy, so that a linear map has a finite cost
# Below this share of the median determinant, log det is continued along its tangent. A map that folds over
# (det ≤ 0) then has a finite cost, and a gradient that unfolds it.
FOLD = 0.02
ITERATIONS = 15  # L-BFGS iterations in a round; each round estimates the Hessian anew


class VolumeCells(NamedTuple):
    """The weighted points at which the log determinant of the map's Jacobian is evaluated."""

    points: np.ndarray  # (cells, n) whitened samples
    masses: np.ndarray  # (cells,) with a sum of 1
    planes: np.ndarray | None = None  # (cells, n, outputs) tangent planes, if the samples lie on a surface

    @classmethod
    def even(cls, points: np.ndarray, planes: np.ndarray | None = None) -> Self:
        return cls(points, np.full(len(points), 1 / len(points)), planes)

    def along_planes(self, gradients: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        return gradients if self.planes is None else self.planes[chosen].mT @ gradients


class Fit(NamedTuple):
    map: SampleMap  # at no particular scale or offset
    cost: float  # comparable between fits to the same samples
    gain: float = 0.0  # how much the fit lowered the cost from its starting value


class Likelihood(ABC):
    """The cost for given samples and a given basis, and its minimisation.

    Multiquadrics are nearly linearly dependent, so this works on combinations of them whose gradients are
    orthonormal, which are conditioned well enough for single precision. `weights` here are (n, size)
    coefficients of those combinations, with rows of unit length.
    """

    kappa: float  # κ, the weight of the smoothness prior
    tolerance: float  # a fit stops once a round gains less than this, in nats a sample

    def __init__(self, cells: VolumeCells, basis: MultiquadricBasis, bending: np.ndarray) -> None:
        self._basis, self._cells, self._points, self._masses = basis, cells, cells.points, cells.masses
        gradients, some = (
            cells.along_planes(basis.gradients(cells.points)),
            spread_indices(len(cells.points), 2000),
        )
        shares = np.add.reduceat(cells.masses, some) + 0.1 / len(some)
        slopes = (gradients[some] * np.sqrt(shares)[:, None, None]).reshape(-1, basis.size)
        self._root = np.linalg.cholesky(slopes.T @ slopes + 1e-6 * bending + 1e-10 * np.eye(basis.size))
        self._combine = solve_triangular(self._root, np.eye(basis.size), lower=True)
        self._bending = self._combine @ bending @ self._combine.T
        self._gradients = (gradients.reshape(-1, basis.size) @ self._combine.T).astype(np.float32)

    @abstractmethod
    def _source_costs(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The sources' summed cost, and its gradient with respect to the float32 `weights`."""

    @abstractmethod
    def _whitened_terms(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """For each source, R (size, any) such that R Rᵀ is about the Hessian of its cost."""

    def nearest(self, other: SampleMap) -> np.ndarray:
        """The weights whose gradients best match those of another map, by least squares."""
        some, n = spread_indices(len(self._points), 2000), len(other.weights)
        to_samples = np.linalg.inv(self._basis.to_white)
        wanted = to_samples @ other.jacobians(self._points[some] @ to_samples + self._basis.offset)
        wanted = self._cells.along_planes(wanted, some)
        design = (
            self._gradients.reshape(len(self._points), n, -1)[some].reshape(n * len(some), -1).astype(float)
        )
        gram = design.T @ design / len(some) + 1e-6 * self._bending + 1e-9 * np.eye(self._basis.size)
        return np.linalg.solve(gram, design.T @ wanted.reshape(len(design), n) / len(some)).T

    def fit(self, start: np.ndarray, rounds: int) -> Fit:
        weights, cost, first = _unit(start), np.inf, -np.inf
        for _ in range(rounds):
            determinants = np.linalg.det(self._jacobians(weights))
            median = np.quantile(determinants, 0.5, weights=self._masses, method="inverted_cdf")
            weights[0] *= np.copysign(1, median)  # so that the determinant is mostly positive
            weights, before, cost = self._descend(weights, FOLD * max(abs(median), 1e-12))
            first = max(first, before)
            if before - cost < self.tolerance:
                break
        return Fit(
            SampleMap(self._basis, weights @ self._combine, np.zeros(len(weights))), cost, first - cost
        )

    def _descend(self, start: np.ndarray, fold: float) -> tuple[np.ndarray, float, float]:
        """One round of preconditioned L-BFGS: the new weights, and the costs before and after."""
        directions, costs = self._preconditioner(start, fold), []

        def moved(step: np.ndarray) -> np.ndarray:
            return start + np.einsum("ik,ikl->il", step.reshape(start.shape), directions)

        def cost_and_slope(step: np.ndarray) -> tuple[float, np.ndarray]:
            weights = moved(step)
            lengths = np.linalg.norm(weights, axis=1, keepdims=True)
            cost, slope = self._cost(unit := weights / lengths, fold)
            slope = (slope - unit * (slope * unit).sum(axis=1, keepdims=True)) / lengths
            costs.append(cost)
            return cost, np.einsum("ikl,il->ik", directions, slope).ravel()

        options = {"maxiter": ITERATIONS, "maxfun": 2 * ITERATIONS, "ftol": 0, "gtol": 0.002}
        found = minimize(cost_and_slope, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
        return _unit(moved(found.x)), costs[0], float(found.fun)

    def _cost(self, weights: np.ndarray, fold: float) -> tuple[float, np.ndarray]:
        """The cost and its gradient with respect to the weights."""
        source_cost, source_slope = self._source_costs(weights.astype(np.float32))
        logs, by_jacobian = log_determinants(self._jacobians(weights), fold)
        bending_slopes, energies = self._bending_terms(weights)
        cost = source_cost - self._masses @ logs
        volume_terms = np.ascontiguousarray(
            (by_jacobian * self._masses[:, None, None]).transpose(2, 0, 1), np.float32
        )
        slope = source_slope - [volume_term.ravel() @ self._gradients for volume_term in volume_terms]
        return cost + self.kappa / 2 * np.log(
            energies / NEGLIGIBLE_BENDING
        ).sum(), slope + self.kappa * bending_slopes / energies[:, None]

    def _preconditioner(self, weights: np.ndarray, fold: float) -> np.ndarray:
        """(n, size, size): D with D H Dᵀ = 1, for each source's approximate Hessian H."""
        energies = self._bending_terms(weights)[1]
        by_jacobian = (
            log_determinants(self._jacobians(weights), fold)[1] * np.sqrt(self._masses)[:, None, None]
        )
        gradients, directions = self._gradients.reshape(len(self._points), len(weights), -1), []
        for i, rows in enumerate(self._whitened_terms(weights.astype(np.float32))):
            volume = np.einsum("pa,pak->pk", by_jacobian[..., i].astype(np.float32), gradients)
            prior = self.kappa / (energies[i] + 10 * NEGLIGIBLE_BENDING) * self._bending
            eigenvalues, axes = np.linalg.eigh(rows @ rows.T + volume.T @ volume + prior)
            directions.append(axes.T / np.sqrt(np.maximum(eigenvalues, 1e-8 * eigenvalues[-1]))[:, None])
        return np.array(directions)

    def _jacobians(self, weights: np.ndarray) -> np.ndarray:
        """∂σ/∂z in each cell: (cells, n, outputs)."""
        # BLAS is quicker at a few vector products than at one product with a thin matrix.
        columns = [self._gradients @ row for row in weights.astype(np.float32)]
        return np.stack(columns, axis=1, dtype=float).reshape(-1, len(weights), len(weights))

    def _bending_terms(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """B w and the bending energy wᵀ B w, for each source's weights w."""
        bending_slopes = weights @ self._bending
        return bending_slopes, (bending_slopes * weights).sum(axis=1) + NEGLIGIBLE_BENDING


def _unit(weights: np.ndarray) -> np.ndarray:
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


@kernel(error_model="numpy")
def log_determinants(jacobians: np.ndarray, fold: float) -> tuple[np.ndarray, np.ndarray]:
    """log det J, continued along its tangent where det J < `fold`, and its derivative with respect to J."""
    count, n, _ = jacobians.shape
    logs, slopes = np.empty(count), np.empty_like(jacobians)
    adjugate, product = np.empty((n, n)), np.empty((n, n))
    for cell in range(count):
        # The Faddeev-LeVerrier recurrence gives det J and the adjugate, and works for a singular J too.
        adjugate[:] = 0
        product[:] = 0
        coefficient = 1.0
        for order in range(1, n + 1):
            for a in range(n):
                for b in range(n):
                    adjugate[a, b] = coefficient * (a == b) - product[a, b]
            coefficient = 0.0
            for a in range(n):
                for b in range(n):
                    total = 0.0
                    for c in range(n):
                        total += jacobians[cell, a, c] * adjugate[c, b]
                    product[a, b] = total
                coefficient += product[a, a] / order
        floored = max(coefficient, fold)
        logs[cell] = np.log(floored) + (coefficient - floored) / fold
        for a in range(n):
            for b in range(n):
                slopes[cell, a, b] = adjugate[b, a] / floored
    return logs, slopes
