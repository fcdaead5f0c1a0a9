"""`--out` with `{name}`, and the order of a room's sources."""

import numpy as np
import pytest
import soundfile

from streambss import Separator, StreambssError
from streambss.cli.files import ROW_SUFFIXES, SOUND_SUFFIXES, Output, check_outputs
from streambss.io.sinks.row_files import open_rows
from streambss.methods.room.outputs import microphone_ranks
from streambss.synth.score import clarity_db
from streambss.synth.sounds import heard_in_a_room
from support import PATIENCE_S, assert_refused, during, joined, listened, run, scene, summary

HZ = 16_000


def podcast(seconds, waits_s=(0, 0), gains=(1, 1)):
    """The dry voices and the samples. Each talker is 8 dB louder at their own microphone."""
    dry, rng = scene("sounds-three", 50).waves[during(0, seconds), :2].copy(), np.random.default_rng(0)
    samples = rng.normal(0, 1e-4, dry.shape)
    for wave, wait_s, bearing, near in zip(dry.T, waits_s, (-0.8, 0.7), ([1, 0.4], [0.4, 1]), strict=True):
        wave[: wait_s * HZ] = 0
        samples += 0.2 * heard_in_a_room(wave, bearing, 2, rng) * near
    return dry, samples * gains


def in_order(sounds, dry):
    """Whether each sound is the voice in the same column, over the last 3 s."""
    return all(clarity_db(sounds[-3 * HZ :, [k]], dry[-3 * HZ :, [k]]) > 8 for k in range(dry.shape[1]))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("swapped", [False, True])
def test_the_talker_at_microphone_1_is_a_whoever_begins_and_whatever_the_gains(tmp_path, swapped):
    dry, samples = (own[:, ::-1] if swapped else own for own in podcast(12, (4, 0), (0.2, 1)))
    soundfile.write(tmp_path / "show.wav", samples, HZ, "FLOAT")
    summary("separate", tmp_path / "show.wav", "--out", tmp_path / "{0}-{name}.flac")
    assert names_in(tmp_path) == ["show.wav", "{0}-A.flac", "{0}-B.flac"]
    sounds = np.column_stack([soundfile.read(tmp_path / f"{{0}}-{name}.flac")[0] for name in "AB"])
    assert (len(sounds), in_order(sounds, dry), in_order(sounds[:, ::-1], dry)) == (len(dry), True, False)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_stream_names_talkers_who_begin_together_by_their_microphones(order):
    dry, samples = podcast(7, gains=(1, 0.3))
    assert in_order(listened(Separator(rate_hz=HZ), samples[:, order])[0], dry[:, order])


@pytest.mark.long
def test_a_name_that_was_given_stays_in_the_stream_and_in_a_saved_model(tmp_path):
    dry, samples = podcast(16, waits_s=(5, 0))
    separator = Separator(rate_hz=HZ)
    assert in_order(listened(separator, samples)[0], dry[:, ::-1])
    separator.save(tmp_path / "model.npz")
    assert in_order(joined(Separator.load(tmp_path / "model.npz").process_whole(samples))[1], dry[:, ::-1])


def test_the_order_depends_on_no_gain_or_loudness_and_skips_a_spare_microphone():
    levels = np.array([[1, 2, 1, 9], [9, 2, 1, 1], [1, 2, 9, 1]])
    assert microphone_ranks(levels * np.outer([1, 0.01, 30], [1, 1000, 0.01, 5])) == (2, 0, 1)


@pytest.mark.long
def test_a_stream_and_its_subscriber_write_the_same_files(tmp_path, start):
    soundfile.write(tmp_path / "show.wav", podcast(6)[1], HZ, "FLOAT")
    (tmp_path / "heard-A.wav").write_text("old")
    saving = start("subscribe", "--out", tmp_path / "heard-{name}.wav", "--overwrite")
    summary(
        "replay", tmp_path / "show.wav", "--speed", "max", "--wait-for", 1, "--out", tmp_path / "{name}.wav"
    )
    assert saving.wait(PATIENCE_S) == 0
    for name in "AB":
        sent, heard = (soundfile.read(tmp_path / f"{prefix}{name}.wav")[0] for prefix in ("", "heard-"))
        assert (sent.shape, sent.any()) == ((6 * HZ,), True)
        np.testing.assert_array_equal(sent, heard)


def test_a_late_source_gets_a_file_that_lines_up_with_the_input(tmp_path):
    for suffix in "wav", "csv":
        with open_rows(tmp_path / f"{{name}}.{suffix}", 1, "sensors") as rows:
            rows.write(np.array([0.0]), np.array([[1.0, 2]]), {"A": ("A1", "A2")})
            rows.write(np.array([1.0]), np.array([[3.0, 4, 5]]), {"A": ("A1", "A2"), "B": ("B1",)})
    assert [soundfile.read(tmp_path / f"{name}.wav")[0].tolist() for name in "AB"] == [
        [[1, 2], [3, 4]],
        [0, 5],
    ]
    assert (tmp_path / "B.csv").read_text() == "time_s,B1\n1.000000,5\n"


def test_no_name_leaves_the_folder_or_takes_another_file(tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "cello.csv").write_text("mine")
    names = ["../up", "..\\up", "{name}", "cello", "b", "B"]
    with open_rows(folder / "{name}.csv", 1, "sensors", replaceable=["B"]) as rows:
        rows.write(np.zeros(1), np.ones((1, len(names))), {name: (f"{name}.x",) for name in names})
    expected = ["%2E.%2Fup", "%2E.%5Cup", "B-2", "b", "cello-2", "cello", "{name}"]
    assert names_in(folder) == [f"{stem}.csv" for stem in expected]
    assert (names_in(tmp_path), (folder / "cello.csv").read_text()) == (["out"], "mine")


def test_an_existing_file_is_found_before_the_input_is_read(tmp_path):
    (old := tmp_path / "talker-C.flac").write_text("mine")
    template = tmp_path / "talker-{name}.flac"
    assert_refused(run("separate", tmp_path / "unread.wav", "--out", template), "talker-C.flac exists")
    assert_refused(run("subscribe", "--out", template), "talker-C.flac exists")
    check_outputs([Output(template, ROW_SUFFIXES)], overwrite=True)
    check_outputs([Output(template, SOUND_SUFFIXES)], overwrite=False)  # as for --record, which is literal
    with pytest.raises(StreambssError, match="named twice"):
        check_outputs([Output(template, ROW_SUFFIXES)], inputs=[old], overwrite=True)
