"""Fit a map of single samples by maximum likelihood.

In each patch of a block's spectrum, each source is Gaussian with a variance of its own. With those
variances at their best, the cost in nats a sample is

    Σ_patches weight Σ_i ½ log mean(σ̂_i²)  −  Σ_cells mass log det ∂σ/∂z  +  Σ_i ½ κ log bending_i.

The variances are local second moments of velocity, band by band. A leak or a distortion fills a source's
quiet patches, and so raises the cost. The determinant keeps the map invertible. The last term is a prior
that takes its scale from the data: stiff for a mild mixing, and supple for a wild one.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from streambss.core.kernels import kernel
from streambss.core.numerics.linear import joint_rotation
from streambss.core.numerics.sampling import spread_indices
from streambss.methods.waveform.multiquadrics import MultiquadricBasis, SampleMap
from streambss.methods.waveform.patches import PATCH, Patches, spectra

FLOOR = 1e-7  # under every variance, for a source in digital silence
KAPPA = 3e-3
STRAIGHT = 1e-3  # a bending energy that is as good as none
FOLD = 0.02  # of the usual determinant: below this the logarithm is a line, so that a fold can heal
STEPS = 15  # between two estimates of the curvature
SETTLED = 0.01  # nats a sample gained by those steps
THIN = 3  # the curvature only steers, so one coefficient in this many will do
BLOCKS_AT_ONCE = 4  # few enough to stay in the processor's cache


class Fit(NamedTuple):
    map: SampleMap  # at no particular scale or offset
    cost: float  # comparable between fits to the same patches


class Likelihood:
    """Multiquadrics are nearly dependent, so it works on combinations of them with orthonormal gradients.

    Those suit single precision. `weights` here are (n, size), over these combinations, with unit rows.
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
        """Linear weights to start from: those that best diagonalise the patches' covariances together."""
        n = self._points.shape[1]
        patches = (self._root[:n, :n] @ self._spectra[:n]).reshape(n, -1, PATCH).swapaxes(0, 1)
        covariances = patches @ patches.mT
        covariances *= (self._patch_weights**0.5 / np.trace(covariances, axis1=1, axis2=2))[:, None, None]
        return joint_rotation(covariances) @ self._root[:n]

    def nearest(self, other: SampleMap) -> np.ndarray:
        """The weights whose gradients come closest to those of another map."""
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
            usual = np.quantile(determinants, 0.5, weights=self._masses, method="inverted_cdf")
            weights[0] *= np.copysign(1, usual)
            weights, before, cost = self._descend(weights, FOLD * max(abs(usual), 1e-12))
            if before - cost < SETTLED:
                break
        return Fit(SampleMap(self._basis, weights @ self._combine, np.zeros(len(weights))), cost)

    def _used_spectra(self, patches: Patches) -> np.ndarray:
        """(size, coefficients) of each combination, in the patches that have weight."""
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
        """L-BFGS, in coordinates that whiten the curvature. Also returns the costs before and after."""
        directions, costs = self._directions(start, fold), []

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
        """With its gradient."""
        sigma, variances = self._patches(weights)
        logs, by_jacobian = log_determinants(self._jacobians(weights), fold)
        bends, energies = self._bends(weights)
        cost = (np.log(variances) @ self._patch_weights).sum() / 2 - self._masses @ logs
        pulls = sigma * (self._patch_weights / PATCH / variances).astype(np.float32)[..., None]
        pushes = np.ascontiguousarray(
            (by_jacobian * self._masses[:, None, None]).transpose(2, 0, 1), np.float32
        )
        slope = [
            self._spectra @ pull.ravel() - push.ravel() @ self._gradients
            for pull, push in zip(pulls, pushes, strict=True)
        ]
        return cost + KAPPA / 2 * np.log(energies / STRAIGHT).sum(), slope + KAPPA * bends / energies[:, None]

    def _directions(self, weights: np.ndarray, fold: float) -> np.ndarray:
        """(n, size, size): D with D H Dᵀ = 1, for each source's curvature H at fixed variances."""
        variances, energies = self._patches(weights)[1], self._bends(weights)[1]
        by_jacobian = (
            log_determinants(self._jacobians(weights), fold)[1] * np.sqrt(self._masses)[:, None, None]
        )
        gradients, directions = self._gradients.reshape(*self._points.shape, -1), []
        for i, variance in enumerate(variances):
            scales = np.repeat(np.sqrt(self._patch_weights / PATCH / variance).astype(np.float32), PATCH)
            rows = self._spectra[:, ::THIN] * scales[::THIN]
            volume = np.einsum("pa,pak->pk", by_jacobian[..., i].astype(np.float32), gradients)
            prior = KAPPA / (energies[i] + 10 * STRAIGHT) * self._bending
            sizes, axes = np.linalg.eigh(THIN * (rows @ rows.T) + volume.T @ volume + prior)
            directions.append(axes.T / np.sqrt(np.maximum(sizes, 1e-8 * sizes[-1]))[:, None])
        return np.array(directions)

    def _patches(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each source's coefficients (n, patches, PATCH), and their variances (n, patches)."""
        # BLAS takes a few vectors more quickly than one thin matrix.
        sigma = np.array([row @ self._spectra for row in weights.astype(np.float32)])
        sigma = sigma.reshape(len(weights), -1, PATCH)
        return sigma, np.einsum("ipk,ipk->ip", sigma, sigma).astype(float) / PATCH + FLOOR

    def _jacobians(self, weights: np.ndarray) -> np.ndarray:
        """(cells, n, outputs)"""
        columns = [self._gradients @ row for row in weights.astype(np.float32)]
        return np.stack(columns, axis=1, dtype=float).reshape(-1, len(weights), len(weights))

    def _bends(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bends = weights @ self._bending
        return bends, (bends * weights).sum(axis=1) + STRAIGHT


def _unit(weights: np.ndarray) -> np.ndarray:
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


@kernel(error_model="numpy")
def log_determinants(jacobians: np.ndarray, fold: float) -> tuple[np.ndarray, np.ndarray]:
    """log det J, along its tangent below `fold`, and its derivative by J."""
    count, n, _ = jacobians.shape
    logs, slopes = np.empty(count), np.empty_like(jacobians)
    adjugate, product = np.empty((n, n)), np.empty((n, n))
    for cell in range(count):
        # Faddeev and LeVerrier's recurrence needs no division, so a singular J is no special case.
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
        held = max(coefficient, fold)
        logs[cell] = np.log(held) + (coefficient - held) / fold
        for a in range(n):
            for b in range(n):
                slopes[cell, a, b] = adjugate[b, a] / held
    return logs, slopes
