"""The way back from σ to the measurements, and the measurements without some sources.

A decoder g(σ) ≈ x is regressed on stored steps. For a linear map it is the mixing matrix (the "activation
patterns" of Haufe et al., 2014). For any other it has multiquadrics too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.sampling import subsampled
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis, SampleMap
from streambss.methods.states.chart.centres import spread_forms
from streambss.methods.states.fit.nuisance import FEW_VALUES, distinct_values

MOST_ROWS = 8000
CENTRES_PER_DIMENSION, ROWS_PER_CENTRE = 60, 20
WIDTH = 1.5  # of a multiquadric, in distances to the nearest other centre
RIDGE = 1e-10
CHANCE_WEIGHT = 0.1  # as a share of the channel's standard deviation


class Compander(NamedTuple):
    """u = arsinh((x − centre) / scale), which is linear for usual values and logarithmic for artefacts.

    Without it, a few large artefacts would dominate the regression and make the decoder ring everywhere.
    """

    centres: np.ndarray
    scales: np.ndarray
    lowest: np.ndarray  # of the stored measurements
    highest: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        lowest, low, centres, high, highest = np.quantile(rows, [0, 0.1, 0.5, 0.9, 1], axis=0)
        return cls(centres, np.where(high > low, high - low, 1), lowest, highest)

    def compressed(self, rows: np.ndarray) -> np.ndarray:
        return np.arcsinh((rows - self.centres) / self.scales)

    def expanded(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Never beyond both the stored measurements and `rows`, so that no extrapolation invents a spike."""
        limits = np.fmin(rows, self.lowest), np.fmax(rows, self.highest)
        return self.centres + self.scales * np.sinh(values.clip(*map(self.compressed, limits)))


@dataclass(frozen=True, eq=False)
class InverseMap:
    to_sigma: Callable[[np.ndarray], np.ndarray]
    decoder: SampleMap  # gives the `compander`'s values, if there is one
    compander: Compander | None  # None for a linear map
    mixing: np.ndarray  # (width, N): the linear regression of the measurements on σ
    rest: np.ndarray  # (N,): where a source is held once it is removed

    @classmethod
    def fitted(
        cls, to_sigma: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, used: np.ndarray, is_linear: bool
    ) -> Self:
        """Measurements that are not `used` by the map depend on no source."""
        sigma = to_sigma(rows := subsampled(rows, MOST_ROWS))
        basis = MultiquadricBasis.linear(sigma.mean(axis=0), np.diag(1 / (sigma.std(axis=0) + 1e-300)))
        linear = _regressed(basis, sigma, rows, used, ridge=1e-14)
        # Removing a source must not disturb an event marker or a clock through a weight that is only chance.
        is_faint = np.abs(linear.weights) < CHANCE_WEIGHT * rows.std(axis=0)[:, None]
        linear.weights[is_faint & _are_labels(rows)[:, None]] = 0
        mixing = linear.weights @ basis.to_white
        if is_linear:
            return cls(to_sigma, linear, None, mixing, np.zeros(len(basis.offset)))
        compander = Compander.of(rows)
        decoder = _regressed(
            _with_multiquadrics(basis, sigma), sigma, compander.compressed(rows), used, RIDGE
        )
        # A nonlinear σ is known only up to a warp, which moves its mean but not its median.
        return cls(to_sigma, decoder, compander, mixing, np.median(sigma, axis=0))

    @property
    def is_linear(self) -> bool:
        return self.compander is None

    def measurements(self, sigma: np.ndarray) -> np.ndarray:
        values = self.decoder(sigma)
        return self.compander.expanded(values, self.compander.centres) if self.compander else values

    def without(self, rows: np.ndarray, removed: np.ndarray) -> np.ndarray:
        """The rows that have the same σ, except that its `removed` columns (a mask) are at rest.

        Only the difference g(wanted σ) − g(σ) is added, so whatever σ does not describe stays in the rows.
        """
        sigma = self.to_sigma(rows)
        if not self.compander:
            return rows - sigma[:, removed] @ self.mixing[:, removed].T
        change = self.decoder(np.where(removed, self.rest, sigma)) - self.decoder(sigma)
        return np.where(
            change == 0, rows, self.compander.expanded(self.compander.compressed(rows) + change, rows)
        )


def _are_labels(rows: np.ndarray) -> np.ndarray:
    """For each column, whether it takes only a few values or always rises."""
    return (distinct_values(rows) <= FEW_VALUES) | (np.diff(rows, axis=0) > 0).all(axis=0)


def _with_multiquadrics(linear: MultiquadricBasis, sigma: np.ndarray) -> MultiquadricBasis:
    count = max(min(CENTRES_PER_DIMENSION * sigma.shape[1], len(sigma) // ROWS_PER_CENTRE), 2)
    forms = spread_forms(linear.white(sigma), count, WIDTH)
    return MultiquadricBasis(linear.offset, linear.to_white, np.ascontiguousarray(forms.transpose(1, 2, 0)))


def _regressed(
    basis: MultiquadricBasis, sigma: np.ndarray, rows: np.ndarray, used: np.ndarray, ridge: float
) -> SampleMap:
    design, mean = basis.values(basis.white(sigma)), rows.mean(axis=0)
    weights = regress(design - design.mean(axis=0), (rows - mean) * used, ridge).T.copy()
    return SampleMap(basis, weights, mean - weights @ design.mean(axis=0))
