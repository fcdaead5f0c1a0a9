"""Where the multiquadrics go: round cones to follow any bend, and ridges to follow a channel's saturation."""

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.methods.waveform.grid import cell_keys, compressed, expanded
from streambss.methods.waveform.multiquadrics import MultiquadricBasis

CONES = {2: 60, 3: 110, 4: 140}  # at most, by the number of channels
TIP = 1.5  # a cone's rounding, in distances to its neighbours
INSETS = np.array([0.3, 0.15, 0.06, 0.02, 0.006, 0.002])  # of ridges from a channel's extremes, in its range
FEWEST_PAST = 40  # samples outside a ridge: saturation piles them up, and fewer would not hold its slope


def fit_multiquadrics(
    linear: MultiquadricBasis, points: np.ndarray, samples: np.ndarray
) -> tuple[MultiquadricBasis, np.ndarray]:
    """A basis over whitened `samples`, which `points` cover, and its bending energy (size, size)."""
    n = points.shape[1]
    centres, spacings = _lattice(points)
    cones = _forms(np.broadcast_to(np.eye(n), (len(centres), n, n)), centres, TIP * spacings)
    forms = np.concatenate([cones, *_ridges(samples, np.linalg.inv(linear.to_white))])
    basis = MultiquadricBasis(linear.offset, linear.to_white, np.ascontiguousarray(forms.transpose(1, 2, 0)))
    # A bend counts by the turn that it makes over its distance from rest.
    around = np.vstack([0.8 * centres, centres, 1.2 * centres])
    bends = basis.bends(around) * np.sqrt(1 + (around**2).sum(axis=1))[:, None, None, None]
    bends = bends.reshape(-1, basis.size)
    return basis, bends.T @ bends / len(around) + 1e-5 * np.diag(np.arange(basis.size) >= n)


def _lattice(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the occupied cells, and the spacing at each.

    Centres among the points would all lie along a thin band, and could not steer the gradient across it.
    """
    n, places = points.shape[1], compressed(subsampled(points, 3000))
    corners = np.indices((2,) * n).reshape(n, -1).T
    spacing = max(np.ptp(places, axis=0).max(), 0.1) / CONES[n] ** (1 / n) / 2
    while True:
        cells = _distinct(np.floor(places / spacing))
        nodes = _distinct((cells[:, None] + corners).reshape(-1, n))
        if len(nodes) <= CONES[n]:
            centres, stretch = expanded(spacing * nodes)
            return centres, spacing * stretch
        spacing *= max(1.04, (len(nodes) / CONES[n]) ** (1 / n))


def _distinct(cells: np.ndarray) -> np.ndarray:
    return cells[np.unique(cell_keys(cells), return_index=True)[1]]


def _ridges(samples: np.ndarray, to_channels: np.ndarray) -> list[np.ndarray]:
    directions = (to_channels / np.linalg.norm(to_channels, axis=0)).T
    forms = []
    for direction in np.vstack([directions, -directions]):
        along = samples @ direction
        insets = INSETS * np.ptp(along)
        knots = along.max() - insets
        held = knots < np.partition(along, -FEWEST_PAST)[-FEWEST_PAST]
        forms.append(_forms(np.tile(direction, (held.sum(), 1, 1)), knots[held, None], insets[held]))
    return forms


def _forms(axes: np.ndarray, centres: np.ndarray, tips: np.ndarray) -> np.ndarray:
    """Q for ‖axes z − centre‖² + tip²."""
    rows = np.concatenate([axes, -centres[..., None]], axis=2)
    forms = rows.mT @ rows
    forms[:, -1, -1] += tips**2 + 1e-6
    return forms
