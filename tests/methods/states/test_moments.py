import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import naive
from streambss.core.numerics.linear import standardised
from streambss.core.numerics.monomials import exponents
from streambss.methods.states.features.pace import REMEMBERED, Pace
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.cross import POWERS, cross_moments
from streambss.methods.states.moments.local import ORDER, LocalMoments
from streambss.methods.states.moments.motion_scales import MotionScales
from streambss.methods.states.moments.running import Stencils, roughness_of
from support import scene, states, unbroken


def wander(seed, rows, dimensions):
    return np.sin(0.3 * np.random.default_rng(seed).exponential(size=(rows, dimensions)).cumsum(axis=0))


def cells_of(before, after, across=1, retention=1.0, parts=1):
    moments = LocalMoments.covering(after, across)
    for part in np.array_split(np.arange(len(after)), parts):
        moments.update(before[part], after[part], retention)
    return moments


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 4), st.sampled_from([1.0, 0.99]))
def test_the_cells_match_their_two_pass_twin(seed, dimensions, lag, retention):
    points = wander(seed, 500 + lag, dimensions)
    moments, powers = (
        cells_of(points[:-lag], points[lag:], 3, retention, parts=5),
        exponents(dimensions, ORDER),
    )
    weights = retention ** np.repeat([400, 300, 200, 100, 0], 100)
    expected = naive.local_moments(points[:-lag], points[lag:], weights, moments.edges, powers)
    assert set(np.flatnonzero(moments.weights)) == set(expected)
    for cell, (weight, position, velocity, central) in expected.items():
        assert moments.weights[cell] == pytest.approx(weight)
        np.testing.assert_allclose(moments.means[cell], [position, velocity], atol=1e-10)
        np.testing.assert_allclose(moments.sums[cell] / moments.sums[cell, 0], central, atol=1e-10)


def test_high_moments_survive_a_mean_that_dwarfs_the_spread():
    points = (1e4 + np.random.default_rng(0).exponential(size=(20_000, 1))).cumsum(axis=0)
    moments, steps = cells_of(points[:-1], points[1:]), np.diff(points[:, 0])
    exact = np.mean((steps - steps.mean()) ** 6)
    assert moments.sums[0, 6] / moments.sums[0, 0] == pytest.approx(exact, rel=1e-7)

    from_raw_sums = np.polynomial.polynomial.polyfromroots([steps.mean()] * 6) @ np.mean(
        steps[:, None] ** np.arange(7), axis=0
    )
    assert from_raw_sums != pytest.approx(exact, rel=0.5)


@pytest.mark.parametrize(("retention", "variance"), [(0.998, 4.0), (1.0, 2.5)])
def test_forgetting_follows_a_change(retention, variance):
    steps = np.random.default_rng(0).standard_normal((10_000, 1)) * np.repeat([[1], [2]], 5000, axis=0)
    moments = cells_of(0 * steps, steps, retention=retention, parts=20)
    assert moments.sums[0, 2] / moments.sums[0, 0] == pytest.approx(variance, rel=0.12)


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 4))
def test_the_cross_moments_match_their_twin(seed, size, lag):
    rng = np.random.default_rng(seed)
    paths, units = rng.normal(size=(size, 3, 60)), rng.uniform(0.5, 2, (size, 2))
    found, _ = cross_moments(paths, units, lag)
    for sums, expected in zip(found, naive.cross_moments(paths, units, lag, POWERS), strict=True):
        np.testing.assert_allclose(sums, expected, atol=1e-4 * np.abs(expected).max())


@given(st.integers(0, 999), st.integers(2, 6))
def test_the_roughness_matches_its_twin(seed, lag):
    rng = np.random.default_rng(seed)
    functions, weights = rng.normal(size=(700, 5)), rng.random((2, 600))
    stencils = Stencils(np.arange(50, 650), lag)
    earlier, middle, later = functions[stencils.points(stencils.short_lag)]
    expected = np.einsum("kt,tf,tg->kfg", weights, *[earlier + later - 2 * middle] * 2)
    np.testing.assert_allclose(roughness_of(functions, stencils, weights), expected, atol=1e-9)


def test_no_stencil_spans_a_gap_or_a_jump_or_lies_in_a_shared_pause():
    sigma = standardised(states("sensors", 30))
    scales = MotionScales.of(unbroken(sigma), 3)
    sigma[500, 0] += 100
    sigma[1000:1400], sigma[2000:2400, 0] = sigma[1000], sigma[2000, 0]
    steps = Segments(sigma, (np.arange(3000) >= 700).astype(int))
    left_out = set(range(3, 2997)) - set(scales.stencils(steps, 3).centres)
    assert left_out >= {497, 498, 500, 502, 503, *range(697, 703), *range(1040, 1360)}
    assert left_out <= {*range(497, 504), *range(697, 703), *range(990, 1410)}


@given(st.integers(0, 999), st.integers(0, 300), st.booleans())
def test_the_pace_matches_its_twin_however_the_stream_is_cut(seed, cut, forgets):
    rows, live, pace = wander(seed, 300, 2), np.arange(300) != seed % 300, Pace.empty(2)
    pace.update(0, rows[:cut], live[:cut], forgets)
    pace.update(cut, rows[cut:], live[cut:], forgets)
    expected = naive.changes_by_octave(np.where(live[:, None], rows, np.nan), 6, 1 - forgets / REMEMBERED)
    np.testing.assert_allclose(pace.changes[:6], expected)


def stride_of(rows):
    pace = Pace.empty(rows.shape[1])
    pace.update(0, np.ascontiguousarray(rows), np.ones(len(rows), bool))
    return pace.stride()


@pytest.mark.parametrize("factor", [1, 8, 64])
def test_the_stride_follows_the_quickest_motion_and_not_the_noise(factor):
    time_s, rng = np.arange(2000 * factor) / (100 * factor), np.random.default_rng(0)
    noise = rng.normal(size=(len(time_s), 4))
    channels = np.c_[scene("sensors", 90).truth(time_s), time_s, 0 * time_s]
    assert stride_of(channels + 0.01 * noise) in (factor, factor / 2)
    assert stride_of(noise) is None
