"""Local velocity moments (eq. 4), updated one step at a time.

The chart is divided into a grid of cells. Each cell keeps the weighted central sums

    S_a = Σ_t w_t Π_k (v_k(t) − mean_k)^a_k,    |a| ≤ ORDER,

so C_a(x) = S_a / S_0. Welford's update, extended to every order, keeps them central: when the mean
moves, the sums are shifted to the new mean before the new velocity is added. No large terms cancel.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel
from streambss.core.numerics.monomials import exponents, recurrences

ORDER = 6  # the highest order kept; the invariants use up to five, and saved models hold six


@dataclass
class LocalMoments:
    edges: np.ndarray  # (N, cells along an axis − 1) the boundaries between cells
    means: np.ndarray  # (cells, 2, N) position and velocity
    sums: np.ndarray  # (cells, terms) in the order of `exponents`

    @classmethod
    def covering(cls, points: np.ndarray, across: int) -> "LocalMoments":
        """An empty grid, `across` cells per axis, with edges at the quantiles of `points`."""
        dimensions = points.shape[1]
        return cls(
            edges=np.quantile(points, np.arange(1, across) / across, axis=0).T.copy(),
            means=np.zeros((across**dimensions, 2, dimensions)),
            sums=np.zeros((across**dimensions, len(exponents(dimensions, ORDER)))),
        )

    def to_arrays(self) -> Arrays:
        return {"edges": self.edges, "means": self.means, "sums": self.sums}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, dimensions: int) -> Self:
        edges = saved.array("edges", dimensions, None)
        cells = (edges.shape[1] + 1) ** dimensions
        return cls(
            edges,
            means=saved.array("means", cells, 2, dimensions),
            sums=saved.array("sums", cells, len(exponents(dimensions, ORDER))),
        )

    def update(self, before: np.ndarray, after: np.ndarray, retention: float = 1.0) -> None:
        """Add the moves between chart points (moves, N). Each multiplies the older sums by `retention`."""
        self.sums *= retention ** len(before)
        _accumulate(before, after, self.edges, self.means, self.sums, *recurrences(len(self.edges), ORDER))

    @property
    def weights(self) -> np.ndarray:
        """The effective number of velocities in each cell, after forgetting."""
        return self.sums[:, 0]


@kernel(error_model="numpy")
def _accumulate(
    before: np.ndarray,
    after: np.ndarray,
    edges: np.ndarray,
    means: np.ndarray,
    sums: np.ndarray,
    build: np.ndarray,
    shift: np.ndarray,
) -> None:
    dimensions, terms = len(edges), sums.shape[1]
    position, velocity = np.empty(dimensions), np.empty(dimensions)
    mean_shift, monomial = np.empty(dimensions), np.ones(terms)

    for move in range(len(before)):
        cell = 0
        for k in range(dimensions):
            position[k], velocity[k] = (
                (after[move, k] + before[move, k]) / 2,
                after[move, k] - before[move, k],
            )
            cell *= edges.shape[1] + 1
            for edge in edges[k]:
                cell += position[k] > edge

        central = sums[cell]
        share = 1 / (central[0] + 1)
        for k in range(dimensions):
            means[cell, 0, k] += share * (position[k] - means[cell, 0, k])
            mean_shift[k] = share * (means[cell, 1, k] - velocity[k])
            means[cell, 1, k] -= mean_shift[k]
            velocity[k] -= means[cell, 1, k]
        for i in range(len(shift)):
            central[shift[i, 0]] += central[shift[i, 1]] * mean_shift[shift[i, 2]]
        for i in range(len(build)):
            monomial[build[i, 0]] = monomial[build[i, 1]] * velocity[build[i, 2]]
        for term in range(terms):
            central[term] += monomial[term]
