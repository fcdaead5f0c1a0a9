"""Removing a source and getting the sensors back, against mixtures that never had that source."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore
from sklearn.decomposition import FastICA

from hum import RATE_HZ, hummed, name_of, share_left
from streambss import Separator, SeparatorTransformer, StreambssError
from streambss.core.numerics.linear import standardised
from streambss.synth.mixing import sensor_array
from streambss.synth.signals import compressed, heart_and_breath
from support import shared, states


@shared
def fitted(**settings):
    return Separator(rate_hz=RATE_HZ, **settings).fit(hummed().samples)


def test_under_two_percent_of_a_hum_is_left_and_the_rest_is_kept():
    samples, without, hum = hummed()
    separator = fitted()
    name = name_of(separator, samples, hum)
    assert share_left(separator.clean(samples, remove=(name,)), without, samples) < 0.02
    other = next(own for own in separator.names if own != name)
    assert share_left(separator.clean(samples, remove=other), without, samples) > 0.9


def test_removing_nothing_returns_the_input():
    samples = hummed().samples.copy()
    samples[5, 1] = np.nan
    for separator in fitted(), fitted(band_hz=(0.2, 100)), Separator(rate_hz=RATE_HZ):
        np.testing.assert_array_equal(separator.clean(samples, remove=()), samples)


def test_a_matrix_learnt_in_a_band_cleans_the_unfiltered_samples():
    samples, without, hum = hummed()
    separator = fitted(band_hz=(0.2, 100), sources=3)
    cleaned = separator.clean(samples, remove=name_of(separator, samples, hum, lags=3))
    centred = [own - own.mean(axis=0) for own in (cleaned, without, samples)]
    assert share_left(*centred) < 0.02
    assert (np.abs((cleaned - samples).mean(axis=0)) < 2 * samples.std(axis=0)).all()


def bent_pulse():
    return zscore(heart_and_breath(np.random.default_rng(3), 9000)) / 2, compressed


def field_sensors():
    return states("sensors", 90), sensor_array


@pytest.mark.parametrize("scene", [bent_pulse, field_sensors])
def test_a_bent_mixture_is_cleaned_where_a_matrix_fails(scene):
    sources, mix = scene()
    held = np.c_[np.full(len(sources), np.median(sources[:, 0])), sources[:, 1]]
    samples, without = (mix(np.random.default_rng(1), own) for own in (sources, held))
    separator = Separator(rate_hz=100).fit(samples)
    cleaned = separator.clean(samples, remove=name_of(separator, samples, sources[:, 0]))
    assert share_left(cleaned, without, samples) < 0.1
    back = separator.inverse_transform(separator.transform(samples).sigma)
    assert ((back - samples).std(axis=0) < 0.03 * samples.std(axis=0)).all()

    components = (ica := FastICA(2, random_state=0)).fit_transform(samples)
    components[:, np.abs(components.T @ zscore(sources[:, 0])).argmax()] = 0
    assert share_left(ica.inverse_transform(components), without, samples) > 0.25


def test_a_copy_is_cleaned_like_its_original_and_a_constant_stays():
    samples, without, hum = hummed()
    samples, without = (np.c_[own, own[:, 1], np.full(len(own), 7.0)] for own in (samples, without))
    separator = Separator(rate_hz=RATE_HZ).fit(samples)
    cleaned = separator.clean(samples, remove=name_of(separator, samples, hum))
    assert share_left(cleaned[:, :-1], without[:, :-1], samples[:, :-1]) < 0.02
    assert (cleaned[:, -1] == 7).all()
    back = separator.inverse_transform(separator.transform(samples).sigma)
    np.testing.assert_allclose(back[:, -2:], np.c_[back[:, 1], samples[:, -1]])


def test_a_sample_with_a_hole_is_not_passed_off_as_clean():
    samples = hummed().samples.copy()
    samples[7, 0], samples[9, 1] = np.nan, np.inf
    assert np.flatnonzero(np.isnan(fitted().clean(samples, "A")).all(axis=1)).tolist() == [7, 9]


@given(st.lists(st.integers(0, 300), max_size=5))
def test_a_stream_is_cleaned_alike_however_it_is_cut(cuts):
    separator, samples = fitted(history_s=0.004), hummed().samples[:300]
    cleaner = separator.cleaner("A")
    cleaned = np.vstack([cleaner(block) for block in np.split(samples, sorted(cuts))])
    np.testing.assert_allclose(cleaned, separator.clean(samples, "A"), rtol=1e-9)


def test_a_live_stream_passes_until_the_source_is_found():
    samples, without, hum = hummed()
    learner = Separator(rate_hz=RATE_HZ)
    learner.process(samples)
    separator = Separator(rate_hz=RATE_HZ)
    cleaner, parts = separator.cleaner(name_of(learner, samples, hum)), []
    for block in np.split(samples, 40):
        separator.process(block)
        parts.append(cleaner(block))
    cleaned, waited = np.vstack(parts), cleaner.uncleaned_samples
    assert 0 < waited < len(samples) / 4
    np.testing.assert_array_equal(cleaned[:waited], samples[:waited])
    late = [own[-2000:] - own[-2000:].mean(axis=0) for own in (cleaned, without, samples)]
    assert share_left(*late) < 0.02


def test_a_saved_model_cleans_as_before(tmp_path):
    fitted().save(tmp_path / "model.npz")
    samples = hummed(seed=1).samples
    np.testing.assert_array_equal(
        Separator.load(tmp_path / "model.npz").clean(samples, "B"), fitted().clean(samples, "B")
    )


def test_a_data_frame_keeps_its_index_its_order_and_its_other_columns():
    samples, _, _ = hummed()
    frame = pd.DataFrame(samples, pd.date_range("2026-01-01", periods=len(samples), freq="4ms"), list("wxyz"))
    separator = Separator(rate_hz=RATE_HZ).fit(frame)
    shuffled = frame[list("zxwy")].assign(note="rest")
    cleaned = separator.clean(shuffled, "A")
    pd.testing.assert_frame_equal(separator.clean(shuffled), shuffled)
    pd.testing.assert_frame_equal(cleaned[["note"]], shuffled[["note"]])
    pd.testing.assert_frame_equal(separator.cleaner("A")(shuffled), cleaned)
    assert list(cleaned) == list(shuffled)
    np.testing.assert_array_equal(
        separator.clean(frame.set_axis(list("aabb"), axis=1), "A"), cleaned[list("wxyz")]
    )
    np.testing.assert_array_equal(cleaned[list("wxyz")], separator.clean(samples, "A"))


def test_an_mne_recording_is_fitted_and_cleaned_without_its_bad_parts():
    mne = pytest.importorskip("mne")
    samples, without, hum = hummed()
    spoilt, rng = samples.copy(), np.random.default_rng(0)
    spoilt[1000:1500] += 3 * samples.std(axis=0) * rng.standard_normal((500, 4))
    others = np.c_[rng.standard_normal(len(samples)), np.arange(len(samples)) % 500 == 0]
    info = mne.create_info([*"wxyz", "broken", "STI"], RATE_HZ, ["eeg"] * 5 + ["stim"])
    info["bads"] = ["broken"]
    raw = mne.io.RawArray(np.c_[spoilt, others].T, info, verbose="error")
    raw.set_annotations(mne.Annotations(1000 / RATE_HZ, 500 / RATE_HZ, "BAD_movement"))

    transformer = SeparatorTransformer().fit(raw)
    for separator in Separator(rate_hz=RATE_HZ).fit(raw), transformer.separator_:
        assert (separator.channel_names, separator.sources) == (tuple("wxyz"), (1, 1, 1))
        cleaned = separator.clean(raw, name_of(separator, samples, hum))
        assert share_left(cleaned.get_data()[:4, 2000:].T, without[2000:], samples[2000:]) < 0.02
        np.testing.assert_array_equal(cleaned.get_data()[4:].T, others)
        assert np.isfinite(cleaned.get_data()).all()
        assert cleaned.annotations == raw.annotations
    np.testing.assert_array_equal(raw.get_data()[:4].T, spoilt)
    assert transformer.transform(raw).shape == (len(samples), 3)
    with pytest.raises(StreambssError, match="250 Hz but rate_hz is 100"):
        Separator(rate_hz=100).fit(raw)
    with pytest.raises(StreambssError, match="column 'x'"):
        transformer.clean(raw.copy().drop_channels("x"), "A")


def test_the_transformer_goes_back_as_fast_ica_does():
    samples, without, hum = hummed()
    sigma = (transformer := SeparatorTransformer()).fit_transform(samples)
    assert transformer.mixing_.shape == (4, 3)
    np.testing.assert_allclose(
        transformer.inverse_transform(sigma), sigma @ transformer.mixing_.T + transformer.mean_
    )
    sigma[:, np.abs(sigma.T @ hum).argmax()] = 0
    assert share_left(transformer.inverse_transform(sigma), without, samples) < 0.02


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda x: fitted().clean(x, "Z"), "no source 'Z' to remove; the sources are A, B, C"),
        (lambda x: fitted().clean(x, [0]), "no source 0 to remove"),
        (lambda x: fitted().clean(x, 0), "names"),
        (lambda x: fitted().clean(x[:, :2], "A"), "2 channel"),
        (lambda x: fitted().clean(x / 1000, "A"), "another unit"),
        (lambda x: fitted().inverse_transform(x), "3 column"),
        (lambda x: Separator(rate_hz=RATE_HZ, sources=2).clean(x, "A"), "no map has been learnt"),
        (lambda x: Separator(rate_hz=RATE_HZ).mixing, "no map has been learnt"),
        (lambda x: Separator(rate_hz=16_000, mode="room").clean(x, "A"), "use sensors mode"),
    ],
)
def test_what_cannot_be_cleaned_is_refused(attempt, words):
    with pytest.raises(StreambssError, match=words):
        attempt(hummed().samples)


def test_a_hum_whose_phase_differs_between_channels_is_one_source_of_two_dimensions():
    """At 0.4 of the sampling rate its successive steps are anticorrelated, but it is no noise."""
    rng, turns = np.random.default_rng(2), 2 * np.pi * 0.4003 * np.arange(6000)
    without = zscore(heart_and_breath(rng, 6000)) @ rng.standard_normal((2, 5))
    without += 0.002 * rng.standard_normal(without.shape)
    samples = without + np.c_[np.sin(turns), np.cos(turns)] @ rng.standard_normal((2, 5))
    separator = Separator(rate_hz=125).fit(samples)
    assert (separator.verdict, sorted(separator.sources)) == ("separable", [1, 1, 2])
    assert (
        share_left(separator.clean(samples, separator.names[np.argmax(separator.sources)]), without, samples)
        < 0.02
    )


def test_a_marker_a_clock_and_inexact_constants_stay_exactly_as_they_are():
    samples, _, hum = hummed()
    rows = np.arange(len(samples))
    labelled = np.c_[samples, 5 * (rows % 700 < 9), rows / RATE_HZ, np.tile([3.3, 25.7], (len(rows), 1))]
    separator = Separator(rate_hz=RATE_HZ).fit(labelled)
    cleaned = separator.clean(labelled, name_of(separator, labelled, hum))
    assert (cleaned == labelled).all(axis=0).tolist() == [False] * 4 + [True] * 4
    assert not standardised(labelled)[:, -2:].any()
