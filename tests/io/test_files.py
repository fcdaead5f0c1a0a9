import os
from contextlib import suppress

import numpy as np
import pytest
import soundfile

from streambss import StreambssError
from streambss.engine.names import columns_of
from streambss.io.sinks.row_files import open_rows
from streambss.io.sources.trajectory_file import read_trajectory
from support import unix_only

A, B, C = {"A": ("A1", "A2")}, {"B": ("B1",)}, {"C": ("C1",)}


def test_csv_keeps_names_as_text_and_holes_empty(tmp_path):
    with open_rows(tmp_path / "x.csv", 100, "sensors") as rows:
        rows.write(np.array([86_400.01]), np.array([[np.nan, 1.25]]), {"A": ("=cmd()1",), "B": ("a,b1",)})
    assert (tmp_path / "x.csv").read_text() == 'time_s,\'=cmd()1,"a,b1"\n86400.010000,,1.25\n'


def test_a_source_that_is_gone_leaves_empty_cells_and_a_new_one_starts_a_file(tmp_path):
    with open_rows(tmp_path / "x.csv", 1, "sensors") as rows:
        for second, sources in enumerate([A | B, B, B | C]):
            rows.write(np.array([second]), np.full((1, len(columns_of(sources))), second), sources)
    assert (tmp_path / "x.csv").read_text() == "time_s,A1,A2,B1\n0.000000,0,0,0\n1.000000,,,1\n"
    assert (tmp_path / "x-2.csv").read_text() == "time_s,B1,C1\n2.000000,2,2\n"


def test_wav_rows_line_up_with_the_input_and_are_not_clipped(tmp_path):
    with open_rows(tmp_path / "x.wav", 100, "sensors") as rows:
        rows.write(np.array([0.02, 0.03]), np.array([[2.5], [-3.0]]), B)
        rows.write(np.array([0.05]), np.array([[1.0]]), B)
    assert soundfile.read(tmp_path / "x.wav")[0].tolist() == [0, 0, 2.5, -3, 0, 1]


@pytest.mark.parametrize("second_line", ["s,Hz", "#REF!,0.4"])
def test_coordinates_keep_their_names_over_units_or_a_damaged_row(tmp_path, second_line):
    rows = [f"{k / 10},{k % 7}" for k in range(1, 40)]
    (tmp_path / "x.csv").write_text("\n".join(["time_s,pitch", second_line, *rows]))
    time_s, states, names = read_trajectory(tmp_path / "x.csv")
    assert (time_s[0], states[0, 0], names) == (0.1, 1, ("pitch",))


def test_flac_holds_sound_and_refuses_states(tmp_path, caplog):
    sound = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    sound[7, 0] = 1.5
    with open_rows(tmp_path / "x.flac", 16_000, "room") as rows:
        rows.write(np.arange(5000) / 16_000, sound, B | C)
    np.testing.assert_allclose(soundfile.read(tmp_path / "x.flac")[0], sound.clip(-1, 1), atol=1e-6)
    assert "1 value(s) were clipped" in caplog.text
    with pytest.raises(StreambssError, match="would clip"), open_rows(tmp_path / "y.flac", 100, "sensors"):
        pass


@pytest.mark.long
def test_a_wav_of_states_passes_four_gigabytes(tmp_path):
    last = 2**32 // 12 + 1000
    try:
        with open_rows(tmp_path / "x.wav", 100, "sensors") as rows:
            rows.write(np.array([last / 100]), np.array([[1.0, 2.0, 3.0]]), A | B)
        assert soundfile.read(tmp_path / "x.wav", start=last)[0].tolist() == [[1, 2, 3]]
    finally:
        (tmp_path / "x.wav").unlink()


@pytest.mark.parametrize("name", ["x.csv", "x.wav"])
def test_an_atomic_output_replaces_the_old_file_only_once_it_is_whole(tmp_path, name):
    (path := tmp_path / name).write_text("mine")
    path.chmod(0o600)
    for fails in True, False:
        with suppress(ZeroDivisionError), open_rows(path, 100, "sensors", is_atomic=True) as rows:
            rows.write(np.array([0.0]), np.array([[1.0]]), B)
            assert path.read_bytes() == b"mine"
            1 / (not fails)
        assert (path.read_bytes() == b"mine", list(tmp_path.iterdir())) == (fails, [path])
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600


@unix_only
def test_a_stream_does_not_cut_short_the_file_that_feeds_it(tmp_path):
    (path := tmp_path / "x.csv").write_text("still to be read")
    with path.open() as feeding, open_rows(path, 100, "sensors") as rows:
        rows.write(np.array([0.0]), np.array([[1.0]]), B)
        assert (feeding.read(), path.read_text()) == ("still to be read", "time_s,B1\n0.000000,1\n")
