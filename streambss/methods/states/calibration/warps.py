"""Search for the polynomial warps that could map the reference's coordinates to one source's σ."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import expm

from streambss.core.numerics.linear import plane_rotation, regress
from streambss.core.numerics.monomials import exponents
from streambss.core.numerics.polynomials import degree_within, squashed_products
from streambss.core.numerics.sampling import spread_indices, subsampled
from streambss.core.reference import Reference
from streambss.methods.states.calibration.motion import (
    Agreement,
    Motion,
    Residuals,
    SourceMoments,
    levenberg_marquardt,
)
from streambss.methods.states.calibration.signature import Signature

MOST_STENCILS = (2000, 12_000)  # in the coarse search, and in the fine fit
MOST_MOMENTS = (90, 230)  # in the coarse search, and in the fine fit
MOST_FUNCTIONS = 24  # polynomial terms in a warp
ANGLES, ROTATIONS = 8, 24  # starts per reflection: in two dimensions, and in more
MOST_REFINED = 4  # how many of the coarse search's best results get a fine fit
DISTINCT_WARPS = 0.35  # RMS difference, in standard deviations, above which two warps are different answers
ROUGHNESS_PENALTIES = (0.02, 2e-4)  # in the coarse search, and in the fine fit
# If the signature mismatch is below this limit (for one dimension, and for more), a further fit uses motion
# and signature jointly. The second limit is looser because the motion may leave the rotation free, and then
# even the best start may be far from the right warp.
JOINT_LIMITS = (0.04, 0.6)
SIGNATURE_WEIGHT = 3.0  # in that fit, a mismatch of 1 costs as much as this motion distance


@dataclass(frozen=True, eq=False)
class Warp:
    source: int
    weights: np.ndarray
    agreement: Agreement
    mismatch: float  # `Signature.mismatch`; 2 if the signatures cannot be compared


class Warps:
    """A warp gives σ = functions(z) @ weights, where z is the reference's whitened states."""

    def __init__(
        self, reference: Reference, source: int, moments: SourceMoments, stencils: np.ndarray, lag_s: float
    ) -> None:
        """`stencils` are the reference's for `lag_s`, which is the lag of the source's `moments`."""
        self._source, self._size = source, len(moments.units)
        self._degree = degree_within(self._size, MOST_FUNCTIONS, 6)
        self._roughness = np.maximum(exponents(self._size, self._degree).sum(axis=1) - 1, 0) ** 2 / 10
        self._states = subsampled(stencils[1], 2000)
        self._sampled_functions = self._functions(self._states)
        self._linear_warp = regress(self._sampled_functions, self._states, 1e-6)

        def motion(most_moments: int, most_stencils: int) -> Motion:
            some = stencils[:, spread_indices(stencils.shape[1], most_stencils)]
            lags = stencils.shape[1] / (lag_s * reference.row_rate_hz)
            functions = np.array(list(map(self._functions, some)))
            return Motion(moments, functions, lags, degree_within(3 * self._size, most_moments, 5))

        self._coarse, self._fine = map(motion, MOST_MOMENTS, MOST_STENCILS)

    def states_at(self, weights: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """z for this source's `sigma`: the inverse of the warp, fitted on the reference's states."""
        warped = self._sampled_functions @ weights
        inside = sigma.clip(warped.min(axis=0), warped.max(axis=0))
        return self._functions(inside) @ regress(self._functions(warped), self._states, 1e-7)

    def _functions(self, states: np.ndarray) -> np.ndarray:
        return squashed_products(states, self._degree)

    def search(self, signature: Signature | None) -> list[Warp]:
        """The best few distinct warps, from a multi-start coarse search and then a fine fit."""
        coarse, fine = (penalty * self._roughness for penalty in ROUGHNESS_PENALTIES)
        starts = [self._linear_warp @ rotation for rotation in _start_rotations(self._size)]
        found = [levenberg_marquardt(self._coarse.residuals_near(start), start, coarse) for start in starts]
        found = self._distinct(sorted(found, key=lambda weights: self._coarse.agreement(weights).distance))
        fitted = [
            levenberg_marquardt(self._fine.residuals_near(start), start, fine)
            for start in found[:MOST_REFINED]
        ]
        if signature is None:
            return [Warp(self._source, weights, self._fine.agreement(weights), 2.0) for weights in fitted]

        functions = self._functions(signature.points)

        def mismatch(weights: np.ndarray) -> float:
            return signature.mismatch(self._source, functions @ weights)

        if mismatch(nearest := min(fitted + found + starts, key=mismatch)) < JOINT_LIMITS[self._size > 1]:
            by_signature = partial(signature.residuals, self._source, functions)
            joint = partial(_joint_residuals, self._fine.residuals_near(nearest), by_signature)
            fitted.append(levenberg_marquardt(joint, nearest, fine))
        return [
            Warp(self._source, weights, self._fine.agreement(weights), mismatch(weights))
            for weights in fitted
        ]

    def are_apart(self, first: np.ndarray, second: np.ndarray) -> bool:
        return bool(np.mean((self._sampled_functions @ (first - second)) ** 2) > DISTINCT_WARPS**2)

    def _distinct(self, ranked: list[np.ndarray]) -> list[np.ndarray]:
        kept: list[np.ndarray] = []
        for weights in ranked:
            kept += [weights] * all(self.are_apart(weights, other) for other in kept)
        return kept


def _joint_residuals(
    by_motion: Residuals, by_signature: Residuals, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    pairs = zip(by_motion(weights), by_signature(weights), strict=True)
    errors, jacobian = (np.concatenate([motion, SIGNATURE_WEIGHT**0.5 * effect]) for motion, effect in pairs)
    return errors, jacobian


def _start_rotations(size: int) -> list[np.ndarray]:
    """Rotations that cover all orientations, each with and without a reflection."""
    rotations = [np.eye(size)]
    if size == 2:
        rotations = list(plane_rotation(2, 0, 1, 2 * np.pi * np.arange(ANGLES) / ANGLES))
    elif size > 2:
        rotations = [
            expm(draw - draw.T) for draw in np.random.default_rng(0).normal(size=(ROTATIONS, size, size))
        ]
    return rotations + [rotation * np.r_[-1, np.ones(size - 1)] for rotation in rotations]
