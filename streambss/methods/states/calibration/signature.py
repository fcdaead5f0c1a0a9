"""A source's signature: how the measurements vary with its state.

Comparing it with the reference recording's tells a source from its mirror image, and from another source
that moves in the same way. It cannot help with a mimic (the same motion in another voice, or through other
sensors), whose measurements differ from the reference's.
"""

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.polynomials import degree_within, squashed_products
from streambss.core.numerics.sampling import spread_indices, subsampled
from streambss.core.reference import Reference
from streambss.core.sources import Sources, axes_of
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.chart.surface import MOST_PAIRS
from streambss.methods.states.drift.change import distances

MOST_ROWS = 8000
POINTS = 600  # states at which the two signatures are compared
MOST_TERMS, MOST_DEGREE = 36, 7  # of the polynomials of the state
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
        rows = subsampled(reference.known, MOST_ROWS)
        states = sigma(features)
        own, mixed = _additive(reference.features[rows], features, reference.is_spectrum, units, sigma)
        # Fit an additive model of all the sources at once, so that none acts as noise in another's fit.
        designs = [_design(states[:, axes]) for axes in axes_of(sources)]
        ends = np.cumsum([design.shape[1] for design in designs])
        self._responses = np.split(regress(np.hstack(designs), mixed, 1e-8), ends[:-1])
        design, some = _design(reference.white[rows]), spread_indices(len(rows), POINTS)
        self.points = reference.white[rows][some]
        self._effect = _unit(design[some] @ regress(design, own, 1e-8))

    def mismatch(self, source: int, sigma: np.ndarray) -> float:
        """Squared distance between the source's signature and the reference's: 0 if equal, 2 if unrelated.

        `sigma` is the reference's `points`, warped to that source's σ.
        """
        return float(((_unit(_design(sigma) @ self._responses[source]) - self._effect) ** 2).sum())

    def residuals(
        self, source: int, functions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The residuals of `mismatch` for σ = functions @ weights, and their Jacobian."""
        sigma, response = functions @ weights, self._responses[source]
        effect = _design(sigma) @ response
        shifted = [_design(sigma + step) @ response for step in DIFFERENCE_STEP * np.eye(sigma.shape[1])]
        slopes = (
            (np.stack(shifted, axis=2) - effect[..., None])
            / DIFFERENCE_STEP
            / np.linalg.norm(effect - effect.mean(axis=0))
        )
        jacobian = slopes[:, :, None] * functions[:, None, :, None]
        unit, jacobian = _unit(effect).ravel(), (jacobian - jacobian.mean(axis=0)).reshape(effect.size, -1)
        return unit - self._effect.ravel(), jacobian - np.outer(unit, unit @ jacobian)


def _design(states: np.ndarray) -> np.ndarray:
    return squashed_products(states, degree_within(states.shape[1], MOST_TERMS, MOST_DEGREE))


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
