"""Eqs. 6-10 and steps 5-6, on states whose coordinates the tests choose."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial import KDTree

import naive
from streambss.methods.states.invariants.frames import local_frames, paper_frames
from streambss.methods.states.invariants.manifolds import invariants, sigma_on_manifold, trace_manifold
from streambss.methods.states.moments.cubature import Cells
from streambss.methods.states.moments.local import LocalMoments
from streambss.synth.score import rank_score


def sheared(x):
    return np.c_[x[:, 0] + 0.4 * np.sin(2 * x[:, 1]), np.exp(0.8 * x[:, 1]) - 0.5 * x[:, 0] ** 2]


def fanned(x):
    return (1.5 + x[:, :1]) * np.c_[np.cos(x[:, 1] + 0.4 * x[:, 0]), np.sin(x[:, 1] + 0.4 * x[:, 0])]


def cells_of(points, across):
    """`points` are the two ends of each move in turn."""
    moments = LocalMoments.covering(points, across)
    moments.update(points[::2].copy(), points[1::2].copy())
    return Cells.of(moments)


def invariant_maps(cells):
    return [trace_manifold(cells, local_frames(cells)[:, [k]], (0, 1)) for k in range(2)]


def hops(velocities_at, count=1_000_000):
    """Short moves from all over the unit square."""
    rng = np.random.default_rng(0)
    x = rng.random((count, 2))
    step = 1e-4 * velocities_at(rng, x)
    return np.stack([x - step, x + step], axis=1).reshape(-1, 2)


def each_its_own(rng, x):
    """Each component's skew and kurtosis depend on its own state, and the two never agree."""
    shape = [8, 2.5] * np.exp(x * [2.0, -1.0])
    return (rng.gamma(shape) - shape) / np.sqrt(shape)


def tangled(rng, x):
    """One state sets both components' skew, and the other their kurtosis."""
    skewed, spiky = rng.exponential(size=x.shape) - 1, rng.random(x.shape) < 0.5
    return (x[:, :1] * skewed + rng.uniform(-1, 1, x.shape)) * (1 - x[:, 1:] * spiky) * [1, 2]


@cache
def separable_hops():
    return hops(each_its_own)


def unlabelled(triplets):
    """Eq. 10 leaves the order and the signs free."""
    return np.sort(np.abs(triplets), axis=0)


def test_frames_and_invariants_match_their_twin():
    rng = np.random.default_rng(0)
    velocities = np.c_[rng.exponential(size=80_000), rng.beta(1, 3, 80_000)] @ [[1, 0.5], [-3, 4]]
    places = np.repeat(np.indices((4, 4)).reshape(2, -1).T, 5000, axis=0)
    moments = LocalMoments.covering(places + 0.0, across=4)
    moments.edges[:] = [0.5, 1.5, 2.5]
    moments.update(places + 0.0, places + 1e-6 * velocities)
    cells = Cells.of(moments)
    found = invariants(cells, paper_frames(cells))
    for cell, own in enumerate(np.split(velocities, 16)):
        np.testing.assert_allclose(unlabelled(found[:, cell]), unlabelled(naive.invariants(own)), rtol=1e-5)


@pytest.mark.parametrize("frames_of", [paper_frames, local_frames])
@pytest.mark.long
def test_invariants_agree_under_two_nonlinear_changes_of_coordinates(frames_of):
    """Eqs. 9-10. The cells of each system are its own, so they are compared at the nearest state."""
    x = separable_hops()

    def profile(change, framing):
        points = change(x)
        cells = cells_of(points, 12)
        full = cells.counts > 4000
        nearest = KDTree(points[:60_000:2]).query(cells.positions[full])[1]
        return x[::2][nearest], unlabelled(invariants(cells, framing(cells)))[:, full]

    def disagreement(framing):
        (places, first), (other_places, second) = profile(sheared, framing), profile(fanned, framing)
        second = second[:, KDTree(other_places).query(places)[1]]
        return np.median(np.abs(np.log(first / second)), axis=1).max()

    def only_scaled(cells):
        return np.eye(2) / np.sqrt(cells.covariances().diagonal(axis1=1, axis2=2))[..., None]

    assert disagreement(frames_of) < 0.15
    assert disagreement(only_scaled) > 0.3


def test_frames_transform_as_covariant_vectors():
    """Eq. 9: each row of M, carried back to the states' coordinates, picks out one state."""
    x = separable_hops()
    points = fanned(x)
    cells = cells_of(points, 12)
    full = cells.counts > 4000
    at = x[::2][KDTree(points[:60_000:2]).query(cells.positions[full])[1]]
    jacobians = np.stack([(fanned(at + 1e-6 * axis) - fanned(at)) / 1e-6 for axis in np.eye(2)], axis=-1)

    def leak(frames):
        rows = np.sort(np.abs(frames @ jacobians), axis=-1)
        return np.median(rows[..., 0] / rows[..., 1])

    assert leak(local_frames(cells)[full]) < 0.05
    assert leak(np.eye(2)) > 0.2


@pytest.mark.parametrize(
    ("velocities_at", "shape"),
    [(each_its_own, "curve"), (tangled, "thick"), (lambda rng, x: rng.gamma([2, 9], size=x.shape), "flat")],
)
def test_step_5_tells_a_curve_from_a_surface_and_from_no_evidence(velocities_at, shape):
    cells = cells_of(4 * hops(velocities_at) - 2, 10)
    assert [found.shape for found in invariant_maps(cells)] == [shape, shape]


def test_step_6_reads_the_states_off_the_curves_in_a_chart_that_mixes_them():
    x = separable_hops()
    u, v = 3.5 * (x.T - 0.5)
    points = np.c_[u + 0.5 * v + 0.05 * v**2, v - 0.4 * u + 0.05 * u * v]  # axes within 45° of the frames
    sigma = np.hstack([sigma_on_manifold(m, points[:20_000:2]) for m in invariant_maps(cells_of(points, 11))])
    assert rank_score(sigma, x[:20_000:2]) > 0.98
    assert rank_score(points[:20_000:2], x[:20_000:2]) < 0.92
