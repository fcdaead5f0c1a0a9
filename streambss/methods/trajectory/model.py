"""The map in use, and who its sources are."""

from dataclasses import dataclass

import numpy as np

from streambss.moments.sampling import thinned
from streambss.moments.store import Stretches
from streambss.separation.basis import Basis, SmoothMap, ridge_for
from streambss.separation.continuity import Portrait, continued, counterparts, loadings_of
from streambss.separation.linear import regress, standardised
from streambss.separation.sources import Sources, axes_of

MOST_FITTED_ROWS = 8000


@dataclass(frozen=True, eq=False)
class Model:
    sigma: SmoothMap
    sources: Sources
    identities: tuple[int, ...]  # a number for each source, which no other is ever given
    next_identity: int
    loadings: np.ndarray  # (N, width)
    prompt: SmoothMap | None = None  # σ without the delay of echo, where there is any

    @property
    def published(self) -> SmoothMap:
        return self.prompt or self.sigma

    def portrait(self, features: np.ndarray) -> Portrait:
        return Portrait(self.sigma(features), self.sources, self.loadings)


def fitted_model(
    basis: Basis,
    rows: Stretches,
    sigma: np.ndarray,
    sources: Sources,
    units: np.ndarray,
    previous: Model | None,
) -> Model:
    """The smooth map that gives `sigma` at `rows`. Sources that `previous` knew come first."""
    features, target = thinned(rows.values, MOST_FITTED_ROWS), standardised(thinned(sigma, MOST_FITTED_ROWS))
    newcomers = {k: target[:, axes] for k, axes in enumerate(axes_of(sources))}
    columns: dict[int, np.ndarray] = {}  # by identity
    if previous:
        new, old = Portrait(target, sources, loadings_of(target, features)), previous.portrait(features)
        for was, (now, turn) in counterparts(new, old, units).items():
            before = old.sigma[:, axes_of(old.sources)[was]]
            columns[previous.identities[was]] = continued(newcomers.pop(now) @ turn, before)
    first = previous.next_identity if previous else 0
    columns.update(enumerate(newcomers.values(), start=first))
    target = np.hstack(list(columns.values()))
    weights = regress(basis.expand(features)[0], target, ridge_for(len(sigma)))
    return Model(
        sigma=SmoothMap(basis, weights.T.copy()),
        sources=tuple(own.shape[1] for own in columns.values()),
        identities=tuple(columns),
        next_identity=first + len(newcomers),
        loadings=loadings_of(target, features),
    )
