import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import naive
from streambss.core.numerics.monomials import exponents
from streambss.methods.states.moments.local import ORDER, LocalMoments


def wander(seed, rows, dimensions):
    return np.sin(0.3 * np.random.default_rng(seed).exponential(size=(rows, dimensions)).cumsum(axis=0))


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 4), st.sampled_from([1.0, 0.99]))
def test_moments_match_their_two_pass_twin(seed, dimensions, lag, retention):
    points = wander(seed, 500, dimensions)
    points[[seed % 400, 450]] = np.nan
    moments = LocalMoments.covering(points, across=3, lag=lag, retention=retention)
    points[200] += 100  # a jump
    moments.update(points)

    powers = exponents(dimensions, ORDER)
    expected = naive.local_moments(points, moments.edges, moments.speed_limit, lag, retention, powers)
    assert set(np.flatnonzero(moments.weights)) == set(expected)
    for cell, (weight, position, velocity, central) in expected.items():
        assert moments.weights[cell] == pytest.approx(weight)
        np.testing.assert_allclose(moments.means[cell], [position, velocity], atol=1e-10)
        np.testing.assert_allclose(moments.sums[cell] / moments.sums[cell, 0], central, atol=1e-10)


@given(st.lists(st.integers(0, 300), max_size=6))
def test_moments_are_the_same_however_the_stream_is_cut(cuts):
    points = wander(0, 300, 2)
    whole, cut = (LocalMoments.covering(points, across=4, lag=3, retention=0.999) for _ in range(2))
    whole.update(points)
    for piece in np.split(points, sorted(cuts)):
        cut.update(piece)
    np.testing.assert_array_equal(cut.sums, whole.sums)


def test_high_moments_survive_a_mean_that_dwarfs_the_spread():
    velocities = 1e4 + np.random.default_rng(0).exponential(size=(20_000, 1))
    points = velocities.cumsum(axis=0)
    moments = LocalMoments.covering(points, across=1, lag=1, retention=1.0)
    moments.update(points)
    steps = np.diff(points[:, 0])
    exact = np.mean((steps - steps.mean()) ** 6)
    assert moments.sums[0, 6] / moments.sums[0, 0] == pytest.approx(exact, rel=1e-7)

    from_raw_sums = np.polynomial.polynomial.polyfromroots([steps.mean()] * 6) @ np.mean(
        steps[:, None] ** np.arange(7), axis=0
    )
    assert from_raw_sums != pytest.approx(exact, rel=0.5)


@pytest.mark.parametrize(("retention", "variance"), [(0.998, 4.0), (1.0, 2.5)])
def test_forgetting_follows_a_change(retention, variance):
    steps = np.random.default_rng(0).standard_normal((10_000, 1)) * np.repeat([[1], [2]], 5000, axis=0)
    moments = LocalMoments.covering(steps.cumsum(axis=0), across=1, lag=1, retention=retention)
    moments.update(steps.cumsum(axis=0))
    assert moments.sums[0, 2] / moments.sums[0, 0] == pytest.approx(variance, rel=0.12)


def test_no_velocity_spans_an_interruption():
    points = wander(0, 100, 2)
    moments = LocalMoments.covering(points, across=2, lag=2, retention=1.0)
    moments.update(points[:50])
    moments.interrupt()
    moments.update(points[50:])
    assert moments.weights.sum() == 2 * (50 - 2)
