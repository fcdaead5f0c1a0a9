"""Match each reference recording to a source, and fit a map from the features to its coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.numerics.linear import regress
from streambss.core.numerics.sampling import subsampled
from streambss.core.reference import FEWEST_ROWS, Reference
from streambss.core.results import MatchCode, ProfileMatch
from streambss.core.sources import Sources, axes_of
from streambss.methods.states.calibration.choice import choose
from streambss.methods.states.calibration.signature import Signature
from streambss.methods.states.calibration.warps import DISTINCT_WARPS, Warp, Warps
from streambss.methods.states.chart.basis import SmoothMap, ridge_for
from streambss.methods.states.features.segments import Segments

MOST_ROWS = 8000
RANGE_MARGIN = 0.1  # a published state may exceed the reference's range by this share of it


class Mixture(NamedTuple):
    features: Segments
    units: np.ndarray
    row_rate_hz: float
    is_spectrum: bool
    sigma: SmoothMap
    sources: Sources
    identities: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Match(ProfileMatch):
    to_standard: SmoothMap | None = None  # if matched: from features to the standardised coordinates

    @property
    def signature_agrees(self) -> bool:
        return self.code == MatchCode.SAME_MOTION_AND_SIGNATURE

    def to_arrays(self) -> Arrays:
        return {
            "reference": self.reference.to_arrays(),
            "code": self.code,
            "identity": () if self.identity is None else (self.identity,),
            "to_standard": optional(self.to_standard),
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int, sources: Mapping[int, int]) -> Self:
        """`sources` gives the dimensions of each of the model's sources, by identity."""
        reference, code = Reference.from_arrays(saved.part("reference")), MatchCode(saved.text("code"))
        identity, to_standard = next(iter(saved.integers("identity")), None), saved.optional("to_standard")
        saved.require((identity is None) == (to_standard is None), "identity")
        if identity is None or to_standard is None:
            return cls(reference, code)
        saved.require(sources.get(identity) == len(reference.coordinates), "identity")
        return cls(reference, code, identity, SmoothMap.from_arrays(to_standard, width, sources[identity]))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        assert self.to_standard
        return (self.to_standard(features) * self.reference.spreads + self.reference.mean).clip(*self._limits)

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.nanmin(self.reference.states, axis=0), np.nanmax(self.reference.states, axis=0)
        return low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low)


def rematched(previous: Sequence[Match], mixture: Mixture) -> tuple[Match, ...]:
    """Match every reference again. Of several that match one source, only a sole signature match keeps it."""
    found = [_match(match, mixture) for match in previous]

    def unless_contested(match: Match) -> Match:
        others = [
            m for m in found if m is not match and m.identity is not None and m.identity == match.identity
        ]
        if any(other.signature_agrees >= match.signature_agrees for other in others):
            return Match(match.reference, MatchCode.SEVERAL_PROFILES)
        return match

    return tuple(map(unless_contested, found))


def _match(previous: Match, mixture: Mixture) -> Match:
    reference, features, size = previous.reference, mixture.features, len(previous.reference.coordinates)
    lag = max(1, round(reference.time_scale_s * mixture.row_rate_hz))
    lag_s = lag / mixture.row_rate_hz
    if (
        features.stencils(3, lag, FEWEST_ROWS).shape[1] < FEWEST_ROWS
        or reference.stencils(lag_s).shape[1] < FEWEST_ROWS / 2
    ):
        return Match(reference)
    axes = {source: own for source, own in enumerate(axes_of(mixture.sources)) if len(own) == size}
    if not axes:
        return Match(reference, MatchCode.OTHER_DIMENSIONS)

    sigma, rows = mixture.sigma(features.values), subsampled(features.values, MOST_ROWS)
    signature = None
    if (reference.is_spectrum, reference.features.shape[1]) == (mixture.is_spectrum, rows.shape[1]):
        signature = Signature(reference, rows, mixture.units, mixture.sigma, mixture.sources)
    searches = {
        source: Warps(reference, source, features.with_values(sigma[:, own]), lag, lag_s)
        for source, own in axes.items()
    }
    functions = {
        source: searches[source].functions(subsampled(sigma, MOST_ROWS)[:, own])
        for source, own in axes.items()
    }
    before = None if previous.to_standard is None else (previous(rows) - reference.mean) @ reference.to_white

    def differ(first: Warp, second: Warp) -> bool:
        return first.source != second.source or searches[first.source].are_apart(
            first.weights, second.weights
        )

    def is_previous(warp: Warp) -> bool:
        return (
            before is not None
            and np.mean((functions[warp.source] @ warp.weights - before) ** 2) < DISTINCT_WARPS**2
        )

    choice = choose(
        [warp for search in searches.values() for warp in search.search(signature)], differ, is_previous
    )
    if not (warp := choice.warp):
        return Match(reference, choice.code)
    wanted = functions[warp.source] @ warp.weights @ np.linalg.inv(reference.to_white) / reference.spreads
    weights = regress(mixture.sigma.basis.expand(rows)[0], wanted, ridge_for(len(features)))
    to_standard = SmoothMap(mixture.sigma.basis, weights.T.copy())
    return Match(reference, choice.code, mixture.identities[warp.source], to_standard)
