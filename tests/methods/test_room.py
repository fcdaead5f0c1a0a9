import numpy as np
import pytest
import soxr
from scipy.signal import fftconvolve

from streambss import Separator, StreambssError
from streambss.methods.room.separation import switching
from streambss.synth.score import clarity_db, sound_score
from streambss.synth.sounds import heard_in_a_room
from support import RECORDINGS, during, joined, listened, needs_recordings, scene, speech


def images_of(waves, bearings=(-0.8, 0.7, 0.0), microphones=2):
    """(sources, samples, microphones)"""
    return np.array(
        [
            heard_in_a_room(wave, bearing, microphones, np.random.default_rng(round(100 + 10 * bearing)))
            for wave, bearing in zip(waves.T, bearings, strict=False)
        ]
    )


def mixed(images):
    return images.sum(axis=0) + np.random.default_rng(0).normal(0, 1e-3, images.shape[1:])


def in_a_room(waves, **layout):
    return mixed(images_of(waves, **layout))


def voices(seconds, count=2):
    return scene("sounds-three", 50).waves[during(0, seconds), :count].copy()


def longest_wait_s(separator, samples):
    separator.restart()
    chunks = enumerate(map(separator.process, np.split(samples[:16_000], 1000)), start=1)
    return max(number / 1000 - chunk.time_s[0] for number, chunk in chunks if len(chunk.time_s))


def test_each_talker_comes_without_late_echo_at_their_own_microphone_within_100_ms_despite_an_offset():
    waves = voices(14)
    images = images_of(waves) * np.array([[1, 0.3], [0.3, 1]])[:, None]
    samples, separator = mixed(images) + np.array([3, -2]), Separator(rate_hz=16_000)
    sounds, verdicts = listened(separator, samples)
    sounds, dry, nearest = (
        sounds[during(9, 13.8)],
        waves[during(9, 13.8)],
        images[[0, 1], during(9, 13.8), [0, 1]],
    )
    assert clarity_db(sounds, dry) > clarity_db(nearest.T, dry) > 10  # clearer than each talker alone
    np.testing.assert_allclose(np.sort(sounds.std(axis=0)), np.sort(nearest.std(axis=1)), rtol=0.4)
    assert (verdicts[-1], longest_wait_s(separator, samples) < 0.1001) == ("separable", True)


def test_as_heard_at_gives_each_talker_as_that_microphone_hears_them_within_200_ms():
    images, separator = images_of(voices(12)), Separator(rate_hz=16_000, as_heard_at=3)
    samples = np.insert(mixed(images), 0, 0, axis=1)  # the dead channel keeps its number
    sounds, verdicts = listened(separator, samples)
    sounds, truth = sounds[during(8)], images[:, during(8), 1].T
    error = min(((sounds - order) ** 2).mean() for order in (truth, truth[:, ::-1]))
    assert (error < 0.05 * truth.var(), verdicts[-1]) == (True, "separable")
    assert sound_score(sounds, images[:, during(8), 0].T) < 5
    assert longest_wait_s(separator, samples) <= 0.2


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"as_heard_at": 3}, "2 channel"), ({"as_heard_at": 1, "mode": "waveform"}, "in a room")],
)
def test_a_wrong_as_heard_at_is_refused(options, cause):
    with pytest.raises(StreambssError, match=cause):
        Separator(rate_hz=16_000, **options).process(np.zeros((10, 2)))


@pytest.mark.parametrize(("talkers", "microphones"), [(1, 2), (1, 4), (2, 4), (3, 4)])
@pytest.mark.long
def test_the_talkers_are_counted_and_only_they_are_published(talkers, microphones):
    waves, separator = voices(15, talkers), Separator(rate_hz=16_000)
    samples = in_a_room(waves, microphones=microphones)
    separator.process(samples[during(0, 12.5)])
    assert clarity_db(separator.transform(samples[during(12)]).sigma, waves[during(12)]) > 8
    assert (separator.sources, "single source" in separator.reason) == ((1,) * talkers, talkers == 1)


@pytest.mark.parametrize("other", ["a quiet talker", "a steady noise"])
def test_a_faint_or_steady_source_is_found_and_each_separation_is_estimated(other):
    waves = voices(12) * [1, 10 ** (-15 / 20)]
    if other == "a steady noise":
        waves[:, 1] = np.random.default_rng(0).normal(0, 0.4 * waves[:, 0].std(), len(waves))
    images, separator = images_of(waves), Separator(rate_hz=16_000)
    separator.process(mixed(images))
    powers = np.array([separator.transform(own[during(6)]).sigma.var(axis=0) for own in images])
    true_db = 10 * np.log10(powers.max(axis=0) / powers.min(axis=0))
    assert (sorted(powers.argmax(axis=0)), true_db.max() > 15) == ([0, 1], True)
    np.testing.assert_allclose(separator.evidence.separation_db, true_db, atol=9)


def test_a_dead_microphone_is_named_and_the_others_are_judged():
    waves, separator = voices(10), Separator(rate_hz=16_000)
    sounds, verdicts = listened(separator, in_a_room(waves, microphones=3) * [1, 1, 0])
    assert clarity_db(sounds[during(7)], waves[during(7)]) > 8
    assert (verdicts[-1], separator.left_out_channels) == ("separable", {2: ("silent", None)})


@pytest.mark.long
def test_names_last_through_a_pause_and_turn_taking():
    waves = voices(40)
    waves[during(10, 18)], waves[during(18, 27), 0], waves[during(27, 36), 1] = 0, 0, 0
    sounds, _ = listened(Separator(rate_hz=16_000), in_a_room(waves))
    assert clarity_db(sounds[during(7)], waves[during(7)]) > 12


def test_more_talkers_than_microphones_are_not_called_separable():
    separator = Separator(rate_hz=16_000)
    assert "separable" not in listened(separator, in_a_room(voices(13, 3)))[1]
    assert separator.reason_code == "too_many_sources"


def test_a_leak_switches_only_from_an_output_that_holds_two_sources():
    first, second, other = voices(8, 3).T.astype(np.float32)
    one, two = (
        switching(np.array([first + second, other + 0.1 * (first + sign * second)]), 16_000)
        for sign in (1, -1)
    )
    assert two > 0.8 > 0.4 > one


@needs_recordings
@pytest.mark.parametrize("talkers", [2, 3])
def test_talkers_before_and_behind_a_head_share_an_output_and_are_not_called_separable(talkers):
    places = np.load(RECORDINGS / "rooms" / "measured.npz")["head"][[1, 4, 8][:talkers]]
    waves = [speech(name, 12) for name in ("libri_19_f", "libri_26_m", "libri_27_m")]
    samples = sum(
        fftconvolve(wave[None], place, axes=1).T[: len(wave)]
        for wave, place in zip(waves, places, strict=False)
    )
    assert ("separable" in listened(Separator(rate_hz=16_000), samples)[1]) == (talkers == 2)


def test_a_recorder_that_started_late_is_named_live_and_in_a_whole_file():
    samples, separator = in_a_room(voices(10)), Separator(rate_hz=16_000)
    samples[:, 1] = np.roll(samples[:, 1], 24_000)
    assert "separable" not in listened(separator, samples[during(0, 8)])[1]
    live = separator.finding()
    separator.process_whole(samples)
    for found in live, separator.finding():
        assert (found.reason_code, found.reason_figures["channel"]) == ("delayed_channel", 2)
        assert found.reason_figures["delay_s"] == pytest.approx(1.5, abs=0.04)


def test_a_clip_of_8_s_is_judged():
    waves, separator = voices(8), Separator(rate_hz=16_000)
    sounds = joined(separator.process_whole(in_a_room(waves)))[1]
    assert (separator.verdict, clarity_db(sounds, waves) > 12) == ("separable", True)
    (alone := Separator(rate_hz=16_000)).process_whole(in_a_room(waves[:, :1]))
    assert alone.reason_code == "single_sound"


def test_a_devices_own_rate_works_and_keeps_the_whole_band():
    waves, separator = voices(9), Separator(rate_hz=44_100)
    samples = soxr.resample(in_a_room(waves), 16_000, 44_100)
    samples += 0.02 * np.diff(np.random.default_rng(0).normal(size=(len(samples) + 8, 1)), 8, axis=0) / 2**8
    sounds, _ = listened(separator, samples, 4410)
    assert clarity_db(soxr.resample(sounds, 44_100, 16_000)[during(6)], waves[during(6)]) > 8
    before, after = (
        np.abs(np.fft.rfft(own[-88_200:-44_100], axis=0)[15_000:]).max() for own in (samples, sounds)
    )
    assert after > 0.3 * before


@needs_recordings
@pytest.mark.long
def test_real_talkers_are_clear_within_10_s_of_the_start_and_keep_their_names_after_a_move():
    places = np.load(RECORDINGS / "rooms" / "measured.npz")["head"]
    dry = np.c_[speech("libri_19_f", 26), speech("libri_26_m", 26)]
    has_moved = np.arange(len(dry)) >= 14 * 16_000
    parts = [(dry[:, 0] * ~has_moved, 2), (dry[:, 0] * has_moved, 5), (dry[:, 1], 10)]
    samples = sum(fftconvolve(wave[None], places[k], axes=1).T[: len(wave)] for wave, k in parts)
    sounds, verdicts = listened(Separator(rate_hz=16_000), samples)
    first = sounds[:, [int(clarity_db(sounds[during(8, 14), :1], dry[during(8, 14), :1]) < 0)]]
    assert clarity_db(sounds[during(8, 14)], dry[during(8, 14)]) > 15
    assert clarity_db(first[during(23)], dry[during(23), :1]) > 8
    assert (verdicts[139], "undecided" in verdicts[140:220]) == ("separable", True)
