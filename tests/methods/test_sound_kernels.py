import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import naive
from streambss import Separator
from streambss.core.numerics.farthest_points import farthest_points
from streambss.core.ring_buffer import RingBuffer
from streambss.core.rows import are_all_within, sounding_samples
from streambss.methods.common.clipping import clipped_samples
from streambss.methods.common.likelihood.bent import log_determinants
from streambss.methods.common.likelihood.grid import compressed, expanded
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis, SampleMap
from streambss.methods.common.likelihood.patches import PATCH
from streambss.methods.room import counting
from streambss.methods.room.convolution import PartitionedFilter
from streambss.methods.room.moments import weighted_covariances
from streambss.methods.room.permutations import aligned_orders
from streambss.methods.room.prediction import eliminate_past, output_powers
from streambss.methods.states.features.sensors import Sensors
from streambss.methods.waveform.likelihood import FLOOR, TILE, patch_variances

rngs = st.integers(0, 999).map(np.random.default_rng)
sizes = st.integers(2, 4)


def complex_noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)


@given(rngs, sizes)
def test_multiquadrics_their_slopes_and_their_maps_match_their_twin(rng, n):
    roots = rng.normal(size=(7, n + 2, n + 1))
    basis = MultiquadricBasis(
        rng.normal(size=n), rng.normal(size=(n, n)), (roots.mT @ roots).transpose(1, 2, 0).copy()
    )
    samples = rng.normal(size=(30, n)).astype(np.float32)
    points = (samples - basis.offset) @ basis.to_white
    values = naive.multiquadrics(points, basis.forms)
    assert_allclose(basis.values(points), values, atol=1e-10)
    slopes = [(naive.multiquadrics(points + step, basis.forms) - values) / 1e-7 for step in 1e-7 * np.eye(n)]
    assert_allclose(basis.gradients(points), np.stack(slopes, axis=1), atol=1e-4)

    mapping, peaks = SampleMap(basis, 0.05 * rng.normal(size=(n, n + 7)), rng.normal(size=n)), rng.random(n)
    sigma = values @ mapping.weights.T + mapping.constants
    assert_allclose(mapping(samples), sigma, atol=1e-10)
    assert_allclose(mapping(samples, peaks, 2.0), naive.limited(sigma, points, peaks, 2.0), atol=1e-10)


@given(rngs, sizes)
def test_log_determinants_match_their_twin_also_past_a_fold(rng, n):
    jacobians = rng.normal(size=(20, n, n))
    for found, expected in zip(
        log_determinants(jacobians, 0.1), naive.log_determinants(jacobians, 0.1), strict=True
    ):
        assert_allclose(found, expected, atol=1e-8)


@given(rngs, st.integers(1, 40))
def test_the_covering_points_match_their_twin(rng, most):
    points, priorities = rng.normal(size=(30, 3)), 1 + rng.random(30)
    assert_array_equal(
        farthest_points(points, priorities, most), naive.farthest_points(points, priorities, most)
    )
    assert_allclose(expanded(compressed(10 * points))[0], 10 * points)


@given(rngs, sizes, st.integers(1, 11), st.floats(0, 1))
def test_weighted_covariances_and_their_elimination_match_their_twins(rng, microphones, lags, shrinkage):
    spectra, weights = complex_noise(rng, 3, microphones, 149 + lags), rng.random((2, 3, 150), np.float32)
    sums, expected = weighted_covariances(spectra, weights), naive.weighted_covariances(spectra, weights)
    assert_allclose(np.triu(sums), np.triu(expected), atol=1e-3)
    past = microphones * rng.integers(lags)
    twins = eliminate_past(sums, past, shrinkage), naive.eliminate_past(expected, past, shrinkage)
    for found, wanted in zip(*twins, strict=True):
        assert_allclose(found, wanted, atol=1e-3, rtol=1e-3)


@given(rngs, sizes, st.integers(1, 3))
def test_the_outputs_match_their_twins(rng, outputs, lags):
    filters, spectra = complex_noise(rng, outputs, 6, 4 * lags), complex_noise(rng, 6, 4, 33)
    expected = np.abs(np.einsum("kfi,fit->kft", filters, naive.stacked(spectra, lags))) ** 2
    assert_allclose(output_powers(filters, spectra), expected, atol=1e-3)


@given(rngs, sizes)
def test_the_solo_powers_match_their_twin(rng, outputs):
    powers = (10 ** rng.normal(0, 3, (outputs, 6, 40))).astype(np.float32)
    constants = counting.DECAY, counting.LEAD, counting.BROADBAND_SHARE, counting.SETTLING
    expected = naive.solo_powers(powers.astype(float), *constants)
    assert expected.any()
    assert_allclose(counting.solo_powers(powers), expected, rtol=1e-5)


@given(rngs, sizes, st.integers(1, 50))
def test_partitioned_convolution_matches_its_twin_and_is_the_same_in_any_blocks(rng, channels, length):
    taps, samples = (
        rng.normal(size=(2, channels, length)),
        rng.normal(size=(160, channels)).astype(np.float32),
    )
    convolve = PartitionedFilter(taps, hop=8)
    whole, history = convolve(samples), convolve.history
    assert_allclose(whole, naive.convolved(taps, samples)[history:], atol=1e-4)
    hops = [convolve(samples[first : first + history + 8]) for first in range(0, len(whole), 8)]
    np.testing.assert_array_equal(np.vstack(hops), whole)


@given(rngs, st.integers(2, 3))
def test_exchanged_bands_are_put_back(rng, talkers):
    powers = (rng.random((talkers, 1, 60)) ** 4 * rng.uniform(0.5, 2, (talkers, 400, 60))).astype(np.float32)
    shuffled = np.tile(np.arange(talkers)[:, None], 400)
    shuffled[:, rng.integers(150, 350) :] = np.roll(np.arange(talkers), 1)[:, None]
    orders = aligned_orders(np.take_along_axis(powers, shuffled[..., None], axis=0), None, top=400)
    assert np.ptp(np.take_along_axis(shuffled, orders.T, axis=0), axis=1).max() == 0


@given(st.lists(st.integers(0, 25), max_size=8), st.integers(-5, 60), st.integers(0, 30))
def test_a_ring_buffer_gives_the_samples_that_it_still_has_and_nan_for_others(lengths, start, count):
    buffer, end = RingBuffer(10, 1), sum(lengths)
    for block in np.split(np.arange(end, dtype=float)[:, None], np.cumsum(lengths, dtype=int)):
        buffer.append(block)
    wanted = np.arange(start, start + count)
    expected = np.where((wanted >= max(end - 10, 0)) & (wanted < end), wanted, np.nan)
    assert_array_equal(buffer.read(start, start + count)[:, 0], expected)


def test_clipping_is_found_and_the_peaks_of_a_tone_are_not():
    noise = np.random.default_rng(0).normal(size=1024).cumsum()
    limited, tone = noise.clip(max=np.quantile(noise, 0.9)), np.sin(2 * np.pi * np.arange(1024) / 16)
    found = clipped_samples(np.c_[limited, tone, noise].reshape(4, 256, 3)).reshape(-1, 3)
    assert_array_equal(found[:, 0], limited == limited.max())
    assert not found[:, 1:].any()


@given(rngs, sizes)
def test_the_patches_cost_and_its_gradient_match_their_twin(rng, n):
    weights, tiles = (rng.normal(size=shape).astype(np.float32) for shape in ((n, 5), (2, 5, TILE * PATCH)))
    patch_weights, terms = rng.random(2 * TILE), np.hstack(tiles).astype(float)
    variances, slope = patch_variances(weights, tiles, patch_weights)
    cost, step = naive.patch_cost(weights, terms, patch_weights, FLOOR), 1e-7 * rng.normal(size=(n, 5))
    assert_allclose((np.log(variances) @ patch_weights).sum() / 2, cost, atol=1e-4)
    change = naive.patch_cost(weights + step, terms, patch_weights, FLOOR) - cost
    assert_allclose(np.vdot(slope, step), change, atol=1e-9)


@given(arrays(float, (4, 2), elements=st.sampled_from([0, -3, 2e100, -1e13, np.nan, np.inf])))
def test_the_checks_for_gaps_match_their_twins(samples):
    assert are_all_within(samples, 1e12) == (np.abs(samples) < 1e12).all()
    assert sounding_samples(samples) == np.count_nonzero(np.abs(samples).sum(axis=1) > 0)
    values, live = Sensors(Separator(rate_hz=1).settings, 2).push(samples)
    assert_array_equal(live, (np.abs(samples) < 1e100).all(axis=1))
    assert_array_equal(values, np.where(live[:, None], samples, np.nan))
