"""Fit a map of single samples by maximum likelihood.

In each patch of a block's spectrum, each source is Gaussian with a variance of its own. With those
variances at their maximum-likelihood values, the cost in nats a sample is

    Σ_patches weight Σ_i ½ log mean(σ̂_i²)  −  Σ_cells mass log det ∂σ/∂z  +  Σ_i ½ κ log bending_i.

The variances are local second moments of velocity, band by band. A leak or a distortion fills a source's
quiet patches, and so raises the cost. The determinant keeps the map invertible. The last term is a smoothness
prior on the bending energy. Its logarithm adapts it to the data: it smooths strongly if the mixing is nearly
linear, and weakly if it is far from linear.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from streambss.core.kernels import kernel
from streambss.core.numerics.linear import joint_rotation
from streambss.core.numerics.sampling import spread_indices
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis, SampleMap
from streambss.methods.common.likelihood.patches import PATCH, Patches, spectra

FLOOR = 1e-7  # added to every variance, so that a source in digital silence has a finite cost
KAPPA = 3e-3  # κ, the weight of the smoothness prior
NEGLIGIBLE_BENDING = 1e-3  # added to every bending energy, so that a linear map has a finite cost
# Below this share of the median determinant, log det is continued along its tangent. A map that folds over
# (det ≤ 0) then has a finite cost, and a gradient that unfolds it.
FOLD = 0.02
STEPS = 15  # L-BFGS iterations in a round; each round estimates the Hessian anew
TOLERANCE = 0.01  # stop once a round gains less than this, in nats a sample
STRIDE = 3  # the Hessian is only a preconditioner, so one spectral coefficient in this many will do
BLOCKS_AT_ONCE = 4  # few enough to stay in the processor's cache


class Fit(NamedTuple):
    map: SampleMap  # at no particular scale or offset
    cost: float  # comparable between fits to the same patches


class Likelihood:
    """The cost for given patches and a given basis, and its minimisation.

    Multiquadrics are nearly linearly dependent, so this works on combinations of them whose gradients are
    orthonormal, which are conditioned well enough for single precision. `weights` here are (n, size)
    coefficients of those combinations, with rows of unit length.
    """

    def __init__(self, patches: Patches, basis: MultiquadricBasis, bending: np.ndarray) -> None:
        self._basis, self._points, self._masses = basis, patches.points, patches.masses
        gradients, some = basis.gradients(patches.points), spread_indices(len(patches.points), 2000)
        shares = np.add.reduceat(patches.masses, some) + 0.1 / len(some)
        slopes = (gradients[some] * np.sqrt(shares)[:, None, None]).reshape(-1, basis.size)
        self._root = np.linalg.cholesky(slopes.T @ slopes + 1e-6 * bending + 1e-10 * np.eye(basis.size))
        self._combine = solve_triangular(self._root, np.eye(basis.size), lower=True)
        self._bending = self._combine @ bending @ self._combine.T
        self._gradients = (gradients.reshape(-1, basis.size) @ self._combine.T).astype(np.float32)
        self._patch_weights = patches.weights[patches.weights > 0]
        self._spectra = self._used_spectra(patches)

    def rotation(self) -> np.ndarray:
        """Linear starting weights, by approximate joint diagonalisation of the patches' covariances."""
        n = self._points.shape[1]
        patches = (self._root[:n, :n] @ self._spectra[:n]).reshape(n, -1, PATCH).swapaxes(0, 1)
        covariances = patches @ patches.mT
        covariances *= (self._patch_weights**0.5 / np.trace(covariances, axis1=1, axis2=2))[:, None, None]
        return joint_rotation(covariances) @ self._root[:n]

    def nearest(self, other: SampleMap) -> np.ndarray:
        """The weights whose gradients best match those of another map, by least squares."""
        some, n = spread_indices(len(self._points), 2000), self._points.shape[1]
        to_samples = np.linalg.inv(self._basis.to_white)
        wanted = to_samples @ other.jacobians(self._points[some] @ to_samples + self._basis.offset)
        design = (
            self._gradients.reshape(len(self._points), n, -1)[some].reshape(n * len(some), -1).astype(float)
        )
        gram = design.T @ design / len(some) + 1e-6 * self._bending + 1e-9 * np.eye(self._basis.size)
        return np.linalg.solve(gram, design.T @ wanted.reshape(len(design), n) / len(some)).T

    def fit(self, start: np.ndarray, rounds: int) -> Fit:
        weights, cost = _unit(start), np.inf
        for _ in range(rounds):
            determinants = np.linalg.det(self._jacobians(weights))
            median = np.quantile(determinants, 0.5, weights=self._masses, method="inverted_cdf")
            weights[0] *= np.copysign(1, median)  # so that the determinant is mostly positive
            weights, before, cost = self._descend(weights, FOLD * max(abs(median), 1e-12))
            if before - cost < TOLERANCE:
                break
        return Fit(SampleMap(self._basis, weights @ self._combine, np.zeros(len(weights))), cost)

    def _used_spectra(self, patches: Patches) -> np.ndarray:
        """(size, coefficients): each combination's spectrum, in the patches of nonzero weight."""
        (count, length, n), size = patches.blocks.shape, self._basis.size
        used, done = np.empty((size, len(self._patch_weights), PATCH), np.float32), 0
        for first in range(0, count, BLOCKS_AT_ONCE):
            part = slice(first, first + BLOCKS_AT_ONCE)
            values = self._combine @ self._basis.values(patches.blocks[part].reshape(-1, n)).T
            whole = spectra(values.astype(np.float32).reshape(size, -1, length)).reshape(size, -1, PATCH)
            kept = whole.compress(patches.weights[part].ravel() > 0, axis=1)
            used[:, done : done + kept.shape[1]] = kept
            done += kept.shape[1]
        return used.reshape(size, -1)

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

        options = {"maxiter": STEPS, "maxfun": 2 * STEPS, "ftol": 0, "gtol": 0.002}
        found = minimize(cost_and_slope, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
        return _unit(moved(found.x)), costs[0], float(found.fun)

    def _cost(self, weights: np.ndarray, fold: float) -> tuple[float, np.ndarray]:
        """The cost and its gradient with respect to the weights."""
        sigma, variances = self._patches(weights)
        logs, by_jacobian = log_determinants(self._jacobians(weights), fold)
        bending_slopes, energies = self._bending_terms(weights)
        cost = (np.log(variances) @ self._patch_weights).sum() / 2 - self._masses @ logs
        data_terms = sigma * (self._patch_weights / PATCH / variances).astype(np.float32)[..., None]
        volume_terms = np.ascontiguousarray(
            (by_jacobian * self._masses[:, None, None]).transpose(2, 0, 1), np.float32
        )
        slope = [
            self._spectra @ data_term.ravel() - volume_term.ravel() @ self._gradients
            for data_term, volume_term in zip(data_terms, volume_terms, strict=True)
        ]
        return cost + KAPPA / 2 * np.log(
            energies / NEGLIGIBLE_BENDING
        ).sum(), slope + KAPPA * bending_slopes / energies[:, None]

    def _preconditioner(self, weights: np.ndarray, fold: float) -> np.ndarray:
        """(n, size, size): D with D H Dᵀ = 1, for each source's approximate Hessian H at fixed variances."""
        variances, energies = self._patches(weights)[1], self._bending_terms(weights)[1]
        by_jacobian = (
            log_determinants(self._jacobians(weights), fold)[1] * np.sqrt(self._masses)[:, None, None]
        )
        gradients, directions = self._gradients.reshape(*self._points.shape, -1), []
        for i, variance in enumerate(variances):
            scales = np.repeat(np.sqrt(self._patch_weights / PATCH / variance).astype(np.float32), PATCH)
            rows = self._spectra[:, ::STRIDE] * scales[::STRIDE]
            volume = np.einsum("pa,pak->pk", by_jacobian[..., i].astype(np.float32), gradients)
            prior = KAPPA / (energies[i] + 10 * NEGLIGIBLE_BENDING) * self._bending
            eigenvalues, axes = np.linalg.eigh(STRIDE * (rows @ rows.T) + volume.T @ volume + prior)
            directions.append(axes.T / np.sqrt(np.maximum(eigenvalues, 1e-8 * eigenvalues[-1]))[:, None])
        return np.array(directions)

    def _patches(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each source's coefficients (n, patches, PATCH), and their variances (n, patches)."""
        # BLAS is quicker at a few vector products than at one product with a thin matrix.
        sigma = np.array([row @ self._spectra for row in weights.astype(np.float32)])
        sigma = sigma.reshape(len(weights), -1, PATCH)
        return sigma, np.einsum("ipk,ipk->ip", sigma, sigma).astype(float) / PATCH + FLOOR

    def _jacobians(self, weights: np.ndarray) -> np.ndarray:
        """∂σ/∂z in each cell: (cells, n, outputs)."""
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
