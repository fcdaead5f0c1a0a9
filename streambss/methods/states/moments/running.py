"""The running sums from which σ is fitted. Their size does not depend on how much has been heard.

σ is a weighted sum of basis functions, σ = W φ. Sums that depend on σ take it as it was at each step's time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.monomials import exponents
from streambss.core.numerics.polynomials import legendre
from streambss.core.sources import Sources, owners
from streambss.methods.states.moments.cross import FUNCTIONS, STATE_DEGREE, CrossMoments, cross_moments
from streambss.methods.states.moments.motion import combine_rows

LOW_DEGREE, WARP_DEGREE = 3, 10  # the highest degree of any product of states, and of a single state
STENCILS_AT_ONCE = 512  # so that the working arrays stay in the processor's cache


class Stencils(NamedTuple):
    """Where motion is measured: around the `centres`, which index consecutive steps."""

    centres: np.ndarray
    lag: int
    spacing: int = 1  # each stencil stands for this many

    def points(self, reach: int) -> np.ndarray:
        """(3, stencils): the steps `reach` before, at and after each centre."""
        return self.centres + reach * np.arange(-1, 2)[:, None]

    def in_parts(self) -> Iterator["Stencils"]:
        parts = np.array_split(self.centres, -(-len(self.centres) // STENCILS_AT_ONCE))
        return (self._replace(centres=part) for part in parts)

    def thinned(self, spacing: int) -> "Stencils":
        """Keep one stencil in every `spacing`, and at least one in every `lag`. Closer ones add little."""
        spacing = min(max(spacing, 1), self.lag)
        return Stencils(self.centres[::spacing], self.lag, spacing)

    @property
    def short_lag(self) -> int:
        """The lag at which roughness is measured, because ripples are quicker than the sources."""
        return round(2 * self.lag / 3)


@dataclass(frozen=True)
class RunningMoments:
    """Sums over stencils. p stands for the polynomials of the state that `state_powers` lists."""

    cross: CrossMoments
    roughness: np.ndarray  # (N, functions, functions) Σ w φ̈ φ̈ᵀ, with w from `_inverse_variances`
    projections: np.ndarray  # (polynomials, functions) Σ p φᵀ
    polynomials: np.ndarray  # (polynomials, polynomials) Σ p pᵀ
    weights: np.ndarray  # (N, functions) Σ W, about whose mean the cross-moments are linearised

    @classmethod
    def of(
        cls,
        functions: np.ndarray,
        weights: np.ndarray,
        stencils: Stencils,
        units: np.ndarray,
        sources: Sources,
        roughness: np.ndarray | None = None,
    ) -> Self:
        """The sums over `stencils` of the basis `functions` (steps, functions), with σ from `weights`.

        `units` is as for `cross_moments`. The `roughness` is the costly part, so a stand-in may be given.
        """
        sigma, powers, parts = weights @ functions.T, state_powers(sources), []
        for part in stencils.in_parts():
            cross, states = cross_moments(
                sigma.take(part.points(part.lag), axis=1), units, round(part.lag / part.spacing)
            )
            tables = np.array([legendre(own.astype(float), WARP_DEGREE) for own in states])
            polynomials = tables[np.arange(len(sigma)), powers].prod(axis=1)
            parts.append((*cross, polynomials @ functions[part.centres], polynomials @ polynomials.T))
        *sums, projections, products = (sum(column[1:], column[0]) for column in zip(*parts, strict=True))
        if roughness is None:
            roughness = roughness_of(functions, stencils, _inverse_variances(sigma, stencils, units))
        every = (*sums, roughness, projections, products, len(stencils.centres) * weights)
        return cls._from_sums([stencils.spacing * own for own in every] if stencils.spacing > 1 else every)

    @property
    def count(self) -> float:
        """The effective number of steps, after forgetting."""
        return float(self.polynomials[0, 0])

    def then(self, newer: "RunningMoments", kept: float) -> "RunningMoments":
        """`kept` times these sums, plus the `newer` ones."""
        sums = [
            kept * old + new for old, new in zip(self._sums().values(), newer._sums().values(), strict=True)
        ]
        return self._from_sums(sums)

    def to_arrays(self) -> Arrays:
        return self._sums()

    @classmethod
    def from_arrays(cls, saved: ArrayReader, sources: Sources, functions: int) -> Self:
        size, polynomials = sum(sources), len(state_powers(sources))
        cross = CrossMoments(
            products=saved.array("products", size * FUNCTIONS, size * FUNCTIONS),
            lagged=saved.array("lagged", size, FUNCTIONS, FUNCTIONS),
            overlaps=saved.array("overlaps", size, FUNCTIONS, 3, STATE_DEGREE + 1),
            responses=saved.array("responses", size, FUNCTIONS, 3, STATE_DEGREE + 1),
        )
        return cls(
            cross,
            roughness=saved.array("roughness", size, functions, functions),
            projections=saved.array("projections", polynomials, functions),
            polynomials=saved.array("polynomials", polynomials, polynomials),
            weights=saved.array("weights", size, functions),
        )

    @classmethod
    def _from_sums(cls, sums: Sequence[np.ndarray]) -> Self:
        return cls(CrossMoments(*sums[:4]), *sums[4:])

    def _sums(self) -> dict[str, np.ndarray]:
        return {
            **self.cross._asdict(),
            "roughness": self.roughness,
            "projections": self.projections,
            "polynomials": self.polynomials,
            "weights": self.weights,
        }


def roughness_of(functions: np.ndarray, stencils: Stencils, weights: np.ndarray) -> np.ndarray:
    """Σ w φ̈ φ̈ᵀ for each row of `weights` (N, stencils)."""
    total, done = np.zeros((len(weights), functions.shape[1], functions.shape[1])), 0
    for part in stencils.in_parts():
        accelerations = combine_rows(
            functions,
            part.points(part.short_lag),
            (1.0, -2.0, 1.0),
            np.empty((len(part.centres), functions.shape[1])),
        )
        for own, roots in zip(total, np.sqrt(weights[:, done : done + len(accelerations)]), strict=True):
            weighted = accelerations * roots[:, None]
            own += weighted.T @ weighted
        done += len(accelerations)
    return total


def _inverse_variances(sigma: np.ndarray, stencils: Stencils, units: np.ndarray) -> np.ndarray:
    """(N, stencils): the inverse of each coordinate's local variance of acceleration, up to a bound.

    An error shows best while the source itself accelerates little. This is weighted least squares.
    """
    earlier, middle, later = sigma.T[stencils.points(stencils.short_lag)]
    usual = units[:, 1] * (stencils.short_lag / stencils.lag) ** 1.5
    return 1 / (
        1
        + uniform_filter1d(
            ((earlier + later - 2 * middle) / usual).T ** 2, stencils.lag // stencils.spacing | 1
        )
    )


@cache
def state_powers(sources: Sources) -> np.ndarray:
    """(polynomials, N): each coordinate's degree in each p, with the constant first.

    The list has every product up to `LOW_DEGREE`, and higher ones of a single coordinate or of two
    coordinates from different sources.
    """
    owner = np.array(owners(sources))

    def is_listed(powers: np.ndarray) -> bool:
        used = owner[powers > 0]
        return powers.sum() <= LOW_DEGREE or (
            len(set(used)) == len(used) <= 2 and powers.max() <= STATE_DEGREE
        )

    listed = [powers for powers in exponents(len(owner), STATE_DEGREE + 1) if is_listed(powers)]
    high = [degree * np.eye(len(owner), dtype=int) for degree in range(STATE_DEGREE + 1, WARP_DEGREE + 1)]
    return np.vstack([listed, *high])
