from functools import cache

import numpy as np
import pytest
import soxr
from sklearn.decomposition import FastICA

from streambss import Separator
from streambss.synth.score import sound_score
from streambss.synth.sounds import saturated
from support import during, listened, scene


def waveform(rate_hz=16_000, **options):
    return Separator(rate_hz=rate_hz, mode="waveform", **options)


def overdriven(waves):
    return saturated(np.random.default_rng(0), waves)


def fastica(samples):
    return FastICA(random_state=0).fit_transform(samples)


@cache
def heard(name):
    made, separator = scene(name, 16), waveform()
    return made, separator, *listened(separator, made.samples)


@pytest.mark.parametrize("name", ["sounds-saturated", "sounds-wrung", "sounds-three"])
@pytest.mark.long
def test_sounds_come_apart_where_a_matrix_fails(name):
    made, separator, sounds, verdicts = heard(name)
    late, straight = during(11), fastica(made.samples)
    assert sound_score(sounds[late], made.waves[late]) > max(
        16, 6 + sound_score(straight[late], made.waves[late])
    )
    assert (verdicts[-1], separator.linear_sources().exist) == ("separable", False)


def test_a_linear_mixture_comes_apart_as_well_as_by_fastica_and_its_matrix_is_given():
    made, separator, sounds, _ = heard("sounds-linear")
    late, linear = during(11), separator.linear_sources()
    assert sound_score(sounds[late], made.waves[late]) > sound_score(
        fastica(made.samples)[late], made.waves[late]
    )
    assert sound_score((made.samples - linear.offset) @ linear.unmixing.T, made.waves) > 40


def test_the_sound_has_no_offset_and_a_steady_level():
    made, _, sounds, _ = heard("sounds-saturated")
    sounds, waves = sounds[during(6)], made.waves[during(6)]
    assert (np.abs(sounds.mean(axis=0)) < 0.02 * sounds.std(axis=0)).all()
    gains = [
        np.linalg.lstsq(*pair)[0] for pair in zip(np.split(waves, 10), np.split(sounds, 10), strict=True)
    ]
    assert (np.ptp(gains, axis=0) < 0.1 * np.abs(gains[0]).max()).all()


def test_a_new_map_takes_over_without_a_click():
    separator = waveform()
    separator.process(scene("sounds-saturated", 16).samples[during(0, 0.99)])
    sounds = separator.process(np.full((1600, 2), 0.3)).sigma
    assert np.abs(np.diff(sounds, axis=0)).max() < 0.01 * np.abs(sounds[-1] - sounds[0]).max()


def test_a_sample_far_louder_than_any_before_stays_within_full_scale():
    _, separator, *_ = heard("sounds-saturated")
    assert np.abs(separator.transform([[5.0, -5.0], [1e6, 1e6], [0.99, -0.99]]).sigma).max() <= 1


@pytest.mark.long
def test_silence_and_a_monologue_do_not_undo_what_was_learnt():
    waves = scene("sounds-saturated", 45).waves.copy()
    waves[during(12, 22)], waves[during(22, 42), 1] = 0, 0
    sounds, _ = listened(waveform(memory_s=10), overdriven(waves))
    both = np.r_[during(9, 12), during(42, 45)]
    assert sound_score(sounds[both], waves[both]) > 15


def test_clipped_samples_do_not_poison_the_map():
    made = scene("sounds-linear", 16)
    rail = np.quantile(np.abs(made.samples), 0.998)
    sounds, _ = listened(waveform(), made.samples.clip(-rail, rail))
    whole = (np.abs(made.samples) < rail).all(axis=1) & (np.arange(len(sounds)) > 160_000)
    assert sound_score(sounds[whole], made.waves[whole]) > 30


@pytest.mark.parametrize(("rate_hz", "least_db"), [(8000, 10), (48_000, 15)])
def test_other_rates_work(rate_hz, least_db):
    waves = soxr.resample(scene("sounds-saturated", 16).waves[during(0, 11)], 16_000, rate_hz)
    sounds, _ = listened(waveform(rate_hz), overdriven(waves))
    assert sound_score(sounds[-3 * rate_hz :], waves[-3 * rate_hz :]) > least_db


def test_a_single_source_is_called_so():
    separator = waveform()
    listened(separator, overdriven(scene("sounds-saturated", 16).waves[during(0, 8)] * [1, 0]))
    assert (separator.verdict, "single source" in separator.reason) == ("inseparable", True)


@pytest.mark.parametrize(
    "mix",
    [lambda a, b: (a, 3 * a * b), lambda a, b: (a + 0.6 * np.roll(b, 40), b + 0.6 * np.roll(a, 25))],
    ids=["one modulates the other", "delays"],
)
def test_what_no_map_of_single_samples_separates_is_not_called_separable(mix):
    samples = np.column_stack(mix(*scene("sounds-saturated", 16).waves[during(0, 11)].T))
    assert "separable" not in listened(waveform(), samples)[1]


def test_no_linear_sources_are_reported_before_the_sounds_are_separable():
    separator = Separator(rate_hz=16_000, mode="waveform")
    separator.process(scene("sounds-linear", 16).samples[:1000])
    assert (separator.verdict, separator.linear_sources()) == ("learning", None)
