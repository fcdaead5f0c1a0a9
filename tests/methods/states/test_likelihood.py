"""The parts of the linear and bent fits, against their equations."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import naive
from streambss import Separator
from streambss.core.numerics.linear import projected
from streambss.methods.states.features.filters import Filters
from streambss.methods.states.likelihood import flow, scores
from streambss.methods.states.likelihood.components import Components
from streambss.methods.states.likelihood.entropy import INSTANTS, path_entropy
from streambss.methods.states.likelihood.linear import LinearMap
from streambss.methods.states.likelihood.scores import ScoreMoments
from streambss.methods.states.likelihood.tangents import local_axes, oriented
from streambss.methods.states.moments.motion import combine_rows
from streambss.synth import signals

seeds = st.integers(0, 2**16)


@given(seeds)
def test_the_histogram_and_the_table_kernels_match_their_twins(seed):
    rng = np.random.default_rng(seed)
    paths, tables = rng.standard_t(2, (2, 50)).astype(np.float32), rng.random((2, scores.BINS), np.float32)
    shares = naive.bin_shares(paths, scores.BINS, scores.BIN_UNIT)
    np.testing.assert_allclose(scores._histograms(paths), shares.sum(axis=1), atol=0.02)
    np.testing.assert_allclose(
        scores._looked_up(paths, tables), np.vecdot(shares, tables[:, None]), atol=0.02
    )


@given(seeds)
def test_the_kernels_of_the_score_match_their_twins(seed):
    rng = np.random.default_rng(seed)
    plain, shaped = rng.standard_normal((2, 2, 5, scores.BLOCK), np.float32)
    precisions, bandwidths = rng.random((2, scores.BLOCK), np.float32), rng.uniform(1, 64, 2)
    terms, level_slopes = naive.score_terms(plain, shaped, precisions, bandwidths, scores.DEGREES)
    levelled, products, slopes = scores._term_sums(plain, shaped, precisions, bandwidths)
    np.testing.assert_allclose(products, np.einsum("inbk,jnbk->nkij", terms, terms), atol=1e-3)
    np.testing.assert_allclose(slopes[..., 1], level_slopes.sum(axis=1), atol=1e-3)
    weights = rng.standard_normal((2, 3, scores.BLOCK), np.float32)
    expected = np.einsum("inbk,nik->nbk", terms, weights)
    np.testing.assert_allclose(scores._combined(plain, levelled, shaped, weights), expected, atol=1e-3)


@given(seeds)
def test_the_projection_and_the_stencil_kernels_match_their_twins(seed):
    rng = np.random.default_rng(seed)
    rows, matrix, stencils = rng.normal(size=(9, 5)), rng.normal(size=(3, 5)), rng.integers(9, size=(3, 4))
    np.testing.assert_allclose(projected(rows, rows[0], matrix), (rows - rows[0]) @ matrix.T, atol=1e-12)
    found = combine_rows(rows, stencils, (1.0, -2.0, 3.0), np.empty((4, 5)))
    np.testing.assert_allclose(found, np.tensordot([1, -2, 3], rows[stencils], 1), atol=1e-12)


@pytest.mark.parametrize("make", [signals.memoryless, signals.resonant, signals.swelling])
def test_one_newton_step_measures_a_small_leak(make):
    sources = make(np.random.default_rng(0), 64_000)[:, :2]
    paths = np.array([[1, 0.04], [0, 1]]) @ ((sources - sources.mean(axis=0)) / sources.std(axis=0)).T
    _, curvature, gradient = ScoreMoments.empty(2).with_paths(np.ascontiguousarray(paths, np.float32))
    np.testing.assert_allclose(curvature.leaks(gradient), [[0, 0.04], [0, 0]], atol=0.015)


def test_a_linear_map_converges_from_running_moments_alone():
    sources = signals.resonant(np.random.default_rng(0), 64_000)
    sources /= sources.std(axis=0)
    start = np.eye(3) + 0.15 * np.roll(np.eye(3), 1, axis=0)
    found, leaks = LinearMap(np.zeros(3), start, ScoreMoments.empty(3)), []
    for batch in np.split(sources, 50):
        found = found.with_rows(batch)
        leaks.append(np.abs(found.unmixing * (1 - np.eye(3))).max())
    assert leaks[-1] < min(0.015, leaks[0] / 2)


def test_faint_sensor_noise_is_not_counted_but_a_faint_source_is():
    rng = np.random.default_rng(0)
    sources = signals.memoryless(rng, 5000) * [1, 1, 0.03]
    assert Components.of(signals.mixed(rng, sources, spare=4, noise=1e-3)).above_noise == 3
    assert Components.of(signals.mixed(rng, sources[:, :2], spare=5, noise=0.02)).above_noise == 2


def test_the_entropy_is_that_of_gaussian_noise_and_its_gradient_is_its_slope():
    rng = np.random.default_rng(0)
    motion, direction = rng.standard_normal((2, INSTANTS, 20_000))
    motion *= np.r_[1, np.full(INSTANTS - 1, 3)][:, None]
    entropy, slope = path_entropy(motion)
    assert entropy == pytest.approx(
        INSTANTS * np.log(2 * np.pi * np.e) / 2 + (INSTANTS - 1) * np.log(3), abs=0.1
    )
    direction = 1e-3 * (motion**3 / 20 + direction)
    change = path_entropy(motion + direction)[0] - path_entropy(motion - direction)[0]
    assert change == pytest.approx(2 * np.vdot(slope, direction), rel=0.03)


def test_the_planes_of_a_curled_sheet_all_face_one_way():
    angle, height = np.random.default_rng(0).uniform(0, [5, 3], (2000, 2)).T
    points = np.c_[np.cos(angle), np.sin(angle), height]
    axes, dimensions = local_axes(points)
    joined, planes = oriented(points, axes[..., :2])

    def outwards(planes, where):
        return np.vecdot(np.cross(planes[..., 0], planes[..., 1]), where * [1, 1, 0])

    assert (dimensions, len(joined)) == (2, 2000)
    assert abs(outwards(planes, points[joined]).mean()) > 0.99 > abs(outwards(axes, points).mean()) + 0.1


@given(st.lists(st.integers(0, 300), max_size=5))
def test_the_filters_are_scipys_however_the_stream_is_cut(cuts):
    samples = 1000 + np.random.default_rng(0).standard_normal((300, 2))
    filters = Filters(Separator(rate_hz=500, band_hz=(5, 80), notch_hz=50, history_s=0.016).settings, 2)
    found = np.vstack([filters(part, np.ones(len(part), bool)) for part in np.split(samples, sorted(cuts))])
    expected = samples - samples[0]
    for design in (
        signal.butter(2, 5, "high", fs=500),
        signal.butter(2, 80, fs=500),
        signal.iirnotch(50, 15, 500),
    ):
        expected = signal.lfilter(*design, expected, axis=0)
    np.testing.assert_allclose(
        found[8:], np.hstack([expected[8 - k : 300 - k] for k in range(0, 9, 2)]), atol=1e-9
    )


@given(st.integers(0, 999), st.integers(3, 6))
def test_the_layered_maps_gradient_is_that_of_its_twins_cost(seed, n):
    rng = np.random.default_rng(seed)
    layers = flow.LayeredMap.turning(np.zeros(n), np.eye(n)).layers
    layers += 0.1 * rng.standard_normal(layers.shape)
    paths, step = rng.standard_normal((n, 4, 9)).cumsum(axis=2) / 2, 1e-6 * rng.standard_normal(layers.shape)
    cost = partial(naive.flow_cost, paths=paths, width=0.2, knots=flow.KNOTS, floor=flow.FLOOR)
    ahead, behind = (cost(layers + own, predictors=cost(layers)[1])[0] for own in (step, -step))
    assert np.vdot(flow.cost_gradient(layers, paths, 0.2), step) == pytest.approx(
        (ahead - behind) / 2, rel=1e-4
    )
