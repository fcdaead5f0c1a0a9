"""The map in use, and who its sources are."""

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
from streambss.methods.states.fit.continuity import continued

MOST_FITTED_ROWS = 8000


@dataclass(frozen=True, eq=False)
class StateModel:
    sigma: SmoothMap
    sources: Sources
    identities: tuple[int, ...]  # a number for each source, which no other is ever given
    next_identity: int
    loadings: np.ndarray  # (N, width)
    delay_compensated: SmoothMap | None = None  # σ without the delay of echo, where there is any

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
    """The smooth map that gives `sigma` at `rows`. Sources that `previous` knew come first."""
    features, target = (
        subsampled(rows.values, MOST_FITTED_ROWS),
        standardised(subsampled(sigma, MOST_FITTED_ROWS)),
    )
    newcomers = {k: target[:, axes] for k, axes in enumerate(axes_of(sources))}
    columns: dict[int, np.ndarray] = {}  # by identity
    if previous:
        new, old = (
            SourceDescriptors(target, sources, loadings_of(target, features)),
            previous.descriptors(features),
        )
        for was, (now, turn) in correspondences(new, old, units).items():
            before = old.sigma[:, axes_of(old.sources)[was]]
            columns[previous.identities[was]] = continued(newcomers.pop(now) @ turn, before)
    first = previous.next_identity if previous else 0
    columns.update(enumerate(newcomers.values(), start=first))
    target = np.hstack(list(columns.values()))
    weights = regress(basis.expand(features)[0], target, ridge_for(len(sigma)))
    return StateModel(
        sigma=SmoothMap(basis, weights.T.copy()),
        sources=tuple(own.shape[1] for own in columns.values()),
        identities=tuple(columns),
        next_identity=first + len(newcomers),
        loadings=loadings_of(target, features),
    )
