import numpy as np
import pytest
import soundfile
import soxr

from streambss import StreambssError
from streambss.engine.names import columns_of
from streambss.io.sinks.outputs import open_rows
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import TableOptions
from streambss.io.sources.trajectory_file import read_trajectory
from support import RECORDINGS, needs_recordings


def read_all(path):
    with open_input(str(path), TableOptions()) as audio:
        return np.vstack([block.samples for block in audio.blocks(1000)])


A, B, C = {"A": ("A1", "A2")}, {"B": ("B1",)}, {"C": ("C1",)}


def test_csv_keeps_names_as_text_and_holes_empty(tmp_path):
    with open_rows(tmp_path / "x.csv", 100, {}) as rows:
        rows.write(np.array([86_400.01]), np.array([[np.nan, 1.25]]), {"A": ("=cmd()1",), "B": ("a,b1",)})
    assert (tmp_path / "x.csv").read_text() == 'time_s,\'=cmd()1,"a,b1"\n86400.010000,,1.25\n'


def test_a_source_that_is_gone_leaves_empty_cells_and_a_new_one_starts_a_file(tmp_path):
    with open_rows(tmp_path / "x.csv", 1, {}) as rows:
        for second, sources in enumerate([A | B, B, B | C]):
            rows.write(np.array([second]), np.full((1, len(columns_of(sources))), second), sources)
    assert (tmp_path / "x.csv").read_text() == "time_s,A1,A2,B1\n0.000000,0,0,0\n1.000000,,,1\n"
    assert (tmp_path / "x-2.csv").read_text() == "time_s,B1,C1\n2.000000,2,2\n"


def test_wav_rows_line_up_with_the_input_and_are_not_clipped(tmp_path):
    with open_rows(tmp_path / "x.wav", 100, {}) as rows:
        rows.write(np.array([0.02, 0.03]), np.array([[2.5], [-3.0]]), B)
        rows.write(np.array([0.05]), np.array([[1.0]]), B)
    assert soundfile.read(tmp_path / "x.wav")[0].tolist() == [0, 0, 2.5, -3, 0, 1]


REFUSED = {"ffmpeg.m4a": "ffmpeg -i", "ffmpeg_pipe.flac": "ffmpeg -i", "raw_s16le_16k_2ch.pcm": "--raw s16le"}
LOSSY = (".ogg", ".opus", ".mp3", "adpcm.wav", "_8k.wav", "_48k.wav", "u8.wav")


@needs_recordings
def test_formats_from_other_programs_give_the_references_samples_or_the_conversion_to_run():
    reference = read_all(RECORDINGS / "formats/reference_s16.wav")
    for path in (RECORDINGS / "formats").iterdir():
        if path.name in REFUSED:
            with pytest.raises(StreambssError, match=REFUSED[path.name]):
                read_all(path)
        elif path.name.endswith(LOSSY):
            samples = soxr.resample(read_all(path), soundfile.info(path).samplerate, 16_000)
            assert np.corrcoef(samples[: len(reference), 0], reference[:, 0])[0, 1] > 0.85, path.name
        else:
            np.testing.assert_allclose(read_all(path)[:, :2], reference, atol=1e-4, err_msg=path.name)


def test_a_file_damaged_part_way_says_where(tmp_path):
    path = tmp_path / "cut.flac"
    soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, 64_000), 16_000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(StreambssError, match=r"past 1\.\d s"):
        read_all(path)


@pytest.mark.parametrize("second_line", ["s,Hz", "#REF!,0.4"])
def test_coordinates_keep_their_names_over_units_or_a_damaged_row(tmp_path, second_line):
    rows = [f"{k / 10},{k % 7}" for k in range(1, 40)]
    (tmp_path / "x.csv").write_text("\n".join(["time_s,pitch", second_line, *rows]))
    time_s, states, names = read_trajectory(tmp_path / "x.csv")
    assert (time_s[0], states[0, 0], names) == (0.1, 1, ("pitch",))
