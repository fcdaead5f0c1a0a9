"""Smooth functions on the surface that the features lie on.

A function is a weighted sum of normalised bumps and of the leading principal components z:

    f = Σ_c w_c b_c / Σ_c b_c + u·z,    b_c = (1 + |z − centre_c|² / 64)^−32 ≈ exp(−|z − centre_c|² / 2).

The power takes five squarings, which vectorise where `exp` does not, and it cannot underflow.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel

LINEAR_SCALE = 0.05  # brings z to the size of a normalised bump, so one ridge suits both
FARTHEST = 100.0  # bump widths; z is clamped here
OFF_SURFACE = 0.1  # Σ b_c two widths from a lone centre
LARGEST_OUTPUT = 10.0  # functions have about unit variance


@dataclass(frozen=True)
class RadialBasis:
    origin: np.ndarray  # (width,)
    projection: np.ndarray  # (width, components): features to z, in bump widths
    centres: np.ndarray  # (components, bumps)

    def expand(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every basis function at every row (rows, functions), and which rows are on the surface."""
        return _evaluate(features, self.origin, self.projection, self.centres, np.empty((0, 0)))


@dataclass(frozen=True)
class SmoothMap:
    basis: RadialBasis
    weights: np.ndarray  # (outputs, functions)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(rows, outputs). Each row's result is the same to the bit whatever rows come with it."""
        return self.evaluate(features)[0]

    def evaluate(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and which rows are on the surface."""
        basis = self.basis
        return _evaluate(features, basis.origin, basis.projection, basis.centres, self.weights)

    def to_arrays(self) -> Arrays:
        basis = {
            "origin": self.basis.origin,
            "projection": self.basis.projection,
            "centres": self.basis.centres,
        }
        return {"basis": basis, "weights": self.weights}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int, outputs: int) -> Self:
        centres = saved.array("basis.centres", None, None)
        basis = RadialBasis(
            saved.array("basis.origin", width), saved.array("basis.projection", width, len(centres)), centres
        )
        return cls(basis, saved.array("weights", outputs, sum(centres.shape)))


def ridge_for(rows: int) -> float:
    """While much of the surface is unvisited the linear terms should carry a fit, for they extrapolate."""
    return (8 / rows) ** 2


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _evaluate(
    features: np.ndarray, origin: np.ndarray, projection: np.ndarray, centres: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sums or, given no weights, the basis functions themselves."""
    components, bumps = centres.shape
    result = np.empty((len(features), len(weights) or bumps + components))
    on_surface = np.empty(len(features), np.bool_)
    functions, z = np.empty(bumps + components), np.empty(components)
    for row in range(len(features)):
        z.fill(0.0)
        for i in range(len(origin)):
            offset = features[row, i] - origin[i]
            for k in range(components):
                z[k] += offset * projection[i, k]
        for k in range(components):
            if abs(z[k]) > FARTHEST:
                z[k] = np.copysign(FARTHEST, z[k])
            functions[bumps + k] = LINEAR_SCALE * z[k]
        for c in range(bumps):
            functions[c] = 64.0
        for k in range(0, components - components % 4, 4):  # four at a time spares loads and stores
            z0, z1, z2, z3 = z[k], z[k + 1], z[k + 2], z[k + 3]
            c0, c1, c2, c3 = centres[k], centres[k + 1], centres[k + 2], centres[k + 3]
            for c in range(bumps):
                functions[c] += (z0 - c0[c]) ** 2 + (z1 - c1[c]) ** 2 + (z2 - c2[c]) ** 2 + (z3 - c3[c]) ** 2
        for k in range(components - components % 4, components):
            z0 = z[k]
            for c in range(bumps):
                functions[c] += (z0 - centres[k, c]) ** 2
        total = 0.0
        for c in range(bumps):
            functions[c] = (64.0 / functions[c]) ** 32
            total += functions[c]
        on_surface[row] = total > OFF_SURFACE
        share = 1 / total
        for c in range(bumps):
            functions[c] *= share

        if not len(weights):
            for c in range(len(functions)):
                result[row, c] = functions[c]
        for k in range(len(weights)):
            value = 0.0
            for c in range(len(functions)):
                value += weights[k, c] * functions[c]
            result[row, k] = np.copysign(LARGEST_OUTPUT, value) if abs(value) > LARGEST_OUTPUT else value
    return result, on_surface
