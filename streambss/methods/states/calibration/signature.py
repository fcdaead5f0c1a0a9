"""A source's signature: how the measurements vary with its state.

Comparing it with the reference recording's tells a source from its mirror image, and from another source
that moves in the same way. It cannot help with a mimic (the same motion in another voice, or through other
sensors), whose measurements differ from the reference's.
"""

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.polynomials import degree_within, smooth_functions, squashed_products
from streambss.core.numerics.sampling import spread_indices, subsampled
from streambss.core.reference import Reference
from streambss.core.sources import Sources, axes_of
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.chart.surface import MOST_PAIRS
from streambss.methods.states.drift.change import distances

MOST_ROWS = 8000
POINTS = 600  # states at which the two signatures are compared
MOST_TERMS, MOST_DEGREE = 60, 10  # of the polynomials of the state
DIFFERENCE_STEP = 1e-4  # for the finite-difference Jacobian


class Signature:
    def __init__(
        self,
        reference: Reference,
        features: np.ndarray,
        units: np.ndarray,
        sigma: SmoothMap,
        sources: Sources,
    ):
        features, rows = subsampled(features, MOST_ROWS), subsampled(reference.known, MOST_ROWS)
        states = sigma(features)
        own, mixed = _additive(reference.features[rows], features, reference.is_spectrum, units, sigma)
        self._degree = degree_within(len(reference.coordinates), MOST_TERMS, MOST_DEGREE)
        self._response = regress(self._design(reference.white[rows]), own, 1e-8)
        # Fit an additive model of all the sources at once, so that none acts as noise in another's fit.
        designs = [smooth_functions(states[:, axes], MOST_TERMS) for axes in axes_of(sources)]
        parts = np.split(regress(np.hstack(designs), mixed), np.cumsum([d.shape[1] for d in designs])[:-1])
        some = spread_indices(len(states), POINTS)
        self.points = [states[some][:, axes] for axes in axes_of(sources)]
        self._effects = [_unit(design[some] @ part) for design, part in zip(designs, parts, strict=True)]

    def mismatch(self, source: int, white: np.ndarray) -> float:
        """Squared distance between the source's signature and the reference's: 0 if equal, 2 if unrelated.

        `white` is the source's `points`, warped to the reference's whitened coordinates z.
        """
        return float(((_unit(self._design(white) @ self._response) - self._effects[source]) ** 2).sum())

    def residuals(
        self, source: int, functions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The residuals of `mismatch` for z = functions @ weights, and their Jacobian."""
        white = functions @ weights
        effect = self._design(white) @ self._response
        shifted = [
            self._design(white + step) @ self._response for step in DIFFERENCE_STEP * np.eye(white.shape[1])
        ]
        slopes = (
            (np.stack(shifted, axis=2) - effect[..., None])
            / DIFFERENCE_STEP
            / np.linalg.norm(effect - effect.mean(axis=0))
        )
        jacobian = slopes[:, :, None] * functions[:, None, :, None]
        unit, jacobian = _unit(effect).ravel(), (jacobian - jacobian.mean(axis=0)).reshape(effect.size, -1)
        return unit - self._effects[source].ravel(), jacobian - np.outer(unit, unit @ jacobian)

    def _design(self, white: np.ndarray) -> np.ndarray:
        return squashed_products(white, self._degree)


def _additive(
    own: np.ndarray, mixed: np.ndarray, is_spectrum: bool, units: np.ndarray, sigma: SmoothMap
) -> tuple[np.ndarray, np.ndarray]:
    """The reference's features and the mixture's, in a form in which the sources' contributions add."""
    if is_spectrum:  # energies add; each band is scaled by its typical level in the mixture
        level = np.quantile(mixed, 0.75, axis=0)
        return np.exp(own - level - np.quantile((own - level).max(axis=1), 0.75)), np.exp(mixed - level)
    if np.mean(distances(subsampled(mixed, MOST_PAIRS), subsampled(own, 500), units, sigma) > 1) < 0.3:
        return sigma(own), sigma(mixed)  # the same sensors, with the other sources at rest
    return own / units, mixed / units


def _unit(effect: np.ndarray) -> np.ndarray:
    centred = effect - effect.mean(axis=0)
    return centred / (np.linalg.norm(centred) + 1e-300)
