"""Each source's score function, from running moments, and the Newton step that it gives a linear map.

The score ψ = −∂ log p(y) / ∂y of a source's whole path y is what maximum likelihood needs. It is estimated
by score matching, for each frequency k of a block's cosine transform c, as a combination of three terms:

    c itself                 uses the source's spectrum, as SOBI does;
    c over the block's level uses changes of level (it is the score of a multivariate Student t);
    the transform of h(y)    uses the shape of the density, as FastICA does; h is fitted to y's histogram.

The best combination is <terms termsᵀ>⁻¹ <∂terms/∂c>, so what tells nothing about a source gets no weight.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.fft import dct

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel

BLOCK = 64  # steps in a cosine transform
# Added to each frequency's variance. Weaker ones hold little but leakage from the block's edges.
FLOOR = 1e-4
NOISE_MARGIN = 30  # a source's leak is sought where its spectrum is this far above its own noise floor
DEGREES = 4  # the Student t's degrees of freedom
RIDGE = 1  # the ridge penalty on the two nonlinear terms, in blocks
LEAST_CURVATURE = 1.05  # keeps the step finite between sources that look alike
BINS, BIN_UNIT = 256, 3.0  # the histogram's bins are even in y / (BIN_UNIT + |y|)

_TRANSFORM = dct(np.eye(BLOCK, dtype=np.float32), norm="ortho")
_PLACES = np.linspace(-1, 1, BINS + 2)[1:-1]
_VALUES = BIN_UNIT * _PLACES / (1 - np.abs(_PLACES))
_KNOTS = np.linspace(-2, 2, 16)[:, None]
# h is a sum of sigmoids. The constant and the linear term are fitted beside them, and then left out.
_SHAPES = np.vstack(
    [np.ones(BINS), _VALUES, np.tanh((np.arcsinh(_VALUES) - _KNOTS) / (_KNOTS[1] - _KNOTS[0]))]
)
_SHAPE_SLOPES = np.gradient(_SHAPES, _VALUES, axis=1)
_TANH = np.linalg.lstsq(_SHAPES.T, np.tanh(_VALUES), rcond=1e-6)[0]
_SHAPE_PRODUCTS = (_SHAPES[:, None] * _SHAPES).reshape(-1, BINS)


class Curvature(NamedTuple):
    """The likelihood's Hessian, which is [[a_ij, 1], [1, a_ji]] in each pair of leaks (ε_ij, ε_ji)."""

    ratios: np.ndarray  # (N, N) a_ij: source i's Fisher information, averaged over source j's spectrum
    bands: np.ndarray  # (N, BLOCK) the weight of each frequency when source j's leak is sought
    blocks: float

    @property
    def distinctness(self) -> np.ndarray:
        """(N, N) the Hessian's determinant: 0 for Gaussian sources with one spectrum."""
        return self.ratios * self.ratios.T - 1

    def leaks(self, gradient: np.ndarray) -> np.ndarray:
        """The Newton step ε: how much of source j is in output i."""
        ratios, slopes = self._floored(), gradient / (self.blocks * self.bands.sum(axis=1))
        return (ratios.T * slopes - slopes.T) / (ratios * ratios.T - 1) * (1 - np.eye(len(ratios)))

    def leak_variances(self) -> np.ndarray:
        """The sampling variance of each ε."""
        variances = (
            self.ratios.T / np.maximum(self.distinctness, 1e-6) / (self.blocks * self.bands.sum(axis=1))
        )
        return variances * (1 - np.eye(len(variances)))

    def _floored(self) -> np.ndarray:
        return self.ratios * np.maximum(1, LEAST_CURVATURE / np.sqrt(self.ratios * self.ratios.T))


@dataclass(frozen=True)
class ScoreMoments:
    histograms: np.ndarray  # (N, BINS)
    products: np.ndarray  # (N, BLOCK, 3, 3) Σ terms termsᵀ over the blocks
    slopes: np.ndarray  # (N, BLOCK, 3) Σ ∂terms/∂c

    @classmethod
    def empty(cls, sources: int) -> Self:
        return cls(np.zeros((sources, BINS)), np.zeros((sources, BLOCK, 3, 3)), np.zeros((sources, BLOCK, 3)))

    @property
    def blocks(self) -> float:
        """The effective number of blocks, after forgetting."""
        return float(self.slopes[0, 0, 0])

    def with_paths(
        self, paths: np.ndarray, kept: float = 1.0, is_rough: bool = False
    ) -> tuple["ScoreMoments", Curvature, np.ndarray]:
        """`kept` times these sums, plus those of `paths` (N, whole blocks of steps) in single precision.

        Also returns the curvature of the combined sums, and the gradient Σ ψ_i y_j of the new paths alone.
        With `is_rough`, h is tanh. That suits early iterations, when each output blends many sources and its
        histogram is too near a Gaussian to fit h.
        """
        size, new_blocks = len(paths), paths.shape[1] // BLOCK
        blocks = kept * self.blocks + new_blocks
        counts = _histograms(paths)
        histograms = kept * self.histograms + counts
        shapes = np.tile(_TANH, (size, 1)) if is_rough else _density_shapes(histograms)
        plain, shaped = (
            (own.reshape(-1, BLOCK) @ _TRANSFORM).reshape(size, -1, BLOCK)
            for own in (paths, _looked_up(paths, (shapes @ _SHAPES).astype(np.float32)))
        )
        spectra = (kept * self.products[..., 0, 0] + np.einsum("nbk,nbk->nk", plain, plain)) / blocks + FLOOR
        bands = _bands(spectra)
        levelled, products, slopes = _term_sums(
            plain, shaped, (bands / spectra).astype(np.float32), bands.sum(axis=1)
        )
        slopes[..., 2] = np.vecdot(shapes @ _SHAPE_SLOPES, counts)[:, None] / BLOCK
        moments = ScoreMoments(histograms, kept * self.products + products, kept * self.slopes + slopes)

        curvature, combinations = moments._matched()
        scores = _combined(plain, levelled, shaped, np.ascontiguousarray(combinations.mT, np.float32))
        plain *= curvature.bands[:, None].astype(np.float32)
        return moments, curvature, (scores.reshape(size, -1) @ plain.reshape(size, -1).T).astype(float)

    def curvature(self) -> Curvature:
        return self._matched()[0]

    def of_sources(self, chosen: np.ndarray) -> "ScoreMoments":
        return ScoreMoments(self.histograms[chosen], self.products[chosen], self.slopes[chosen])

    def to_arrays(self) -> Arrays:
        return vars(self)

    @classmethod
    def from_arrays(cls, saved: ArrayReader, sources: int) -> Self:
        return cls(**{name: saved.array(name, *own.shape) for name, own in vars(cls.empty(sources)).items()})

    def _matched(self) -> tuple[Curvature, np.ndarray]:
        """The curvature, and the best combination of the terms (N, BLOCK, 3)."""
        blocks = self.blocks
        covariances = self.products / blocks * (1 + np.diag([0, RIDGE, RIDGE]) / blocks) + np.diag(
            [FLOOR, FLOOR, FLOOR]
        )
        combinations = np.linalg.solve(covariances, self.slopes[..., None] / blocks)[..., 0]
        information, spectra = np.vecdot(combinations, self.slopes) / blocks, covariances[..., 0, 0]
        bands = _bands(spectra)
        return Curvature(information @ (bands * spectra).T / bands.sum(axis=1), bands, blocks), combinations


def _bands(spectra: np.ndarray) -> np.ndarray:
    """Each frequency's weight.

    Sensor noise is not mixed as the sources are, so frequencies that hold only noise get little weight.
    """
    noise = np.maximum(np.sort(spectra)[:, BLOCK // 10, None], NOISE_MARGIN * FLOOR)
    bands = 1 / (1 + (NOISE_MARGIN * noise / spectra) ** 2)
    return bands / bands.max(axis=1, keepdims=True)


def _density_shapes(histograms: np.ndarray) -> np.ndarray:
    """The weights of h's sigmoids, which minimise <h²> − 2 <dh/dy> (score matching)."""
    steps, size = histograms[0].sum(), len(_SHAPES)
    gram = (histograms @ _SHAPE_PRODUCTS.T).reshape(-1, size, size) + (1e-4 * steps + 1) * np.eye(size)
    return np.linalg.solve(gram, (histograms @ _SHAPE_SLOPES.T)[..., None])[..., 0] * (np.arange(size) != 1)


@kernel(error_model="numpy", fastmath=True, inline="always")
def _place(value: np.float32) -> np.float32:
    """The fractional index of `value` among the histogram's bins."""
    place = (value / (np.float32(BIN_UNIT) + abs(value)) + np.float32(1)) * np.float32((BINS + 1) / 2)
    return min(max(place - np.float32(1), np.float32(0)), np.float32(BINS - 1.01))


@kernel(error_model="numpy", fastmath=True)
def _histograms(paths: np.ndarray) -> np.ndarray:
    """Each path's histogram, with every value shared linearly between its two nearest bins."""
    counts, places = np.zeros((len(paths), BINS)), np.empty(paths.shape[1], np.float32)
    for n in range(len(paths)):
        for t in range(len(places)):
            places[t] = _place(paths[n, t])
        for place in places:
            low = np.uint32(place)
            counts[n, low] += 1 + low - place
            counts[n, low + 1] += place - low
    return counts


@kernel(error_model="numpy", fastmath=True)
def _looked_up(paths: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Each source's table, interpolated between the bins."""
    result = np.empty_like(paths)
    for n in range(len(paths)):
        table, out = tables[n], result[n]
        for t in range(len(out)):
            out[t] = _place(paths[n, t])
        for t in range(len(out)):
            low = np.uint32(out[t])
            out[t] = table[low] + (out[t] - np.float32(low)) * (table[low + 1] - table[low])
    return result


@kernel(error_model="numpy", fastmath=True)
def _term_sums(
    plain: np.ndarray, shaped: np.ndarray, precisions: np.ndarray, bandwidths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The second term (c over the block's level), the terms' products, and the first two terms' slopes."""
    levelled = np.empty_like(plain)
    products, slopes = np.empty((len(plain), BLOCK, 3, 3)), np.zeros((len(plain), BLOCK, 3))
    squares = np.empty(BLOCK, np.float32)
    for n in range(len(plain)):
        sums, count = np.zeros((7, BLOCK)), np.float32(DEGREES + bandwidths[n])
        for block in range(plain.shape[1]):
            a, b, c = plain[n, block], levelled[n, block], shaped[n, block]
            for k in range(BLOCK):
                squares[k] = a[k] * a[k] * precisions[n, k]
            weight = count / (np.float32(DEGREES) + squares.sum())
            for k in range(BLOCK):
                b[k] = weight * a[k]
                sums[0, k] += a[k] * a[k]
                sums[1, k] += b[k] * a[k]
                sums[2, k] += b[k] * b[k]
                sums[3, k] += c[k] * a[k]
                sums[4, k] += c[k] * b[k]
                sums[5, k] += c[k] * c[k]
                sums[6, k] += weight - np.float32(2) / count * weight * weight * squares[k]
        for k in range(BLOCK):
            slopes[n, k, 0], slopes[n, k, 1] = plain.shape[1], sums[6, k]
            for i in range(3):
                for j in range(i + 1):
                    products[n, k, i, j] = products[n, k, j, i] = sums[i * (i + 1) // 2 + j, k]
    return levelled, products, slopes


@kernel(fastmath=True)
def _combined(plain: np.ndarray, levelled: np.ndarray, shaped: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scores = np.empty_like(plain)
    for n in range(len(plain)):
        u, v, w = weights[n, 0], weights[n, 1], weights[n, 2]
        for block in range(plain.shape[1]):
            a, b, c, out = plain[n, block], levelled[n, block], shaped[n, block], scores[n, block]
            for k in range(BLOCK):
                out[k] = u[k] * a[k] + v[k] * b[k] + w[k] * c[k]
    return scores
