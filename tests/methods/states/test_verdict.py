import numpy as np
import pytest
from scipy.signal import lfilter

from streambss import Verdict
from streambss.core.numerics.linear import standardised
from streambss.methods.common.correspondence import SourceDescriptors, correspondences, loadings_of
from streambss.methods.states.chart.basis import WARP_KNOTS
from streambss.methods.states.chart.time_scales import measure_time_scales
from streambss.methods.states.fit.continuity import matched_to_previous
from streambss.methods.states.verdict.decision import decide, measure
from streambss.synth.mixing import sensor_array
from support import states, unbroken

BLEND = np.array([[1, 1], [1, -1]])


def judge(truth, published, best_fit=None):
    features = sensor_array(np.random.default_rng(0), truth)
    evidence = measure(
        features, unbroken(published), published if best_fit is None else best_fit, (1, 1), 3, 1
    )
    return decide(evidence, (1, 1), Verdict.LEARNING)


def test_warped_true_states_are_separable_and_their_blend_is_not():
    truth = states("sensors", 100)
    assert judge(truth, np.exp(truth * [2, -1])).verdict == "separable"
    assert judge(truth, truth @ BLEND).verdict == "inseparable"


def test_a_poor_map_is_no_proof_that_the_data_are_inseparable():
    truth = states("sensors", 100)
    assert judge(truth, truth @ BLEND, best_fit=truth).verdict == "undecided"


def test_independent_noise_is_not_a_separation():
    found = judge(states("sensors", 100), np.random.default_rng(0).normal(size=(10_000, 2)))
    assert (found.verdict, found.reason.code) == ("undecided", "noisy_states")


def test_slow_drifts_whose_velocity_is_all_noise_are_not_a_separation():
    drifts = np.repeat(states("sensors", 3), 60, axis=0)
    found = judge(drifts, drifts + 0.05 * np.random.default_rng(0).normal(size=drifts.shape), best_fit=drifts)
    assert (found.evidence.persistence > 0.9, found.reason.code) == (True, "noisy_states")


def test_independent_coordinates_that_miss_a_third_source_are_not_a_separation():
    truth = np.c_[states("sensors", 100), states("sensors", 100, seed=1)[:, 0]]
    found = judge(truth, truth[:, :2])
    assert (found.verdict, found.reason.code) == ("undecided", "too_many_dimensions")


def test_gaussian_twins_have_no_unique_separation():
    twins = lfilter([0.05], [1, -1.7, 0.7225], np.random.default_rng(0).normal(size=(20_000, 2)), axis=0)
    found = judge(0.5 + twins / 3, twins)
    assert (found.verdict, found.reason.code) == ("undecided", "not_unique")


def test_short_stretches_of_gaussian_twins_are_never_separable():
    for seed in range(40):
        twins = lfilter([0.01], [1, -1.9, 0.9025], np.random.default_rng(seed).normal(size=(2500, 2)), axis=0)
        assert judge(0.5 + twins / 3, twins).verdict != "separable"


def test_a_change_in_the_newest_rows_withdraws_the_claim():
    truth = states("sensors", 200)
    published = np.vstack([truth[:-1600], (truth[-1600:] - 0.5) @ BLEND / np.sqrt(2) + 0.5])
    found = judge(truth, published, best_fit=truth)
    assert (found.verdict, found.reason.code) == ("undecided", "newly_dependent")


def test_sources_that_never_met_in_some_states_are_told_to_move_on():
    truth = states("sensors", 14)
    truth[:, 1] = 0.25 * truth[:, 1] + np.interp(np.arange(1400), [0, 1400], [0, 1])
    truth[:, 0] = 0.25 * truth[:, 0] + np.interp(np.arange(1400), [0, 500, 1400], [0, 1, 0.3])
    found = judge(truth, truth)
    assert (found.verdict, found.reason.code) == ("undecided", "unvisited_states")


def test_a_few_rows_decide_nothing():
    truth = states("sensors", 5)
    assert judge(truth, truth).verdict == "learning"


def test_a_new_map_takes_the_old_order_direction_and_scale():
    old = 3 * states("sensors", 30) - 1
    new = np.c_[-np.exp(old[:, 1]), 10 * old[:, 0] + old[:, 0] ** 2]
    features = sensor_array(np.random.default_rng(0), states("sensors", 30))
    portraits = (SourceDescriptors(sigma, (1, 1), loadings_of(sigma, features)) for sigma in (new, old))
    found = correspondences(*portraits, np.ones(8))
    assert [now for now, _ in found.values()] == [1, 0]
    for was, (now, turn) in found.items():
        sigma, (warp,) = matched_to_previous(standardised(new[:, [now]] @ turn), old[:, [was]])
        assert np.quantile(np.abs(np.interp(sigma, WARP_KNOTS, warp) - old[:, [was]]), 0.99) < 0.02


def test_pace_scales_with_the_sample_rate():
    slow = states("sensors", 100)
    quick = np.column_stack([np.interp(np.arange(20_000) / 4, np.arange(10_000), state) for state in slow.T])
    ratio = measure_time_scales(unbroken(quick)).turning_lag / measure_time_scales(unbroken(slow)).turning_lag
    assert ratio == pytest.approx(4, abs=1.5)
