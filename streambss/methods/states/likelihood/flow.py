"""A layered map of three to six sources: a normalising flow, fitted by maximum likelihood.

Matrices alternate with increasing curves of each coordinate, h(z) = z + Σ_k c_k (√((z − knot_k)² + w²) − 1)
with Σ |c_k| < 1. So the map is always invertible, and unlike a radial basis it does not grow with the volume
that it must cover.

Each source is a first-order autoregression whose innovations have a variance of their own in each short
path. Sources are thus told apart by their changing levels, as in time-contrastive learning (Hyvärinen and
Morioka, 2016). The cost in nats a step is

    Σ_i mean over paths of ½ log(variance of σ_i's innovations)  −  <log det ∂σ/∂z>.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel
from streambss.core.numerics.linear import projected
from streambss.core.sources import MOST_DIMENSIONS
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.chart.time_scales import measure_time_scales
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.likelihood.components import Components

LAYERS, KNOTS = 6, 3
WIDTH = 0.05  # w, in standard deviations; a new fit narrows to it, as smooth curves have fewer optima
PATH_STEPS, PATHS_AT_ONCE = 32, 32
FEWEST_PATHS = 60  # that do not overlap; with fewer, each source has shown too few levels
FLOOR = 1e-2  # white noise of this share of a source's variance is assumed, or smoothness alone would count


class Descent(NamedTuple):
    """The schedule of a fit by Adam (Kingma and Ba, 2015)."""

    iterations: int
    rate: float
    first_width: float


COLD, WARM = Descent(2000, 0.02, 0.5), Descent(300, 0.003, WIDTH)


@dataclass(frozen=True, eq=False)
class LayeredMap:
    offset: np.ndarray  # (width,)
    to_white: np.ndarray  # (n, width)
    # (LAYERS + 1, n, n + 2 KNOTS): each layer's matrix, then artanh(KNOTS c), then its knots. The last layer
    # uses only its matrix.
    layers: np.ndarray

    @classmethod
    def turning(cls, offset: np.ndarray, to_white: np.ndarray) -> Self:
        """Random rotations with straight curves between them, from which a fit starts."""
        n = len(to_white)
        turns = np.linalg.qr(np.random.default_rng(0).standard_normal((LAYERS + 1, n, n)))[0]
        curves = np.tile(np.r_[np.zeros(KNOTS), np.linspace(-1, 1, KNOTS)], (LAYERS + 1, n, 1))
        return cls(offset, to_white, np.concatenate([turns, curves], axis=2))

    @property
    def channels(self) -> np.ndarray:
        """A mask of those that it reads."""
        return np.logical_or.reduce(self.to_white != 0)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        matrices, slopes, knots = _parts(self.layers)
        points, origin = projected(rows, self.offset, self.to_white), np.zeros(len(self.to_white))
        for matrix, *curve in zip(matrices[:-1], slopes, knots, strict=False):
            points = curved(projected(points, origin, matrix).T.copy(), *curve, WIDTH).T.copy()
        return projected(points, origin, matrices[-1])

    def of_outputs(self, chosen: np.ndarray) -> "LayeredMap":
        return replace(self, layers=np.concatenate([self.layers[:-1], self.layers[-1:, chosen]]))

    def refitted(self, steps: Segments, descent: Descent = WARM) -> "LayeredMap":
        points = steps.with_values(projected(steps.values, self.offset, self.to_white))
        lag = min(measure_time_scales(points).turning_lag, steps.longest_lag(2 * PATH_STEPS))
        starts = points.stencils(2, (PATH_STEPS - 1) * lag, len(points))[0]
        if len(starts) < FEWEST_PATHS * PATH_STEPS * lag / 2:
            raise DegenerateError(ReasonCode.TOO_MANY_GAPS)
        layers = _descended(self.layers, points.values.T.astype(np.float32), starts, lag, descent)
        layers[-1] /= replace(self, layers=layers)(steps.values).std(axis=0)[:, None]
        return replace(self, layers=layers)

    def to_arrays(self) -> Arrays:
        return vars(self)

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int, outputs: int) -> Self:
        layers = saved.array("layers", LAYERS + 1, outputs, outputs + 2 * KNOTS)
        return cls(saved.array("offset", width), saved.array("to_white", outputs, width), layers)


def fit_layered_map(steps: Segments, used: np.ndarray, size: int | None) -> LayeredMap | None:
    """A map of the `used` channels, if they have three to six components, and `size` is that or unknown."""
    components = Components.of(steps.values * used)
    if not (3 <= (n := components.above_noise) <= MOST_DIMENSIONS and size in (n, None)):
        return None
    return LayeredMap.turning(components.offset, components.to_white[:n]).refitted(steps, COLD)


def _parts(layers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrices, the coefficients c and the knots."""
    n = layers.shape[1]
    return layers[..., :n].copy(), np.tanh(layers[..., n:-KNOTS]) * 0.98 / KNOTS, layers[..., -KNOTS:].copy()


def _descended(
    start: np.ndarray, points: np.ndarray, starts: np.ndarray, lag: int, descent: Descent
) -> np.ndarray:
    """The rate rises for a tenth of the iterations, and then falls to zero."""
    layers, mean, square, rng = start.copy(), 0 * start, 0 * start, np.random.default_rng(len(starts))
    for count in range(1, descent.iterations + 1):
        done = count / descent.iterations
        paths = points[:, rng.choice(starts, (PATHS_AT_ONCE, 1)) + lag * np.arange(PATH_STEPS)]
        gradient = cost_gradient(layers, paths, descent.first_width ** (1 - done) * WIDTH**done)
        gradient /= max(np.linalg.norm(gradient), 1)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        rate = descent.rate * min(10 * done, np.cos(np.pi / 2 * done) ** 2)
        layers -= rate * mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.99**count)) + 1e-8)
    return layers


def cost_gradient(layers: np.ndarray, paths: np.ndarray, width: float) -> np.ndarray:
    """By backpropagation, for whitened `paths` (n, paths, steps)."""
    matrices, slopes, knots = (part.astype(paths.dtype) for part in _parts(layers))
    inputs, mixed, n = [paths.reshape(len(paths), -1)], [], len(paths)
    for k in range(LAYERS):
        mixed.append(matrices[k] @ inputs[k])
        inputs.append(curved(mixed[k], slopes[k], knots[k], width))
    by_points = _innovation_gradient((matrices[-1] @ inputs[-1]).reshape(paths.shape)).reshape(n, -1)
    gradient = np.zeros(layers.shape)
    for k in range(LAYERS, -1, -1):
        if k < LAYERS:
            by_points = _through_curves(by_points, mixed[k], slopes[k], knots[k], width, gradient[k])
        gradient[k, :, :n], by_points = by_points @ inputs[k].T, matrices[k].T @ by_points
    gradient[..., :n] -= np.linalg.inv(matrices).mT
    gradient[..., n:-KNOTS] *= 0.98 / KNOTS / np.cosh(layers[..., n:-KNOTS]) ** 2
    return gradient


def _innovation_gradient(sigma: np.ndarray) -> np.ndarray:
    """The gradient of the sources' own cost, with each one's predictor held fixed."""
    sigma = sigma - sigma.mean(axis=(1, 2), keepdims=True)
    before, after, (_, paths, steps) = sigma[..., :-1], sigma[..., 1:], sigma.shape
    powers = np.einsum("ipt,ipt->i", sigma, sigma)[:, None, None] / (paths * steps)
    predictors = np.einsum("ipt,ipt->i", before, after)[:, None, None] / before[0].size / powers / (1 + FLOOR)
    innovations, floors = after - predictors * before, FLOOR * (1 + predictors**2)
    variances = np.vecdot(innovations, innovations)[..., None] / (steps - 1) + floors * powers
    scores = innovations / (variances * before[0].size)
    gradient = sigma * (floors * np.mean(1 / variances, axis=1, keepdims=True) / (paths * steps))
    gradient[..., 1:] += scores
    gradient[..., :-1] -= predictors * scores
    return gradient - gradient.mean(axis=(1, 2), keepdims=True)


@kernel(error_model="numpy")
def curved(points: np.ndarray, slopes: np.ndarray, knots: np.ndarray, width: float) -> np.ndarray:
    """h of each coordinate, for `points` (n, rows)."""
    result, squared, one = points.copy(), points.dtype.type(width * width), points.dtype.type(1)
    for i in range(len(points)):
        for k in range(KNOTS):
            slope, knot = slopes[i, k], knots[i, k]
            for row in range(points.shape[1]):
                u = points[i, row] - knot
                result[i, row] += slope * (np.sqrt(u * u + squared) - one)
    return result


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _through_curves(
    by_outputs: np.ndarray,
    points: np.ndarray,
    slopes: np.ndarray,
    knots: np.ndarray,
    width: float,
    by_layer: np.ndarray,
) -> np.ndarray:
    """The gradient by the curves' inputs, including −<log dh/dz>. That by c and knots fills `by_layer`."""
    (n, rows), number = points.shape, points.dtype.type
    by_points, reciprocals, squared = (
        by_outputs.copy(),
        np.empty((KNOTS, rows), points.dtype),
        number(width**2),
    )
    for i in range(n):
        steepness = np.ones(rows, points.dtype)  # dh/dz
        for k in range(KNOTS):
            slope, knot = slopes[i, k], knots[i, k]
            for row in range(rows):
                u = points[i, row] - knot
                reciprocals[k, row] = number(1) / np.sqrt(u * u + squared)
                steepness[row] += slope * u * reciprocals[k, row]
        by_steepness = number(-1 / rows) / steepness
        for k in range(KNOTS):
            slope, knot, by_slope, by_knot = slopes[i, k], knots[i, k], number(0), number(0)
            for row in range(rows):
                u, inverse, by_output = points[i, row] - knot, reciprocals[k, row], by_outputs[i, row]
                by_slope += (
                    by_output * ((u * u + squared) * inverse - number(1)) + by_steepness[row] * u * inverse
                )
                by_u = slope * inverse * (by_output * u + by_steepness[row] * squared * inverse * inverse)
                by_points[i, row] += by_u
                by_knot -= by_u
            by_layer[i, n + k], by_layer[i, n + KNOTS + k] = by_slope, by_knot
    return by_points
