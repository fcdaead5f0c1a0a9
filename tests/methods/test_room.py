import numpy as np
import pytest
import soxr
from scipy.signal import fftconvolve

from streambss import Separator
from streambss.synth.score import sound_score
from streambss.synth.sounds import heard_in_a_room
from support import RECORDINGS, during, listened, needs_recordings, scene, speech


def in_a_room(waves, bearings=(-0.8, 0.7, 0.0), microphones=2):
    """The microphones' samples, and each talker at the first."""
    heard = np.array(
        [
            heard_in_a_room(wave, bearing, microphones, np.random.default_rng(round(100 + 10 * bearing)))
            for wave, bearing in zip(waves.T, bearings, strict=False)
        ]
    )
    return heard.sum(axis=0) + np.random.default_rng(0).normal(0, 1e-3, heard.shape[1:]), heard[..., 0].T


def voices(seconds, count=2):
    return scene("sounds-three", 50).waves[during(0, seconds), :count].copy()


def test_each_output_is_a_talker_as_the_first_microphone_hears_them_within_200_ms():
    made, separator = scene("sounds-room", 30), Separator(rate_hz=16_000)
    sounds, verdicts = listened(separator, made.samples[during(0, 16)])
    sounds, truth = sounds[during(10)], made.waves[during(10, 16)]
    error = min(((sounds - order) ** 2).mean() for order in (truth, truth[:, ::-1]))
    assert (error < 0.05 * truth.var(), verdicts[-1]) == (True, "separable")

    separator.restart()
    for number, block in enumerate(np.split(made.samples[:16_000], 1000), start=1):
        if len(time_s := separator.process(block).time_s):
            assert number / 1000 - time_s[0] <= 0.2


@pytest.mark.parametrize(("talkers", "microphones"), [(1, 2), (2, 4), (3, 4)])
def test_the_talkers_are_counted_and_only_they_are_published(talkers, microphones):
    samples, truth = in_a_room(voices(20, talkers), microphones=microphones)
    separator = Separator(rate_hz=16_000)
    separator.process(samples[during(0, 15)])
    separator.flush()
    assert sound_score(separator.transform(samples[during(15)]).sigma, truth[during(15)]) > 8
    assert (separator.sources, "single source" in separator.reason) == ((1,) * talkers, talkers == 1)


def test_a_dead_microphone_is_named_and_the_others_are_judged():
    samples, truth = in_a_room(voices(12), microphones=3)
    separator = Separator(rate_hz=16_000)
    sounds, verdicts = listened(separator, samples * [1, 1, 0])
    assert sound_score(sounds[during(8)], truth[during(8)]) > 8
    assert (verdicts[-1], separator.left_out_channels) == ("separable", {2: ("silent", None)})


def test_names_last_through_a_pause_and_turn_taking():
    waves = voices(50)
    waves[during(12, 22)], waves[during(22, 34), 0], waves[during(34, 46), 1] = 0, 0, 0
    samples, truth = in_a_room(waves)
    sounds, _ = listened(Separator(rate_hz=16_000), samples)
    assert sound_score(sounds[during(8)], truth[during(8)]) > 12


def test_more_talkers_than_microphones_are_not_called_separable():
    assert "separable" not in listened(Separator(rate_hz=16_000), in_a_room(voices(20, 3))[0])[1]


def test_a_devices_own_rate_works():
    samples, truth = (soxr.resample(values, 16_000, 44_100) for values in in_a_room(voices(12)))
    sounds, _ = listened(Separator(rate_hz=44_100), samples, 4410)
    assert sound_score(sounds[8 * 44_100 :], truth[8 * 44_100 :]) > 8


@needs_recordings
def test_real_talkers_are_apart_within_10_s_of_the_start_and_of_a_move():
    places = np.load(RECORDINGS / "rooms" / "arrays.npz")["office"][:, :2]
    first, second = speech("libri_19_f", 32), speech("libri_26_m", 32)
    has_moved = np.arange(len(first)) >= 20 * 16_000
    parts = [(first * ~has_moved, 0), (first * has_moved, 2), (second, 4)]
    before, after, other = (fftconvolve(wave[None], places[k], axes=1).T[: len(wave)] for wave, k in parts)
    sounds, verdicts = listened(Separator(rate_hz=16_000), before + after + other)
    truth = np.c_[(before + after)[:, 0], other[:, 0]]
    assert min(sound_score(sounds[part], truth[part]) for part in (during(8, 10), during(28, 30))) > 8
    assert (verdicts[199], "undecided" in verdicts[200:260]) == ("separable", True)
