"""Local velocity moments (eq. 4), updated one row at a time.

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

ORDER = 6  # the invariants need five; weighting the third-order equations by their variance needs six
JUMP = 6.0  # a step over this many times the 95th percentile of speed is a discontinuity, not motion


@dataclass
class LocalMoments:
    edges: np.ndarray  # (N, cells along an axis − 1) the boundaries between cells
    speed_limit: np.ndarray  # (N,) faster steps are jumps, and are ignored
    retention: float  # forgetting factor: each new velocity multiplies older weights by it; 1 forgets nothing
    recent: np.ndarray  # (lag, N) ring buffer of the last points; a velocity is the change over `lag` rows
    clock: np.ndarray  # [points seen, velocities counted]
    touched: np.ndarray  # (cells,) `clock[1]` at each cell's last update, so that forgetting can be lazy
    means: np.ndarray  # (cells, 2, N) position and velocity
    sums: np.ndarray  # (cells, terms) in the order of `exponents`

    @classmethod
    def covering(cls, points: np.ndarray, *, across: int, lag: int, retention: float) -> "LocalMoments":
        """An empty grid, `across` cells per axis, with edges at the quantiles of `points` (NaN at gaps)."""
        dimensions = points.shape[1]
        cells = across**dimensions
        return cls(
            edges=np.nanquantile(points, np.arange(1, across) / across, axis=0).T.copy(),
            speed_limit=JUMP * np.nanquantile(np.abs(points[lag:] - points[:-lag]), 0.95, axis=0),
            retention=retention,
            recent=np.full((lag, dimensions), np.nan),
            clock=np.zeros(2, np.int64),
            touched=np.zeros(cells, np.int64),
            means=np.zeros((cells, 2, dimensions)),
            sums=np.zeros((cells, len(exponents(dimensions, ORDER)))),
        )

    def to_arrays(self) -> Arrays:
        return {
            "edges": self.edges,
            "speed_limit": self.speed_limit,
            "retention": self.retention,
            "recent": self.recent,
            "clock": self.clock,
            "touched": self.touched,
            "means": self.means,
            "sums": self.sums,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, dimensions: int) -> Self:
        edges, recent = saved.array("edges", dimensions, None), saved.array("recent", None, dimensions)
        saved.require(len(recent) > 0, "recent")
        cells = (edges.shape[1] + 1) ** dimensions
        return cls(
            edges=edges,
            speed_limit=saved.array("speed_limit", dimensions),
            retention=saved.number("retention"),
            recent=recent,
            clock=saved.array("clock", 2, dtype=np.int64),
            touched=saved.array("touched", cells, dtype=np.int64),
            means=saved.array("means", cells, 2, dimensions),
            sums=saved.array("sums", cells, len(exponents(dimensions, ORDER))),
        )

    def update(self, points: np.ndarray) -> None:
        """Add consecutive chart points (rows, N). A NaN row is a gap, which no velocity spans."""
        _accumulate(
            points,
            (self.edges, self.speed_limit, self.retention),
            (self.recent, self.clock, self.touched, self.means, self.sums),
            *recurrences(len(self.edges), ORDER),
        )

    def interrupt(self) -> None:
        """The next point does not follow on from the last."""
        self.recent[:] = np.nan

    @property
    def weights(self) -> np.ndarray:
        """The effective number of velocities in each cell, after forgetting."""
        return self.sums[:, 0] * self.retention ** (self.clock[1] - self.touched)


@kernel(error_model="numpy")
def _accumulate(points: np.ndarray, grid: tuple, state: tuple, build: np.ndarray, shift: np.ndarray) -> None:
    edges, speed_limit, retention = grid
    recent, clock, touched, means, sums = state
    dimensions, terms = points.shape[1], sums.shape[1]
    position, velocity = np.empty(dimensions), np.empty(dimensions)
    mean_shift, monomial = np.empty(dimensions), np.ones(terms)

    for point in points:
        earlier = recent[clock[0] % len(recent)]
        clock[0] += 1
        cell, moving, gap = 0, True, False
        for k in range(dimensions):
            position[k], velocity[k] = (point[k] + earlier[k]) / 2, point[k] - earlier[k]
            earlier[k] = point[k]
            gap |= np.isnan(point[k])
            moving &= abs(velocity[k]) <= speed_limit[k]  # False for NaN
            cell *= edges.shape[1] + 1
            for edge in edges[k]:
                cell += position[k] > edge
        if gap:
            recent.fill(np.nan)
        if not moving:
            continue

        clock[1] += 1
        central = sums[cell]
        kept = retention ** (clock[1] - touched[cell])
        touched[cell] = clock[1]
        share = 1 / (kept * central[0] + 1)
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
            central[term] = kept * central[term] + monomial[term]
