"""A cubature rule for each cell: a few weighted velocities (nodes) that have exactly the cell's moments.

The average of any polynomial up to the moments' order is then a weighted sum over the nodes, in any
coordinates. That replaces the tensor algebra of eqs. 6 and 9. Some weights are negative.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from streambss.core.numerics.monomials import exponents
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.moments.local import ORDER, LocalMoments

FEWEST_VELOCITIES = 8  # a cell with fewer is left out
FEWEST_CELLS = 8


@dataclass(frozen=True)
class Cells:
    counts: np.ndarray  # (cells,) the effective number of velocities, after forgetting
    positions: np.ndarray  # (cells, N)
    mean_velocities: np.ndarray  # (cells, N)
    deviations: np.ndarray  # (cells, nodes, N) velocities about the mean
    weights: np.ndarray  # (cells, nodes), summing to 1 in each cell

    @classmethod
    def of(cls, moments: LocalMoments) -> "Cells":
        dimensions, counts = len(moments.edges), moments.weights
        powers = exponents(dimensions, ORDER)
        variance_sums = moments.sums[:, (powers.sum(axis=1) == 2) & (powers.max(axis=1) == 2)]
        used = (counts >= FEWEST_VELOCITIES) & (variance_sums > 1e-20).all(axis=1)
        if used.sum() < FEWEST_CELLS:
            raise DegenerateError(ReasonCode.POOR_COVERAGE)
        totals = moments.sums[used, :1]
        spreads = np.sqrt(variance_sums[used] / totals)[:, None, :]
        nodes, solver = _unit_rule(dimensions)
        weights = moments.sums[used] / totals / (spreads**powers).prod(axis=2) @ solver
        return cls(counts[used], moments.means[used, 0], moments.means[used, 1], nodes * spreads, weights)

    def covariances(self) -> np.ndarray:
        """C_kl of eq. 4: (cells, N, N)."""
        return (self.deviations.mT * self.weights[:, None, :]) @ self.deviations


@cache
def _unit_rule(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes for unit variance, and the pseudo-inverse that maps moments to minimum-norm weights."""
    powers = exponents(dimensions, ORDER)
    nodes = np.random.default_rng(0).uniform(-3.5, 3.5, (3 * len(powers) // 2, dimensions))
    return nodes, np.linalg.pinv((nodes[:, None, :] ** powers).prod(axis=2))
