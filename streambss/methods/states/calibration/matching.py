"""Match each take to a source of the model, and fold its warp into a map of the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.sampling import subsampled
from streambss.core.reference import FEWEST_ROWS, Reference
from streambss.core.results import Finding
from streambss.core.sources import Sources, axes_of
from streambss.methods.states.calibration.choice import TOO_LITTLE, choose
from streambss.methods.states.calibration.signature import Signature
from streambss.methods.states.calibration.warps import APART, Warp, Warps
from streambss.methods.states.chart.basis import SmoothMap, ridge_for
from streambss.methods.states.moments.segments import Segments

MOST_ROWS = 8000
OVERHANG = 0.1  # of the take's range, by which a published state may pass it


class Mixture(NamedTuple):
    features: Segments
    units: np.ndarray
    row_rate_hz: float
    is_spectrum: bool
    sigma: SmoothMap
    sources: Sources
    identities: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Match:
    take: Reference
    finding: Finding = Finding.LEARNING
    reason: str = TOO_LITTLE.reason
    identity: int | None = None  # of the source, if matched
    is_signed: bool = False
    standard: SmoothMap | None = None  # to its coordinates, less their means and over their spreads

    def __call__(self, features: np.ndarray) -> np.ndarray:
        assert self.standard
        return (self.standard(features) * self.take.spreads + self.take.mean).clip(*self._limits)

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.nanmin(self.take.states, axis=0), np.nanmax(self.take.states, axis=0)
        return low - OVERHANG * (high - low), high + OVERHANG * (high - low)


def rematched(previous: Sequence[Match], mixture: Mixture) -> tuple[Match, ...]:
    """A source goes to one take at most."""
    found = [_match(match, mixture) for match in previous]

    def settled(match: Match) -> Match:
        others = [
            m for m in found if m is not match and m.identity is not None and m.identity == match.identity
        ]
        if any(other.is_signed >= match.is_signed for other in others):
            return Match(
                match.take, Finding.AMBIGUOUS, "another profile fits the same source at least as well"
            )
        return match

    return tuple(map(settled, found))


def _match(previous: Match, mixture: Mixture) -> Match:
    take, features, size = previous.take, mixture.features, len(previous.take.coordinates)
    lag = max(1, round(take.turning_s * mixture.row_rate_hz))
    lag_s = lag / mixture.row_rate_hz
    if (
        features.stencils(3, lag, FEWEST_ROWS).shape[1] < FEWEST_ROWS
        or take.stencils(lag_s).shape[1] < FEWEST_ROWS / 2
    ):
        return Match(take)
    axes = {source: own for source, own in enumerate(axes_of(mixture.sources)) if len(own) == size}
    if not axes:
        return Match(take, Finding.UNMATCHED, f"no source has {size} dimension(s)")

    sigma, rows = mixture.sigma(features.values), subsampled(features.values, MOST_ROWS)
    signature = None
    if (take.is_spectrum, take.features.shape[1]) == (mixture.is_spectrum, rows.shape[1]):
        signature = Signature(take, rows, mixture.units, mixture.sigma, mixture.sources)
    searches = {
        source: Warps(take, source, features.holding(sigma[:, own]), lag, lag_s)
        for source, own in axes.items()
    }
    functions = {
        source: searches[source].functions(subsampled(sigma, MOST_ROWS)[:, own])
        for source, own in axes.items()
    }
    before = None if previous.standard is None else (previous(rows) - take.mean) @ take.to_white

    def differ(first: Warp, second: Warp) -> bool:
        return first.source != second.source or searches[first.source].are_apart(
            first.weights, second.weights
        )

    def is_kept(warp: Warp) -> bool:
        return (
            before is not None and np.mean((functions[warp.source] @ warp.weights - before) ** 2) < APART**2
        )

    choice = choose(
        [warp for search in searches.values() for warp in search.search(signature)], differ, is_kept
    )
    match = Match(take, choice.finding, choice.reason)
    if not (warp := choice.warp):
        return match
    wanted = functions[warp.source] @ warp.weights @ np.linalg.inv(take.to_white) / take.spreads
    weights = regress(mixture.sigma.basis.expand(rows)[0], wanted, ridge_for(len(features)))
    standard = SmoothMap(mixture.sigma.basis, weights.T.copy())
    return replace(
        match, identity=mixture.identities[warp.source], is_signed=choice.is_signed, standard=standard
    )
