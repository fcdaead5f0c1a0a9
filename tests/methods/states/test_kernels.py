import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import naive
from streambss.core.numerics.linear import joint_rotation
from streambss.core.numerics.polynomials import legendre, product_slopes
from streambss.methods.states.chart.basis import WARP_KNOTS, RadialBasis, SmoothMap

seeds = st.integers(0, 999)


@given(seeds, st.sampled_from([0.1, 1, 1e6]))
def test_the_basis_and_its_maps_match_their_twin(seed, spread):
    rng = np.random.default_rng(seed)
    basis = RadialBasis(rng.normal(size=5), rng.normal(size=(5, 6)), rng.normal(size=(6, 20)))
    features, weights = spread * rng.normal(size=(40, 5)), rng.normal(size=(2, 26))
    expected, on_surface = naive.basis_functions(features, basis.origin, basis.projection, basis.centres)
    np.testing.assert_allclose(basis.expand(features)[0], expected, atol=1e-10)
    np.testing.assert_array_equal(basis.expand(features)[1], on_surface)
    mapped = SmoothMap(basis, weights)(features)
    np.testing.assert_allclose(mapped, (expected @ weights.T).clip(-10, 10), atol=1e-10)
    warps = rng.random((2, len(WARP_KNOTS))).cumsum(axis=1)
    warped = [np.interp(column, WARP_KNOTS, warp) for column, warp in zip(mapped.T, warps, strict=True)]
    np.testing.assert_allclose(SmoothMap(basis, weights, warps)(features).T, warped, atol=1e-9)


@given(seeds, st.integers(1, 8))
def test_legendre_polynomials_and_slopes_match_their_twin(seed, degree):
    x = np.random.default_rng(seed).uniform(-1, 1, 20)
    np.testing.assert_allclose(legendre(x, degree), naive.legendre(x, degree), atol=1e-12)
    slopes = (naive.legendre(x + 1e-6, degree) - naive.legendre(x - 1e-6, degree)) / 2e-6
    np.testing.assert_allclose(product_slopes(1, degree)[0] @ legendre(x, degree)[:-1], slopes, atol=1e-6)


@given(seeds, st.integers(2, 3))
def test_joint_rotation_recovers_a_common_eigenbasis(seed, size):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    matrices = axes * rng.normal(size=(6, 1, size)) @ axes.T
    np.testing.assert_allclose(np.abs(joint_rotation(matrices) @ axes).max(axis=1), 1, atol=1e-6)
