"""Empty and duplicate channels are left out, and the rest are judged."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import naive
from streambss import Separator
from streambss.engine.channel_selector import add_differences
from streambss.synth.score import rank_score
from support import during, joined, listened, scene, score_db, shared

SILENT, EMPTY = ("silent", None), ("empty", None)


def dither(samples):
    return np.random.default_rng(0).integers(-1, 2, len(samples)) / 2**15


WIDENED = {
    "zeros first": (lambda x: np.c_[0 * x, x], {0: SILENT, 1: SILENT}),
    "dither and an offset": (lambda x: np.c_[x, dither(x), np.full(len(x), 0.1)], {2: SILENT, 3: SILENT}),
    "scaled and inverted copies": (lambda x: np.c_[x, -0.5 * x], {2: ("duplicate", 0), 3: ("duplicate", 1)}),
    "never finite": (lambda x: np.c_[x[:, 0], np.full(len(x), np.nan), x[:, 1]], {1: EMPTY}),
}


@shared
def whole_room():
    return joined(Separator(rate_hz=16_000).process_whole(scene("sounds-room", 30).samples))


@pytest.mark.parametrize("name", WIDENED)
def test_a_whole_recording_gives_the_clean_ones_result(name):
    (widen, left_out), separator = WIDENED[name], Separator(rate_hz=16_000)
    np.testing.assert_equal(
        joined(separator.process_whole(widen(scene("sounds-room", 30).samples))), whole_room()
    )
    assert (separator.verdict, separator.left_out_channels) == ("separable", left_out)


def test_more_channels_than_a_room_takes_will_do_if_most_are_empty():
    samples = np.pad(scene("sounds-room", 30).samples, [(0, 0), (3, 7)])
    np.testing.assert_equal(joined(Separator(rate_hz=16_000).process_whole(samples)), whole_room())


def test_mono_saved_as_stereo_gives_the_mono_result_unless_a_mode_is_chosen():
    samples, mono, stereo = scene("voices", 20).samples, Separator(rate_hz=16_000), Separator(rate_hz=16_000)
    np.testing.assert_equal(
        joined(stereo.process_whole(samples[:, [0, 0]])), joined(mono.process_whole(samples))
    )
    assert (stereo.mode, stereo.channels, stereo.left_out_channels) == ("spectral", 2, {1: ("duplicate", 0)})
    room = Separator(rate_hz=16_000, mode="room")
    room.process_whole(samples[during(0, 6), [0, 0]])
    assert (room.method.channels, room.left_out_channels) == (1, {1: ("duplicate", 0)})
    waveform = Separator(rate_hz=16_000, mode="waveform")
    waveform.process_whole(samples[during(0, 6), [0, 0]])
    assert (waveform.verdict, waveform.reason_code) == ("inseparable", "duplicate_channels")


@pytest.mark.parametrize(
    ("mode", "scene_name", "name"),
    [*(("room", "sounds-room", name) for name in WIDENED), ("waveform", "sounds-saturated", "zeros first")],
)
def test_a_stream_separates_and_its_rows_keep_their_times(mode, scene_name, name):
    (widen, left_out), made = WIDENED[name], scene(scene_name, 30)
    separator = Separator(rate_hz=16_000, mode=mode)
    sounds, verdicts = listened(separator, widen(made.samples[during(0, 12)]))
    assert score_db(sounds[during(8), :2], made, during(8, 12), mode) > 15
    assert (verdicts[-1], separator.names, separator.left_out_channels) == ("separable", ("A", "B"), left_out)


@pytest.mark.long
def test_a_channel_that_comes_alive_is_taken_in_with_no_row_lost_whatever_the_blocks(tmp_path):
    made = scene("sounds-array", 30)
    samples = made.samples.copy()
    samples[during(0, 2), 2:] = 0
    whole, cut = Separator(rate_hz=16_000), Separator(rate_hz=16_000)
    chunks = list(map(cut.process, np.split(samples[:30_001], [1, 4096, 5000])))
    assert cut.left_out_channels == {2: SILENT, 3: SILENT}
    cut.save(tmp_path / "model")
    assert Separator.load(tmp_path / "model").left_out_channels == cut.left_out_channels
    chunks += [cut.process(samples[30_001:48_000]), cut.flush()]
    np.testing.assert_equal(joined(chunks), joined([whole.process(samples[:48_000]), whole.flush()]))
    np.testing.assert_allclose(joined(chunks)[0], np.arange(48_000) / 16_000)

    cut.process(samples[during(3, 20)])
    assert (cut.left_out_channels, cut.sources) == ({}, (1, 1, 1))
    assert score_db(cut.transform(samples[during(20)]).sigma, made, during(20)) > 8


def test_a_microphone_that_dies_is_named_while_the_others_do_not_separate():
    samples = np.pad(scene("sounds-array", 30).samples[during(0, 12), :3], [(0, 0), (1, 0)])
    samples[during(2), 3] = 0  # three talkers are left with two microphones
    separator = Separator(rate_hz=16_000)
    separator.process(samples)
    assert (separator.verdict, "channel 4 is silent" in separator.reason) == ("undecided", True)


def test_sensors_lose_only_empty_and_identical_channels_and_the_matrix_covers_them_all():
    made, separator = scene("sensors-linear", 150), Separator(rate_hz=100)
    samples = np.c_[np.full(15_000, np.nan), made.samples[:, 0], made.samples, np.ones(15_000)]
    separator.process_whole(samples)
    last = samples.shape[1] - 1
    assert separator.left_out_channels == {0: EMPTY, 2: ("duplicate", 1), last: ("constant", None)}
    found = separator.linear_sources()
    separated = np.nan_to_num(samples - found.offset) @ found.unmixing.T
    assert (
        rank_score(separated, made.truth(np.arange(15_000) / 100)) > 0.998,
        separator.skipped_samples,
    ) == (True, 0)


def test_a_late_sensor_brings_new_names_but_markers_that_begin_to_move_cost_no_model():
    samples = np.c_[scene("sensors", 90).samples[:2500], np.zeros((2500, 2))]
    samples[1500:, -2:] = np.arange(1000)[:, None] % 500 < 3
    separator = Separator(rate_hz=100)
    np.testing.assert_allclose(separator.process(samples).time_s, np.arange(800, 2500) / 100)

    samples[:1500, 0] = np.nan
    separator = Separator(rate_hz=100)
    names = [separator.process(block).names for block in np.split(np.r_[samples, samples[1500:]], 35)]
    assert [key for key, _ in groupby(names) if key] == [("A", "B"), ("C", "D")]


@given(st.integers(0, 999), st.integers(1, 4), st.integers(0, 30))
def test_the_sums_of_differences_match_their_twin(seed, channels, cut):
    rng = np.random.default_rng(seed)
    samples = np.where(rng.random((30, channels)) < 0.2, np.nan, rng.normal(size=(30, channels)))
    last, gram = np.full(channels, np.nan), np.zeros((channels, channels))
    for part in np.split(samples, [cut]):
        add_differences(part, 2.0, last, gram)
    np.testing.assert_allclose(gram, np.tril(naive.difference_gram(samples, 2.0)), atol=1e-12)
