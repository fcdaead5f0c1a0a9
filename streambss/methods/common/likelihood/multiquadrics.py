"""A smooth map of single samples: linear terms plus multiquadric radial basis functions.

With z the whitened sample and z̃ = (z, 1), these are φ_k = √(z̃ᵀ Q_k z̃). Each grows linearly far from its
centre, so the map extrapolates linearly past the loudest sample seen.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel

UNLIMITED = np.empty(0)  # as `peaks`, turns the limiter off


@dataclass(frozen=True)
class MultiquadricBasis:
    offset: np.ndarray  # (n,): the input's DC offset
    to_white: np.ndarray  # (n, n): z = (x − offset) @ to_white
    forms: np.ndarray  # (n + 1, n + 1, multiquadrics): the Q_k

    @classmethod
    def linear(cls, offset: np.ndarray, to_white: np.ndarray) -> "MultiquadricBasis":
        return cls(offset, to_white, np.empty((len(offset) + 1, len(offset) + 1, 0)))

    @property
    def size(self) -> int:
        return len(self.offset) + self.forms.shape[2]

    def white(self, samples: np.ndarray) -> np.ndarray:
        return (samples - self.offset) @ self.to_white

    def values(self, points: np.ndarray) -> np.ndarray:
        """(points, size): the basis functions at whitened points z, with the linear terms first."""
        return _values(points, self.forms)

    def gradients(self, points: np.ndarray) -> np.ndarray:
        """(points, n, size): ∂φ/∂z = (Q z̃) / φ."""
        return _gradients(points, self.forms)

    def hessians(self, points: np.ndarray) -> np.ndarray:
        """(points, n, n, size): the second derivatives, (Q − ∇φ ∇φᵀ) / φ."""
        n = len(self.offset)
        slopes, heights = self.gradients(points)[..., n:], self.values(points)[:, None, None, n:]
        hessians = (self.forms[:n, :n] - slopes[:, None] * slopes[:, :, None]) / heights
        return np.pad(hessians, [(0, 0)] * 3 + [(n, 0)])


@dataclass(frozen=True)
class SampleMap:
    basis: MultiquadricBasis
    weights: np.ndarray  # (outputs, size)
    constants: np.ndarray  # (outputs,)

    def __call__(self, samples: np.ndarray, peaks: np.ndarray = UNLIMITED, radius: float = 1.0) -> np.ndarray:
        """(samples, outputs) for samples in C order. Each row is the same to the bit in any block.

        If `peaks` are given, each output is limited to ± peak · max(1, 1.2 ‖z‖ / radius), and to full scale.
        """
        basis = self.basis
        return _mapped(
            samples, basis.offset, basis.to_white, basis.forms, self.weights, self.constants, peaks, radius
        )

    def to_arrays(self) -> Arrays:
        basis = {"offset": self.basis.offset, "to_white": self.basis.to_white, "forms": self.basis.forms}
        return {"basis": basis, "weights": self.weights, "constants": self.constants}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, channels: int, outputs: int | None = None) -> Self:
        outputs = outputs or channels
        basis = MultiquadricBasis(
            offset=saved.array("basis.offset", channels),
            to_white=saved.array("basis.to_white", channels, channels),
            forms=saved.array("basis.forms", channels + 1, channels + 1, None),
        )
        return cls(basis, saved.array("weights", outputs, basis.size), saved.array("constants", outputs))

    def jacobians(self, samples: np.ndarray) -> np.ndarray:
        """(samples, channels, outputs): ∂σ/∂x."""
        gradients = self.basis.gradients(self.basis.white(samples)).reshape(-1, self.basis.size)
        return self.basis.to_white @ (gradients @ self.weights.T).reshape(*samples.shape, -1)


@kernel(fastmath={"contract"}, error_model="numpy", inline="always")
def _evaluate_basis(z: np.ndarray, forms: np.ndarray, out: np.ndarray) -> None:
    n, count = len(z), forms.shape[2]
    phi = out[n:]
    for k in range(count):
        phi[k] = forms[n, n, k]
    for a in range(n):
        out[a] = z[a]
        for b in range(a, n + 1):
            factor = z[a] * (z[a] if b == a else 2.0 if b == n else 2 * z[b])
            for k in range(count):
                phi[k] += factor * forms[a, b, k]
    for k in range(count):
        phi[k] = np.sqrt(abs(phi[k]))


@kernel(fastmath={"contract"}, error_model="numpy")
def _values(points: np.ndarray, forms: np.ndarray) -> np.ndarray:
    values = np.empty((len(points), points.shape[1] + forms.shape[2]))
    for row in range(len(points)):
        _evaluate_basis(points[row], forms, values[row])
    return values


@kernel(fastmath={"contract"}, error_model="numpy")
def _gradients(points: np.ndarray, forms: np.ndarray) -> np.ndarray:
    n, count = points.shape[1], forms.shape[2]
    gradients, values = np.zeros((len(points), n, n + count)), np.empty(n + count)
    for row in range(len(points)):
        _evaluate_basis(points[row], forms, values)
        for a in range(n):
            gradients[row, a, a] = 1
            slopes = gradients[row, a, n:]
            for b in range(n + 1):
                factor = points[row, b] if b < n else 1.0
                for k in range(count):
                    slopes[k] += factor * forms[a, b, k]
            for k in range(count):
                slopes[k] /= values[n + k]
    return gradients


@kernel(fastmath={"contract", "reassoc"}, error_model="numpy")
def _mapped(
    samples: np.ndarray,
    offset: np.ndarray,
    to_white: np.ndarray,
    forms: np.ndarray,
    weights: np.ndarray,
    constants: np.ndarray,
    peaks: np.ndarray,
    radius: float,
) -> np.ndarray:
    n = samples.shape[1]
    sigma, z, values = np.empty((len(samples), len(weights))), np.empty(n), np.empty(weights.shape[1])
    for row in range(len(samples)):
        for a in range(n):
            z[a] = 0
            for channel in range(n):
                z[a] += (samples[row, channel] - offset[channel]) * to_white[channel, a]
        _evaluate_basis(z, forms, values)
        squared = 0.0
        for a in range(n):
            squared += z[a] ** 2
        growth = max(1.0, 1.2 * np.sqrt(squared) / radius)
        for i in range(len(weights)):
            total = constants[i]
            for k in range(len(values)):
                total += weights[i, k] * values[k]
            limit = min(growth * peaks[i], 1.0) if len(peaks) else np.inf
            sigma[row, i] = limit if total > limit else -limit if total < -limit else total
    return sigma
