"""The fitted map from features to σ, and the identities of its sources."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.numerics.linear import regress, standardised
from streambss.core.numerics.sampling import subsampled
from streambss.core.sources import Sources, axes_of
from streambss.methods.common.correspondence import SourceDescriptors, correspondences, loadings_of
from streambss.methods.states.chart.basis import RadialBasis, SmoothMap, ridge_for
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.continuity import matched_to_previous

MOST_FITTED_ROWS = 8000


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
    basis: RadialBasis,
    rows: Segments,
    sigma: np.ndarray,
    sources: Sources,
    units: np.ndarray,
    previous: StateModel | None,
) -> StateModel:
    """Fit a smooth map from `rows` to `sigma` by ridge regression.

    Sources that match one in `previous` come first, and keep their identity, direction and scale.
    """
    features, target = (
        subsampled(rows.values, MOST_FITTED_ROWS),
        standardised(subsampled(sigma, MOST_FITTED_ROWS)),
    )
    unmatched = {k: target[:, axes] for k, axes in enumerate(axes_of(sources))}
    columns: dict[int, np.ndarray] = {}  # by identity
    if previous:
        new, old = (
            SourceDescriptors(target, sources, loadings_of(target, features)),
            previous.descriptors(features),
        )
        for old_source, (new_source, rotation) in correspondences(new, old, units).items():
            before = old.sigma[:, axes_of(old.sources)[old_source]]
            columns[previous.identities[old_source]] = matched_to_previous(
                unmatched.pop(new_source) @ rotation, before
            )
    first = previous.next_identity if previous else 0
    columns.update(enumerate(unmatched.values(), start=first))
    target = np.hstack(list(columns.values()))
    weights = regress(basis.expand(features)[0], target, ridge_for(len(sigma)))
    return StateModel(
        sigma=SmoothMap(basis, weights.T.copy()),
        sources=tuple(own.shape[1] for own in columns.values()),
        identities=tuple(columns),
        next_identity=first + len(unmatched),
        loadings=loadings_of(target, features),
    )
