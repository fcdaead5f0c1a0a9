"""`waveform` mode behind the high-pass filter of an AC-coupled input."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose
from scipy.signal import butter, sosfilt

import naive
from streambss import Separator
from streambss.methods.waveform import integrals
from streambss.methods.waveform.blocks import Blocks
from streambss.methods.waveform.high_pass import HighPass
from streambss.methods.waveform.integrals import TERMS, DriftTracker, terms_of
from streambss.synth.score import sound_score
from support import during, joined, listened, scene, shared


def coupled(samples, corners_hz, order=1, rate_hz=16_000):
    """Through a Butterworth high-pass in each channel, and a 16-bit converter with an offset."""
    filtered = [
        sosfilt(butter(order, corner_hz, "high", fs=rate_hz, output="sos"), channel)
        for corner_hz, channel in zip(np.broadcast_to(corners_hz, samples.shape[1]), samples.T, strict=True)
    ]
    return np.rint(np.column_stack(filtered) * 2**14 + 30) / 2**15


def inverse_of(corner_hz, order):
    omega = 2 * np.pi * corner_hz
    return HighPass(np.outer([omega] if order == 1 else [2**0.5 * omega, omega**2], [1, 1]), np.zeros(2))


def undone(rows, high_pass):
    return high_pass.undone(terms_of(rows)[TERMS[high_pass.order]])


def corners_hz(separator):
    return separator.method.model.high_pass.coefficients / (2 * np.pi)


def waveform(rate_hz=16_000):
    return Separator(rate_hz=rate_hz, mode="waveform")


def overdriven():
    return scene("sounds-saturated", 24)


@shared
def after_16_s():
    separator = waveform()
    separator.process(coupled(overdriven().samples, (10, 12))[during(0, 16)])
    return separator


def test_the_drift_tracker_matches_its_twin_through_a_gap_a_glitch_and_silence():
    samples = np.random.default_rng(0).normal(size=(2000, 3)) * np.repeat([1, 0.01, 0.3, 1], 500)[:, None]
    samples[1100:1110], samples[1300], samples[1500:1600] = np.nan, 1e6, 0
    tracker, dt = DriftTracker(8192, 3), 1 / 8192
    rows = np.vstack([tracker(part) for part in np.split(samples, [1, 700, 1105, 1550])])
    noises, is_finite = naive.drift_noises(samples, dt), np.isfinite(samples[:, 0])
    assert np.isnan(noises[[1105, 1300, 1550]]).all()
    assert np.isnan(rows[~is_finite]).all()
    for order in 1, 2:
        constants = (c[order - 1] for c in (integrals.AT_START, integrals.GROWTH, integrals.GROWTH_IN_GAP))
        variances, terms = naive.drift_variances_and_integrals(samples, dt, *constants, noises)
        for found, expected in zip(terms_of(rows)[TERMS[order]], terms, strict=False):
            assert_allclose(found[is_finite], expected[is_finite], atol=1e-5 * np.abs(expected).max())
        if order == 1:
            variances[1300] = np.inf
            assert_allclose(rows[is_finite, -1], variances[is_finite], rtol=1e-5)


@pytest.mark.parametrize(("order", "least_db"), [(1, 45), (2, 33)])
def test_the_integrals_undo_a_known_filter_and_a_primed_tracker_does_so_from_the_start(order, least_db):
    driven, inverse = overdriven().samples, inverse_of(20, order)
    samples, primed = coupled(driven, 20, order), DriftTracker(16_000, 2)
    primed.prime(samples[during(0, 15)])
    cold, late, early = undone(DriftTracker(16_000, 2)(samples), inverse), during(12), during(0.2, 1)
    assert sound_score(cold[late], driven[late]) > least_db > 10 + sound_score(samples[late], driven[late])
    warm = undone(primed(samples), inverse)
    assert sound_score(warm[early], driven[early]) > least_db > sound_score(cold[early], driven[early])


@pytest.mark.parametrize("fault", [np.nan, 0, 1e6], ids=["gap", "digital silence", "glitch"])
def test_the_integrals_recover_from_a_fault(fault):
    driven = overdriven().samples
    samples, late = coupled(driven, 20), during(17)
    samples[200_000 if fault == 1e6 else during(10, 13)] = fault
    assert sound_score(undone(DriftTracker(16_000, 2)(samples), inverse_of(20, 1))[late], driven[late]) > 40


@pytest.mark.parametrize("rate_hz", [16_000, 48_000])
def test_stored_blocks_give_the_samples_that_the_stream_gave(rate_hz):
    driven, stride = soxr.resample(overdriven().samples[during(0, 8)], 16_000, rate_hz), rate_hz // 16_000
    rows = DriftTracker(rate_hz, 2)(coupled(driven, 20, 2, rate_hz))[-40 * 512 * stride :]
    blocks, inverse = Blocks.of(rows, rate_hz), inverse_of(20, 2)
    expected = undone(rows, inverse)[::stride]
    own_integrals = replace(blocks, drifts=0 * blocks.drifts).before(inverse).reshape(-1, 2)
    assert sound_score(blocks.before(inverse).reshape(-1, 2), expected) > 45
    assert sound_score(own_integrals, expected) < 20


def test_a_block_with_a_glitch_is_not_stored():
    samples = coupled(overdriven().samples[: 40 * 512], 20)
    assert len(Blocks.of(DriftTracker(16_000, 2)(samples), 16_000)) == 40
    samples[9000] = 1e6
    blocks = Blocks.of(DriftTracker(16_000, 2)(samples), 16_000)
    assert (len(blocks), np.abs(blocks.samples).max() < 1) == (39, True)


def test_each_corner_is_learnt_and_the_sounds_come_apart():
    made, separator = overdriven(), after_16_s()
    samples, late = coupled(made.samples, (10, 12)), during(16)
    assert_allclose(corners_hz(separator), [[10, 12]], rtol=0.05)
    assert (separator.verdict, separator.linear_sources().exist) == ("separable", False)
    separator.frozen = True
    assert sound_score(separator.process(samples[late]).sigma, made.waves[late]) > 20
    assert sound_score(separator.transform(samples).sigma[late], made.waves[late]) > 20
    assert sound_score(separator.method.model.unmixed(samples[late]), made.waves[late]) < 16


def test_neither_the_blocks_nor_saving_change_a_bit(tmp_path):
    whole, samples = after_16_s(), coupled(overdriven().samples, (10, 12))[during(16, 17)]
    whole.frozen = True
    whole.save(tmp_path / "model")
    cut, resumed = deepcopy(whole), Separator.load(tmp_path / "model")
    resumed.frozen = True
    expected = joined([whole.process(samples)])
    np.testing.assert_equal(joined(map(cut.process, np.split(samples, [1, 2, 777, 9001]))), expected)
    np.testing.assert_equal(joined([resumed.process(samples)]), expected)
    assert len(expected[0]) == len(samples)


@pytest.mark.parametrize("name", ["sounds-saturated", "sounds-linear"])
def test_no_filter_is_fitted_where_there_is_none_or_a_matrix_will_do(name):
    samples, separator = scene(name, 24).samples[during(0, 10)], waveform()
    separator.process(coupled(samples, (10, 13)) if name == "sounds-linear" else samples)
    assert (corners_hz(separator).size, separator.verdict) == (0, "separable")


@pytest.mark.parametrize(
    ("name", "order", "rate_hz"),
    [
        ("sounds-saturated", 1, 48_000),
        ("sounds-saturated", 2, 16_000),
        pytest.param("sounds-three", 1, 16_000, marks=pytest.mark.long),
    ],
)
def test_a_whole_recording_comes_apart_from_its_start(name, order, rate_hz):
    made, separator = scene(name, 24), waveform(rate_hz)
    samples = coupled(soxr.resample(made.samples, 16_000, rate_hz), 20, order, rate_hz)
    sounds = soxr.resample(joined(separator.process_whole(samples))[1], rate_hz, 16_000)
    assert_allclose(corners_hz(separator)[0], 20 * order**0.5, rtol=0.05)
    assert len(corners_hz(separator)) == order
    assert sound_score(sounds[during(0.2, 3)], made.waves[during(0.2, 3)]) > 15


@pytest.mark.parametrize("tests_wander", [True, False])
def test_a_filter_that_is_not_undone_is_not_called_separable(monkeypatch, tests_wander):
    """Such outputs pass the tests of crosstalk; only their wandering baselines give them away."""
    monkeypatch.setattr("streambss.methods.waveform.learner.fit_high_pass", lambda _, *kept: kept[:2])
    if not tests_wander:
        monkeypatch.setattr("streambss.methods.waveform.verdict.MOST_WANDER", np.inf)
    made = overdriven()
    sounds, verdicts = listened(waveform(), coupled(made.samples, 10)[during(0, 12)])
    assert sound_score(sounds[during(6)], made.waves[during(6, 12)]) < 18
    assert ("separable" in verdicts) != tests_wander
