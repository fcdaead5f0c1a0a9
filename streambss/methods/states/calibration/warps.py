"""Every way in which one source might be the reference's."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import expm

from streambss.core.numerics.linear import plane_rotation, regress, whitener
from streambss.core.numerics.monomials import exponents
from streambss.core.numerics.polynomials import degree_within, squashed_products
from streambss.core.numerics.sampling import subsampled
from streambss.core.reference import Reference
from streambss.methods.states.calibration.motion import Agreement, Motion, descend
from streambss.methods.states.calibration.signature import Signature
from streambss.methods.states.features.segments import Segments

MOST_STENCILS = (1500, 8000)  # in the rough search, and in the fit
MOST_MOMENTS = (90, 230)  # likewise
MOST_FUNCTIONS = 24
ANGLES, TURNS = 8, 24  # starts for each reflection: in a plane, and in more dimensions
FITTED = 4  # of the rough search's results
APART = 0.35  # to_standard deviations, between two warps that are different answers
STIFFNESS = (0.02, 2e-4)  # the cost of a warp's roughness: in the rough search, and in the fit
# Under this mismatch the signature steers a fit too. On a line it must be the very same; with more
# dimensions the motion may allow any turn, and no start need be close to the right one.
PINNED = (0.04, 0.6)
PINNING = 3.0  # the distance that a mismatch of 1 is worth


@dataclass(frozen=True, eq=False)
class Warp:
    source: int
    weights: np.ndarray
    agreement: Agreement
    mismatch: float  # of the signature; 2 without one


class Warps:
    def __init__(self, reference: Reference, source: int, sigma: Segments, lag: int, lag_s: float) -> None:
        """`sigma` holds that source's columns alone, and `lag` of its rows last `lag_s`."""
        self._source, self._size = source, sigma.values.shape[1]
        self._mean = sigma.values.mean(axis=0)
        self._to_white = whitener(np.atleast_2d(np.cov(sigma.values.T))).T
        self._degree = degree_within(self._size, MOST_FUNCTIONS, 6)
        self._roughness = np.maximum(exponents(self._size, self._degree).sum(axis=1) - 1, 0) ** 2 / 10
        self._some = self.functions(some := subsampled(sigma.values, 1000))
        self._straight = regress(self._some, (some - self._mean) @ self._to_white, 1e-6)
        stencils = sigma.stencils(3, lag, MOST_STENCILS[1])
        functions = self.functions(sigma.values[stencils.ravel()]).reshape(*stencils.shape, -1)
        own = reference.stencils(lag_s)
        self._rough, self._fine = (
            Motion(
                own, functions, degree_within(3 * self._size, moments, 5), most, lag_s * reference.row_rate_hz
            )
            for moments, most in zip(MOST_MOMENTS, MOST_STENCILS, strict=True)
        )

    def functions(self, sigma: np.ndarray) -> np.ndarray:
        return squashed_products((sigma - self._mean) @ self._to_white, self._degree)

    def search(self, signature: Signature | None) -> list[Warp]:
        """The best few that differ."""
        rough, fine = (stiffness * self._roughness for stiffness in STIFFNESS)
        starts = [self._straight @ turn for turn in _turns(self._size)]
        found = [descend(self._rough.residuals, start, rough) for start in starts]
        found = self._distinct(sorted(found, key=lambda weights: self._rough.agreement(weights).distance))
        fitted = [descend(self._fine.residuals, start, fine) for start in found[:FITTED]]
        if signature is None:
            return [Warp(self._source, weights, self._fine.agreement(weights), 2.0) for weights in fitted]

        functions = self.functions(signature.points[self._source])

        def mismatch(weights: np.ndarray) -> float:
            return signature.mismatch(self._source, functions @ weights)

        if mismatch(nearest := min(fitted + found + starts, key=mismatch)) < PINNED[self._size > 1]:
            fitted.append(descend(partial(self._pinned, signature, functions), nearest, fine))
        return [
            Warp(self._source, weights, self._fine.agreement(weights), mismatch(weights))
            for weights in fitted
        ]

    def are_apart(self, first: np.ndarray, second: np.ndarray) -> bool:
        return bool(np.mean((self._some @ (first - second)) ** 2) > APART**2)

    def _distinct(self, ranked: list[np.ndarray]) -> list[np.ndarray]:
        kept: list[np.ndarray] = []
        for weights in ranked:
            kept += [weights] * all(self.are_apart(weights, other) for other in kept)
        return kept

    def _pinned(
        self, signature: Signature, functions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        pairs = zip(
            self._fine.residuals(weights), signature.residuals(self._source, functions, weights), strict=True
        )
        misses, jacobian = (np.concatenate([motion, PINNING**0.5 * effect]) for motion, effect in pairs)
        return misses, jacobian


def _turns(size: int) -> list[np.ndarray]:
    """Rotations that are spread over all, each also with a reflection."""
    turns = [np.eye(size)]
    if size == 2:
        turns = list(plane_rotation(2, 0, 1, 2 * np.pi * np.arange(ANGLES) / ANGLES))
    elif size > 2:
        turns = [expm(draw - draw.T) for draw in np.random.default_rng(0).normal(size=(TURNS, size, size))]
    return turns + [turn * np.r_[-1, np.ones(size - 1)] for turn in turns]
