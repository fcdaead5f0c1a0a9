"""Steps 3-6 of the paper: the invariants, the manifolds that they trace, and σ on those manifolds."""

import numpy as np

from streambss.core.numerics.linear import regress, standardised, whitener
from streambss.core.numerics.polynomials import degree_within, legendre, products, squash
from streambss.core.results import InvariantMap
from streambss.methods.states.moments.cubature import Cells

ORDERS = (3, 4, 5)  # of the invariants in eqs. 13-14
FIELD_DEGREE = 3  # of the polynomials that smooth the invariants over the chart
CURVE_DEGREE = 3  # of the principal curve through a one-dimensional source's invariants


def invariants(cells: Cells, frames: np.ndarray) -> np.ndarray:
    """I_k…k of eq. 6 with three to five equal indices, for each row k of the frames: (rows, cells, 3)."""
    velocities = cells.deviations @ frames.mT
    term = cells.weights[..., None] * velocities**2
    return np.stack([(term := term * velocities).sum(axis=1) for _ in ORDERS]).T


def trace_manifold(cells: Cells, own_frames: np.ndarray, axes: tuple[int, ...]) -> InvariantMap:
    """Steps 5 and 6 for one source, given its rows of the frames (cells, d, axes)."""
    values, size = np.hstack(list(invariants(cells, own_frames))), own_frames.shape[1]
    root = np.sqrt(cells.counts / cells.counts.sum())[:, None]  # scales rows for weighted least squares
    design = _field_basis(cells.positions, len(values))
    compressed = np.arcsinh(values)  # high moments have heavy-tailed errors
    compressed -= (root**2 * compressed).sum(axis=0)
    field = design @ regress(root * design, root * compressed)

    # Whiten by the residuals about the smooth field, so that every direction is equally noisy.
    residual_dof = max(len(design) - design.shape[1], 1)
    scatter = root * (compressed - field)
    field = field @ whitener(scatter.T @ scatter * len(design) / residual_dof, ridge=1e-4).T
    noise = (design.shape[1] - 1) / len(design)  # the noise variance left in each direction of the field
    signal = float(((root * field) ** 2).sum()) - values.shape[1] * noise

    along = field @ np.linalg.svd(root * field, full_matrices=False)[2][:size].T
    along, missed = (_principal_curve if size == 1 else _principal_graph)(field, along, root)
    off = (missed - (values.shape[1] - size) * noise) / signal if signal > 0 else 1.0
    return InvariantMap(values, axes, cells.positions, along, max(signal, 0.0), float(np.clip(off, 0, 1)))


def sigma_on_manifold(found: InvariantMap, points: np.ndarray) -> np.ndarray:
    """Step 6: a source's σ at chart `points` (rows, N), interpolated between the cells' values."""
    cells = len(found.positions)
    weights = regress(_field_basis(found.positions, cells), found.along, 1e-4)
    return standardised(_field_basis(points[:, found.axes], cells) @ weights)


def _field_basis(points: np.ndarray, cells: int) -> np.ndarray:
    degree = degree_within(points.shape[1], 2 * cells // 3, FIELD_DEGREE)
    return products(2 * squash(points.T / 3)[0], degree).T


def _principal_graph(points: np.ndarray, along: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit the manifold as a polynomial of the principal components `along`.

    Returns `along`, and the points' mean squared distance from the manifold.
    """
    design = root * _field_basis(standardised(along), len(points))
    return along, float(((root * points - design @ regress(design, root * points)) ** 2).sum())


def _principal_curve(points: np.ndarray, start: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, float]:
    """Each point's arc length along a polynomial principal curve, and the mean squared distance from it."""
    along = start[:, 0]
    grid = legendre(np.linspace(-1.1, 1.1, 200), CURVE_DEGREE).T
    for _ in range(3):
        design = legendre(2 * (along - along.min()) / (np.ptp(along) + 1e-300) - 1, CURVE_DEGREE).T
        curve = grid @ regress(root * design, root * points)
        squared = (points**2).sum(axis=1)[:, None] - 2 * points @ curve.T + (curve**2).sum(axis=1)
        arc = np.cumsum(np.linalg.norm(np.diff(curve, axis=0, prepend=curve[:1]), axis=1))
        along = arc[squared.argmin(axis=1)]
    return along[:, None], float(root[:, 0] ** 2 @ squared.min(axis=1))
