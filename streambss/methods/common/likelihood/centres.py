"""Place the multiquadric basis functions.

Radial ones, centred on a lattice, can follow any smooth nonlinearity. Ridge functions, each of which varies
along one channel only, follow that channel's saturation.
"""

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.methods.common.likelihood.grid import cell_keys, compressed, expanded
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis

MOST_CENTRES = {2: 60, 3: 110, 4: 140}  # of radial functions, by the number of channels
WIDTH = 1.5  # a radial function's shape parameter c in √(r² + c²), in lattice spacings
# The ridges' distances from a channel's extremes, as shares of its range.
INSETS = np.array([0.3, 0.15, 0.06, 0.02, 0.006, 0.002])
# A ridge needs this many samples beyond it to determine its slope. Saturation piles samples up there.
FEWEST_OUTSIDE = 40


def fit_multiquadrics(
    linear: MultiquadricBasis, points: np.ndarray, samples: np.ndarray
) -> tuple[MultiquadricBasis, np.ndarray]:
    """A basis, and its bending energy as a quadratic form (size, size) in the weights.

    `samples` are already whitened by `linear`. `points` are the means of the grid cells that they occupy.
    """
    radial, centres = radial_forms(points)
    forms = np.concatenate([radial, *_ridges(samples, np.linalg.inv(linear.to_white))])
    basis = MultiquadricBasis(linear.offset, linear.to_white, np.ascontiguousarray(forms.transpose(1, 2, 0)))
    return basis, lattice_bending(basis, centres)


def radial_forms(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forms Q of radial functions on a lattice that covers `points`, and their centres."""
    n, (centres, spacings) = points.shape[1], _lattice(points)
    return quadratic_forms(
        np.broadcast_to(np.eye(n), (len(centres), n, n)), centres, WIDTH * spacings
    ), centres


def lattice_bending(basis: MultiquadricBasis, centres: np.ndarray) -> np.ndarray:
    """The bending energy around the `centres`, as a quadratic form (size, size) in the weights."""
    # Curvature is weighted by its distance from the origin, so it measures a change of slope at any level.
    around = np.vstack([0.8 * centres, centres, 1.2 * centres])
    hessians = basis.hessians(around) * np.sqrt(1 + (around**2).sum(axis=1))[:, None, None, None]
    hessians = hessians.reshape(-1, basis.size)
    return hessians.T @ hessians / len(around) + 1e-5 * np.diag(np.arange(basis.size) >= centres.shape[1])


def _lattice(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres, which are the corners of a grid's occupied cells, and the grid's spacing at each.

    The grid is coarsened until there are few enough. Centres chosen from the points themselves could all lie
    along a thin band, and would leave no control of the gradient across it.
    """
    n, compact = points.shape[1], compressed(subsampled(points, 3000))
    corners = np.indices((2,) * n).reshape(n, -1).T
    spacing = max(np.ptp(compact, axis=0).max(), 0.1) / MOST_CENTRES[n] ** (1 / n) / 2
    while True:
        cells = _distinct(np.floor(compact / spacing))
        nodes = _distinct((cells[:, None] + corners).reshape(-1, n))
        if len(nodes) <= MOST_CENTRES[n]:
            centres, growth = expanded(spacing * nodes)
            return centres, spacing * growth
        spacing *= max(1.04, (len(nodes) / MOST_CENTRES[n]) ** (1 / n))


def _distinct(cells: np.ndarray) -> np.ndarray:
    return cells[np.unique(cell_keys(cells), return_index=True)[1]]


def _ridges(samples: np.ndarray, to_channels: np.ndarray) -> list[np.ndarray]:
    """The forms Q of the ridge functions near both extremes of each channel."""
    directions = (to_channels / np.linalg.norm(to_channels, axis=0)).T
    forms = []
    for direction in np.vstack([directions, -directions]):
        along = samples @ direction
        insets = INSETS * np.ptp(along)
        knots = along.max() - insets
        supported = knots < np.partition(along, -FEWEST_OUTSIDE)[-FEWEST_OUTSIDE]
        forms.append(
            quadratic_forms(
                np.tile(direction, (supported.sum(), 1, 1)), knots[supported, None], insets[supported]
            )
        )
    return forms


def quadratic_forms(axes: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The matrices Q with z̃ᵀ Q z̃ = ‖axes z − centre‖² + width², where z̃ = (z, 1)."""
    rows = np.concatenate([axes, -centres[..., None]], axis=2)
    forms = rows.mT @ rows
    forms[:, -1, -1] += widths**2 + 1e-6
    return forms
