"""Smooth functions on the surface that the features lie on.

A function is a weighted sum of normalised Gaussian radial basis functions (RBFs) b_c, plus a linear term
in the features' leading principal components z:

    f = Σ_c w_c b_c / Σ_c b_c + u·z,    b_c = (1 + |z − centre_c|² / 64)^−32 ≈ exp(−|z − centre_c|² / 2).

The power replaces `exp` because its five squarings vectorise, and it cannot underflow.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel

LINEAR_SCALE = 0.05  # brings z to the size of a normalised RBF, so one ridge penalty suits both
LARGEST_Z = 100.0  # in RBF widths; z is clamped here
OFF_SURFACE = 0.1  # a row is off the surface if Σ b_c is below this: about two widths from a lone centre
LARGEST_OUTPUT = 10.0  # outputs, which have about unit variance, are clamped here
WARP_KNOTS = np.linspace(-LARGEST_OUTPUT, LARGEST_OUTPUT, 641)
UNWARPED = np.empty((0, len(WARP_KNOTS)))


@dataclass(frozen=True)
class RadialBasis:
    origin: np.ndarray  # (width,)
    projection: np.ndarray  # (width, components): maps features to z, in RBF widths
    centres: np.ndarray  # (components, RBFs)

    def expand(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every basis function at every row (rows, functions), and which rows are on the surface."""
        return _evaluate(features, self.origin, self.projection, self.centres, np.empty((0, 0)), UNWARPED)

    def centres_as_features(self) -> np.ndarray:
        """(RBFs, width): points that cover the visited part of the surface."""
        return self.origin + self.centres.T @ np.linalg.pinv(self.projection)


@dataclass(frozen=True, eq=False)
class SmoothMap:
    basis: RadialBasis
    weights: np.ndarray  # (outputs, functions)
    # (outputs, knots): what each weighted sum becomes at the `WARP_KNOTS`. It is interpolated between them.
    warps: np.ndarray = field(default_factory=UNWARPED.copy)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(rows, outputs). A row's result is bit-identical however the rows are split into blocks."""
        return self.evaluate(features)[0]

    def evaluate(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and which rows are on the surface."""
        basis = self.basis
        return _evaluate(features, basis.origin, basis.projection, basis.centres, self.weights, self.warps)

    def to_arrays(self) -> Arrays:
        basis = {
            "origin": self.basis.origin,
            "projection": self.basis.projection,
            "centres": self.basis.centres,
        }
        return {"basis": basis, "weights": self.weights, "warps": self.warps}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int, outputs: int) -> Self:
        centres = saved.array("basis.centres", None, None)
        basis = RadialBasis(
            saved.array("basis.origin", width), saved.array("basis.projection", width, len(centres)), centres
        )
        warps = saved.array("warps", None, len(WARP_KNOTS))
        saved.require(len(warps) in (0, outputs), "warps")
        return cls(basis, saved.array("weights", outputs, sum(centres.shape)), warps)


def ridge_for(rows: float) -> float:
    """The ridge penalty for a fit to this many rows.

    It is strong while much of the surface is unvisited, so that the linear terms, which extrapolate, carry
    the fit.
    """
    return (8 / rows) ** 2


def weak_ridge(rows: float) -> float:
    """A weaker `ridge_for`, for a fit whose target is already smooth or which also penalises roughness."""
    return ridge_for(rows) / 300 + 1e-10


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _evaluate(
    features: np.ndarray,
    origin: np.ndarray,
    projection: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    warps: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sums (the basis functions if `weights` is empty), and which rows are on the surface."""
    components, rbfs = centres.shape
    result = np.empty((len(features), len(weights) or rbfs + components))
    on_surface = np.empty(len(features), np.bool_)
    functions, z = np.empty(rbfs + components), np.empty(components)
    for row in range(len(features)):
        z.fill(0.0)
        for i in range(len(origin)):
            offset = features[row, i] - origin[i]
            for k in range(components):
                z[k] += offset * projection[i, k]
        for k in range(components):
            if abs(z[k]) > LARGEST_Z:
                z[k] = np.copysign(LARGEST_Z, z[k])
            functions[rbfs + k] = LINEAR_SCALE * z[k]
        for c in range(rbfs):
            functions[c] = 64.0
        for k in range(0, components - components % 4, 4):  # unrolled by four, to save loads and stores
            z0, z1, z2, z3 = z[k], z[k + 1], z[k + 2], z[k + 3]
            c0, c1, c2, c3 = centres[k], centres[k + 1], centres[k + 2], centres[k + 3]
            for c in range(rbfs):
                functions[c] += (z0 - c0[c]) ** 2 + (z1 - c1[c]) ** 2 + (z2 - c2[c]) ** 2 + (z3 - c3[c]) ** 2
        for k in range(components - components % 4, components):
            z0 = z[k]
            for c in range(rbfs):
                functions[c] += (z0 - centres[k, c]) ** 2
        total = 0.0
        for c in range(rbfs):
            functions[c] = (64.0 / functions[c]) ** 32
            total += functions[c]
        on_surface[row] = total > OFF_SURFACE
        normaliser = 1 / total
        for c in range(rbfs):
            functions[c] *= normaliser

        if not len(weights):
            for c in range(len(functions)):
                result[row, c] = functions[c]
        for k in range(len(weights)):
            value = 0.0
            for c in range(len(functions)):
                value += weights[k, c] * functions[c]
            if abs(value) > LARGEST_OUTPUT:
                value = np.copysign(LARGEST_OUTPUT, value)
            if len(warps) and not np.isnan(value):
                place = (value + LARGEST_OUTPUT) * (warps.shape[1] - 1) / (2 * LARGEST_OUTPUT)
                knot = min(int(place), warps.shape[1] - 2)
                value = warps[k, knot] + (place - knot) * (warps[k, knot + 1] - warps[k, knot])
            result[row, k] = value
    return result, on_surface
