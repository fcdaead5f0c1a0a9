"""Keep each source's name, place, direction and scale when one kind of map takes over from another."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.linear import standardised
from streambss.core.sources import Sources, axes_of, owners
from streambss.methods.common.correspondence import SourceDescriptors, correspondences, loadings_of
from streambss.methods.states.chart.basis import UNWARPED, WARP_KNOTS
from streambss.methods.states.fit.continuity import matched_to_previous


class Named(NamedTuple):
    """Sources as they have been published."""

    descriptors: SourceDescriptors
    identities: tuple[int, ...]
    next_identity: int
    is_provisional: bool = False  # never found separable, so their names may pass to dissimilar new sources


@dataclass(frozen=True, eq=False)
class Naming:
    """Published column k is warp_k(gain_k × σ[column_k] + shift_k)."""

    columns: np.ndarray
    gains: np.ndarray
    shifts: np.ndarray
    warps: np.ndarray  # as in `SmoothMap`; a linear map has none
    order: tuple[int, ...]  # the map's source at each published place
    identities: tuple[int, ...]
    next_identity: int
    loadings: np.ndarray  # of the published columns

    def __call__(self, sigma: np.ndarray) -> np.ndarray:
        published = sigma.take(self.columns, axis=1) * self.gains + self.shifts
        for k, warp in enumerate(self.warps):
            published[:, k] = np.interp(published[:, k], WARP_KNOTS, warp)
        return published

    def sources(self, of_map: Sources) -> Sources:
        return tuple(of_map[k] for k in self.order)

    def named(self, sigma: np.ndarray, of_map: Sources) -> Named:
        descriptors = SourceDescriptors(self(sigma), self.sources(of_map), self.loadings)
        return Named(descriptors, self.identities, self.next_identity)

    def to_arrays(self) -> Arrays:
        return vars(self)

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int, of_map: Sources) -> Self:
        size, order, identities = sum(of_map), saved.integers("order"), saved.integers("identities")
        columns, warps = saved.array("columns", size, dtype=int), saved.array("warps", None, len(WARP_KNOTS))
        saved.require(sorted(columns) == list(range(size)) and len(warps) in (0, size), "columns")
        saved.require(sorted(order) == list(range(len(of_map))), "order")
        saved.require(len(set(identities)) == len(identities) == len(order), "identities")
        gains, shifts, loadings = (
            saved.array("gains", size),
            saved.array("shifts", size),
            saved.array("loadings", size, width),
        )
        return cls(
            columns,
            gains,
            shifts,
            warps,
            order,
            identities,
            saved.integer("next_identity", least=0),
            loadings,
        )


def naming_for(
    features: np.ndarray,
    sigma: np.ndarray,
    sources: Sources,
    is_linear: bool,
    old: Named | None,
    keeps_order: bool,
) -> Naming:
    """The naming that continues the `old` sources, whose σ is given at the same `features`.

    New sources come after the old ones, strongest first unless `keeps_order`. Each new column's sign makes it
    rise with the channel that it affects most.
    """
    units, loadings = features.std(axis=0) + 1e-300, loadings_of(sigma, features)
    shares, size, axes = loadings / units, sigma.shape[1], axes_of(sources)
    signs = np.copysign(1, shares[np.arange(size), np.abs(shares).argmax(axis=1)])
    was: dict[int, int] = {}  # each column's old column
    kept: dict[int, int] = {}  # each source's old source
    if old:
        before = old.descriptors._replace(sources=(1,) * sum(old.descriptors.sources))
        for column, found in correspondences(
            SourceDescriptors(sigma, (1,) * size, loadings), before, units
        ).items():
            was[found.source], signs[found.source] = column, found.rotation[0, 0]
        kept = _kept_sources(was, sources, old.descriptors.sources, old.is_provisional)
    strengths = [0 if keeps_order else (shares[own] ** 2).sum() for own in axes]
    order = [*kept, *sorted(set(range(len(sources))) - set(kept), key=lambda k: (-strengths[k], k))]
    columns = np.array(
        [k for source in order for k in sorted(axes[source], key=lambda k: was.get(k, size + k))]
    )

    gains = signs / (sigma.std(axis=0) + 1e-300)
    shifts, warps = -gains * sigma.mean(axis=0), np.tile(WARP_KNOTS, (size, 1))
    for k, column in was.items():
        assert old
        target, own = old.descriptors.sigma[:, [column]], signs[k] * standardised(sigma[:, [k]])
        if not is_linear:
            warps[k] = matched_to_previous(own, target)[1][0]
        elif np.mean(own * standardised(target)) > 0.9:
            gains[k], shifts[k] = gains[k] * target.std(), shifts[k] * target.std() + target.mean()
    first = old.next_identity if old else 0
    identities = [old.identities[k] for k in kept.values()] if old else []
    return Naming(
        columns=columns,
        gains=gains[columns],
        shifts=shifts[columns],
        warps=UNWARPED if is_linear else warps[columns],
        order=tuple(order),
        identities=(*identities, *range(first, first + len(order) - len(kept))),
        next_identity=first + len(order) - len(kept),
        loadings=(signs[:, None] * loadings)[columns],
    )


def _kept_sources(was: dict[int, int], new: Sources, old: Sources, is_provisional: bool) -> dict[int, int]:
    """A map from each new source to the old one of the same size that it continues, in the old order."""
    shared, new_owner, old_owner = np.zeros((len(old), len(new))), owners(new), owners(old)
    for now, before in was.items():
        shared[old_owner[before], new_owner[now]] += 1 / new[new_owner[now]]
    shared[np.not_equal.outer(old, new)] = -len(new) - 1
    least = -1 if is_provisional or sorted(new) == sorted(old) else 0.5
    pairs = zip(*linear_sum_assignment(shared, maximize=True), strict=True)
    return {int(now): int(before) for before, now in pairs if shared[before, now] > least}
