"""Match each reference recording to a source, and fit a map from the features to its coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.numerics.linear import regress
from streambss.core.reference import FEWEST_ROWS, Reference
from streambss.core.results import MatchCode, ProfileMatch
from streambss.core.sources import axes_of
from streambss.methods.states.calibration.choice import choose
from streambss.methods.states.calibration.motion import SourceMoments
from streambss.methods.states.calibration.signature import Signature
from streambss.methods.states.calibration.warps import DISTINCT_WARPS, Warp, Warps
from streambss.methods.states.chart.basis import WARP_KNOTS, SmoothMap, ridge_for
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.fit.continuity import quantile_warp
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.moments.cross import FUNCTIONS

RANGE_MARGIN = 0.1  # a published state may exceed the reference's range by this share of it


class Mixture(NamedTuple):
    chart: Chart
    model: StateModel
    features: np.ndarray  # a sample of the stored steps, for the signature and for fitting the final map
    step_rate_hz: float
    is_spectrum: bool

    def moments_of(self, axes: list[int]) -> SourceMoments:
        moments = self.chart.moments
        assert moments
        own = slice(axes[0] * FUNCTIONS, (axes[-1] + 1) * FUNCTIONS)
        return SourceMoments(
            moments.cross.products[own, own], self.chart.scales.units[axes], moments.count / self.chart.lag
        )

    def states(self) -> np.ndarray:
        """The chart's σ at the `features`, with any compensation for delay."""
        sigma = self.chart.sigma(self.features)
        if not (compensated := self.model.delay_compensated):
            return sigma
        pairs = zip(compensated(self.features).T, sigma.T, strict=True)
        return np.column_stack([np.interp(own, WARP_KNOTS, quantile_warp(own, late)) for own, late in pairs])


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
    """Match every reference again.

    If several match one source, all lose it, unless exactly one of them also matches by signature.
    """
    found = [_match(match, mixture) for match in previous]

    def unless_shared(match: Match) -> Match:
        others = [
            m for m in found if m is not match and m.identity is not None and m.identity == match.identity
        ]
        if any(other.signature_agrees >= match.signature_agrees for other in others):
            return Match(match.reference, MatchCode.SEVERAL_PROFILES)
        return match

    return tuple(map(unless_shared, found))


def _match(previous: Match, mixture: Mixture) -> Match:
    reference, chart, rows = previous.reference, mixture.chart, mixture.features
    stencils = reference.stencils(lag_s := chart.lag / mixture.step_rate_hz)
    if not chart.moments or chart.moments.count < FEWEST_ROWS or stencils.shape[1] < FEWEST_ROWS / 2:
        return Match(reference)
    axes = {k: own for k, own in enumerate(axes_of(chart.sources)) if len(own) == len(reference.coordinates)}
    if not axes:
        return Match(reference, MatchCode.OTHER_DIMENSIONS)

    signature, sigma = None, mixture.states()
    if (reference.is_spectrum, reference.features.shape[1]) == (mixture.is_spectrum, rows.shape[1]):
        signature = Signature(reference, rows, chart.units, chart.sigma, chart.sources)
    searches = {k: Warps(reference, k, mixture.moments_of(own), stencils, lag_s) for k, own in axes.items()}
    before = None if previous.to_standard is None else (previous(rows) - reference.mean) @ reference.to_white

    def states_by(warp: Warp) -> np.ndarray:
        return searches[warp.source].states_at(warp.weights, sigma[:, axes[warp.source]])

    def differ(first: Warp, second: Warp) -> bool:
        return first.source != second.source or searches[first.source].are_apart(
            first.weights, second.weights
        )

    def is_previous(warp: Warp) -> bool:
        return before is not None and bool(np.mean((states_by(warp) - before) ** 2) < DISTINCT_WARPS**2)

    choice = choose(
        [warp for search in searches.values() for warp in search.search(signature)], differ, is_previous
    )
    if not (warp := choice.warp):
        return Match(reference, choice.code)
    wanted = states_by(warp) @ np.linalg.inv(reference.to_white) / reference.spreads
    weights = regress(chart.sigma.basis.expand(rows)[0], wanted, ridge_for(chart.moments.count))
    to_standard = SmoothMap(chart.sigma.basis, weights.T.copy())
    return Match(reference, choice.code, mixture.model.identities[warp.source], to_standard)
