"""The fitted map from features to σ, and the identities of its sources."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.numerics.linear import standardised
from streambss.core.sources import Sources, axes_of
from streambss.methods.common.correspondence import SHARES, SourceDescriptors, correspondences, loadings_of
from streambss.methods.states.chart.basis import WARP_KNOTS, SmoothMap
from streambss.methods.states.fit.continuity import matched_to_previous


@dataclass(frozen=True, eq=False)
class StateModel:
    sigma: SmoothMap
    sources: Sources
    identities: tuple[int, ...]  # a number for each source, kept across refits and never reused
    next_identity: int
    loadings: np.ndarray  # (N, width) how the features vary with σ; used to recognise sources after a refit
    delay_compensated: SmoothMap | None = None  # σ with the delay from echo removed; None without echo

    @property
    def published(self) -> SmoothMap:
        return self.delay_compensated or self.sigma

    def with_sigma(self, sigma: SmoothMap) -> "StateModel":
        """This model with a refitted `sigma`, and the same warps.

        The compensation for delay gets the same change of weights, or is dropped if the basis has changed.
        """
        moved = None
        if (old := self.delay_compensated) and np.array_equal(old.basis.centres, sigma.basis.centres):
            moved = replace(old, weights=old.weights + sigma.weights - self.sigma.weights)
        return replace(self, sigma=replace(sigma, warps=self.sigma.warps), delay_compensated=moved)

    def descriptors(self, features: np.ndarray) -> SourceDescriptors:
        return SourceDescriptors(self.sigma(features), self.sources, self.loadings)

    def to_arrays(self) -> Arrays:
        return {
            "sigma": self.sigma.to_arrays(),
            "sources": self.sources,
            "identities": self.identities,
            "next_identity": self.next_identity,
            "loadings": self.loadings,
            "delay_compensated": optional(self.delay_compensated),
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int) -> Self:
        sources, identities = saved.integers("sources", least=1), saved.integers("identities")
        saved.require(len(set(identities)) == len(identities) == len(sources), "identities")
        compensated = saved.optional("delay_compensated")
        return cls(
            sigma=SmoothMap.from_arrays(saved.part("sigma"), width, sum(sources)),
            sources=sources,
            identities=identities,
            next_identity=saved.integer("next_identity", least=0),
            loadings=saved.array("loadings", sum(sources), width),
            delay_compensated=SmoothMap.from_arrays(compensated, width, sum(sources))
            if compensated
            else None,
        )


def fitted_model(
    to_map: Callable[[np.ndarray], SmoothMap],
    features: np.ndarray,
    sigma: np.ndarray,
    sources: Sources,
    units: np.ndarray,
    previous: StateModel | None,
) -> StateModel:
    """The model that gives `sigma` at `features`. `to_map` fits a map to values at those same features.

    Sources that match one in `previous` come first, and keep their identity, direction and scale.
    """
    target = standardised(sigma)
    unmatched = {k: target[:, axes] for k, axes in enumerate(axes_of(sources))}
    matched: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # coordinates and their warps, by identity
    if previous:
        new, old = (
            SourceDescriptors(target, sources, loadings_of(target, features)),
            previous.descriptors(features),
        )
        # With more or fewer dimensions the features are off the old surface, where the old σ means nothing.
        shares = SHARES if sum(sources) == sum(previous.sources) else (1, 0)
        for old_source, (new_source, rotation) in correspondences(new, old, units, shares).items():
            before = old.sigma[:, axes_of(old.sources)[old_source]]
            matched[previous.identities[old_source]] = matched_to_previous(
                unmatched.pop(new_source) @ rotation, before
            )
    first = previous.next_identity if previous else 0
    for identity, own in enumerate(unmatched.values(), start=first):
        matched[identity] = own, np.tile(WARP_KNOTS, (own.shape[1], 1))
    columns, warps = zip(*matched.values(), strict=True)
    target = np.hstack(columns)
    return StateModel(
        sigma=replace(to_map(target), warps=np.vstack(warps)),
        sources=tuple(own.shape[1] for own in columns),
        identities=tuple(matched),
        next_identity=first + len(unmatched),
        loadings=loadings_of(target, features),
    )
