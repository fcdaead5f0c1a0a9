"""`room` mode on one channel, against mixtures whose talker and machine are known."""

from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from streambss import Separator, StreambssError
from streambss.methods.room.one_microphone.harmonics import harmonic_comb
from streambss.methods.room.one_microphone.model import context_of
from streambss.methods.room.one_microphone.spectra import ShortTimeSpectra, over_time, powers_of
from streambss.viz.report import pictures_of
from support import RECORDINGS, assert_refused, during, joined, listened, needs_recordings, run, speech


@cache
def talker(seconds=10, pitch_hz=140, rate_hz=16_000):
    """Syllables with a gliding pitch and a moving formant, at unit power."""
    t = np.arange(seconds * rate_hz) / rate_hz
    pitch, formant = pitch_hz * (1 + 0.15 * np.sin(3 * t)), 900 + 500 * np.sin(pitch_hz / 30 * t)
    phase = 2 * np.pi * np.cumsum(pitch) / rate_hz
    voice = sum(np.sin(k * phase) / (1 + ((k * pitch - formant) / 500) ** 2) for k in range(1, 16))
    voice *= np.maximum(np.sin(pitch_hz / 14 * t), 0)
    return voice / voice.std()


def machine(seconds=10, swing=0.4, rate_hz=16_000):
    """A hiss that swells and fades, at unit power."""
    t = np.arange(seconds * rate_hz) / rate_hz
    hiss = np.random.default_rng(0).normal(size=len(t)) * np.exp(swing * np.sin(7 * t))
    return hiss / hiss.std()


def drowned():
    return 0.05 * (talker() + 1.5 * machine())


def room(rate_hz=16_000, **options):
    return Separator(rate_hz=rate_hz, mode="room", **options)


@cache
def learnt():
    separator = room()
    return separator, *listened(separator, drowned())


def snr_db(sound, truth):
    return 10 * np.log10(truth.var() / (sound - truth).var())


def test_a_drowned_talker_comes_out_cleaner_and_nothing_is_lost_or_claimed():
    separator, sounds, verdicts = learnt()
    truth = 0.05 * talker()[during(5)]
    assert snr_db(sounds[during(5), 0], truth) > snr_db(drowned()[during(5)], truth) + 7
    assert_allclose(sounds.sum(axis=1), drowned(), atol=1e-6)
    assert (separator.names, separator.reason_code) == (("A", "B"), "noise_filtered")
    assert set(verdicts) == {"learning", "undecided"}


def test_the_machines_state_is_followed_while_the_talker_speaks():
    model = learnt()[0].method.model
    spectra, is_speaking = model.spectra, powers_of(model.spectra.analyse(talker())).mean(axis=1) > 100

    def levels(sound):
        return spectra.band_levels(over_time(powers_of(spectra.analyse(sound)), 3))[is_speaking]

    true_rise = (levels(0.075 * machine()) - model.machine.levels)[:, 4:8]  # the talker's own bands
    unfollowed = replace(model.machine, estimator=0 * model.machine.estimator)
    errors = [(true_rise - own.rise(levels(drowned()))[:, 4:8]).std() for own in (model.machine, unfollowed)]
    assert errors[0] < 0.7 * errors[1]


def test_the_comb_finds_harmonics_a_few_decibels_above_the_noise():
    rng, harmonics = np.random.default_rng(0), np.arange(6, 60, 6)
    noise = rng.gamma(2, 0.5, (50, 257))
    voiced = noise + 3 * np.isin(np.arange(257), harmonics)
    contrasts = [(c[:, harmonics] - c[:, harmonics + 3]).mean() for c in map(harmonic_comb, (voiced, noise))]
    assert (contrasts[0] > 0.4, abs(contrasts[1]) < 0.1) == (True, True)


UNTOUCHED = {
    "a clear talker": lambda: talker() + 0.03 * machine(),
    "two talkers": lambda: talker() + talker(pitch_hz=210) + 0.03 * machine(),
    "a machine alone": machine,
}


@pytest.mark.parametrize("name", UNTOUCHED)
def test_where_filtering_cannot_help_the_sound_is_untouched(name):
    sound, live, whole = (0.05 * UNTOUCHED[name]()[during(0, 7)]).astype(np.float32), room(), room()
    assert_array_equal(listened(live, sound)[0].astype(np.float32), sound[:, None])
    assert_array_equal(joined(whole.process_whole(sound))[1], sound[:, None])
    assert {(own.verdict, own.reason_code) for own in (live, whole)} == {("undecided", "sound_untouched")}


def test_the_sources_change_once_when_the_machine_starts_and_once_when_it_stops():
    quiet, separator = 0.05 * (talker() + 0.03 * machine()), room(memory_s=2)
    sound = np.r_[quiet[during(0, 4)], drowned(), drowned(), 0.075 * machine(), drowned(), quiet]
    counts = [len(separator.process(second).names) for second in sound.reshape(-1, 16_000)]
    assert [count for count, _ in groupby(counts)] == [1, 2, 1]
    assert set(counts[22:44]) == {2}  # through the talker's silence


def test_asking_for_two_sources_forces_the_split():
    sound = 0.05 * (talker() + 0.03 * machine())[during(0, 4)]
    sounds, _ = listened(room(sources=(1, 1)), sound)
    assert (sounds[during(2), 1].any(), snr_db(sounds[:, 0], sound) > 20) == (True, True)


def test_the_blocks_change_no_bit_and_a_saved_model_maps_alike(tmp_path):
    whole, cut, sound = room(), room(), drowned()[during(0, 6)]
    *early, last = np.split(sound, [1, 777, *range(20_001, 70_000, 613)])
    chunks = list(map(cut.process, early))
    cut.save(tmp_path / "model")
    assert_array_equal(Separator.load(tmp_path / "model").transform(last).sigma, cut.transform(last).sigma)
    chunks += [cut.process(last), cut.flush(), cut.flush()]
    expected = [whole.process(sound), whole.flush(), whole.flush()]
    assert_array_equal(*(np.concatenate([c.sigma[:, 0] for c in own]) for own in (chunks, expected)))
    assert cut.names == ("A", "B")


def test_a_whole_recording_is_split_from_its_start_and_its_map_can_be_frozen():
    separator = room()
    _, sigma = joined(separator.process_whole(drowned()))
    assert (separator.reason_code, separator.verdict) == ("noise_filtered", "undecided")
    assert snr_db(sigma[during(0, 2), 0], 0.05 * talker()[during(0, 2)]) > 3
    separator.restart()
    separator.frozen = True
    assert_array_equal(listened(separator, drowned())[0], sigma)


def test_an_offset_and_a_gap_cost_nothing():
    sound = drowned() + 0.3
    sound[during(3, 3.5)] = np.nan
    sounds, later = listened(room(), sound)[0], during(6, 9.9)
    assert np.isfinite(sounds).all()
    truth = 0.05 * talker()[later]
    assert snr_db(sounds[later, 0], truth) > snr_db(learnt()[1][later, 0], truth) - 0.3


@pytest.mark.parametrize("rate_hz", [8000, 8200, 44_100, 192_000])
def test_any_rate_keeps_its_whole_band_within_the_delay(rate_hz):
    context, t = context_of(ShortTimeSpectra(rate_hz)), np.arange(rate_hz // 4) / rate_hz
    assert context.ahead + context.hop <= rate_hz / 10
    separator, hiss = room(rate_hz, sources=(1, 1)), 0.001 * machine(1, 0, rate_hz)
    separator.process(np.r_[hiss, hiss[:10]])
    whistle = 0.1 * np.sin(2 * np.pi * 0.45 * rate_hz * t) * np.hanning(len(t))
    sounds = separator.transform(whistle + hiss[: len(t)]).sigma
    assert (sounds[:, 1].any(), snr_db(sounds[:, 0], whistle) > 25) == (True, True)


@pytest.mark.parametrize(
    ("value", "code"), [(0, "no_signal"), (np.nan, "no_signal"), (0.2, "too_little_data")]
)
def test_input_with_no_sound_teaches_nothing(value, code):
    separator = room()
    separator.process(np.full(40_000, value, float))
    assert (separator.reason_code, separator.models_adopted) == (code, 0)


def test_a_second_microphone_that_is_dead_leaves_the_first_to_be_filtered():
    separator = Separator(rate_hz=16_000)
    sounds, _ = listened(separator, np.c_[0 * drowned(), drowned()])
    assert (separator.left_out_channels, separator.reason_code) == ({0: ("silent", None)}, "noise_filtered")
    assert snr_db(sounds[during(5), 0], 0.05 * talker()[during(5)]) > 3


def test_the_model_has_a_picture_and_is_refused_if_altered(tmp_path):
    learnt()[0].save(tmp_path / "model")
    assert [p.title for p in pictures_of(Separator.load(tmp_path / "model"))] == ["The background noise"]
    with np.load(tmp_path / "model") as arrays:
        key = "stream.method.model.machine.spectrum"
        np.savez(tmp_path / "altered.npz", **{**arrays, key: 0 * arrays[key]})
    with pytest.raises(StreambssError, match="damaged"):
        Separator.load(tmp_path / "altered.npz")


@pytest.mark.parametrize(("mode", "warnings"), [("spectral", 1), ("room", 0)])
def test_a_wav_of_states_is_said_not_to_be_sound(tmp_path, mode, warnings):
    soundfile.write(tmp_path / "in.wav", drowned()[during(0, 0.5)], 16_000)
    done = run("separate", tmp_path / "in.wav", "--mode", mode, "--out", tmp_path / "out.wav")
    assert (done.returncode, done.stderr.count("not sound; for sound, give --mode room")) == (0, warnings)


def test_transcribing_one_channel_picks_room_mode(tmp_path):
    soundfile.write(tmp_path / "in.wav", np.zeros(1600), 16_000)
    # Too many sources end the command before the recogniser's slow start, and the refusal names the mode.
    assert_refused(run("replay", tmp_path / "in.wav", "--transcribe", "--sources", "1,1,1"), "room mode")


@needs_recordings
@pytest.mark.parametrize(
    ("other", "is_split"),
    [("sounds/exercise_bike", True), ("sounds/music_jazz", False), ("speech/libri_27_m", False)],
)
def test_a_real_machine_is_filtered_but_not_music_or_another_talker(other, is_split):
    voice, noise = speech("libri_26_m", 8), soundfile.read(RECORDINGS / f"{other}.flac", 128_000)[0]
    sounds, _ = listened(room(), sound := voice + 1.4 * noise * voice.std() / noise.std())
    gain_db = snr_db(sounds[during(4), 0], voice[during(4)]) - snr_db(sound[during(4)], voice[during(4)])
    assert (sounds.shape[1] == 2, gain_db > 4) == (is_split, is_split)
