import numpy as np
import pytest
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

import naive
from streambss import Separator, StreambssError
from streambss.core.rows import stamp
from streambss.methods.states.features.log_mel import LogMel
from streambss.methods.states.features.sensors import Sensors
from support import scene


def noise(samples, channels=1):
    return np.random.default_rng(0).standard_normal((samples, channels))


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 22_050, 44_100, 96_000])
def test_log_mel_matches_its_twin(rate_hz):
    wave = noise(rate_hz // 2)
    fft_length = scipy.fft.next_fast_len(round(0.025 * rate_hz), real=True)
    expected = naive.log_mel(wave[:, 0], rate_hz, fft_length)
    np.testing.assert_allclose(LogMel(rate_hz, 1).push(wave).values, expected, atol=1e-4)


@given(st.sampled_from([16_000, 44_100]), st.lists(st.integers(0, 5000), max_size=8))
def test_log_mel_is_the_same_however_the_stream_is_cut(rate_hz, cuts):
    wave, front_end = noise(5000), LogMel(rate_hz, 1)
    pieces = [front_end.push(piece).values for piece in np.split(wave, sorted(cuts))]
    np.testing.assert_array_equal(np.vstack(pieces), LogMel(rate_hz, 1).push(wave).values)


@pytest.mark.parametrize("gain", [1e-9, 32768])
def test_a_change_of_level_adds_one_constant(gain):
    loud, plain = (LogMel(16_000, 1).push(g * noise(4000)).values for g in (gain, 1))
    np.testing.assert_allclose(loud - plain, 2 * np.log(gain), atol=1e-4)


def test_the_same_sound_gives_the_same_motion_at_another_rate():
    wave = scene("voices", 2).samples.copy()
    slow = LogMel(16_000, 1).push(wave).values
    quick = LogMel(44_100, 1).push(resample_poly(wave, 441, 160)).values
    assert slow.shape == quick.shape
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(slow.T, quick.T, strict=True)) > 0.98


@pytest.mark.parametrize("rate_hz", [16_000, 44_100])
def test_a_row_is_dated_at_the_sound_it_describes(rate_hz):
    time_s = np.arange(rate_hz)[:, None] / rate_hz
    burst = np.exp(-(((time_s - 0.503) / 0.03) ** 2)) * np.sin(2 * np.pi * 1000 * time_s)
    front_end = LogMel(rate_hz, 1)
    energy = np.exp(front_end.push(burst).values).sum(axis=1)
    instants = front_end.first_row_s + np.arange(len(energy)) / front_end.row_rate_hz
    assert np.average(instants, weights=energy) == pytest.approx(0.503, abs=3e-4)


def test_channels_are_averaged():
    wave = noise(4000, 3)
    expected = LogMel(16_000, 1).push(wave.mean(axis=1, keepdims=True)).values
    np.testing.assert_allclose(LogMel(16_000, 3).push(wave).values, expected, atol=1e-4)


def test_a_bad_sample_spoils_only_its_own_rows_and_silence_is_not_learnt():
    wave = noise(16_000)
    wave[4000], wave[8000:12_000] = np.inf, 0
    rows = LogMel(16_000, 1).push(wave)
    assert np.flatnonzero(np.isnan(rows.values).any(axis=1)).tolist() == [23, 24, 25]
    assert not rows.live[[23, 24, 25, *range(51, 72)]].any()
    assert rows.live[26:47].all()


def test_log_mel_refuses_rates_that_are_not_sound():
    with pytest.raises(StreambssError, match="sensors mode"):
        LogMel(100, 1)


def test_sensors_pass_through_and_mark_bad_rows():
    rows = Sensors(Separator(rate_hz=100).settings, 2).push(
        np.array([[1, 2], [np.inf, 3], [4, np.nan], [5, 6]])
    )
    assert rows.live.tolist() == [True, False, False, True]
    np.testing.assert_array_equal(rows.values, [[1, 2], [np.nan] * 2, [np.nan] * 2, [5, 6]])


@given(st.lists(st.booleans(), max_size=20), st.integers(0, 10**9))
def test_time_stamps_match_their_twin(missing, first):
    rows = noise(len(missing), 2)
    rows[np.array(missing, bool)] = np.nan
    np.testing.assert_equal(stamp(rows, first, 100.0, 0.015), naive.stamped(rows, first, 100.0, 0.015))
