"""Steps 3-6 of the paper: the invariants, the curves that they trace, and σ along those curves."""

from dataclasses import dataclass

import numpy as np

from streambss.separation.cubature import Cells
from streambss.separation.frames import local_frames
from streambss.separation.linear import regress, standardised, whitener
from streambss.separation.polynomials import legendre, products, squash

ORDERS = (3, 4, 5)
FIELD_DEGREE = 3  # of the invariants as smooth functions of the chart
CURVE_DEGREE = 3
FAINT = 2.0  # signal over noise variance, per cell, below which the map has no shape to judge
THICK = 0.15  # the share of the signal that may lie off a curve


@dataclass(frozen=True)
class InvariantMap:
    """One source's triplet (eq. 13 or 14) in every cell, and step 5's finding."""

    triplets: np.ndarray  # (cells, 3): I_kkk, I_kkkk, I_kkkkk
    positions: np.ndarray  # (cells, N) in the chart
    along: np.ndarray  # (cells,) place on the best curve through the triplets
    signal_to_noise: float  # variance over the state space against variance from sampling
    off_curve: float  # the share of that signal which the curve misses

    @property
    def shape(self) -> str:
        """`curve`, as separability requires; `thick`; or `flat`, which is no evidence either way."""
        if self.signal_to_noise < FAINT:
            return "flat"
        return "curve" if self.off_curve < THICK else "thick"


def invariants(cells: Cells, frames: np.ndarray) -> np.ndarray:
    """I_k…k of eq. 6 with three to five equal indices: (N, cells, 3)."""
    velocities = cells.deviations @ frames.mT
    term = cells.weights[..., None] * velocities**2
    return np.stack([(term := term * velocities).sum(axis=1) for _ in ORDERS]).T


def invariant_maps(cells: Cells, relabelling: np.ndarray) -> tuple[InvariantMap, ...]:
    """A map for each source. `relabelling` takes the chart's axes to the sources' order and signs."""
    return tuple(trace_curve(cells, own) for own in invariants(cells, relabelling @ local_frames(cells)))


def trace_curve(cells: Cells, triplets: np.ndarray) -> InvariantMap:
    """Steps 5 and 6 for one source."""
    root = np.sqrt(cells.counts / cells.counts.sum())[:, None]
    design = _field_basis(cells.positions)
    compressed = np.arcsinh(triplets)  # high moments have heavy-tailed errors
    compressed -= (root**2 * compressed).sum(axis=0)
    field = design @ regress(root * design, root * compressed)

    # In units of the scatter about the smooth field, every direction is equally trustworthy.
    spare = max(len(design) - design.shape[1], 1)
    scatter = root * (compressed - field)
    field = field @ whitener(scatter.T @ scatter * len(design) / spare, ridge=1e-4).T
    noise = (design.shape[1] - 1) / len(design)  # left in each direction of the field
    signal = float(((root * field) ** 2).sum()) - len(ORDERS) * noise

    along, missed = _principal_curve(field, root)
    off_curve = (missed - (len(ORDERS) - 1) * noise) / signal if signal > 0 else 1.0
    return InvariantMap(triplets, cells.positions, along, max(signal, 0.0), float(np.clip(off_curve, 0, 1)))


def sigma_from_curves(maps: tuple[InvariantMap, ...], points: np.ndarray) -> np.ndarray:
    """Step 6: σ at chart `points` (rows, N), interpolated between the cells' places on the curves."""
    weights = regress(_field_basis(maps[0].positions), np.column_stack([m.along for m in maps]), 1e-4)
    return standardised(_field_basis(points) @ weights)


def _field_basis(points: np.ndarray) -> np.ndarray:
    return products(2 * squash(points.T / 3)[0], FIELD_DEGREE).T


def _principal_curve(points: np.ndarray, root: np.ndarray, passes: int = 3) -> tuple[np.ndarray, float]:
    """Each point's arc length along a polynomial curve, and the mean squared distance from it."""
    along = points @ np.linalg.svd(root * points, full_matrices=False)[2][0]
    grid = legendre(np.linspace(-1.1, 1.1, 200), CURVE_DEGREE).T
    for _ in range(passes):
        design = legendre(2 * (along - along.min()) / (np.ptp(along) + 1e-300) - 1, CURVE_DEGREE).T
        curve = grid @ regress(root * design, root * points)
        squared = (points**2).sum(axis=1)[:, None] - 2 * points @ curve.T + (curve**2).sum(axis=1)
        arc = np.cumsum(np.linalg.norm(np.diff(curve, axis=0, prepend=curve[:1]), axis=1))
        along = arc[squared.argmin(axis=1)]
    return along, float(root[:, 0] ** 2 @ squared.min(axis=1))
