"""`separate` with a file from each recorder."""

import os
import re
import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, resample, resample_poly

from streambss import Separator, StreambssError
from streambss.cli.options import InputOptions
from streambss.cli.recorders import open_files
from streambss.synth.score import clarity_db
from streambss.synth.sounds import heard_in_a_room
from support import RECORDINGS, during, joined, needs_recordings, scene, speech, summary, unix_only

HZ = 16_000


def two_microphones(waves):
    rng = np.random.default_rng(0)
    images = (heard_in_a_room(wave, at, 2, rng) for wave, at in zip(waves.T, (-0.8, 0.7), strict=True))
    return 0.2 * sum(images) + rng.normal(0, 1e-4, waves.shape)


def talk(seconds):
    return scene("sounds-three", 50).waves[during(0, seconds), :2].copy()


def fast(wave, ppm):
    """By the Fourier transform, which the product does not use. The drift must come to whole samples."""
    return resample(wave, len(wave) + round(len(wave) * ppm / 1e6))


def noise(seconds, seed=0):
    """Below 3 kHz."""
    return 0.1 * resample_poly(np.random.default_rng(seed).normal(size=seconds * HZ // 4), 4, 1)


@pytest.fixture
def saved(tmp_path):
    def save(name, samples, rate_hz=HZ):
        soundfile.write(tmp_path / name, samples, rate_hz)
        return str(tmp_path / name)

    return save


def aligned(*names, **options):
    with open_files(names, InputOptions(**options), None) as source:
        return np.concatenate([block.samples for block in source.blocks(10_000)]), source.notes


def timing(note):
    """The start in seconds and the drift in ppm."""
    start, side, drift, pace = re.search(r"starts (\S+) s (\w+) .* is (\S+) ppm (\w+)", note).groups()
    return float(start) * (1 if side == "after" else -1), float(drift) * (1 if pace == "fast" else -1)


def error_db(found, true):
    """At the best gain."""
    return 10 * np.log10(1 - np.corrcoef(found, true)[0, 1] ** 2)


@pytest.mark.long
def test_two_recorders_come_apart_as_on_one_clock_and_the_summary_tells_their_timing(saved, tmp_path):
    dry = talk(15)
    samples, shared = two_microphones(dry), during(2, 14)
    other = fast(samples[:, 1], 150)
    names = (
        saved("a.wav", samples[: 14 * HZ, 0]),
        saved("b.flac", resample_poly(other, 3, 1)[6 * HZ :] / 20, 3 * HZ),
    )
    found = summary("separate", *names, "--out", tmp_path / "apart.wav")
    one_clock, drifting = (
        clarity_db(joined(Separator(rate_hz=HZ).process_whole(own[shared]))[1], dry[shared])
        for own in (samples, np.c_[samples[:, 0], other[: len(samples)]])
    )
    sounds = soundfile.read(tmp_path / "apart.wav")[0]
    assert clarity_db(sounds[shared], dry[shared]) > one_clock - 2 > drifting + 5
    assert (found["verdict"], len(sounds)) == ("separable", 14 * HZ)
    start_s, ppm = timing(found["notes"][0])
    assert (start_s, ppm) == (pytest.approx(2, abs=0.002), pytest.approx(150, abs=0.3))
    assert re.search(r"lacks the first 2.00 s of \S*a.wav.* last 1.00 s of \S*b.flac", str(found["notes"]))


def test_files_of_any_rate_gain_polarity_and_channels_line_up_sample_for_sample(saved):
    wave = noise(20)
    early = resample_poly(fast(wave, -200), 441, 160)
    names = [
        saved("a.wav", wave[during(5, 15)]),
        saved("b.wav", np.c_[early, -early] / 10, 44_100),
        saved("c.wav", -resample_poly(fast(wave, 50), 1, 2)[6 * HZ // 2 :], HZ // 2),
    ]
    samples, notes = aligned(*names)
    assert samples.shape == (10 * HZ, 4)
    assert (np.isnan(samples[during(0, 0.99), 3]).all(), np.isnan(samples[during(1.01)]).any()) == (
        True,
        False,
    )
    first, *others = samples[during(1.1)].T
    assert max(error_db(other, first) for other in others) < -40
    np.testing.assert_allclose([timing(note) for note in notes[:2]], [(-5, -200), (1, 50)], atol=0.05)
    assert others[2].std() == pytest.approx(first.std(), rel=0.05)
    np.testing.assert_array_equal(aligned(*names, columns=("4", "1"))[0], samples[:, [3, 0]])


def test_a_change_of_talker_is_not_taken_for_drift(saved):
    """A line through these talkers' delays of ±0.19 ms would have a slope of about 28 ppm."""
    waves = talk(20)
    waves[during(10), 0] = waves[during(0, 10), 1] = 0
    samples = two_microphones(waves)
    _, notes = aligned(saved("a.wav", samples[:, 0]), saved("b.wav", fast(samples[:, 1], 25)))
    assert timing(notes[0])[1] == pytest.approx(25, abs=0.2)


def test_damage_stays_a_gap_in_its_place(saved, tmp_path):
    wave = noise(12)
    damaged = fast(wave, 125)
    damaged[during(6, 6.1)] = np.nan
    soundfile.write(tmp_path / "b.wav", damaged, HZ, "FLOAT")
    samples, _ = aligned(saved("a.wav", wave), str(tmp_path / "b.wav"))
    assert np.isnan(samples[during(6, 6.09), 1]).all()
    assert max(error_db(*samples[part].T) for part in (during(0.1, 5.5), during(6.6, 11.9))) < -40


@pytest.mark.parametrize(
    ("first", "other", "cause"),
    [
        (lambda: talk(12)[:, 0], lambda: talk(12)[:, 1], "cannot line up .*b.wav with .*a.wav"),
        pytest.param(lambda: noise(75), lambda: noise(75)[during(65)], "within 60 s", marks=pytest.mark.long),
        (lambda: noise(10), lambda: fast(noise(10), 300), "about 300 ppm"),
        (lambda: noise(10), lambda: fast(noise(10), 3000), "200"),
        (lambda: noise(10), lambda: noise(18)[during(8)], "share 5 s"),
        (lambda: noise(10), lambda: noise(2), "b.wav is too short"),
        (lambda: np.zeros(10 * HZ), lambda: noise(10), "a.wav is silent"),
    ],
)
def test_files_that_cannot_be_lined_up_are_refused(saved, first, other, cause):
    with pytest.raises(StreambssError, match=cause):
        aligned(saved("a.wav", first()), saved("b.wav", other()))


@pytest.mark.long
def test_the_same_hum_is_not_taken_for_shared_sound(saved):
    hum = 0.02 * np.sin(2 * np.pi * 50 * np.outer(np.arange(12 * HZ) / HZ, np.arange(1, 40))).sum(axis=1)
    with pytest.raises(StreambssError, match="cannot line up"):
        aligned(*(saved(f"{k}.wav", 0.2 * talk(12)[:, k] + hum + 0.01 * noise(12, k)) for k in (0, 1)))


@unix_only
def test_tables_pipes_and_the_same_file_twice_are_refused(saved, tmp_path):
    first = saved("a.wav", noise(1))
    (tmp_path / "link.wav").symlink_to(first)
    (tmp_path / "x.csv").write_text("1,2\n3,4\n")
    os.mkfifo(tmp_path / "pipe")
    causes = {
        "link.wav": "same file",
        "x.csv": "not a sound",
        "pipe": "only once",
        "lost.wav": "check the path",
    }
    for name, cause in [("-", "standard input"), *((str(tmp_path / k), v) for k, v in causes.items())]:
        with pytest.raises(StreambssError, match=cause):
            aligned(first, name)


@pytest.mark.long
def test_a_recorder_that_was_paused_is_reported(saved):
    wave = noise(120)
    _, notes = aligned(saved("a.wav", wave), saved("b.wav", np.delete(wave, during(75, 77))))
    assert re.search(r"does not match \S+ from 7\d s to 118 s", notes[1])


@pytest.mark.long
def test_a_wandering_clock_is_followed_in_less_memory_than_the_sound_takes(saved):
    time_s = np.arange(600 * HZ) / HZ
    wave = noise(600)
    late_s = 59 + 1e-4 * time_s + 3e-4 * np.sin(2 * np.pi * time_s / 900)  # 100 ± 2 ppm
    other = np.interp((time_s + late_s)[: -60 * HZ], time_s, wave)
    names = saved("a.wav", wave), saved("b.wav", other)
    tracemalloc.start()
    try:
        with open_files(names, InputOptions(), None) as source:
            blocks = (block.samples for block in source.blocks(5 * HZ))
            errors_db = [error_db(*block.T) for block in blocks if np.isfinite(block).all()]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(errors_db) > 100, max(errors_db) < -25, peak < wave.nbytes) == (True, True, True)


@needs_recordings
@pytest.mark.long
def test_real_talkers_in_turns_in_a_measured_room_come_within_2_db_of_one_clock(saved, tmp_path):
    dry = np.c_[speech("libriother_3080_f", 30), speech("libriother_2033_m", 30)]
    dry *= (np.arange(len(dry)) // (5 * HZ) % 2)[:, None] == [0, 1]
    places = np.load(RECORDINGS / "rooms" / "arrays.npz")["office"][[0, 2]][:, [0, 3]]
    samples = fftconvolve(dry.T[:, None], places, axes=2).sum(axis=0).T[: len(dry)]
    samples = 0.5 * samples / np.abs(samples).max() + np.random.default_rng(0).normal(0, 1e-4, samples.shape)
    names = saved("a.wav", samples[:, 0]), saved("b.wav", np.r_[noise(20), fast(samples[:, 1], -31.25)])
    summary("separate", *names, "--out", tmp_path / "apart.wav")
    one_clock = joined(Separator(rate_hz=HZ).process_whole(samples))[1]
    found, true = (
        clarity_db(own[during(0, 29)], dry[during(0, 29)])
        for own in (soundfile.read(tmp_path / "apart.wav")[0], one_clock)
    )
    assert found > true - 2 > 8
